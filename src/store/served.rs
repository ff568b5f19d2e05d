//! What a block server keeps beside a shuffle's directory: its lease, and its merged blocks.
//!
//! They are not inside it, since the server may run as another user than the writers.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::ShuffleDir;
use super::disk::{Disk, ReadFile, step};
use crate::error::Result;
use crate::options::MAX_LEASE;

fn unless_absent<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|cause| (cause.kind() == ErrorKind::NotFound).then(T::default).ok_or(cause))
}

impl ShuffleDir {
    /// The names, less their `cutdeck-`, of the shuffles that have a lease in `root`.
    pub fn leased_in(root: &Path) -> Result<Vec<String>> {
        let entries = step("list", root, || fs::read_dir(root)?.collect::<io::Result<Vec<_>>>())?;
        let name = |entry: &fs::DirEntry| {
            let name = entry.file_name();
            Some(name.to_str()?.strip_prefix("cutdeck-")?.strip_suffix(".lease")?.to_owned())
        };
        Ok(entries.iter().filter_map(name).collect())
    }

    /// Notes that the lease starts now.
    pub fn write_lease(&self, disk: &Disk, lease: Duration) -> Result<()> {
        let path = self.path().with_extension("lease");
        // Of a fixed width and written in place, so that it is never seen empty and needs no new room.
        let (mut file, line) = (disk.open_shared(&path)?, format!("{:20}\n", lease.as_millis()));
        step("write", &path, || file.write_all(line.as_bytes()))
    }

    /// Starts a lease unless there is one, so that the files expire even if no driver hears of them.
    pub fn begin_lease(&self, disk: &Disk, lease: Duration) -> Result<()> {
        if self.path().with_extension("lease").exists() {
            Ok(())
        } else {
            self.write_lease(disk, lease)
        }
    }

    /// The lease's length, and how much of it is left by the wall clock, if there is one.
    pub fn read_lease(&self) -> Result<Option<(Duration, Duration)>> {
        let path = self.path().with_extension("lease");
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
        self.path().with_extension("merged")
    }

    pub fn create_merged(&self, disk: &Disk) -> Result<()> {
        disk.create_dir(&self.merged_dir())
    }

    pub fn has_merged(&self) -> bool {
        self.merged_dir().is_dir()
    }

    /// Adds `bytes` to a partition's merged block: all of them, or none.
    pub fn append_merged(&self, disk: &Disk, partition: u32, bytes: &[u8]) -> Result<()> {
        let path = self.merged_dir().join(partition.to_string());
        let mut options = OpenOptions::new();
        options.append(true).create(true).mode(disk.mode);
        let mut file = step("create", &path, || options.open(&path))?;
        let before = step("examine", &path, || file.metadata())?.len();
        // If even the cut fails, readers find the torn entry by its checksum.
        step("write", &path, || file.write_all(bytes)).inspect_err(|_| drop(file.set_len(before)))
    }

    /// A merged block, and its size.
    pub fn open_merged(&self, partition: u32) -> Result<(ReadFile, u64)> {
        let path = self.merged_dir().join(partition.to_string());
        let len = step("examine", &path, || path.metadata())?.len();
        Ok((ReadFile::open(path, false)?, len))
    }

    /// The partition and size of each merged block.
    pub fn merged_sizes(&self) -> Result<Vec<(u32, u64)>> {
        let dir = self.merged_dir();
        let list = || {
            let mut sizes = Vec::new();
            for entry in fs::read_dir(&dir)? {
                let entry = entry?;
                if let Some(partition) = entry.file_name().to_str().and_then(|id| id.parse().ok()) {
                    sizes.push((partition, entry.metadata()?.len()));
                }
            }
            Ok(sizes)
        };
        step("list", &dir, || unless_absent(list()))
    }

    /// Removes the merged blocks, and then the lease, which leads a later server to what is left.
    pub fn remove_served(&self) -> Result<()> {
        let (merged, lease) = (self.merged_dir(), self.path().with_extension("lease"));
        step("remove", &merged, || unless_absent(fs::remove_dir_all(&merged)))?;
        step("remove", &lease, || unless_absent(fs::remove_file(&lease)))
    }
}
