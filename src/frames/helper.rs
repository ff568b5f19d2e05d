//! A pool thread that encodes a pipe's frames in jobs, and gives them back in order.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use crossbeam::channel::{self, Receiver, Sender};

use super::encoder::FrameEncoder;
use super::{FrameConsumer, FrameInfo, Purpose};
use crate::error::{Error, ErrorKind, Result};
use crate::faults::{self, Point};
use crate::layout::{Arrangement, RawFrame};
use crate::lock::lock;
use crate::task::Task;

const JOB_BYTES: usize = 256 << 10;
const JOB_FRAMES: usize = 512;
/// The jobs that a helper has. One is being filled while the others are queued or encoded.
const JOBS: usize = 4;
/// The task's own thread encodes one frame in this many. Encoding costs more than the rest of a write, so it
/// would otherwise wait for the helper.
const KEPT_ONE_IN: u32 = 3;

/// A frame of a job. Each range is in the job's buffer of the same name: `raw`, `encoded` or `kept`.
enum FrameState {
    Raw(Arrangement, Range<usize>),
    Encoded(Range<usize>),
    /// The caller encoded it, and it waits here for its turn.
    Kept(Range<usize>),
}

#[derive(Default)]
struct Job {
    frames: Vec<(FrameInfo, FrameState)>,
    /// The raw size of all its frames.
    bytes: usize,
    raw: Vec<u8>,
    encoded: Vec<u8>,
    kept: Vec<u8>,
}

impl Job {
    fn run(mut self, encoder: &Mutex<FrameEncoder>) -> Result<Self> {
        faults::maybe_panic(Point::Worker);
        let mut encoder = lock(encoder);
        for (info, state) in &mut self.frames {
            if let FrameState::Raw(arrangement, range) = state {
                let (partition, count) = (info.partition, info.records as usize);
                let (bytes, arrangement) = (&self.raw[range.clone()], *arrangement);
                let raw = RawFrame { partition, count, bytes, arrangement };
                let encoded;
                (*info, encoded) = encoder.encode(raw, &mut self.encoded)?;
                *state = FrameState::Encoded(encoded);
            }
        }
        Ok(self)
    }
}

/// Holds its thread until it is dropped.
pub(super) struct Helper {
    encoder: Arc<Mutex<FrameEncoder>>,
    jobs: Sender<Job>,
    results: Receiver<Result<Job>>,
    filling: Job,
    spare: Vec<Job>,
    running: usize,
    pushed: u32,
}

impl Helper {
    /// The most bytes of frames in its jobs.
    pub fn max_output() -> usize {
        JOBS * (FrameEncoder::max_frame(JOB_BYTES) + JOB_FRAMES * FrameEncoder::max_frame(0))
    }

    /// Its memory, besides its encoder's.
    pub fn memory() -> usize {
        JOBS * JOB_BYTES + 2 * Self::max_output()
    }

    pub fn start(task: &Task, encoder: FrameEncoder) -> Option<Self> {
        let encoder = Arc::new(Mutex::new(encoder));
        let (jobs, queue) = channel::bounded::<Job>(JOBS);
        let (done, results) = channel::bounded(JOBS);
        let shared = Arc::clone(&encoder);
        let started = task.context.pool.try_start(move || {
            let _ = queue
                .iter()
                .try_for_each(|job| done.send(Error::catch_panic(|| job.run(&shared))).ok());
        });
        let (filling, spare) = Default::default();
        started.then(|| Self { encoder, jobs, results, filling, spare, running: 0, pushed: 0 })
    }

    /// Its encoder, for use between a flush and the next push.
    pub fn encoder(&self) -> MutexGuard<'_, FrameEncoder> {
        lock(&self.encoder)
    }

    /// Whether the caller should encode the next frame itself.
    pub fn is_callers_turn(&mut self, purpose: Purpose, partition: u32) -> bool {
        self.pushed = self.pushed.wrapping_add(1);
        // A segment's frames share state through their encoder, so they must not change hands.
        let turn = if matches!(purpose, Purpose::Merge) { self.pushed } else { partition };
        turn % KEPT_ONE_IN == 1
    }

    /// Queues a frame, encoding it now if the caller's `own` encoder is given.
    pub fn push(
        &mut self,
        raw: RawFrame<'_>,
        own: Option<&mut FrameEncoder>,
        consumer: &mut dyn FrameConsumer,
    ) -> Result<()> {
        if self.filling.bytes + raw.bytes.len() > JOB_BYTES
            || self.filling.frames.len() == JOB_FRAMES
        {
            self.submit(consumer)?;
        }
        let job = &mut self.filling;
        job.frames.push(match own {
            Some(encoder) => {
                let (info, encoded) = encoder.encode(raw, &mut job.kept)?;
                (info, FrameState::Kept(encoded))
            }
            None => {
                let start = job.raw.len();
                job.raw.reserve_exact(JOB_BYTES - start);
                job.raw.extend_from_slice(raw.bytes);
                let state = FrameState::Raw(raw.arrangement, start..job.raw.len());
                (FrameInfo::new(raw.partition, raw.count), state)
            }
        });
        job.bytes += raw.bytes.len();
        Ok(())
    }

    /// Delivers every frame pushed so far.
    pub fn flush(&mut self, consumer: &mut dyn FrameConsumer) -> Result<()> {
        if !self.filling.frames.is_empty() {
            self.submit(consumer)?;
        }
        (0..self.running).try_for_each(|_| self.collect(consumer))
    }

    fn submit(&mut self, consumer: &mut dyn FrameConsumer) -> Result<()> {
        self.jobs.send(std::mem::take(&mut self.filling)).map_err(|_| gone())?;
        self.running += 1;
        if self.running == JOBS {
            self.collect(consumer)?;
        }
        self.filling = self.spare.pop().unwrap_or_default();
        Ok(())
    }

    fn collect(&mut self, consumer: &mut dyn FrameConsumer) -> Result<()> {
        let mut job = self.results.recv().map_err(|_| gone())??;
        self.running -= 1;
        for (info, state) in job.frames.drain(..) {
            match state {
                FrameState::Encoded(range) => consumer.put(info, &job.encoded[range])?,
                FrameState::Kept(range) => consumer.put(info, &job.kept[range])?,
                FrameState::Raw(..) => unreachable!("the job has run"),
            }
        }
        job.bytes = 0;
        [&mut job.raw, &mut job.encoded, &mut job.kept].into_iter().for_each(Vec::clear);
        self.spare.push(job);
        Ok(())
    }
}

fn gone() -> Error {
    Error::new(ErrorKind::Panic, "a pool thread ended early")
}
