//! Mapped reads of committed files, which a host must ask for.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::Mmap;

pub(super) fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: cutdeck never changes a committed file. The option that leads here says what follows
    // if something else does.
    unsafe { Mmap::map(file) }
}
