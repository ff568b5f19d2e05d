//! A reorder buffer: holds the segments of merged blocks, still encoded, until their turn comes in map order.

use std::ops::Range;

use crate::error::Result;
use crate::store::{Disk, FileTarget, NewFile};

/// The latest segments stay in memory, so a small read needs no file and a large one writes in large pieces.
pub(super) const BUFFER_BYTES: usize = 256 << 10;

pub(super) struct Stash {
    disk: Disk,
    target: FileTarget,
    file: Option<NewFile>,
    /// The bytes in the file. Those in the buffer follow them.
    written: u64,
    buffer: Vec<u8>,
}

impl Stash {
    pub fn new((disk, target): (Disk, FileTarget)) -> Self {
        Self { disk, target, file: None, written: 0, buffer: Vec::with_capacity(BUFFER_BYTES) }
    }

    /// Returns where `segment` is. After a failure it must be given no more, but what it has stays readable.
    pub fn put(&mut self, segment: &[u8]) -> Result<Range<u64>> {
        let start = self.written + self.buffer.len() as u64;
        let end = start + segment.len() as u64;
        if self.buffer.len() + segment.len() <= BUFFER_BYTES {
            self.buffer.extend_from_slice(segment);
            return Ok(start..end);
        }
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(self.disk.create(&self.target)?),
        };
        file.append(&self.buffer)?;
        file.append(segment)?;
        self.buffer.clear();
        self.written = end;
        Ok(start..end)
    }

    /// Fills `room` from `offset`, within one segment.
    pub fn read_at(&self, offset: u64, room: &mut [u8]) -> Result<()> {
        if let Some(file) = self.file.as_ref().filter(|_| offset < self.written) {
            return file.reader().read_at(offset, room);
        }
        room.copy_from_slice(&self.buffer[(offset - self.written) as usize..][..room.len()]);
        Ok(())
    }
}
