//! cutdeck is a shuffle engine that any data engine can plug in. It moves records from map tasks to reduce
//! partitions, and spills, sorts and combines them inside a fixed memory budget.
//!
//! # The life of a shuffle
//!
//! Each process has one [`Manager`]. The one that registers a shuffle is its *driver*.
//!
//! 1. The driver describes the shuffle as a [`Dependency`], and registers it for a [`Handle`].
//! 2. Each map task gets a [`Writer`], writes [`Batch`]es, and commits for a [`MapStatus`].
//! 3. The driver takes each status, in [`Manager::commit_map_status`].
//! 4. Each reduce task opens a [`Reader`] of some partitions, and takes batches until [`Next::End`].
//! 5. The driver unregisters the shuffle, which deletes its files.
//!
//! ```
//! use cutdeck::*;
//!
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
//! manager.unregister_shuffle(&handle)?;
//! # Ok::<(), Error>(())
//! ```
//!
//! # Across processes
//!
//! A [`Handle`], a [`MapStatus`] and a [`BlockList`] travel as bytes, by any means that the host has. Here
//! two managers stand for two processes, and count words.
//!
//! ```
//! use cutdeck::*;
//!
//! let (driver, executor) = (Manager::new(&Options::new())?, Manager::new(&Options::new())?);
//! let counts = Dependency::new(1, Layout::Bytes { key: Width::Fixed(2), value: Width::Fixed(0) })
//!     .with_partitioner(Partitioner::Hash)
//!     .with_aggregator(Aggregator::Count)
//!     .with_map_side_combine(true);
//! let handle = driver.register_shuffle(0, 1, counts)?;
//!
//! let (sent, task) = (Handle::from_bytes(&handle.to_bytes())?, TaskOptions::default());
//! let mut writer = executor.get_writer(&sent, 0, 0, &task)?;
//! let keys = Column::Fixed { data: b"tobeorto", width: 2 };
//! writer.write(Batch { count: 4, keys, values: Column::ABSENT }, None)?;
//! let status = writer.commit()?.to_bytes();
//!
//! driver.commit_map_status(MapStatus::from_bytes(&status)?)?;
//! let blocks = driver.plan_read(&handle, 0..ALL_MAPS, 0..1)?.to_bytes();
//!
//! let mut reader = executor.open_block_reader(&sent, BlockList::from_bytes(&blocks)?, &task)?;
//! let Next::Records(batch) = reader.next_batch()? else { panic!("no records") };
//! assert_eq!(batch.iter().last(), Some((&b"to"[..], &2i64.to_le_bytes()[..])));
//! driver.unregister_shuffle(&handle)?;
//! # Ok::<(), Error>(())
//! ```
//!
//! A host that names, commits and fetches the files itself, as Spark does, registers nothing. It uses an
//! [`OutputWriter`], and a [`Decoder`] or a [`Sorter`].
//!
//! # Errors
//!
//! Every failure is an [`Error`], whose [`ErrorKind`] decides what the host does next. After
//! [`ErrorKind::FetchFailed`], pass the map of [`Error::failed_block`] to [`Manager::report_lost`], run the
//! [`Manager::missing_maps`] again, and open a new reader.
//!
//! # Features
//!
//! | Feature | Default | It adds |
//! |---|---|---|
//! | `arrow` | Yes | The Arrow layout, with batches as `ArrayData`: see `Dependency::arrow` |
//! | `record-batch` | No | The same with `RecordBatch`: see `Writer::write_record_batch` |
//! | `net` | Yes | The block server, its clients, push-merge and the metrics servlets |
//! | `s3` | No | Map output in S3-compatible object storage |

// Parts of the engine serve only Arrow or the network. They need no gates of their own.
#![cfg_attr(not(all(feature = "arrow", feature = "net")), allow(dead_code, unused_imports))]

#[cfg(feature = "arrow")]
mod arrow;
pub mod clean;
mod codec;
mod context;
mod debug;
mod error;
#[cfg(feature = "fault-injection")]
#[doc(hidden)]
pub mod faults;
#[cfg(not(feature = "fault-injection"))]
mod faults;
#[doc(hidden)]
// Its doc comments are the C header's, where brackets index arrays.
#[allow(missing_debug_implementations, rustdoc::broken_intra_doc_links)]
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
#[cfg(feature = "record-batch")]
mod record_batch;
mod sort;
mod store;
#[cfg(feature = "arrow")]
#[doc(hidden)] // It serves the Python package, and may change in any release.
#[allow(missing_debug_implementations)]
pub mod stream;
mod sys;
mod task;
mod thread;
mod thread_pool;
mod tracker;
mod write;

#[cfg(feature = "record-batch")]
pub use arrow_array;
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
