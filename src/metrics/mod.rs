//! Metric types, their registry, and the plain figures of each task.

pub(crate) mod task;
