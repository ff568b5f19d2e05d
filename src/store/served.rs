//! What a block server keeps beside a shuffle's directory: its lease, and its merged blocks.
//!
//! They are not inside it, since the server may run as another user than the writers.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::dir::{PREFIX, REMOVED};
use super::disk::{self, ReadFile, step, unless_absent};
use super::{Disk, Holder, ShuffleDir};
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

    /// Everything that a shuffle can have under one root.
    pub fn parts(&self) -> [PathBuf; 4] {
        [self.path.clone(), self.path.with_extension(REMOVED), self.merged_dir(), self.lease_path()]
    }

    fn lease_path(&self) -> PathBuf {
        self.path.with_extension(LEASE)
    }

    /// Notes that the lease starts now.
    pub fn write_lease(&self, disk: &Disk, lease: Duration, server: Holder) -> Result<()> {
        // Of a fixed width and written in place, so that it is never seen empty and needs no new room.
        let line = format!("{:20} {:50}\n", lease.as_millis(), server.to_string());
        let path = self.lease_path();
        let file = disk.open_shared(&path)?;
        disk::write_at(&file, &path, 0, line.as_bytes()).and_then(|()| disk::flush(&file, &path))
    }

    /// How much of the lease is left by the wall clock, and who wrote it, if there is one.
    pub fn read_lease(&self) -> Result<Option<(Duration, Holder)>> {
        let path = self.lease_path();
        // Another account could have put a pipe or a huge file under that name.
        let is_lease = |found: &fs::Metadata| found.is_file() && found.len() < 1024;
        let Some(found) = disk::examine(&path)?.filter(is_lease) else { return Ok(None) };
        let text = step("read", &path, || unless_absent(fs::read_to_string(&path)))?;
        let mut words = text.split_whitespace();
        // A full disk can leave the file empty.
        let millis = words.next().and_then(|word| word.parse().ok()).unwrap_or(MAX_LEASE as u32);
        let left = Duration::from_millis(millis.into()).saturating_sub(disk::age(&found));
        Ok(Some((left, words.next().and_then(Holder::parse).unwrap_or_default())))
    }

    /// Whether a server's lease is running, or its server is alive on this machine and will end the lease
    /// itself.
    pub fn is_served(&self) -> Result<bool> {
        let Some((left, server)) = self.read_lease()? else { return Ok(false) };
        Ok(!left.is_zero() || server.is_alive()? == Some(true))
    }

    fn merged_dir(&self) -> PathBuf {
        self.path.with_extension("merged")
    }

    pub fn create_merged(&self, disk: &Disk) -> Result<()> {
        disk.create_dir(&self.merged_dir()).and_then(|()| disk.check_owner(&self.merged_dir()))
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

    /// Removes what a dead server left. The lease stays while there is map output, since for what 1.0
    /// wrote it is the only one.
    pub(super) fn sweep_served(&self) -> Result<()> {
        if !disk::exists(&self.lease_path())? || self.is_served()? {
            Ok(())
        } else if disk::exists(&self.path)? {
            disk::remove_tree(&self.merged_dir()).map(drop)
        } else {
            self.remove_served()
        }
    }
}
