//! Columns of byte strings: as joined text, as a dictionary, or as lanes of their words.

mod decode;

use super::bitpack::Range;
use super::dictionary::{Dictionary, MIXER};
use super::lane::LaneHistory;
use super::text::{SegmentState, TextHistory};
use super::{
    ColumnEncoder, LANE_MEMORY, MAX_BYTES, MAX_ITEMS, Matrix, SLACK, back_to_back, copy_strings,
    span_len, span_start,
};
use crate::codec::backoff::Backoff;
use crate::codec::bytes::{OutBuf, grown, grown_size, load_word, low_bytes};
use crate::codec::simd::vectorized;
use crate::error::Result;

/// The most lanes that strings are cut into.
const MAX_WORDS: usize = 32;
/// The lanes that are moved at once.
const BLOCK_WORDS: usize = 4;
pub(super) const MATRIX_MEMORY: usize = Matrix::memory(BLOCK_WORDS * MAX_ITEMS);
/// The most bytes in an arena. Strings cut into lanes are padded to the longest.
pub(super) const ARENA_BYTES: usize = 2 * MAX_BYTES + 16 * MAX_ITEMS;

/// The numbers are part of the format.
#[derive(Clone, Copy, Default, PartialEq)]
enum Form {
    /// Lengths, then all the bytes as one text.
    #[default]
    Joined = 0,
    /// Codes, then the distinct strings, joined.
    Dictionary = 1,
    /// Lengths, then a lane for each eight bytes of the longest.
    Words = 2,
}

pub(super) fn form_name(first_byte: u8) -> &'static str {
    match first_byte {
        form if form == Form::Joined as u8 => "text",
        form if form == Form::Dictionary as u8 => "dictionary",
        form if form == Form::Words as u8 => "words",
        _ => "unknown",
    }
}

#[derive(Default)]
struct JoinedHistory {
    lengths: LaneHistory,
    text: TextHistory,
}

/// What an encoder has learned about one column of strings.
#[derive(Default)]
pub(crate) struct StringsHistory {
    form: Form,
    backoff: Backoff,
    items: JoinedHistory,
    entries: JoinedHistory,
    words: Vec<LaneHistory>,
}

impl StringsHistory {
    /// The most memory that one holds.
    pub const MEMORY: usize = size_of::<Self>() + MAX_WORDS * size_of::<LaneHistory>();
}

#[derive(Default)]
pub(super) struct Scratch {
    values: Vec<u64>,
    entries: Vec<u64>,
    joined: Vec<u8>,
    dictionary: Dictionary,
    matrix: Matrix,
}

impl Scratch {
    pub const MEMORY: usize =
        2 * LANE_MEMORY + grown_size(MAX_BYTES + SLACK) + Dictionary::memory(4) + MATRIX_MEMORY;
}

/// Strings, and the figures that every form needs.
#[derive(Clone, Copy)]
struct Strings<'a> {
    data: &'a [u8],
    spans: &'a [u64],
    total: usize,
    longest: usize,
}

/// The sum and the greatest of some lengths.
#[inline(always)]
fn measure(lengths: impl Iterator<Item = u64>) -> (usize, usize) {
    let fold = |(total, longest): (u64, u64), len| (total.wrapping_add(len), longest.max(len));
    let (total, longest) = vectorized!(lengths.fold((0, 0), fold));
    (total as usize, longest as usize)
}

impl<'a> Strings<'a> {
    fn new(data: &'a [u8], spans: &'a [u64]) -> Self {
        let (total, longest) = measure(spans.iter().map(|&span| span_len(span)));
        Self { data, spans, total, longest }
    }

    #[inline(always)]
    fn bytes(&self, span: u64) -> &'a [u8] {
        &self.data[span_start(span) as usize..][..span_len(span) as usize]
    }

    fn lengths<'v>(&self, values: &'v mut Vec<u64>) -> &'v [u64] {
        let values = grown(values, self.spans.len());
        let each = values.iter_mut().zip(self.spans);
        vectorized!(each.for_each(|(len, &span)| *len = span_len(span)));
        values
    }

    /// Numbers strings shorter than `WORDS` words, which leaves a byte of each key for the length.
    fn number_short<const WORDS: usize>(self, dictionary: &mut Dictionary) -> bool {
        /// A string's mask starts as many bytes before the middle as the string has.
        static RAMP: [[u8; 32]; 2] = [[0xff; 32], [0; 32]];
        let data = self.data;
        dictionary.build(
            self.spans,
            #[inline(always)]
            move |span| {
                let (start, mask) =
                    (span_start(span) as usize, &RAMP.as_flattened()[32 - span as usize % 32..]);
                let mut key: [u64; WORDS] = match data.get(start..start + 8 * WORDS) {
                    Some(bytes) => std::array::from_fn(|at| load_word(bytes, 8 * at)),
                    None => std::array::from_fn(|at| load_word(data, start + 8 * at)),
                };
                key.iter_mut().enumerate().for_each(|(at, key)| *key &= load_word(mask, 8 * at));
                key[WORDS - 1] |= span << 56;
                key
            },
        )
    }

    /// Numbers strings by a hash, then checks that equal hashes meant equal strings.
    fn number_long(self, dictionary: &mut Dictionary) -> bool {
        let hash = move |span| {
            let (words, rest) = self.bytes(span).as_chunks::<8>();
            let last = load_word(self.data, span_start(span) as usize + 8 * words.len())
                & low_bytes(rest.len());
            let mix = |hash: u64, word: &[u8; 8]| {
                hash.rotate_left(29).wrapping_add(u64::from_le_bytes(*word).wrapping_mul(MIXER))
            };
            [words.iter().fold(last | span << 56, mix)]
        };
        dictionary.build(self.spans, hash)
            && self.spans.iter().zip(dictionary.codes()).all(|(&span, &code)| {
                let first = dictionary.firsts()[code as usize];
                self.bytes(span) == self.bytes(self.spans[usize::from(first)])
            })
    }
}

impl ColumnEncoder {
    /// Appends the strings that `spans` name in `data`. If the caller then drops these bytes, it
    /// must also undo the change to `segment`.
    pub fn strings(
        &mut self,
        data: &[u8],
        spans: &[u64],
        history: &mut StringsHistory,
        segment: &mut SegmentState,
        out: &mut OutBuf,
    ) -> Result<()> {
        let (strings, start) = (Strings::new(data, spans), out.len());
        let (compared, kept) = (history.backoff.due(), history.form);
        if compared {
            let mut best = usize::MAX;
            for form in [Form::Dictionary, Form::Words, Form::Joined] {
                if form == Form::Joined && best == usize::MAX {
                    // Nothing else fits, so the costliest trial can be spared.
                    history.form = form;
                } else if self.write_form(form, strings, history, None, out)? {
                    // Counted in bytes, the time that a form takes beyond the others.
                    let effort = match form {
                        Form::Dictionary => spans.len() / 4,
                        Form::Words => spans.len() * strings.longest.div_ceil(8) / 4,
                        Form::Joined => (out.len() - start) / 16 + spans.len() / 4,
                    };
                    if out.len() - start + effort < best {
                        (best, history.form) = (out.len() - start + effort, form);
                    }
                }
                out.truncate(start);
            }
        }
        let tables = self.table_bytes();
        if !self.write_form(history.form, strings, history, Some(segment), out)? {
            self.write_form(Form::Joined, strings, history, Some(segment), out)?;
        }
        let size = out.len() - start - (self.table_bytes() - tables);
        match compared {
            true => history.backoff.settle(history.form != kept, size, spans.len()),
            false => history.backoff.observe(size, spans.len()),
        }
        Ok(())
    }

    /// Appends `strings` in `form` if they allow it. With no `segment`, this is only a trial.
    fn write_form(
        &mut self,
        form: Form,
        strings: Strings,
        history: &mut StringsHistory,
        segment: Option<&mut SegmentState>,
        out: &mut OutBuf,
    ) -> Result<bool> {
        match form {
            Form::Joined => {
                out.byte(form as u8);
                self.write_joined(strings, &mut history.items, segment, out)?;
            }
            Form::Dictionary => {
                let dictionary = &mut self.strings.dictionary;
                let numbered = match strings.longest / 8 {
                    0 => strings.number_short::<1>(dictionary),
                    1 => strings.number_short::<2>(dictionary),
                    2 => strings.number_short::<3>(dictionary),
                    3 => strings.number_short::<4>(dictionary),
                    _ => strings.number_long(dictionary),
                };
                if !numbered {
                    return Ok(false);
                }
                let mut buffer = std::mem::take(&mut self.strings.entries);
                let entries = grown(&mut buffer, dictionary.firsts().len());
                for (entry, &item) in entries.iter_mut().zip(dictionary.firsts()) {
                    *entry = strings.spans[usize::from(item)];
                }
                out.byte(form as u8);
                out.varint(entries.len() as u64);
                Range::of_indexes(entries.len()).write(dictionary.codes(), out);
                let entries = Strings::new(strings.data, entries);
                self.write_joined(entries, &mut history.entries, segment, out)?;
                self.strings.entries = buffer;
            }
            Form::Words => {
                let (count, words) = (strings.spans.len(), strings.longest.div_ceil(8));
                let room = (2 * strings.total).min(MAX_BYTES) + 8 * count;
                if words > MAX_WORDS || 8 * words * count > room {
                    return Ok(false);
                }
                out.byte(form as u8);
                let values = &mut self.strings.values;
                self.lanes.encode(strings.lengths(values), &mut history.items.lengths, out);
                if history.words.len() < words {
                    history.words.reserve_exact(words - history.words.len());
                    history.words.resize(words, LaneHistory::default());
                }
                for (block, histories) in history.words[..words].chunks_mut(BLOCK_WORDS).enumerate()
                {
                    let (matrix, first) = (&mut self.strings.matrix, block * BLOCK_WORDS);
                    matrix.gather(strings.data, strings.spans, 8 * first, histories.len());
                    for (lane, history) in histories.iter_mut().enumerate() {
                        cut_words(matrix.lane_mut(lane), strings.spans, 8 * (first + lane) as u64);
                        self.lanes.encode(matrix.lane(lane), history, out);
                    }
                }
            }
        }
        Ok(true)
    }

    fn write_joined(
        &mut self,
        strings: Strings,
        history: &mut JoinedHistory,
        segment: Option<&mut SegmentState>,
        out: &mut OutBuf,
    ) -> Result<()> {
        self.lanes.encode(strings.lengths(&mut self.strings.values), &mut history.lengths, out);
        let joined = grown(&mut self.strings.joined, strings.total + SLACK);
        let places = back_to_back(strings.spans);
        copy_strings::<false>(strings.data, strings.spans, places, joined, strings.longest, SLACK);
        self.text.encode(&joined[..strings.total], &mut history.text, segment, out)
    }
}

/// Clears the bytes of `words`, read at `offset` in each string, that lie past the string's end.
fn cut_words(words: &mut [u64], spans: &[u64], offset: u64) {
    vectorized!(for (word, &span) in words.iter_mut().zip(spans) {
        let left = (span_len(span) as i64 - offset as i64).max(0);
        *word &= if left < 8 { !(!0 << (8 * left)) } else { !0 };
    });
}
