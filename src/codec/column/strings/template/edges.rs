//! Finds the edge by which each string leaves a node.

use std::hint::select_unpredictable;

use super::prefix::Prefix;
use super::{Edge, advanced};
use crate::codec::bytes::{load_word, low_bytes};
use crate::codec::column::{span_len, span_start};
use crate::codec::simd::vectorized;

/// A node's edges, and the bytes that their literals and the cursors are spans of.
#[derive(Clone, Copy)]
pub(super) struct Edges<'a> {
    pub edges: &'a [Edge],
    pub literals: &'a [u8],
    pub data: &'a [u8],
}

impl Edges<'_> {
    /// Moves each cursor past the literal of the first edge that matches, and puts that edge's
    /// index in `choices`. If none matches, the choice is the number of edges. `words` is scratch.
    pub fn choose(self, cursors: &mut [u64], choices: &mut [u64], words: &mut [u64]) {
        let Self { edges, literals, data } = self;
        vectorized!({
            if let [only] = edges {
                let (prefix, len) = (Prefix::new(literals, only.literal), span_len(only.literal));
                if prefix.starts_all(data, cursors) {
                    cursors.iter_mut().for_each(|cursor| *cursor = advanced(*cursor, len));
                    return choices.fill(0);
                }
                for (cursor, choice) in cursors.iter_mut().zip(choices) {
                    let matches = prefix.starts(data, *cursor);
                    *cursor = advanced(*cursor, select_unpredictable(matches, len, 0));
                    *choice = u64::from(!matches);
                }
                return;
            }
            choices.fill(edges.len() as u64);
            if edges.is_empty() {
                return;
            }
            // Trying the edges in turn would mispredict for every string. So first find, without
            // branches, the first edge whose leading eight bytes match. It is nearly always right.
            for (word, &cursor) in words.iter_mut().zip(&*cursors) {
                *word = load_word(data, span_start(cursor) as usize);
            }
            for (index, edge) in edges.iter().enumerate().rev() {
                let head = load_word(literals, span_start(edge.literal) as usize);
                let mask = low_bytes(span_len(edge.literal) as usize);
                for (choice, &word) in choices.iter_mut().zip(&*words) {
                    let index = if (word ^ head) & mask == 0 { index as u64 } else { !0 };
                    *choice = index.min(*choice);
                }
            }
            for (cursor, choice) in cursors.iter_mut().zip(choices) {
                while let Some(edge) = edges.get(*choice as usize) {
                    if Prefix::new(literals, edge.literal).starts(data, *cursor) {
                        *cursor = advanced(*cursor, span_len(edge.literal));
                        break;
                    }
                    *choice += 1;
                }
            }
        });
    }

    /// [`Self::choose`], for strings that are still before a picture of `len` bytes. Those whose
    /// `misfits` are not zero stay where they are, and choose one more than the number of edges.
    /// Drops their `numbers`, and gives how many numbers are left.
    pub fn choose_after_picture(
        self,
        len: u64,
        cursors: &mut [u64],
        misfits: &mut [u64],
        numbers: &mut [u64],
        choices: &mut [u64],
        words: &mut [u64],
    ) -> usize {
        /// Keeps a saved cursor from being zero.
        const SAVED: u64 = 1 << 63;
        let each = cursors.iter_mut().zip(&mut *misfits);
        let any = vectorized!(each.fold(0, |any, (cursor, misfit)| {
            let fits = *misfit == 0;
            // `choose` may move a misfit's cursor, so save it to be put back below.
            *misfit = if fits { 0 } else { *cursor | SAVED };
            *cursor = advanced(*cursor, if fits { len } else { 0 });
            any | *misfit
        }));
        self.choose(cursors, choices, words);
        if any == 0 {
            return numbers.len();
        }
        let mut kept = 0;
        for (item, &misfit) in misfits.iter().enumerate() {
            numbers[kept] = numbers[item];
            kept += usize::from(misfit == 0);
            if misfit != 0 {
                (cursors[item], choices[item]) = (misfit ^ SAVED, self.edges.len() as u64 + 1);
            }
        }
        kept
    }
}
