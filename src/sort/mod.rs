//! The external sorter behind the sort writer and the sorting reader.
//!
//! Records are inserted, then `finish` is called once, then `next` gives them by partition and key.
//! Equal keys keep their order of arrival. The host may ask for a spill at any point.

mod arena;
mod buffer;
mod combine;
mod entries;
mod merge;

use buffer::SortBuffer;
use merge::{Merge, cursor_memory};

use crate::error::Result;
use crate::memory::{LargeRecords, MIN_BUFFER, Room};
use crate::records::payload::PayloadDecoder;
use crate::records::{Batch, Fold, Layout, Order, Record};
use crate::runs::{FramePipe, FrameSink, Framer, Purpose, Spills, frame_bytes};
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
        task.memory.require(PayloadDecoder::memory(plan.layout), MIN_BUFFER, "sorting")?;
        let large = LargeRecords::new(frame_bytes(plan.layout), COPIES);
        let records = Records { buffer: SortBuffer::new(&plan), plan, position: None, merge: None };
        Ok(Self { records, pipe, spills, large, until_forced_spill: task.context.spill_records })
    }

    /// Reserves memory for records of up to `size` bytes, spilling first if that helps.
    /// The inner error is a refusal, which leaves the sorter as it was.
    pub fn admit(&mut self, task: &mut Task, size: usize) -> Result<Result<()>> {
        if self.large.admit(&mut task.memory, size).is_ok() {
            return Ok(Ok(()));
        }
        self.release(task)?;
        Ok(self.large.admit(&mut task.memory, size))
    }

    /// Returns how many records it took: all, unless the host must first grant memory.
    pub fn insert(&mut self, task: &mut Task, batch: Batch<'_>, ids: &[u32]) -> Result<usize> {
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

    /// Spills, and drops the buffer.
    pub fn release(&mut self, task: &mut Task) -> Result<()> {
        if self.records.merge.is_some() {
            return Ok(());
        }
        let finished = self.records.position.is_some();
        self.spill(task)?;
        self.drop_buffer(task);
        if finished { self.finish(task) } else { Ok(()) }
    }

    pub fn finish(&mut self, task: &mut Task) -> Result<()> {
        if self.spills.len() == 0 {
            return self.records.sort(task);
        }
        self.spill(task)?;
        self.records.buffer = SortBuffer::new(&self.records.plan);
        let per_run = cursor_memory(self.records.plan.layout) + self.large.largest();
        let fan_in = (task.memory.settle(self.spills.len() * per_run) / per_run).max(2);
        while self.spills.len() > fan_in {
            let mut runs = self.spills.take().into_iter();
            while runs.len() > 0 {
                let Self { records, pipe, spills, .. } = self;
                records.merge = Some(Merge::new(task, &records.plan, runs.by_ref().take(fan_in))?);
                task.count_spill(0, |task| {
                    spills.write(|sink| records.drain(task, pipe, sink, |partition| partition))
                })?;
                records.merge = None;
            }
        }
        self.records.merge =
            Some(Merge::new(task, &self.records.plan, self.spills.take().into_iter())?);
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
        let Self { records, pipe, spills, .. } = self;
        if records.buffer.len() > records.position.unwrap_or(0) {
            task.count_spill(records.buffer.bytes(), |task| {
                records.sort(task)?;
                spills.write(|sink| records.drain(task, pipe, sink, |partition| partition))
            })?;
        }
        records.position = None;
        records.buffer.clear();
        if !task.memory.may_keep(records.buffer.memory()) {
            self.drop_buffer(task);
        }
        Ok(())
    }

    fn drop_buffer(&mut self, task: &mut Task) {
        self.records.buffer = SortBuffer::new(&self.records.plan);
        task.memory.release();
    }
}
