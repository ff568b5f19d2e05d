//! Sorts records by their normalized keys: a row of words, from the partition and every key field,
//! that compare as the records do.
//!
//! An entry is a record's id below as much of its key as fits, narrowed to the bits that vary. Entries
//! that tie are sorted again on what follows, narrowed to the bits that vary among them alone.

use super::narrow::{Packed, Spread};
use super::radix::Radix;
use crate::error::Result;
use crate::records::{KeyField, KeyType, Order, Record, Rule, decimal, merge_sort};
use crate::task::Canceller;

/// So few tied records are compared in full.
const FEW_TIES: usize = 6;
/// Ties that outlast this many sorts are compared in full, which bounds the recursion.
const MOST_ROUNDS: u32 = 24;
/// Another word is not worth reading for fewer bits.
const LEAST_ROOM: u32 = 6;
/// How far ahead of a walk records are prefetched.
pub(super) const LOOKAHEAD: usize = 24;
/// Words read between two checks for cancellation.
const PIECE: usize = 1 << 16;

/// Records by their ids, which rise in order of arrival.
pub(super) trait Records {
    /// Every id has at most this many bits, which is at most 40.
    fn id_bits(&self) -> u32;

    fn record(&self, id: usize) -> Record<'_>;

    fn partition(&self, id: usize) -> u32;

    fn prefetch(&self, _id: usize) {}
}

/// A word of the normalized key.
#[derive(Clone, Copy, PartialEq)]
enum Word {
    Partition,
    Hash,
    /// A field's value from this byte on. Byte 0 follows the field's null bit.
    Field(usize, usize),
    /// A string's length, which tells its zero bytes from padding.
    Length(usize),
    /// What is left of the order has no words.
    Comparison,
    End,
}

/// What reading a word of one field found.
struct Seen {
    nulls: bool,
    shortest: usize,
    longest: usize,
}

struct Sort<'a, R> {
    records: &'a R,
    order: &'a Order,
    id_mask: u64,
    radix: Radix<'a>,
    canceller: &'a Canceller,
}

/// Sorts rising ids by partition, then by `order`, then by arrival. `scratch` has the same length.
/// Afterwards, each entry has junk above its id.
pub(super) fn sort(
    (entries, scratch): (&mut [u64], &mut [u64]),
    records: &impl Records,
    (order, partitioned): (&Order, bool),
    canceller: &Canceller,
) -> Result<()> {
    let id_mask = (1 << records.id_bits()) - 1;
    let radix = Radix::new(canceller, !id_mask);
    let mut sort = Sort { records, order, id_mask, radix, canceller };
    let first = if partitioned { Word::Partition } else { sort.first_of_order() };
    sort.sort_from(first, entries, scratch, MOST_ROUNDS)
}

impl<R: Records> Sort<'_, R> {
    fn first_of_order(&self) -> Word {
        match self.order.rule {
            Rule::Fields => Word::Field(0, 0),
            Rule::Content => Word::Hash,
            #[cfg(feature = "arrow")]
            Rule::LeadingHash => Word::Hash,
            Rule::Host(_) => Word::Comparison,
        }
    }

    fn after_field(&self, index: usize) -> Word {
        match index + 1 < self.order.key.fields().len() {
            true => Word::Field(index + 1, 0),
            false => Word::End,
        }
    }

    #[inline(always)]
    fn id(&self, entry: u64) -> usize {
        (entry & self.id_mask) as usize
    }

    /// Sorts entries whose keys are equal before `word`.
    fn sort_from(
        &mut self,
        mut word: Word,
        entries: &mut [u64],
        scratch: &mut [u64],
        rounds: u32,
    ) -> Result<()> {
        if entries.len() <= FEW_TIES || rounds == 0 || word == Word::Comparison {
            return self.compare_all(word == Word::Partition, entries, scratch);
        }
        entries.iter_mut().for_each(|entry| *entry &= self.id_mask);
        let (mut top, bottom) = (u64::BITS, self.id_mask.count_ones());
        while top >= bottom + LEAST_ROOM && !matches!(word, Word::Comparison | Word::End) {
            word = self.pack(word, entries, scratch, (&mut top, bottom))?;
        }
        self.radix.sort(entries, scratch)?;
        if word == Word::End { Ok(()) } else { self.sort_ties(word, entries, scratch, rounds - 1) }
    }

    fn sort_ties(
        &mut self,
        word: Word,
        entries: &mut [u64],
        scratch: &mut [u64],
        rounds: u32,
    ) -> Result<()> {
        let id_mask = self.id_mask;
        let tie = |pair: &[u64]| pair[0] ^ pair[1] <= id_mask;
        let (mut end, mut prefetched) = (0, 0);
        while let Some(skipped) = entries[end..].windows(2).position(tie) {
            let start = end + skipped;
            end = start + 1 + entries[start..].windows(2).take_while(|pair| tie(pair)).count();
            let ahead = entries.len().min(end + 2 * LOOKAHEAD);
            for entry in &entries[prefetched.max(end)..ahead] {
                self.records.prefetch(self.id(*entry));
            }
            prefetched = ahead;
            // The start of the scratch is the part that is in the cache.
            self.sort_from(word, &mut entries[start..end], &mut scratch[..end - start], rounds)?;
        }
        Ok(())
    }

    fn compare_all(
        &self,
        by_partition: bool,
        entries: &mut [u64],
        scratch: &mut [u64],
    ) -> Result<()> {
        let records = self.records;
        merge_sort(entries, scratch, &|left, right| {
            self.canceller.check()?;
            let (left, right) = (self.id(left), self.id(right));
            if by_partition && records.partition(left) != records.partition(right) {
                return Ok(records.partition(left).cmp(&records.partition(right)));
            }
            self.order.compare(records.record(left), records.record(right))
        })
    }

    /// Packs `word` into the entries' free bits, and returns the first word that is not all there.
    fn pack(
        &self,
        word: Word,
        entries: &mut [u64],
        words: &mut [u64],
        (top, bottom): (&mut u32, u32),
    ) -> Result<Word> {
        let next = match word {
            Word::Partition => {
                self.read(entries, words, |id| self.records.partition(id).into())?;
                self.first_of_order()
            }
            Word::Hash => {
                self.read(entries, words, |id| self.order.prefix(self.records.record(id)))?;
                Word::Comparison
            }
            Word::Length(index) => {
                let field = &self.order.key.fields()[index];
                self.read_field(field, entries, words, |value| (value.len() as u64, 0))?;
                self.after_field(index)
            }
            Word::Field(index, skip) => {
                return self.pack_field((index, skip), entries, words, (top, bottom));
            }
            Word::Comparison | Word::End => return Ok(word),
        };
        Ok(match Spread::of(words).pack(words, entries, (top, bottom), false) {
            Packed::Whole => next,
            Packed::Leading(_) => word,
        })
    }

    fn pack_field(
        &self,
        (index, skip): (usize, usize),
        entries: &mut [u64],
        words: &mut [u64],
        (top, bottom): (&mut u32, u32),
    ) -> Result<Word> {
        let field = &self.order.key.fields()[index];
        let seen = match field.kind {
            KeyType::Bytes => {
                self.read_field(field, entries, words, |text| (word_at(text, skip), text.len()))
            }
            KeyType::WideDecimal => {
                self.read_field(field, entries, words, |value| decimal_word(value, skip))
            }
            KeyType::Float32 => self
                .read_field(field, entries, words, |value| (KeyType::Float32.rank(value) >> 32, 0)),
            KeyType::Int64 => {
                self.read_field(field, entries, words, |value| (KeyType::Int64.rank(value), 0))
            }
            kind => self.read_field(field, entries, words, |value| (kind.rank(value), 0)),
        }?;
        let Some(seen) = seen else { return Ok(self.after_field(index)) };
        if seen.nulls && skip == 0 {
            *top -= 1;
            for entry in entries.iter_mut() {
                let is_null = self.value(field, self.id(*entry)).is_none();
                *entry |= u64::from(is_null == field.nulls_last) << *top;
            }
        }
        let (spread, is_text) = (Spread::of(words), field.kind == KeyType::Bytes);
        let next = match spread.pack(words, entries, (top, bottom), is_text) {
            Packed::Leading(bits) if is_text => skip + bits as usize / 8,
            Packed::Leading(_) => skip,
            Packed::Whole if is_text && spread.is_constant() && seen.shortest > skip + 32 => {
                self.common_prefix(field, entries, skip + 8)
            }
            Packed::Whole => skip + 8,
        };
        Ok(if field.kind == KeyType::WideDecimal && (24..seen.longest).contains(&next) {
            Word::Comparison
        } else if next == skip || next < seen.longest {
            Word::Field(index, next)
        } else if is_text && seen.shortest != seen.longest {
            Word::Length(index)
        } else {
            self.after_field(index)
        })
    }

    #[inline(always)]
    fn value(&self, field: &KeyField, id: usize) -> Option<&[u8]> {
        let (key, value) = self.records.record(id);
        self.order.key.value(field, self.order.key.subject(key, value))
    }

    #[inline(always)]
    fn read(
        &self,
        entries: &[u64],
        words: &mut [u64],
        mut word_of: impl FnMut(usize) -> u64,
    ) -> Result<()> {
        for (piece, words) in words.chunks_mut(PIECE).enumerate() {
            self.canceller.check()?;
            let entries = &entries[piece * PIECE..];
            for (at, (word, entry)) in words.iter_mut().zip(entries).enumerate() {
                if let Some(ahead) = entries.get(at + LOOKAHEAD) {
                    self.records.prefetch(self.id(*ahead));
                }
                *word = word_of(self.id(*entry));
            }
        }
        Ok(())
    }

    /// Reads a word of each value, unless all are null. `word_of` also gives the length of all the
    /// value's words. Nulls get a word that is there anyway, so that they widen nothing.
    #[inline(never)]
    fn read_field(
        &self,
        field: &KeyField,
        entries: &[u64],
        words: &mut [u64],
        word_of: impl Fn(&[u8]) -> (u64, usize),
    ) -> Result<Option<Seen>> {
        let first = entries.iter().find_map(|entry| self.value(field, self.id(*entry)));
        let Some(for_nulls @ (_, len)) = first.map(&word_of) else { return Ok(None) };
        let mut seen = Seen { nulls: false, shortest: len, longest: len };
        let (field, flip) = (*field, if field.descending { u64::MAX } else { 0 });
        self.read(
            entries,
            words,
            #[inline(always)]
            |id| {
                let value = self.value(&field, id);
                let (word, len) = value.map_or(for_nulls, &word_of);
                seen.nulls |= value.is_none();
                (seen.shortest, seen.longest) = (seen.shortest.min(len), seen.longest.max(len));
                word ^ flip
            },
        )?;
        Ok(Some(seen))
    }

    /// Where the strings first differ or one ends. All have more than `skip` bytes.
    fn common_prefix(&self, field: &KeyField, entries: &[u64], skip: usize) -> usize {
        let texts = entries.iter().filter_map(|entry| self.value(field, self.id(*entry)));
        let common = texts.map(|text| &text[skip..]).reduce(|common, text| {
            if text.starts_with(common) {
                return common;
            }
            &common[..common.iter().zip(text).take_while(|(left, right)| left == right).count()]
        });
        skip + common.map_or(0, <[u8]>::len)
    }
}

/// The eight bytes after the first `skip` as a big-endian number, padded with zeros.
#[inline(always)]
fn word_at(text: &[u8], skip: usize) -> u64 {
    let len = text.len();
    let byte = |at: usize| u64::from(text[at]) << (56 - 8 * at);
    let (start, word) = match (text.first_chunk(), text.last_chunk()) {
        _ if len >= 8 => {
            let start = skip.min(len - 8);
            (start, u64::from_be_bytes(*text[start..].first_chunk().expect("there are eight")))
        }
        (Some(head), Some(tail)) => {
            let [head, tail] = [head, tail].map(|half| u64::from(u32::from_be_bytes(*half)));
            (0, head << 32 | tail << (64 - 8 * len))
        }
        _ if len > 0 => (0, byte(0) | byte(len / 2) | byte(len - 1)),
        _ => (0, 0),
    };
    word.unbounded_shl(8 * (skip - start).min(8) as u32)
}

/// A wide decimal's words: its value clamped to 64 bits, which is mostly enough, and then both halves.
/// One that may pass 128 bits claims a fourth, for which it is compared in full.
#[inline(always)]
fn decimal_word(value: &[u8], skip: usize) -> (u64, usize) {
    let word = match skip {
        0 => KeyType::WideDecimal.rank(value),
        8 => (decimal(value) >> 64) as u64 ^ 1 << 63,
        _ => decimal(value) as u64,
    };
    let len = match value.len() {
        ..8 => 8,
        8..=16 => 24,
        _ => 32,
    };
    (word, len)
}
