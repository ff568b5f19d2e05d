//! What describes a frame on its way from a writer's buffers to a file.

use bytemuck::{Pod, Zeroable};

use crate::error::Result;

/// The records of one frame, before they are encoded.
#[derive(Clone, Copy)]
pub(crate) struct RawFrame<'a> {
    pub partition: u32,
    pub count: usize,
    pub bytes: &'a [u8],
    pub arrangement: Arrangement,
}

/// How the bytes of a [`RawFrame`] hold its records.
#[derive(Clone, Copy)]
pub(crate) enum Arrangement {
    /// One after another, each after its lengths.
    Packed,
    /// Column by column, with `room` for that many rows in each column.
    RowGroup { room: usize },
}

impl<'a> RawFrame<'a> {
    pub fn packed(partition: u32, count: usize, bytes: &'a [u8]) -> Self {
        Self { partition, count, bytes, arrangement: Arrangement::Packed }
    }
}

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

/// Where encoded frames go.
pub(crate) trait FrameConsumer {
    fn put(&mut self, info: FrameInfo, frame: &[u8]) -> Result<()>;
}
