//! What a block server keeps beside a shuffle's directory: its lease, and its merged blocks.
//!
//! They are not inside it, since the server may run as another user than the writers.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::dir::PREFIX;
use super::disk::{self, ReadFile, step, unless_absent};
use super::{Disk, ShuffleDir};
use crate::error::Result;
use crate::options::MAX_LEASE;

/// The extension of a lease file.
pub(super) const LEASE: &str = "lease";

impl ShuffleDir {
    /// The names, less their `cutdeck-`, of the shuffles that have a lease in `root`.
    pub fn leased_in(root: &Path) -> Result<Vec<String>> {
        let leased = |name: &String| {
            Some(name[PREFIX.len()..].strip_suffix(LEASE)?.strip_suffix('.')?.to_owned())
        };
        Ok(disk::list(root, PREFIX)?.iter().filter_map(leased).collect())
    }

    fn lease_path(&self) -> PathBuf {
        self.path.with_extension(LEASE)
    }

    /// Notes that the lease starts now.
    pub fn write_lease(&self, disk: &Disk, lease: Duration) -> Result<()> {
        // Of a fixed width and written in place, so that it is never seen empty and needs no new room.
        let (path, line) = (self.lease_path(), format!("{:20}\n", lease.as_millis()));
        let file = disk.open_shared(&path)?;
        disk::write_at(&file, &path, 0, line.as_bytes()).and_then(|()| disk::flush(&file, &path))
    }

    /// Starts a lease unless there is one, so that the files expire even if no driver hears of them.
    pub fn begin_lease(&self, disk: &Disk, lease: Duration) -> Result<()> {
        if disk::exists(&self.lease_path())? { Ok(()) } else { self.write_lease(disk, lease) }
    }

    /// The lease's length, and how much of it is left by the wall clock, if there is one.
    pub fn read_lease(&self) -> Result<Option<(Duration, Duration)>> {
        let path = self.lease_path();
        let read = || {
            let (text, written) = (fs::read_to_string(&path)?, path.metadata()?.modified()?);
            // A full disk can leave the file empty.
            let lease =
                Duration::from_millis(text.trim().parse().unwrap_or(MAX_LEASE as u32).into());
            Ok(Some((lease, lease.saturating_sub(written.elapsed().unwrap_or_default()))))
        };
        step("read", &path, || unless_absent(read()))
    }

    fn merged_dir(&self) -> PathBuf {
        self.path.with_extension("merged")
    }

    pub fn create_merged(&self, disk: &Disk) -> Result<()> {
        disk.create_dir(&self.merged_dir())
    }

    pub fn has_merged(&self) -> bool {
        disk::exists(&self.merged_dir()).unwrap_or(false)
    }

    /// Adds `bytes` to a partition's merged block: all of them, or none.
    pub fn append_merged(&self, disk: &Disk, partition: u32, bytes: &[u8]) -> Result<()> {
        let path = self.merged_dir().join(partition.to_string());
        let file = disk.open_shared(&path)?;
        let end = step("examine", &path, || file.metadata())?.len();
        let written = disk::write_at(&file, &path, end, bytes);
        // If even the cut fails, readers find the torn entry by its checksum.
        let cut = |_: &_| _ = step("cut", &path, || file.set_len(end));
        written.and_then(|()| disk::flush(&file, &path)).inspect_err(cut)
    }

    /// A merged block, and its size.
    pub fn open_merged(&self, partition: u32) -> Result<(ReadFile, u64)> {
        let file = ReadFile::open(self.merged_dir().join(partition.to_string()), false)?;
        let len = file.examine()?.len();
        Ok((file, len))
    }

    /// The partition and size of each merged block.
    pub fn merged_sizes(&self) -> Result<Vec<(u32, u64)>> {
        let (dir, mut sizes) = (self.merged_dir(), Vec::new());
        for name in disk::list(&dir, "")? {
            if let (Ok(partition), Some(file)) = (name.parse(), disk::examine(&dir.join(name))?) {
                sizes.push((partition, file.len()));
            }
        }
        Ok(sizes)
    }

    /// Removes the merged blocks, and then the lease, which leads a later server to what is left.
    pub fn remove_served(&self) -> Result<()> {
        let is_gone = disk::remove_tree(&self.merged_dir())?;
        if is_gone { disk::remove_file(&self.lease_path()) } else { Ok(()) }
    }

    /// A lease that has run out is a dead server's, since a live one would have removed it. Merged blocks
    /// are copies, and go. Map output stays with its lease, for a server that comes back.
    pub(super) fn sweep_served(&self) -> Result<()> {
        match self.read_lease()? {
            Some((_, Duration::ZERO)) if !disk::exists(&self.path)? => self.remove_served(),
            Some((_, Duration::ZERO)) => disk::remove_tree(&self.merged_dir()).map(drop),
            _ => Ok(()),
        }
    }
}
