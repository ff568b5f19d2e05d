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

/// A run in the tournament. From the top: its record's partition and prefix, and its number, so that
/// older runs win ties and records keep their order of arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Head(u128);

impl Head {
    const FINISHED: Self = Self(u128::MAX);

    #[inline(always)]
    fn rank(self) -> u128 {
        self.0 >> 32
    }

    #[inline(always)]
    fn run(self) -> usize {
        self.0 as u32 as usize
    }
}

pub(super) struct Merge {
    cursors: Vec<Cursor>,
    /// A tournament: the winner, and then the loser of each match. Run `r` enters at `(len + r) / 2`.
    /// Unlike a heap, it replays a fixed path, with no branch to mispredict.
    tree: Vec<Head>,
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
    /// There must be at least one run.
    pub fn new(task: &Task, plan: &SortPlan, runs: impl Iterator<Item = Run>) -> Result<Self> {
        let mut merge = Self {
            cursors: Vec::new(),
            tree: Vec::new(),
            decoder: PayloadDecoder::new(plan.layout),
            context: Arc::clone(&task.context),
            canceller: task.canceller.clone(),
            scratch: Vec::new(),
            top_taken: false,
            key: Vec::new(),
            combined: Vec::new(),
        };
        let mut leaves = Vec::new();
        for (index, run) in runs.enumerate() {
            let (reader, frame) = (RunReader::new(run, READ_BUFFER)?, BatchBuf::new(plan.layout));
            merge.cursors.push(Cursor { reader, frame, position: 0, partition: 0 });
            leaves.push(merge.head(&plan.order, index)?);
        }
        let mut winners = leaves.repeat(2);
        merge.tree = leaves;
        for node in (1..merge.tree.len()).rev() {
            (winners[node], merge.tree[node]) =
                merge.play(&plan.order, winners[2 * node], winners[2 * node + 1])?;
        }
        merge.tree[0] = winners[1];
        Ok(merge)
    }

    #[inline]
    pub fn next(&mut self, plan: &SortPlan) -> Result<Option<(u32, Record<'_>)>> {
        if std::mem::take(&mut self.top_taken) {
            self.advance(&plan.order)?;
        }
        let top = self.tree[0];
        if top == Head::FINISHED {
            return Ok(None);
        }
        let partition = self.cursors[top.run()].partition;
        let Some(fold) = &plan.fold else {
            self.top_taken = true;
            return Ok(Some((partition, self.cursors[top.run()].record())));
        };
        let (key, value) = self.cursors[top.run()].record();
        key.clone_into(&mut self.key);
        value.clone_into(&mut self.combined);
        loop {
            self.advance(&plan.order)?;
            let next = self.tree[0];
            match (next.rank() == top.rank()).then(|| self.cursors[next.run()].record()) {
                Some((key, value)) if key == self.key => {
                    fold.merge(&mut self.combined, value, &mut self.scratch)?
                }
                _ => return Ok(Some((partition, (&self.key, &self.combined)))),
            }
        }
    }

    /// Moves the winning run to its next record, and replays its matches.
    #[inline(always)]
    fn advance(&mut self, order: &Order) -> Result<()> {
        let run = self.tree[0].run();
        self.cursors[run].position += 1;
        let (mut winner, mut node) = (self.head(order, run)?, (self.tree.len() + run) / 2);
        while node > 0 {
            (winner, self.tree[node]) = self.play(order, winner, self.tree[node])?;
            node /= 2;
        }
        self.tree[0] = winner;
        Ok(())
    }

    /// The run's place, after reading its next frame if it needs one.
    #[inline(always)]
    fn head(&mut self, order: &Order, run: usize) -> Result<Head> {
        if self.cursors[run].position == self.cursors[run].frame.count && !self.read_frame(run)? {
            return Ok(Head::FINISHED);
        }
        let cursor = &self.cursors[run];
        let rank = u128::from(cursor.partition) << 64 | u128::from(order.prefix(cursor.record()));
        Ok(Head(rank << 32 | run as u128))
    }

    /// The winner and the loser.
    #[inline(always)]
    fn play(&self, order: &Order, left: Head, right: Head) -> Result<(Head, Head)> {
        let (low, high) =
            std::hint::select_unpredictable(left < right, (left, right), (right, left));
        let upset = order.has_false_ties()
            && low.rank() == high.rank()
            && low != Head::FINISHED
            && self.follows(order, low, high)?;
        Ok(if upset { (high, low) } else { (low, high) })
    }

    #[inline(never)]
    fn follows(&self, order: &Order, left: Head, right: Head) -> Result<bool> {
        Ok(order
            .compare(self.cursors[left.run()].record(), self.cursors[right.run()].record())?
            .is_gt())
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
