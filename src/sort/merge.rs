//! The merge of sorted runs, which joins the combined values of equal keys.
//!
//! Instead of keeping a heap of runs, it sorts *windows*. Each run's cursor offers its next decoded records.
//! The *bound* is the least of the last records offered, so no record that is still on disk comes before it.
//! The window takes the records up to the bound from every run, and is sorted like a sort buffer.
//!
//! ```text
//! run 0 offers   1 4 7 9 ...
//! run 1 offers   2 3 6 ...        the bound is 6
//! run 2 offers   5 8 ...          the window is 1 4, 2 3 6, 5; the records 7 9 and 8 wait for the next
//! ```
//!
//! A window fits the cache, and its keys lie so close together that few of their bits vary. So a record costs
//! about the same with many runs as with few, and with long keys as with short.

use std::cmp::Ordering;
use std::sync::Arc;

use super::combine::same_key;
use super::cursor::{Cursor, FrameReader, RunInput};
use super::normalized::Records;
use super::sorted_slice::SortedSlice;
use super::{COPIES, SortPlan, entries};
use crate::error::{Error, Result};
use crate::frames::frame_bytes;
use crate::layout::rows::PayloadDecoder;
use crate::memory::{LargeRecords, Reservation, try_reserve};
use crate::model::packed::copy_short;
use crate::model::{Fold, Key, MAX_RECORD_BYTES, Record};
use crate::task::Task;

/// The runs, oldest first. A record's id has its run in the high bits and its index in that run's cursor in the
/// low ones, so older runs win ties.
struct Cursors {
    all: Vec<Cursor>,
    index_bits: u32,
    id_bits: u32,
}

impl Cursors {
    /// Whatever lies above the id is ignored.
    #[inline(always)]
    fn find(&self, id: usize) -> (&Cursor, usize) {
        let id = id & ((1 << self.id_bits) - 1);
        (&self.all[id >> self.index_bits], id & ((1 << self.index_bits) - 1))
    }
}

impl Records for Cursors {
    fn id_bits(&self) -> u32 {
        self.id_bits
    }

    #[inline(always)]
    fn record(&self, id: usize) -> Record<'_> {
        let (cursor, index) = self.find(id);
        cursor.record(index)
    }

    #[inline(always)]
    fn partition(&self, id: usize) -> u32 {
        let (cursor, index) = self.find(id);
        cursor.partition(index)
    }
}

/// A run, and the index of one of its decoded records.
type Position = (usize, usize);

pub(super) struct Merge {
    cursors: Cursors,
    reader: FrameReader,
    /// The ids of the window's records, in order.
    window: Vec<u64>,
    scratch: Vec<u64>,
    position: usize,
    combined: Vec<u8>,
    /// Reserves memory for the results of the host's combiner, which can be larger than any record in a run.
    grown: (LargeRecords, Reservation),
}

impl Merge {
    /// There must be at least one source, oldest first. The task has memory for records of `admitted` bytes.
    pub fn new(task: &Task, plan: &SortPlan, sources: Vec<RunInput>, admitted: usize) -> Self {
        let all = sources.into_iter().map(|source| Cursor::new(source, plan)).collect();
        Self {
            cursors: Cursors { all, index_bits: 0, id_bits: 0 },
            reader: FrameReader {
                context: Arc::clone(&task.context),
                decoder: PayloadDecoder::new(plan.layout),
                canceller: task.canceller.clone(),
                scratch: Vec::new(),
            },
            window: Vec::new(),
            scratch: Vec::new(),
            position: 0,
            combined: Vec::new(),
            grown: (
                LargeRecords::new(admitted.max(frame_bytes(plan.layout)), COPIES),
                Reservation::new(&task.context.budget, false),
            ),
        }
    }

    /// The newest source.
    pub fn last_source(&mut self) -> &mut RunInput {
        &mut self.cursors.all.last_mut().expect("a merge has a source").source
    }

    #[inline(always)]
    pub fn next(&mut self, plan: &SortPlan) -> Result<Option<(u32, Record<'_>)>> {
        if self.position == self.window.len() {
            self.next_window(plan)?;
        }
        let Some(&id) = self.window.get(self.position) else { return Ok(None) };
        self.position += 1;
        if let Some(fold) = &plan.fold {
            return self.combine(id as usize, fold, plan.order.combining_fields()).map(Some);
        }
        let (cursor, index) = self.cursors.find(id as usize);
        Ok(Some((cursor.partition(index), cursor.record(index))))
    }

    /// Adds the next records to an empty `slice`. It takes none only at the end. The plan has no fold.
    #[inline(always)]
    pub fn gather<'a>(&'a mut self, plan: &SortPlan, slice: &mut SortedSlice<'a>) -> Result<()> {
        if self.position == self.window.len() {
            self.next_window(plan)?;
        }
        for &id in self.window[self.position..].iter().take(SortedSlice::MOST_RECORDS) {
            let (cursor, index) = self.cursors.find(id as usize);
            if !slice.push(cursor.partition(index), cursor.record(index)) {
                break;
            }
        }
        self.position += slice.records().len();
        Ok(())
    }

    /// Takes a record and those that follow with its key, as one.
    #[inline(always)]
    fn combine(
        &mut self,
        id: usize,
        fold: &Fold,
        fields: Option<&Key>,
    ) -> Result<(u32, Record<'_>)> {
        let (partition, (key, value)) = (self.cursors.partition(id), self.cursors.record(id));
        let first = self.position;
        while let Some(&next) = self.window.get(self.position)
            && let (later_key, later) = self.cursors.record(next as usize)
            && same_key(fields, key, later_key)
            && self.cursors.partition(next as usize) == partition
        {
            if self.position == first {
                try_reserve(&mut self.combined, value.len())?;
                self.combined.resize(value.len(), 0);
                copy_short(value, &mut self.combined);
            }
            self.position += 1;
            fold.merge(&mut self.combined, later, &mut self.reader.scratch)?;
            let size = key.len() + self.combined.len();
            Error::check_limit("bytes in a combined record", size, MAX_RECORD_BYTES)?;
            self.grown.0.admit(&mut self.grown.1, size)?;
        }
        Ok((partition, (key, if self.position == first { value } else { &self.combined })))
    }

    /// Leaves the window empty at the end.
    #[inline(never)]
    fn next_window(&mut self, plan: &SortPlan) -> Result<()> {
        let Cursors { all, index_bits, id_bits } = &mut self.cursors;
        all.iter_mut().try_for_each(|cursor| cursor.top_up(&mut self.reader))?;
        let most = all.iter().map(|cursor| cursor.offered().end).max().unwrap_or(0);
        *index_bits = most.next_power_of_two().ilog2();
        *id_bits = *index_bits + all.len().next_power_of_two().ilog2();
        self.window.clear();
        self.position = 0;
        let (bound, mut runs) = (self.bound(plan)?, 0);
        for run in 0..self.cursors.all.len() {
            let offered = self.cursors.all[run].offered();
            let end = match bound {
                Some(bound) if bound.0 != run => self.end_before(plan, run, bound)?,
                _ => offered.end,
            };
            let first_id = (run as u64) << self.cursors.index_bits;
            self.window.extend((offered.start..end).map(|index| first_id | index as u64));
            self.cursors.all[run].take_until(end);
            runs += usize::from(end > offered.start);
        }
        if runs < 2 {
            return Ok(());
        }
        self.scratch.resize(self.scratch.len().max(self.window.len()), 0);
        let scratch = &mut self.scratch[..];
        let order = (&plan.order, plan.partitioned);
        entries::sort((&mut self.window, scratch), &self.cursors, order, &self.reader.canceller)
    }

    /// The window's bound: the least of the last records offered by cursors that have more. `None` if none has
    /// more.
    fn bound(&self, plan: &SortPlan) -> Result<Option<Position>> {
        let mut bound = None;
        for (run, cursor) in self.cursors.all.iter().enumerate() {
            if cursor.has_more() {
                let last = (run, cursor.offered().end - 1);
                if bound
                    .map_or(Ok(Ordering::Less), |bound| self.compare(plan, last, bound))?
                    .is_lt()
                {
                    bound = Some(last);
                }
            }
        }
        Ok(bound)
    }

    /// Where the records of `run` that belong in the window end.
    fn end_before(&self, plan: &SortPlan, run: usize, bound: Position) -> Result<usize> {
        // A combined run has each key once, and all runs' records of a key must meet in one window.
        let takes_ties = run < bound.0 || plan.fold.is_some();
        let mut unknown = self.cursors.all[run].offered();
        // A short run, or one of input that came in order, has little or nothing for most windows.
        let likely_most = 2 * self.cursors.all[run].last_taken;
        let mut probe = (unknown.start + likely_most).min(unknown.start.midpoint(unknown.end));
        while !unknown.is_empty() {
            match self.compare(plan, (run, probe), bound)? {
                Ordering::Less => unknown.start = probe + 1,
                Ordering::Equal if takes_ties => unknown.start = probe + 1,
                _ => unknown.end = probe,
            }
            probe = unknown.start.midpoint(unknown.end);
        }
        Ok(unknown.start)
    }

    fn compare(&self, plan: &SortPlan, left: Position, right: Position) -> Result<Ordering> {
        let (first, second) = (&self.cursors.all[left.0], &self.cursors.all[right.0]);
        match first.partition(left.1).cmp(&second.partition(right.1)) {
            Ordering::Equal => plan.order.compare(first.record(left.1), second.record(right.1)),
            unequal => Ok(unequal),
        }
    }
}
