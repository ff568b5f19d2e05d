//! Pages that hosts have given back, kept for the next batches in the part of the budget that no task holds.

/// Kept pages are powers of two, up to this size.
pub(crate) const LARGEST_SPARE: usize = 1 << 20;
const MOST_BYTES: usize = 6 << 20;

#[derive(Default)]
pub(super) struct Released {
    by_size: [Vec<Vec<u128>>; LARGEST_SPARE.ilog2() as usize + 1],
    bytes: usize,
}

impl Released {
    pub fn take(&mut self, size: usize) -> Option<Vec<u128>> {
        self.by_size[size.ilog2() as usize].pop().inspect(|_| self.bytes -= size)
    }

    /// Takes `page`, unless all together would pass `room` bytes.
    pub fn keep(&mut self, page: &mut Vec<u128>, room: usize) {
        let size = size_of_val(&page[..]);
        if size <= LARGEST_SPARE && self.bytes + size <= room.min(MOST_BYTES) {
            self.bytes += size;
            self.by_size[size.ilog2() as usize].push(std::mem::take(page));
        }
    }

    /// Frees them all if they no longer fit `room` bytes.
    pub fn confine(&mut self, room: usize) {
        if self.bytes > room {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::memory::{Budget, Reservation};

    #[test]
    fn pages_give_way_to_tasks() {
        let budget = Budget::new(8 << 20, true);
        let give = || (0..9).for_each(|_| budget.keep_page(&mut vec![0; 1 << 16]));
        let take = || std::iter::from_fn(|| budget.take_page(1 << 20)).count();
        give();
        assert_eq!((budget.reserved(), take()), (0, 6));
        let mut task = Reservation::new(&budget, false);
        give();
        task.room_for(3 << 20);
        assert_eq!(take(), 0);
        give();
        task.require(3 << 20, 0, "a test").unwrap();
        assert_eq!(take(), 0);
        give();
        assert_eq!(take(), 2);
    }
}
