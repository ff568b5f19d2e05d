//! Runs: frames in partition order. Every writer and the sorting reader encode and spill through here.

mod encoder;
mod framer;
mod helper;
mod pipe;
mod spill;

pub(crate) use encoder::{Digest, DigestKind, FrameInfo, Purpose};
pub(crate) use framer::Framer;
pub(crate) use pipe::FramePipe;
pub(crate) use spill::{Appender, Run, RunReader, Spills};

use crate::error::Result;
pub(crate) use crate::layout::rows::frame_bytes;
use crate::memory::LargeRecords;
use crate::model::Batch;
use crate::task::Task;

/// Buffers a task's records, and spills them as runs when memory is short.
pub(crate) trait RecordStore {
    /// Returns how many records it took: all, unless the host must first grant memory.
    fn insert(&mut self, task: &mut Task, batch: Batch<'_>, ids: &[u32]) -> Result<usize>;

    /// Spills everything, and drops the buffers.
    fn release(&mut self, task: &mut Task) -> Result<()>;

    fn large_records(&mut self) -> &mut LargeRecords;

    /// Reserves memory for the next records, of up to `size` bytes, spilling first if its buffers are
    /// in the way. The inner error is a refusal, and the store goes on.
    #[inline(always)]
    fn admit(&mut self, task: &mut Task, size: usize) -> Result<Result<()>> {
        let needed = self.large_records().shortfall(size);
        if needed > 0 && !task.memory.fits_beside_buffers(needed) {
            self.release(task)?;
        }
        Ok(self.large_records().admit(&mut task.memory, size))
    }
}

/// Where encoded frames go.
pub(crate) trait FrameConsumer {
    fn put(&mut self, info: FrameInfo, frame: &[u8]) -> Result<()>;
}

/// Frames that were encoded earlier, in partition order.
pub(crate) trait FrameSource {
    /// Passes on the frames that are left, up to and including those of `partition`.
    fn copy_through(&mut self, partition: u32, consumer: &mut dyn FrameConsumer) -> Result<()>;
}

/// Runs `later`, putting each partition's frames from `earlier` ahead of its own. Nothing is decoded.
pub(crate) fn join(
    earlier: &mut dyn FrameSource,
    consumer: &mut dyn FrameConsumer,
    later: impl FnOnce(&mut dyn FrameConsumer) -> Result<()>,
) -> Result<()> {
    struct Joined<'a>(&'a mut dyn FrameSource, &'a mut dyn FrameConsumer);

    impl FrameConsumer for Joined<'_> {
        fn put(&mut self, info: FrameInfo, frame: &[u8]) -> Result<()> {
            self.0.copy_through(info.partition, self.1)?;
            self.1.put(info, frame)
        }
    }

    later(&mut Joined(earlier, consumer))?;
    earlier.copy_through(u32::MAX, consumer)
}
