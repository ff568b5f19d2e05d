//! Raw records in, one sealed frame out.

use std::ops::Range;

use crate::codec::frame::{FrameWriter, MAX_OVERHEAD};
use crate::error::Result;
use crate::layout::rows::{PayloadEncoder, SegmentState};
use crate::layout::{Encoder, FrameInfo, Purpose, RawFrame, TaskLayout};
use crate::task::Task;

/// How many partitions' shared codec state is remembered. Forgetting only costs bytes.
const REMEMBERED_SEGMENTS: usize = 4096;

pub(super) struct FrameEncoder {
    pub purpose: Purpose,
    /// Whether the task has had too few records so far to repay learning a template.
    pub small_task: bool,
    /// Whether any segment has asked for longer frames.
    pub wants_long_frames: bool,
    encoder: Box<dyn Encoder>,
    writer: FrameWriter,
    segments: Vec<(u32, SegmentState)>,
}

impl FrameEncoder {
    pub fn new(task: &Task, layout: &dyn TaskLayout, purpose: Purpose) -> Result<Self> {
        let writer = FrameWriter::new(task.context.cipher.as_ref())?;
        let (encoder, segments) = (layout.encoder(task), Vec::new());
        Ok(Self { purpose, small_task: false, wants_long_frames: false, encoder, writer, segments })
    }

    pub fn memory(task: &Task, layout: &dyn TaskLayout) -> usize {
        layout.encoder_memory(task) + REMEMBERED_SEGMENTS * size_of::<(u32, SegmentState)>()
    }

    /// The most bytes that `encode` appends.
    pub fn max_frame(raw_bytes: usize) -> usize {
        PayloadEncoder::max_payload(raw_bytes) + MAX_OVERHEAD
    }

    /// Appends a frame to `out`, and returns where it lies.
    pub fn encode(
        &mut self,
        raw: RawFrame<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(FrameInfo, Range<usize>)> {
        let mut alone = SegmentState::default();
        let segment = match self.purpose {
            Purpose::Merge => &mut alone,
            Purpose::Output(_) => {
                let slot = raw.partition as usize % REMEMBERED_SEGMENTS;
                if self.segments.len() <= slot {
                    self.segments.resize(slot + 1, Default::default());
                }
                if self.segments[slot].0 != raw.partition {
                    self.segments[slot] = (raw.partition, SegmentState::default());
                }
                &mut self.segments[slot].1
            }
        };
        segment.small_task = self.small_task;
        let (digest, start) =
            self.encoder.encode(raw, self.purpose, segment, &mut self.writer, out)?;
        self.wants_long_frames |= segment.wants_long_frames();
        Ok((FrameInfo { digest, ..FrameInfo::new(raw.partition, raw.count) }, start..out.len()))
    }
}
