//! Encodes frames in order. Once a task is large, a borrowed pool thread takes most of them.

use std::sync::Arc;

use super::encoder::FrameEncoder;
use super::helper::Helper;
use super::{FrameConsumer, Purpose, frame_bytes};
use crate::codec::Codec;
use crate::error::Result;
use crate::layout::rows::MAX_FRAME_BYTES;
use crate::layout::{RawFrame, TaskLayout};
use crate::memory::try_reserve;
use crate::metrics::task::Figure;
use crate::task::Task;

/// A smaller task is over before a thread could help.
const BYTES_BEFORE_HELP: usize = 2 << 20;
/// Learning a template takes about as long as encoding half of this.
const BYTES_BEFORE_TEMPLATES: u64 = 1 << 20;

pub(crate) struct FramePipe {
    layout: Arc<dyn TaskLayout>,
    encoder: FrameEncoder,
    frame: Vec<u8>,
    helper: Option<Helper>,
    bytes_until_help: usize,
    pushed_bytes: u64,
    large_frames: bool,
}

impl FramePipe {
    /// Reserves the memory to encode frames of ordinary records, including the buffer of a [`super::Framer`].
    pub fn new(task: &mut Task, layout: Arc<dyn TaskLayout>, purpose: Purpose) -> Result<Self> {
        let raw_bytes = frame_bytes(layout.records()).max(layout.bucket_bytes(task, 1));
        let buffers = raw_bytes + FrameEncoder::max_frame(raw_bytes);
        task.memory.require(FrameEncoder::memory(task, &*layout) + buffers, 0, "encoding")?;
        let encoder = FrameEncoder::new(task, &*layout, purpose)?;
        Ok(Self {
            layout,
            encoder,
            frame: Vec::new(),
            helper: None,
            bytes_until_help: BYTES_BEFORE_HELP,
            pushed_bytes: 0,
            large_frames: false,
        })
    }

    /// Applies to the frames pushed next. The pipe must have been flushed.
    pub fn set_purpose(&mut self, purpose: Purpose) {
        self.encoder.purpose = purpose;
        self.helper.as_ref().inspect(|helper| helper.encoder().purpose = purpose);
    }

    /// The most bytes that pushing `packed_bytes` and then flushing can deliver.
    pub fn max_output(&self, packed_bytes: usize) -> usize {
        FrameEncoder::max_frame(packed_bytes)
            + self.helper.as_ref().map_or(0, |_| Helper::max_output())
    }

    /// Whether the text so far would gain much from longer frames.
    pub fn wants_long_frames(&self) -> bool {
        self.encoder.wants_long_frames
    }

    /// Reserves the memory to encode frames of up to [`MAX_FRAME_BYTES`], if it is plentiful.
    pub fn reserve_for_large_frames(&mut self, task: &mut Task) -> bool {
        self.large_frames =
            self.large_frames || task.memory.require_if_plentiful(2 * MAX_FRAME_BYTES);
        self.large_frames
    }

    /// Encodes one frame. It reaches `consumer` now, or during a later push or flush.
    pub fn push(
        &mut self,
        task: &mut Task,
        raw: RawFrame<'_>,
        consumer: &mut dyn FrameConsumer,
    ) -> Result<()> {
        task.canceller.check()?;
        let known_bytes = self.pushed_bytes.max(task.figures[Figure::BytesTaken]);
        self.pushed_bytes += raw.bytes.len() as u64;
        // `columnar-zstd` is chosen for its size, so it learns at any price.
        self.encoder.small_task =
            known_bytes < BYTES_BEFORE_TEMPLATES && task.context.codec == Codec::Columnar;
        if self.helper.is_none() {
            self.try_offload(task, raw.bytes.len())?;
        }
        let mut borrowed;
        let mut encoder = &mut self.encoder;
        if let Some(helper) = &mut self.helper {
            let kept = helper.is_callers_turn(encoder.purpose, raw.partition);
            if raw.bytes.len() <= MAX_FRAME_BYTES {
                return helper.push(raw, kept.then_some(encoder), consumer);
            }
            helper.flush(consumer)?;
            if !kept {
                borrowed = helper.encoder();
                encoder = &mut borrowed;
            }
        }
        self.frame.clear();
        try_reserve(&mut self.frame, FrameEncoder::max_frame(raw.bytes.len()))?;
        let (info, frame) = encoder.encode(raw, &mut self.frame)?;
        consumer.put(info, &self.frame[frame])
    }

    /// Delivers every frame pushed so far.
    pub fn flush(&mut self, consumer: &mut dyn FrameConsumer) -> Result<()> {
        // A large record's memory is reserved only until it is spilled.
        self.frame.clear();
        self.frame.shrink_to(FrameEncoder::max_frame(MAX_FRAME_BYTES));
        self.helper.as_mut().map_or(Ok(()), |helper| helper.flush(consumer))
    }

    /// Gives the pool thread back, with its memory. The pipe must have been flushed.
    pub fn drop_helper(&mut self, task: &mut Task) -> Result<()> {
        if self.helper.take().is_some() {
            task.memory.lower_floor(self.helper_memory(task));
            // The helper has replaced tables and templates that this encoder would still refer to.
            self.encoder = FrameEncoder::new(task, &*self.layout, self.encoder.purpose)?;
        }
        Ok(())
    }

    fn helper_memory(&self, task: &Task) -> usize {
        Helper::memory() + FrameEncoder::memory(task, &*self.layout)
    }

    fn try_offload(&mut self, task: &mut Task, pushed: usize) -> Result<()> {
        self.bytes_until_help = self.bytes_until_help.saturating_sub(pushed);
        if self.bytes_until_help > 0 || !task.context.pool.has_idle_thread() {
            return Ok(());
        }
        self.bytes_until_help = BYTES_BEFORE_HELP;
        let memory = self.helper_memory(task);
        if task.memory.require_if_plentiful(memory) {
            self.helper =
                Helper::start(task, FrameEncoder::new(task, &*self.layout, self.encoder.purpose)?);
            if self.helper.is_none() {
                task.memory.lower_floor(memory);
            }
        }
        Ok(())
    }
}
