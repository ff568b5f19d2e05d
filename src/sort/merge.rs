//! The k-way merge of sorted runs, which joins the combined values of equal keys.

use std::sync::Arc;

use super::SortPlan;
use crate::codec::frame::{Content, Envelope};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::records::payload::PayloadDecoder;
use crate::records::{BatchBuf, Layout, Order, Record};
use crate::runs::{Run, RunReader, frame_bytes};
use crate::task::{Canceller, Task};

const READ_BUFFER: usize = 64 << 10;

/// The memory for each run in a merge, besides that for large records.
pub(super) fn cursor_memory(layout: Layout) -> usize {
    READ_BUFFER + 2 * frame_bytes(layout)
}

/// A run, and its frame that is being merged.
struct Cursor {
    reader: RunReader,
    frame: BatchBuf,
    position: usize,
    partition: u32,
}

impl Cursor {
    #[inline(always)]
    fn record(&self) -> Record<'_> {
        let frame = self.frame.view();
        (frame.keys.get(self.position), frame.values.get(self.position))
    }
}

/// A run's place in the heap: its record's partition and prefix, and its number.
#[derive(Clone, Copy)]
struct Head {
    rank: u128,
    run: usize,
}

pub(super) struct Merge {
    cursors: Vec<Cursor>,
    /// A binary heap of the unfinished runs. The standard one cannot take a comparison that fails.
    heap: Vec<Head>,
    decoder: PayloadDecoder,
    context: Arc<Context>,
    canceller: Canceller,
    scratch: Vec<u8>,
    /// Whether the record at the top has been handed out.
    top_taken: bool,
    key: Vec<u8>,
    combined: Vec<u8>,
}

impl Merge {
    pub fn new(task: &Task, plan: &SortPlan, runs: impl Iterator<Item = Run>) -> Result<Self> {
        let mut merge = Self {
            cursors: Vec::new(),
            heap: Vec::new(),
            decoder: PayloadDecoder::new(plan.layout),
            context: Arc::clone(&task.context),
            canceller: task.canceller.clone(),
            scratch: Vec::new(),
            top_taken: false,
            key: Vec::new(),
            combined: Vec::new(),
        };
        for (index, run) in runs.enumerate() {
            let (reader, frame) = (RunReader::new(run, READ_BUFFER)?, BatchBuf::new(plan.layout));
            merge.cursors.push(Cursor { reader, frame, position: 0, partition: 0 });
            if merge.read_frame(index)? {
                merge.heap.push(merge.head(&plan.order, index));
            }
        }
        for at in (0..merge.heap.len()).rev() {
            merge.sift_down(&plan.order, at)?;
        }
        Ok(merge)
    }

    #[inline]
    pub fn next(&mut self, plan: &SortPlan) -> Result<Option<(u32, Record<'_>)>> {
        if std::mem::take(&mut self.top_taken) {
            self.advance(&plan.order)?;
        }
        let Some(top) = self.heap.first().copied() else { return Ok(None) };
        let partition = self.cursors[top.run].partition;
        let Some(fold) = &plan.fold else {
            self.top_taken = true;
            return Ok(Some((partition, self.cursors[top.run].record())));
        };
        let (key, value) = self.cursors[top.run].record();
        key.clone_into(&mut self.key);
        value.clone_into(&mut self.combined);
        loop {
            self.advance(&plan.order)?;
            let next = self.heap.first().filter(|next| next.rank == top.rank);
            match next.map(|next| self.cursors[next.run].record()) {
                Some((key, value)) if key == self.key => {
                    fold.merge(&mut self.combined, value, &mut self.scratch)?
                }
                _ => return Ok(Some((partition, (&self.key, &self.combined)))),
            }
        }
    }

    /// Moves the top run to its next record.
    #[inline(always)]
    fn advance(&mut self, order: &Order) -> Result<()> {
        let run = self.heap[0].run;
        let cursor = &mut self.cursors[run];
        cursor.position += 1;
        if cursor.position < cursor.frame.count || self.read_frame(run)? {
            self.heap[0] = self.head(order, run);
        } else {
            self.heap.swap_remove(0);
        }
        self.sift_down(order, 0)
    }

    #[inline(always)]
    fn head(&self, order: &Order, run: usize) -> Head {
        let cursor = &self.cursors[run];
        Head {
            rank: u128::from(cursor.partition) << 64 | u128::from(order.prefix(cursor.record())),
            run,
        }
    }

    #[inline(always)]
    fn sift_down(&mut self, order: &Order, mut at: usize) -> Result<()> {
        while let Some(&left) = self.heap.get(2 * at + 1) {
            let right_first = match self.heap.get(2 * at + 2) {
                Some(&right) => self.precedes(order, right, left)?,
                None => false,
            };
            let child = 2 * at + 1 + usize::from(right_first);
            if !self.precedes(order, self.heap[child], self.heap[at])? {
                break;
            }
            self.heap.swap(at, child);
            at = child;
        }
        Ok(())
    }

    /// Older runs win ties, which keeps the order of arrival.
    #[inline(always)]
    fn precedes(&self, order: &Order, left: Head, right: Head) -> Result<bool> {
        if left.rank != right.rank {
            return Ok(left.rank < right.rank);
        }
        let full =
            order.compare(self.cursors[left.run].record(), self.cursors[right.run].record())?;
        Ok(full.then(left.run.cmp(&right.run)).is_lt())
    }

    #[inline(never)]
    fn read_frame(&mut self, run: usize) -> Result<bool> {
        self.canceller.check()?;
        let Cursor { reader, frame, position, partition } = &mut self.cursors[run];
        let read = reader.next(&mut self.scratch, |info, bytes| {
            let envelope = Envelope::parse(bytes)?.filter(|envelope| envelope.len == bytes.len());
            let Some(envelope @ Envelope { content: Content::Records { count, .. }, .. }) =
                envelope
            else {
                return Err(Error::corrupt("a spilled frame is damaged"));
            };
            frame.clear();
            (*position, *partition) = (0, info.partition);
            self.decoder.decode(
                envelope.open(bytes, self.context.cipher.as_deref())?,
                count,
                frame,
            )?;
            self.decoder.end_segment();
            Ok(())
        });
        Ok(read?.is_some())
    }
}
