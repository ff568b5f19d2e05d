//! One budget, shared by a manager's tasks. Nothing here waits: a request is met or refused at once.
//!
//! A task's *floor* is what it needs to make progress, spills included. On top of that, tasks that
//! buffer records take *extra* memory, up to an equal share. Extras leave part of the budget free,
//! so that one busy task cannot keep the next from opening.

use std::sync::{Arc, Mutex, MutexGuard};

use super::released::Released;
use crate::error::{Error, ErrorKind, Result};
use crate::faults::{self, Point};
use crate::lock::lock;
use crate::options::MEMORY_BUDGET;

/// The part of a floor that is for buffered records.
pub(crate) const MIN_BUFFER: usize = 1 << 20;
/// The least that a task asks of its host, to keep requests rare.
const SMALLEST_REQUEST: usize = 1 << 20;

pub(crate) struct Budget {
    limit: usize,
    /// Whether a floor that does not fit is refused. Extras never pass the limit.
    strict: bool,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    floors: usize,
    extras: usize,
    /// The tasks that share the extra memory.
    sharers: usize,
    released: Released,
}

impl Usage {
    fn free(&self, limit: usize) -> usize {
        limit.saturating_sub(self.floors + self.extras)
    }

    fn confine_released(&mut self, limit: usize) {
        self.released.confine(self.free(limit));
    }
}

impl Budget {
    pub fn new(limit: usize, strict: bool) -> Arc<Self> {
        Arc::new(Self { limit, strict, usage: Mutex::default() })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn reserved(&self) -> usize {
        let usage = self.usage();
        usage.floors + usage.extras
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        lock(&self.usage)
    }
}

/// These never wait: the lock's holder may be a thread that a fork left behind.
#[cfg(any(feature = "arrow", test))]
impl Budget {
    /// A spare page of `size` bytes, which is a power of two.
    pub fn take_page(&self, size: usize) -> Option<Vec<u128>> {
        self.usage.try_lock().ok()?.released.take(size)
    }

    /// Takes `page` as a spare, if there is room that no task holds.
    pub fn keep_page(&self, page: &mut Vec<u128>) {
        if let Ok(mut usage) = self.usage.try_lock() {
            let room = usage.free(self.limit);
            usage.released.keep(page, room);
        }
    }
}

/// The answer to a request for more buffer space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    Granted,
    /// The budget has it, but the host must grant this many more bytes first.
    AskHost(usize),
    Refused,
}

/// One task's part of the budget, returned when dropped.
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    floor: usize,
    /// The part of the floor that is for buffered records.
    buffer: usize,
    extra: usize,
    /// The extra memory that the host allows, if the host manages memory.
    host_grant: Option<usize>,
    peak: usize,
}

impl Reservation {
    pub fn new(budget: &Arc<Budget>, host_grants: bool) -> Self {
        let (budget, host_grant) = (Arc::clone(budget), host_grants.then_some(0));
        Self { budget, floor: 0, buffer: 0, extra: 0, host_grant, peak: 0 }
    }

    /// Raises the floor by `fixed` bytes, and by `buffer` bytes for buffered records.
    pub fn require(&mut self, fixed: usize, buffer: usize, purpose: &str) -> Result<()> {
        let mut usage = self.budget.usage();
        let (needed, limit) = (fixed + buffer, self.budget.limit);
        let free = usage.free(limit);
        if needed > free && self.budget.strict || faults::strikes(Point::Memory) {
            let key = MEMORY_BUDGET.key;
            let message = format!(
                "{purpose} needs {needed} bytes of memory, but only {free} of {limit} are free; raise {key}"
            );
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        usage.floors += needed;
        usage.confine_released(limit);
        usage.sharers += usize::from(self.buffer == 0 && buffer > 0);
        self.floor += needed;
        self.buffer += buffer;
        self.peak = self.peak.max(self.floor + self.extra);
        Ok(())
    }

    /// Whether the task's buffers may grow to `total` bytes. Once granted, the bytes are reserved.
    pub fn room_for(&mut self, total: usize) -> Room {
        let extra = total.saturating_sub(self.buffer);
        if extra <= self.extra {
            return Room::Granted;
        }
        let mut usage = self.budget.usage();
        let extras = usage.extras - self.extra + extra;
        if extras > self.shared(&usage)
            || extra > self.share(&usage)
            || faults::strikes(Point::Memory)
        {
            return Room::Refused;
        }
        if let Some(granted) = self.host_grant.filter(|granted| *granted < extra) {
            return Room::AskHost((extra - granted).max(SMALLEST_REQUEST));
        }
        usage.extras = extras;
        usage.confine_released(self.budget.limit);
        self.extra = extra;
        self.peak = self.peak.max(self.floor + extra);
        Room::Granted
    }

    /// Whether emptied buffers of `total` bytes may stay, or other tasks are now owed that memory.
    pub fn may_keep(&self, total: usize) -> bool {
        total <= (self.buffer + self.extra).min(self.fair_share())
    }

    /// Fixes the buffers at up to `wanted` bytes for the rest of the task, returns the other extra
    /// memory to the budget, and gives the size settled on.
    pub fn settle(&mut self, wanted: usize) -> usize {
        self.room_for(wanted.min(self.fair_share()));
        let kept = wanted.saturating_sub(self.buffer).min(self.extra);
        let mut usage = self.budget.usage();
        usage.extras -= std::mem::take(&mut self.extra);
        usage.floors += kept;
        self.floor += kept;
        self.buffer += kept;
        // The host must go on counting what can no longer be spilled.
        self.host_grant = self.host_grant.map(|granted| granted.saturating_sub(kept));
        self.buffer
    }

    /// Raises the floor for something that the task can do without, if memory is plentiful.
    pub fn require_if_plentiful(&mut self, bytes: usize) -> bool {
        let usage = self.budget.usage();
        let plentiful =
            4 * bytes <= self.share(&usage) && usage.extras + bytes <= self.shared(&usage);
        drop(usage);
        plentiful && self.require(bytes, 0, "an optional buffer").is_ok()
    }

    /// Undoes a request that raised the floor by fixed bytes.
    pub fn lower_floor(&mut self, bytes: usize) {
        self.budget.usage().floors -= bytes;
        self.floor -= bytes;
    }

    /// The bytes that the task's buffers may hope for, with today's number of tasks.
    pub fn fair_share(&self) -> usize {
        self.buffer + self.share(&self.budget.usage())
    }

    /// Whether the host must allow whatever goes beyond the floor.
    #[cfg(feature = "net")]
    pub fn asks_host(&self) -> bool {
        self.host_grant.is_some()
    }

    pub fn grant(&mut self, bytes: usize) -> Result<()> {
        let granted = self.host_grant.as_mut().ok_or_else(|| {
            Error::state("this task takes no grants: it was opened without host memory")
        })?;
        *granted = granted.saturating_add(bytes);
        Ok(())
    }

    /// Returns the extra memory to the budget. The buffers must have shrunk already.
    pub fn release(&mut self) {
        self.shrink_to(0);
    }

    /// Returns the extra memory that buffers of `total` bytes do not need.
    pub fn shrink_to(&mut self, total: usize) {
        let kept = total.saturating_sub(self.buffer).min(self.extra);
        self.budget.usage().extras -= std::mem::replace(&mut self.extra, kept) - kept;
    }

    /// Ends the host's grant and returns its size.
    pub fn take_grant(&mut self) -> Option<usize> {
        self.host_grant.as_mut().map(std::mem::take)
    }

    /// Returns everything to the budget.
    pub fn close(&mut self) {
        self.release();
        let mut usage = self.budget.usage();
        usage.floors -= std::mem::take(&mut self.floor);
        usage.sharers -= usize::from(std::mem::take(&mut self.buffer) > 0);
    }

    pub fn reserved(&self) -> usize {
        self.floor + self.extra
    }

    pub fn peak(&self) -> usize {
        self.peak
    }

    /// What all extras together may reach.
    fn shared(&self, usage: &Usage) -> usize {
        let headroom = (self.budget.limit / 4).max(self.floor.min(4 << 20));
        self.budget.limit.saturating_sub(headroom + usage.floors)
    }

    fn share(&self, usage: &Usage) -> usize {
        self.shared(usage) / usage.sharers.max(1)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.close();
    }
}

/// Raises a task's floor as it meets records too large for its ordinary buffers.
pub(crate) struct LargeRecords {
    ordinary: usize,
    copies: usize,
    largest: usize,
}

impl LargeRecords {
    /// `copies` is how many of one record the task can hold at once.
    pub fn new(ordinary: usize, copies: usize) -> Self {
        Self { ordinary, copies, largest: 0 }
    }

    #[inline]
    pub fn admit(&mut self, memory: &mut Reservation, size: usize) -> Result<()> {
        if size > self.ordinary.max(self.largest) {
            memory.require(
                (size - self.largest) * self.copies,
                0,
                &format!("a record of {size} bytes"),
            )?;
            self.largest = size;
        }
        Ok(())
    }

    /// The largest record admitted, or 0 if all were ordinary.
    pub fn largest(&self) -> usize {
        self.largest
    }
}
