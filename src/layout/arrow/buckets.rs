//! A row group for each partition. A value is copied once, to the stream in which it will be encoded.
//!
//! Rows are taken in *passes*. A pass first gives each of its rows a [`Slot`] in its partition's bucket, and then
//! copies one stream at a time to those slots.

use std::sync::Arc;

use super::row_group::{Geometry, PACKED_HEADER, RowGroup};
use super::scatter::WILD_COPY_BYTES;
use super::shape::Shape;
use crate::error::Result;
use crate::layout::{Arrangement, Buckets, Columns, Evict, RawFrame, Slot};
use crate::memory::Region;
use crate::model::Batch;
use crate::task::Task;

/// The most rows in a pass.
const SLOTS: usize = 8192;
/// What a bucket leaves free, for copies that run past their end and for rounding up to its stride.
const MARGIN: usize = 3 * WILD_COPY_BYTES;

pub(super) struct ColumnBuckets {
    shape: Arc<Shape>,
    geometry: Geometry,
    pages: Region,
    /// Where each partition's next row goes.
    next: Vec<Slot>,
    slots: Vec<Slot>,
    /// Scratch for [`Self::plan`], with an item for each partition. It leaves them zero.
    arrivals: Vec<Arrivals>,
    /// The partitions whose buckets must be emptied before the next pass.
    overfull: Vec<u32>,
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

/// Totals of the frames made since `is_outgrown` last compared the geometry with the rows that come.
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
    /// none if too few rows would fit.
    pub fn new(
        task: &Task,
        shape: &Arc<Shape>,
        partitions: u32,
        capacity: usize,
        record_bytes: usize,
    ) -> Result<Option<Self>> {
        let shape = Arc::clone(shape);
        let tail_bytes = record_bytes.saturating_sub(PACKED_HEADER + shape.head_bytes);
        let Some(geometry) = Geometry::new(&shape, capacity - MARGIN, tail_bytes) else {
            return Ok(None);
        };
        let mut pages = Region::new(&task.context.budget.recycler);
        pages.grow(partitions as usize * geometry.stride)?;
        let next = (0..partitions).map(|partition| empty(&geometry, partition)).collect();
        Ok(Some(Self {
            shape,
            geometry,
            pages,
            next,
            slots: vec![Slot::default(); SLOTS],
            arrivals: vec![Arrivals::default(); partitions as usize],
            overfull: Vec::new(),
            limit: capacity - MARGIN,
            recent: Recent::default(),
        }))
    }

    /// Returns how many rows make the next pass, and notes the buckets that lack room for it.
    ///
    /// A long pass is faster, since it writes to each cache line several times. So buckets are emptied before
    /// a pass, and never cut it short. It brings no bucket more than a quarter of its capacity, so a bucket
    /// that is emptied is at least three quarters full.
    fn plan(&mut self, tails: &[u32], ids: &[u32]) -> usize {
        let Self { geometry, next, arrivals, overfull, .. } = self;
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
                overfull.push(id);
            }
        };
        if count < partitions as usize {
            ids[..count].iter().for_each(|id| note(*id));
        } else {
            (0..partitions).for_each(note);
        }
        count
    }

    /// Takes the rows of a pass, from `first` on, until one does not fit its bucket. Returns how many.
    fn push_rows(&mut self, rows: &dyn Columns, first: usize, ids: &[u32]) -> usize {
        let (geometry, next, mut count) = (self.geometry, &mut self.next[..], 0);
        for ((slot, id), tail) in self.slots.iter_mut().zip(ids).zip(&rows.tails()[first..]) {
            let Some(claimed) = claim(&geometry, &mut next[*id as usize], *tail as usize) else {
                break;
            };
            (*slot, count) = (claimed, count + 1);
        }
        rows.copy_to(first, &self.slots[..count], geometry.rows, &mut self.pages);
        count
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
    Slot { row_group: bucket as u32, row: 0, tail: (bucket + geometry.tails) as u32 }
}

#[inline(always)]
fn fits(geometry: &Geometry, next: &Slot, rows: u32, tails: usize) -> bool {
    let end = (next.tail - next.row_group) as usize + tails;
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

impl Buckets for ColumnBuckets {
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
        let tails = |next: &Slot| (next.tail - next.row_group) as usize - self.geometry.tails;
        self.next.iter().map(|next| next.row as usize * self.shape.head_bytes + tails(next)).sum()
    }

    fn push(&mut self, batch: Batch<'_>, ids: &[u32]) -> usize {
        batch.iter().zip(ids).take_while(|((_, record), id)| self.push_record(**id, record)).count()
    }

    fn push_packed(&mut self, partition: u32, record: &[u8]) -> bool {
        self.push_record(partition, &record[PACKED_HEADER..])
    }

    fn take(&mut self, partition: u32) -> Option<RawFrame<'_>> {
        let next =
            std::mem::replace(&mut self.next[partition as usize], empty(&self.geometry, partition));
        let start = next.row_group as usize;
        (next.row > 0).then(|| {
            self.recent.add(next.row as usize, next.tail as usize - start - self.geometry.tails);
            RawFrame {
                partition,
                count: next.row as usize,
                bytes: &self.pages[start..next.tail as usize],
                arrangement: Arrangement::RowGroup { room: self.geometry.rows },
            }
        })
    }

    fn push_columns(
        &mut self,
        rows: &dyn Columns,
        first: usize,
        ids: &[u32],
        evict: &mut dyn Evict,
    ) -> Result<Option<usize>> {
        let pass = &ids[..self.plan(&rows.tails()[first..], ids)];
        while let Some(partition) = self.overfull.pop() {
            evict(self, partition)?;
        }
        Ok(Some(self.push_rows(rows, first, pass)))
    }

    fn is_outgrown(&mut self) -> bool {
        if self.recent.frames < self.next.len().max(64) {
            return false;
        }
        let Recent { frames, rows, tail_bytes } = std::mem::take(&mut self.recent);
        Geometry::new(&self.shape, self.limit, tail_bytes / rows)
            .is_some_and(|better| better.rows > 3 * rows / frames)
    }
}
