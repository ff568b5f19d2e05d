//! The seam between the engine and the layouts of records.
//!
//! A task calls [`for_task`] once, and then reaches its layout only through the traits of
//! [`traits`], once for each batch or frame. [`rows`] serves bytes and `UnsafeRow`s, and [`arrow`]
//! serves Arrow record batches.

#[cfg_attr(not(feature = "arrow"), path = "arrow/absent.rs")]
pub(crate) mod arrow;
mod frame;
pub(crate) mod rows;
mod traits;

use std::sync::Arc;

pub(crate) use frame::{
    Arrangement, Digest, DigestKind, FrameConsumer, FrameInfo, Purpose, RawFrame,
};
pub(crate) use traits::{
    Batcher, Buckets, Columns, Encoder, Evict, Intake, Output, RecordStore, Slot, TaskLayout,
};

/// A host's batch of columns, a batch that is made for a host, and their schema. A build without
/// Arrow has no values of these types.
pub(crate) use arrow::{Array as InputColumns, Built as OutputColumns, Shape as ColumnSchema};

use crate::error::Result;
use crate::model::{Dependency, Layout};
use crate::task::Task;

/// The layout of a shuffle's stored records.
pub(crate) fn for_task(task: &mut Task, dependency: &Dependency) -> Result<Arc<dyn TaskLayout>> {
    match dependency.stored_layout() {
        Layout::Arrow { .. } => arrow::for_task(task, dependency),
        layout => Ok(for_records(layout)),
    }
}

/// The layout of plain keys and values, such as those that a reader sorts.
pub(crate) fn for_records(layout: Layout) -> Arc<dyn TaskLayout> {
    Arc::new(rows::RowLayout(layout))
}
