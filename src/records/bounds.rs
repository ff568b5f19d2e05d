//! Range bounds, of which all of a manager's writers share one copy.

use std::sync::{Arc, Mutex, Weak};

use super::order::{Order, Record};
use crate::error::Result;
use crate::lock::lock;
use crate::memory::{Budget, Reservation};

/// Keys in order, each of which ends a partition.
pub(crate) struct Bounds {
    data: Vec<u8>,
    /// Zero, and then where each bound ends.
    offsets: Vec<usize>,
    prefixes: Vec<u64>,
    _memory: Reservation,
}

impl Bounds {
    fn new(order: &Order, keys: &[Vec<u8>], budget: &Arc<Budget>) -> Result<Self> {
        let bytes = keys.iter().map(|key| key.len() + size_of::<(usize, u64)>()).sum();
        let mut memory = Reservation::new(budget, false);
        memory.require(bytes, 0, "a copy of the range bounds")?;
        let mut offsets = vec![0; keys.len() + 1];
        keys.iter().enumerate().for_each(|(at, key)| offsets[at + 1] = offsets[at] + key.len());
        let prefixes = keys.iter().map(|key| order.prefix((key, key))).collect();
        Ok(Self { data: keys.concat(), offsets, prefixes, _memory: memory })
    }

    #[inline(always)]
    fn get(&self, at: usize) -> &[u8] {
        &self.data[self.offsets[at]..self.offsets[at + 1]]
    }

    fn matches(&self, order: &Order, keys: &[Vec<u8>]) -> bool {
        let is_same = |(at, key): (usize, &Vec<u8>)| {
            self.get(at) == key && self.prefixes[at] == order.prefix((key, key))
        };
        self.prefixes.len() == keys.len() && keys.iter().enumerate().all(is_same)
    }

    /// The number of bounds that are before `record`.
    #[inline(always)]
    pub fn partition(&self, order: &Order, record: Record<'_>) -> Result<u32> {
        let (prefix, prefixes) = (order.prefix(record), &self.prefixes);
        let mut low = prefixes.partition_point(|bound| *bound < prefix);
        let mut high = if prefixes.get(low) == Some(&prefix) { prefixes.len() } else { low };
        while low < high {
            let middle = low.midpoint(high);
            if prefixes[middle] == prefix
                && order.compare((self.get(middle), self.get(middle)), record)?.is_lt()
            {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low as u32)
    }
}

/// The bounds that open writers hold. They are found by content, since each task may parse its own handle.
#[derive(Default)]
pub(crate) struct BoundsInUse(Mutex<Vec<Weak<Bounds>>>);

impl BoundsInUse {
    pub fn share(
        &self,
        order: &Order,
        keys: &[Vec<u8>],
        budget: &Arc<Budget>,
    ) -> Result<Arc<Bounds>> {
        let mut in_use = lock(&self.0);
        in_use.retain(|bounds| bounds.strong_count() > 0);
        let mut held = in_use.iter().filter_map(Weak::upgrade);
        if let Some(bounds) = held.find(|bounds| bounds.matches(order, keys)) {
            return Ok(bounds);
        }
        let bounds = Arc::new(Bounds::new(order, keys, budget)?);
        in_use.push(Arc::downgrade(&bounds));
        Ok(bounds)
    }
}
