//! One input of a merge: a run on disk, or the last records, which never left memory.

use super::buffer::Sorted;
use crate::codec::frame::{Content, Envelope};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::memory::prefetch_record;
use crate::records::payload::PayloadDecoder;
use crate::records::{BatchBuf, Layout, Order, Record};
use crate::runs::{Run, RunReader, frame_bytes};
use crate::task::Canceller;

const READ_BUFFER: usize = 64 << 10;
/// Prefixes are computed this many at a time, so that the merge does not wait for each.
const WINDOW: usize = 64;

pub(super) enum Source {
    Disk(RunReader),
    Memory(Box<Sorted>),
}

impl Source {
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
    pub source: Source,
    frame: BatchBuf,
    frame_bytes: usize,
    /// The current record's place in the frame, plus one.
    taken: usize,
    prefixes: [u64; WINDOW],
    pub partition: u32,
}

impl Cursor {
    /// Its memory, besides that for large records.
    pub fn memory(layout: Layout) -> usize {
        size_of::<Self>() + READ_BUFFER + 2 * frame_bytes(layout)
    }

    /// It starts before the first record.
    pub fn new(source: Source, layout: Layout) -> Self {
        let (frame, frame_bytes) = (BatchBuf::new(layout), frame_bytes(layout));
        Self { source, frame, frame_bytes, taken: 0, prefixes: [0; WINDOW], partition: 0 }
    }

    #[inline(always)]
    pub fn record(&self) -> Record<'_> {
        let frame = self.frame.view();
        (frame.keys.get(self.taken - 1), frame.values.get(self.taken - 1))
    }

    /// Moves to the next record, if there is one, and gives its prefix.
    #[inline(always)]
    pub fn step(&mut self, order: &Order, reader: &mut FrameReader) -> Result<Option<u64>> {
        if (self.taken.is_multiple_of(WINDOW) || self.taken == self.frame.count)
            && !self.refill(order, reader)?
        {
            return Ok(None);
        }
        self.taken += 1;
        Ok(Some(self.prefixes[(self.taken - 1) % WINDOW]))
    }

    #[inline(never)]
    fn refill(&mut self, order: &Order, reader: &mut FrameReader) -> Result<bool> {
        if self.taken == self.frame.count {
            self.frame.clear();
            self.taken = 0;
            self.read_frame(reader)?;
        }
        let rest = self.frame.view().slice(self.taken..self.frame.count);
        for (prefix, record) in self.prefixes.iter_mut().zip(rest.iter()) {
            *prefix = order.prefix(record);
            // With many runs, a frame leaves the cache between its decoding and its turn.
            prefetch_record(record.1, 0, record.1.len());
        }
        Ok(rest.count > 0)
    }

    /// Leaves the frame empty at the end.
    fn read_frame(&mut self, reader: &mut FrameReader) -> Result<()> {
        let FrameReader { context, decoder, canceller, scratch } = reader;
        canceller.check()?;
        let (frame, partition) = (&mut self.frame, &mut self.partition);
        match &mut self.source {
            Source::Disk(run) => run
                .next(scratch, |info, bytes| {
                    let envelope =
                        Envelope::parse(bytes)?.filter(|parsed| parsed.len == bytes.len());
                    let Some(envelope @ Envelope { content: Content::Records { count, .. }, .. }) =
                        envelope
                    else {
                        return Err(Error::corrupt("a spilled frame is damaged"));
                    };
                    *partition = info.partition;
                    decoder.decode(
                        envelope.open(bytes, context.cipher.as_deref())?,
                        count,
                        frame,
                    )?;
                    decoder.end_segment();
                    Ok(())
                })
                .map(drop),
            Source::Memory(sorted) => {
                while let Some((own, (key, value))) = sorted.peek()
                    && (frame.count == 0
                        || own == *partition
                            && frame.count < WINDOW
                            && frame.bytes() + key.len() + value.len() <= self.frame_bytes)
                {
                    *partition = own;
                    frame.push(key, value)?;
                    sorted.skip();
                }
                Ok(())
            }
        }
    }
}
