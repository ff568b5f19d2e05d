//! Mappings that finished tasks leave for the next, since the kernel takes as long to fault and zero
//! a page as a writer takes to fill it.

use std::sync::Mutex;

use memmap2::MmapMut;

use crate::lock::lock;

const MOST_BYTES: usize = 32 << 20;

/// A mapping on loan still counts against the limit, because its borrower reserves only what it uses.
pub(crate) struct Spares {
    limit: usize,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    /// By rising size.
    idle: Vec<MmapMut>,
    /// The size of the idle mappings, and of those on loan.
    bytes: usize,
}

impl Spares {
    /// They take half of the headroom that a budget keeps back, at most.
    pub fn for_budget(budget: usize) -> Self {
        Self { limit: MOST_BYTES.min(budget / 8), stock: Mutex::default() }
    }

    /// The largest mapping worth keeping. Most tasks use two.
    pub(super) fn largest(&self) -> usize {
        self.limit / 2
    }

    /// The smallest of at least `len` bytes, or else the largest.
    pub(super) fn borrow(&self, len: usize) -> Option<MmapMut> {
        let idle = &mut lock(&self.stock).idle;
        let place = idle.partition_point(|map| map.len() < len).min(idle.len().checked_sub(1)?);
        Some(idle.remove(place))
    }

    /// Ends a loan of `borrowed` bytes, and keeps `map` in place of smaller ones.
    pub(super) fn give(&self, borrowed: usize, map: Option<MmapMut>) {
        let mut stock = lock(&self.stock);
        stock.bytes -= borrowed;
        if let Some(map) = map {
            stock.bytes += map.len();
            let place = stock.idle.partition_point(|idle| idle.len() <= map.len());
            stock.idle.insert(place, map);
        }
        let mut surplus = Vec::new();
        while stock.bytes > self.limit {
            let smallest = stock.idle.remove(0);
            stock.bytes -= smallest.len();
            surplus.push(smallest);
        }
        // Unmapping is slow, so it waits until other tasks can go on.
        drop(stock);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::memory::Region;

    #[test]
    fn pages_are_reused_and_never_pass_the_limit() {
        let spares = Arc::new(Spares::for_budget(64 << 20));
        let filled = |len| {
            let mut region = Region::new(&spares);
            region.grow(len).unwrap();
            let found = region[0];
            region.fill(7);
            (found, region)
        };
        drop([20 << 20, 4 << 20, 4 << 20, 1 << 20].map(filled));
        assert_eq!(lock(&spares.stock).bytes, 8 << 20);
        let small = [1, 1, 1].map(filled);
        assert_eq!(small.each_ref().map(|(found, _)| *found), [7, 7, 0]);
        assert_eq!(small[0].1.len(), 64 << 10);
        drop(filled(4 << 20));
        assert!(lock(&spares.stock).idle.is_empty());
    }
}
