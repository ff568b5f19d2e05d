//! The k-way merge of sorted runs, which joins the combined values of equal keys.

use std::sync::Arc;

use super::cursor::{Cursor, FrameReader, Source};
use super::radix::ordered;
use super::{COPIES, SortPlan};
use crate::error::{Error, Result};
use crate::memory::{LargeRecords, Reservation, try_reserve};
use crate::records::packed::copy_short;
use crate::records::payload::PayloadDecoder;
use crate::records::{Fold, MAX_RECORD_BYTES, Order, Record};
use crate::runs::frame_bytes;
use crate::task::Task;

/// A run in the tournament. From the top: its record's partition and prefix, and its number, so that
/// older runs win ties and records keep their order of arrival.
#[derive(Clone, Copy, PartialEq)]
struct Head(u128);

impl Head {
    const FINISHED: Self = Self(u128::MAX >> 1);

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
    reader: FrameReader,
    has_false_ties: bool,
    /// Whether the record at the top has been handed out.
    top_taken: bool,
    key: Vec<u8>,
    combined: Vec<u8>,
    /// Counts what the host's combiner makes, which can be larger than any record in a run.
    grown: (LargeRecords, Reservation),
}

impl Merge {
    /// There must be at least one source, oldest first. The task has memory for records of `admitted` bytes.
    pub fn new(
        task: &Task,
        plan: &SortPlan,
        sources: Vec<Source>,
        admitted: usize,
    ) -> Result<Self> {
        let mut merge = Self {
            cursors: sources.into_iter().map(|source| Cursor::new(source, plan.layout)).collect(),
            tree: Vec::new(),
            reader: FrameReader {
                context: Arc::clone(&task.context),
                decoder: PayloadDecoder::new(plan.layout),
                canceller: task.canceller.clone(),
                scratch: Vec::new(),
            },
            has_false_ties: plan.order.has_false_ties(),
            top_taken: false,
            key: Vec::new(),
            combined: Vec::new(),
            grown: (
                LargeRecords::new(admitted.max(frame_bytes(plan.layout)), COPIES),
                Reservation::new(&task.context.budget, false),
            ),
        };
        let leaves = (0..merge.cursors.len()).map(|run| merge.step(&plan.order, run));
        let leaves = leaves.collect::<Result<Vec<_>>>()?;
        let mut winners = leaves.repeat(2);
        merge.tree = leaves;
        for node in (1..merge.tree.len()).rev() {
            (winners[node], merge.tree[node]) =
                merge.play(&plan.order, winners[2 * node], winners[2 * node + 1])?;
        }
        merge.tree[0] = winners[1];
        Ok(merge)
    }

    /// The newest source.
    pub fn last_source(&mut self) -> &mut Source {
        &mut self.cursors.last_mut().expect("a merge has a source").source
    }

    #[inline(always)]
    pub fn next(&mut self, plan: &SortPlan) -> Result<Option<(u32, Record<'_>)>> {
        if std::mem::take(&mut self.top_taken) {
            self.advance(&plan.order)?;
        }
        if self.tree[0] == Head::FINISHED {
            return Ok(None);
        }
        if let Some(fold) = &plan.fold {
            return self.combine(&plan.order, fold).map(Some);
        }
        self.top_taken = true;
        let cursor = &self.cursors[self.tree[0].run()];
        Ok(Some((cursor.partition, cursor.record())))
    }

    /// Takes every record that has the winner's key, as one.
    #[inline(never)]
    fn combine(&mut self, order: &Order, fold: &Fold) -> Result<(u32, Record<'_>)> {
        let top = self.tree[0];
        let cursor = &self.cursors[top.run()];
        let (partition, (key, value)) = (cursor.partition, cursor.record());
        for (from, to) in [(key, &mut self.key), (value, &mut self.combined)] {
            try_reserve(to, from.len())?;
            to.resize(from.len(), 0);
            copy_short(from, to);
        }
        loop {
            self.advance(order)?;
            let next = self.tree[0];
            match (next.rank() == top.rank()).then(|| self.cursors[next.run()].record()) {
                Some((key, value)) if !self.has_false_ties || key == self.key => {
                    fold.merge(&mut self.combined, value, &mut self.reader.scratch)?;
                    let size = self.key.len() + self.combined.len();
                    Error::check_limit("bytes in a combined record", size, MAX_RECORD_BYTES)?;
                    self.grown.0.admit(&mut self.grown.1, size)?;
                }
                _ => return Ok((partition, (&self.key, &self.combined))),
            }
        }
    }

    /// Moves the winning run to its next record, and replays its matches.
    #[inline(always)]
    fn advance(&mut self, order: &Order) -> Result<()> {
        let run = self.tree[0].run();
        let (mut winner, mut node) = (self.step(order, run)?, (self.tree.len() + run) / 2);
        while node > 0 {
            (winner, self.tree[node]) = self.play(order, winner, self.tree[node])?;
            node /= 2;
        }
        self.tree[0] = winner;
        Ok(())
    }

    /// Moves a run to its next record, and gives its place.
    #[inline(always)]
    fn step(&mut self, order: &Order, run: usize) -> Result<Head> {
        let cursor = &mut self.cursors[run];
        Ok(cursor.step(order, &mut self.reader)?.map_or(Head::FINISHED, |prefix| {
            Head((u128::from(cursor.partition) << 64 | u128::from(prefix)) << 32 | run as u128)
        }))
    }

    /// The winner and the loser.
    #[inline(always)]
    fn play(&self, order: &Order, left: Head, right: Head) -> Result<(Head, Head)> {
        let (low, high) = ordered(left.0, right.0);
        let (low, high) = (Head(low), Head(high));
        let upset = self.has_false_ties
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
}
