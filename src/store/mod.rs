//! Spark's data, index and checksum files, their commit, and the one seam to the disk.

mod checksum;
mod disk;
mod mapped;
mod output;
#[cfg(feature = "net")]
mod served;

pub(crate) use checksum::{ChecksumAlgorithm, SegmentChecksum};
pub(crate) use disk::{Disk, NewFile, Quota, ReadFile};
#[cfg(feature = "net")]
pub(crate) use output::MapFiles;
pub(crate) use output::{Committed, ShuffleDir};
