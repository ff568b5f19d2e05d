//! A shuffle directory's `commits` file. Commits take turns under its lock, which the system releases if the
//! holder dies. It records each commit's map index and digest, which Spark's index format has no room for. A
//! second commit of the same map id needs them to describe the first one's output.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Disk;
use super::disk::{self, ReadFile, step};
use crate::error::{Error, Result};

/// Map id, map index and digest.
pub(super) type Entry = [u64; 3];
const ENTRY_BYTES: u64 = size_of::<Entry>() as u64;

/// Locked until dropped.
pub(super) struct CommitLog {
    file: ReadFile,
    /// Where the whole entries end. A full disk may have left a torn one after them.
    end: u64,
}

impl CommitLog {
    /// Waits for its turn, unless `interrupt` fails: the holder may be a stopped process.
    pub fn lock(disk: &Disk, dir: &Path, interrupt: &dyn Fn() -> Result<()>) -> Result<Self> {
        let path = dir.join("commits");
        let file = disk.open_shared(&path)?;
        let mut pause = Duration::from_micros(20);
        while !step("lock", &path, || disk::try_lock(&file))? {
            interrupt()?;
            std::thread::sleep(pause);
            pause = (2 * pause).min(Duration::from_millis(5));
        }
        Self::locked(file, path)
    }

    /// Nothing if there is no log, or if a commit is under way.
    pub fn try_lock(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join("commits");
        disk::lock_if_free(&path)?.map(|file| Self::locked(file, path)).transpose()
    }

    pub fn exists(dir: &Path) -> Result<bool> {
        disk::exists(&dir.join("commits"))
    }

    fn locked(file: File, path: PathBuf) -> Result<Self> {
        let mut log = Self { file: ReadFile::new(file, path), end: 0 };
        log.end = log.file.examine()?.len() / ENTRY_BYTES * ENTRY_BYTES;
        Ok(log)
    }

    pub fn append(&self, disk: &Disk, entry: Entry) -> Result<()> {
        let ReadFile { file, path, .. } = &self.file;
        disk::write_at(file, path, self.end, entry.map(u64::to_le_bytes).as_flattened())?;
        if disk.sync { disk::sync(file, path) } else { disk::flush(file, path) }
    }

    /// The map id of the latest commit to have begun.
    pub fn last(&self) -> Result<Option<u64>> {
        let Some(at) = self.end.checked_sub(ENTRY_BYTES) else { return Ok(None) };
        let mut map_id = [0; 8];
        self.file.read_at(at, &mut map_id).map(|()| Some(u64::from_le_bytes(map_id)))
    }

    /// The last entry for `map_id`. Earlier ones are from commits that did not finish.
    pub fn find(&self, map_id: u64) -> Result<Entry> {
        let mut entries = vec![[[0; 8]; 3]; (self.end / ENTRY_BYTES) as usize];
        self.file.read_at(0, entries.as_flattened_mut().as_flattened_mut())?;
        let mut entries = entries.into_iter().map(|entry| entry.map(u64::from_le_bytes));
        let path = self.file.path.display();
        let unlisted = || Error::corrupt(format_args!("{path} does not list map id {map_id}"));
        entries.rfind(|entry| entry[0] == map_id).ok_or_else(unlisted)
    }
}

impl Drop for CommitLog {
    fn drop(&mut self) {
        // Closing alone would leave the lock with any child that the host forked meanwhile.
        let _ = self.file.file.unlock();
    }
}
