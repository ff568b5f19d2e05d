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
    /// `copies` is how many of one record the task can hold at once.
    pub fn new(ordinary: usize, copies: usize) -> Self {
        Self { ordinary, copies, largest: 0, latest: 0 }
    }

    /// By how much records of `size` bytes would raise the floor.
    #[inline]
    pub fn shortfall(&self, size: usize) -> usize {
        if size > self.ordinary { size.saturating_sub(self.largest) * self.copies } else { 0 }
    }

    /// Reserves memory for the next records, of up to `size` bytes.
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

    /// Keeps only the memory for the latest records, once all others have left the task's buffers.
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
