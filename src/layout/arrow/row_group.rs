//! Row groups: one partition's rows, waiting to become a frame.
//!
//! A row group has room for a fixed number of rows in each stream of level 0, and then the rows' *tails*,
//! back to back. A tail is the row's items of every other stream. With room for one row, that is a
//! plain record, which is how the sorter and the serialized writer hold rows.

use rapidhash::v3::{DEFAULT_RAPID_SECRETS, rapidhash_v3_micro_inline};

use super::array::{widen, with_width};
use super::scatter::WILD_COPY_BYTES;
use super::shape::Shape;
use crate::codec::bytes::grown;
use crate::codec::column::MAX_ITEMS;
use crate::codec::simd::vectorized;
use crate::model::packed::copy_short;

/// The size of the length that precedes a packed record.
pub(crate) const PACKED_HEADER: usize = 4;

/// The sizes of the buckets in which row groups are filled.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    /// The rows that a bucket has room for.
    pub rows: usize,
    /// Where the tails start, and where they must end.
    pub tails: usize,
    pub end: usize,
    /// The distance between buckets: an odd number of cache lines, which spreads them over the cache.
    pub stride: usize,
}

impl Geometry {
    /// Buckets of at most `capacity` bytes for rows whose tails average `tail_bytes`, if enough fit.
    pub fn new(shape: &Shape, capacity: usize, tail_bytes: usize) -> Option<Self> {
        // Tails get room to spare, since they may grow as the task goes on.
        let tail = if shape.has_tails() {
            (tail_bytes + tail_bytes / 8).max(shape.head_bytes / 3).max(16)
        } else {
            0
        };
        let rows = (capacity / (PACKED_HEADER + shape.head_bytes + tail)).min(MAX_ITEMS) / 8 * 8;
        let tails = rows * shape.head_bytes;
        let end = tails + rows * tail;
        (rows > 0).then_some(Self {
            rows,
            tails,
            end,
            stride: 64 * ((end + WILD_COPY_BYTES).div_ceil(64) | 1),
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct RowGroup<'a> {
    pub(super) shape: &'a Shape,
    pub(super) bytes: &'a [u8],
    /// The rows that each stream of level 0 has room for, of which `rows` are filled.
    pub(super) room: usize,
    pub(super) rows: usize,
}

impl<'a> RowGroup<'a> {
    /// Copies the head of `record` to row `at` of a row group that has room for `room` rows, and its tail to
    /// the offset `tail`.
    #[inline]
    pub fn put(
        shape: &Shape,
        record: &[u8],
        row_group: &mut [u8],
        room: usize,
        at: usize,
        tail: usize,
    ) {
        for stream in shape.heads.iter().map(|&head| &shape.streams[head]) {
            with_width!(stream.width, |W| row_group[stream.place * room + at * W..][..W]
                .copy_from_slice(&record[stream.place..][..W]));
        }
        let bytes = &record[shape.head_bytes..];
        copy_short(bytes, &mut row_group[tail..][..bytes.len()]);
    }

    /// The items of a stream on level 0.
    #[inline]
    pub(super) fn head(&self, stream: usize) -> &'a [u8] {
        let stream = &self.shape.streams[stream];
        &self.bytes[stream.place * self.room..][..self.rows * stream.width]
    }

    pub(super) fn tails(&self) -> &'a [u8] {
        &self.bytes[self.shape.head_bytes * self.room..]
    }

    /// The size of its rows as packed records.
    pub fn packed_bytes(&self) -> usize {
        self.rows * (PACKED_HEADER + self.shape.head_bytes) + self.tails().len()
    }

    /// For each row: how many bytes of its tail belong to `stream`.
    #[inline(always)]
    pub(super) fn tail_sizes(&self, stream: usize) -> impl Iterator<Item = u32> + use<'a> {
        let stream = &self.shape.streams[stream];
        let (counts, width) =
            (self.head(self.shape.levels[stream.level].row_counts), stream.width as u32);
        counts.as_chunks().0.iter().map(move |count| u32::from_le_bytes(*count).wrapping_mul(width))
    }

    /// Where each row's tail starts, and then where the last ends.
    pub(super) fn tail_starts<'s>(&self, starts: &'s mut Vec<u32>) -> &'s mut [u32] {
        let starts = grown(starts, self.rows + 1);
        starts.fill(0);
        for &stream in &self.shape.tails {
            let each = starts[1..].iter_mut().zip(self.tail_sizes(stream));
            vectorized!(each.for_each(|(total, size)| *total = total.wrapping_add(size)));
        }
        if !self.shape.has_tails() {
            return starts;
        }
        let mut end = 0u32;
        for start in starts.iter_mut() {
            end = end.wrapping_add(*start);
            *start = end;
        }
        starts
    }

    /// Fills `hashes` with a hash of each row, which depends on its values alone.
    pub(super) fn hash_rows(&self, starts: &[u32], hashes: &mut [u64]) {
        if self.shape.has_ids() {
            let own = self.head(self.shape.heads[0]).as_chunks::<8>().0;
            return hashes.iter_mut().zip(own).for_each(|(hash, own)| *hash = widen(own));
        }
        if self.shape.has_tails() {
            let tails = self.tails();
            for (hash, tail) in hashes.iter_mut().zip(starts.windows(2)) {
                let tail = &tails[tail[0] as usize..tail[1] as usize];
                *hash = rapidhash_v3_micro_inline::<true, false>(tail, &DEFAULT_RAPID_SECRETS);
            }
        } else {
            hashes.fill(DEFAULT_RAPID_SECRETS.seed);
        }
        for &stream in &self.shape.heads {
            mix_items(hashes, self.head(stream), self.shape.streams[stream].width);
        }
    }
}

#[inline(always)]
pub(super) fn mix(hash: u64, item: u64) -> u64 {
    let mixed = (hash ^ item).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 29
}

/// Mixes an item of this width into each hash.
pub(super) fn mix_items(hashes: &mut [u64], items: &[u8], width: usize) {
    with_width!(width, |W| {
        let each = hashes.iter_mut().zip(items.as_chunks::<W>().0);
        vectorized!(each.for_each(|(hash, item)| *hash = mix(*hash, widen(item))))
    });
}
