//! Turns packed records into a frame's payload, and a payload back into a batch.

use super::packed::Packing;
use super::{BatchBuf, Layout};
use crate::codec::Codec;
use crate::error::Result;

/// The most packed bytes in a frame, unless it holds a single record.
pub(crate) const MAX_FRAME_BYTES: usize = 128 << 10;

/// Which of the encoder's shared state (such as a symbol table) a segment already holds.
/// A writer keeps one for each segment that it is filling. The default is always safe.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SegmentState(u32);

/// Encodes the frames of one task.
pub(crate) struct PayloadEncoder {}

impl PayloadEncoder {
    pub fn new(_layout: Layout, _codec: Codec, _zstd_level: i32) -> Self {
        Self {}
    }

    /// The most memory that an encoder holds, whatever it is given.
    pub fn memory(_layout: Layout, _codec: Codec, _zstd_level: i32) -> usize {
        0
    }

    /// The most bytes that `encode` appends for `packed_bytes` of input.
    pub fn max_payload(packed_bytes: usize) -> usize {
        packed_bytes
    }

    /// Appends the payload for `count` packed records (at least one) to `out`.
    pub fn encode(
        &mut self,
        packed: &[u8],
        _count: usize,
        _segment: &mut SegmentState,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        out.extend_from_slice(packed);
        Ok(())
    }
}

/// Decodes payloads of any codec: each names its own.
pub(crate) struct PayloadDecoder {
    layout: Layout,
}

impl PayloadDecoder {
    pub fn new(layout: Layout) -> Self {
        Self { layout }
    }

    /// The most memory that a decoder holds, whatever it is given.
    pub fn memory(_layout: Layout) -> usize {
        0
    }

    /// Appends the payload's `count` records to `out`. After an error, `out` holds junk.
    pub fn decode(&mut self, payload: &[u8], _count: usize, out: &mut BatchBuf) -> Result<()> {
        Packing::new(self.layout).records(payload).for_each(|(key, value)| out.push(key, value));
        Ok(())
    }

    /// Forgets the state that the finished segment's frames shared.
    pub fn end_segment(&mut self) {}
}
