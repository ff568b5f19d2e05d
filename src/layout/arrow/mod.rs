//! The Arrow layout. `docs/arrow.md` is its guide, and `docs/format-payload.md` gives the bytes.
//!
//! A schema becomes a [`Shape`]: flat *streams* of numbers or bytes, with no offsets, bitmaps or
//! sharing. A batch is *shredded* into a [`Table`] of those streams, which is scattered to a row group for
//! each partition and encoded stream by stream. Readers decode into streams, and *assemble* batches.
//! Where there is no row group to scatter to, as in the sorter, a row travels as a row group of one.
//! Values that rows share are held apart from the streams: see [`shared`].

mod array;
mod assemble;
mod batcher;
mod buckets;
mod built;
mod collect;
mod compare;
mod encode;
mod entry_frames;
mod flat_key;
mod hash;
mod intake;
mod key;
mod nulls;
mod pages;
mod ranges;
mod row_group;
mod scatter;
mod schema;
mod shape;
mod shared;
mod shred;
mod table;
mod task;

pub(crate) use array::{Array, Encoding};
pub(crate) use built::{Built, Form};
use collect::Collector;
pub(crate) use intake::row_fingerprint;
pub(crate) use pages::Bytes;
use scatter::Rows;
pub(crate) use schema::{Entry, flatten};
pub(crate) use shape::{Extent, Kind, Node, Shape};
pub(crate) use shared::Interner;
pub(crate) use shred::Shredder;
pub(crate) use table::Table;
pub(super) use task::for_task;
