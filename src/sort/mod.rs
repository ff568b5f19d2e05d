//! The external sorter behind the sort writer and the sorting reader.
//!
//! Records are inserted, then `finish` is called once, then `next` gives them by partition and key.
//! Equal keys keep their order of arrival. The host may ask for a spill at any point.

mod arena;
mod buffer;
mod combine;
mod cursor;
mod entries;
mod merge;
mod radix;

use buffer::{SortBuffer, Sorted};
use cursor::{Cursor, Source};
use merge::Merge;

use crate::error::Result;
use crate::memory::{LargeRecords, MIN_BUFFER, Room};
use crate::records::payload::PayloadDecoder;
use crate::records::{Batch, Fold, Layout, Order, Record};
use crate::runs::{FramePipe, FrameSink, Framer, Purpose, RecordStore, Run, Spills, frame_bytes};
use crate::task::Task;

/// Copies of a record held at once: two runs' frames, a stored frame, the merged record, and its
/// packed and encoded forms.
const COPIES: usize = 6;

pub(crate) struct SortPlan {
    /// The layout of the records held, after any combining.
    pub layout: Layout,
    pub order: Order,
    pub fold: Option<Fold>,
    pub input_is_combined: bool,
}

pub(crate) struct Sorter {
    records: Records,
    pipe: FramePipe,
    spills: Spills,
    large: LargeRecords,
    until_forced_spill: u64,
    /// What a merge that reads from memory needs without those records.
    cursor_memory: usize,
}

/// The sorted records, from memory or from spills.
struct Records {
    plan: SortPlan,
    buffer: SortBuffer,
    /// Once the buffer is sorted: the next record to give.
    position: Option<usize>,
    merge: Option<Merge>,
}

impl Records {
    #[inline(always)]
    fn next(&mut self) -> Result<Option<(u32, Record<'_>)>> {
        match (&mut self.merge, &mut self.position) {
            (Some(merge), _) => merge.next(&self.plan),
            (None, Some(position)) => {
                *position += 1;
                Ok(self.buffer.get(*position - 1))
            }
            (None, None) => Ok(None),
        }
    }

    fn sort(&mut self, task: &Task) -> Result<()> {
        if self.position.is_none() {
            self.buffer.sort(&self.plan, &task.canceller)?;
            self.position = Some(0);
        }
        Ok(())
    }

    fn drain(
        &mut self,
        task: &mut Task,
        pipe: &mut FramePipe,
        sink: &mut dyn FrameSink,
        mut place: impl FnMut(u32) -> u32,
    ) -> Result<()> {
        let mut framer = Framer::new(task, pipe, self.plan.layout, sink);
        while let Some((partition, (key, value))) = self.next()? {
            framer.push(place(partition), key, value)?;
        }
        framer.finish()
    }
}

impl Sorter {
    pub fn new(task: &mut Task, plan: SortPlan, spills: Spills) -> Result<Self> {
        let pipe = FramePipe::new(task, plan.layout, Purpose::Merge)?;
        task.memory.require(
            PayloadDecoder::memory(plan.layout) + radix::MEMORY,
            MIN_BUFFER,
            "sorting",
        )?;
        let large = LargeRecords::new(frame_bytes(plan.layout), COPIES);
        let records =
            Records { buffer: SortBuffer::new(task, &plan), plan, position: None, merge: None };
        let until_forced_spill = task.context.spill_records;
        Ok(Self { records, pipe, spills, large, until_forced_spill, cursor_memory: 0 })
    }

    pub fn finish(&mut self, task: &mut Task) -> Result<()> {
        self.records.sort(task)?;
        if self.spills.len() == 0 {
            return Ok(());
        }
        let per_run = Cursor::memory(self.records.plan.layout) + self.large.largest();
        let cursors = (self.spills.len() + 1) * per_run;
        self.records.buffer.trim()?;
        let (kept, plan) = (self.records.buffer.memory() + cursors, &self.records.plan);
        // What a host combines in the merge may need the buffer's memory.
        let may_grow = matches!(plan.fold, Some(Fold::Host(_)));
        if self.records.buffer.len() > 0 && !may_grow && task.memory.room_for(kept) == Room::Granted
        {
            task.memory.shrink_to(kept);
            let buffer = std::mem::replace(&mut self.records.buffer, SortBuffer::new(task, plan));
            let last = Source::Memory(Box::new(Sorted { buffer, position: 0 }));
            let runs = self.spills.take();
            self.cursor_memory = cursors;
            return self.start_merge(task, runs, Some(last));
        }
        self.spill(task)?;
        self.records.buffer = SortBuffer::new(task, &self.records.plan);
        let fan_in = (task.memory.settle(self.spills.len() * per_run) / per_run).max(2);
        while self.spills.len() > fan_in {
            let mut runs = self.spills.take().into_iter();
            while runs.len() > 0 {
                self.start_merge(task, runs.by_ref().take(fan_in), None)?;
                let Self { records, pipe, spills, .. } = self;
                task.count_spill(0, |task| {
                    spills.write(|sink| records.drain(task, pipe, sink, |partition| partition))
                })?;
                records.merge = None;
            }
        }
        let runs = self.spills.take();
        self.start_merge(task, runs, None)
    }

    fn start_merge(
        &mut self,
        task: &Task,
        runs: impl IntoIterator<Item = Run>,
        last: Option<Source>,
    ) -> Result<()> {
        let sources = runs.into_iter().map(Source::open).chain(last.map(Ok));
        let (sources, admitted) = (sources.collect::<Result<_>>()?, self.large.largest());
        self.records.merge = Some(Merge::new(task, &self.records.plan, sources, admitted)?);
        Ok(())
    }

    /// Spills the records that `merge` is reading from memory, if any, and has it read on from there.
    fn release_merged(&mut self, task: &mut Task, mut merge: Merge) -> Result<()> {
        if let Source::Memory(sorted) = merge.last_source() {
            std::mem::swap(&mut self.records.buffer, &mut sorted.buffer);
            self.records.position = Some(std::mem::take(&mut sorted.position));
            self.write_run(task)?;
            self.records.buffer = SortBuffer::new(task, &self.records.plan);
            task.memory.settle(self.cursor_memory);
            if let Some(run) = self.spills.take().pop() {
                *merge.last_source() = Source::open(run)?;
            }
        }
        self.records.merge = Some(merge);
        Ok(())
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<(u32, Record<'_>)>> {
        self.records.next()
    }

    /// Encodes every record after `finish`, into the partition that `place` gives for its own.
    pub fn drain(
        &mut self,
        task: &mut Task,
        purpose: Purpose,
        sink: &mut dyn FrameSink,
        place: impl FnMut(u32) -> u32,
    ) -> Result<()> {
        self.pipe.set_purpose(purpose);
        self.records.drain(task, &mut self.pipe, sink, place)
    }

    fn spill(&mut self, task: &mut Task) -> Result<()> {
        self.until_forced_spill = task.context.spill_records;
        self.write_run(task)?;
        self.records.position = None;
        self.records.buffer.clear();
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
            spills.write(|sink| records.drain(task, pipe, sink, |partition| partition))
        })
    }

    fn drop_buffer(&mut self, task: &mut Task) {
        self.records.buffer = SortBuffer::new(task, &self.records.plan);
        task.memory.release();
    }
}

impl RecordStore for Sorter {
    fn insert(&mut self, task: &mut Task, batch: Batch<'_>, ids: &[u32]) -> Result<usize> {
        let mut at = 0;
        while at < batch.count {
            let end = at + ((batch.count - at) as u64).min(self.until_forced_spill) as usize;
            let Records { plan, buffer, .. } = &mut self.records;
            let (taken, size) = buffer.insert(plan, batch.slice(at..end), &ids[at..])?;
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
            self.admit(task, self.records.buffer.largest_combined())??;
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
}
