//! The Arrow layout. `docs/arrow.md` is its guide, and `docs/format-payload.md` gives the bytes.
//!
//! Arrow's offsets and bitmaps tie a row to its neighbours, so rows cannot be sent to partitions as they are.
//! A schema therefore becomes a [`Shape`]: flat *streams* of numbers or bytes, with lengths in place of offsets
//! and with each item's null bits in a *mask* of its own. Any run of rows is then a slice of every stream.
//!
//! ```text
//! batch --shred--> Table --scatter--> RowGroup --encode--> frame --collect--> Table --assemble--> batch
//! ```
//!
//! # Example
//!
//! | Row | `n: int32` | `s: string` | `l: list<int16>` | Partition |
//! |---|---|---|---|---|
//! | 0 | 7 | "ab" | [1, 2] | 0 |
//! | 1 | null | "" | [] | 1 |
//! | 2 | 9 | "xyz" | [null, 5] | 0 |
//!
//! **Shred** ([`shred`]) checks the host's arrays and makes a [`Table`] of seven streams. Those on *level* 0 have
//! an item for each row. A string or a list opens another level, for its bytes or its items.
//!
//! ```text
//! level  stream        items
//! 0      mask          0b0000  0b0010  0b0000   bit 0 is the batch's; bits 1 to 3 are n, s and l
//! 0      n             7       0       9        a null is stored as zero
//! 0      lengths of s  2       0       3        from the offsets 0 2 2 5
//! 1      bytes of s    a b             x y z    borrowed from the host
//! 0      sizes of l    2       0       2
//! 2      mask of l     0 0             1 0
//! 2      items of l    1 2             0 5
//! ```
//!
//! **Scatter** ([`scatter`]) copies each row to its partition's [`RowGroup`]. That has a column for each stream
//! of level 0, and then each row's *tail*: its items of all other streams. For partition 0:
//!
//! ```text
//! mask   n      lengths  sizes  tail of row 0     tail of row 2
//! 0 0 .  7 9 .  2 3 .    2 2 .  "ab"  0 0  1 2    "xyz"  1 0  0 5      . is room for more rows
//! ```
//!
//! A row group of one row, with no room to spare, is a plain *record*: a *head* of fixed size, and a tail. Rows
//! travel as records wherever there is no row group to scatter to, as in the sorter.
//!
//! **Encode** ([`encode`]) gathers the tails into streams again, and compresses each stream into a frame.
//!
//! **Collect** ([`collect`]) appends the decoded streams of every map's frames to one queue for each stream.
//!
//! **Assemble** ([`assemble`]) takes a batch's rows off the queues. It sums the lengths `2 3` to the offsets
//! `0 2 5`, and turns bit 0 of the masks `0 0 1 0` into the validity bitmap `0b1011`. The queues of `n`, of the
//! bytes and of the items are Arrow buffers already, so a large batch shares their memory.
//!
//! Values that rows share, such as a dictionary's, are held apart from the streams: [`shared`] has an example.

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
mod flatten;
mod hash;
mod intake;
mod key;
mod node;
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
mod value_hash;

pub(crate) use array::{Array, Encoding};
pub(crate) use built::{Built, Form};
pub(crate) use intake::row_fingerprint;
pub(crate) use node::{Extent, Kind, Node};
use scatter::Rows;
pub(crate) use schema::{SchemaNode, flatten};
pub(crate) use shape::Shape;
pub(crate) use shared::Interner;
pub(crate) use shred::Shredder;
pub(crate) use table::Table;
pub(super) use task::for_task;
