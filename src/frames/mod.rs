//! Frames in partition order. Every writer and the sorting reader encode and spill through here.

mod encoder;
mod framer;
mod helper;
mod pipe;
mod spill;

pub(crate) use framer::Framer;
pub(crate) use pipe::FramePipe;
pub(crate) use spill::{Appender, Run, RunReader, Spills};

use crate::error::Result;
pub(crate) use crate::layout::rows::frame_bytes;
pub(crate) use crate::layout::{
    Digest, DigestKind, FrameConsumer, FrameInfo, Purpose, RecordStore,
};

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
