//! Orders of records: a cheap prefix that settles most comparisons, and the full comparison.

use std::cmp::Ordering;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use rapidhash::v3::rapidhash_v3;

use super::key::Key;
use crate::error::{Error, ErrorKind, Result};

/// A host's order of keys or, in the rows layout, of rows. It must be a total order.
pub trait Comparator: Send + Sync {
    /// Compares two keys. An error fails the task and reaches its caller.
    fn compare(&self, left: &[u8], right: &[u8]) -> Result<Ordering>;
}

/// A key and a value.
pub(crate) type Record<'a> = (&'a [u8], &'a [u8]);

#[derive(Clone)]
pub(crate) struct Order {
    pub key: Key,
    pub rule: Rule,
    /// Whether keys that compare equal are then ordered by their bytes, so that identical ones meet.
    pub grouping: bool,
}

#[derive(Clone)]
pub(crate) enum Rule {
    Fields,
    Host(Arc<dyn Comparator>),
    /// An arbitrary order that depends only on each record's bytes.
    Content,
}

impl Order {
    /// A number that never orders two records the wrong way, though it may tie.
    #[inline(always)]
    pub fn prefix(&self, (key, value): Record<'_>) -> u64 {
        match self.rule {
            Rule::Fields => self.key.prefix(self.key.subject(key, value)),
            Rule::Host(_) => 0,
            Rule::Content => rapidhash_v3(key).rotate_left(1) ^ rapidhash_v3(value),
        }
    }

    /// Whether records with equal prefixes can still differ in order.
    #[inline(always)]
    pub fn has_false_ties(&self) -> bool {
        !matches!(self.rule, Rule::Fields) || !self.key.prefix_is_whole_key()
    }

    #[inline(always)]
    pub fn compare(&self, left: Record<'_>, right: Record<'_>) -> Result<Ordering> {
        let first = self.key.subject(left.0, left.1);
        let second = self.key.subject(right.0, right.1);
        let order = match &self.rule {
            Rule::Fields => self.key.compare(first, second),
            Rule::Host(comparator) => comparator.compare(first, second)?,
            Rule::Content => left.cmp(&right),
        };
        Ok(if self.grouping { order.then_with(|| left.0.cmp(right.0)) } else { order })
    }

    /// Sorts `items`, stopping at the first comparison that fails.
    pub fn sort_by<T>(
        &self,
        items: &mut [T],
        compare: impl Fn(&T, &T) -> Result<Ordering>,
    ) -> Result<()> {
        // Unwinding is the only way out of the standard sort. It prints nothing.
        let compare = |left: &T, right: &T| {
            compare(left, right).unwrap_or_else(|error| resume_unwind(Box::new(error)))
        };
        let sorted = catch_unwind(AssertUnwindSafe(|| items.sort_unstable_by(compare)));
        sorted.map_err(|payload| match (payload.downcast::<Error>(), &self.rule) {
            (Ok(error), _) => *error,
            (Err(_), Rule::Host(_)) => Error::new(
                ErrorKind::CallbackFailed,
                "the comparator is not a total order, or it panicked",
            ),
            (Err(payload), _) => resume_unwind(payload),
        })
    }
}
