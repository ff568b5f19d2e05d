//! Sorts records by their normalized keys.
//!
//! Records stay where they are until they are delivered (late materialization), and the sort moves a 64-bit
//! *sort entry* for each. Its low bits are the record's id. Its high bits are as many words of the key as fit,
//! each narrowed to the bits that vary. With 200 partitions, and a key of an int below 4,096 and a string:
//!
//! ```text
//! | partition: 8 bits | int: 12 bits | start of the string: 20 bits | id: 24 bits |
//! ```
//!
//! The entries are radix-sorted. Each group that ties on the key bits is then sorted again from the next word,
//! here the rest of the string, until the keys end. Ids rise in order of arrival, which makes the sort stable.

use super::narrow::{Packed, Spread};
use super::normalized::{LOOKAHEAD, Records, Word, Words};
use super::radix::Radix;
use crate::error::Result;
use crate::model::{Order, batched_sort, merge_sort};
use crate::task::Canceller;

/// Up to this many tied records are sorted by full comparisons.
const FEW_TIES: usize = 4;
/// Ties that outlast this many sorts are compared in full, which bounds the recursion.
const MOST_ROUNDS: u32 = 24;
/// An entry with fewer free bits than this takes no further word.
const LEAST_ROOM: u32 = 6;
/// The largest groups of ties that [`Sort::by_whole_words`] sorts by comparison. That sort cannot be cancelled,
/// and for numbers a radix sort soon beats it.
const MOST_TIED_TEXTS: usize = 1 << 20;
const MOST_TIED_NUMBERS: usize = 32;

struct Sort<'a, R> {
    words: Words<'a, R>,
    radix: Radix<'a>,
}

/// Sorts `entries`, which are record ids in rising order, by partition, then by `order`, then by id. `scratch`
/// is at least as long. Afterwards the bits above each id are leftovers, which the caller must mask off.
pub(super) fn sort(
    (entries, scratch): (&mut [u64], &mut [u64]),
    records: &impl Records,
    (order, partitioned): (&Order, bool),
    canceller: &Canceller,
) -> Result<()> {
    let id_mask = (1 << records.id_bits()) - 1;
    let words = Words { records, order, id_mask, canceller };
    let first = if partitioned { Word::Partition } else { words.first_of_order() };
    let mut sort = Sort { words, radix: Radix::new(canceller, !id_mask) };
    sort.by_narrowed_words(first, entries, scratch, MOST_ROUNDS)
}

/// Each method sorts entries whose keys are equal before `word`, in at most `rounds` more rounds.
impl<R: Records> Sort<'_, R> {
    /// The entries are bare ids, in rising order.
    fn by_narrowed_words(
        &mut self,
        mut word: Word,
        entries: &mut [u64],
        scratch: &mut [u64],
        rounds: u32,
    ) -> Result<()> {
        if entries.len() <= FEW_TIES || rounds == 0 || word == Word::Comparison {
            return self.by_comparison(word, entries, scratch);
        }
        let (mut top, bottom) = (u64::BITS, self.words.id_mask.count_ones());
        let own_scratch = &mut scratch[..entries.len()];
        while top >= bottom + LEAST_ROOM && !matches!(word, Word::Comparison | Word::End) {
            word = self.pack(word, entries, own_scratch, (&mut top, bottom))?;
        }
        self.radix.sort(entries, own_scratch)?;
        if word == Word::End { Ok(()) } else { self.each_tie(word, entries, scratch, rounds - 1) }
    }

    /// Packs `word` into the entries' free bits, and returns the first word that is not all there.
    fn pack(
        &self,
        word: Word,
        entries: &mut [u64],
        words: &mut [u64],
        (top, bottom): (&mut u32, u32),
    ) -> Result<Word> {
        let found = self.words.read(word, entries, words)?;
        if let Some(field) = found.null_bit {
            *top -= 1;
            for entry in entries.iter_mut() {
                *entry |= u64::from(self.words.null_bit(field, *entry)) << *top;
            }
        }
        let (spread, is_text) = (Spread::of(words), self.words.is_text(word));
        if spread.is_constant() {
            return Ok(self.words.after_constant(&found, entries));
        }
        Ok(match (spread.pack(words, entries, (top, bottom), is_text), word) {
            (Packed::Whole, _) => found.next,
            (Packed::Leading(bits), Word::Field(index, skip)) if is_text => {
                Word::Field(index, skip + bits as usize / 8)
            }
            (Packed::Leading(_), _) => word,
        })
    }

    /// Sorts each stretch of entries that are equal above their ids.
    fn each_tie(
        &mut self,
        word: Word,
        entries: &mut [u64],
        scratch: &mut [u64],
        rounds: u32,
    ) -> Result<()> {
        let id_mask = self.words.id_mask;
        let tie = |pair: &[u64]| pair[0] ^ pair[1] <= id_mask;
        let (mut end, mut prefetched) = (0, 0);
        // The records of a short list were read a moment ago, and are still in the cache.
        let lookahead = if entries.len() > 4096 { 2 * LOOKAHEAD } else { 0 };
        while let Some(skipped) = entries[end..].windows(2).position(tie) {
            let start = end + skipped;
            end = start + 1 + entries[start..].windows(2).take_while(|pair| tie(pair)).count();
            let ahead = entries.len().min(end + lookahead);
            for entry in &entries[prefetched.max(end)..ahead] {
                self.words.records.prefetch(self.words.id(*entry));
            }
            prefetched = ahead;
            self.by_whole_words(word, &mut entries[start..end], scratch, rounds)?;
        }
        Ok(())
    }

    /// Sorts a group of ties by comparing whole words, or hands a large group to [`Self::by_narrowed_words`]. A
    /// word of text has few distinct values but many bits that vary, so comparing beats a radix sort.
    fn by_whole_words(
        &mut self,
        mut word: Word,
        entries: &mut [u64],
        scratch: &mut [u64],
        rounds: u32,
    ) -> Result<()> {
        let (count, id_mask) = (entries.len(), self.words.id_mask);
        while count > FEW_TIES
            && rounds > 0
            && 2 * count <= scratch.len()
            && count <= if self.words.is_text(word) { MOST_TIED_TEXTS } else { MOST_TIED_NUMBERS }
            && !matches!(word, Word::Comparison | Word::End)
        {
            let found = self.words.read(word, entries, &mut scratch[..count])?;
            if found.null_bit.is_some() {
                break;
            }
            if scratch[1..count].iter().all(|later| *later == scratch[0]) {
                word = self.words.after_constant(&found, entries);
                continue;
            }
            for at in (0..count).rev() {
                (scratch[2 * at], scratch[2 * at + 1]) = (scratch[at], entries[at] & id_mask);
            }
            let pairs = scratch[..2 * count].as_chunks_mut().0;
            pairs.sort_unstable_by_key(|&[word, _]| word);
            let (mut previous, mut rank) = (pairs[0][0], 0u64);
            for (entry, &mut [word, id]) in entries.iter_mut().zip(pairs) {
                rank += u64::from(std::mem::replace(&mut previous, word) != word) * (id_mask + 1);
                *entry = rank | id;
            }
            return self.each_tie(found.next, entries, scratch, rounds - 1);
        }
        entries.iter_mut().for_each(|entry| *entry &= id_mask);
        entries.sort_unstable();
        if word == Word::End {
            Ok(())
        } else {
            self.by_narrowed_words(word, entries, scratch, rounds)
        }
    }

    fn by_comparison(&self, word: Word, entries: &mut [u64], scratch: &mut [u64]) -> Result<()> {
        let Words { records, order, canceller, .. } = self.words;
        if word == Word::Comparison
            && let Some(mut batching) = order.batching()
        {
            let record = |id| records.record(id as usize);
            return batched_sort(entries, scratch, |ids, orders| {
                canceller.check()?;
                batching.compare(|at| (record(ids[at].0), record(ids[at].1)), orders)
            });
        }
        merge_sort(entries, scratch, &|left, right| {
            canceller.check()?;
            let (left, right) = (left as usize, right as usize);
            if word == Word::Partition && records.partition(left) != records.partition(right) {
                return Ok(records.partition(left).cmp(&records.partition(right)));
            }
            order.compare(records.record(left), records.record(right))
        })
    }
}
