//! Finds the distinct items of a column.

use super::{LANE_MEMORY, MAX_ITEMS};
use crate::codec::bytes::{grown, grown_size, malformed};
use crate::codec::simd::vectorized;
use crate::error::Result;

/// An odd number with well-mixed bits.
pub(super) const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

const MAX_SLOTS: usize = 4 * MAX_ITEMS;
const FREE: u16 = u16::MAX;

/// The distinct keys of the column last given to [`Self::build`].
#[derive(Default)]
pub(super) struct Dictionary {
    slots: Vec<u16>,
    keys: Vec<u64>,
    firsts: Vec<u16>,
    codes: Vec<u64>,
    entries: usize,
    items: usize,
}

impl Dictionary {
    /// The most memory that it holds, with keys of `words`.
    pub const fn memory(words: usize) -> usize {
        2 * grown_size(MAX_SLOTS + MAX_ITEMS)
            + 8 * grown_size(words * MAX_ITEMS)
            + LANE_MEMORY
            + 256
    }

    /// Numbers the distinct keys of `items` in order of appearance. Gives up beyond `limit` of them.
    #[inline(always)]
    pub fn build<const WORDS: usize>(
        &mut self,
        items: &[u64],
        limit: usize,
        key: impl Fn(u64) -> [u64; WORDS],
    ) -> bool {
        // A sparse table is cheap to clear, and each collision is a mispredicted branch.
        let slots = grown(&mut self.slots, (8 * items.len()).next_power_of_two().min(MAX_SLOTS));
        let entries = grown(&mut self.keys, WORDS * limit).as_chunks_mut::<WORDS>().0;
        let (firsts, codes) = (grown(&mut self.firsts, limit), grown(&mut self.codes, items.len()));
        let count = vectorized!({
            slots.fill(FREE);
            let (mask, mut count, mut probes) = (slots.len().checked_sub(1)?, 0, 0);
            for (index, (&item, code)) in items.iter().zip(codes).enumerate() {
                let key = key(item);
                let folded = key.iter().fold(0, |hash: u64, word| hash.rotate_left(23) ^ word);
                let mut slot = ((folded ^ folded >> 32).wrapping_mul(MIXER) >> 52) as usize & mask;
                let mut entry = usize::from(slots[slot]);
                while !entries.get(entry).is_some_and(|held| same(held, &key)) {
                    std::hint::cold_path();
                    if entry == usize::from(FREE) {
                        *entries.get_mut(count)? = key;
                        (slots[slot], firsts[count]) = (count as u16, index as u16);
                        (entry, count) = (count, count + 1);
                        break;
                    }
                    // Keys that were made to collide must not take quadratic time.
                    (probes < 4 * MAX_ITEMS).then_some(())?;
                    (slot, probes) = ((slot + 1) & mask, probes + 1);
                    entry = usize::from(slots[slot]);
                }
                *code = entry as u64;
            }
            Some(count)
        });
        (self.items, self.entries) = (items.len(), count.unwrap_or(0));
        count.is_some()
    }

    /// The item at which each entry first appears.
    pub fn firsts(&self) -> &[u16] {
        &self.firsts[..self.entries]
    }

    /// Each item's entry.
    pub fn codes(&self) -> &[u64] {
        &self.codes[..self.items]
    }
}

#[inline(always)]
fn same<const WORDS: usize>(left: &[u64; WORDS], right: &[u64; WORDS]) -> bool {
    left.iter().zip(right).fold(0, |differ, (left, right)| differ | left ^ right) == 0
}

/// Replaces each of `codes` with its entry.
pub(super) fn look_up(entries: &[u64], codes: &mut [u64]) -> Result<()> {
    for code in codes {
        *code = *entries.get(*code as usize).ok_or_else(|| malformed("a code has no entry"))?;
    }
    Ok(())
}
