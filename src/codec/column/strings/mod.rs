//! Columns of byte strings: as joined text, as a dictionary, as lanes of their words, or by a
//! template. Strings that repeat may be written once.
//!
//! ```text
//! strings     "ab" "cde" "ab" "f"
//! joined      lengths 2 3 2 1, text "abcdeabf"
//! dictionary  codes 0 1 0 2, lengths 2 3 1, text "abcdef"
//! words       lengths 2 3 2 1, a lane of each string's first eight bytes
//! repeats     references 0 0 1 0, then "ab" "cde" "f", joined or by a template
//! ```
//!
//! A dictionary suits few distinct strings. Repeats suit many, since a new string needs no code.

mod decode;
mod encode;
pub(super) mod template;

pub(super) use decode::{Decoded, claim};

use super::dictionary::{Dictionary, MIXER};
use super::lane::LaneHistory;
use super::text::TextHistory;
use super::{LANE_MEMORY, MAX_BYTES, MAX_ITEMS, Matrix, SLACK, span_len, span_start};
use crate::codec::backoff::Backoff;
use crate::codec::bytes::{grown, grown_size, load_word, low_bytes};
use crate::codec::simd::vectorized;
use template::TemplateHistory;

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
    /// The fields of a template, and what it leaves over.
    Template = 3,
    /// For each string the earlier one that it repeats, if any; then the others, in another form.
    Repeats = 4,
}

/// Where strings stand, which limits their forms and so the depth of columns within columns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nesting {
    Column,
    /// Inside a template, where neither templates nor words are allowed.
    Field,
}

pub(super) fn form_name(first_byte: u8) -> &'static str {
    match first_byte {
        form if form == Form::Joined as u8 => "text",
        form if form == Form::Dictionary as u8 => "dictionary",
        form if form == Form::Words as u8 => "words",
        form if form == Form::Template as u8 => "template",
        form if form == Form::Repeats as u8 => "repeats",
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
    /// The best form, not counting the template.
    form: Form,
    /// Whether the template beats `form`.
    templated: bool,
    /// Whether joined or templated strings are wrapped in [`Form::Repeats`].
    drop_repeats: bool,
    backoff: Backoff,
    items: JoinedHistory,
    entries: JoinedHistory,
    references: LaneHistory,
    words: Vec<LaneHistory>,
    template: TemplateHistory,
}

impl StringsHistory {
    /// The most memory that one holds.
    pub const MEMORY: usize = size_of::<Self>() + MAX_WORDS * size_of::<LaneHistory>();

    /// Whether its form stores a string as often as it occurs.
    fn ignores_repeats(&self) -> bool {
        !self.drop_repeats && (self.templated || self.form == Form::Joined)
    }

    pub(super) fn is_templated(&self) -> bool {
        self.templated
    }

    /// Has the next strings compare the forms again, if their template may win. Says whether it may.
    pub(super) fn retry_template(&mut self) -> bool {
        self.backoff = Backoff::default();
        self.template.is_worth_trying()
    }
}

#[derive(Default)]
pub(super) struct Scratch {
    values: Vec<u64>,
    /// Buffers for the distinct strings of a column, and of a field inside it.
    spare_lanes: Vec<Vec<u64>>,
    joined: Vec<u8>,
    dictionary: Dictionary,
    matrix: Matrix,
}

impl Scratch {
    pub const MEMORY: usize =
        3 * LANE_MEMORY + grown_size(MAX_BYTES + SLACK) + Dictionary::memory(4) + MATRIX_MEMORY;
}

/// Strings, and the figures that every form needs.
#[derive(Clone, Copy)]
pub(super) struct Strings<'a> {
    pub data: &'a [u8],
    pub spans: &'a [u64],
    pub total: usize,
    pub longest: usize,
}

/// The sum and the greatest of some lengths.
#[inline(always)]
fn measure(lengths: impl Iterator<Item = u64>) -> (usize, usize) {
    let fold = |(total, longest): (u64, u64), len| (total.wrapping_add(len), longest.max(len));
    let (total, longest) = vectorized!(lengths.fold((0, 0), fold));
    (total as usize, longest as usize)
}

impl<'a> Strings<'a> {
    pub fn new(data: &'a [u8], spans: &'a [u64]) -> Self {
        let (total, longest) = measure(spans.iter().map(|&span| span_len(span)));
        Self { data, spans, total, longest }
    }

    #[inline(always)]
    pub fn bytes(&self, span: u64) -> &'a [u8] {
        &self.data[span_start(span) as usize..][..span_len(span) as usize]
    }

    /// Whether two of a few evenly spaced strings are equal, and too long for that to be chance.
    fn seem_to_repeat(&self) -> bool {
        const PROBES: usize = 8;
        let step = self.spans.len() / PROBES;
        let probe = |at: usize| self.bytes(self.spans[at * step]);
        let is_repeat = |at| probe(at).len() >= 8 && (0..at).any(|other| probe(other) == probe(at));
        step >= 4 && (1..PROBES).any(is_repeat)
    }

    fn lengths<'v>(&self, values: &'v mut Vec<u64>) -> &'v [u64] {
        let values = grown(values, self.spans.len());
        let each = values.iter_mut().zip(self.spans);
        vectorized!(each.for_each(|(len, &span)| *len = span_len(span)));
        values
    }

    /// Gives each distinct string a code in `dictionary`, and says whether there are at most `limit`.
    fn number(self, dictionary: &mut Dictionary, limit: usize) -> bool {
        match self.longest / 8 {
            0 => self.number_short::<1>(dictionary, limit),
            1 => self.number_short::<2>(dictionary, limit),
            2 => self.number_short::<3>(dictionary, limit),
            3 => self.number_short::<4>(dictionary, limit),
            _ => self.number_long(dictionary, limit),
        }
    }

    /// Numbers strings shorter than `WORDS` words, which leaves a byte of each key for the length.
    fn number_short<const WORDS: usize>(self, dictionary: &mut Dictionary, limit: usize) -> bool {
        /// Read from `n` bytes before its middle, this is a mask of `n` bytes.
        static RAMP: [[u8; 32]; 2] = [[0xff; 32], [0; 32]];
        let data = self.data;
        dictionary.build(
            self.spans,
            limit,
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
    fn number_long(self, dictionary: &mut Dictionary, limit: usize) -> bool {
        let hash = move |span| {
            let (words, rest) = self.bytes(span).as_chunks::<8>();
            let last = load_word(self.data, span_start(span) as usize + 8 * words.len())
                & low_bytes(rest.len());
            let mix = |hash: u64, word: &[u8; 8]| {
                hash.rotate_left(29).wrapping_add(u64::from_le_bytes(*word).wrapping_mul(MIXER))
            };
            [words.iter().fold(last | span << 56, mix)]
        };
        dictionary.build(self.spans, limit, hash)
            && self.spans.iter().zip(dictionary.codes()).all(|(&span, &code)| {
                let first = dictionary.firsts()[code as usize];
                let first = self.spans[usize::from(first)];
                span == first || self.bytes(span) == self.bytes(first)
            })
    }
}
