//! A buffer for each partition. A record is copied once, to where its frame will be encoded.

use super::MAX_FRAME_BYTES;
use crate::error::Result;
use crate::layout::{Arrangement, Buckets, RawFrame};
use crate::memory::{Region, prefetch};
use crate::model::packed::with_packing;
use crate::model::{Batch, Layout};
use crate::task::Task;

/// Padding after each buffer, so that their write positions do not all fall into the same cache sets.
const SKEW: usize = 64;

/// The most that large buckets take in all.
const LARGE_BUCKETS_BYTES: usize = 32 << 20;

/// The largest bucket that `task` can afford, for codecs and data that gain from long frames.
pub(crate) fn large_bucket_bytes(task: &Task, partitions: u32) -> usize {
    let all = (task.memory.fair_share() / 4).min(LARGE_BUCKETS_BYTES);
    ((all / partitions as usize) & !1023).min(MAX_FRAME_BYTES)
}

#[derive(Clone, Copy, Default)]
struct Fill {
    len: u32,
    count: u32,
}

pub(crate) struct RowBuckets {
    layout: Layout,
    capacity: usize,
    pages: Region,
    fills: Vec<Fill>,
}

impl RowBuckets {
    pub fn memory_for(partitions: u32, capacity: usize) -> usize {
        Region::default().len_for(partitions as usize * (capacity + SKEW + size_of::<Fill>()))
    }

    pub fn new(task: &Task, layout: Layout, partitions: u32, capacity: usize) -> Result<Self> {
        let mut pages = Region::new(&task.context.budget.recycler);
        pages.grow(partitions as usize * (capacity + SKEW))?;
        Ok(Self { layout, capacity, pages, fills: vec![Fill::default(); partitions as usize] })
    }
}

impl Buckets for RowBuckets {
    fn memory(&self) -> usize {
        Self::memory_for(self.fills.len() as u32, self.capacity)
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn bytes(&self) -> usize {
        self.fills.iter().map(|fill| fill.len as usize).sum()
    }

    fn push(&mut self, batch: Batch<'_>, ids: &[u32]) -> usize {
        let (pages, fills, capacity) = (&mut self.pages[..], &mut self.fills[..], self.capacity);
        with_packing!(self.layout, batch, |packing, keys, values| {
            for (at, id) in ids[..batch.count].iter().enumerate() {
                let (key, value) = (keys.get(at), values.get(at));
                let size = packing.header() + key.len() + value.len();
                let Some(slot) = slot(pages, fills, capacity, *id, size) else { return at };
                packing.pack(key, value, slot);
            }
            batch.count
        })
    }

    fn push_packed(&mut self, partition: u32, record: &[u8]) -> bool {
        let slot = slot(&mut self.pages, &mut self.fills, self.capacity, partition, record.len());
        slot.map(|slot| slot.copy_from_slice(record)).is_some()
    }

    fn adopt(&mut self, raw: RawFrame<'_>) -> bool {
        let adopted = matches!(raw.arrangement, Arrangement::Packed)
            && self.push_packed(raw.partition, raw.bytes);
        if adopted {
            self.fills[raw.partition as usize].count = raw.count as u32;
        }
        adopted
    }

    fn take(&mut self, partition: u32) -> Option<RawFrame<'_>> {
        let Fill { len, count } = std::mem::take(&mut self.fills[partition as usize]);
        let packed = &self.pages[partition as usize * (self.capacity + SKEW)..][..len as usize];
        (count > 0).then(|| RawFrame::packed(partition, count as usize, packed))
    }
}

#[inline(always)]
fn slot<'a>(
    pages: &'a mut [u8],
    fills: &mut [Fill],
    capacity: usize,
    partition: u32,
    size: usize,
) -> Option<&'a mut [u8]> {
    let fill = &mut fills[partition as usize];
    let len = fill.len as usize;
    if len + size > capacity {
        return None;
    }
    *fill = Fill { len: (len + size) as u32, count: fill.count + 1 };
    let start = partition as usize * (capacity + SKEW) + len;
    // The partition's next record will need these lines, and no hardware prefetcher follows so many streams.
    prefetch(pages, start + size + 64);
    if size > 64 {
        prefetch(pages, start + size + 128);
    }
    if size > 128 {
        prefetch(pages, start + size + 192);
        prefetch(pages, start + size + 256);
    }
    Some(&mut pages[start..start + size])
}
