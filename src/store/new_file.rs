//! Files being written: they count against their shuffle's quota, and vanish unless they are kept.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::disk::{self, ReadFile, step};
use super::{Quota, Root, Roots, volume};
use crate::error::{Error, Result};

/// Where a new file goes.
#[derive(Clone)]
pub(crate) enum FileTarget {
    /// A path from the host, which names nothing or an empty file.
    Given(PathBuf),
    /// Likewise, but the file is unlinked as soon as it is open.
    GivenSpill(PathBuf),
    /// An unfinished file in `dir`, which is under `root`. The root's volume decides whether it has a name.
    /// `label` says what the file is for, and has no hyphen.
    Unfinished { root: Arc<Root>, dir: PathBuf, label: String },
    /// In a random local directory that works, which spreads spills over the disks.
    Spill(Arc<Roots>),
}

impl FileTarget {
    /// Notes a failure against the local directory, unless the shuffle has just been removed from it.
    pub(super) fn record_failure(&self, cause: &Error) {
        if let Self::Unfinished { root, dir, .. } = self
            && !matches!(dir.try_exists(), Ok(false))
        {
            root.record_failure(cause);
        }
    }
}

/// How a task creates files.
#[derive(Clone)]
pub(crate) struct Disk {
    pub mode: u32,
    pub sync: bool,
    pub quota: Option<Quota>,
}

impl Disk {
    pub(super) fn dir_mode(&self) -> u32 {
        self.mode | (self.mode & 0o444) >> 2
    }

    pub(super) fn create_dir(&self, path: &Path) -> Result<()> {
        step("create", path, || {
            DirBuilder::new().recursive(true).mode(self.dir_mode()).create(path)
        })
    }

    /// In a directory such as `/tmp`, another account may make `dir` first, and could then delete what
    /// goes in it. That is refused, unless the mode lets other accounts write anyway.
    pub(super) fn check_owner(&self, dir: &Path) -> Result<()> {
        let is_public =
            |parent: &Path| parent.metadata().is_ok_and(|it| it.mode() & 0o1002 == 0o1002);
        let is_foreign = |found: fs::Metadata| found.uid() != rustix::process::geteuid().as_raw();
        if self.mode & 0o022 == 0
            && dir.symlink_metadata().is_ok_and(is_foreign)
            && dir.parent().is_some_and(is_public)
        {
            return Err(Error::io("use", dir, io::Error::other("another account owns it")));
        }
        Ok(())
    }

    /// Opens `path` to read and write, creating it if need be.
    pub(super) fn open_shared(&self, path: &Path) -> Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(self.mode);
        step("create", path, || options.open(path))
    }

    pub fn create(&self, target: &FileTarget) -> Result<NewFile> {
        if let FileTarget::Spill(roots) = target {
            return roots
                .try_each(fastrand::u64(..), |root| self.create(&root.prepare_spill(self)?));
        }
        let (file, named) =
            self.open_new(target).inspect_err(|cause| target.record_failure(cause))?;
        let (disk, target, len) = (self.clone(), target.clone(), AtomicU64::new(0));
        Ok(NewFile { file, disk, target, len, named, kept: false })
    }

    /// The file, and whether it has a name.
    fn open_new(&self, target: &FileTarget) -> Result<(ReadFile, bool)> {
        Ok(match target {
            FileTarget::Given(path) => (self.open_empty(path)?, true),
            FileTarget::GivenSpill(path) => {
                let file = self.open_empty(path)?;
                // SMB and some FUSE file systems cannot unlink an open file. It then goes when dropped.
                (file, disk::remove_file(path).is_err())
            }
            FileTarget::Unfinished { root, dir, label } if root.volume.nameless => {
                let file = volume::create_nameless(dir, self.mode)?;
                (ReadFile::new(file, dir.join(format!("({label})"))), false)
            }
            FileTarget::Unfinished { root, dir, label } => {
                let (file, path) = root.volume.create_held(dir, label, self.mode)?;
                (ReadFile::new(file, path), true)
            }
            FileTarget::Spill(_) => unreachable!("a directory has been chosen"),
        })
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
    target: FileTarget,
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
        let end = self.len.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        disk::write_at(file, path, end, bytes)
            .inspect_err(|cause| self.target.record_failure(cause))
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
        let synced = if self.disk.sync { disk::sync(file, path) } else { Ok(()) };
        let flushed =
            synced.and_then(|()| if self.named { disk::flush(file, path) } else { Ok(()) });
        flushed.inspect_err(|cause| self.target.record_failure(cause))
    }

    /// Gives the file its final name. From here on the caller must remove that name on any failure, even this
    /// call's.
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
            quota.refund(self.len());
        }
        if self.named
            && let Err(cause) = disk::remove_file(&self.file.path)
        {
            log::warn!("{cause}");
        }
    }
}
