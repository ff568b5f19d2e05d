//! Turns the words of records into lanes, and back.

use super::span_start;
use crate::codec::avx2;
use crate::codec::bytes::{grown, grown_size, load_word, store_word};

/// A lane for each word of some records.
#[derive(Default)]
pub(crate) struct Matrix {
    buffer: Vec<u64>,
    /// Where the first lane starts. Lanes start on cache lines, unless they are short.
    start: usize,
    stride: usize,
    lanes: usize,
    items: usize,
}

impl Matrix {
    /// The most memory that one holds, if it never has more than this many values.
    pub const fn memory(values: usize) -> usize {
        8 * grown_size(values + values / 8 + 8)
    }

    /// Sets the shape. Values are junk until they are written.
    #[inline]
    pub fn reshape(&mut self, lanes: usize, items: usize) {
        // An odd number of lines keeps the lanes from crowding into a few sets of the cache.
        let stride = if items < 128 { items } else { 8 * (items.div_ceil(8) | 1) };
        grown(&mut self.buffer, lanes * stride + 8);
        self.start = self.buffer.as_ptr().addr().wrapping_neg() % 64 / 8;
        (self.stride, self.lanes, self.items) = (stride, lanes, items);
    }

    #[inline]
    pub fn lane(&self, lane: usize) -> &[u64] {
        &self.buffer[self.start + lane * self.stride..][..self.items]
    }

    #[inline]
    pub fn lane_mut(&mut self, lane: usize) -> &mut [u64] {
        &mut self.buffer[self.start + lane * self.stride..][..self.items]
    }

    /// An `earlier` lane to read, and a `later` one to write.
    #[inline]
    pub fn pair(&mut self, earlier: usize, later: usize) -> (&[u64], &mut [u64]) {
        let (before, after) = self.buffer[self.start..].split_at_mut(later * self.stride);
        (&before[earlier * self.stride..][..self.items], &mut after[..self.items])
    }

    /// Takes `words` words from `offset` in each span of `data`, whatever the span's length.
    /// Bytes past the end of `data` read as zero.
    pub fn gather(&mut self, data: &[u8], spans: &[u64], offset: usize, words: usize) {
        self.reshape(words, spans.len());
        let done =
            avx2::gather(data, spans, offset, words, &mut self.buffer[self.start..], self.stride);
        for word in 0..if done < spans.len() { words } else { 0 } {
            for (value, &span) in self.lane_mut(word)[done..].iter_mut().zip(&spans[done..]) {
                *value = load_word(data, span_start(span) as usize + offset + 8 * word);
            }
        }
    }

    /// Writes each item's words at the start of its span of `out`. Items must not overlap.
    pub fn scatter(&self, spans: &[u64], out: &mut [u8]) {
        let done = avx2::scatter(&self.buffer[self.start..], self.stride, self.lanes, spans, out);
        for word in 0..if done < spans.len() { self.lanes } else { 0 } {
            for (&value, &span) in self.lane(word)[done..].iter().zip(&spans[done..]) {
                store_word(out, span_start(span) as usize + 8 * word, value);
            }
        }
    }
}
