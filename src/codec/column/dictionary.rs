//! Finds the distinct items of a column.

use super::{LANE_MEMORY, MAX_ITEMS};
use crate::codec::bytes::{grown, grown_size, malformed};
use crate::error::Result;

/// An odd number with well-mixed bits.
pub(super) const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

const MAX_ENTRIES: usize = MAX_ITEMS / 2;
const MAX_SLOTS: usize = 4 * MAX_ENTRIES;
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
        2 * grown_size(MAX_SLOTS + MAX_ENTRIES)
            + 8 * grown_size(words * MAX_ENTRIES)
            + LANE_MEMORY
            + 256
    }

    /// Numbers the distinct `keys` in order of appearance. Gives up if over half are distinct.
    #[inline(always)]
    pub fn build<const WORDS: usize>(
        &mut self,
        keys: impl ExactSizeIterator<Item = [u64; WORDS]>,
    ) -> bool {
        self.items = keys.len();
        let limit = self.items / 2;
        // A sparse table is cheap to clear, and each collision is a mispredicted branch.
        let slots = grown(&mut self.slots, (8 * self.items).next_power_of_two().min(MAX_SLOTS));
        slots.fill(FREE);
        let entries = grown(&mut self.keys, WORDS * limit).as_chunks_mut::<WORDS>().0;
        let firsts = grown(&mut self.firsts, limit);
        let codes = grown(&mut self.codes, self.items);
        let (mut count, mut probes) = (0, 0);
        for (item, (key, code)) in keys.zip(codes).enumerate() {
            let folded = key.iter().fold(0, |hash: u64, word| hash.rotate_left(23) ^ word);
            let mut slot = ((folded ^ folded >> 32).wrapping_mul(MIXER) >> 52) as usize;
            *code = loop {
                slot &= slots.len() - 1;
                let entry = usize::from(slots[slot]);
                match entries.get(entry) {
                    Some(held) if same(held, &key) => break entry,
                    Some(_) if probes < 4 * MAX_ITEMS => (slot, probes) = (slot + 1, probes + 1),
                    None if count < limit => {
                        (slots[slot], entries[count]) = (count as u16, key);
                        firsts[count] = item as u16;
                        count += 1;
                        break count - 1;
                    }
                    _ => return false,
                }
            } as u64;
        }
        self.entries = count;
        true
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
