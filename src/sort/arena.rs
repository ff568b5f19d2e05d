//! The memory of a sort: packed records, and an index with room to sort them.

use std::sync::Arc;

use super::normalized::Records;
use crate::memory::{Recycler, Region, prefetch};
use crate::model::Record;
use crate::model::packed::Packing;

/// The bits of a record's offset, at most.
pub(super) const OFFSET_BITS: u32 = 37;
pub(super) const MAX_OFFSET: usize = (1 << OFFSET_BITS) - 1;
/// A sort entry, and the radix sort's copy of it, so that a spill needs no memory.
pub(super) const INDEX_BYTES: usize = 2 * size_of::<u64>();
/// The size of the partition id that precedes each record, in a sort that has partitions or combines.
pub(super) const PARTITION_ID_BYTES: usize = size_of::<u32>();

pub(super) struct Arena {
    pub packing: Packing,
    pub records: Region,
    pub used: usize,
    /// Sort entries or, while records are being combined, the hash table.
    pub index: Region,
    pub count: usize,
}

impl Arena {
    pub fn new(packing: Packing, recycler: &Arc<Recycler>) -> Self {
        Self {
            packing,
            records: Region::new(recycler),
            used: 0,
            index: Region::new(recycler),
            count: 0,
        }
    }

    /// Appends a record after a gap of `lead` bytes, and returns its offset. If the record or its sort entry
    /// does not fit, the error is the record's size with the gap.
    #[inline(always)]
    pub fn append(&mut self, lead: usize, (key, value): Record<'_>) -> Result<usize, usize> {
        let size = lead + self.packing.header() + key.len() + value.len();
        let has_entry = (self.count + 1) * INDEX_BYTES <= self.index.len();
        let slot = self
            .records
            .get_mut(self.used + lead..self.used + size)
            .filter(|_| has_entry)
            .ok_or(size)?;
        self.packing.pack(key, value, slot);
        self.used += size;
        Ok(self.used - size + lead)
    }
}

/// An arena's records, whose ids are their offsets.
#[derive(Clone, Copy)]
pub(super) struct PackedRecords<'a> {
    pub packing: Packing,
    pub bytes: &'a [u8],
}

impl<'a> PackedRecords<'a> {
    #[inline(always)]
    pub fn at(self, offset: usize) -> Record<'a> {
        self.packing.unpack(&self.bytes[offset..])
    }
}

impl Records for PackedRecords<'_> {
    #[inline(always)]
    fn id_bits(&self) -> u32 {
        usize::BITS - self.bytes.len().leading_zeros()
    }

    #[inline(always)]
    fn record(&self, offset: usize) -> Record<'_> {
        self.at(offset)
    }

    #[inline(always)]
    fn partition(&self, offset: usize) -> u32 {
        bytemuck::pod_read_unaligned(&self.bytes[offset - PARTITION_ID_BYTES..offset])
    }

    #[inline(always)]
    fn prefetch(&self, offset: usize) {
        prefetch(self.bytes, offset);
        prefetch(self.bytes, offset + 48);
    }
}
