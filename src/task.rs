//! What every writer, reader and decoder has: memory, figures, cancellation and a life cycle.
//!
//! A task is open until it finishes or fails. Either way it then drops its buffers and files, returns its
//! memory, and refuses more work.
//!
//! Three types nest. [`Task`] has what all kinds of task share. [`Working`] pairs that with the state of one
//! kind, such as a writer's buffers. [`Running`] puts the pair behind a lock, so that another task can spill it
//! between the host's calls.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Instant;

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lock::lock;
use crate::memory::{Reservation, Room, Spillable};
use crate::metrics::task::{Figure, Figures};
use crate::model::Callbacks;

/// How one writer or reader runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TaskOptions {
    /// The host's comparator and combiner, if the shuffle uses them.
    pub callbacks: Callbacks,
    /// Whether the task asks the host before it buffers more than its minimum.
    pub host_memory: bool,
    /// Whether a reader delivers blocks by map index, wherever they are. One that sorts or groups always
    /// reads them so.
    pub map_order: bool,
}

/// Cancels a task from any thread. The call in progress, or the next, fails and frees what it holds.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<AtomicBool>);

impl Canceller {
    /// Cancels the task.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, "the task was cancelled"));
        }
        Ok(())
    }
}

/// What every kind of task has. Each call lends it to the task's working state.
pub(crate) struct Task {
    pub context: Arc<Context>,
    pub memory: Reservation,
    pub figures: Figures,
    pub canceller: Canceller,
    /// What the last call asked the host for.
    pub memory_needed: usize,
    /// If set, the task does not wait for the network, and this is woken instead.
    pub waker: Option<std::task::Waker>,
    folded: Figures,
    /// When the call in progress began to be timed.
    timed_from: Option<Instant>,
}

impl Task {
    pub fn new(context: &Arc<Context>, host_memory: bool) -> Self {
        Self {
            context: Arc::clone(context),
            memory: Reservation::new(&context.budget, host_memory),
            figures: Figures::default(),
            canceller: Canceller::default(),
            memory_needed: 0,
            waker: None,
            folded: Figures::default(),
            timed_from: None,
        }
    }

    /// Whether buffers may grow to `total` bytes. Empty ones always may: the floor covers one record.
    pub fn room_for(&mut self, total: usize, empty: bool) -> Room {
        self.start_clock();
        match self.memory.room_for(total) {
            _ if empty => Room::Granted,
            Room::AskHost(bytes) => {
                self.memory_needed = bytes;
                Room::AskHost(bytes)
            }
            answer => answer,
        }
    }

    /// Runs a spill of `memory_bytes`, which returns its size on disk, and counts it.
    pub fn count_spill(
        &mut self,
        memory_bytes: usize,
        spill: impl FnOnce(&mut Self) -> Result<u64>,
    ) -> Result<()> {
        let disk_bytes = self.count_rewrite(spill)?;
        log::debug!("spilled {memory_bytes} bytes of memory as {disk_bytes} on disk");
        self.figures[Figure::Spills] += 1;
        self.figures[Figure::MemoryBytesSpilled] += memory_bytes as u64;
        Ok(())
    }

    /// Runs work that returns the bytes it added to the spills, and counts those and its time.
    pub fn count_rewrite(&mut self, write: impl FnOnce(&mut Self) -> Result<u64>) -> Result<u64> {
        self.start_clock();
        let start = Instant::now();
        let disk_bytes = write(self)?;
        self.figures[Figure::DiskBytesSpilled] += disk_bytes;
        self.figures.add_time_since(Figure::SpillNanos, start);
        Ok(disk_bytes)
    }

    /// Times the call in progress from here, if it is not timed yet.
    pub fn start_clock(&mut self) {
        self.timed_from.get_or_insert_with(Instant::now);
    }

    fn fold(&mut self) {
        self.figures[Figure::PeakMemory] = self.memory.peak() as u64;
        self.context.totals.fold(&self.figures, &mut self.folded);
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.fold();
        self.context.totals.task_peaks.record(self.memory.peak() as i64);
    }
}

/// Spills a working state's buffers, and drops them.
type Release<S> = fn(&mut S, &mut Task) -> Result<()>;

/// A task with its working state `S`, or with the reason that it has none any more.
pub(crate) struct Working<S> {
    // Declared first, so that it lets go of a pool thread before the context can join that thread.
    state: Result<S>,
    pub task: Task,
    /// The figure that the time in calls goes to.
    clock: Figure,
    release: Option<Release<S>>,
}

impl<S> Working<S> {
    #[inline(always)]
    fn run<T>(&mut self, work: impl FnOnce(&mut S, &mut Task) -> Result<T>) -> Result<T> {
        let (state, task) = (self.state.as_mut().map_err(|error| error.clone())?, &mut self.task);
        let result = Error::catch_panic(|| task.canceller.check().and_then(|()| work(state, task)));
        if let Some(start) = task.timed_from.take() {
            task.figures.add_time_since(self.clock, start);
            task.fold();
        }
        result.inspect_err(|error| self.close(error.clone()))
    }

    fn close(&mut self, reason: Error) {
        if self.state.is_ok() {
            self.state = Err(reason);
            self.task.fold();
            self.task.memory.close();
        }
    }

    fn spill(&mut self) -> Result<()> {
        if let Some(release) = self.release.filter(|_| self.state.is_ok()) {
            self.task.start_clock();
            self.run(release)?;
            self.task.memory.release();
        }
        Ok(())
    }

    /// Spills because another task needs the memory. A failure ends this task, and its next call returns the
    /// error.
    #[cold]
    fn yield_memory(&mut self) {
        self.task.memory.yielding = true;
        let _ = self.spill();
        self.task.memory.yielding = false;
    }
}

impl<S: Send> Spillable for Mutex<Working<S>> {
    fn spill_if_idle(&self) {
        if let Ok(mut working) = self.try_lock() {
            working.yield_memory();
        }
    }
}

/// The owner's hold on a task. Between its calls, a task that needs the memory may spill it.
pub(crate) struct Running<S> {
    working: Arc<Mutex<Working<S>>>,
}

impl<S> Running<S> {
    pub fn new(task: Task, state: S, clock: Figure) -> Self {
        Self {
            working: Arc::new(Mutex::new(Working { state: Ok(state), task, clock, release: None })),
        }
    }

    /// Sets the function that spills the task. A task with callbacks is never spilled by other tasks, since the
    /// host may not expect a callback outside that task's own calls.
    pub fn spills_by(&mut self, release: Release<S>, callbacks: &Callbacks)
    where
        S: Send + 'static,
    {
        let mut working = self.lock();
        working.release = Some(release);
        if callbacks.comparator.is_none() && callbacks.combiner.is_none() {
            working.task.memory.owner = Some(Arc::downgrade(&self.working) as Weak<dyn Spillable>);
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Working<S>> {
        lock(&self.working)
    }

    /// Runs one call. If it fails, so does the task, and every later call gets the same error.
    pub fn call<T>(&mut self, work: impl FnOnce(&mut S, &mut Task) -> Result<T>) -> Result<T> {
        self.call_timed_if(true, work)
    }

    /// As [`Self::call`]. Reading the clock can cost more than a tiny write, so a call that is not `timed`
    /// starts the clock only if it fills a buffer. Its figures reach the manager's totals with the next timed
    /// call.
    #[inline(always)]
    pub fn call_timed_if<T>(
        &mut self,
        timed: bool,
        work: impl FnOnce(&mut S, &mut Task) -> Result<T>,
    ) -> Result<T> {
        let mut working = self.lock();
        if timed {
            working.task.start_clock();
        }
        working.task.memory_needed = 0;
        let result = working.run(work);
        if working.task.memory.must_yield() {
            working.yield_memory();
        }
        result
    }

    /// Returns `reason` as an error, or the task's own error if it has failed. It changes nothing: an open task
    /// stays open, and `memory_needed` stays as it was.
    pub fn refuse(&mut self, reason: Error) -> Result<()> {
        self.lock().run(|_, _| Ok(())).and(Err(reason))
    }

    /// Runs the task's last call. Later calls get `reason`, unless it failed.
    pub fn last_call<T>(
        &mut self,
        reason: Error,
        work: impl FnOnce(&mut S, &mut Task) -> Result<T>,
    ) -> Result<T> {
        let mut working = self.lock();
        working.task.start_clock();
        working.task.memory_needed = 0;
        let result = working.run(work);
        working.close(reason);
        result
    }

    /// Ends the task. Later calls get `reason`, unless it had ended already.
    pub fn close(&mut self, reason: Error) {
        self.lock().close(reason);
    }

    /// Spills, and returns the bytes freed: the host's whole grant, if it makes grants. A task that
    /// has ended has nothing to spill.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if the disk fails, which fails the task.
    pub fn spill(&mut self) -> Result<usize> {
        let mut working = self.lock();
        let before = working.task.memory.reserved();
        working.task.memory_needed = 0;
        working.spill()?;
        let memory = &mut working.task.memory;
        Ok(memory.take_grant().unwrap_or(before.saturating_sub(memory.reserved())))
    }
}

impl<S> Drop for Running<S> {
    /// Another task may hold a reference for a moment longer, so the memory and files are released here.
    fn drop(&mut self) {
        if Arc::weak_count(&self.working) > 0 {
            self.close(Error::state("the task was dropped"));
        }
    }
}

/// What writers and readers have in common.
pub trait TaskControl {
    /// Allows `bytes` more, for a task opened with [`TaskOptions::host_memory`].
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) for a task without host memory.
    fn grant_memory(&mut self, bytes: usize) -> Result<()>;

    /// Moves what the task has buffered to disk, needing no new memory. Returns the bytes freed,
    /// which for a task with host memory is all that it was granted.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if the disk fails, which fails the task.
    fn spill(&mut self) -> Result<usize>;

    /// The bytes that the last call asked the host for, or 0.
    fn memory_needed(&self) -> usize;

    /// The bytes of the budget that the task holds, its minimum included.
    fn memory_reserved(&self) -> usize;

    /// The task's figures so far.
    fn figures(&self) -> Figures;

    /// A way to cancel the task from another thread.
    fn canceller(&self) -> Canceller;
}

/// Implements [`TaskControl`] for a type that holds a [`Running`].
macro_rules! task_control {
    ($type:ty, $($running:tt).+) => {
        impl $crate::task::TaskControl for $type {
            fn grant_memory(&mut self, bytes: usize) -> $crate::error::Result<()> {
                self.$($running).+.lock().task.memory.grant(bytes)
            }

            fn spill(&mut self) -> $crate::error::Result<usize> {
                self.$($running).+.spill()
            }

            fn memory_needed(&self) -> usize {
                self.$($running).+.lock().task.memory_needed
            }

            fn memory_reserved(&self) -> usize {
                self.$($running).+.lock().task.memory.reserved()
            }

            fn figures(&self) -> $crate::metrics::task::Figures {
                self.$($running).+.lock().task.figures
            }

            fn canceller(&self) -> $crate::task::Canceller {
                self.$($running).+.lock().task.canceller.clone()
            }
        }
    };
}
pub(crate) use task_control;
