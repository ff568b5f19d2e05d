//! Spark's data, index and checksum files, their commit, leases and sweeping, and the one seam to the disk.

mod checksum;
mod commit_log;
mod dir;
mod disk;
mod holder;
mod indexes;
mod lease;
mod new_file;
mod open_files;
mod output;
mod quota;
mod raw;
mod roots;
mod served;
mod sweep;
mod volume;

pub(crate) use checksum::{ChecksumAlgorithm, SegmentChecksum};
pub(crate) use dir::ShuffleDir;
pub(crate) use disk::ReadFile;
pub(crate) use holder::Holder;
pub(crate) use indexes::Indexes;
pub(crate) use lease::{Lease, LeaseState};
pub(crate) use new_file::{Disk, FileTarget, NewFile};
pub(crate) use output::Committed;
pub(crate) use output::MapFiles;
pub(crate) use quota::Quota;
pub(crate) use roots::{Root, Roots};
pub(crate) use sweep::Sweeper;
use volume::Volume;
