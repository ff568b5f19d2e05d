//! What a shuffle's records look like. Widths are enforced; the rest is a hint to the codec.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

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
    /// Arrow record batches. `Dependency::arrow` chooses it, together with a schema.
    Arrow {
        /// The number of columns.
        columns: u32,
    },
}

impl Layout {
    /// The keys of Arrow rows, as bytes that sort like them.
    pub(crate) const KEYS: Self = Self::Bytes { key: Width::Variable, value: Width::Fixed(0) };

    /// Refuses the Arrow layout, for a call that takes or gives records.
    pub(crate) fn check_records(self) -> Result<()> {
        if matches!(self, Self::Arrow { .. }) {
            return Err(Error::argument("this shuffle has the Arrow layout: use the Arrow calls"));
        }
        Ok(())
    }

    /// The layout in which a reader sorts: Arrow rows get keys.
    pub(crate) fn for_sorting(self) -> Self {
        match self {
            Self::Arrow { .. } => Self::Bytes { key: Width::Variable, value: Width::Variable },
            other => other,
        }
    }

    /// The width of keys.
    #[inline]
    pub fn key(self) -> Width {
        match self {
            Self::Bytes { key, .. } => key,
            Self::Rows { .. } | Self::Arrow { .. } => Width::Fixed(0),
        }
    }

    /// The width of values.
    #[inline]
    pub fn value(self) -> Width {
        match self {
            Self::Bytes { value, .. } => value,
            Self::Rows { .. } | Self::Arrow { .. } => Width::Variable,
        }
    }
}
