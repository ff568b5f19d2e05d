//! Packed records in, one sealed frame and its digest out.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rapidhash::v3::{DEFAULT_RAPID_SECRETS, rapidhash_v3_nano_inline};
use twox_hash::XxHash64;

use crate::codec::frame::{FrameWriter, MAX_OVERHEAD};
use crate::error::Result;
#[cfg(feature = "arrow")]
use crate::layout::arrow::{RowGroupEncoder, Shape, Usage};
use crate::layout::rows::{PayloadEncoder, SegmentState};
use crate::memory::prefetch;
use crate::model::Layout;
use crate::model::packed::Packing;
use crate::task::Task;

/// How many partitions' shared codec state is remembered. Forgetting only costs bytes.
const REMEMBERED_SEGMENTS: usize = 4096;

/// Which hash goes into a map's digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DigestKind {
    /// The quickest, for cutdeck's own tracker.
    Native,
    /// XXH64 of each value, which makes the digest Spark's row checksum.
    Spark,
}

/// The hashes of a set of records, in no order.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Digest {
    xor: u64,
    sum: u64,
}

impl Digest {
    #[inline(always)]
    pub fn of_hash(hash: u64) -> Self {
        Self { xor: hash, sum: hash }
    }

    #[inline(always)]
    pub fn join(self, other: Self) -> Self {
        Self { xor: self.xor ^ other.xor, sum: self.sum.wrapping_add(other.sum) }
    }

    pub fn value(self) -> u64 {
        self.xor ^ self.sum.rotate_left(27)
    }
}

/// What travels beside a frame until it reaches the data file.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct FrameInfo {
    pub partition: u32,
    pub records: u32,
    pub digest: Digest,
}

impl FrameInfo {
    pub fn new(partition: u32, records: usize) -> Self {
        Self { partition, records: records as u32, digest: Digest::default() }
    }
}

/// What frames are for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    /// The data file, perhaps by way of a spill. A partition's frames may share codec state.
    Output(Option<DigestKind>),
    /// A merge by key, which decodes each frame on its own.
    Merge,
}

pub(super) struct FrameEncoder {
    pub purpose: Purpose,
    packing: Packing,
    payload: PayloadEncoder,
    frames: FrameWriter,
    segments: Vec<(u32, SegmentState)>,
    #[cfg(feature = "arrow")]
    blocks: Option<RowGroupEncoder>,
    #[cfg(feature = "arrow")]
    entry_usage: Option<std::sync::Arc<Usage>>,
}

impl FrameEncoder {
    pub fn new(task: &Task, layout: Layout, purpose: Purpose) -> Result<Self> {
        let context = &task.context;
        Ok(Self {
            purpose,
            packing: Packing::new(layout),
            payload: PayloadEncoder::new(layout, context.codec, context.zstd_level),
            frames: FrameWriter::new(context.cipher.as_ref())?,
            segments: Vec::new(),
            #[cfg(feature = "arrow")]
            blocks: arrow_shape(task, layout).cloned().map(RowGroupEncoder::new),
            #[cfg(feature = "arrow")]
            entry_usage: task.entry_usage.clone(),
        })
    }

    pub fn memory(task: &Task, layout: Layout) -> usize {
        let memory = PayloadEncoder::memory(layout, task.context.codec, task.context.zstd_level)
            + REMEMBERED_SEGMENTS * size_of::<(u32, SegmentState)>();
        #[cfg(feature = "arrow")]
        if let Some(shape) = arrow_shape(task, layout) {
            return memory + RowGroupEncoder::memory(shape, super::frame_bytes(layout));
        }
        memory
    }

    /// The most bytes that `encode` appends.
    pub fn max_frame(packed_bytes: usize) -> usize {
        PayloadEncoder::max_payload(packed_bytes) + MAX_OVERHEAD
    }

    /// Appends a frame to `out`, sets the digest in `info`, and returns where the frame lies.
    pub fn encode(
        &mut self,
        info: &mut FrameInfo,
        packed: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Range<usize>> {
        let mut alone = SegmentState::default();
        let segment = match self.purpose {
            Purpose::Merge => &mut alone,
            Purpose::Output(_) => {
                let slot = info.partition as usize % REMEMBERED_SEGMENTS;
                if self.segments.len() <= slot {
                    self.segments.resize(slot + 1, Default::default());
                }
                if self.segments[slot].0 != info.partition {
                    self.segments[slot] = (info.partition, SegmentState::default());
                }
                &mut self.segments[slot].1
            }
        };
        let count = info.records as usize;
        match self.purpose {
            #[cfg(feature = "arrow")]
            Purpose::Output(kind) if let Some(blocks) = &mut self.blocks => {
                let (block, streams, worth) = blocks.load(packed, count);
                if kind.is_some() {
                    let hashes = streams.hashes(block).iter().copied().map(Digest::of_hash);
                    info.digest = hashes.fold(Digest::default(), Digest::join);
                }
                if let Some(usage) = &self.entry_usage {
                    streams.mark_entries(block, info.partition, usage);
                }
                let start = if worth && self.payload.is_columnar() {
                    let write = |encoder: &mut _, sink: &mut _| {
                        streams.encode(block, encoder, segment, sink)
                    };
                    self.frames.write(count, block.packed_bytes(), out, |out| {
                        flagged(block.has_ids(), out, |out| self.payload.encode_streams(out, write))
                    })?
                } else {
                    let (records, has_ids) = blocks.stored_records(packed);
                    self.frames.write(count, records.len(), out, |out| {
                        flagged(has_ids, out, |out| {
                            self.payload.encode(records, count, segment, out)
                        })
                    })?
                };
                return Ok(start..out.len());
            }
            Purpose::Output(Some(kind)) => info.digest = digest(kind, self.packing, packed),
            _ => {}
        }
        let payload = |out: &mut Vec<u8>| self.payload.encode(packed, count, segment, out);
        Ok(self.frames.write(count, packed.len(), out, payload)?..out.len())
    }
}

/// Has `encode` append a payload of Arrow rows, and marks it if they have ids.
#[cfg(feature = "arrow")]
fn flagged(
    has_ids: bool,
    out: &mut Vec<u8>,
    encode: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let first = out.len();
    encode(out).map(|()| out[first] |= if has_ids { crate::layout::rows::HAS_IDS } else { 0 })
}

#[cfg(feature = "arrow")]
fn arrow_shape(task: &Task, layout: Layout) -> Option<&std::sync::Arc<Shape>> {
    task.shape.as_ref().filter(|_| matches!(layout, Layout::Arrow { .. }))
}

fn digest(kind: DigestKind, packing: Packing, mut packed: &[u8]) -> Digest {
    let mut digest = Digest::default();
    while !packed.is_empty() {
        // The first pass over a frame, which has left the cache since it was filled.
        prefetch(packed, 1024);
        let record;
        (record, packed) = packed.split_at(packing.size(packed));
        digest = digest.join(Digest::of_hash(match kind {
            DigestKind::Native => {
                rapidhash_v3_nano_inline::<false, false>(record, &DEFAULT_RAPID_SECRETS)
            }
            DigestKind::Spark => XxHash64::oneshot(0, packing.unpack(record).1),
        }));
    }
    digest
}
