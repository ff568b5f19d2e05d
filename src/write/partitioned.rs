//! The bypass and serialized writers, which keep each partition's records in order of arrival.
//!
//! Records wait in one of two stores:
//!
//! - [`Buckets`] has a buffer for each partition. A full buffer is encoded, and kept in [`HeldFrames`].
//! - [`Pointers`] has all the records in one buffer, and sorts pointers to them by partition.
//!
//! The bypass writer starts with buckets. The serialized writer starts with pointers, and moves to buckets once
//! the task is large enough. Both use pointers whenever memory is too short for buckets. With too many
//! partitions for buckets, the pointers' records are encoded into held frames from time to time, and their
//! pages used again.

use std::sync::Arc;

use super::held::HeldFrames;
use super::pointers::Pointers;
use crate::error::Result;
use crate::frames::{
    FrameConsumer, FramePipe, Framer, Purpose, RecordStore, Spills, frame_bytes, join,
};
use crate::layout::rows::{RowBuckets, large_bucket_bytes};
use crate::layout::{Buckets, Columns, RawFrame, TaskLayout};
use crate::memory::{LargeRecords, MIN_BUFFER, Room, try_reserve};
use crate::model::packed::Packing;
use crate::model::{Batch, Layout};
use crate::task::Task;

/// With more partitions, the cache cannot hold the write position of every bucket, and pointers are faster.
const MOST_BUCKETS: u32 = 4096;
/// The serialized writer moves to buckets at this many bytes for each partition.
const BYTES_BEFORE_BUCKETS: usize = 2048;
/// Pointers are emptied into held frames at this many records for each partition. Shorter frames compress worse.
const RECORDS_PER_FRAME: usize = 96;
/// Copies of a large record held at once: as it waits, packed, and encoded.
const COPIES: usize = 3;

pub(super) struct Partitioned {
    stores: Stores,
    spills: Spills,
    large: LargeRecords,
    /// The size of the pointers' records at which to try moving to buckets. `None` once that has been tried.
    buckets_at: Option<usize>,
    until_forced_spill: u64,
}

struct Stores {
    task_layout: Arc<dyn TaskLayout>,
    layout: Layout,
    partitions: u32,
    pointers: Pointers,
    buckets: Option<Box<dyn Buckets>>,
    /// The mean size of the records that the buckets were made for.
    record_bytes: usize,
    /// Whether the buckets have had their one chance to grow.
    tried_growing: bool,
    held: HeldFrames,
    pipe: FramePipe,
}

impl Partitioned {
    pub fn new(
        task: &mut Task,
        task_layout: &Arc<dyn TaskLayout>,
        partitions: u32,
        bypass: bool,
        purpose: Purpose,
        spills: Spills,
    ) -> Result<Self> {
        let (task_layout, layout) = (Arc::clone(task_layout), task_layout.records());
        // Buckets for columns are sized by the first rows, so those must come first.
        let at_once = bypass && !task_layout.is_written_as_columns();
        let pipe = FramePipe::new(task, Arc::clone(&task_layout), purpose)?;
        task.memory.require(Spills::JOIN_MEMORY, MIN_BUFFER, "buffering records")?;
        let later =
            (partitions <= MOST_BUCKETS).then_some(partitions as usize * BYTES_BEFORE_BUCKETS);
        let (pointers, held) = (
            Pointers::new(layout, partitions, &task.context.budget.recycler),
            HeldFrames::new(&task.context.budget.recycler),
        );
        Ok(Self {
            stores: Stores {
                task_layout,
                layout,
                partitions,
                pointers,
                buckets: None,
                record_bytes: 0,
                tried_growing: false,
                held,
                pipe,
            },
            spills,
            large: LargeRecords::new(frame_bytes(layout), COPIES),
            buckets_at: if at_once { Some(0) } else { later },
            until_forced_spill: task.context.spill_records,
        })
    }

    /// Spills and drops the buckets if they were sized for rows unlike those that now come. It stops trying
    /// once the task has many runs, in case the sizes keep changing.
    fn refit_buckets(&mut self, task: &mut Task) -> Result<()> {
        const MOST_RUNS: usize = 16;
        let buckets = self.stores.buckets.as_mut();
        if self.spills.len() < MOST_RUNS && buckets.is_some_and(|buckets| buckets.is_outgrown()) {
            self.spill(task, true)?;
            self.buckets_at = Some(self.stores.partitions as usize * BYTES_BEFORE_BUCKETS);
        }
        Ok(())
    }

    /// Delivers every record, by partition.
    pub fn finish(&mut self, task: &mut Task, consumer: &mut dyn FrameConsumer) -> Result<()> {
        self.admit(task, self.spills.largest())??;
        join(&mut self.spills.joined(task)?, consumer, |consumer| {
            self.stores.drain(task, true, consumer)
        })
    }

    /// Spills the held frames and the pointers' records, and with `all` the buckets' too.
    fn spill(&mut self, task: &mut Task, all: bool) -> Result<()> {
        self.until_forced_spill = task.context.spill_records;
        let Self { stores, spills, large, .. } = self;
        stores.pipe.flush(&mut stores.held)?;
        let in_buckets =
            stores.buckets.as_ref().filter(|_| all).map_or(0, |buckets| buckets.bytes());
        let bytes = stores.pointers.bytes() + stores.held.bytes() + in_buckets;
        if bytes > 0 {
            task.count_spill(bytes, |task| {
                spills.write(|consumer| stores.drain(task, all, consumer))
            })?;
        }
        // If other tasks hold the memory to copy its largest record, the next spill tries again.
        if spills.needs_compaction() && large.reserve(&mut task.memory, spills.largest()).is_ok() {
            spills.compact_runs(task)?;
        }
        large.forget_earlier(&mut task.memory);
        if all && (stores.buckets.is_some() || !task.memory.may_keep(stores.pointers.memory())) {
            stores.drop_buffers(task);
        } else if !task.memory.may_keep(stores.memory_to_grow(0)) {
            stores.held = HeldFrames::new(&task.context.budget.recycler);
            task.memory.shrink_to(stores.memory_to_grow(0));
        }
        Ok(())
    }

    /// Moves to buckets if it is time and they fit. False means that the host must first grant memory.
    fn try_buckets(&mut self, task: &mut Task) -> Result<bool> {
        let stores = &mut self.stores;
        if self.buckets_at.is_none_or(|bytes| stores.pointers.bytes() < bytes) {
            return Ok(true);
        }
        let (full, share) =
            (stores.task_layout.bucket_bytes(task, stores.partitions), task.memory.fair_share());
        let memory = |capacity| RowBuckets::memory_for(stores.partitions, capacity);
        if let Some(capacity) =
            [full, full / 2, full / 4].into_iter().find(|capacity| memory(*capacity) <= share / 2)
        {
            let moving = stores.pointers.memory() + stores.pointers.bytes();
            match task.room_for(memory(capacity) + moving, false) {
                Room::Granted => stores.move_to_buckets(task, capacity)?,
                Room::AskHost(_) => return Ok(false),
                Room::Refused => {}
            }
        }
        self.buckets_at = None;
        Ok(true)
    }
}

impl RecordStore for Partitioned {
    fn insert(&mut self, task: &mut Task, batch: Batch<'_>, ids: &[u32]) -> Result<usize> {
        let mut at = 0;
        while at < batch.count && self.try_buckets(task)? {
            self.stores.grow_buckets_if_due(task)?;
            let end = at + ((batch.count - at) as u64).min(self.until_forced_spill) as usize;
            let mut taken = match &mut self.stores.buckets {
                Some(buckets) => buckets.push(batch.slice(at..end), &ids[at..]),
                None => self.stores.pointers.push(batch.slice(at..end), &ids[at..]),
            };
            let mut room = Room::Granted;
            if at + taken < end && !self.stores.encode_pointers_if_due(task)? {
                let record = (batch.keys.get(at + taken), batch.values.get(at + taken));
                let size =
                    Packing::new(self.stores.layout).header() + record.0.len() + record.1.len();
                room = task.room_for(self.stores.memory_to_grow(size), self.stores.is_empty());
                if room == Room::Granted
                    && self.stores.make_room(task, ids[at + taken], record, size)?
                {
                    taken += 1;
                }
            }
            at += taken;
            self.until_forced_spill -= taken as u64;
            match room {
                Room::AskHost(_) => break,
                Room::Refused => self.spill(task, !self.stores.buckets_still_pay(task))?,
                Room::Granted if self.until_forced_spill == 0 => self.spill(task, true)?,
                Room::Granted => {}
            }
        }
        Ok(at)
    }

    fn insert_columns(
        &mut self,
        task: &mut Task,
        columns: &dyn Columns,
        first: usize,
        ids: &[u32],
    ) -> Result<Option<usize>> {
        self.refit_buckets(task)?;
        self.stores.grow_buckets_if_due(task)?;
        let Stores { buckets: Some(buckets), held, pipe, .. } = &mut self.stores else {
            return Ok(None);
        };
        let mut evict = |buckets: &mut dyn Buckets, partition| {
            if task.memory.room_for(memory_with_frame(buckets, held, pipe, 0)) != Room::Granted {
                return Ok(());
            }
            buckets.take(partition).map_or(Ok(()), |raw| pipe.push(task, raw, held))
        };
        // The row that forces a spill goes as a record.
        let most = (ids.len() as u64).min(self.until_forced_spill - 1) as usize;
        let taken = buckets.push_columns(columns, first, &ids[..most], &mut evict)?;
        self.until_forced_spill -= taken.unwrap_or(0) as u64;
        Ok(taken)
    }

    /// A host that asks for a spill is short of memory, so buckets are not tried again.
    fn release(&mut self, task: &mut Task) -> Result<()> {
        self.spill(task, true)?;
        let partitions = self.stores.partitions;
        self.buckets_at = (partitions <= MOST_BUCKETS && !task.memory.host_is_short())
            .then_some(partitions as usize * BYTES_BEFORE_BUCKETS);
        self.stores.drop_buffers(task);
        Ok(())
    }

    fn large_records(&mut self) -> &mut LargeRecords {
        &mut self.large
    }

    fn drop_helper(&mut self, task: &mut Task) -> Result<()> {
        self.stores.pipe.flush(&mut self.stores.held)?;
        self.stores.pipe.drop_helper(task)
    }
}

/// The memory held once a full bucket, or a record of `size` bytes, has become a frame.
fn memory_with_frame(
    buckets: &dyn Buckets,
    held: &HeldFrames,
    pipe: &FramePipe,
    size: usize,
) -> usize {
    buckets.memory() + held.memory_to_grow(pipe.max_output(buckets.capacity() + size))
}

impl Stores {
    /// Turns what a partition's bucket holds into a frame.
    fn seal(&mut self, task: &mut Task, partition: u32) -> Result<()> {
        let taken = self.buckets.as_mut().and_then(|buckets| buckets.take(partition));
        taken.map_or(Ok(()), |raw| self.pipe.push(task, raw, &mut self.held))
    }

    /// Whether a spill could free nothing.
    fn is_empty(&self) -> bool {
        self.buckets.is_none() && self.pointers.bytes() + self.held.bytes() == 0
    }

    /// The memory held after making room for a record of `size` bytes.
    fn memory_to_grow(&self, size: usize) -> usize {
        match &self.buckets {
            Some(buckets) => memory_with_frame(&**buckets, &self.held, &self.pipe, size),
            None => self.pointers.memory_to_grow(size) + self.held.memory_to_grow(0),
        }
    }

    /// Whether to keep the buckets through a spill. They go if other tasks have shrunk this one's share, or if
    /// they leave so little room for held frames that runs would be tiny.
    fn buckets_still_pay(&self, task: &Task) -> bool {
        self.buckets.as_ref().is_some_and(|buckets| {
            buckets.memory() <= task.memory.fair_share() / 4 * 3
                && self.held.bytes() >= MIN_BUFFER / 4
        })
    }

    /// Turns the records behind the pointers into held frames, if there are enough and the memory is free.
    /// Fresh pages cost more than encoding does, and frames take a third of the room.
    fn encode_pointers_if_due(&mut self, task: &mut Task) -> Result<bool> {
        let Self { layout, partitions, pointers, held, pipe, .. } = self;
        if *partitions <= MOST_BUCKETS || pointers.len() < *partitions as usize * RECORDS_PER_FRAME
        {
            return Ok(false);
        }
        // An upper bound: any two consecutive frames of one partition hold more than `frame_bytes` together.
        let frames = *partitions as usize + 2 * pointers.bytes() / frame_bytes(*layout);
        let output = pipe.max_output(pointers.bytes()) + frames * HeldFrames::MOST_PER_FRAME;
        if task.memory.room_for(pointers.memory() + held.memory_to_grow(output)) != Room::Granted {
            return Ok(false);
        }
        let mut framer = Framer::new(task, pipe, *layout, held);
        pointers.drain(|partition, record| framer.push_packed(partition, record))?;
        framer.finish()?;
        task.memory.shrink_to(self.memory_to_grow(0));
        Ok(true)
    }

    /// Makes room for a record. Returns whether it was taken too, as a frame of its own.
    fn make_room(
        &mut self,
        task: &mut Task,
        partition: u32,
        (key, value): (&[u8], &[u8]),
        size: usize,
    ) -> Result<bool> {
        let Some(buckets) = &self.buckets else {
            return self.pointers.grow(size).map(|()| false);
        };
        let fits = buckets.can_hold(size);
        self.seal(task, partition)?;
        if fits {
            return Ok(false);
        }
        let mut packed = Vec::new();
        try_reserve(&mut packed, size)?;
        packed.resize(size, 0);
        Packing::new(self.layout).pack(key, value, &mut packed);
        self.pipe.push(task, RawFrame::packed(partition, 1, &packed), &mut self.held).map(|()| true)
    }

    fn move_to_buckets(&mut self, task: &mut Task, capacity: usize) -> Result<()> {
        (self.record_bytes, self.tried_growing) = (self.pointers.average_bytes(), false);
        let mut buckets =
            self.task_layout.buckets(task, self.partitions, capacity, self.record_bytes)?;
        let mut pointers = std::mem::replace(
            &mut self.pointers,
            Pointers::new(self.layout, self.partitions, &task.context.budget.recycler),
        );
        pointers.drain(|partition, record| {
            while !buckets.push_packed(partition, record) {
                let Some(full) = buckets.take(partition) else {
                    let alone = RawFrame::packed(partition, 1, record);
                    return self.pipe.push(task, alone, &mut self.held);
                };
                self.pipe.push(task, full, &mut self.held)?;
            }
            Ok(())
        })?;
        self.buckets = Some(buckets);
        Ok(())
    }

    /// Moves to larger buckets if the codec asks for longer frames, and the memory is free. They then
    /// save more time and bytes than leaving the cache costs.
    fn grow_buckets_if_due(&mut self, task: &mut Task) -> Result<()> {
        if !self.pipe.wants_long_frames() || std::mem::replace(&mut self.tried_growing, true) {
            return Ok(());
        }
        let Self { task_layout, partitions, buckets, record_bytes, held, pipe, .. } = self;
        let capacity = large_bucket_bytes(task, *partitions);
        let Some(old) = buckets.as_mut().filter(|old| 2 * old.capacity() <= capacity) else {
            return Ok(());
        };
        // At worst, every old bucket becomes a frame.
        let frames =
            pipe.max_output(old.memory()) + *partitions as usize * HeldFrames::MOST_PER_FRAME;
        let both = old.memory() + RowBuckets::memory_for(*partitions, capacity);
        if pipe.reserve_for_large_frames(task)
            && task.memory.room_for(both + held.memory_to_grow(frames)) == Room::Granted
        {
            let mut new = task_layout.buckets(task, *partitions, capacity, *record_bytes)?;
            for partition in 0..*partitions {
                if let Some(raw) = old.take(partition).filter(|&raw| !new.adopt(raw)) {
                    pipe.push(task, raw, held)?;
                }
            }
            *old = new;
            task.memory.shrink_to(self.memory_to_grow(0));
        }
        Ok(())
    }

    /// Delivers the held frames and the pointers' records by partition, and with `all` the buckets' too.
    fn drain(
        &mut self,
        task: &mut Task,
        all: bool,
        consumer: &mut dyn FrameConsumer,
    ) -> Result<()> {
        let Self { layout, partitions, pointers, buckets, held, pipe, .. } = self;
        pipe.flush(held)?;
        join(&mut held.drain(), consumer, |consumer| match buckets {
            None => {
                let mut framer = Framer::new(task, pipe, *layout, consumer);
                pointers.drain(|partition, record| framer.push_packed(partition, record))?;
                framer.finish()
            }
            Some(buckets) => {
                for partition in (0..*partitions).filter(|_| all) {
                    if let Some(raw) = buckets.take(partition) {
                        pipe.push(task, raw, consumer)?;
                    }
                }
                pipe.flush(consumer)
            }
        })
    }

    fn drop_buffers(&mut self, task: &mut Task) {
        self.pointers = Pointers::new(self.layout, self.partitions, &task.context.budget.recycler);
        (self.buckets, self.held) = (None, HeldFrames::new(&task.context.budget.recycler));
        task.memory.release();
    }
}
