//! A pool thread that encodes a pipe's frames in jobs, and gives them back in order.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use crossbeam::channel::{self, Receiver, Sender};

use super::encoder::FrameEncoder;
use super::{FrameConsumer, FrameInfo, Purpose};
use crate::error::{Error, ErrorKind, Result};
use crate::faults::{self, Point};
use crate::lock::lock;
use crate::task::Task;

const JOB_BYTES: usize = 256 << 10;
const JOB_FRAMES: usize = 512;
/// One is being filled while the others are queued or encoded.
const JOBS: usize = 4;
/// Encoding costs more than the rest of a write, so the caller keeps one frame in this many.
const KEPT_ONE_IN: u32 = 3;

/// Where a job's frame is.
enum FrameState {
    Packed(Range<usize>),
    Encoded(Range<usize>),
    /// The caller encoded it, and it waits here for its turn.
    Kept(Range<usize>),
}

#[derive(Default)]
struct Job {
    frames: Vec<(FrameInfo, FrameState)>,
    /// The packed size of all its frames.
    bytes: usize,
    packed: Vec<u8>,
    encoded: Vec<u8>,
    kept: Vec<u8>,
}

impl Job {
    fn run(mut self, encoder: &Mutex<FrameEncoder>) -> Result<Self> {
        faults::maybe_panic(Point::Worker);
        let mut encoder = lock(encoder);
        for (info, state) in &mut self.frames {
            if let FrameState::Packed(range) = state {
                *state = FrameState::Encoded(encoder.encode(
                    info,
                    &self.packed[range.clone()],
                    &mut self.encoded,
                )?);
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
    pub fn declines(&mut self, purpose: Purpose, partition: u32) -> bool {
        self.pushed = self.pushed.wrapping_add(1);
        // A segment's frames share state through their encoder, so they must not change hands.
        let turn = if matches!(purpose, Purpose::Merge) { self.pushed } else { partition };
        turn % KEPT_ONE_IN == 1
    }

    /// Queues a frame, encoding it now if the caller's `own` encoder is given.
    pub fn push(
        &mut self,
        mut info: FrameInfo,
        packed: &[u8],
        own: Option<&mut FrameEncoder>,
        consumer: &mut dyn FrameConsumer,
    ) -> Result<()> {
        if self.filling.bytes + packed.len() > JOB_BYTES || self.filling.frames.len() == JOB_FRAMES
        {
            self.submit(consumer)?;
        }
        let job = &mut self.filling;
        let state = match own {
            Some(encoder) => FrameState::Kept(encoder.encode(&mut info, packed, &mut job.kept)?),
            None => {
                job.packed.reserve_exact(JOB_BYTES - job.packed.len());
                job.packed.extend_from_slice(packed);
                FrameState::Packed(job.packed.len() - packed.len()..job.packed.len())
            }
        };
        job.frames.push((info, state));
        job.bytes += packed.len();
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
                FrameState::Packed(_) => unreachable!("the job has run"),
            }
        }
        job.bytes = 0;
        [&mut job.packed, &mut job.encoded, &mut job.kept].into_iter().for_each(Vec::clear);
        self.spare.push(job);
        Ok(())
    }
}

fn gone() -> Error {
    Error::new(ErrorKind::Panic, "a pool thread ended early")
}
