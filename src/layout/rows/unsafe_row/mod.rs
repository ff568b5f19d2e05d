//! The rows layout as columns. A row is null words, a slot for each field, and a tail.
//!
//! Field types are unknown, so each group is searched for the fields whose slots point at the next
//! unclaimed bytes of the tail, in every row. Those are columns of strings, what they leave of the
//! tail is one more, and every other word is a lane.
//!
//! ```text
//!        nulls  slot 0  slot 1                tail
//! row 0  0      7       offset 24, length 3   "abc" and five zeros
//! row 1  0b10   9       0
//! ```
//!
//! Slot 1 points at the tail or is zero in both rows, so field 1 becomes the strings `"abc"` and `""`.
//! Its slots follow from those and are not stored. The null words and slot 0 become lanes.

mod join;
mod split;
mod tails;

pub(super) use join::RowJoiner;
pub(super) use split::RowSplitter;

/// The first byte of each column of strings.
pub(super) mod kind {
    /// No more follow.
    pub const END: u8 = 0;
    /// A field's bytes, padded with zeros. Its slots follow from them and the null bits.
    pub const VALUES: u8 = 1;
    /// All the bytes that a field takes up, padding included, as for a wide decimal. A lane gives the
    /// length that each slot claims.
    pub const EXTENTS: u8 = 2;
    /// What is left of each tail. No more follow.
    pub const REST: u8 = 3;
    /// Whole rows, since some are too short for their slots, or they have too many fields. No lanes follow.
    pub const WHOLE: u8 = 4;
}

/// The words of a row before its tail.
#[derive(Clone, Copy)]
struct Head {
    fields: usize,
}

impl Head {
    fn null_words(self) -> usize {
        self.fields.div_ceil(64)
    }

    /// The word that is the slot of `field`.
    fn slot(self, field: usize) -> usize {
        self.null_words() + field
    }

    fn words(self) -> usize {
        self.slot(self.fields)
    }

    fn size(self) -> usize {
        8 * self.words()
    }
}

#[inline(always)]
fn padded(len: u64) -> u64 {
    (len + 7) & !7
}
