//! Metric types, their registry, and the plain figures of each task.

mod counter;
mod histogram;
mod meter;
mod registry;
mod snapshot;
pub(crate) mod task;

pub use counter::Counter;
pub use histogram::{Distribution, Histogram};
pub use meter::{Meter, Rates, Timer};
pub use registry::Registry;
pub(crate) use registry::check_name;
pub use snapshot::{Reading, Snapshot, Value};
