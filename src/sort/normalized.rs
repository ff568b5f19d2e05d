//! Normalized keys: a record's sort key as a sequence of 64-bit *words*, such that comparing the words as
//! unsigned numbers, one after another, orders the records.
//!
//! The words are the partition, and then each key field in turn. A signed number has its sign bit flipped. A
//! string is cut into big-endian words, padded with zeros, and followed by its length. A descending field has
//! every bit flipped. For a key of a long and a string, the record `(-1, "cutdeck!?")` in partition 3 has:
//!
//! ```text
//! Partition    Field(0, 0)            Field(1, 0)   Field(1, 8)           Length(1)
//! 3            0x7fff_ffff_ffff_ffff  "cutdeck!"    "?\0\0\0\0\0\0\0"     9
//! ```
//!
//! If some records have a null in a field, one bit before that field's first word orders the nulls. The key is
//! never stored whole: the sort reads one word of many records at a time, and only while they tie.

use crate::error::Result;
use crate::model::{KeyField, KeyType, Order, Record, Rule, decimal};
use crate::task::Canceller;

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

/// Names one word of the normalized key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Word {
    Partition,
    Hash,
    /// The field with this index, from this byte offset on. The field's null bit comes before offset 0.
    Field(usize, usize),
    /// A string's length, which tells its zero bytes from padding.
    Length(usize),
    /// The rest of the order cannot be put in words, so records that still tie need full comparisons.
    Comparison,
    End,
}

/// What reading a word of one field found.
struct Seen {
    nulls: bool,
    shortest: usize,
    longest: usize,
}

/// What reading one word of many keys found.
pub(super) struct Found {
    pub next: Word,
    /// The field's index, if its null bit comes before this word and varies.
    pub null_bit: Option<usize>,
    /// Whether every string has more than 32 bytes from this word on, so that a common prefix is worth
    /// skipping.
    is_long_text: bool,
}

/// Reads the words of the records that entries name.
pub(super) struct Words<'a, R> {
    pub records: &'a R,
    pub order: &'a Order,
    pub id_mask: u64,
    pub canceller: &'a Canceller,
}

impl<R: Records> Words<'_, R> {
    pub fn first_of_order(&self) -> Word {
        match self.order.rule {
            Rule::Fields => Word::Field(0, 0),
            Rule::Content | Rule::LeadingHash => Word::Hash,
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
    pub fn id(&self, entry: u64) -> usize {
        (entry & self.id_mask) as usize
    }

    pub fn is_text(&self, word: Word) -> bool {
        matches!(word, Word::Field(index, _) if self.order.key.fields()[index].kind == KeyType::Bytes)
    }

    /// Whether the entry sorts later by the null bit of this field.
    #[inline(always)]
    pub fn null_bit(&self, index: usize, entry: u64) -> bool {
        let field = &self.order.key.fields()[index];
        self.value(field, self.id(entry)).is_none() == field.nulls_last
    }

    /// Puts each entry's `word` in `words`.
    pub fn read(&self, word: Word, entries: &[u64], words: &mut [u64]) -> Result<Found> {
        let next = match word {
            Word::Partition => {
                self.read_each(entries, words, |id| self.records.partition(id).into())?;
                self.first_of_order()
            }
            Word::Hash => {
                self.read_each(entries, words, |id| self.order.prefix(self.records.record(id)))?;
                Word::Comparison
            }
            Word::Length(index) => {
                let field = &self.order.key.fields()[index];
                self.read_field(field, entries, words, |value| (value.len() as u64, 0))?;
                self.after_field(index)
            }
            Word::Field(index, skip) => return self.read_value(index, skip, entries, words),
            Word::Comparison | Word::End => unreachable!("these have no words"),
        };
        Ok(Found { next, null_bit: None, is_long_text: false })
    }

    fn read_value(
        &self,
        index: usize,
        skip: usize,
        entries: &[u64],
        words: &mut [u64],
    ) -> Result<Found> {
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
        let (is_text, next) = (field.kind == KeyType::Bytes, skip + 8);
        Ok(Found {
            next: if field.kind == KeyType::WideDecimal && (24..seen.longest).contains(&next) {
                Word::Comparison
            } else if next < seen.longest {
                Word::Field(index, next)
            } else if is_text && seen.shortest != seen.longest {
                Word::Length(index)
            } else {
                self.after_field(index)
            },
            null_bit: (seen.nulls && skip == 0).then_some(index),
            is_long_text: is_text && seen.shortest > skip + 32,
        })
    }

    /// The word to read after one that was the same in all `entries`. It skips the rest of a long common
    /// prefix.
    pub fn after_constant(&self, found: &Found, entries: &[u64]) -> Word {
        match found.next {
            Word::Field(index, skip) if found.is_long_text => Word::Field(
                index,
                self.common_prefix(&self.order.key.fields()[index], entries, skip),
            ),
            next => next,
        }
    }

    #[inline(always)]
    fn value(&self, field: &KeyField, id: usize) -> Option<&[u8]> {
        let (key, value) = self.records.record(id);
        self.order.key.value(field, self.order.key.subject(key, value))
    }

    #[inline(always)]
    fn read_each(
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

    /// Fills `words` from one field. `word_of` gives a value's word, and the bytes that all its words cover. A
    /// null gets the word of the first value that is not null, so that it makes no more bits vary.
    #[inline(never)]
    fn read_field(
        &self,
        field: &KeyField,
        entries: &[u64],
        words: &mut [u64],
        word_of: impl Fn(&[u8]) -> (u64, usize),
    ) -> Result<Seen> {
        let first = entries.iter().find_map(|entry| self.value(field, self.id(*entry)));
        let Some(for_nulls @ (_, len)) = first.map(&word_of) else {
            words.fill(0);
            return Ok(Seen { nulls: false, shortest: 0, longest: 0 });
        };
        let mut seen = Seen { nulls: false, shortest: len, longest: len };
        let (field, flip) = (*field, if field.descending { u64::MAX } else { 0 });
        self.read_each(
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
        Ok(seen)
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

/// One word of a wide decimal, and the bytes that all its words cover. The first word is the value clamped to
/// 64 bits, which settles most comparisons. The next two are the halves of its 128 bits. A longer value claims
/// a fourth word, which the caller turns into [`Word::Comparison`].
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
