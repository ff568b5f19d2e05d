//! Spark's metrics system: its configuration, and the sources and sinks that it names.
//!
//! Each sink runs on a thread of its own and only reads, so no sink can delay a shuffle.

mod config;
mod plan;
mod poller;
mod properties;
#[cfg(feature = "net")]
mod servlets;
mod sinks;
mod sources;
mod system;

pub use config::Section;
pub use plan::Findings;
pub use sinks::Sink;
pub use sources::executor::{ExecutorSource, FileSystemReport, TaskReport};
pub use system::MetricsSystem;
