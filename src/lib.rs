//! cutdeck: the shuffle engine that any data engine can plug in.
//!
//! ```
//! use cutdeck::*;
//!
//! # fn main() -> Result<()> {
//! let manager = Manager::new(&Options::new())?;
//! let layout = Layout::Bytes { key: Width::Variable, value: Width::Fixed(0) };
//! let handle = manager.register_shuffle(0, 1, Dependency::new(2, layout))?;
//! let task = TaskOptions::default();
//!
//! let mut writer = manager.get_writer(&handle, 0, 0, &task)?;
//! let keys = Column::Variable { data: b"cutthedeck", offsets: &[0, 3, 6, 10] };
//! writer.write(Batch { count: 3, keys, values: Column::ABSENT }, Some(&[1, 0, 1]))?;
//! manager.commit_map_status(writer.commit()?)?;
//!
//! let mut reader = manager.open_reader(&handle, 0..ALL_MAPS, 1..2, &task)?;
//! let mut words = Vec::new();
//! while let Next::Records(batch) = reader.next_batch()? {
//!     words.extend(batch.iter().map(|(key, _)| key.to_vec()));
//! }
//! assert_eq!(words, [&b"cut"[..], b"deck"]);
//! manager.unregister_shuffle(&handle)
//! # }
//! ```

// Parts of the engine serve only Arrow or the network. They need no gates of their own.
#![cfg_attr(not(all(feature = "arrow", feature = "net")), allow(dead_code, unused_imports))]

#[cfg(feature = "arrow")]
mod arrow;
pub mod clean;
mod codec;
mod context;
mod error;
#[cfg(feature = "fault-injection")]
#[doc(hidden)]
pub mod faults;
#[cfg(not(feature = "fault-injection"))]
mod faults;
#[doc(hidden)]
pub mod ffi;
mod frames;
#[cfg(feature = "net")]
mod http;
pub mod inspect;
mod layout;
mod lifetime;
mod lock;
mod manager;
mod memory;
pub mod metrics;
mod model;
#[cfg_attr(not(feature = "net"), path = "net/absent.rs")]
mod net;
mod options;
mod publish;
mod random;
mod read;
mod sort;
mod store;
#[cfg(feature = "arrow")]
pub mod stream;
mod sys;
mod task;
mod thread;
mod thread_pool;
mod tracker;
mod write;

pub use error::{Error, ErrorKind, FailedBlock, Result};
pub use manager::{Manager, OutputFiles};
pub use metrics::config::Section;
pub use metrics::sinks::Sink;
pub use metrics::sources::executor::{ExecutorSource, FileSystemReport, TaskReport};
pub use metrics::system::{Findings, MetricsSystem};
pub use metrics::task::{Figure, Figures};
pub use model::{
    Aggregator, Batch, BatchBuffers, Callbacks, Column, ColumnBuffer, Combiner, Comparator,
    Dependency, KeyField, KeyOrdering, KeyType, Layout, MAX_FIELDS, MAX_MAPS, MAX_PARTITIONS,
    MAX_RECORD_BYTES, Number, Partitioner, Width,
};
pub use options::{Options, Setting};
pub use read::{Decoder, Next, Reader, Sorter};
pub use task::{Canceller, TaskControl, TaskOptions};
pub use tracker::{ALL_MAPS, BlockList, CommitOutcome, Handle, Loss, MapStatus, WriterKind};
pub use write::{OutputSummary, OutputWriter, Writer};
#[cfg(feature = "arrow")]
pub use {arrow_data, arrow_schema};
