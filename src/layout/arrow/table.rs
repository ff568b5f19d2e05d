//! A run of rows as one slice of each stream, with the offsets that give random access to them.

use std::ops::Range;

use super::array::{sign, unsigned, widen, with_width};
use super::node::{Kind, Node};
use super::shape::{Role, Shape};
use super::shared::{EntrySet, SharedField};
use crate::codec::bytes::{malformed, require};
use crate::codec::simd::vectorized;
use crate::error::Result;

pub(crate) struct Table<'a> {
    pub shape: &'a Shape,
    pub rows: usize,
    pub(super) streams: Vec<&'a [u8]>,
    /// For each level but 0: the running sum of its counts, starting with zero, as Arrow's offsets are.
    pub(super) offsets: Vec<Vec<u32>>,
    /// For each mask stream: the bits that are set in any item.
    null_bits: Vec<u64>,
    /// What the ids of each field name.
    pub(super) entry_sets: &'a [EntrySet],
}

impl<'a> Table<'a> {
    /// The first `rows` rows of `streams`, which may hold more. Fails if they hold less.
    pub(super) fn new(
        shape: &'a Shape,
        rows: usize,
        streams: Vec<&'a [u8]>,
        entry_sets: &'a [EntrySet],
    ) -> Result<Self> {
        Self::reusing(Vec::new(), shape, rows, streams, entry_sets)
    }

    /// As [`Self::new`], in the memory of an earlier table's `offsets`. Those of a large batch would
    /// otherwise be fresh pages each time.
    pub(super) fn reusing(
        mut offsets: Vec<Vec<u32>>,
        shape: &'a Shape,
        rows: usize,
        mut streams: Vec<&'a [u8]>,
        entry_sets: &'a [EntrySet],
    ) -> Result<Self> {
        let short = || malformed("its lists have more items than it holds");
        offsets.resize_with(shape.levels.len(), Vec::new);
        let items = |ends: &Vec<u32>| ends.last().map_or(rows, |end| *end as usize);
        for (at, level) in shape.levels.iter().enumerate().skip(1) {
            let counts = streams[level.counts].as_chunks().0;
            let counts = counts.get(..items(&offsets[level.parent])).ok_or_else(short)?;
            let (ends, mut end) = (&mut offsets[at], 0u64);
            ends.clear();
            ends.shrink_to(2 * counts.len() + 1);
            ends.reserve_exact(counts.len() + 1);
            ends.push(0);
            ends.extend(counts.iter().map(|count| {
                end += u64::from(u32::from_le_bytes(*count));
                end as u32
            }));
            require(end <= u32::MAX.into(), "its lists are too long")?;
        }
        for (bytes, stream) in streams.iter_mut().zip(&shape.streams) {
            let stored = stream.role.is_stored();
            let len = if stored { items(&offsets[stream.level]) * stream.width } else { 0 };
            *bytes = bytes.get(..len).ok_or_else(short)?;
        }
        let null_bits =
            streams.iter().zip(&shape.streams).map(|(bytes, stream)| match stream.role {
                Role::Mask(_) => with_width!(stream.width, |W| {
                    vectorized!(
                        bytes.as_chunks::<W>().0.iter().fold(0, |bits, mask| bits | widen(mask))
                    )
                }),
                _ => 0,
            });
        Ok(Self { shape, rows, null_bits: null_bits.collect(), streams, offsets, entry_sets })
    }

    /// One record of a shape that has no ids.
    pub(super) fn of_record(shape: &'a Shape, record: &'a [u8]) -> Result<Self> {
        let short = || malformed("a dictionary was written with another schema");
        let (head, mut tail) = record.split_at_checked(shape.head_bytes).ok_or_else(short)?;
        let streams = shape.streams.iter().map(|stream| match stream.level {
            0 => Some(&head[stream.place..][..stream.width]),
            level => {
                let counts = &shape.streams[shape.levels[level].row_counts];
                tail.split_off(..unsigned(&head[counts.place..], 4, 0) as usize * stream.width)
            }
        });
        Self::new(shape, 1, streams.collect::<Option<_>>().ok_or_else(short)?, &[])
    }

    /// The ids of all items of a field that has them.
    #[inline(always)]
    pub(super) fn ids(&self, field: usize) -> impl ExactSizeIterator<Item = u64> + use<'a> {
        self.streams[self.shape.shared[field].ids].as_chunks::<8>().0.iter().map(widen)
    }

    #[inline(always)]
    pub(super) fn id(&self, field: usize, at: usize) -> u64 {
        unsigned(self.streams[self.shape.shared[field].ids], 8, at)
    }

    /// The entry of item `at` of a field that has ids, whether the id names it or it is inline.
    #[inline(always)]
    pub(super) fn entry(&self, field: usize, at: usize) -> &'a [u8] {
        let shared = &self.shape.shared[field];
        match self.id(field, at) {
            0 => self.string(shared.level, shared.bytes, at),
            id => self.entry_sets[field].entry(id),
        }
    }

    /// The entry of list `at`, if it is a list view that is stored as one.
    #[inline(always)]
    pub(super) fn list_entry(&self, node: &Node, at: usize) -> Option<(&'a SharedField, &'a [u8])> {
        let found = node.shared.map(|field| (&self.shape.shared[field], self.entry(field, at)));
        found.filter(|(_, entry)| !entry.is_empty())
    }

    /// String `at` of a field of text.
    #[inline(always)]
    pub(super) fn text(&self, node: &Node, at: usize) -> &'a [u8] {
        match (node.shared, &node.kind) {
            (None, &Kind::Text { level, bytes, .. }) => self.string(level, bytes, at),
            (field, _) => self.entry(field.expect("it is a field of text"), at),
        }
    }

    /// The items on `level` that belong to item `at` of the parent level.
    #[inline(always)]
    pub(super) fn range(&self, level: usize, at: usize) -> Range<usize> {
        self.offsets[level][at] as usize..self.offsets[level][at + 1] as usize
    }

    /// String `at` of those whose `bytes` are on `level`.
    #[inline(always)]
    pub(super) fn string(&self, level: usize, bytes: usize, at: usize) -> &'a [u8] {
        &self.streams[bytes][self.range(level, at)]
    }

    /// The number of items for which a reader needs scratch memory.
    pub(super) fn rebuilt_items(&self) -> usize {
        let masks = self.shape.rebuilt.iter();
        masks.map(|&mask| self.streams[mask].len() / self.shape.streams[mask].width).sum()
    }

    /// Whether the field's own null bit is set.
    #[inline(always)]
    pub(super) fn is_masked(&self, node: &Node, at: usize) -> bool {
        let width = self.shape.streams[node.mask].width;
        self.streams[node.mask][at * width + node.bit / 8] >> (node.bit % 8) & 1 == 1
    }

    /// Whether the field's own null bit is set for any item.
    pub(super) fn has_nulls(&self, node: &Node) -> bool {
        self.null_bits[node.mask] >> node.bit & 1 == 1
    }

    /// The place among a union's children of the one that holds item `at`.
    pub(super) fn choice(&self, node: &Node, choices: usize, at: usize) -> usize {
        // A damaged choice is refused when the union is assembled.
        usize::from(self.streams[choices][at]).min(node.children.len() - 1)
    }

    /// Whether the value is null, also by way of a dictionary, a run or a union.
    #[inline]
    pub(super) fn is_null(&self, node: &Node, at: usize) -> bool {
        self.is_masked(node, at)
            || match node.kind {
                Kind::Null => true,
                _ if node.shared.is_some() => false,
                Kind::Dictionary { .. } | Kind::Runs { .. } => self.is_null(&node.children[0], at),
                Kind::Union { choices, .. } => {
                    self.is_null(&node.children[self.choice(node, choices, at)], at)
                }
                _ => false,
            }
    }

    /// A wide number as four words, lowest first.
    #[inline(always)]
    pub(super) fn wide(&self, first: usize, stored: usize, at: usize) -> [u64; 4] {
        let mut below = 0;
        std::array::from_fn(|word| {
            let flipped =
                if word < stored { unsigned(self.streams[first + word], 8, at) } else { 0 };
            below = flipped ^ sign(below);
            below
        })
    }
}
