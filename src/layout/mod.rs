//! The seam between the engine and the layouts of records.
//!
//! A task calls [`for_task`] once, and then reaches its layout only through [`traits`] and
//! [`columns`], once for each batch or frame. [`rows`] serves bytes and `UnsafeRow`s, and [`arrow`]
//! serves Arrow record batches.

#[cfg_attr(not(feature = "arrow"), path = "arrow/absent.rs")]
pub(crate) mod arrow;
mod columns;
mod frame;
pub(crate) mod rows;
mod traits;

use std::sync::Arc;

pub(crate) use frame::{
    Arrangement, Digest, DigestKind, FrameConsumer, FrameInfo, Purpose, RawFrame,
};
pub(crate) use traits::{Buckets, Columns, Encoder, Evict, Output, RecordStore, Slot, TaskLayout};

pub(crate) use columns::{
    Batcher, ColumnLayout, ColumnSchema, InputColumns, Intake, OutputColumns,
};

use crate::error::Result;
use crate::model::{Dependency, Layout};
use crate::task::Task;

/// The layout of a task's stored records, and the same layout as a [`ColumnLayout`] if the host uses columns.
pub(crate) type Picked = (Arc<dyn TaskLayout>, Option<Arc<dyn ColumnLayout>>);

pub(crate) fn for_task(task: &mut Task, dependency: &Dependency) -> Result<Picked> {
    Ok(match dependency.stored_layout() {
        Layout::Arrow { .. } => {
            let columns = arrow::for_task(task, dependency)?;
            (Arc::clone(&columns) as _, Some(columns))
        }
        layout => (for_records(layout), None),
    })
}

/// The layout of plain keys and values, such as those that a reader sorts.
pub(crate) fn for_records(layout: Layout) -> Arc<dyn TaskLayout> {
    Arc::new(rows::RowLayout(layout))
}
