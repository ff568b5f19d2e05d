//! The rows layout as columns. A row is null words, a slot for each field, and a tail.
//!
//! Field types are unknown, so each group is searched for the fields whose slots point at the next
//! unclaimed bytes of the tail, in every row. Those are columns of strings, what they leave of the
//! tail is one more, and every other word is a lane.

mod join;
mod split;

pub(super) use join::RowJoiner;
pub(super) use split::RowSplitter;

/// The first byte of each column of strings.
mod kind {
    /// No more follow.
    pub const END: u8 = 0;
    /// A field's bytes, padded with zeros. Its slots follow from them and the null bits.
    pub const VALUES: u8 = 1;
    /// All the bytes that a field takes up. A lane gives the lengths in its slots.
    pub const EXTENTS: u8 = 2;
    /// What is left of each tail. No more follow.
    pub const REST: u8 = 3;
    /// Whole rows, some of which are too short for their fields. No lanes follow.
    pub const WHOLE: u8 = 4;
}

/// Where the words of a row lie.
#[derive(Clone, Copy)]
struct Head {
    fields: usize,
}

impl Head {
    fn null_word(self, field: usize) -> usize {
        8 * (field / 64)
    }

    fn slot(self, field: usize) -> usize {
        8 * (self.fields.div_ceil(64) + field)
    }

    /// Where the tail starts.
    fn size(self) -> usize {
        self.slot(self.fields)
    }
}

#[inline(always)]
fn padded(len: u64) -> u64 {
    (len + 7) & !7
}
