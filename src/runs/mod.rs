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
pub(crate) use crate::records::payload::frame_bytes;

/// Where encoded frames go.
pub(crate) trait FrameSink {
    fn put(&mut self, info: FrameInfo, frame: &[u8]) -> Result<()>;
}

/// Frames that were encoded earlier, in partition order.
pub(crate) trait FrameSource {
    /// Passes on the frames that are left, up to and including those of `partition`.
    fn copy_through(&mut self, partition: u32, sink: &mut dyn FrameSink) -> Result<()>;
}

/// Runs `later`, putting each partition's frames from `earlier` ahead of its own. Nothing is decoded.
pub(crate) fn join(
    earlier: &mut dyn FrameSource,
    sink: &mut dyn FrameSink,
    later: impl FnOnce(&mut dyn FrameSink) -> Result<()>,
) -> Result<()> {
    struct Joined<'a>(&'a mut dyn FrameSource, &'a mut dyn FrameSink);

    impl FrameSink for Joined<'_> {
        fn put(&mut self, info: FrameInfo, frame: &[u8]) -> Result<()> {
            self.0.copy_through(info.partition, self.1)?;
            self.1.put(info, frame)
        }
    }

    later(&mut Joined(earlier, sink))?;
    earlier.copy_through(u32::MAX, sink)
}
