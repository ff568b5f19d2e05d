//! The layouts of bytes and of rows, as a task sees them.

use rapidhash::v3::{DEFAULT_RAPID_SECRETS, rapidhash_v3_nano_inline};
use twox_hash::XxHash64;

use super::{PayloadEncoder, RowBuckets, SegmentState, frame_bytes, large_bucket_bytes};
use crate::codec::Codec;
use crate::codec::frame::FrameWriter;
use crate::error::Result;
use crate::layout::{Buckets, Digest, DigestKind, Encoder, Purpose, RawFrame, TaskLayout};
use crate::memory::prefetch;
use crate::model::Layout;
use crate::model::packed::Packing;
use crate::task::Task;

pub(crate) struct RowLayout(pub Layout);

impl TaskLayout for RowLayout {
    fn records(&self) -> Layout {
        self.0
    }

    fn encoder(&self, task: &Task) -> Box<dyn Encoder> {
        Box::new(PayloadEncoder::new(self.0, task.context.codec, task.context.zstd_level))
    }

    fn encoder_memory(&self, task: &Task) -> usize {
        PayloadEncoder::memory(self.0, task.context.codec, task.context.zstd_level)
    }

    fn bucket_bytes(&self, task: &Task, partitions: u32) -> usize {
        // zstd finds repeats only within a frame. But a long frame of records with fixed widths,
        // which may be tiny, could hold more of them than the format allows.
        let large = task.context.codec == Codec::ColumnarZstd && Packing::new(self.0).header() > 0;
        frame_bytes(self.0).max(if large { large_bucket_bytes(task, partitions) } else { 0 })
    }

    fn buckets(
        &self,
        task: &Task,
        partitions: u32,
        capacity: usize,
        _record_bytes: usize,
    ) -> Result<Box<dyn Buckets>> {
        Ok(Box::new(RowBuckets::new(task, self.0, partitions, capacity)?))
    }
}

impl Encoder for PayloadEncoder {
    fn encode(
        &mut self,
        RawFrame { bytes, count, .. }: RawFrame<'_>,
        purpose: Purpose,
        segment: &mut SegmentState,
        writer: &mut FrameWriter,
        out: &mut Vec<u8>,
    ) -> Result<(Digest, usize)> {
        let digest = match purpose {
            Purpose::Output(Some(kind)) => digest(kind, Packing::new(self.layout), bytes),
            _ => Digest::default(),
        };
        let payload = |out: &mut Vec<u8>| {
            PayloadEncoder::encode(self, bytes, count, segment, out).map(|()| segment.version())
        };
        Ok((digest, writer.write(count, bytes.len(), out, payload)?))
    }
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
