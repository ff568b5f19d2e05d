//! The serialized writer's store: records in order of arrival, and an 8-byte pointer for each, with the
//! partition in its high bits and the record's offset in the low ones. Only the pointers are sorted.

use std::sync::Arc;

use crate::error::Result;
use crate::memory::{Recycler, Region, prefetch_record};
use crate::model::packed::{Packing, with_packing};
use crate::model::{Batch, Layout};

/// Each record has a pointer, and room for the radix sort's copy of it, so that a spill needs no memory.
const POINTER_BYTES: usize = 2 * size_of::<u64>();
const MAX_DIGIT_BITS: u32 = 12;
/// How far ahead of a sorted walk records are prefetched.
const LOOKAHEAD: usize = 32;

pub(super) struct Pointers {
    layout: Layout,
    partition_bits: u32,
    offset_bits: u32,
    records: Region,
    used: usize,
    pointers: Region,
    count: usize,
}

impl Pointers {
    pub fn new(layout: Layout, partitions: u32, recycler: &Arc<Recycler>) -> Self {
        let partition_bits = partitions.next_power_of_two().ilog2();
        let (records, pointers) = (Region::new(recycler), Region::new(recycler));
        Self {
            layout,
            partition_bits,
            offset_bits: 64 - partition_bits.max(24),
            records,
            used: 0,
            pointers,
            count: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.used
    }

    pub fn average_bytes(&self) -> usize {
        self.used / self.count.max(1)
    }

    pub fn memory(&self) -> usize {
        self.records.len() + self.pointers.len()
    }

    /// The memory held after growing for one more record of `size` bytes. If a pointer could not address that
    /// record, the result is more than any budget, which makes the writer spill.
    pub fn memory_to_grow(&self, size: usize) -> usize {
        if self.used >> self.offset_bits > 0 {
            return usize::MAX / 2;
        }
        self.records.len_for(self.used + size)
            + self.pointers.len_for((self.count + 1) * POINTER_BYTES)
    }

    pub fn grow(&mut self, size: usize) -> Result<()> {
        self.records.grow(self.used + size)?;
        self.pointers.grow((self.count + 1) * POINTER_BYTES)
    }

    /// Takes records until one does not fit, and returns how many.
    pub fn push(&mut self, batch: Batch<'_>, ids: &[u32]) -> usize {
        let (capacity, offset_bits) = (self.pointers.len() / POINTER_BYTES, self.offset_bits);
        let pointers =
            &mut bytemuck::cast_slice_mut::<u8, u64>(&mut self.pointers)[self.count..capacity];
        let (records, mut used, mut taken) = (&mut self.records[..], self.used, 0);
        with_packing!(self.layout, batch, |packing, keys, values| {
            for (pointer, id) in pointers.iter_mut().zip(&ids[..batch.count]) {
                let (key, value) = (keys.get(taken), values.get(taken));
                let end = used + packing.header() + key.len() + value.len();
                let Some(slot) = records.get_mut(used..end).filter(|_| used >> offset_bits == 0)
                else {
                    break;
                };
                packing.pack(key, value, slot);
                *pointer = u64::from(*id) << offset_bits | used as u64;
                (used, taken) = (end, taken + 1);
            }
        });
        (self.used, self.count) = (used, self.count + taken);
        taken
    }

    /// Empties the store, keeping its memory, and visits each packed record by partition and then by arrival.
    #[inline(always)]
    pub fn drain(&mut self, mut visit: impl FnMut(u32, &[u8]) -> Result<()>) -> Result<()> {
        let count = std::mem::take(&mut self.count);
        self.used = 0;
        let (pointers, spare) =
            bytemuck::cast_slice_mut::<u8, u64>(&mut self.pointers).split_at_mut(count);
        let sorted =
            radix_sort(pointers, &mut spare[..count], self.offset_bits, self.partition_bits);
        let (records, packing) = (&self.records[..], Packing::new(self.layout));
        let offset = |pointer: u64| pointer as usize & ((1 << self.offset_bits) - 1);
        for (at, pointer) in sorted.iter().enumerate() {
            let record = &records[offset(*pointer)..];
            let size = packing.size(record);
            if let Some(ahead) = sorted.get(at + LOOKAHEAD) {
                prefetch_record(records, offset(*ahead), size);
            }
            visit((pointer >> self.offset_bits) as u32, &record[..size])?;
        }
        Ok(())
    }
}

/// A stable sort by the `bits` bits above `shift`. The result lies in one of the two slices.
fn radix_sort<'a>(
    mut from: &'a mut [u64],
    mut to: &'a mut [u64],
    shift: u32,
    bits: u32,
) -> &'a [u64] {
    let passes = bits.div_ceil(MAX_DIGIT_BITS);
    for pass in 0..passes {
        let digit_bits = bits.div_ceil(passes);
        let digit = |pointer: u64| {
            (pointer >> (shift + pass * digit_bits)) as usize & ((1 << digit_bits) - 1)
        };
        let mut starts = vec![0; 1 << digit_bits];
        from.iter().for_each(|pointer| starts[digit(*pointer)] += 1);
        starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for pointer in from.iter() {
            let start = &mut starts[digit(*pointer)];
            to[*start] = *pointer;
            *start += 1;
        }
        std::mem::swap(&mut from, &mut to);
    }
    from
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Column, Width};

    #[test]
    fn a_record_past_the_pointers_reach_forces_a_spill_and_nothing_wraps() {
        let mut store = Pointers::new(
            Layout::Bytes { key: Width::Fixed(0), value: Width::Fixed(100) },
            4,
            &Arc::new(Recycler::for_budget(0)),
        );
        store.offset_bits = 8;
        let data: Vec<u8> = (0..500).map(|at| (at / 100) as u8).collect();
        let batch = Batch {
            count: 5,
            keys: Column::ABSENT,
            values: Column::Fixed { data: &data, width: 100 },
        };
        store.grow(100).unwrap();
        assert_eq!(store.push(batch, &[3, 0, 3, 1, 1]), 3);
        assert!(store.memory_to_grow(100) > 1 << 60);
        let mut seen = Vec::new();
        let visit = |partition, record: &[u8]| {
            seen.push((partition, record[99]));
            Ok(())
        };
        store.drain(visit).unwrap();
        assert_eq!(seen, [(0, 1), (3, 0), (3, 2)]);
        assert_eq!(store.push(batch.slice(3..5), &[1, 1]), 2);
    }
}
