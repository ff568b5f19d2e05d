//! Records: their layouts, the batches that carry them, and how they are placed, ordered and combined.

mod batch;
mod layout;
pub(crate) mod packed;
pub(crate) mod payload;

pub(crate) use batch::BatchBuf;
pub use batch::{Batch, Column};
pub use layout::{Layout, MAX_RECORD_BYTES, Width};
