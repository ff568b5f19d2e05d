//! Shuffles of whole Arrow streams, for hosts that hold streams and run no tasks of their own.
//!
//! [`shuffle`] cuts its input into splits of rows, writes each as a map on some core, and returns the
//! partitions as streams. [`Destination`] writes a stream to any writer, and [`Batches`] makes a stream of
//! any reader.
//!
//! Calls that wait take an *interrupt*: a callback that they run now and then on the caller's thread. If it
//! returns an error, the call stops with that error. Python uses it for Ctrl-C.

mod batches;
mod feed;
mod files;
mod job;
mod keys;
mod maps;
mod outputs;
mod ranges;
mod sample;
mod shuffled;
mod splits;
mod write;

use std::time::Duration;

pub use batches::Batches;
pub use files::Extent;
pub use job::Progress;
pub use keys::{Arrangement, Key, Partitioning};
pub use maps::{Input, shuffle};
pub use shuffled::Shuffled;
pub use write::{Destination, interruptibly};

pub use crate::ffi::arrow::foreign::{ForeignBatch, ForeignSchema, ForeignStream};

/// How often a waiting call consults its interrupt.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
