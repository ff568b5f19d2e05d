//! What a layout adds if its host writes and reads columns: an [`Intake`] to turn those into records,
//! and a [`Batcher`] to turn records back.

use std::sync::Arc;

/// A host's batch of columns, a batch that is made for a host, and their schema. A build without
/// Arrow has no values of these types.
pub(crate) use super::arrow::{
    Array as InputColumns, Built as OutputColumns, Shape as ColumnSchema,
};
use super::frame::{DigestKind, FrameConsumer};
use super::traits::{Output, RecordStore, TaskLayout};
use crate::error::{Refusable, Result};
use crate::model::{Dependency, Placer};
use crate::task::Task;

pub(crate) trait ColumnLayout: TaskLayout {
    fn schema(&self) -> &Arc<ColumnSchema>;

    fn intake(
        &self,
        task: &mut Task,
        dependency: &Dependency,
        digest: Option<DigestKind>,
    ) -> Result<Box<dyn Intake>>;

    /// `sorted_by` is given if the reader sorts.
    fn batcher(&self, task: &mut Task, sorted_by: Option<&Dependency>) -> Result<Box<dyn Batcher>>;
}

/// Takes a host's batches of columns for a writer.
pub(crate) trait Intake: Send {
    /// Gives `store` the rows from `first` on, and returns how many it took. `given` has the host's
    /// partition for every row of the batch.
    fn write(
        &mut self,
        task: &mut Task,
        store: &mut dyn RecordStore,
        placer: &Placer,
        batch: &InputColumns<'_>,
        first: usize,
        given: Option<&[u32]>,
    ) -> Refusable<usize>;

    /// Calls `write` to send the rows' frames to `file`. Ahead of each partition's rows, it inserts the shared
    /// values that those rows refer to, such as dictionary entries.
    fn add_shared_values(
        &mut self,
        task: &mut Task,
        file: &mut dyn FrameConsumer,
        write: &mut dyn FnMut(&mut Task, &mut dyn FrameConsumer) -> Result<()>,
    ) -> Result<()>;
}

/// Joins what a reader or decoder produces into batches of columns.
pub(crate) trait Batcher: Output + Send + Sync {
    /// Keeps what was added, and empties the output. Says whether a batch of `rows` rows needs more.
    fn wants_more(&mut self, task: &mut Task, rows: usize) -> Result<bool>;

    /// A batch of up to `rows` rows, unless it has none.
    fn take(&mut self, task: &mut Task, rows: usize) -> Result<Option<OutputColumns>>;
}
