//! Memory for records that are too large for a task's ordinary buffers.

use super::Reservation;
use crate::error::Result;

/// Raises a task's floor while it has large records in hand.
pub(crate) struct LargeRecords {
    ordinary: usize,
    copies: usize,
    largest: usize,
    latest: usize,
}

impl LargeRecords {
    /// Records of up to `ordinary` bytes fit the task's usual buffers. `copies` is how many copies of one
    /// record the task can hold at once.
    pub fn new(ordinary: usize, copies: usize) -> Self {
        Self { ordinary, copies, largest: 0, latest: 0 }
    }

    /// By how much records of `size` bytes would raise the floor.
    #[inline]
    pub fn shortfall(&self, size: usize) -> usize {
        if size > self.ordinary { size.saturating_sub(self.largest) * self.copies } else { 0 }
    }

    /// As [`Self::reserve`], for the batch that is about to be inserted. This memory outlasts a spill in
    /// mid-batch.
    #[inline]
    pub fn admit(&mut self, memory: &mut Reservation, size: usize) -> Result<()> {
        self.reserve(memory, size).map(|()| self.latest = size)
    }

    /// Reserves memory for records of up to `size` bytes, until [`Self::forget_earlier`].
    #[inline]
    pub fn reserve(&mut self, memory: &mut Reservation, size: usize) -> Result<()> {
        if let needed @ 1.. = self.shortfall(size) {
            memory.require(needed, 0, &format!("a record of {size} bytes"))?;
            self.largest = size;
        }
        Ok(())
    }

    /// After a spill: lowers the floor to what the batch that was last admitted needs.
    pub fn forget_earlier(&mut self, memory: &mut Reservation) {
        let kept = if self.latest > self.ordinary { self.latest } else { 0 };
        memory.lower_floor((std::mem::replace(&mut self.largest, kept) - kept) * self.copies);
    }

    /// The size that was last admitted.
    pub fn latest(&self) -> usize {
        self.latest
    }

    /// The largest record that it has memory for, or 0 if all are ordinary.
    pub fn largest(&self) -> usize {
        self.largest
    }
}
