//! The data model: dependencies, records and their layouts, the batches that carry them, and how they are placed, ordered and combined.

mod aggregate;
mod batch;
mod batched_sort;
mod bounds;
mod buffers;
mod builder;
mod check;
mod dependency;
mod key;
mod key_type;
mod layout;
mod merge_sort;
pub(crate) mod murmur;
mod order;
pub(crate) mod packed;
mod partition;
pub(crate) mod refused;

pub(crate) use aggregate::Fold;
pub use aggregate::{Aggregator, Combiner, Number};
pub use batch::{Batch, Column};
pub(crate) use batch::{BatchBuf, ColumnBuf};
pub(crate) use batched_sort::batched_sort;
pub(crate) use bounds::BoundsInUse;
pub use buffers::{BatchBuffers, ColumnBuffer};
pub use dependency::{Callbacks, Dependency, KeyOrdering, MAX_FIELDS, MAX_MAPS, MAX_PARTITIONS};
pub(crate) use key::Key;
pub use key::KeyField;
pub use key_type::KeyType;
pub(crate) use key_type::{decimal, float_rank};
pub use layout::{Layout, MAX_RECORD_BYTES, Width};
pub(crate) use merge_sort::merge_sort;
pub use order::Comparator;
pub(crate) use order::{Order, Record, Rule};
pub use partition::Partitioner;
pub(crate) use partition::{Keyed, Placer, RoundRobin};
