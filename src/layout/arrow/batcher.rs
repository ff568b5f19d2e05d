//! Reading Arrow batches: frames, or sorted records, are collected until they make one.
//!
//! A reader that sorts uses its collector twice. First it turns decoded frames into records with
//! keys, for the sorter. Then it turns the sorted records into batches.

use std::sync::Arc;

use super::collect::Collector;
use super::{Built, Shape};
use crate::codec::bytes::require;
use crate::error::Result;
use crate::layout::rows::{HAS_IDS, MAX_FRAME_BYTES, PayloadDecoder, shape};
use crate::layout::{Batcher, Output};
use crate::model::{BatchBuf, Dependency, KeyField, Layout, Partitioner};
use crate::task::Task;

/// A batch may always reach the first size, and the second where memory is plentiful.
const LEAST_BATCH_BYTES: usize = 256 << 10;
const MOST_BATCH_BYTES: usize = 64 << 20;

pub(super) struct ArrowBatcher {
    collector: Collector,
    /// Rows that came as records, on their way to the collector.
    records: BatchBuf,
    /// The rows and bytes that the collector has taken since the output was last emptied.
    count: usize,
    bytes: usize,
    /// The size at which a batch is cut short, unless more memory can be had.
    limit: usize,
    /// Set while rows are on their way to a sorter, and not to the host.
    sort: Option<Sort>,
}

/// An ordered dictionary's sort key is the rank of the entry. Ranks are first given in order of arrival, but a
/// later map may bring an entry that goes between two others. The rows are then sorted again, by final ranks.
struct Sort {
    key: Vec<KeyField>,
    /// Whether equal keys must only be adjacent, in any order.
    only_groups: bool,
    keys_are_final: bool,
}

impl ArrowBatcher {
    pub fn new(
        task: &mut Task,
        shape: &Arc<Shape>,
        layout: Layout,
        sorted_by: Option<&Dependency>,
    ) -> Result<Self> {
        let mut collector = Collector::new(Arc::clone(shape), &task.context.budget);
        let mut sort = None;
        if let Some(Dependency { key, partitioner, ordering, .. }) = sorted_by {
            task.memory.require(4 * MAX_FRAME_BYTES, 0, "sorting Arrow rows")?;
            let ranged = matches!(partitioner, Partitioner::Range(_));
            collector.start_sort(key, ranged, &mut task.memory)?;
            let only_groups = ordering.is_none() && !ranged;
            sort = Some(Sort { key: key.clone(), only_groups, keys_are_final: false });
        }
        let scratch = if shape.needs_rebuilding() { Collector::LEAST_SCRATCH } else { 0 };
        let batches = 2 * (LEAST_BATCH_BYTES + MAX_FRAME_BYTES) + scratch;
        task.memory.require(batches, 0, "making Arrow batches")?;
        let records = BatchBuf::new(layout);
        Ok(Self { collector, records, count: 0, bytes: 0, limit: LEAST_BATCH_BYTES, sort })
    }

    fn collect_records(&mut self) -> Result<()> {
        if self.records.count > 0 {
            self.collector.append(self.records.view())?;
            (self.count, self.bytes) = (self.count(), self.bytes());
            self.records.clear();
        }
        Ok(())
    }

    /// Collects what was added, and starts to count afresh.
    fn empty_output(&mut self) -> Result<()> {
        self.collect_records().map(|()| (self.count, self.bytes) = (0, 0))
    }

    /// Whether the batch may grow. It doubles the limit if the budget can spare that.
    fn has_room(&mut self, task: &mut Task) -> bool {
        while self.collector.rows() > 0 && self.collector.bytes() >= self.limit {
            // A page may be half empty, so each byte counts twice.
            if self.limit >= MOST_BATCH_BYTES || !task.memory.require_if_plentiful(2 * self.limit) {
                return false;
            }
            self.limit *= 2;
        }
        true
    }
}

impl Output for ArrowBatcher {
    fn count(&self) -> usize {
        self.count + self.records.count
    }

    fn bytes(&self) -> usize {
        self.bytes + self.records.bytes()
    }

    fn records(&mut self) -> &mut BatchBuf {
        &mut self.records
    }

    fn decode(&mut self, decoder: &mut PayloadDecoder, payload: &[u8], count: usize) -> Result<()> {
        let has_ids = payload.first().is_some_and(|tag| tag & HAS_IDS != 0);
        match count {
            0 => require(!has_ids, "it has ids but no rows")?,
            _ => self.collector.start_frame(has_ids)?,
        }
        decoder.decode_or(payload, count, &mut self.records, |kind, source, columns, arena| {
            if kind == shape::ENTRIES {
                let piece = source.take(source.0.len().min(MAX_FRAME_BYTES))?;
                return self.collector.extend_entries(piece);
            }
            self.bytes += self.collector.decode(source, count, columns, arena)?;
            self.count += count;
            Ok(())
        })?;
        self.collect_records()
    }

    fn end_frame(&mut self, task: &mut Task, count: usize) -> Result<()> {
        self.collector.end_frame(count, &mut task.memory).map(|entries| self.bytes += entries)
    }

    fn end_segment(&mut self) {
        self.collector.end_segment();
    }

    fn read_for_sorter(
        &mut self,
        task: &mut Task,
        keyed: &mut BatchBuf,
        read: &mut dyn FnMut(&mut Task, &mut dyn Output) -> Result<()>,
    ) -> Result<()> {
        if self.collector.rows() == 0 {
            read(task, self)?;
            self.empty_output()?;
        }
        let sort = self.sort.as_ref().expect("it was made for a reader that sorts");
        self.collector.take_records(&sort.key, keyed, &mut task.memory)
    }

    fn needs_new_keys(&mut self) -> Result<bool> {
        if let Some(sort) = self.sort.take().filter(|sort| !sort.keys_are_final)
            && self.collector.merge_orders(sort.only_groups)?
        {
            self.sort = Some(Sort { keys_are_final: true, ..sort });
        }
        Ok(self.sort.is_some())
    }
}

impl Batcher for ArrowBatcher {
    fn wants_more(&mut self, task: &mut Task, rows: usize) -> Result<bool> {
        if self.sort.is_some() {
            return Ok(true);
        }
        if self.collector.rows() == 0 {
            self.collector.expect(rows);
        }
        self.empty_output()?;
        Ok(self.collector.rows() < rows && self.has_room(task))
    }

    fn take(&mut self, task: &mut Task, rows: usize) -> Result<Option<Built>> {
        let any = self.collector.rows() > 0;
        any.then(|| self.collector.take_batch(rows, &mut task.memory)).transpose()
    }
}
