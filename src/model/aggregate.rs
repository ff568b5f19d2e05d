//! Aggregators: how the values of one key become one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Width;
use super::key_type::{first, float_rank};
use crate::error::{Error, ErrorKind, Result};

/// What a reader does with records whose key fields are equal or, under the host's ordering, whose keys
/// have the same bytes. A combined record has the key that came first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Aggregator {
    /// Delivers them next to each other.
    Group,
    /// Counts them, as a little-endian `i64`.
    Count,
    /// Adds their values. Integer overflow is an error.
    Sum(Number),
    /// Keeps the smallest value.
    Min(Number),
    /// Keeps the largest value. NaN is the largest float.
    Max(Number),
    /// Calls the task's [`Combiner`].
    Host,
}

/// The type of the 8-byte little-endian values that a built-in aggregator takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Number {
    /// `i64`.
    Int64,
    /// `f64`.
    Float64,
}

impl Aggregator {
    /// The width of combined values, if this combines.
    pub(crate) fn combined_width(self) -> Option<Width> {
        match self {
            Self::Group => None,
            Self::Host => Some(Width::Variable),
            _ => Some(Width::Fixed(8)),
        }
    }
}

/// A host's aggregator. Each method appends its result to `out`, which arrives empty, and may be
/// called again with the same arguments. An error fails the task and reaches its caller.
pub trait Combiner: Send + Sync {
    /// Makes a combined value from a key's first value.
    ///
    /// # Errors
    /// Any error fails the task, and reaches its caller.
    fn create(&self, value: &[u8], out: &mut Vec<u8>) -> Result<()>;
    /// Adds a later value to a combined one.
    ///
    /// # Errors
    /// Any error fails the task, and reaches its caller.
    fn merge_value(&self, combined: &[u8], value: &[u8], out: &mut Vec<u8>) -> Result<()>;
    /// Joins two combined values, the earlier first.
    ///
    /// # Errors
    /// Any error fails the task, and reaches its caller.
    fn merge_combined(&self, earlier: &[u8], later: &[u8], out: &mut Vec<u8>) -> Result<()>;
}

/// An aggregator that combines, ready to run.
#[derive(Clone)]
pub(crate) enum Fold {
    BuiltIn(BuiltIn),
    Host(Arc<dyn Combiner>),
}

impl Fold {
    /// Replaces `combined` by its join with `later`.
    #[inline(always)]
    pub fn merge(&self, combined: &mut Vec<u8>, later: &[u8], scratch: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::BuiltIn(built_in) => built_in.merge(combined, first(later)),
            Self::Host(combiner) => {
                scratch.clear();
                combiner.merge_combined(combined, later, scratch)?;
                std::mem::swap(combined, scratch);
                Ok(())
            }
        }
    }
}

/// Count, sum, min or max.
#[derive(Clone, Copy)]
pub(crate) struct BuiltIn(pub Aggregator);

impl BuiltIn {
    /// One value as a combined value.
    #[inline(always)]
    pub fn lift(self, value: &[u8], already_combined: bool) -> [u8; 8] {
        if self.0 == Aggregator::Count && !already_combined {
            1i64.to_le_bytes()
        } else {
            first(value)
        }
    }

    #[inline(always)]
    pub fn merge(self, combined: &mut [u8], later: [u8; 8]) -> Result<()> {
        let pair = [first(combined), later];
        let (ints, floats) = (pair.map(i64::from_le_bytes), pair.map(f64::from_le_bytes));
        let [earlier_rank, later_rank] = ints.map(|bits| float_rank(bits as u64, 8));
        let merged = match self.0 {
            Aggregator::Sum(Number::Float64) => (floats[0] + floats[1]).to_le_bytes(),
            Aggregator::Min(Number::Int64) => ints[0].min(ints[1]).to_le_bytes(),
            Aggregator::Max(Number::Int64) => ints[0].max(ints[1]).to_le_bytes(),
            Aggregator::Min(Number::Float64) => pair[usize::from(later_rank < earlier_rank)],
            Aggregator::Max(Number::Float64) => pair[usize::from(later_rank > earlier_rank)],
            _ => ints[0].checked_add(ints[1]).ok_or_else(|| overflow(ints))?.to_le_bytes(),
        };
        combined.copy_from_slice(&merged);
        Ok(())
    }
}

#[cold]
fn overflow([left, right]: [i64; 2]) -> Error {
    Error::new(ErrorKind::Overflow, format_args!("the sum of {left} and {right} overflows 64 bits"))
}
