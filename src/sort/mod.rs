//! The external sorter behind the sort writer, the sorting reader and the host's sorter.
//!
//! Records are inserted, then `finish` is called once, then `fill` or `drain` gives them by partition and key.
//! Equal keys keep their order of arrival. The host may ask for a spill at any point.
//!
//! Records gather in a [`SortBuffer`]. When memory runs out, it is sorted and written to disk as a run.
//! `finish` sorts the last buffer, and starts a [`Merge`] of it and the runs. To see how a sort works, read
//! [`normalized`], [`narrow`], [`entries`] and [`radix`] in that order. The merge sorts its windows with the
//! same code.

mod arena;
mod buffer;
mod combine;
mod cursor;
mod entries;
mod merge;
mod narrow;
mod normalized;
mod radix;
mod replay;
mod sorted_slice;

use std::ops::Range;
use std::sync::Arc;

use buffer::{SortBuffer, Sorted};
use cursor::{Cursor, RunInput};
use merge::Merge;
pub(crate) use replay::Replay;
use sorted_slice::SortedSlice;

use crate::error::Result;
use crate::frames::{
    FrameConsumer, FramePipe, Framer, Purpose, RecordStore, Run, Spills, frame_bytes,
};
use crate::layout::TaskLayout;
use crate::layout::rows::PayloadDecoder;
use crate::memory::{LargeRecords, MIN_BUFFER, Room};
use crate::model::{Batch, BatchBuf, Callbacks, Dependency, Fold, Layout, Order, Record};
use crate::task::Task;

/// Copies of a record held at once: two runs' frames, a stored frame, the merged record, and its
/// packed and encoded forms.
const COPIES: usize = 6;
/// Once this many runs of one level have gathered, they are merged at once, which bounds the list of runs.
const COMPACT_AT_RUNS: usize = 1024;
/// Partition ids, all 0, for a plan without partitions. Its length is also the number of records that are
/// inserted between two checks for cancellation.
static FIRST_PARTITION: [u32; 4096] = [0; 4096];

#[derive(Clone)]
pub(crate) struct SortPlan {
    /// The layout of the records held, after any combining.
    pub layout: Layout,
    pub order: Order,
    /// Whether records sort by partition first. Otherwise all are in partition 0.
    pub partitioned: bool,
    pub fold: Option<Fold>,
    pub input_is_combined: bool,
}

impl SortPlan {
    /// The sort of a shuffle's stored records, all as one partition.
    pub fn of_reader(dependency: &Dependency, callbacks: &Callbacks) -> Result<Self> {
        Ok(Self {
            layout: dependency.read_layout().for_sorting(),
            order: dependency.order(callbacks, dependency.aggregator.is_some())?,
            partitioned: false,
            fold: dependency.fold(callbacks)?,
            input_is_combined: dependency.map_side_combine,
        })
    }
}

pub(crate) struct Sorter {
    records: SortedRecords,
    pipe: FramePipe,
    spills: Spills,
    large: LargeRecords,
    until_forced_spill: u64,
    /// If the merge's last input is still in memory: what the merge will need once that input has been spilled.
    cursor_memory: usize,
}

/// The sorted records, from memory or from spills.
struct SortedRecords {
    plan: SortPlan,
    buffer: SortBuffer,
    /// Once the buffer is sorted: the next record to give.
    position: Option<usize>,
    merge: Option<Merge>,
}

impl SortedRecords {
    /// Gives `take` the next few records and their partitions. False means that none was left.
    #[inline(always)]
    fn pass_on(&mut self, take: impl FnOnce(&[Record<'_>], &[u32]) -> Result<()>) -> Result<bool> {
        if let (Some(merge), Some(_)) = (&mut self.merge, &self.plan.fold) {
            let Some((partition, record)) = merge.next(&self.plan)? else { return Ok(false) };
            return take(&[record], &[partition]).map(|()| true);
        }
        let mut slice = SortedSlice::new();
        match (&mut self.merge, &mut self.position) {
            (Some(merge), _) => merge.gather(&self.plan, &mut slice)?,
            (None, Some(position)) => self.buffer.gather(position, &mut slice),
            (None, None) => {}
        }
        take(slice.records(), slice.partitions()).map(|()| !slice.records().is_empty())
    }

    fn sort(&mut self, task: &Task) -> Result<()> {
        if self.position.is_none() {
            self.buffer.sort(&self.plan, &task.canceller)?;
            self.position = Some(0);
        }
        Ok(())
    }

    fn start_merge(
        &mut self,
        task: &Task,
        runs: Vec<Run>,
        last: Option<RunInput>,
        large: &LargeRecords,
    ) -> Result<()> {
        let sources = runs.into_iter().map(RunInput::open).chain(last.map(Ok));
        let sources = sources.collect::<Result<_>>()?;
        self.merge = Some(Merge::new(task, &self.plan, sources, large.largest()));
        Ok(())
    }

    fn drain(
        &mut self,
        task: &mut Task,
        pipe: &mut FramePipe,
        consumer: &mut dyn FrameConsumer,
        mut place: impl FnMut(u32) -> u32,
    ) -> Result<()> {
        let mut framer = Framer::new(task, pipe, self.plan.layout, consumer);
        while self.pass_on(
            #[inline(always)]
            |records, partitions| {
                for ((key, value), partition) in records.iter().zip(partitions) {
                    framer.push(place(*partition), key, value)?;
                }
                Ok(())
            },
        )? {}
        framer.finish()
    }
}

impl Sorter {
    pub fn new(
        task: &mut Task,
        plan: SortPlan,
        layout: Arc<dyn TaskLayout>,
        spills: Spills,
    ) -> Result<Self> {
        let pipe = FramePipe::new(task, layout, Purpose::Merge)?;
        task.memory.require(
            PayloadDecoder::memory(plan.layout) + radix::MEMORY,
            MIN_BUFFER,
            "sorting",
        )?;
        let large = LargeRecords::new(frame_bytes(plan.layout), COPIES);
        let records = SortedRecords {
            buffer: SortBuffer::new(task, &plan),
            plan,
            position: None,
            merge: None,
        };
        let until_forced_spill = task.context.spill_records;
        Ok(Self { records, pipe, spills, large, until_forced_spill, cursor_memory: 0 })
    }

    pub fn finish(&mut self, task: &mut Task) -> Result<()> {
        self.admit(task, self.large.largest().max(self.spills.largest()))??;
        self.records.sort(task)?;
        self.records.buffer.trim()?;
        if self.spills.len() == 0 {
            task.memory.shrink_to(self.records.buffer.memory());
            return Ok(());
        }
        let last = Cursor::memory(self.records.plan.layout) + self.large.largest();
        let cursors = self.merge_memory(0..self.spills.len()) + last;
        let (kept, plan) = (self.records.buffer.memory() + cursors, &self.records.plan);
        // The host's combiner can make records larger during the merge, so the buffer's memory must be free.
        let may_grow = matches!(plan.fold, Some(Fold::Host(_)));
        if self.records.buffer.len() > 0 && !may_grow && task.memory.room_for(kept) == Room::Granted
        {
            task.memory.shrink_to(kept);
            let buffer = std::mem::replace(&mut self.records.buffer, SortBuffer::new(task, plan));
            let last = RunInput::Memory(Box::new(Sorted { buffer, position: 0 }));
            self.cursor_memory = cursors;
            return self.records.start_merge(task, self.spills.take(), Some(last), &self.large);
        }
        self.write_run(task)?;
        self.records.buffer = SortBuffer::new(task, &self.records.plan);
        let room = task.memory.settle(self.merge_memory(0..self.spills.len()));
        while self.spills.len() > 2 && self.merge_memory(0..self.spills.len()) > room {
            self.merge_pass(task, 0..self.spills.len(), room, true)?;
        }
        self.records.start_merge(task, self.spills.take(), None, &self.large)
    }

    /// The memory to merge these runs, besides the copies of large records that the floor has.
    fn merge_memory(&self, runs: Range<usize>) -> usize {
        let cursors = runs.len() * Cursor::memory(self.records.plan.layout);
        let large: usize = self.spills.runs()[runs].iter().map(Run::largest).sum();
        cursors + large.saturating_sub(2 * self.large.largest())
    }

    /// Merges adjacent runs among `runs`, in groups whose cursors fit in `room` bytes. It starts with the
    /// newest runs, which are the shortest. With `until_all_fit`, it stops as soon as one final merge can read
    /// all that remain.
    fn merge_pass(
        &mut self,
        task: &mut Task,
        mut runs: Range<usize>,
        room: usize,
        until_all_fit: bool,
    ) -> Result<()> {
        let per_run = Cursor::memory(self.records.plan.layout);
        while !runs.is_empty() {
            let excess = self.merge_memory(0..self.spills.len()).saturating_sub(room);
            let wanted = if until_all_fit { 1 + excess.div_ceil(per_run) } else { usize::MAX };
            let most = wanted.min(runs.len());
            if until_all_fit && most == 1 {
                break;
            }
            let fits = |len: &usize| self.merge_memory(runs.end - len..runs.end) <= room;
            let len = (3..=most).take_while(fits).last().unwrap_or(most.min(2));
            runs.end -= len;
            let Self { records, pipe, spills, large, .. } = self;
            task.count_rewrite(|task| {
                spills.replace(runs.end..runs.end + len, |group, consumer| {
                    records.start_merge(task, group, None, large)?;
                    records.drain(task, pipe, consumer, |partition| partition)
                })
            })?;
            records.merge = None;
        }
        Ok(())
    }

    /// Merges runs while there are too many. The buffer must be empty.
    fn compact_runs(&mut self, task: &mut Task) -> Result<()> {
        while let Some(runs) = self.spills.runs_to_compact(COMPACT_AT_RUNS) {
            self.drop_buffer(task);
            if self.large.reserve(&mut task.memory, self.spills.largest()).is_err() {
                // Other tasks hold that memory, and the next spill tries again.
                break;
            }
            let room = task.memory.take_up_to(self.merge_memory(runs.clone()));
            self.merge_pass(task, runs, room, false)?;
            task.memory.release();
        }
        Ok(())
    }

    /// Frees memory during the final merge. If the merge's last input is the sort buffer, what is left of that
    /// is written as a run, and the merge goes on from the run.
    fn release_merged(&mut self, task: &mut Task, mut merge: Merge) -> Result<()> {
        if let RunInput::Memory(sorted) = merge.last_source() {
            std::mem::swap(&mut self.records.buffer, &mut sorted.buffer);
            self.records.position = Some(std::mem::take(&mut sorted.position));
            self.write_run(task)?;
            self.records.buffer = SortBuffer::new(task, &self.records.plan);
            task.memory.settle(self.cursor_memory);
            if let Some(run) = self.spills.take().pop() {
                *merge.last_source() = RunInput::open(run)?;
            }
        }
        self.records.merge = Some(merge);
        Ok(())
    }

    /// After `finish`: appends the next records to `out`, until it is full or none is left.
    pub fn fill(&mut self, out: &mut BatchBuf, is_full: impl Fn(&BatchBuf) -> bool) -> Result<()> {
        while !is_full(out) && self.records.pass_on(|records, _| out.extend(records))? {}
        Ok(())
    }

    /// After `finish`: encodes every record in order. `place` maps a record's partition to the one that it is
    /// written to, which differs only for round-robin.
    pub fn drain(
        &mut self,
        task: &mut Task,
        purpose: Purpose,
        consumer: &mut dyn FrameConsumer,
        place: impl FnMut(u32) -> u32,
    ) -> Result<()> {
        self.pipe.set_purpose(purpose);
        self.records.drain(task, &mut self.pipe, consumer, place)
    }

    fn spill(&mut self, task: &mut Task) -> Result<()> {
        self.until_forced_spill = task.context.spill_records;
        self.write_run(task)?;
        self.records.position = None;
        self.records.buffer.clear();
        self.compact_runs(task)?;
        self.large.forget_earlier(&mut task.memory);
        if !task.memory.may_keep(self.records.buffer.memory()) {
            self.drop_buffer(task);
        }
        Ok(())
    }

    /// Writes what is left in the buffer, if anything.
    fn write_run(&mut self, task: &mut Task) -> Result<()> {
        let Self { records, pipe, spills, .. } = self;
        if records.buffer.len() <= records.position.unwrap_or(0) {
            return Ok(());
        }
        task.count_spill(records.buffer.bytes(), |task| {
            records.sort(task)?;
            spills.write(|consumer| records.drain(task, pipe, consumer, |partition| partition))
        })
    }

    fn drop_buffer(&mut self, task: &mut Task) {
        self.records.buffer = SortBuffer::new(task, &self.records.plan);
        task.memory.release();
    }
}

impl RecordStore for Sorter {
    /// A plan with no partitions needs no `ids`.
    fn insert(&mut self, task: &mut Task, batch: Batch<'_>, ids: &[u32]) -> Result<usize> {
        let mut at = 0;
        while at < batch.count {
            task.canceller.check()?;
            let most = (batch.count - at).min(FIRST_PARTITION.len());
            let end = at + (most as u64).min(self.until_forced_spill) as usize;
            let SortedRecords { plan, buffer, .. } = &mut self.records;
            let ids = if plan.partitioned { &ids[at..] } else { &FIRST_PARTITION };
            let (taken, size) = buffer.insert(plan, batch.slice(at..end), ids)?;
            at += taken;
            self.until_forced_spill -= taken as u64;
            if at < end {
                match task.room_for(buffer.memory_to_grow(size), buffer.len() == 0) {
                    Room::Granted => buffer.grow(size)?,
                    Room::AskHost(_) => break,
                    Room::Refused => self.spill(task)?,
                }
            } else if self.until_forced_spill == 0 {
                self.spill(task)?;
            }
            let combined = self.records.buffer.largest_combined();
            self.admit(task, combined.max(self.large.latest()))??;
        }
        Ok(at)
    }

    fn release(&mut self, task: &mut Task) -> Result<()> {
        if let Some(merge) = self.records.merge.take() {
            return self.release_merged(task, merge);
        }
        let finished = self.records.position.is_some();
        self.spill(task)?;
        self.drop_buffer(task);
        if finished { self.finish(task) } else { Ok(()) }
    }

    fn large_records(&mut self) -> &mut LargeRecords {
        &mut self.large
    }

    fn drop_helper(&mut self, task: &mut Task) -> Result<()> {
        self.pipe.drop_helper(task)
    }
}
