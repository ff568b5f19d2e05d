//! Files being written: they count against their shuffle's quota, and vanish unless they are kept.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::disk::{self, ReadFile, step};
use super::volume::{self, Volume};
use crate::error::{Error, Result};
use crate::options::DISK_LIMIT;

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

/// Where a new file goes.
#[derive(Clone)]
pub(crate) enum Place {
    /// A path from the host, which names nothing or an empty file.
    Given(PathBuf),
    /// Likewise, but the file is unlinked as soon as it is open.
    GivenSpill(PathBuf),
    /// In `dir`, kept the volume's way. `label` has no hyphen.
    Unfinished { volume: Volume, dir: PathBuf, label: String },
}

impl Place {
    pub fn spill(volume: Volume, root: &Path) -> Self {
        Self::Unfinished { volume, dir: root.to_owned(), label: "spill".to_owned() }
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
    pub(super) fn create_dir(&self, path: &Path) -> Result<()> {
        let searchable = self.mode | (self.mode & 0o444) >> 2;
        step("create", path, || DirBuilder::new().recursive(true).mode(searchable).create(path))
    }

    /// Opens `path` to read and write, creating it if need be.
    pub(super) fn open_shared(&self, path: &Path) -> Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(self.mode);
        step("create", path, || options.open(path))
    }

    /// A local directory may be empty between shuffles, and a cleaner of temporary files then removes it.
    pub fn create_spill(&self, place: &Place) -> Result<NewFile> {
        if let Place::Unfinished { dir, .. } = place {
            self.create_dir(dir)?;
        }
        self.create(place)
    }

    pub fn create(&self, place: &Place) -> Result<NewFile> {
        let (file, named) = match place {
            Place::Given(path) => (self.open_empty(path)?, true),
            Place::GivenSpill(path) => {
                let file = self.open_empty(path)?;
                // SMB and some FUSE file systems cannot unlink an open file. It then goes when dropped.
                (file, disk::remove_file(path).is_err())
            }
            Place::Unfinished { volume, dir, label } if volume.nameless => {
                let file = volume::create_nameless(dir, self.mode)?;
                (ReadFile::new(file, dir.join(format!("({label})"))), false)
            }
            Place::Unfinished { volume, dir, label } => {
                let (file, path) = volume.create_held(dir, label, self.mode)?;
                (ReadFile::new(file, path), true)
            }
        };
        Ok(NewFile { file, disk: self.clone(), len: AtomicU64::new(0), named, kept: false })
    }

    fn open_empty(&self, path: &Path) -> Result<ReadFile> {
        let file = ReadFile::new(self.open_shared(path)?, path.to_owned());
        let found = file.examine()?;
        if !found.is_file() || found.len() > 0 {
            return Err(Error::argument(format_args!("{} is not an empty file", path.display())));
        }
        Ok(file)
    }
}

/// A file being written. It is removed when dropped, unless it was kept.
pub(crate) struct NewFile {
    /// If it has no name, its path is for messages.
    file: ReadFile,
    disk: Disk,
    len: AtomicU64,
    /// Whether it has a name that a drop must remove.
    named: bool,
    kept: bool,
}

impl NewFile {
    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        let ReadFile { file, path, .. } = &self.file;
        if let Some(quota) = &self.disk.quota {
            quota.charge(bytes.len() as u64, path)?;
        }
        disk::write_at(file, path, self.len.fetch_add(bytes.len() as u64, Ordering::Relaxed), bytes)
    }

    pub fn len(&self) -> u64 {
        self.len.load(Ordering::Relaxed)
    }

    pub fn reader(&self) -> &ReadFile {
        &self.file
    }

    /// Learns of any write that failed, and waits for the disk if the host asked for that.
    pub fn finish(&self) -> Result<()> {
        let ReadFile { file, path, .. } = &self.file;
        if self.disk.sync {
            disk::sync(file, path)?;
        }
        if self.named { disk::flush(file, path) } else { Ok(()) }
    }

    /// Gives the file its lasting name. Whether or not that fails, the caller answers for that name.
    pub(super) fn publish(&mut self, to: &Path) -> Result<()> {
        let ReadFile { file, path, .. } = &self.file;
        if self.named {
            step("publish", to, || fs::rename(path, to))?;
            self.named = false;
            return Ok(());
        }
        step("publish", to, || volume::link(file, to))?;
        // The count of links is the file's own, and no sync of the directory need cover it.
        if self.disk.sync { disk::sync(file, to) } else { Ok(()) }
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
            && let Err(cause) = disk::remove_file(&self.file.path)
        {
            log::warn!("{cause}");
        }
    }
}
