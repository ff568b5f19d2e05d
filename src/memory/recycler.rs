//! Keeps freed memory for the next user, since the kernel takes as long to fault and zero a page as a
//! writer takes to fill it.
//!
//! It holds two kinds of memory: anonymous *mappings*, from the buffers of ended tasks and from large batches,
//! and smaller heap *pages*, from the Arrow batches that hosts release. When it is full, newly freed memory of
//! one kind evicts the other kind.
//! Beside those it keeps the *scratch* of a few ended readers, which the allocator would give back to the system.
//!
//! A task *borrows* a mapping, and returns it when it ends. A batch *takes* one, since the host may keep a
//! batch for any time. A host may release a batch in a forked child, where the lock's holder no longer exists,
//! so nothing on that path waits for the lock.

use std::any::Any;
use std::sync::Mutex;

use memmap2::MmapMut;

use crate::lock::lock;

const MOST_MAPPED_BYTES: usize = 32 << 20;
/// Heap pages are powers of two, up to this size.
pub(crate) const LARGEST_PAGE: usize = 1 << 20;

pub(crate) struct Recycler {
    /// The most bytes of mappings. A borrowed mapping still counts, because the budget covers only the part of
    /// it that its borrower uses.
    limit: usize,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    /// By rising size.
    idle: Vec<MmapMut>,
    /// The size of the idle mappings, and of those on loan.
    mapped_bytes: usize,
    /// By the logarithm of their size.
    pages: [Vec<Vec<u128>>; LARGEST_PAGE.ilog2() as usize + 1],
    page_bytes: usize,
    scratch: Vec<Box<dyn Any + Send>>,
}

impl Stock {
    fn remove(&mut self, index: usize) -> MmapMut {
        self.mapped_bytes -= self.idle[index].len();
        self.idle.remove(index)
    }
}

impl Recycler {
    /// All that it keeps fits in the quarter of a budget that buffers never take.
    pub fn for_budget(budget: usize) -> Self {
        Self { limit: MOST_MAPPED_BYTES.min(budget / 8), stock: Mutex::default() }
    }

    /// The limit for both kinds together. Pages always have some room, even if writers hold every mapping.
    fn total_limit(&self) -> usize {
        self.limit + self.limit / 4
    }

    /// The largest mapping worth keeping. Most tasks use two.
    pub(super) fn largest(&self) -> usize {
        self.limit / 2
    }

    /// Lends the smallest mapping of at least `len` bytes, or else the largest.
    pub(super) fn borrow(&self, len: usize) -> Option<MmapMut> {
        let idle = &mut lock(&self.stock).idle;
        let index = idle.partition_point(|map| map.len() < len).min(idle.len().checked_sub(1)?);
        Some(idle.remove(index))
    }

    /// Gives up a mapping of `len` bytes, or at most twice that, for good.
    pub(super) fn take_mapping(&self, len: usize) -> Option<MmapMut> {
        let mut stock = lock(&self.stock);
        let index = stock.idle.iter().position(|map| (len..=2 * len).contains(&map.len()))?;
        Some(stock.remove(index))
    }

    /// Notes that a mapping of `borrowed` bytes, which may be 0, has come back, and keeps `map`. Past the
    /// limit, the smallest idle mappings are freed.
    pub(super) fn keep_mapping(&self, borrowed: usize, map: Option<MmapMut>) {
        let stock = if borrowed > 0 { Some(lock(&self.stock)) } else { self.stock.try_lock().ok() };
        let Some(mut stock) = stock else { return };
        stock.mapped_bytes -= borrowed;
        if let Some(map) = map {
            stock.mapped_bytes += map.len();
            let index = stock.idle.partition_point(|idle| idle.len() <= map.len());
            stock.idle.insert(index, map);
        }
        let (mut mappings, mut pages) = (Vec::new(), Vec::new());
        while stock.mapped_bytes > self.limit {
            mappings.push(stock.remove(0));
        }
        while stock.mapped_bytes + stock.page_bytes > self.total_limit()
            && let Some(page) = stock.pages.iter_mut().rev().find_map(Vec::pop)
        {
            stock.page_bytes -= size_of_val(&page[..]);
            pages.push(page);
        }
        // Freeing is slow, so it waits until other tasks can go on.
        drop(stock);
    }

    /// Scratch that an earlier task left, with junk in its buffers.
    pub fn take_scratch<T: Any>(&self) -> Option<T> {
        let scratch = self.stock.try_lock().ok()?.scratch.pop()?;
        scratch.downcast().ok().map(|scratch| *scratch)
    }

    /// Keeps `scratch`, which holds at most `bytes`, if there is room.
    pub fn keep_scratch<T: Any + Send>(&self, scratch: T, bytes: usize) {
        if let Ok(mut stock) = self.stock.try_lock()
            && (stock.scratch.len() + 1) * bytes <= self.limit / 4
        {
            stock.scratch.push(Box::new(scratch));
        }
    }

    /// A page of `size` bytes, which is a power of two.
    pub fn take_page(&self, size: usize) -> Option<Vec<u128>> {
        let mut stock = self.stock.try_lock().ok()?;
        stock.pages[size.ilog2() as usize].pop().inspect(|_| stock.page_bytes -= size)
    }

    /// Takes `page`, if there is room or idle mappings can make some.
    pub fn keep_page(&self, page: &mut Vec<u128>) {
        let (size, mut surplus) = (size_of_val(&page[..]), Vec::new());
        let Ok(mut stock) = self.stock.try_lock() else { return };
        while stock.mapped_bytes + stock.page_bytes + size > self.total_limit() {
            if stock.idle.is_empty() {
                return;
            }
            surplus.push(stock.remove(0));
        }
        stock.page_bytes += size;
        stock.pages[size.ilog2() as usize].push(std::mem::take(page));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::memory::Region;

    #[test]
    fn mappings_are_reused_and_never_pass_the_limit() {
        let recycler = Arc::new(Recycler::for_budget(64 << 20));
        let filled = |len| {
            let mut region = Region::new(&recycler);
            region.grow(len).unwrap();
            let found = region[0];
            region.fill(7);
            (found, region)
        };
        drop([20 << 20, 4 << 20, 4 << 20, 1 << 20].map(filled));
        assert_eq!(lock(&recycler.stock).mapped_bytes, 8 << 20);
        let small = [1, 1, 1].map(filled);
        assert_eq!(small.each_ref().map(|(found, _)| *found), [7, 7, 0]);
        assert_eq!(small[0].1.len(), 64 << 10);
        drop(filled(4 << 20));
        assert!(lock(&recycler.stock).idle.is_empty());
    }

    #[test]
    fn scratch_is_kept_up_to_a_thirty_second_of_the_budget() {
        let recycler = Recycler::for_budget(64 << 20);
        (0..5).for_each(|number| recycler.keep_scratch(number, 1 << 20));
        assert_eq!(std::iter::from_fn(|| recycler.take_scratch()).collect::<Vec<i32>>(), [1, 0]);
    }

    #[test]
    fn pages_and_mappings_share_one_limit() {
        let recycler = Arc::new(Recycler::for_budget(64 << 20));
        let give = || (0..20).for_each(|_| recycler.keep_page(&mut vec![0; 1 << 16]));
        let take = || std::iter::from_fn(|| recycler.take_page(1 << 20)).count();
        let regions = || [(); 2].map(|()| Region::for_host(&recycler, 4 << 20).unwrap());
        give();
        drop(regions());
        assert_eq!(take(), 2, "mappings push pages out");
        let mut borrowers = [(); 2].map(|()| Region::new(&recycler));
        borrowers.iter_mut().for_each(|region| region.grow(1).unwrap());
        give();
        assert_eq!(take(), 2, "pages have room beside loans");
        drop(borrowers);
        give();
        assert_eq!(take(), 10, "pages push idle mappings out");
    }
}
