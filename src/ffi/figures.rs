//! The figures of a task, or of all of a manager's tasks.

use super::args::slice_mut;
use crate::error::Result;
use crate::metrics::task::{Figure, Figures};

/// Figure: records that the host gave a writer.
pub const CUTDECK_FIGURE_RECORDS_TAKEN: u32 = 0;
/// Figure: the bytes of the keys and values that the host gave a writer.
pub const CUTDECK_FIGURE_BYTES_TAKEN: u32 = 1;
/// Figure: records in the finished output, after any combining.
pub const CUTDECK_FIGURE_RECORDS_WRITTEN: u32 = 2;
/// Figure: the size of the finished data file.
pub const CUTDECK_FIGURE_BYTES_WRITTEN: u32 = 3;
/// Figure: nanoseconds in a writer's calls, spills and commit included. A write that only buffers four records
/// or fewer is not timed.
pub const CUTDECK_FIGURE_WRITE_NANOS: u32 = 4;
/// Figure: nanoseconds in finishing the output and committing it.
pub const CUTDECK_FIGURE_COMMIT_NANOS: u32 = 5;
/// Figure: spills.
pub const CUTDECK_FIGURE_SPILLS: u32 = 6;
/// Figure: the size in memory of what was spilled.
pub const CUTDECK_FIGURE_MEMORY_BYTES_SPILLED: u32 = 7;
/// Figure: the size on disk of what was spilled.
pub const CUTDECK_FIGURE_DISK_BYTES_SPILLED: u32 = 8;
/// Figure: nanoseconds in spilling.
pub const CUTDECK_FIGURE_SPILL_NANOS: u32 = 9;
/// Figure: records decoded from blocks, before any combining.
pub const CUTDECK_FIGURE_RECORDS_READ: u32 = 10;
/// Figure: the bytes of the keys and values that were decoded.
pub const CUTDECK_FIGURE_BYTES_DECODED: u32 = 11;
/// Figure: blocks read from a file system, or fed to a decoder.
pub const CUTDECK_FIGURE_LOCAL_BLOCKS_READ: u32 = 12;
/// Figure: the stored size of the local blocks that were read.
pub const CUTDECK_FIGURE_LOCAL_BYTES_READ: u32 = 13;
/// Figure: nanoseconds in a reader's or decoder's calls.
pub const CUTDECK_FIGURE_READ_NANOS: u32 = 14;
/// Figure: the most memory that the task had reserved. A manager gives the sum over its tasks.
pub const CUTDECK_FIGURE_PEAK_MEMORY: u32 = 15;
/// Figure: blocks read from block servers and object stores, including those inside merged blocks.
pub const CUTDECK_FIGURE_REMOTE_BLOCKS_READ: u32 = 16;
/// Figure: the stored size of the remote blocks that were read.
pub const CUTDECK_FIGURE_REMOTE_BYTES_READ: u32 = 17;
/// Figure: requests for remote blocks.
pub const CUTDECK_FIGURE_REMOTE_REQUESTS: u32 = 18;
/// Figure: nanoseconds from sending a request to the end of its reply, summed over the requests.
pub const CUTDECK_FIGURE_REMOTE_REQUEST_NANOS: u32 = 19;
/// Figure: nanoseconds in a reader's calls spent waiting for a reply.
pub const CUTDECK_FIGURE_FETCH_WAIT_NANOS: u32 = 20;
/// Figure: merged blocks read to their end.
pub const CUTDECK_FIGURE_MERGED_BLOCKS_READ: u32 = 21;
/// Figure: bytes read from merged blocks, including output of map attempts that the driver did not choose.
pub const CUTDECK_FIGURE_MERGED_BYTES_READ: u32 = 22;
/// Figure: merged blocks that could not be used, so that the original blocks were read instead.
pub const CUTDECK_FIGURE_MERGED_FALLBACKS: u32 = 23;
/// Figure: merged blocks that could not be used because they were damaged.
pub const CUTDECK_FIGURE_MERGED_CORRUPTIONS: u32 = 24;
/// Figure: the pieces in which merged blocks arrived.
pub const CUTDECK_FIGURE_MERGED_CHUNKS_READ: u32 = 25;
/// Figure: the part of CUTDECK_FIGURE_REMOTE_REQUEST_NANOS that was for merged blocks.
pub const CUTDECK_FIGURE_MERGED_REQUEST_NANOS: u32 = 26;
/// The number of figures in this header. Later versions append more.
pub const CUTDECK_FIGURE_COUNT: u32 = 27;

const _: () = assert!(CUTDECK_FIGURE_COUNT as usize == Figure::COUNT);

/// Fills the caller's array. Figures that this version lacks are 0.
///
/// # Safety
/// `out` has room for `count` numbers.
pub(super) unsafe fn copy_figures(figures: Figures, out: *mut u64, count: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    let out = unsafe { slice_mut(out, count, "figures") }?;
    out.iter_mut()
        .zip(figures.as_slice().iter().chain(std::iter::repeat(&0)))
        .for_each(|(to, from)| *to = *from);
    Ok(())
}
