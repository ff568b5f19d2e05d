//! Turns packed records into a frame's payload, and a payload back into a batch.
//! `docs/format-payload.md` gives the bytes.

mod buckets;
mod decoder;
mod encoder;
mod large;
mod parts;
mod survey;
mod task;
#[cfg(test)]
mod tests;
mod unsafe_row;

pub(crate) use buckets::{RowBuckets, large_bucket_bytes};
pub use survey::ColumnReport;
pub(crate) use survey::Survey;
pub(crate) use task::RowLayout;
pub(crate) use {decoder::PayloadDecoder, encoder::PayloadEncoder};

pub(crate) use crate::codec::column::SegmentState;
use crate::codec::column::{MAX_BYTES, MAX_ITEMS};
use crate::codec::general::Method;
use crate::model::Layout;

// Rows and packed lengths are stored as they lie in memory, and places in them are added unchecked.
const _: () = assert!(cfg!(all(target_endian = "little", target_pointer_width = "64")));

/// The most packed bytes in a frame, unless it holds a single record.
pub(crate) const MAX_FRAME_BYTES: usize = MAX_BYTES;

/// The packed bytes at which a frame is full. Wide rows need more to repay each column's set-up.
pub(crate) fn frame_bytes(layout: Layout) -> usize {
    let fields = match layout {
        Layout::Rows { fields } => fields as usize,
        Layout::Arrow { columns } => 8 * (1 + columns as usize),
        _ => 0,
    };
    (fields << 10).clamp(32 << 10, MAX_FRAME_BYTES)
}

/// How a payload arranges its records: bits 4 to 6 of its first byte.
pub(crate) mod shape {
    /// One after another, each after its lengths.
    pub const PACKED: u8 = 0;
    /// In groups, each split into columns.
    pub const COLUMNS: u8 = 1;
    /// One record, in pieces.
    pub const LARGE: u8 = 2;
    /// As the streams of Arrow columns.
    pub const STREAMS: u8 = 3;
    /// No records, but the entries that Arrow rows name by ids.
    pub const ENTRIES: u8 = 4;
}

/// The bit of a payload's first byte that says that its Arrow rows have ids.
pub(crate) const HAS_IDS: u8 = 0x80;

/// The byte before each stream of Arrow columns: the width of its numbers, or these.
pub(crate) mod stream_tag {
    /// It holds strings.
    pub const TEXT: u8 = 0x10;
    /// It lies inside a list, and its number of items follows.
    pub const NESTED: u8 = 0x20;
    /// It holds the null bits of several columns.
    pub const NULLS: u8 = 0x40;
    /// It is the first of the next column. On its own, this stands for a column with no streams.
    pub const NEXT_COLUMN: u8 = 0x80;
}

/// The first byte of a payload.
fn tag(shape: u8, method: Method) -> u8 {
    shape << 4 | method as u8
}

/// The number of records in each group of a frame.
fn groups(count: usize) -> impl Iterator<Item = usize> {
    let groups = count.div_ceil(MAX_ITEMS);
    (0..groups).map(move |group| count / groups + usize::from(group < count % groups))
}
