//! Orders of records: a cheap prefix that settles most comparisons, and the full comparison.

use std::cmp::Ordering;
use std::sync::Arc;

use rapidhash::v3::rapidhash_v3;

use super::key::Key;
use crate::error::Result;

/// A host's order of keys or, in the rows layout, of rows. It must be a total order.
pub trait Comparator: Send + Sync {
    /// Compares two keys.
    ///
    /// # Errors
    /// Any error fails the task, and reaches its caller.
    fn compare(&self, left: &[u8], right: &[u8]) -> Result<Ordering>;

    /// Whether a call costs much more than a comparison, as one into another language does. Sorts and
    /// range partitioning then arrange their work to call [`Self::compare_pairs`].
    fn prefers_batches(&self) -> bool {
        false
    }

    /// Sets each of `orders` to the order of the pair at the same index.
    ///
    /// A task's calls come in series, and `continued` is false for the first call of each. Within a series,
    /// every key stays unchanged at its address. So a host that converts keys to objects can cache them by
    /// address and length, and must clear that cache when `continued` is false.
    ///
    /// # Errors
    /// Any error fails the task, and reaches its caller.
    fn compare_pairs(
        &self,
        pairs: &[(&[u8], &[u8])],
        continued: bool,
        orders: &mut [Ordering],
    ) -> Result<()> {
        let _ = continued;
        for ((left, right), order) in pairs.iter().zip(orders) {
            *order = self.compare(left, right)?;
        }
        Ok(())
    }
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
    /// By a hash that the layout has put in each value's first eight bytes. It is for records that can have
    /// different bytes for the same content, such as Arrow rows with dictionary ids.
    LeadingHash,
}

impl Order {
    /// A key prefix: a record with a lower prefix sorts first. Equal prefixes decide nothing.
    #[inline(always)]
    pub fn prefix(&self, (key, value): Record<'_>) -> u64 {
        match self.rule {
            Rule::Fields => self.key.prefix(self.key.subject(key, value)),
            Rule::Host(_) => 0,
            Rule::Content => rapidhash_v3(key).rotate_left(1) ^ rapidhash_v3(value),
            Rule::LeadingHash => crate::codec::bytes::load_word(value, 0),
        }
    }

    /// The fields by which keys are combined, unless comparing their bytes does the same.
    #[inline(always)]
    pub fn combining_fields(&self) -> Option<&Key> {
        (matches!(self.rule, Rule::Fields) && !self.key.fields_are_whole_key()).then_some(&self.key)
    }

    #[inline(always)]
    pub fn compare(&self, left: Record<'_>, right: Record<'_>) -> Result<Ordering> {
        let first = self.key.subject(left.0, left.1);
        let second = self.key.subject(right.0, right.1);
        let order = match &self.rule {
            Rule::Fields => self.key.compare(first, second),
            Rule::Host(comparator) => comparator.compare(first, second)?,
            Rule::Content => self.prefix(left).cmp(&self.prefix(right)).then(left.cmp(&right)),
            Rule::LeadingHash => self.prefix(left).cmp(&self.prefix(right)),
        };
        Ok(self.break_tie(order, left, right))
    }

    #[inline(always)]
    fn break_tie(&self, order: Ordering, left: Record<'_>, right: Record<'_>) -> Ordering {
        if self.grouping { order.then_with(|| left.0.cmp(right.0)) } else { order }
    }

    /// A way to compare many pairs in each call, if the host's comparator wants that.
    pub fn batching(&self) -> Option<Batching<'_>> {
        match &self.rule {
            Rule::Host(comparator) if comparator.prefers_batches() => {
                Some(Batching { order: self, comparator: &**comparator, subjects: Vec::new() })
            }
            _ => None,
        }
    }
}

/// A series of calls of [`Comparator::compare_pairs`], on records that are all borrowed for `'a`.
pub(crate) struct Batching<'a> {
    order: &'a Order,
    comparator: &'a dyn Comparator,
    /// The pairs of the last call.
    subjects: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Batching<'a> {
    /// Sets each of `orders` to [`Order::compare`] of the `pair` of its index.
    pub fn compare(
        &mut self,
        pair: impl Fn(usize) -> (Record<'a>, Record<'a>),
        orders: &mut [Ordering],
    ) -> Result<()> {
        let continued = !self.subjects.is_empty();
        let subject = |(key, value)| self.order.key.subject(key, value);
        let records = (0..orders.len()).map(&pair);
        self.subjects.clear();
        self.subjects.extend(records.map(|(left, right)| (subject(left), subject(right))));
        self.comparator.compare_pairs(&self.subjects, continued, orders)?;
        for (index, order) in orders.iter_mut().enumerate().filter(|(_, order)| order.is_eq()) {
            let (left, right) = pair(index);
            *order = self.order.break_tie(*order, left, right);
        }
        Ok(())
    }
}
