//! A task's figures: plain counters on the hot path, added to the manager's totals at the end of each timed
//! call.

use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::Histogram;

/// One of a task's figures. The numbers are part of the C ABI: append only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
pub enum Figure {
    /// Records that the host gave a writer.
    RecordsTaken = 0,
    /// The bytes of their keys and values.
    BytesTaken = 1,
    /// Records in the finished output, after any combining.
    RecordsWritten = 2,
    /// The size of the finished data file.
    BytesWritten = 3,
    /// Nanoseconds in a writer's calls, spills and commit included. A write that only buffers four records or
    /// fewer is not timed.
    WriteNanos = 4,
    /// Nanoseconds in finishing the output and committing it.
    CommitNanos = 5,
    /// Spills.
    Spills = 6,
    /// The size in memory of what was spilled.
    MemoryBytesSpilled = 7,
    /// The size on disk of what was spilled.
    DiskBytesSpilled = 8,
    /// Nanoseconds in spilling.
    SpillNanos = 9,
    /// Records decoded from blocks, before any combining.
    RecordsRead = 10,
    /// The bytes of their keys and values.
    BytesDecoded = 11,
    /// Blocks read from a file system, or fed to a decoder.
    LocalBlocksRead = 12,
    /// Their stored size.
    LocalBytesRead = 13,
    /// Nanoseconds in a reader's or decoder's calls.
    ReadNanos = 14,
    /// The most memory that the task had reserved.
    PeakMemory = 15,
    /// Blocks read from block servers and object stores, those inside merged blocks too.
    RemoteBlocksRead = 16,
    /// Their stored size.
    RemoteBytesRead = 17,
    /// The requests that fetched them.
    RemoteRequests = 18,
    /// Nanoseconds from sending each of those to the end of its reply, summed.
    RemoteRequestNanos = 19,
    /// Nanoseconds in a reader's calls spent waiting for a reply.
    FetchWaitNanos = 20,
    /// Merged blocks read to their end.
    MergedBlocksRead = 21,
    /// Bytes taken from merged blocks, those of attempts that lost too.
    MergedBytesRead = 22,
    /// Merged blocks given up for the original blocks.
    MergedFallbacks = 23,
    /// Those of them that were damaged.
    MergedCorruptions = 24,
    /// The pieces in which merged blocks arrived.
    MergedChunksRead = 25,
    /// The part of the requests' nanoseconds that was for merged blocks.
    MergedRequestNanos = 26,
}

impl Figure {
    /// The number of figures.
    pub const COUNT: usize = Self::MergedRequestNanos as usize + 1;
}

/// The figures of one task, or their sums over a manager's tasks. Index it by [`Figure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Figures([u64; Figure::COUNT]);

impl Default for Figures {
    fn default() -> Self {
        Self([0; Figure::COUNT])
    }
}

impl Figures {
    /// Every figure, in the order of their numbers.
    pub fn as_slice(&self) -> &[u64] {
        &self.0
    }

    pub(crate) fn add_time_since(&mut self, figure: Figure, start: Instant) {
        self[figure] += start.elapsed().as_nanos() as u64;
    }
}

impl Index<Figure> for Figures {
    type Output = u64;

    fn index(&self, figure: Figure) -> &u64 {
        &self.0[figure as usize]
    }
}

impl IndexMut<Figure> for Figures {
    fn index_mut(&mut self, figure: Figure) -> &mut u64 {
        &mut self.0[figure as usize]
    }
}

/// The sums of all of a manager's tasks, running or ended.
pub(crate) struct Totals {
    sums: [AtomicU64; Figure::COUNT],
    /// The most memory that each ended task had reserved.
    pub task_peaks: Histogram,
    /// The largest partition of each output.
    pub largest_partitions: Histogram,
    /// That size as a percentage of the output's mean partition.
    pub skews: Histogram,
}

impl Default for Totals {
    fn default() -> Self {
        let [task_peaks, largest_partitions, skews] = Default::default();
        let sums = [const { AtomicU64::new(0) }; Figure::COUNT];
        Self { sums, task_peaks, largest_partitions, skews }
    }
}

impl Totals {
    /// Adds what `now` has gained since `folded`, and brings `folded` up to date.
    pub fn fold(&self, now: &Figures, folded: &mut Figures) {
        for ((total, now), before) in self.sums.iter().zip(now.0).zip(folded.0) {
            if now != before {
                total.fetch_add(now - before, Ordering::Relaxed);
            }
        }
        *folded = *now;
    }

    /// Notes how evenly a finished output is spread, given the size of each partition.
    pub fn note_output(&self, lengths: &[u64]) {
        if let Some(&largest @ 1..) = lengths.iter().max() {
            let mean = lengths.iter().sum::<u64>() as f64 / lengths.len() as f64;
            self.largest_partitions.record(largest as i64);
            self.skews.record((100.0 * largest as f64 / mean).round() as i64);
        }
    }

    pub fn sum(&self, figures: &[Figure]) -> u64 {
        figures.iter().map(|&figure| self.sums[figure as usize].load(Ordering::Relaxed)).sum()
    }

    pub fn read(&self) -> Figures {
        Figures(self.sums.each_ref().map(|total| total.load(Ordering::Relaxed)))
    }
}
