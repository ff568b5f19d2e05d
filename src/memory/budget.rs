//! The memory budget that a manager's tasks share. No request ever waits for another task's call to end.
//!
//! - A task's *floor* is the memory that it needs to make progress, including the memory to spill. A floor
//!   cannot be taken back, and is refused only if the floors alone would pass the limit.
//! - *Extra* memory holds buffered records, and is freed by a spill. The tasks that buffer get equal *shares*
//!   of what is left after the floors and a headroom, which is a quarter of the budget. The headroom lets most
//!   tasks open without disturbing another.
//!
//! For example, with a budget of 100 MiB and writers whose floors are 5 MiB:
//!
//! | Event | Floors | Share | Result |
//! |---|---|---|---|
//! | A opens, and fills its share | 5 | 100 - 25 - 5 = 70 | A holds 70 of extra memory |
//! | B opens | 10 | 65 / 2 = 32.5 | B's floor fits in the headroom, so A keeps its 70 |
//! | B wants extra memory | 10 | 32.5 | If A is between calls, B spills it. If not, B spills its own records |
//!
//! A new floor that does not fit also spills idle tasks, largest first. If that frees too little, the floor is
//! granted all the same, and the budget is *overdrawn* until the busy tasks spill, at the end of their calls.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::Recycler;
use crate::error::{Error, ErrorKind, Result};
use crate::faults::{self, Point};
use crate::lock::lock;
use crate::options::MEMORY_BUDGET;

/// The part of a floor that is for buffered records.
pub(crate) const MIN_BUFFER: usize = 1 << 20;
/// The least that a task asks of its host, to keep requests rare.
const SMALLEST_REQUEST: usize = 1 << 20;

/// A quarter of the memory that the process may use, which leaves the host the rest.
pub(crate) fn default_budget() -> usize {
    (crate::sys::memory_limit() / 4).max(16 << 20)
}

/// A task whose buffers another task may spill.
pub(crate) trait Spillable: Send + Sync {
    /// Does nothing if the task is inside a call.
    fn spill_if_idle(&self);
}

pub(crate) struct Budget {
    limit: usize,
    /// Whether floors that together pass the limit are refused.
    strict: bool,
    usage: Mutex<Usage>,
    /// Set while floors and extras pass the limit, so that every call can look without the lock.
    overdrawn: AtomicBool,
    pub recycler: Arc<Recycler>,
}

#[derive(Default)]
struct Usage {
    floors: usize,
    extras: usize,
    /// The tasks that share the extra memory.
    sharers: usize,
    /// The extra memory of each task that others may spill, keyed by the task's address.
    spillable: HashMap<usize, (usize, Weak<dyn Spillable>)>,
}

impl Usage {
    fn free(&self, limit: usize) -> usize {
        limit.saturating_sub(self.floors + self.extras)
    }
}

impl Budget {
    pub fn new(limit: usize, strict: bool) -> Arc<Self> {
        let recycler = Arc::new(Recycler::for_budget(limit));
        Arc::new(Self { limit, strict, recycler, usage: Mutex::default(), overdrawn: false.into() })
    }

    /// Updates `overdrawn`. It must be called after each change of floors or extras.
    fn note_change(&self, usage: &Usage) {
        self.overdrawn.store(usage.floors + usage.extras > self.limit, Ordering::Relaxed);
    }

    /// While memory is `short`, spills the idle tasks whose extra is over `spared`, largest first.
    fn spill_neighbours<'a>(
        &'a self,
        usage: MutexGuard<'a, Usage>,
        spared: usize,
        short: impl Fn(&Usage) -> bool,
    ) -> MutexGuard<'a, Usage> {
        let holders = usage.spillable.values().filter(|(extra, _)| *extra > spared);
        let mut holders: Vec<_> = holders.cloned().collect();
        drop(usage);
        holders.sort_unstable_by_key(|(extra, _)| *extra);
        loop {
            let usage = self.usage();
            let Some((_, holder)) = holders.pop().filter(|_| short(&usage)) else { return usage };
            drop(usage);
            holder.upgrade().inspect(|task| task.spill_if_idle());
        }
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
    /// Whether it counts among the tasks that share the extra memory.
    shares: bool,
    /// The extra memory that the host allows, if the host manages memory.
    host_grant: Option<usize>,
    peak: usize,
    /// The task that owns this reservation, if other tasks may spill it.
    pub owner: Option<Weak<dyn Spillable>>,
    /// Set while the task spills to free memory for another. Meanwhile it does not spill other tasks in turn.
    pub yielding: bool,
}

impl Reservation {
    pub fn new(budget: &Arc<Budget>, host_grants: bool) -> Self {
        Self {
            budget: Arc::clone(budget),
            floor: 0,
            buffer: 0,
            extra: 0,
            shares: false,
            host_grant: host_grants.then_some(0),
            peak: 0,
            owner: None,
            yielding: false,
        }
    }

    /// Raises the floor by `fixed` bytes, and by `buffer` bytes for buffered records.
    pub fn require(&mut self, fixed: usize, buffer: usize, purpose: &str) -> Result<()> {
        let (needed, limit) = (fixed + buffer, self.budget.limit);
        let refuses = |usage: &Usage| self.budget.strict && usage.floors + needed > limit;
        let mut usage = self.budget.usage();
        if needed > usage.free(limit) && !refuses(&usage) && !self.yielding {
            usage = self.budget.spill_neighbours(usage, 0, |usage| needed > usage.free(limit));
        }
        if needed > 0 && refuses(&usage) || faults::fires(Point::Memory) {
            let (key, free) = (MEMORY_BUDGET.key, limit.saturating_sub(usage.floors));
            let message = format!(
                "{purpose} needs {needed} bytes of memory, but only {free} of {limit} are free; raise {key}"
            );
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        usage.floors += needed;
        self.budget.note_change(&usage);
        if self.buffer == 0 && buffer > 0 {
            usage.sharers += 1;
            self.shares = true;
        }
        self.floor += needed;
        self.buffer += buffer;
        self.peak = self.peak.max(self.floor + self.extra);
        Ok(())
    }

    /// Whether its extra memory would be within its share if its floor were `bytes` higher.
    pub fn fits_beside_buffers(&self, bytes: usize) -> bool {
        let usage = self.budget.usage();
        self.extra <= self.shared(&usage).saturating_sub(bytes) / usage.sharers.max(1)
    }

    /// Whether the budget could hold every task's floor if this one were `bytes` higher.
    pub fn fits_beside_floors(&self, bytes: usize) -> bool {
        self.budget.usage().floors + bytes <= self.budget.limit
    }

    /// Whether the budget is overdrawn and this task holds extra memory, so that it must spill.
    #[inline(always)]
    pub fn must_yield(&self) -> bool {
        self.extra > 0 && self.budget.overdrawn.load(Ordering::Relaxed)
    }

    /// Whether the spill in progress may have been ordered by the host's memory manager, and not by another
    /// task.
    pub fn host_is_short(&self) -> bool {
        self.host_grant.is_some() && !self.yielding
    }

    /// Whether the task's buffers may grow to `total` bytes. Once granted, the bytes are reserved.
    pub fn room_for(&mut self, total: usize) -> Room {
        let extra = total.saturating_sub(self.buffer);
        if extra <= self.extra {
            return Room::Granted;
        }
        let short = |usage: &Usage| usage.extras - self.extra + extra > self.shared(usage);
        let mut usage = self.budget.usage();
        let share = self.share(&usage);
        // A neighbour that has stopped growing would otherwise keep what it took when it was alone.
        if extra <= share && self.extra < share / 2 && !self.yielding && short(&usage) {
            usage = self.budget.spill_neighbours(usage, share, short);
        }
        if short(&usage) || extra > share || faults::fires(Point::Memory) {
            return Room::Refused;
        }
        if let Some(granted) = self.host_grant.filter(|granted| *granted < extra) {
            return Room::AskHost((extra - granted).max(SMALLEST_REQUEST));
        }
        self.count_extra(&mut usage, extra);
        self.extra = extra;
        self.peak = self.peak.max(self.floor + extra);
        Room::Granted
    }

    /// Tells the budget that its extra memory is about to become `extra`.
    fn count_extra(&self, usage: &mut Usage, extra: usize) {
        usage.extras = usage.extras - self.extra + extra;
        self.budget.note_change(usage);
        if let Some(owner) = self.owner.as_ref().filter(|_| extra != self.extra) {
            match extra {
                0 => usage.spillable.remove(&owner.as_ptr().addr()),
                _ => usage.spillable.insert(owner.as_ptr().addr(), (extra, owner.clone())),
            };
        }
    }

    /// Whether emptied buffers of `total` bytes may stay, or other tasks are now owed that memory.
    pub fn may_keep(&self, total: usize) -> bool {
        total <= (self.buffer + self.extra).min(self.fair_share())
    }

    /// Grows the buffers' memory towards `wanted` bytes, within the task's share and the host's present grant.
    /// Returns how many bytes the buffers may now use.
    pub fn take_up_to(&mut self, wanted: usize) -> usize {
        let granted = self.host_grant.map_or(usize::MAX, |extra| extra.saturating_add(self.buffer));
        self.room_for(wanted.min(self.fair_share()).min(granted));
        self.buffer + self.extra
    }

    /// Takes up to `wanted` bytes for buffers, and makes them part of the floor. It is for a final merge, which
    /// can neither spill nor grow, so the task also stops counting among those that share. Returns the buffers'
    /// size.
    pub fn settle(&mut self, wanted: usize) -> usize {
        let kept = self.take_up_to(wanted).min(wanted).saturating_sub(self.buffer);
        let mut usage = self.budget.usage();
        usage.floors += kept;
        usage.sharers -= usize::from(std::mem::take(&mut self.shares));
        self.count_extra(&mut usage, 0);
        self.extra = 0;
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
        let mut usage = self.budget.usage();
        usage.floors -= bytes;
        self.budget.note_change(&usage);
        self.floor -= bytes;
    }

    /// The most that the task's buffers may hold, with the present number of tasks.
    pub fn fair_share(&self) -> usize {
        self.buffer + self.share(&self.budget.usage())
    }

    /// Whether the host must allow whatever goes beyond the floor.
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
        self.count_extra(&mut self.budget.usage(), kept);
        self.extra = kept;
    }

    /// Ends the host's grant and returns its size.
    pub fn take_grant(&mut self) -> Option<usize> {
        self.host_grant.as_mut().map(std::mem::take)
    }

    /// Returns everything to the budget.
    pub fn close(&mut self) {
        self.release();
        self.lower_floor(self.floor);
        self.buffer = 0;
        self.budget.usage().sharers -= usize::from(std::mem::take(&mut self.shares));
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
