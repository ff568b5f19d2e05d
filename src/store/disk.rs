//! Every operation on a shuffle's files passes through [`step`], so that errors name their path,
//! interrupted calls are repeated, and tests can fail any of them.

use std::fs::{self, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use memmap2::Mmap;
use rustix::process::{Resource, getrlimit};

use super::raw;
use crate::error::{Error, Result};
use crate::faults::{self, Point};

/// Runs one operation on `path`. On NFS, SMB and FUSE, a signal can interrupt any.
pub(super) fn step<T>(
    action: &str,
    path: &Path,
    mut run: impl FnMut() -> io::Result<T>,
) -> Result<T> {
    loop {
        match faults::disk(action, &mut run) {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            result => return result.map_err(|cause| Error::io(action, path, cause)),
        }
    }
}

/// Turns the errors of these `kinds` into the default value.
pub(super) fn except<T: Default>(kinds: &[ErrorKind], result: io::Result<T>) -> io::Result<T> {
    result.or_else(|cause| kinds.contains(&cause.kind()).then(T::default).ok_or(cause))
}

pub(super) fn unless_absent<T: Default>(result: io::Result<T>) -> io::Result<T> {
    except(&[ErrorKind::NotFound, ErrorKind::NotADirectory], result)
}

pub(super) fn examine(path: &Path) -> Result<Option<Metadata>> {
    step("examine", path, || unless_absent(path.metadata().map(Some)))
}

pub(super) fn exists(path: &Path) -> Result<bool> {
    examine(path).map(|found| found.is_some())
}

/// How long ago a file was last written.
pub(super) fn age(file: &Metadata) -> Duration {
    file.modified().ok().and_then(|written| written.elapsed().ok()).unwrap_or_default()
}

/// An NFS client remembers that a name was absent, until its directory is opened.
pub(super) fn refresh(dir: &Path) -> io::Result<()> {
    File::open(dir).map(drop)
}

/// The names in `dir` that start with `prefix`, if there is such a directory.
pub(super) fn list(dir: &Path, prefix: &str) -> Result<Vec<String>> {
    let wanted = |entry: fs::DirEntry| {
        entry.file_name().into_string().ok().filter(|name| name.starts_with(prefix))
    };
    let list = || fs::read_dir(dir)?.filter_map(|entry| entry.map(wanted).transpose()).collect();
    step("list", dir, || unless_absent(list()))
}

pub(super) fn remove_file(path: &Path) -> Result<()> {
    step("remove", path, || unless_absent(fs::remove_file(path)))
}

/// Removes a directory tree, and returns whether it is gone. NFS and FUSE keep a hidden name for a file that is
/// still open, which keeps its directory too. That is no error.
pub(super) fn remove_tree(path: &Path) -> Result<bool> {
    let in_use = [ErrorKind::DirectoryNotEmpty, ErrorKind::ResourceBusy];
    step("remove", path, || except(&in_use, unless_absent(fs::remove_dir_all(path)).map(|()| true)))
}

pub(super) fn write_at(file: &File, path: &Path, mut offset: u64, mut bytes: &[u8]) -> Result<()> {
    // A write past the process's limit would raise SIGXFSZ, which ends the host.
    if getrlimit(Resource::Fsize).current.is_some_and(|most| offset + bytes.len() as u64 > most) {
        return Err(Error::io("write", path, io::Error::from_raw_os_error(libc::EFBIG)));
    }
    let most = bytes.len().div_ceil(1 + usize::from(faults::is_armed(Point::Disk)));
    while !bytes.is_empty() {
        let part = &bytes[..bytes.len().min(most)];
        let written = step("write", path, || match file.write_at(part, offset)? {
            0 => Err(ErrorKind::WriteZero.into()),
            written => Ok(written),
        })?;
        (offset, bytes) = (offset + written as u64, &bytes[written..]);
    }
    Ok(())
}

/// Closes a duplicate of the descriptor, because NFS, SMB and FUSE may report a failed write only at a close.
pub(super) fn flush(file: &File, path: &Path) -> Result<()> {
    step("write", path, || raw::close(file.try_clone()?))
}

pub(super) fn sync(file: &File, path: &Path) -> Result<()> {
    step("sync", path, || file.sync_all())
}

/// SMB and some FUSE file systems cannot sync a directory, and say so.
pub(super) fn sync_dir(path: &Path) -> Result<()> {
    let cannot = [ErrorKind::InvalidInput, ErrorKind::Unsupported];
    step("sync", path, || except(&cannot, File::open(path)?.sync_all()))
}

/// The file at `path`, locked, if it is there and nobody holds it.
pub(super) fn lock_if_free(path: &Path) -> Result<Option<File>> {
    // NFS locks only a file that is open for writing. The flags guard against a link or pipe that another
    // account has put there.
    let mut options = OpenOptions::new();
    options.read(true).write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let lock_if_free = || options.open(path).and_then(|file| Ok(try_lock(&file)?.then_some(file)));
    step("lock", path, || unless_absent(lock_if_free()))
}

/// False if another holds the lock.
pub(super) fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// The directory at `path`, and whether this call locked it. Some file systems cannot.
pub(super) fn lock_dir(path: &Path) -> Result<(File, bool)> {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_DIRECTORY);
    step("lock", path, || options.open(path).and_then(|dir| try_lock(&dir).map(|won| (dir, won))))
}

/// A file open for reads at any offset.
pub(crate) struct ReadFile {
    pub(super) file: File,
    pub(super) path: PathBuf,
    map: Option<Mmap>,
}

impl std::os::fd::AsFd for ReadFile {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl ReadFile {
    pub(super) fn new(file: File, path: PathBuf) -> Self {
        Self { file, path, map: None }
    }

    pub fn open(path: PathBuf, mapped: bool) -> Result<Self> {
        let file = step("open", &path, || match File::open(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                refresh(path.parent().ok_or(cause)?).and_then(|()| File::open(&path))
            }
            opened => opened,
        })?;
        let map = mapped.then(|| step("map", &path, || raw::map(&file))).transpose()?;
        Ok(Self { file, path, map })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn examine(&self) -> Result<Metadata> {
        step("examine", &self.path, || self.file.metadata())
    }

    /// Fills `buffer` from `offset`. A file that ends sooner is an error.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let whole = step("read", &self.path, || match &self.map {
            Some(map) => {
                let bytes = map.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
                Ok(bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some())
            }
            None => {
                let read = self.file.read_exact_at(buffer, offset);
                except(&[ErrorKind::UnexpectedEof], read.map(|()| true))
            }
        })?;
        let (path, end) = (self.path.display(), offset.saturating_add(buffer.len() as u64));
        let cut = || Error::corrupt(format_args!("{path} is cut short: it ends before byte {end}"));
        whole.then_some(()).ok_or_else(cut)
    }
}
