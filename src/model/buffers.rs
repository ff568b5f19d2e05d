//! Slicing batches, and copying them into buffers that the caller owns.

use std::ops::Range;

use super::{Batch, Column, Layout, Width};

impl<'a> Column<'a> {
    #[inline]
    fn skip(self, count: usize) -> Self {
        match self {
            Self::Fixed { data, width } => Self::Fixed { data: &data[count * width..], width },
            Self::Variable { data, offsets } => Self::Variable { data, offsets: &offsets[count..] },
        }
    }
}

impl<'a> Batch<'a> {
    /// The bytes of its keys and values.
    pub fn bytes(&self) -> usize {
        let bytes = |column| match column {
            _ if self.count == 0 => 0,
            Column::Fixed { width, .. } => self.count * width,
            Column::Variable { offsets, .. } => (offsets[self.count] - offsets[0]) as usize,
        };
        bytes(self.keys) + bytes(self.values)
    }

    /// The records in `range`. Panics if they are not all there.
    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.count);
        Self {
            count: range.len(),
            keys: self.keys.skip(range.start),
            values: self.values.skip(range.start),
        }
    }
}

/// The caller's room for keys, or for values.
#[derive(Debug, Default)]
pub struct ColumnBuffer<'a> {
    /// Receives the items, back to back.
    pub data: &'a mut [u8],
    /// Receives 0 and then where each item ends. Not used if the width is fixed.
    pub offsets: &'a mut [u32],
}

impl ColumnBuffer<'_> {
    fn view(&self, width: Width) -> Column<'_> {
        match width {
            Width::Fixed(width) => Column::Fixed { data: self.data, width: width as usize },
            Width::Variable => Column::Variable { data: self.data, offsets: self.offsets },
        }
    }

    /// How many of the first `count` items of `from` fit after the `held` already here.
    fn room(&self, held: usize, from: Column<'_>, count: usize) -> usize {
        match from {
            Column::Fixed { width: 0, .. } => count,
            Column::Fixed { width, .. } => count.min(self.data.len() / width - held),
            Column::Variable { .. } if self.offsets.is_empty() => 0,
            Column::Variable { offsets, .. } => {
                let used = if held == 0 { 0 } else { self.offsets[held] as usize };
                let free = self.data.len().min(u32::MAX as usize) - used;
                let ends = &offsets[1..=count.min(self.offsets.len() - 1 - held)];
                ends.partition_point(|end| (end - offsets[0]) as usize <= free)
            }
        }
    }

    fn append(&mut self, held: usize, from: Column<'_>, count: usize) {
        match from {
            Column::Fixed { data, width } => {
                self.data[held * width..][..count * width].copy_from_slice(&data[..count * width]);
            }
            Column::Variable { data, offsets } => {
                self.offsets[0] = 0;
                let (used, first) = (self.offsets[held], offsets[0]);
                let bytes = &data[first as usize..offsets[count] as usize];
                self.data[used as usize..][..bytes.len()].copy_from_slice(bytes);
                for (to, from) in self.offsets[held + 1..].iter_mut().zip(&offsets[1..=count]) {
                    *to = from - first + used;
                }
            }
        }
    }
}

/// The caller's room for a batch.
#[derive(Debug)]
pub struct BatchBuffers<'a> {
    /// The most records to deliver.
    pub max_records: usize,
    /// Room for keys.
    pub keys: ColumnBuffer<'a>,
    /// Room for values.
    pub values: ColumnBuffer<'a>,
}

impl BatchBuffers<'_> {
    /// The `count` records that a reader or decoder of this layout has just put here.
    pub fn view(&self, layout: Layout, count: usize) -> Batch<'_> {
        Batch {
            count,
            keys: self.keys.view(layout.key()),
            values: self.values.view(layout.value()),
        }
    }

    /// Copies as many records as fit after the `held` already here, and returns how many.
    pub(crate) fn append(&mut self, held: usize, from: Batch<'_>) -> usize {
        let count = from.count.min(self.max_records - held);
        let count = self.values.room(held, from.values, self.keys.room(held, from.keys, count));
        if count > 0 {
            self.keys.append(held, from.keys, count);
            self.values.append(held, from.values, count);
        }
        count
    }
}
