//! The shuffle through the Rust API, against simple models and against what real Spark computed.

#[cfg(feature = "arrow")]
mod arrow;
mod blocks;
mod commit;
mod host_memory;
mod keys;
mod mistakes;
mod model;
mod options;
mod sorter;
mod sorting;
mod spark;
mod storage;
mod support;
mod text;
mod tracker;
mod yielding;
