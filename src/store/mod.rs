//! Spark's data, index and checksum files, their commit and sweeping, and the one seam to the disk.

mod checksum;
mod commit_log;
mod dir;
mod disk;
mod indexes;
mod new_file;
mod output;
mod raw;
#[cfg(feature = "net")]
mod served;
mod sweep;
mod volume;

pub(crate) use checksum::{ChecksumAlgorithm, SegmentChecksum};
pub(crate) use dir::ShuffleDir;
pub(crate) use disk::ReadFile;
pub(crate) use indexes::Indexes;
pub(crate) use new_file::{Disk, NewFile, Place, Quota};
pub(crate) use output::Committed;
#[cfg(feature = "net")]
pub(crate) use output::MapFiles;
pub(crate) use sweep::Sweeper;
pub(crate) use volume::Volume;
