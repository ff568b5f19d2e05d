//! Tracks which strings are at which node of a template, for the encoder and the decoder alike.

use super::{EXIT, MAX_NODES};
use crate::codec::bytes::{grown, grown_size};
use crate::codec::column::{LANE_MEMORY, MAX_ITEMS};
use crate::codec::simd::vectorized;

/// A bit for each string of a column.
type ItemSet = [u64; MAX_ITEMS / 64];
const NO_ITEMS: ItemSet = [0; _];

/// Visits the nodes in order. Each sees its strings in the order of their column.
#[derive(Default)]
pub(super) struct Walk {
    /// The strings that wait at each node.
    waiting: Vec<ItemSet>,
    /// The `count` strings at the current node: as a set, as a list of indexes, and their cursors.
    present: ItemSet,
    items: Vec<u16>,
    cursors: Vec<u64>,
    count: usize,
    /// The cursors of all other strings, by index.
    parked: Vec<u64>,
}

impl Walk {
    pub const MEMORY: usize = grown_size(MAX_NODES + 1) * size_of::<ItemSet>() + 3 * LANE_MEMORY;

    /// Puts `count` strings at the first node. The caller fills in their cursors.
    pub fn start(&mut self, count: usize) -> &mut [u64] {
        grown(&mut self.waiting, 1);
        self.waiting.truncate(1);
        self.waiting[0] = std::array::from_fn(|word| {
            !u64::MAX.checked_shl(count.saturating_sub(64 * word) as u32).unwrap_or(0)
        });
        (self.present, self.count) = (NO_ITEMS, 0);
        grown(&mut self.items, count);
        grown(&mut self.cursors, count);
        grown(&mut self.parked, count)
    }

    /// Moves on to `node`, and gives the cursors of the strings that reached it.
    pub fn enter(&mut self, node: usize) -> &mut [u64] {
        let Some(&set) = self.waiting.get(node).filter(|&set| *set != NO_ITEMS) else {
            return &mut [];
        };
        // Along a chain of nodes the same strings go on together, and nothing has to move.
        if set != self.present {
            self.park();
            for (word, mut bits) in set.into_iter().enumerate() {
                while bits != 0 {
                    let item = 64 * word + bits.trailing_zeros() as usize;
                    self.items[self.count] = item as u16;
                    self.cursors[self.count] = self.parked[item];
                    (self.count, bits) = (self.count + 1, bits & (bits - 1));
                }
            }
            self.present = set;
        }
        &mut self.cursors[..self.count]
    }

    /// Sends each string of the current node to the target of its choice.
    pub fn leave(&mut self, choices: &[u64], target: impl Fn(u64) -> u8) {
        let first = choices[0];
        let alike = vectorized!(choices.iter().fold(0, |differ, choice| differ | choice ^ first));
        if alike == 0 {
            let present = self.present;
            let set = self.waiting_at(target(first));
            set.iter_mut().zip(present).for_each(|(set, present)| *set |= present);
            return;
        }
        for (at, &choice) in choices.iter().enumerate() {
            let item = usize::from(self.items[at]);
            self.waiting_at(target(choice))[item / 64] |= 1 << (item % 64);
        }
    }

    /// Strings that exit are added to the set of node 0. That does no harm, as it is never entered again.
    #[inline(always)]
    fn waiting_at(&mut self, node: u8) -> &mut ItemSet {
        const { assert!(EXIT == 0) };
        let node = usize::from(node);
        if self.waiting.len() <= node {
            self.waiting.resize(node + 1, NO_ITEMS);
        }
        &mut self.waiting[node]
    }

    /// Saves the cursors of the strings at the current node.
    fn park(&mut self) {
        for (&item, &cursor) in self.items.iter().zip(&self.cursors[..self.count]) {
            self.parked[usize::from(item)] = cursor;
        }
        self.count = 0;
    }

    /// Gives the last cursor of each of the `count` strings.
    pub fn finish(&mut self, count: usize) -> &mut [u64] {
        self.park();
        &mut self.parked[..count]
    }
}
