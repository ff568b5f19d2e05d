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

/// Locks `mutex` even after a panic: figures that are one update behind are still worth having.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
