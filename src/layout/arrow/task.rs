//! The Arrow layout, as a task sees it.

use std::sync::Arc;

use super::batcher::ArrowBatcher;
use super::buckets::ColumnBuckets;
use super::encode::RowGroupEncoder;
use super::intake::ArrowIntake;
use super::shape::Shape;
use super::shared::Usage;
use crate::error::Result;
use crate::layout::rows::{PayloadEncoder, RowLayout, frame_bytes};
use crate::layout::{Batcher, Buckets, ColumnLayout, DigestKind, Encoder, Intake, TaskLayout};
use crate::model::{Dependency, Layout, Rule};
use crate::task::Task;

/// Columns encode better in larger buckets than rows need. They get those while all buckets fit in this much.
const LARGE_BUCKETS_BYTES: usize = 32 << 20;

struct ArrowLayout {
    /// Serves where rows are held as records.
    records: RowLayout,
    shape: Arc<Shape>,
    /// Which entries each partition's frames name, if rows have ids.
    usage: Option<Arc<Usage>>,
}

pub(crate) fn for_task(task: &mut Task, dependency: &Dependency) -> Result<Arc<dyn ColumnLayout>> {
    let shape = Arc::clone(dependency.shape()?);
    task.memory.require(shape.memory(), 0, "the schema")?;
    let usage = Usage::new(&shape, dependency.partitions).map(Arc::new);
    Ok(Arc::new(ArrowLayout { records: RowLayout(dependency.layout), shape, usage }))
}

impl TaskLayout for ArrowLayout {
    fn records(&self) -> Layout {
        self.records.0
    }

    fn encoder(&self, Task { context, .. }: &Task) -> Box<dyn Encoder> {
        let payload = PayloadEncoder::new(self.records(), context.codec, context.zstd_level);
        Box::new(RowGroupEncoder::new(Arc::clone(&self.shape), self.usage.clone(), payload))
    }

    fn encoder_memory(&self, task: &Task) -> usize {
        self.records.encoder_memory(task)
            + RowGroupEncoder::memory(&self.shape, frame_bytes(self.records()))
    }

    fn bucket_bytes(&self, _task: &Task, partitions: u32) -> usize {
        let least = frame_bytes(Layout::Rows { fields: self.shape.root.children.len() as u32 });
        (LARGE_BUCKETS_BYTES / partitions as usize).max(least).min(frame_bytes(self.records()))
    }

    fn buckets(
        &self,
        task: &Task,
        partitions: u32,
        capacity: usize,
        record_bytes: usize,
    ) -> Result<Box<dyn Buckets>> {
        if task.context.codec.is_columnar()
            && let Some(buckets) =
                ColumnBuckets::new(task, &self.shape, partitions, capacity, record_bytes)?
        {
            return Ok(Box::new(buckets));
        }
        self.records.buckets(task, partitions, capacity, record_bytes)
    }

    fn content_order(&self) -> Rule {
        if self.shape.has_ids() { Rule::LeadingHash } else { Rule::Content }
    }

    fn is_written_as_columns(&self) -> bool {
        true
    }
}

impl ColumnLayout for ArrowLayout {
    fn schema(&self) -> &Arc<Shape> {
        &self.shape
    }

    fn intake(
        &self,
        task: &mut Task,
        dependency: &Dependency,
        digest: Option<DigestKind>,
    ) -> Result<Box<dyn Intake>> {
        let intake = ArrowIntake::new(task, dependency, self.usage.clone(), digest)?;
        Ok(Box::new(intake))
    }

    fn batcher(&self, task: &mut Task, sorted_by: Option<&Dependency>) -> Result<Box<dyn Batcher>> {
        Ok(Box::new(ArrowBatcher::new(task, &self.shape, self.records(), sorted_by)?))
    }
}
