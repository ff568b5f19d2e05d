//! Every file operation passes through here, so that errors name their path, unfinished files
//! vanish, disk use is counted, and tests can fail any step.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::Mmap;

use crate::error::{Error, Result};
use crate::faults::{self, Point};
use crate::options::DISK_LIMIT;

/// Runs one operation on `path`.
pub(super) fn step<T>(action: &str, path: &Path, run: impl FnOnce() -> io::Result<T>) -> Result<T> {
    let result = if faults::strikes(Point::Disk) {
        Err(io::Error::from_raw_os_error(libc::ENOSPC))
    } else {
        run()
    };
    result.map_err(|cause| Error::io(action, path, cause))
}

/// The bytes that one shuffle holds on disk, and the most that it may.
pub(crate) struct Quota {
    limit: u64,
    used: AtomicU64,
}

impl Quota {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0) })
    }

    fn charge(&self, bytes: u64, path: &Path) -> Result<()> {
        let within = |used: u64| Some(used + bytes).filter(|used| *used <= self.limit);
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within).map(drop).map_err(
            |_| {
                let (path, key, limit) = (path.display(), DISK_LIMIT.key, self.limit);
                Error::limit(format_args!(
                    "writing {path} would pass {key}, which is {limit} bytes"
                ))
            },
        )
    }
}

/// How a task creates files.
#[derive(Clone)]
pub(crate) struct Disk {
    pub mode: u32,
    pub sync: bool,
    pub quota: Option<Arc<Quota>>,
}

impl Disk {
    pub fn create_dir(&self, path: &Path) -> Result<()> {
        let searchable = self.mode | (self.mode & 0o444) >> 2;
        step("create", path, || DirBuilder::new().recursive(true).mode(searchable).create(path))
    }

    /// Opens `path` to read and write, creating it if need be.
    pub(super) fn open_shared(&self, path: &Path) -> Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(self.mode);
        step("create", path, || options.open(path))
    }

    /// Starts a file at `path`, where there must be nothing or an empty file.
    pub fn create(&self, path: &Path) -> Result<NewFile> {
        let file = self.open_shared(path)?;
        let found = file.metadata().map_err(|cause| Error::io("examine", path, cause))?;
        if !found.is_file() || found.len() > 0 {
            return Err(Error::argument(format_args!("{} is not an empty file", path.display())));
        }
        let file = ReadFile { file, path: path.to_owned(), map: None };
        Ok(NewFile { file, disk: self.clone(), len: AtomicU64::new(0), named: true, kept: false })
    }

    /// Starts a file that has no name once it is open, so that not even a killed process leaves it.
    pub fn create_unlinked(&self, path: &Path) -> Result<NewFile> {
        let mut new = self.create(path)?;
        step("unlink", path, || fs::remove_file(path))?;
        new.named = false;
        Ok(new)
    }
}

/// A file being written. It is removed when dropped, unless it was kept.
pub(crate) struct NewFile {
    file: ReadFile,
    disk: Disk,
    len: AtomicU64,
    named: bool,
    kept: bool,
}

impl NewFile {
    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        let ReadFile { file, path, .. } = &self.file;
        if let Some(quota) = &self.disk.quota {
            quota.charge(bytes.len() as u64, path)?;
        }
        self.len.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        step("write", path, || (&mut &*file).write_all(bytes))
    }

    pub fn len(&self) -> u64 {
        self.len.load(Ordering::Relaxed)
    }

    pub fn reader(&self) -> &ReadFile {
        &self.file
    }

    /// Waits for the disk, if the host asked for that.
    pub fn finish(&self) -> Result<()> {
        let ReadFile { file, path, .. } = &self.file;
        if self.disk.sync { step("sync", path, || file.sync_data()) } else { Ok(()) }
    }

    pub(super) fn rename(&mut self, to: PathBuf) -> Result<()> {
        step("publish", &to, || fs::rename(&self.file.path, &to))?;
        self.file.path = to;
        Ok(())
    }

    pub fn keep(mut self) {
        self.kept = true;
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if self.kept {
            return;
        }
        if let Some(quota) = &self.disk.quota {
            quota.used.fetch_sub(self.len(), Ordering::Relaxed);
        }
        if self.named
            && let Err(cause) = fs::remove_file(&self.file.path)
            && cause.kind() != io::ErrorKind::NotFound
        {
            log::warn!("cannot remove {}: {cause}", self.file.path.display());
        }
    }
}

/// A file open for reads at any offset.
pub(crate) struct ReadFile {
    file: File,
    path: PathBuf,
    map: Option<Mmap>,
}

impl ReadFile {
    pub fn open(path: PathBuf, mapped: bool) -> Result<Self> {
        let file = step("open", &path, || File::open(&path))?;
        let map = mapped.then(|| step("map", &path, || super::mapped::map(&file))).transpose()?;
        Ok(Self { file, path, map })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fills `buffer` from `offset`. A file that ends sooner is an error.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let whole = step("read", &self.path, || match &self.map {
            Some(map) => {
                let bytes = map.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
                Ok(bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some())
            }
            None => match self.file.read_exact_at(buffer, offset) {
                Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
                other => other.map(|()| true),
            },
        })?;
        let (path, end) = (self.path.display(), offset.saturating_add(buffer.len() as u64));
        let cut = || Error::corrupt(format_args!("{path} is cut short: it ends before byte {end}"));
        whole.then_some(()).ok_or_else(cut)
    }
}
