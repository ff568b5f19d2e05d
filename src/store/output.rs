//! A map's files, and their commit.
//!
//! An output exists once its index does. Commits to one directory take turns under a lock on its
//! `commits` file, which the system releases if the holder dies. That file also records what the
//! index cannot, so that a commit that loses can report the winner's digest.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::ChecksumAlgorithm;
use super::disk::{Disk, NewFile, ReadFile, step};
use crate::error::{Error, Result};
use crate::random::random_bytes;

/// Numbers read or written at a time, which bounds the buffer however many partitions there are.
const CHUNK: usize = 8192;
/// An entry of the `commits` file: map id, map index and digest.
type Entry = [[u8; 8]; 3];

/// One shuffle's directory under one root.
#[derive(Clone, Debug)]
pub(crate) struct ShuffleDir {
    path: PathBuf,
    shuffle_id: u32,
}

impl ShuffleDir {
    pub fn new(root: &Path, shuffle_id: u32, identity: u128) -> Self {
        Self { path: root.join(format!("cutdeck-{shuffle_id}-{identity:032x}")), shuffle_id }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn map(&self, map_id: u64) -> MapFiles<'_> {
        MapFiles { dir: self, map_id }
    }

    /// A fresh name for an unfinished file.
    pub fn temporary(&self) -> Result<PathBuf> {
        Ok(self.path.join(format!("temp_{}", hex::encode(random_bytes::<12>()?))))
    }

    pub fn remove(&self) -> Result<()> {
        // Renamed first, so that a task that is still running cannot add a file meanwhile.
        let doomed = self.path.with_extension("removed");
        let absent_is_fine = |result: std::io::Result<()>| match result {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        };
        step("remove", &self.path, || {
            absent_is_fine(fs::remove_dir_all(&doomed))?;
            absent_is_fine(fs::rename(&self.path, &doomed))?;
            absent_is_fine(fs::remove_dir_all(&doomed))
        })
    }
}

/// What a commit published, or found already there.
pub(crate) struct Committed {
    pub map_index: u32,
    pub digest: u64,
    pub lengths: Vec<u64>,
}

/// The files of one map attempt, under Spark's names.
#[derive(Clone, Copy)]
pub(crate) struct MapFiles<'a> {
    dir: &'a ShuffleDir,
    map_id: u64,
}

impl MapFiles<'_> {
    fn path(self, suffix: &str) -> PathBuf {
        self.dir.path.join(format!("shuffle_{}_{}_0.{suffix}", self.dir.shuffle_id, self.map_id))
    }

    #[cfg(feature = "net")]
    pub fn is_committed(self) -> bool {
        self.path("index").exists()
    }

    /// Opens the data file, and finds the bytes that hold `partitions`.
    pub fn open(self, partitions: Range<u32>, mapped: bool) -> Result<(ReadFile, Range<u64>)> {
        let index = ReadFile::open(self.path("index"), false)?;
        let mut offsets = [[0; 8]; 2];
        let at = |partition: u32| u64::from(partition) * 8;
        if partitions.len() == 1 {
            index.read_at(at(partitions.start), offsets.as_flattened_mut())?;
        } else {
            index.read_at(at(partitions.start), &mut offsets[0])?;
            index.read_at(at(partitions.end), &mut offsets[1])?;
        }
        let [start, end] = offsets.map(u64::from_be_bytes);
        if start > end || end > i64::MAX as u64 {
            return Err(damaged(&index));
        }
        Ok((ReadFile::open(self.path("data"), mapped)?, start..end))
    }

    /// Publishes `data` with its index and checksums, unless this map id is already committed.
    /// Either way, returns the output that stands.
    pub fn commit(
        self,
        disk: &Disk,
        data: NewFile,
        mine: Committed,
        checksums: Option<(ChecksumAlgorithm, &[u32])>,
    ) -> Result<Committed> {
        let mut files = vec![(data, self.path("data"))];
        if let Some((algorithm, checksums)) = checksums {
            let file = self.write_numbers(disk, checksums.iter().copied().map(u64::from))?;
            files.push((file, self.path(&format!("checksum.{}", algorithm.name()))));
        }
        let ends = mine.lengths.iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        files.push((self.write_numbers(disk, std::iter::once(0).chain(ends))?, self.path("index")));

        let log = CommitLog::lock(disk, self.dir.path.join("commits"))?;
        // Declared after the lock, so that a failed commit removes its files while it holds it.
        let mut files = files;
        let index = self.path("index");
        if step("look for", &index, || index.try_exists())? {
            return self.winner(&log, mine);
        }
        log.append([self.map_id, mine.map_index.into(), mine.digest].map(u64::to_le_bytes))?;
        for (file, path) in &mut files {
            file.rename(std::mem::take(path))?;
        }
        if disk.sync {
            step("sync", &self.dir.path, || File::open(&self.dir.path)?.sync_all())?;
        }
        files.into_iter().for_each(|(file, _)| file.keep());
        Ok(mine)
    }

    fn write_numbers(self, disk: &Disk, mut numbers: impl Iterator<Item = u64>) -> Result<NewFile> {
        let file = disk.create(&self.dir.temporary()?)?;
        loop {
            let chunk: Vec<_> = numbers.by_ref().take(CHUNK).map(u64::to_be_bytes).collect();
            if chunk.is_empty() {
                return file.finish().map(|()| file);
            }
            file.append(chunk.as_flattened())?;
        }
    }

    fn winner(self, log: &CommitLog, mine: Committed) -> Result<Committed> {
        let [_, map_index, digest] = log.find(self.map_id)?.map(u64::from_le_bytes);
        if map_index != u64::from(mine.map_index) {
            return Err(Error::map_id_taken(self.map_id, map_index));
        }
        let index = ReadFile::open(self.path("index"), false)?;
        let mut lengths = mine.lengths;
        let (mut ends, mut start) = (vec![[0; 8]; CHUNK], 0);
        for (chunk, lengths) in lengths.chunks_mut(CHUNK).enumerate() {
            let at = (1 + chunk * CHUNK) as u64 * 8;
            index.read_at(at, ends[..lengths.len()].as_flattened_mut())?;
            for (length, end) in lengths.iter_mut().zip(&ends) {
                let end = u64::from_be_bytes(*end);
                *length = end.checked_sub(start).ok_or_else(|| damaged(&index))?;
                start = end;
            }
        }
        let data = self.path("data");
        if !fs::metadata(&data).is_ok_and(|found| found.len() == start) {
            return Err(Error::state(format_args!(
                "map id {} was committed before, but {} is gone or cut: a rerun needs a new id",
                self.map_id,
                data.display()
            )));
        }
        Ok(Committed { map_index: mine.map_index, digest, lengths })
    }
}

fn damaged(index: &ReadFile) -> Error {
    Error::corrupt(format_args!("{} holds impossible offsets", index.path().display()))
}

/// A directory's `commits` file, locked until dropped.
struct CommitLog {
    file: File,
    path: PathBuf,
}

impl CommitLog {
    fn lock(disk: &Disk, path: PathBuf) -> Result<Self> {
        let file = disk.open_shared(&path)?;
        step("lock", &path, || {
            loop {
                match file.lock() {
                    Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                    other => return other,
                }
            }
        })?;
        Ok(Self { file, path })
    }

    fn append(&self, entry: Entry) -> Result<()> {
        step("write", &self.path, || {
            // Overwrites the torn entry that a full disk may have left.
            let len = self.file.metadata()?.len();
            self.file.write_all_at(entry.as_flattened(), len - len % size_of::<Entry>() as u64)
        })
    }

    /// The last entry for `map_id`. Earlier ones are from commits that did not finish.
    fn find(&self, map_id: u64) -> Result<Entry> {
        let mut bytes = Vec::new();
        step("read", &self.path, || (&self.file).read_to_end(&mut bytes))?;
        let entries: &[Entry] = bytes.as_chunks().0.as_chunks().0;
        let found = entries.iter().rfind(|entry| entry[0] == map_id.to_le_bytes()).copied();
        let path = self.path.display();
        found.ok_or_else(|| Error::corrupt(format_args!("{path} does not list map id {map_id}")))
    }
}

impl Drop for CommitLog {
    fn drop(&mut self) {
        // Closing alone would leave the lock with any child that the host forked meanwhile.
        let _ = self.file.unlock();
    }
}
