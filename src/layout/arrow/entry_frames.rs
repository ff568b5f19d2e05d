//! Puts frames of entries ahead of the rows that name them, as the data file is written.

use super::shared::{Interner, Sent};
use crate::codec::frame::{FrameWriter, Version};
use crate::error::Result;
use crate::layout::rows::{MAX_FRAME_BYTES, PayloadEncoder};
use crate::layout::{FrameConsumer, FrameInfo};
use crate::model::Layout;
use crate::task::Task;

/// Passes frames of rows on to `file`. Before each, it puts the entries that the segment still lacks.
pub(super) struct WithEntries<'a> {
    file: &'a mut dyn FrameConsumer,
    interner: &'a Interner,
    framer: EntryFramer,
    /// The frames that start every segment. They are encoded once.
    common: Vec<u8>,
    partition: Option<u32>,
    sent: Sent,
}

impl<'a> WithEntries<'a> {
    pub fn new(
        task: &Task,
        interner: &'a Interner,
        file: &'a mut dyn FrameConsumer,
    ) -> Result<Self> {
        let context = &task.context;
        let mut framer = EntryFramer {
            payload: PayloadEncoder::new(Layout::KEYS, context.codec, context.zstd_level),
            writer: FrameWriter::new(context.cipher.as_ref())?,
            piece: Vec::new(),
            frames: Vec::new(),
        };
        interner.write_common(&mut |bytes| framer.push(bytes))?;
        let common = framer.finish()?;
        Ok(Self { file, interner, framer, common, partition: None, sent: Sent::default() })
    }
}

impl FrameConsumer for WithEntries<'_> {
    fn put(&mut self, info: FrameInfo, frame: &[u8]) -> Result<()> {
        let Self { file, interner, framer, common, partition, sent } = self;
        let no_rows = FrameInfo::new(info.partition, 0);
        if partition.replace(info.partition) != Some(info.partition) {
            *sent = Sent::default();
            file.put(no_rows, common)?;
        }
        interner.write_unsent(info.partition, sent, &mut |bytes| framer.push(bytes))?;
        file.put(no_rows, &framer.finish()?)?;
        file.put(info, frame)
    }
}

/// Cuts the bytes of entries into frames.
struct EntryFramer {
    payload: PayloadEncoder,
    writer: FrameWriter,
    piece: Vec<u8>,
    frames: Vec<u8>,
}

impl EntryFramer {
    fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(fits) = bytes.split_off(..MAX_FRAME_BYTES - self.piece.len()) {
            self.piece.extend_from_slice(fits);
            self.seal()?;
        }
        self.piece.extend_from_slice(bytes);
        Ok(())
    }

    fn seal(&mut self) -> Result<()> {
        let Self { payload, writer, piece, frames } = self;
        let end = frames.len();
        let start = writer
            .write(0, 0, frames, |out| payload.encode_entries(piece, out).map(|()| Version::V1))?;
        frames.drain(end..start);
        piece.clear();
        Ok(())
    }

    /// The frames of all that was pushed since the last call.
    fn finish(&mut self) -> Result<Vec<u8>> {
        if !self.piece.is_empty() {
            self.seal()?;
        }
        Ok(std::mem::take(&mut self.frames))
    }
}
