//! Records waiting to be sorted, combined by hash as they arrive if there is an aggregator.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::SortPlan;
use super::entries::{self, Entry, MAX_OFFSET, Pointer};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Region, prefetch};
use crate::records::packed::Packing;
use crate::records::{Batch, Fold, MAX_RECORD_BYTES, Record};
use crate::task::Canceller;

/// The table's bytes for each slot of capacity: a pointer and a control byte, seven eighths full.
const SLOT_BYTES: usize = 11;
/// How far ahead of a sorted walk records are prefetched.
const LOOKAHEAD: usize = 12;

pub(super) struct SortBuffer {
    packing: Packing,
    records: Region,
    used: usize,
    /// Filled as records arrive or, when combining, from the table just before the sort.
    entries: Region,
    count: usize,
    table: HashTable<Pointer>,
    hasher: DefaultHashBuilder,
    combined: Vec<u8>,
}

impl SortBuffer {
    pub fn new(plan: &SortPlan) -> Self {
        Self {
            packing: Packing::new(plan.layout),
            records: Region::default(),
            used: 0,
            entries: Region::default(),
            count: 0,
            table: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            combined: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.used
    }

    /// The largest value that the host's combiner has made.
    pub fn largest_combined(&self) -> usize {
        self.combined.capacity()
    }

    pub fn memory(&self) -> usize {
        self.records.len() + self.entries.len() + self.table.allocation_size()
    }

    /// The most memory held while growing for one more record of `size` bytes.
    pub fn memory_to_grow(&self, plan: &SortPlan, size: usize) -> usize {
        if self.used + size > MAX_OFFSET {
            return usize::MAX / 2;
        }
        let grows = plan.fold.is_some() && self.table.len() == self.table.capacity();
        self.records.len_for(self.used + size)
            + self.entries.len_for((self.count + 1) * size_of::<Entry>())
            + self.table.allocation_size()
            + if grows { 2 * self.table.capacity() * SLOT_BYTES } else { 0 }
    }

    pub fn grow(&mut self, plan: &SortPlan, size: usize) -> Result<()> {
        self.records.grow(self.used + size)?;
        self.entries.grow((self.count + 1) * size_of::<Entry>())?;
        if plan.fold.is_some() {
            let Self { table, hasher, records, packing, .. } = self;
            let rehash =
                |pointer: &Pointer| hasher.hash_one(packing.unpack(&records[pointer.offset()..]).0);
            let refused = |_| {
                Error::new(ErrorKind::OutOfMemory, "the system has no memory for the table of keys")
            };
            table.try_reserve(1, rehash).map_err(refused)?;
        }
        Ok(())
    }

    /// Empties the buffer and keeps its memory.
    pub fn clear(&mut self) {
        (self.used, self.count) = (0, 0);
        self.table.clear();
    }

    /// Takes records until one does not fit. Returns how many it took, and that record's size.
    /// With no `ids`, all are in partition 0.
    pub fn insert(
        &mut self,
        plan: &SortPlan,
        batch: Batch<'_>,
        ids: Option<&[u32]>,
    ) -> Result<(usize, usize)> {
        for (at, record) in batch.iter().enumerate() {
            let partition = ids.map_or(0, |ids| ids[at]);
            let unmet = match &plan.fold {
                None => self.append(record, partition).map(|pointer| {
                    let entries: &mut [Entry] = bytemuck::cast_slice_mut(&mut self.entries);
                    entries[self.count] = Entry::new(pointer, plan.order.prefix(record));
                    self.count += 1;
                }),
                Some(fold) => self.combine(fold, plan.input_is_combined, record, partition)?,
            };
            if let Err(size) = unmet {
                return Ok((at, size));
            }
        }
        Ok((batch.count, 0))
    }

    /// Copies a record in, or gives its size if it or its entry does not fit.
    #[inline(always)]
    fn append(&mut self, (key, value): Record<'_>, partition: u32) -> Result<Pointer, usize> {
        let size = self.packing.header() + key.len() + value.len();
        let has_entry = (self.count + 1) * size_of::<Entry>() <= self.entries.len();
        let slot =
            self.records.get_mut(self.used..self.used + size).filter(|_| has_entry).ok_or(size)?;
        self.packing.pack(key, value, slot);
        self.used += size;
        Ok(Pointer::new(partition, self.used - size))
    }

    #[inline(always)]
    fn combine(
        &mut self,
        fold: &Fold,
        is_combined: bool,
        (key, value): Record<'_>,
        partition: u32,
    ) -> Result<Result<(), usize>> {
        let (hash, packing) = (self.hasher.hash_one(key), self.packing);
        let records = &mut self.records[..];
        let same = |held: &Pointer| {
            held.partition() == partition && packing.unpack(&records[held.offset()..]).0 == key
        };
        let found = self.table.find(hash, same).copied();
        let held = found.map(|found| {
            let record = &mut records[found.offset()..];
            let size = packing.size(record);
            &mut record[packing.header() + key.len()..size]
        });
        let combiner = match (fold, held) {
            (Fold::BuiltIn(built_in), Some(held)) => {
                return built_in.merge(held, built_in.lift(value, is_combined)).map(Ok);
            }
            (Fold::BuiltIn(built_in), None) => {
                return Ok(self.place(
                    hash,
                    None,
                    (key, &built_in.lift(value, is_combined)),
                    partition,
                ));
            }
            (Fold::Host(combiner), held) => (combiner, held),
        };
        let mut out = std::mem::take(&mut self.combined);
        out.clear();
        match (combiner.1.as_deref(), is_combined) {
            (None, true) => out.extend_from_slice(value),
            (None, false) => combiner.0.create(value, &mut out)?,
            (Some(held), true) => combiner.0.merge_combined(held, value, &mut out)?,
            (Some(held), false) => combiner.0.merge_value(held, value, &mut out)?,
        }
        Error::check_limit("bytes in a combined record", key.len() + out.len(), MAX_RECORD_BYTES)?;
        let placed = match combiner.1 {
            Some(held) if held.len() == out.len() => {
                held.copy_from_slice(&out);
                Ok(())
            }
            _ => self.place(hash, found, (key, &out), partition),
        };
        self.combined = out;
        Ok(placed)
    }

    /// Appends a key's combined record, in place of `old` if it had one.
    fn place(
        &mut self,
        hash: u64,
        old: Option<Pointer>,
        record: Record<'_>,
        partition: u32,
    ) -> Result<(), usize> {
        if old.is_none() && self.table.len() == self.table.capacity() {
            return Err(self.packing.header() + record.0.len() + record.1.len());
        }
        let pointer = self.append(record, partition)?;
        match old.and_then(|old| self.table.find_mut(hash, |held| *held == old)) {
            Some(held) => *held = pointer,
            None => {
                self.table.insert_unique(hash, pointer, |_| unreachable!("the table has room"));
                self.count += 1;
            }
        }
        Ok(())
    }

    pub fn sort(&mut self, plan: &SortPlan, canceller: &Canceller) -> Result<()> {
        let entries = &mut bytemuck::cast_slice_mut::<u8, Entry>(&mut self.entries)[..self.count];
        let (records, packing) = (&self.records[..], self.packing);
        let record = |entry: Entry| packing.unpack(&records[entry.offset()..]);
        for (entry, pointer) in entries.iter_mut().zip(self.table.iter()) {
            *entry = Entry::new(*pointer, plan.order.prefix(record(Entry::new(*pointer, 0))));
        }
        entries::sort(entries, &plan.order, &record, canceller)
    }

    /// The partition and record at `position` in sorted order.
    #[inline(always)]
    pub fn get(&self, position: usize) -> Option<(u32, Record<'_>)> {
        let entries = &bytemuck::cast_slice::<u8, Entry>(&self.entries)[..self.count];
        if let Some(ahead) = entries.get(position + LOOKAHEAD) {
            prefetch(&self.records, ahead.offset());
            prefetch(&self.records, ahead.offset() + 64);
        }
        let entry = entries.get(position)?;
        Some((entry.partition(), self.packing.unpack(&self.records[entry.offset()..])))
    }
}
