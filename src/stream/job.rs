//! The threads of one shuffle, which share its progress and stop at its first failure.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{Builder, Scope};

use crossbeam::channel::{RecvTimeoutError, SendTimeoutError, bounded};

use super::POLL_INTERVAL;
use super::splits::Split;
use super::write::slices;
use crate::error::{Error, ErrorKind, Result};
use crate::write::Writer;

/// How far a shuffle has come, in rows.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The rows that the sampling pass has seen. Only range partitioning has that pass.
    pub sampled: u64,
    /// The rows that have been written to their final partitions.
    pub placed: u64,
}

pub(super) type Interrupt<'a> = &'a mut dyn FnMut() -> Result<()>;

pub(super) struct Job {
    threads: usize,
    pub sampled: AtomicU64,
    pub placed: AtomicU64,
    /// The first error. It stops every thread.
    failure: OnceLock<Error>,
}

impl Job {
    pub fn new(threads: usize) -> Self {
        Self { threads, sampled: 0.into(), placed: 0.into(), failure: OnceLock::new() }
    }

    pub fn progress(&self) -> Progress {
        let [sampled, placed] = [&self.sampled, &self.placed].map(|n| n.load(Ordering::Relaxed));
        Progress { sampled, placed }
    }

    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Pulls items from `next` on this thread, and runs `work(number, item)` for each on a worker thread.
    /// Items are numbered from 0. Returns how many there were.
    pub fn for_each<T: Send>(
        &self,
        mut next: impl FnMut(Interrupt) -> Result<Option<T>>,
        interrupt: Interrupt,
        work: impl Fn(u32, T) -> Result<()> + Sync,
    ) -> Result<u32> {
        let mut number = 0;
        let interrupt = &mut || self.check().and_then(|()| interrupt());
        let fail = |error| drop(self.failure.set(error));
        std::thread::scope(|scope| {
            // Nothing is sent on `alive`: `ended` disconnects once every worker has dropped its clone.
            let ((sender, items), (alive, ended)) = (bounded(0), bounded::<()>(0));
            let hand_out = || {
                while let Some(item) = next(interrupt)? {
                    if (number as usize) < self.threads {
                        let (items, alive, work) = (items.clone(), alive.clone(), &work);
                        spawn(scope, move || {
                            let mut items = items.iter();
                            let all = || items.try_for_each(|(number, item)| work(number, item));
                            Error::catch_panic(all).unwrap_or_else(fail);
                            drop(alive);
                        })?;
                    }
                    let mut sent = sender.send_timeout((number, item), POLL_INTERVAL);
                    while let Err(SendTimeoutError::Timeout(unsent)) = sent {
                        interrupt()?;
                        sent = sender.send_timeout(unsent, POLL_INTERVAL);
                    }
                    interrupt()?;
                    number += 1;
                }
                drop((sender, alive));
                while ended.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    interrupt()?;
                }
                Ok(())
            };
            hand_out().unwrap_or_else(fail);
        });
        self.check().map(|()| number)
    }

    /// Runs `work` for each map index below `maps`, on the worker threads.
    pub fn for_each_map(
        &self,
        maps: u32,
        interrupt: Interrupt,
        work: impl Fn(u32) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut maps = 0..maps;
        self.for_each(|_| Ok(maps.next()), interrupt, |map, _| work(map)).map(drop)
    }

    pub fn write_split(&self, writer: &mut Writer, split: &Split, count: &AtomicU64) -> Result<()> {
        for (batch, rows) in &split.pieces {
            for rows in slices(rows.clone()) {
                self.check()?;
                batch.write(writer.output(), rows.clone(), None)?;
                count.fetch_add(rows.len() as u64, Ordering::Relaxed);
            }
        }
        Ok(())
    }
}

pub(super) fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() + Send + 'scope,
) -> Result<()> {
    let started = Builder::new().name("cutdeck-map".into()).spawn_scoped(scope, || {
        crate::thread::adopt();
        work();
    });
    let refusal = |cause| Error::new(ErrorKind::Io, format_args!("cannot start a thread: {cause}"));
    started.map(drop).map_err(refusal)
}
