//! A row group for each partition. A value is copied once, to the stream in which it will be encoded.

use std::sync::Arc;

use crate::error::Result;
use crate::frames::FrameInfo;
use crate::layout::arrow::{Geometry, PACKED_HEADER, RowGroup, Rows, Shape, Slot, WILD_COPY_BYTES};
use crate::memory::Region;
use crate::model::Batch;
use crate::task::Task;
use crate::write::buckets::BucketStore;

/// The most rows in a pass.
const SLOTS: usize = 8192;

pub(in crate::write) struct ColumnBuckets {
    shape: Arc<Shape>,
    geometry: Geometry,
    pages: Region,
    /// Where each partition's next row goes.
    next: Vec<Slot>,
    slots: Vec<Slot>,
    /// For each partition. They are zero between plans.
    arrivals: Vec<Arrivals>,
    crowded: Vec<u32>,
    /// The most bytes in a bucket.
    limit: usize,
    recent: Recent,
}

/// What a pass brings to one bucket.
#[derive(Clone, Copy, Default)]
struct Arrivals {
    rows: u32,
    tails: u32,
}

/// The frames since the buckets' fit was last judged.
#[derive(Default)]
struct Recent {
    frames: usize,
    rows: usize,
    tail_bytes: usize,
}

impl Recent {
    fn add(&mut self, rows: usize, tail_bytes: usize) {
        (self.frames, self.rows, self.tail_bytes) =
            (self.frames + 1, self.rows + rows, self.tail_bytes + tail_bytes);
    }
}

impl ColumnBuckets {
    /// Buckets of at most `capacity` bytes, for packed records that average `record_bytes`. There are
    /// none if the task has another layout, if its codec wants records, or if too few rows would fit.
    pub fn new(
        task: &Task,
        partitions: u32,
        capacity: usize,
        record_bytes: usize,
    ) -> Result<Option<Self>> {
        let columnar = task.context.codec.is_columnar();
        let Some(shape) = task.shape.clone().filter(|_| columnar) else { return Ok(None) };
        let tail_bytes = record_bytes.saturating_sub(PACKED_HEADER + shape.head_bytes);
        let Some(geometry) = Geometry::new(&shape, capacity - 2 * WILD_COPY_BYTES, tail_bytes)
        else {
            return Ok(None);
        };
        let mut pages = Region::new(&task.context.spares);
        pages.grow(partitions as usize * geometry.stride)?;
        let next = (0..partitions).map(|partition| empty(&geometry, partition)).collect();
        Ok(Some(Self {
            shape,
            geometry,
            pages,
            next,
            slots: vec![Slot::default(); SLOTS],
            arrivals: vec![Arrivals::default(); partitions as usize],
            crowded: Vec::new(),
            limit: capacity - 2 * WILD_COPY_BYTES,
            recent: Recent::default(),
        }))
    }

    /// Returns how many rows make the next pass, and notes the buckets that lack room for it.
    ///
    /// A long pass over one stream uses each cache line several times, so full buckets must not end it.
    /// It brings no bucket more than a quarter of its room, so those that are emptied first are nearly full.
    pub fn plan(&mut self, tails: &[u32], ids: &[u32]) -> usize {
        let Self { geometry, next, arrivals, crowded, .. } = self;
        let most = Arrivals {
            rows: geometry.rows as u32 / 4,
            tails: (geometry.end - geometry.tails) as u32 / 4,
        };
        let (ids, arrivals) = (&ids[..ids.len().min(SLOTS)], &mut arrivals[..]);
        let mut count = 0;
        for (id, tail) in ids.iter().zip(tails) {
            let arrived = &mut arrivals[*id as usize];
            let tails = arrived.tails.saturating_add(*tail);
            if (arrived.rows == most.rows || tails > most.tails) && count > 0 {
                break;
            }
            (*arrived, count) = (Arrivals { rows: arrived.rows + 1, tails }, count + 1);
        }
        let partitions = next.len() as u32;
        let mut note = |id: u32| {
            let Arrivals { rows, tails } = std::mem::take(&mut arrivals[id as usize]);
            if !fits(geometry, &next[id as usize], rows, tails as usize) {
                crowded.push(id);
            }
        };
        if count < partitions as usize {
            ids[..count].iter().for_each(|id| note(*id));
        } else {
            (0..partitions).for_each(note);
        }
        count
    }

    /// A partition whose bucket should be emptied before the planned pass.
    pub fn next_overfull(&mut self) -> Option<u32> {
        self.crowded.pop()
    }

    /// Takes the rows of a pass, from `first` on, until one does not fit its bucket. Returns how many.
    pub fn push_rows(&mut self, rows: &Rows, first: usize, ids: &[u32]) -> usize {
        let (geometry, next, mut count) = (self.geometry, &mut self.next[..], 0);
        for ((slot, id), tail) in self.slots.iter_mut().zip(ids).zip(&rows.tails[first..]) {
            let Some(claimed) = claim(&geometry, &mut next[*id as usize], *tail as usize) else {
                break;
            };
            (*slot, count) = (claimed, count + 1);
        }
        rows.scatter(first, &self.slots[..count], geometry.rows, &mut self.pages);
        count
    }

    /// Whether rows have changed so much that new buckets would hold several times as many.
    pub fn is_outgrown(&mut self) -> bool {
        if self.recent.frames < self.next.len().max(64) {
            return false;
        }
        let Recent { frames, rows, tail_bytes } = std::mem::take(&mut self.recent);
        Geometry::new(&self.shape, self.limit, tail_bytes / rows)
            .is_some_and(|better| better.rows > 3 * rows / frames)
    }

    fn push_record(&mut self, partition: u32, record: &[u8]) -> bool {
        let tail = record.len() - self.shape.head_bytes;
        if tail > self.geometry.end - self.geometry.tails {
            self.recent.add(1, tail);
        }
        let Some(slot) = claim(&self.geometry, &mut self.next[partition as usize], tail) else {
            return false;
        };
        let (row_group, tail) =
            (&mut self.pages[slot.row_group as usize..], slot.tail - slot.row_group);
        RowGroup::put(
            &self.shape,
            record,
            row_group,
            self.geometry.rows,
            slot.row as usize,
            tail as usize,
        );
        true
    }
}

fn empty(geometry: &Geometry, partition: u32) -> Slot {
    let bucket = partition as usize * geometry.stride;
    Slot {
        row_group: (bucket + Geometry::START) as u32,
        row: 0,
        tail: (bucket + geometry.tails) as u32,
    }
}

#[inline(always)]
fn fits(geometry: &Geometry, next: &Slot, rows: u32, tails: usize) -> bool {
    let end = (next.tail - next.row_group) as usize + Geometry::START + tails;
    (next.row + rows) as usize <= geometry.rows && end <= geometry.end
}

#[inline(always)]
fn claim(geometry: &Geometry, next: &mut Slot, tail: usize) -> Option<Slot> {
    let slot = *next;
    if !fits(geometry, &slot, 1, tail) {
        return None;
    }
    (next.row, next.tail) = (slot.row + 1, slot.tail + tail as u32);
    Some(slot)
}

impl BucketStore for ColumnBuckets {
    fn memory(&self) -> usize {
        self.pages.len() + (3 * self.next.len() + SLOTS) * size_of::<Slot>()
    }

    fn capacity(&self) -> usize {
        self.geometry.end
    }

    fn can_hold(&self, packed_size: usize) -> bool {
        packed_size - PACKED_HEADER - self.shape.head_bytes
            <= self.geometry.end - self.geometry.tails
    }

    fn bytes(&self) -> usize {
        let tails = |next: &Slot| {
            (next.tail - next.row_group) as usize + Geometry::START - self.geometry.tails
        };
        self.next.iter().map(|next| next.row as usize * self.shape.head_bytes + tails(next)).sum()
    }

    fn push(&mut self, batch: Batch<'_>, ids: &[u32]) -> usize {
        batch.iter().zip(ids).take_while(|((_, record), id)| self.push_record(**id, record)).count()
    }

    fn push_packed(&mut self, partition: u32, record: &[u8]) -> bool {
        self.push_record(partition, &record[PACKED_HEADER..])
    }

    fn take(&mut self, partition: u32) -> Option<(FrameInfo, &[u8])> {
        let next =
            std::mem::replace(&mut self.next[partition as usize], empty(&self.geometry, partition));
        let start = next.row_group as usize - Geometry::START;
        (next.row > 0).then(|| {
            self.recent.add(next.row as usize, next.tail as usize - start - self.geometry.tails);
            let row_group =
                self.geometry.seal(&mut self.pages[start..], next.tail as usize - start);
            (FrameInfo::new(partition, next.row as usize), row_group)
        })
    }

    fn row_groups(&mut self) -> Option<&mut ColumnBuckets> {
        Some(self)
    }
}
