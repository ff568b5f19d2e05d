//! Metric types and their registry, the figures of each task, and Spark's metrics system.
//!
//! Each sink runs on a thread of its own and only reads, so no sink can delay a shuffle.

pub(crate) mod config;
mod counter;
mod histogram;
mod meter;
mod properties;
mod registry;
pub(crate) mod sinks;
mod snapshot;
pub(crate) mod sources;
pub(crate) mod system;
pub(crate) mod task;

pub use counter::Counter;
pub use histogram::{Distribution, Histogram};
pub use meter::{Meter, Rates, Timer};
pub use registry::Registry;
pub(crate) use registry::check_name;
pub use snapshot::{Reading, Snapshot, Value};
