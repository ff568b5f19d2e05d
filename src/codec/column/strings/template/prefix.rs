//! Tests whether strings start with a literal, many bytes at a time.

use super::{CHUNK, all_reach};
use crate::codec::bytes::load_word;
use crate::codec::column::{span_len, span_start};

/// The [`CHUNK`] bytes at `at`, as words. Those past the end of `data` read as zero.
#[inline(always)]
fn load_chunk(data: &[u8], at: usize) -> [u64; CHUNK / 8] {
    match data.get(at..at + CHUNK) {
        Some(bytes) => std::array::from_fn(|word| load_word(bytes, 8 * word)),
        None => std::array::from_fn(|word| load_word(data, at + 8 * word)),
    }
}

/// Bytes that strings are tested for, with their first [`CHUNK`] ready to be compared at once.
#[derive(Clone, Copy)]
pub(super) struct Prefix<'a> {
    head: [u64; CHUNK / 8],
    mask: [u64; CHUNK / 8],
    source: &'a [u8],
    span: u64,
}

impl<'a> Prefix<'a> {
    #[inline(always)]
    pub fn new(source: &'a [u8], span: u64) -> Self {
        /// Read from `n` bytes before its middle, this is a mask of `n` bytes.
        static RAMP: [[u8; CHUNK]; 2] = [[0xff; CHUNK], [0; CHUNK]];
        let mask = load_chunk(RAMP.as_flattened(), CHUNK - (span_len(span) as usize).min(CHUNK));
        Self { head: load_chunk(source, span_start(span) as usize), mask, source, span }
    }

    /// A quick check that every string starts with these bytes. It says no if they exceed a [`CHUNK`].
    #[inline(always)]
    pub fn starts_all(&self, data: &[u8], cursors: &[u64]) -> bool {
        match span_len(self.span) {
            0 => true,
            1..=8 => self.heads_match::<1>(data, cursors),
            9..=32 => self.heads_match::<4>(data, cursors),
            _ => false,
        }
    }

    #[inline(always)]
    fn heads_match<const WORDS: usize>(&self, data: &[u8], cursors: &[u64]) -> bool {
        let mut differ = [0; WORDS];
        for &cursor in cursors {
            let at = span_start(cursor) as usize;
            let Some(bytes) = data.get(at..at + 8 * WORDS) else {
                if self.starts(data, cursor) {
                    continue;
                }
                return false;
            };
            for (word, differ) in differ.iter_mut().enumerate() {
                *differ |= load_word(bytes, 8 * word) ^ self.head[word];
            }
        }
        differ.iter().zip(self.mask).all(|(differ, mask)| differ & mask == 0)
            && all_reach(cursors, span_len(self.span))
    }

    /// Whether the string that `cursor` names in `data` starts with these bytes.
    #[inline(always)]
    pub fn starts(&self, data: &[u8], cursor: u64) -> bool {
        let (at, len) = (span_start(cursor) as usize, span_len(self.span) as usize);
        let words = load_chunk(data, at);
        let differ = (0..CHUNK / 8)
            .fold(0, |differ, word| differ | (words[word] ^ self.head[word]) & self.mask[word]);
        let fits = (differ == 0) & (len <= span_len(cursor) as usize);
        if len <= CHUNK {
            return fits;
        }
        // The last chunk overlaps the one before, so that none needs a mask.
        let same = |offset: usize| {
            let (found, own) = (at + offset, span_start(self.span) as usize + offset);
            data[found..].first_chunk::<CHUNK>() == self.source[own..].first_chunk()
        };
        fits && same(len - CHUNK) && (CHUNK..len - CHUNK).step_by(CHUNK).all(same)
    }
}
