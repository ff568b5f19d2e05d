//! Combines records by key as they arrive.
//!
//! With many keys, every lookup misses the cache twice: once for the slot and once for the record. This
//! open-addressing table lets a group of lookups be prefetched together, which is several times faster than a
//! general map. A slot holds some bits of the key's hash, and below them the record's offset in the arena. In
//! the arena, each record is preceded by its partition id.

use std::hash::{BuildHasher, Hasher};

use rapidhash::fast::RandomState;

use super::SortPlan;
use super::arena::{Arena, MAX_OFFSET, OFFSET_BITS, PARTITION_ID_BYTES};
use crate::error::{Error, Result};
use crate::memory::prefetch;
use crate::model::packed::Packing;
use crate::model::{Batch, Combiner, Fold, Key, MAX_RECORD_BYTES, Record};

/// A tombstone, written over the partition id of a record that was replaced by one of another size.
const DEAD: u32 = u32::MAX;
/// Lookups whose cache misses overlap.
const GROUP: usize = 64;
/// Slots that a lookup examines without a branch.
const PROBE_WIDTH: usize = 4;

pub(super) struct Combining {
    fold: Fold,
    input_is_combined: bool,
    /// Set if keys with different bytes can be equal.
    fields: Option<Key>,
    hasher: RandomState,
    /// The host's last result.
    combined: Vec<u8>,
}

/// A record was taken, or needs this many bytes.
type Taken = Result<(), usize>;

impl Combining {
    pub fn new(fold: Fold, plan: &SortPlan) -> Self {
        let (input_is_combined, fields) =
            (plan.input_is_combined, plan.order.combining_fields().cloned());
        Self { fold, input_is_combined, fields, hasher: RandomState::new(), combined: Vec::new() }
    }

    /// No value that the host's combiner has made is larger.
    pub fn largest_combined(&self) -> usize {
        self.combined.capacity()
    }

    /// Takes records until one does not fit. Returns how many it took, and that record's size.
    pub fn insert(
        &mut self,
        arena: &mut Arena,
        batch: Batch<'_>,
        ids: &[u32],
    ) -> Result<(usize, usize)> {
        if arena.index.is_empty() {
            return Ok((0, 0));
        }
        let (mut hashes, mut starts) = ([0; GROUP], [0; GROUP]);
        for first in (0..batch.count).step_by(GROUP) {
            let group = batch.slice(first..batch.count.min(first + GROUP));
            let (hashes, ids) = (&mut hashes[..group.count], &ids[first..][..group.count]);
            let slots: &[u64] = bytemuck::cast_slice(&arena.index);
            for (at, hash) in hashes.iter_mut().enumerate() {
                *hash = self.hash(ids[at], group.keys.get(at));
                let home = home(*hash, slots);
                prefetch(&arena.index, home * size_of::<u64>());
                prefetch(&arena.index, (home + PROBE_WIDTH - 1) * size_of::<u64>());
            }
            for (hash, start) in hashes.iter().zip(&mut starts) {
                *start = first_candidate(slots, *hash);
                let offset = slots[*start] as usize & MAX_OFFSET;
                prefetch(&arena.records, offset.wrapping_sub(PARTITION_ID_BYTES));
                prefetch(&arena.records, offset + 24);
            }
            for (at, record) in group.iter().enumerate() {
                if let Err(size) = self.combine(arena, hashes[at], starts[at], ids[at], record)? {
                    return Ok((first + at, size));
                }
            }
        }
        Ok((batch.count, 0))
    }

    /// Refills the table from the records, after it has grown or served as sort entries.
    pub fn rebuild(&self, arena: &mut Arena) {
        let slots: &mut [u64] = bytemuck::cast_slice_mut(&mut arena.index);
        slots.fill(0);
        // Each key waits in a ring while its slot is fetched.
        let (mut ring, mut count) = ([None; GROUP], 0);
        let enter = |slots: &mut [u64], (hash, offset): (u64, usize)| {
            slots[probe(slots, hash, first_candidate(slots, hash), |_| false)] =
                hash << OFFSET_BITS | offset as u64;
        };
        visit_live(arena.packing, &arena.records[..arena.used], |partition, offset, (key, _)| {
            let hash = self.hash(partition, key);
            prefetch(bytemuck::cast_slice(slots), home(hash, slots) * size_of::<u64>());
            if let Some(due) = ring[count % GROUP].replace((hash, offset)) {
                enter(slots, due);
            }
            count += 1;
        });
        ring.into_iter().flatten().for_each(|due| enter(slots, due));
    }

    #[inline(always)]
    fn hash(&self, partition: u32, key: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        match &self.fields {
            Some(fields) => fields.hash_into(key, &mut hasher),
            None => hasher.write(key),
        }
        hasher.finish() ^ u64::from(partition).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    #[inline(always)]
    fn combine(
        &mut self,
        arena: &mut Arena,
        hash: u64,
        start: usize,
        partition: u32,
        (key, value): Record<'_>,
    ) -> Result<Taken> {
        let (slots, packing): (&[u64], _) = (bytemuck::cast_slice(&arena.index), arena.packing);
        let (records, fields) = (&mut arena.records[..], self.fields.as_ref());
        let slot = probe(slots, hash, start, |offset| {
            let held = packing.unpack(&records[offset..]).0;
            records[offset - PARTITION_ID_BYTES..offset] == partition.to_ne_bytes()
                && same_key(fields, held, key)
        });
        let held = (slots[slot] != 0).then(|| {
            let record = &mut records[slots[slot] as usize & MAX_OFFSET..];
            let size = packing.size(record);
            let key_len = if fields.is_some() { packing.unpack(record).0.len() } else { key.len() };
            record[packing.header()..size].split_at_mut(key_len)
        });
        let combiner = match (&self.fold, held) {
            (Fold::BuiltIn(built_in), Some((_, held))) => {
                return built_in.merge(held, built_in.lift(value, self.input_is_combined)).map(Ok);
            }
            (Fold::BuiltIn(built_in), None) => {
                return Ok(store(
                    arena,
                    slot,
                    hash,
                    partition,
                    (key, &built_in.lift(value, self.input_is_combined)),
                ));
            }
            (Fold::Host(combiner), held) => (&**combiner, held),
        };
        let (combiner, held) = combiner;
        let out = &mut self.combined;
        call_host(
            combiner,
            held.as_ref().map(|(_, held)| &**held),
            value,
            self.input_is_combined,
            out,
        )?;
        Error::check_limit("bytes in a combined record", key.len() + out.len(), MAX_RECORD_BYTES)?;
        Ok(match held {
            Some((_, held)) if held.len() == out.len() => {
                held.copy_from_slice(out);
                Ok(())
            }
            // The first of equal keys stands for them all.
            Some((first, _)) if first != key => {
                let first = first.to_vec();
                store(arena, slot, hash, partition, (&first, out))
            }
            _ => store(arena, slot, hash, partition, (key, out)),
        })
    }
}

fn call_host(
    combiner: &dyn Combiner,
    held: Option<&[u8]>,
    value: &[u8],
    is_combined: bool,
    out: &mut Vec<u8>,
) -> Result<()> {
    out.clear();
    match (held, is_combined) {
        (None, true) => {
            out.extend_from_slice(value);
            Ok(())
        }
        (None, false) => combiner.create(value, out),
        (Some(held), true) => combiner.merge_combined(held, value, out),
        (Some(held), false) => combiner.merge_value(held, value, out),
    }
}

/// Visits the partition, offset and content of each record that has not been replaced.
#[inline(always)]
pub(super) fn visit_live(
    packing: Packing,
    records: &[u8],
    mut visit: impl FnMut(u32, usize, Record<'_>),
) {
    let mut next = 0;
    while let Some((partition, record)) = records[next..].split_first_chunk() {
        let (partition, offset) = (u32::from_ne_bytes(*partition), next + PARTITION_ID_BYTES);
        next = offset + packing.size(record);
        if partition != DEAD {
            visit(partition, offset, packing.unpack(record));
        }
    }
}

/// Appends a key's combined record, in place of the one that `slot` names, if any.
#[inline(always)]
fn store(arena: &mut Arena, slot: usize, hash: u64, partition: u32, record: Record<'_>) -> Taken {
    let offset = arena.append(PARTITION_ID_BYTES, record)?;
    arena.records[offset - PARTITION_ID_BYTES..offset].copy_from_slice(&partition.to_ne_bytes());
    let slots: &mut [u64] = bytemuck::cast_slice_mut(&mut arena.index);
    match std::mem::replace(&mut slots[slot], hash << OFFSET_BITS | offset as u64) as usize
        & MAX_OFFSET
    {
        0 => arena.count += 1,
        old => arena.records[old - PARTITION_ID_BYTES..old].copy_from_slice(&DEAD.to_ne_bytes()),
    }
    Ok(())
}

#[inline(always)]
fn home(hash: u64, slots: &[u64]) -> usize {
    ((u128::from(hash) * slots.len() as u128) >> 64) as usize
}

#[inline(always)]
fn has_hash(slot: u64, hash: u64) -> bool {
    (slot ^ hash << OFFSET_BITS) >> OFFSET_BITS == 0
}

/// The first slot that is empty or has this hash, among a few from the hash's home. A probe can start there,
/// even after later inserts, and almost always ends there.
#[inline(always)]
fn first_candidate(slots: &[u64], hash: u64) -> usize {
    let home = home(hash, slots);
    let Some(window) = slots[home..].first_chunk::<PROBE_WIDTH>() else { return home };
    let stops = window
        .iter()
        .rfold(0u32, |stops, &slot| stops << 1 | u32::from((slot == 0) | has_hash(slot, hash)));
    home + (stops | 1 << (PROBE_WIDTH - 1)).trailing_zeros() as usize
}

/// The first slot from `at` that is empty, or that has this hash and an offset that `matches`. The
/// table is at most half full, since it leaves room for a sort entry for each key.
#[inline(always)]
fn probe(slots: &[u64], hash: u64, mut at: usize, matches: impl Fn(usize) -> bool) -> usize {
    loop {
        let slot = slots[at];
        if slot == 0 || has_hash(slot, hash) && matches(slot as usize & MAX_OFFSET) {
            return at;
        }
        at = if at + 1 == slots.len() { 0 } else { at + 1 };
    }
}

/// Whether an aggregator combines these keys. `fields` is set if keys with different bytes can be equal.
#[inline(always)]
pub(super) fn same_key(fields: Option<&Key>, left: &[u8], right: &[u8]) -> bool {
    same(left, right) || fields.is_some_and(|fields| fields.compare(left, right).is_eq())
}

/// Equality, with no call for short keys.
#[inline(always)]
fn same(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        (left.first_chunk::<N>() == right.first_chunk())
            & (left.last_chunk::<N>() == right.last_chunk())
    }
    left.len() == right.len()
        && match left.len() {
            8..=16 => ends::<8>(left, right),
            4..8 => ends::<4>(left, right),
            2..4 => ends::<2>(left, right),
            _ => left == right,
        }
}
