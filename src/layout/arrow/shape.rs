//! A schema as flat streams.
//!
//! A *level* is a set of streams with equally many items. Level 0 has an item for each row. Each list and each
//! string opens a new level, and a stream of *counts* in the parent level says how many items each has there.
//! So `list<string>` has three levels: one with the list sizes, one with the string lengths, and one with the bytes.
//! Every field also owns a bit, set for null, in a mask stream of its level.

use std::sync::{Arc, OnceLock};

use arrow_schema::Schema;

use super::node::Node;
use super::schema::SchemaNode;
use super::shared::SharedField;
use crate::error::Result;

/// What a stream holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Numbers,
    /// The null bits of this many fields.
    Mask(u32),
    /// The lengths of strings, which are encoded together with their bytes.
    Lengths,
    Text,
    /// How many items each row has on this level, which is two or more down. It lets a tail be split without
    /// walking it. A frame of streams leaves it out, since the counts imply it.
    RowCounts(usize),
    /// In a shape with ids: a hash of each row's values, for digests and round-robin. They cannot hash the
    /// row's bytes, since ids may differ between attempts of a task. It is not stored.
    RowHash,
}

impl Role {
    pub fn is_stored(self) -> bool {
        !matches!(self, Self::RowCounts(_) | Self::RowHash)
    }
}

pub(super) struct Stream {
    pub role: Role,
    pub level: usize,
    /// 1, 2, 4 or 8 bytes an item.
    pub width: usize,
    /// For a stream on level 0: its offset in a record.
    pub place: usize,
    /// The tag bytes before it in a frame. A stream that is not stored on its own has none.
    pub tags: Vec<u8>,
    /// Whether it lies inside a list, so that a frame must state its number of items.
    pub nested: bool,
    /// The outermost field with ids that it belongs to.
    pub shared: Option<usize>,
}

#[derive(Default)]
pub(super) struct Level {
    pub parent: usize,
    /// The stream that says how many items each of the parent's items has.
    pub counts: usize,
    /// The stream that says how many items each row has.
    pub row_counts: usize,
    pub masks: Vec<usize>,
}

pub(crate) struct Shape {
    pub schema: Schema,
    /// The schema exactly as the host gave it, with the metadata that `schema` cannot hold.
    pub nodes: Vec<SchemaNode<'static>>,
    /// The struct of all columns.
    pub root: Node,
    pub(super) streams: Vec<Stream>,
    pub(super) levels: Vec<Level>,
    /// The streams on level 0, which make up the fixed-size *head* of a record.
    pub(super) heads: Vec<usize>,
    /// The others, which make up its *tail*. Each comes after the stream of its counts.
    pub(super) tails: Vec<usize>,
    /// The size of a record's head.
    pub head_bytes: usize,
    /// The fields that have ids.
    pub(super) shared: Vec<SharedField>,
    /// The levels whose items a reader must deduplicate or gather, which takes scratch memory. Each is given as
    /// one of its mask streams, whose length tells the number of items.
    pub(super) rebuilt: Vec<usize>,
    pub(super) by_value: OnceLock<Arc<Shape>>,
}

impl Shape {
    pub fn new(schema: Schema) -> Result<Self> {
        Self::build(schema, true, 0)
    }

    /// The same schema with no ids, in which every row holds all its values, as cutdeck 1.0 stored it.
    pub fn by_value(&self) -> Result<Arc<Self>> {
        if self.by_value.get().is_none() {
            let _ = self.by_value.set(Arc::new(Self::build(self.schema.clone(), false, 0)?));
        }
        Ok(Arc::clone(self.by_value.get().expect("it has been set")))
    }

    pub fn has_ids(&self) -> bool {
        !self.shared.is_empty()
    }

    /// Whether a reader needs scratch memory to rebuild dictionaries, views, runs or dense unions.
    pub fn needs_rebuilding(&self) -> bool {
        !self.rebuilt.is_empty()
    }

    /// Whether rows vary in size.
    pub fn has_tails(&self) -> bool {
        !self.tails.is_empty()
    }

    /// An estimate of the memory that it holds.
    pub fn memory(&self) -> usize {
        self.streams.len() * 2 * size_of::<Node>()
    }
}
