//! One input of a merge: a run on disk, or the last records, which never left memory.

use std::ops::Range;

use super::SortPlan;
use super::arena::INDEX_BYTES;
use super::buffer::Sorted;
use super::sorted_slice::SortedSlice;
use crate::codec::frame::{Content, Envelope};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::frames::{Run, RunReader, frame_bytes};
use crate::layout::rows::PayloadDecoder;
use crate::model::{BatchBuf, Layout, Record};
use crate::task::Canceller;

/// The size of a run's read buffer. It saves system calls for small frames; larger ones are read one by one.
const READ_BUFFER: usize = 8 << 10;
/// The most records that a cursor offers to one window of the merge.
const MOST_OFFERED: usize = 1024;

pub(super) enum RunInput {
    Disk(RunReader),
    Memory(Box<Sorted>),
}

impl RunInput {
    pub fn open(run: Run) -> Result<Self> {
        RunReader::new(run, READ_BUFFER).map(Self::Disk)
    }
}

/// What all of a merge's cursors need to read a frame.
pub(super) struct FrameReader {
    pub context: std::sync::Arc<Context>,
    pub decoder: PayloadDecoder,
    pub canceller: Canceller,
    pub scratch: Vec<u8>,
}

pub(super) struct Cursor {
    pub source: RunInput,
    decoded: BatchBuf,
    /// The partition of each decoded record, if they have any.
    partitions: Option<Vec<u32>>,
    frame_bytes: usize,
    /// How many of the decoded records the merge has taken.
    taken: usize,
    /// How many the last window took.
    pub last_taken: usize,
    source_ended: bool,
}

impl Cursor {
    /// Its memory and that of its part of a window, besides any large record.
    pub fn memory(layout: Layout) -> usize {
        let window = MOST_OFFERED * (INDEX_BYTES + size_of::<u32>());
        size_of::<Self>() + READ_BUFFER + 2 * frame_bytes(layout) + window
    }

    pub fn new(source: RunInput, plan: &SortPlan) -> Self {
        Self {
            source,
            decoded: BatchBuf::new(plan.layout),
            partitions: plan.partitioned.then(Vec::new),
            frame_bytes: frame_bytes(plan.layout),
            taken: 0,
            last_taken: 0,
            source_ended: false,
        }
    }

    #[inline(always)]
    pub fn record(&self, index: usize) -> Record<'_> {
        (self.decoded.keys.get(index), self.decoded.values.get(index))
    }

    #[inline(always)]
    pub fn partition(&self, index: usize) -> u32 {
        self.partitions.as_ref().map_or(0, |partitions| partitions[index])
    }

    /// The records that the next window may take. There are none only at the end of the run.
    pub fn offered(&self) -> Range<usize> {
        self.taken..self.decoded.count.min(self.taken + MOST_OFFERED)
    }

    pub fn take_until(&mut self, end: usize) {
        self.last_taken = end - std::mem::replace(&mut self.taken, end);
    }

    /// Whether records may follow those that it offers.
    pub fn has_more(&self) -> bool {
        !self.source_ended || self.offered().end < self.decoded.count
    }

    fn is_low(&self) -> bool {
        let rest = self.decoded.view().slice(self.taken..self.decoded.count);
        !self.source_ended && rest.count < MOST_OFFERED / 2 && rest.bytes() < self.frame_bytes / 2
    }

    /// Decodes more frames while few records are left, since a cursor that offers few makes every window small.
    pub fn top_up(&mut self, reader: &mut FrameReader) -> Result<()> {
        while self.is_low() {
            let taken = std::mem::take(&mut self.taken);
            self.decoded.remove_first(taken);
            if let Some(partitions) = &mut self.partitions {
                partitions.drain(..taken);
            }
            let before = self.decoded.count;
            self.read_frame(reader)?;
            self.source_ended = self.decoded.count == before;
        }
        Ok(())
    }

    /// Appends some records, if any are left.
    fn read_frame(&mut self, reader: &mut FrameReader) -> Result<()> {
        let FrameReader { context, decoder, canceller, scratch } = reader;
        canceller.check()?;
        let Self { decoded, partitions, .. } = self;
        match &mut self.source {
            RunInput::Disk(run) => run
                .next(scratch, |info, bytes| {
                    let envelope =
                        Envelope::parse(bytes)?.filter(|parsed| parsed.len == bytes.len());
                    let Some(envelope @ Envelope { content: Content::Records { count, .. }, .. }) =
                        envelope
                    else {
                        return Err(Error::corrupt("a spilled frame is damaged"));
                    };
                    decoder.decode(
                        envelope.open(bytes, context.cipher.as_deref())?,
                        count,
                        decoded,
                    )?;
                    decoder.end_segment();
                    partitions.iter_mut().for_each(|all| all.resize(decoded.count, info.partition));
                    Ok(())
                })
                .map(drop),
            RunInput::Memory(sorted) => {
                let Sorted { buffer, position } = &mut **sorted;
                while *position < buffer.len()
                    && decoded.count < MOST_OFFERED
                    && decoded.bytes() < self.frame_bytes
                {
                    let mut slice = SortedSlice::new();
                    buffer.gather(position, &mut slice);
                    decoded.extend(slice.records())?;
                    partitions.iter_mut().for_each(|all| all.extend(slice.partitions()));
                }
                Ok(())
            }
        }
    }
}
