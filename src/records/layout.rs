//! What a shuffle's records look like. Widths are enforced; the rest is a hint to the codec.

use serde::{Deserialize, Serialize};

/// The most bytes in one record, key and value together.
pub const MAX_RECORD_BYTES: usize = i32::MAX as usize - 64;

/// The size of every key, or of every value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Width {
    /// Each has this many bytes. Zero means that records have no such part.
    Fixed(u32),
    /// Each has its own length.
    Variable,
}

/// The layout of a shuffle's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Layout {
    /// Opaque keys and values.
    Bytes {
        /// The width of keys.
        key: Width,
        /// The width of values.
        value: Width,
    },
    /// No keys, and values shaped like Spark's `UnsafeRow`. Other bytes still round-trip.
    Rows {
        /// The number of fields in a row.
        fields: u32,
    },
}

impl Layout {
    /// The width of keys.
    #[inline]
    pub fn key(self) -> Width {
        match self {
            Self::Bytes { key, .. } => key,
            Self::Rows { .. } => Width::Fixed(0),
        }
    }

    /// The width of values.
    #[inline]
    pub fn value(self) -> Width {
        match self {
            Self::Bytes { value, .. } => value,
            Self::Rows { .. } => Width::Variable,
        }
    }
}
