//! Encoded frames kept in memory, in any order of partitions, until a spill or the commit.

use std::ops::Range;
use std::sync::Arc;

use crate::codec::frame::MAX_OVERHEAD;
use crate::error::Result;
use crate::frames::{FrameConsumer, FrameInfo, FrameSource};
use crate::memory::{Recycler, Region};

type Held = (FrameInfo, Range<usize>);

pub(super) struct HeldFrames {
    pages: Region,
    used: usize,
    frames: Vec<Held>,
}

impl HeldFrames {
    /// What a frame costs beyond its records: its envelope, its tag and its place in a list that doubles.
    pub const MOST_PER_FRAME: usize = MAX_OVERHEAD + 1 + 4 * size_of::<Held>();

    pub fn new(recycler: &Arc<Recycler>) -> Self {
        Self { pages: Region::new(recycler), used: 0, frames: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.used
    }

    /// The memory held after taking `more` bytes of frames. The list may double meanwhile.
    pub fn memory_to_grow(&self, more: usize) -> usize {
        self.pages.len_for(self.used + more) + 2 * self.frames.capacity() * size_of::<Held>()
    }

    /// Empties the store as the result is read, keeping its memory.
    pub fn drain(&mut self) -> impl FrameSource {
        self.used = 0;
        self.frames.sort_unstable_by_key(|(info, bytes)| (info.partition, bytes.start));
        Drain { pages: &self.pages, frames: self.frames.drain(..).peekable() }
    }
}

impl FrameConsumer for HeldFrames {
    fn put(&mut self, info: FrameInfo, frame: &[u8]) -> Result<()> {
        let bytes = self.used..self.used + frame.len();
        self.pages.grow(bytes.end)?;
        self.pages[bytes.clone()].copy_from_slice(frame);
        self.used = bytes.end;
        self.frames.push((info, bytes));
        Ok(())
    }
}

struct Drain<'a> {
    pages: &'a [u8],
    frames: std::iter::Peekable<std::vec::Drain<'a, Held>>,
}

impl FrameSource for Drain<'_> {
    fn copy_through(&mut self, partition: u32, consumer: &mut dyn FrameConsumer) -> Result<()> {
        while let Some((info, bytes)) = self.frames.next_if(|(info, _)| info.partition <= partition)
        {
            consumer.put(info, &self.pages[bytes])?;
        }
        Ok(())
    }
}
