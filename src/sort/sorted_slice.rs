//! A few sorted records at a time. Finding them and copying them are then two tight loops.

use crate::model::Record;

/// Past this, a slice takes no more, so that it never holds two large records.
const MOST_BYTES: usize = 8 << 10;

/// The next records in order, and their partitions.
pub(super) struct SortedSlice<'a> {
    records: [Record<'a>; SortedSlice::MOST_RECORDS],
    partitions: [u32; SortedSlice::MOST_RECORDS],
    len: usize,
    bytes: usize,
}

impl<'a> SortedSlice<'a> {
    pub const MOST_RECORDS: usize = 32;

    #[inline(always)]
    pub fn new() -> Self {
        let (records, partitions) = Default::default();
        Self { records, partitions, len: 0, bytes: 0 }
    }

    /// Adds a record, and returns whether the slice is still under its byte limit. The caller must add no more
    /// than [`Self::MOST_RECORDS`].
    #[inline(always)]
    pub fn push(&mut self, partition: u32, record: Record<'a>) -> bool {
        (self.partitions[self.len], self.records[self.len]) = (partition, record);
        self.len += 1;
        self.bytes += record.0.len() + record.1.len();
        self.bytes < MOST_BYTES
    }

    #[inline(always)]
    pub fn records(&self) -> &[Record<'a>] {
        &self.records[..self.len]
    }

    #[inline(always)]
    pub fn partitions(&self) -> &[u32] {
        &self.partitions[..self.len]
    }
}
