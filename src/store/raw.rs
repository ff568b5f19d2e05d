//! The two calls on files that have no safe form.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;

use memmap2::Mmap;

pub(super) fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: cutdeck never changes a committed file. The option that leads here says what follows
    // if something else does.
    unsafe { Mmap::map(file) }
}

/// Unlike a drop, this reports the error.
pub(super) fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and nothing uses it again.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
