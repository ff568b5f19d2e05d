//! A map's files, and their commit. An output exists once its index does.

use std::ops::Range;
use std::path::PathBuf;

use super::commit_log::CommitLog;
use super::disk::{self, ReadFile, step};
use super::{ChecksumAlgorithm, Disk, FileTarget, NewFile, ShuffleDir};
use crate::error::{Error, Result};

/// Numbers read or written at a time, which bounds the buffer however many partitions there are.
const CHUNK: usize = 8192;

/// What a commit published, or found already there.
pub(crate) struct Committed {
    pub map_index: u32,
    pub digest: u64,
    pub lengths: Vec<u64>,
}

/// The files of one map attempt, under Spark's names.
#[derive(Clone, Copy)]
pub(crate) struct MapFiles<'a> {
    pub(super) dir: &'a ShuffleDir,
    pub(super) map_id: u64,
}

impl ShuffleDir {
    pub fn map(&self, map_id: u64) -> MapFiles<'_> {
        MapFiles { dir: self, map_id }
    }

    /// Removes the files of the last commit in the log, if its process died before it published the index.
    /// Every commit starts with this call, so no earlier commit can have left anything.
    pub(super) fn roll_back(&self, log: &CommitLog) -> Result<()> {
        let Some(last) = log.last()?.map(|map_id| self.map(map_id)) else { return Ok(()) };
        // With named files, that commit may be under way on a machine that does not see our lock.
        if disk::exists(&last.path("index"))? || disk::exists(&self.pending())? {
            return Ok(());
        }
        last.remove_unindexed()
    }
}

impl MapFiles<'_> {
    pub(super) fn path(self, suffix: &str) -> PathBuf {
        self.dir.path.join(format!("shuffle_{}_{}_0.{suffix}", self.dir.shuffle_id, self.map_id))
    }

    fn checksum_path(self, algorithm: ChecksumAlgorithm) -> PathBuf {
        self.path(&format!("checksum.{}", algorithm.name()))
    }

    /// Whether the output can be seen here.
    pub fn is_committed(self) -> bool {
        disk::exists(&self.path("index")).unwrap_or(false)
    }

    /// For the holder of the commit lock: whether the index exists, even if another machine has just made it.
    pub(super) fn has_index(self, is_local: bool) -> Result<bool> {
        if !is_local {
            step("open", &self.dir.path, || disk::refresh(&self.dir.path))?;
        }
        disk::exists(&self.path("index"))
    }

    /// Opens the data file, and finds the bytes that hold `partitions`.
    pub fn open(self, partitions: Range<u32>, mapped: bool) -> Result<(ReadFile, Range<u64>)> {
        let bytes = self.locate(partitions)?;
        Ok((ReadFile::open(self.path("data"), mapped)?, bytes))
    }

    pub(super) fn locate(self, partitions: Range<u32>) -> Result<Range<u64>> {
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
        Ok(start..end)
    }

    /// Publishes `data`, which was made at `target`, with its index and checksums, unless this map id is
    /// already committed. Either way, returns the output that stands.
    pub fn commit(
        self,
        disk: &Disk,
        target: &FileTarget,
        data: NewFile,
        mine: Committed,
        checksums: Option<(ChecksumAlgorithm, &[u32])>,
        interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<Committed> {
        let mut files = vec![(data, self.path("data"))];
        if let Some((algorithm, checksums)) = checksums {
            let file = write_numbers(disk, target, checksums.iter().copied().map(u64::from))?;
            files.push((file, self.checksum_path(algorithm)));
        }
        let ends = mine.lengths.iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        let index = write_numbers(disk, target, std::iter::once(0).chain(ends))?;
        files.push((index, self.path("index")));

        let blame = |cause: &Error| target.record_failure(cause);
        let log = CommitLog::lock(disk, &self.dir.path, interrupt).inspect_err(blame)?;
        // Declared after the lock, so that they close first: on SMB their own locks keep readers out.
        let mut files = files;
        let is_local =
            matches!(target, FileTarget::Unfinished { root, .. } if root.volume.nameless);
        if self.has_index(is_local).inspect_err(blame)? {
            return self.sync(disk).and_then(|()| self.winner(&log, mine));
        }
        self.dir.roll_back(&log).inspect_err(blame)?;
        log.append(disk, [self.map_id, mine.map_index.into(), mine.digest]).inspect_err(blame)?;
        let published = files.iter_mut().try_for_each(|(file, path)| file.publish(path));
        published
            .and_then(|()| self.sync(disk))
            .inspect_err(blame)
            .inspect_err(|_| self.retract())?;
        if let Some(quota) = &disk.quota {
            let bytes = files.iter().map(|(file, _)| file.len()).sum();
            quota.commit(self.dir, mine.map_index, self.map_id, bytes);
        }
        files.into_iter().for_each(|(file, _)| file.keep());
        Ok(mine)
    }

    fn sync(self, disk: &Disk) -> Result<()> {
        // The directory's own name may be new too.
        self.dir.path.ancestors().take(if disk.sync { 2 } else { 0 }).try_for_each(disk::sync_dir)
    }

    /// Undoes a commit. On NFS a rename that failed may have happened, so the index goes too, and first.
    pub(super) fn retract(self) {
        let removed = disk::remove_file(&self.path("index")).and_then(|()| self.remove_unindexed());
        removed.unwrap_or_else(|cause| log::warn!("{cause}"));
    }

    /// Removes the data and checksum files. The caller must hold the commit lock, and know that there is no
    /// index.
    pub(super) fn remove_unindexed(self) -> Result<()> {
        disk::remove_file(&self.path("data"))?;
        let checksums = ChecksumAlgorithm::ALL.map(|algorithm| self.checksum_path(algorithm));
        checksums.iter().try_for_each(|path| disk::remove_file(path))
    }

    fn winner(self, log: &CommitLog, mine: Committed) -> Result<Committed> {
        let [_, map_index, digest] = log.find(self.map_id)?;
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
        if disk::examine(&data)?.is_none_or(|found| found.len() != start) {
            return Err(Error::state(format_args!(
                "map id {} was committed before, but {} is gone or cut: a rerun needs a new id",
                self.map_id,
                data.display()
            )));
        }
        Ok(Committed { map_index: mine.map_index, digest, lengths })
    }
}

fn write_numbers(
    disk: &Disk,
    target: &FileTarget,
    mut numbers: impl Iterator<Item = u64>,
) -> Result<NewFile> {
    let file = disk.create(target)?;
    loop {
        let chunk: Vec<_> = numbers.by_ref().take(CHUNK).map(u64::to_be_bytes).collect();
        if chunk.is_empty() {
            return file.finish().map(|()| file);
        }
        file.append(chunk.as_flattened())?;
    }
}

fn damaged(index: &ReadFile) -> Error {
    Error::corrupt(format_args!("{} holds impossible offsets", index.path().display()))
}
