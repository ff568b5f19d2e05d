//! Range bounds, of which all of a manager's writers share one copy.

use std::cmp::Ordering;
use std::sync::{Arc, Mutex, Weak};

use super::batched_sort::MOST_PAIRS;
use super::order::{Batching, Order, Record};
use super::{Batch, Dependency, Partitioner};
use crate::error::Result;
use crate::lock::lock;
use crate::memory::{Budget, Reservation};

/// Keys in order, each of which ends a partition.
pub(crate) struct Bounds {
    /// The dependency that holds the keys. Where there is a handle, it is the handle's own, so they are not
    /// copied.
    owner: Arc<Dependency>,
    prefixes: Vec<u64>,
    _memory: Reservation,
}

impl Bounds {
    #[inline(always)]
    fn keys(&self) -> &[Vec<u8>] {
        if let Partitioner::Range(keys) = &self.owner.partitioner { keys } else { &[] }
    }

    fn matches(&self, order: &Order, keys: &[Vec<u8>]) -> bool {
        self.keys() == keys && prefixes(order, keys).eq(self.prefixes.iter().copied())
    }

    /// The number of bounds that are before `record`.
    #[inline(always)]
    pub fn partition(&self, order: &Order, record: Record<'_>) -> Result<u32> {
        let (prefix, prefixes) = (order.prefix(record), &self.prefixes);
        let mut low = prefixes.partition_point(|bound| *bound < prefix);
        let mut high = if prefixes.get(low) == Some(&prefix) { prefixes.len() } else { low };
        while low < high {
            let middle = low.midpoint(high);
            let bound = &self.keys()[middle];
            if prefixes[middle] == prefix && order.compare((bound, bound), record)?.is_lt() {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low as u32)
    }

    /// Appends each record's [`Self::partition`] to `ids`. Their binary searches advance together, so that each
    /// step of many is one call of the comparator.
    pub fn partitions_in_batches<'a>(
        &'a self,
        mut batching: Batching<'a>,
        batch: Batch<'a>,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        let (keys, mut orders) = (self.keys(), [Ordering::Equal; MOST_PAIRS]);
        let before = ids.len();
        ids.resize(before + batch.count, 0);
        for (ids, first) in ids[before..].chunks_mut(MOST_PAIRS).zip((0..).step_by(MOST_PAIRS)) {
            // Each record's partition is one of the `choices` that start at its id.
            let mut choices = keys.len() + 1;
            while choices > 1 {
                let half = choices / 2;
                let pair = |at: usize| {
                    let bound = keys[ids[at] as usize + half - 1].as_slice();
                    ((bound, bound), (batch.keys.get(first + at), batch.values.get(first + at)))
                };
                batching.compare(pair, &mut orders[..ids.len()])?;
                for (id, order) in ids.iter_mut().zip(orders) {
                    *id += if order.is_lt() { half as u32 } else { 0 };
                }
                choices -= half;
            }
        }
        Ok(())
    }
}

fn prefixes(order: &Order, keys: &[Vec<u8>]) -> impl Iterator<Item = u64> {
    keys.iter().map(|key| order.prefix((key, key)))
}

/// The bounds that open writers hold. They are found by content, since each task may parse its own handle.
#[derive(Default)]
pub(crate) struct BoundsInUse(Mutex<Vec<Weak<Bounds>>>);

impl BoundsInUse {
    /// `owner` gives a dependency that has these `keys`, and is called only if no writer holds them yet.
    pub fn share(
        &self,
        order: &Order,
        keys: &[Vec<u8>],
        owner: impl FnOnce() -> Arc<Dependency>,
        budget: &Arc<Budget>,
    ) -> Result<Arc<Bounds>> {
        let mut in_use = lock(&self.0);
        in_use.retain(|bounds| bounds.strong_count() > 0);
        let mut held = in_use.iter().filter_map(Weak::upgrade);
        if let Some(bounds) = held.find(|bounds| bounds.matches(order, keys)) {
            return Ok(bounds);
        }
        let bytes = keys.iter().map(|key| key.len() + size_of::<(Vec<u8>, u64)>()).sum();
        let mut memory = Reservation::new(budget, false);
        memory.require(bytes, 0, "the range bounds")?;
        let prefixes = prefixes(order, keys).collect();
        let bounds = Arc::new(Bounds { owner: owner(), prefixes, _memory: memory });
        in_use.push(Arc::downgrade(&bounds));
        Ok(bounds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Callbacks, Layout, Placer, Width};

    #[test]
    fn a_placer_reads_the_bounds_where_its_handle_has_them() {
        let layout = Layout::Bytes { key: Width::Variable, value: Width::Variable };
        let mut dependency = Dependency::new(3, layout);
        dependency.partitioner = Partitioner::Range(vec![vec![1; 100], vec![2; 100]]);
        let (shared, budget) = (Arc::new(dependency), Budget::new(1 << 20, false));
        let (callbacks, in_use) = (Callbacks::default(), BoundsInUse::default());
        let placer = shared.placer(&callbacks, Some(Arc::clone(&shared)), &in_use, &budget);
        let (Ok(Placer::Range { bounds, .. }), Partitioner::Range(keys)) =
            (placer, &shared.partitioner)
        else {
            panic!("it places by ranges");
        };
        assert!(std::ptr::eq(bounds.keys(), keys.as_slice()));
    }
}
