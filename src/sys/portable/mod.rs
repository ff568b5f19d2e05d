//! Any POSIX system. Where a function cannot tell, it gives the answer that is always safe.

#[cfg(feature = "net")]
mod sockets;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use memmap2::MmapMut;
#[cfg(feature = "net")]
pub(crate) use sockets::*;

use super::ProcessFigure;

/// Copies to a new mapping. Growth at least doubles it, so that a byte is copied about once.
pub(crate) fn resize_mapping(map: &mut MmapMut, len: usize, kept: usize) -> io::Result<()> {
    let mut resized =
        MmapMut::map_anon(if len > map.len() { len.max(2 * map.len()) } else { len })?;
    let kept = kept.min(len);
    resized[..kept].copy_from_slice(&map[..kept]);
    *map = resized;
    Ok(())
}

pub(crate) fn prefer_huge_pages(_: &MmapMut) {}

/// The machine's memory, or 0 if the system does not tell.
#[allow(unsafe_code)]
pub(crate) fn memory_limit() -> usize {
    // SAFETY: `sysconf` only reads a setting.
    let [pages, size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    (pages.max(0) as usize).saturating_mul(size.max(0) as usize)
}

/// No, so unfinished files have names and locks, as they do on a network's file system.
pub(crate) fn is_local_file_system(_: &Path) -> io::Result<bool> {
    Ok(false)
}

pub(crate) fn create_nameless(_: &Path, _mode: u32) -> io::Result<File> {
    Err(ErrorKind::Unsupported.into())
}

pub(crate) fn can_link(_: &File) -> io::Result<bool> {
    Ok(false)
}

pub(crate) fn link_nameless(_: &File, _: &Path, _by_descriptor: bool) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// Unknown, so a dead writer's files are swept only once they have been idle for long.
pub(crate) fn boot_id() -> io::Result<Vec<u8>> {
    Err(ErrorKind::NotFound.into())
}

/// Unknown, so only the age of a lease tells whether its holder is alive.
pub(crate) fn thread_id_scope() -> io::Result<u64> {
    Err(ErrorKind::NotFound.into())
}

pub(crate) fn thread_start(_: Option<u64>) -> io::Result<Option<(u64, u64)>> {
    Err(ErrorKind::NotFound.into())
}

pub(crate) fn process_figure(_: ProcessFigure) -> Option<i64> {
    None
}
