//! Files that have no name until they are finished.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};
use rustix::io::Errno;

/// The file systems that only one kernel can mount: ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS and ZFS.
const LOCAL: [u32; 7] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x2fc1_2fc1];

/// Whether no other machine can have mounted what `path` is on.
pub(crate) fn is_local_file_system(path: &Path) -> io::Result<bool> {
    Ok(LOCAL.contains(&(rustix::fs::statfs(path)?.f_type as u32)))
}

/// Creates a file in `dir` that has no name, and so goes with its process.
pub(crate) fn create_nameless(dir: &Path, mode: u32) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).custom_flags(libc::O_TMPFILE).mode(mode).open(dir)
}

/// Whether [`link_nameless`] will work on any kernel.
pub(crate) fn can_link(file: &File) -> io::Result<bool> {
    through_proc(file).try_exists()
}

/// Gives a nameless file a name that no file has. Tests turn off `by_descriptor`, which is the faster
/// way, and which only root may take before Linux 6.10.
pub(crate) fn link_nameless(file: &File, path: &Path, by_descriptor: bool) -> io::Result<()> {
    match by_descriptor.then(|| linkat(file, "", CWD, path, AtFlags::EMPTY_PATH)) {
        None | Some(Err(Errno::NOENT)) => {
            Ok(linkat(CWD, through_proc(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
        }
        Some(linked) => Ok(linked?),
    }
}

fn through_proc(file: &File) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd()).into()
}
