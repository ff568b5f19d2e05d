//! Encodes frames in order: on the caller's thread, or on a borrowed pool thread once a task is large.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossbeam::channel::{self, Receiver, Sender};

use super::encoder::FrameEncoder;
use super::{FrameInfo, FrameSink, Purpose, frame_bytes};
use crate::error::{Error, ErrorKind, Result};
use crate::faults::{self, Point};
use crate::memory::try_reserve;
use crate::records::Layout;
use crate::records::payload::MAX_FRAME_BYTES;
use crate::task::Task;

/// A smaller task is over before a thread could help.
const BYTES_BEFORE_HELP: usize = 2 << 20;
const JOB_BYTES: usize = 256 << 10;
const JOB_FRAMES: usize = 512;
/// One is being filled while the others are queued or encoded.
const JOBS: usize = 4;

pub(crate) struct FramePipe {
    encoder: Arc<Mutex<FrameEncoder>>,
    frame: Vec<u8>,
    helper: Option<Helper>,
    bytes_until_help: usize,
}

impl FramePipe {
    /// Reserves the memory to encode frames of ordinary records, a [`super::Framer`]'s included.
    pub fn new(task: &mut Task, layout: Layout, purpose: Purpose) -> Result<Self> {
        let buffers = frame_bytes(layout) + FrameEncoder::max_frame(frame_bytes(layout));
        task.memory.require(
            FrameEncoder::memory(&task.context, layout) + buffers,
            0,
            "encoding",
        )?;
        let encoder = Arc::new(Mutex::new(FrameEncoder::new(&task.context, layout, purpose)?));
        Ok(Self { encoder, frame: Vec::new(), helper: None, bytes_until_help: BYTES_BEFORE_HELP })
    }

    /// Applies to the frames pushed next. The pipe must have been flushed.
    pub fn set_purpose(&mut self, purpose: Purpose) {
        lock(&self.encoder).purpose = purpose;
    }

    /// The most bytes that pushing `packed_bytes` and then flushing can deliver.
    pub fn max_output(&self, packed_bytes: usize) -> usize {
        FrameEncoder::max_frame(packed_bytes)
            + self.helper.as_ref().map_or(0, |_| JOBS * Job::max_output())
    }

    /// Encodes one frame. It reaches `sink` now, or during a later push or flush.
    pub fn push(
        &mut self,
        task: &mut Task,
        mut info: FrameInfo,
        packed: &[u8],
        sink: &mut dyn FrameSink,
    ) -> Result<()> {
        task.canceller.check()?;
        match &mut self.helper {
            Some(helper) if packed.len() <= MAX_FRAME_BYTES => {
                return helper.push(info, packed, sink);
            }
            Some(helper) => helper.flush(sink)?,
            None => self.seek_help(task, packed.len()),
        }
        self.frame.clear();
        try_reserve(&mut self.frame, FrameEncoder::max_frame(packed.len()))?;
        let frame = lock(&self.encoder).encode(&mut info, packed, &mut self.frame)?;
        sink.put(info, &self.frame[frame])
    }

    /// Delivers every frame pushed so far.
    pub fn flush(&mut self, sink: &mut dyn FrameSink) -> Result<()> {
        self.helper.as_mut().map_or(Ok(()), |helper| helper.flush(sink))
    }

    fn seek_help(&mut self, task: &mut Task, pushed: usize) {
        self.bytes_until_help = self.bytes_until_help.saturating_sub(pushed);
        if self.bytes_until_help > 0 || !task.context.pool.has_idle_thread() {
            return;
        }
        self.bytes_until_help = BYTES_BEFORE_HELP;
        let memory = JOBS * (JOB_BYTES + Job::max_output());
        if task.memory.borrow_spare(memory) {
            self.helper = Helper::start(task, Arc::clone(&self.encoder));
            if self.helper.is_none() {
                task.memory.return_spare(memory);
            }
        }
    }
}

fn lock(encoder: &Mutex<FrameEncoder>) -> MutexGuard<'_, FrameEncoder> {
    encoder.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Frames to encode. Each range is in `packed` until the job has run, and then in `encoded`.
#[derive(Default)]
struct Job {
    packed: Vec<u8>,
    encoded: Vec<u8>,
    frames: Vec<(FrameInfo, Range<usize>)>,
}

impl Job {
    fn max_output() -> usize {
        FrameEncoder::max_frame(JOB_BYTES) + JOB_FRAMES * FrameEncoder::max_frame(0)
    }

    fn run(mut self, encoder: &Mutex<FrameEncoder>) -> Result<Self> {
        faults::maybe_panic(Point::Worker);
        let mut encoder = lock(encoder);
        self.encoded.clear();
        for (info, range) in &mut self.frames {
            *range = encoder.encode(info, &self.packed[range.clone()], &mut self.encoded)?;
        }
        self.packed.clear();
        Ok(self)
    }
}

/// A pool thread that runs this pipe's jobs, until the pipe is dropped.
struct Helper {
    jobs: Sender<Job>,
    results: Receiver<Result<Job>>,
    filling: Job,
    spare: Vec<Job>,
    running: usize,
}

impl Helper {
    fn start(task: &Task, encoder: Arc<Mutex<FrameEncoder>>) -> Option<Self> {
        let (jobs, queue) = channel::bounded::<Job>(JOBS);
        let (done, results) = channel::bounded(JOBS);
        let started = task.context.pool.try_start(move || {
            let _ = queue
                .iter()
                .try_for_each(|job| done.send(Error::catch_panic(|| job.run(&encoder))).ok());
        });
        started.then(|| Self {
            jobs,
            results,
            filling: Job::default(),
            spare: Vec::new(),
            running: 0,
        })
    }

    fn push(&mut self, info: FrameInfo, packed: &[u8], sink: &mut dyn FrameSink) -> Result<()> {
        if self.filling.packed.len() + packed.len() > JOB_BYTES
            || self.filling.frames.len() == JOB_FRAMES
        {
            self.submit(sink)?;
        }
        let job = &mut self.filling;
        job.frames.push((info, job.packed.len()..job.packed.len() + packed.len()));
        job.packed.reserve_exact(JOB_BYTES - job.packed.len());
        job.packed.extend_from_slice(packed);
        Ok(())
    }

    fn submit(&mut self, sink: &mut dyn FrameSink) -> Result<()> {
        self.jobs.send(std::mem::take(&mut self.filling)).map_err(|_| gone())?;
        self.running += 1;
        if self.running == JOBS {
            self.collect(sink)?;
        }
        self.filling = self.spare.pop().unwrap_or_default();
        Ok(())
    }

    fn collect(&mut self, sink: &mut dyn FrameSink) -> Result<()> {
        let mut job = self.results.recv().map_err(|_| gone())??;
        self.running -= 1;
        for (info, range) in job.frames.drain(..) {
            sink.put(info, &job.encoded[range])?;
        }
        self.spare.push(job);
        Ok(())
    }

    fn flush(&mut self, sink: &mut dyn FrameSink) -> Result<()> {
        if !self.filling.frames.is_empty() {
            self.submit(sink)?;
        }
        (0..self.running).try_for_each(|_| self.collect(sink))
    }
}

fn gone() -> Error {
    Error::new(ErrorKind::Panic, "a pool thread ended early")
}
