//! The map side: writers that turn batches into one data file, with partitions in order.

mod data_file;
mod engine;
mod held;
mod partitioned;
mod pointers;

use std::sync::Arc;
use std::time::Instant;

pub use data_file::OutputSummary;
use engine::Engine;
pub(crate) use engine::WritePlan;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::layout::{self, ColumnSchema, InputColumns};
use crate::metrics::task::Figure;
use crate::model::refused::Refused;
use crate::model::{Batch, Dependency, Layout};
use crate::publish::{Finished, Target};
use crate::store::{Committed, NewFile};
use crate::task::{Running, Task, TaskControl, TaskOptions, task_control};
use crate::tracker::MapStatus;

/// A write of so few records is usually over in less time than it takes to time it.
const BRIEF_BATCH: usize = 4;

/// Fills a data file that the host names, for hosts that own paths and commit, as Spark does.
/// Dropping it before it finishes leaves no file.
pub struct OutputWriter {
    running: Running<Engine>,
    layout: Layout,
    /// The schema, in the Arrow layout.
    pub(crate) schema: Option<Arc<ColumnSchema>>,
    partitions: u32,
    pub(crate) refused: Refused,
}

task_control!(OutputWriter, running);

impl OutputWriter {
    pub(crate) fn new(
        context: &Arc<Context>,
        dependency: &Dependency,
        options: &TaskOptions,
        plan: WritePlan,
    ) -> Result<Self> {
        let mut task = Task::new(context, options.host_memory);
        let picked = layout::for_task(&mut task, dependency)?;
        let engine = Engine::new(&mut task, dependency, &picked, &options.callbacks, plan)?;
        let mut running = Running::new(task, engine, Figure::WriteNanos);
        running.spills_by(Engine::release, &options.callbacks);
        let &Dependency { layout, partitions, .. } = dependency;
        let schema = picked.1.map(|columns| Arc::clone(columns.schema()));
        Ok(Self { running, layout, schema, partitions, refused: Refused::default() })
    }

    /// The layout of the batches that it takes.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The number of partitions.
    pub fn partitions(&self) -> u32 {
        self.partitions
    }

    /// Whether its summary will have checksums.
    pub fn has_checksums(&self) -> bool {
        self.running.lock().task.context.checksum.is_some()
    }

    /// Writes a batch, with each record's partition if the shuffle's partitioner is `Given`.
    ///
    /// Returns how many records it took. That is all of them, unless the task has host memory and
    /// needs more: then grant it or spill, and write the rest, or the writer refuses to finish.
    /// A batch that is rejected for its content or size writes nothing, and the writer goes on.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) or [`LimitExceeded`](crate::ErrorKind::LimitExceeded)
    /// for a batch that does not fit the shuffle. Nothing of it is written, and the writer goes on. Any other error,
    /// such as [`Io`](crate::ErrorKind::Io), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`Cancelled`](crate::ErrorKind::Cancelled), fails the task, and later calls repeat it.
    pub fn write(&mut self, batch: Batch<'_>, partitions: Option<&[u32]>) -> Result<usize> {
        self.layout.check_records()?;
        let timed = batch.count > BRIEF_BATCH;
        let taken = self
            .running
            .call_timed_if(timed, |engine, task| engine.write(task, batch, partitions))??;
        self.refused.note_batch(batch, partitions, taken);
        Ok(taken)
    }

    /// As [`Self::write`], for the rows from `first` on of a batch of columns. `partitions` has an id
    /// for every row of the batch.
    pub(crate) fn write_columns(
        &mut self,
        batch: &InputColumns<'_>,
        first: usize,
        partitions: Option<&[u32]>,
    ) -> Result<usize> {
        let timed = batch.len > BRIEF_BATCH;
        self.running.call_timed_if(timed, |engine, task| {
            engine.write_columns(task, batch, first, partitions)
        })?
    }

    /// Writes the data file. The writer takes no more records.
    ///
    /// # Errors
    /// [`InvalidState`](crate::ErrorKind::InvalidState) if the writer has ended, or took only part of the last batch.
    /// Any other error, such as [`Io`](crate::ErrorKind::Io), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`Cancelled`](crate::ErrorKind::Cancelled), fails the task, and later calls repeat it.
    pub fn finish(&mut self) -> Result<OutputSummary> {
        self.finish_with(|_, file, summary| {
            file.keep();
            Ok(summary)
        })
    }

    /// Drops what was written. The writer takes no more records.
    pub fn abort(&mut self) {
        self.running.close(Error::state("the writer was aborted"));
    }

    fn finish_with<T>(
        &mut self,
        publish: impl FnOnce(&WritePlan, NewFile, OutputSummary) -> Result<T>,
    ) -> Result<T> {
        self.refused.check_none().or_else(|incomplete| self.running.refuse(incomplete))?;
        self.running.last_call(Error::state("the writer has already finished"), |engine, task| {
            let start = Instant::now();
            let (file, summary) = engine.finish(task)?;
            task.canceller.check()?;
            let published = publish(&engine.plan, file, summary);
            task.figures.add_time_since(Figure::CommitNanos, start);
            published
        })
    }
}

/// Writes one map attempt's output and commits it. Dropping it before the commit leaves no file.
pub struct Writer {
    output: OutputWriter,
    target: Target,
}

task_control!(Writer, output.running);

impl Writer {
    pub(crate) fn new(output: OutputWriter, target: Target) -> Self {
        Self { output, target }
    }

    /// See [`OutputWriter::write`].
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) or [`LimitExceeded`](crate::ErrorKind::LimitExceeded)
    /// for a batch that does not fit the shuffle. Nothing of it is written, and the writer goes on. Any other error,
    /// such as [`Io`](crate::ErrorKind::Io), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`Cancelled`](crate::ErrorKind::Cancelled), fails the task, and later calls repeat it.
    pub fn write(&mut self, batch: Batch<'_>, partitions: Option<&[u32]>) -> Result<usize> {
        self.output.write(batch, partitions)
    }

    /// Publishes the output, and returns its status for the driver. If this map id was committed
    /// before, that output stands, and the status describes it.
    ///
    /// # Errors
    /// Those of [`OutputWriter::finish`], and [`Io`](crate::ErrorKind::Io) if the output cannot be published.
    pub fn commit(&mut self) -> Result<MapStatus> {
        let context = Arc::clone(&self.output.running.lock().task.context);
        let canceller = self.canceller();
        let committed = self.output.finish_with(|plan, file, summary| {
            let OutputSummary { lengths, checksums, digest, .. } = summary;
            let content = Committed { map_index: plan.map_index, digest, lengths };
            let (disk, made_at) = (&plan.disk, &plan.data_target);
            let finished = Finished { file, content, checksums: &checksums, disk, made_at };
            self.target.commit(&context, finished, &|| canceller.check())
        });
        context.undo_if_unregistered(&self.target.handle, committed)
    }

    /// Drops what was written. The writer takes no more records.
    pub fn abort(&mut self) {
        self.output.abort();
    }

    pub(crate) fn output(&mut self) -> &mut OutputWriter {
        &mut self.output
    }
}
