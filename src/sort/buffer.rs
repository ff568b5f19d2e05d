//! Records waiting to be sorted, combined as they arrive if there is an aggregator.

use super::SortPlan;
use super::arena::Arena;
use super::combine::{Combining, visit_live};
use super::entries::{self, Entry, MAX_OFFSET};
use crate::error::Result;
use crate::memory::prefetch_record;
use crate::records::packed::Packing;
use crate::records::{Batch, Record};
use crate::task::{Canceller, Task};

/// How far ahead of a sorted walk records are prefetched.
const LOOKAHEAD: usize = 24;

pub(super) struct SortBuffer {
    arena: Arena,
    combining: Option<Combining>,
}

impl SortBuffer {
    pub fn new(task: &Task, plan: &SortPlan) -> Self {
        let combining = plan.fold.clone().map(|fold| Combining::new(fold, plan.input_is_combined));
        Self { arena: Arena::new(Packing::new(plan.layout), &task.context.spares), combining }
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

    /// The memory held after growing for one more record of `size` bytes. Past what an entry can name,
    /// that is more than any budget, so the sorter spills.
    pub fn memory_to_grow(&self, size: usize) -> usize {
        match self.arena.records.len_for(self.arena.used + size) {
            records @ ..=MAX_OFFSET => records + self.arena.index.len_for(self.index_needed()),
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
        let (needed, len) = ((self.arena.count + 1) * size_of::<Entry>(), self.arena.index.len());
        if self.combining.is_some() && needed > len { needed.max(2 * len) } else { needed }
    }

    /// Gives back the memory that its records do not use. It must be sorted.
    pub fn trim(&mut self) -> Result<()> {
        self.arena.records.shrink(self.arena.used)?;
        self.arena.index.shrink(self.arena.count * size_of::<Entry>())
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
        for (at, record) in batch.iter().enumerate() {
            let entry = match arena.append(0, record) {
                Ok(offset) => Entry::new(ids[at], plan.order.prefix(record), offset),
                Err(size) => return Ok((at, size)),
            };
            bytemuck::cast_slice_mut(&mut arena.index)[arena.count] = entry;
            arena.count += 1;
        }
        Ok((batch.count, 0))
    }

    pub fn sort(&mut self, plan: &SortPlan, canceller: &Canceller) -> Result<()> {
        let Arena { packing, records, used, index, count } = &mut self.arena;
        let (entries, records) =
            (&mut bytemuck::cast_slice_mut(index)[..*count], &records[..*used]);
        if self.combining.is_some() {
            let mut next = 0;
            visit_live(*packing, records, |partition, offset, record| {
                entries[next] = Entry::new(partition, plan.order.prefix(record), offset);
                next += 1;
            });
        }
        entries::sort(
            entries,
            &plan.order,
            &|entry| packing.unpack(&records[entry.offset()..]),
            canceller,
        )
    }

    /// The partition and record at `position` in sorted order.
    #[inline(always)]
    pub fn get(&self, position: usize) -> Option<(u32, Record<'_>)> {
        let Arena { packing, records, index, count, .. } = &self.arena;
        let entries = &bytemuck::cast_slice::<u8, Entry>(index)[..*count];
        let entry = entries.get(position)?;
        let (key, value) = packing.unpack(&records[entry.offset()..]);
        if let Some(ahead) = entries.get(position + LOOKAHEAD) {
            prefetch_record(records, ahead.offset(), packing.header() + key.len() + value.len());
        }
        Some((entry.partition(), (key, value)))
    }
}

/// A sorted buffer, and the next record to give.
pub(super) struct Sorted {
    pub buffer: SortBuffer,
    pub position: usize,
}

impl Sorted {
    #[inline(always)]
    pub fn peek(&self) -> Option<(u32, Record<'_>)> {
        self.buffer.get(self.position)
    }

    #[inline(always)]
    pub fn skip(&mut self) {
        self.position += 1;
    }
}
