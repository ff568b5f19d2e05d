//! Records waiting to be sorted, combined as they arrive if there is an aggregator.

use super::arena::{Arena, INDEX_BYTES, MAX_OFFSET, PARTITION_ID_BYTES, PackedRecords};
use super::combine::{Combining, visit_live};
use super::normalized::Records;
use super::sorted_slice::SortedSlice;
use super::{SortPlan, entries};
use crate::error::Result;
use crate::memory::prefetch;
use crate::model::Batch;
use crate::model::packed::{Packing, with_packing};
use crate::task::{Canceller, Task};

/// The radix sort counts in 32 bits, and an index may double.
const MOST_RECORDS: usize = 1 << 30;
/// How far ahead of a sorted walk records are prefetched.
const LOOKAHEAD: usize = 40;

pub(super) struct SortBuffer {
    arena: Arena,
    combining: Option<Combining>,
    partitioned: bool,
}

impl SortBuffer {
    pub fn new(task: &Task, plan: &SortPlan) -> Self {
        let combining = plan.fold.clone().map(|fold| Combining::new(fold, plan));
        let arena = Arena::new(Packing::new(plan.layout), &task.context.budget.recycler);
        Self { arena, combining, partitioned: plan.partitioned }
    }

    pub fn len(&self) -> usize {
        self.arena.count
    }

    pub fn bytes(&self) -> usize {
        self.arena.used
    }

    /// No value that the host's combiner has made is larger.
    pub fn largest_combined(&self) -> usize {
        self.combining.as_ref().map_or(0, Combining::largest_combined)
    }

    pub fn memory(&self) -> usize {
        self.arena.records.len() + self.arena.index.len()
    }

    /// The memory held after growing for one more record of `size` bytes. If a sort entry could not address
    /// that record, the result is more than any budget, which makes the sorter spill.
    pub fn memory_to_grow(&self, size: usize) -> usize {
        match self.arena.records.len_for(self.arena.used + size) {
            records @ ..=MAX_OFFSET if self.arena.count < MOST_RECORDS => {
                records + self.arena.index.len_for(self.index_needed())
            }
            _ => usize::MAX / 2,
        }
    }

    pub fn grow(&mut self, size: usize) -> Result<()> {
        let (before, needed) = (self.arena.index.len(), self.index_needed());
        self.arena.records.grow(self.arena.used + size)?;
        self.arena.index.grow(needed)?;
        if let Some(combining) = self.combining.as_ref().filter(|_| needed > before) {
            combining.rebuild(&mut self.arena);
        }
        Ok(())
    }

    /// A hash table doubles, since growing it moves every key.
    fn index_needed(&self) -> usize {
        let (needed, len) = ((self.arena.count + 1) * INDEX_BYTES, self.arena.index.len());
        if self.combining.is_some() && needed > len { needed.max(2 * len) } else { needed }
    }

    /// Gives back the memory that its records do not use. It must be sorted.
    pub fn trim(&mut self) -> Result<()> {
        self.arena.records.shrink(self.arena.used)?;
        self.arena.index.shrink(self.arena.count * size_of::<u64>())
    }

    /// Empties the buffer and keeps its memory.
    pub fn clear(&mut self) {
        (self.arena.used, self.arena.count) = (0, 0);
        self.combining.as_ref().inspect(|combining| combining.rebuild(&mut self.arena));
    }

    /// Takes records until one does not fit. Returns how many it took, and that record's size.
    pub fn insert(
        &mut self,
        plan: &SortPlan,
        batch: Batch<'_>,
        ids: &[u32],
    ) -> Result<(usize, usize)> {
        let arena = &mut self.arena;
        if let Some(combining) = &mut self.combining {
            return combining.insert(arena, batch, ids);
        }
        let capacity = arena.index.len() / INDEX_BYTES;
        let entries = &mut bytemuck::cast_slice_mut(&mut arena.index)[arena.count..capacity];
        let (records, lead) =
            (&mut arena.records[..], if self.partitioned { PARTITION_ID_BYTES } else { 0 });
        let (mut used, mut taken, mut size) = (arena.used, 0, 0);
        with_packing!(plan.layout, batch, |packing, keys, values| {
            while taken < batch.count {
                let (key, value) = (keys.get(taken), values.get(taken));
                size = lead + packing.header() + key.len() + value.len();
                let (Some(entry), Some(slot)) =
                    (entries.get_mut(taken), records.get_mut(used..used + size))
                else {
                    break;
                };
                if lead > 0 {
                    slot[..PARTITION_ID_BYTES].copy_from_slice(&ids[taken].to_ne_bytes());
                }
                packing.pack(key, value, &mut slot[lead..]);
                *entry = (used + lead) as u64;
                (used, taken) = (used + size, taken + 1);
            }
        });
        (arena.used, arena.count) = (used, arena.count + taken);
        Ok((taken, size))
    }

    pub fn sort(&mut self, plan: &SortPlan, canceller: &Canceller) -> Result<()> {
        let Arena { packing, records, used, index, count } = &mut self.arena;
        let (entries, scratch) = bytemuck::cast_slice_mut(index)[..2 * *count].split_at_mut(*count);
        let records = PackedRecords { packing: *packing, bytes: &records[..*used] };
        if self.combining.is_some() {
            let mut next = 0;
            visit_live(*packing, records.bytes, |_, offset, _| {
                entries[next] = offset as u64;
                next += 1;
            });
        }
        entries::sort((entries, scratch), &records, (&plan.order, plan.partitioned), canceller)
    }

    /// Adds the records from `position` on in sorted order to an empty `slice`, and moves past them.
    #[inline(always)]
    pub fn gather<'a>(&'a self, position: &mut usize, slice: &mut SortedSlice<'a>) {
        let Arena { packing, records, used, index, count } = &self.arena;
        let records = PackedRecords { packing: *packing, bytes: &records[..*used] };
        let entries = &bytemuck::cast_slice::<u8, u64>(index)[*position..*count];
        let (id_mask, usual) = ((1 << records.id_bits()) - 1, (*used / (*count).max(1)).min(512));
        for (at, entry) in entries.iter().take(SortedSlice::MOST_RECORDS).enumerate() {
            if let Some(ahead) = entries.get(at + LOOKAHEAD) {
                let start = *ahead as usize & id_mask;
                prefetch(records.bytes, start);
                prefetch(records.bytes, start + usual.saturating_sub(1));
                for line in 1..usual.div_ceil(64) {
                    prefetch(records.bytes, start + 64 * line);
                }
            }
            let offset = *entry as usize & id_mask;
            let partition = if self.partitioned { records.partition(offset) } else { 0 };
            if !slice.push(partition, records.at(offset)) {
                break;
            }
        }
        *position += slice.records().len();
    }
}

/// A sorted buffer, and the next record to give.
pub(super) struct Sorted {
    pub buffer: SortBuffer,
    pub position: usize,
}
