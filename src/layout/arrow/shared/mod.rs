//! Values that many rows share: the entries of dictionaries, and the strings behind views and runs.
//!
//! Such a field has a stream of *ids*, each of which names an *entry* that the task holds once. An id of
//! zero means that the row holds its entry itself, as it does when nothing repeats or memory is short.
//! A string's entry is its bytes, and a dictionary's is a record of the shape of its values.
//!
//! A writer's [`Interner`] gathers entries and sends each segment those that it needs, ahead of its
//! rows. A reader's [`Receiver`] keeps them for as long as rows name them.

mod intern;
mod order;
mod receive;
mod send;

use std::sync::{Arc, Mutex, OnceLock};

use indexmap::IndexSet;
use rapidhash::v3::{DEFAULT_RAPID_SECRETS, rapidhash_v3, rapidhash_v3_micro_inline};

pub(crate) use self::intern::Interner;
pub(super) use self::order::{Merged, merge};
pub(super) use self::receive::Receiver;
pub(crate) use self::send::{Sent, Usage};
use super::{Built, Kind, Shape, Table};

/// A field whose items have ids.
pub(super) struct SharedField {
    pub path: String,
    /// The place of the column that holds it.
    pub column: usize,
    /// The stream of ids.
    pub ids: usize,
    /// The level and the stream of the entries that rows hold themselves.
    pub level: usize,
    pub bytes: usize,
    /// For a dictionary: a shape whose one column is its values.
    pub values: Option<Arc<Shape>>,
    pub ordered: bool,
    /// For an ordered dictionary in a key of ranges: the entries by which the bounds were ranked.
    pub range_order: Option<IndexSet<Vec<u8>>>,
}

/// An entry in two parts: its bytes on level 0, and the rest.
pub(super) type Parts<'a> = [&'a [u8]; 2];

impl SharedField {
    pub fn split<'a>(&self, entry: &'a [u8]) -> Parts<'a> {
        entry.split_at(self.values.as_ref().map_or(0, |values| values.head_bytes)).into()
    }

    /// A hash of an entry's value, which is zero only for a null.
    #[inline(always)]
    pub fn hash(&self, [head, tail]: Parts) -> u64 {
        match &self.values {
            Some(values)
                if head[0] != 0 || !matches!(values.root.children[0].kind, Kind::Text { .. }) =>
            {
                Self::hash_record(values, [head, tail])
            }
            _ => rapidhash_v3_micro_inline::<true, false>(tail, &DEFAULT_RAPID_SECRETS) | 1,
        }
    }

    fn hash_record(values: &Shape, [head, tail]: Parts) -> u64 {
        let node = &values.root.children[0];
        if head[0] >> node.bit & 1 == 1 || matches!(node.kind, Kind::Null) {
            return 0;
        }
        if !node.needs_rebuilding() {
            return (rapidhash_v3(head).rotate_left(1) ^ rapidhash_v3(tail)) | 1;
        }
        // Dictionaries and runs inside it hold more than its value.
        let (entry, mut key) = ([head, tail].concat(), Vec::new());
        let table = Table::of_record(values, &entry).expect("a shredder made it");
        if !matches!(node.kind, Kind::Union { .. }) && table.is_null(node, 0) {
            return 0;
        }
        table.item_key::<true>(node, 0, &mut key);
        rapidhash_v3(&key) | 1
    }
}

/// Entries, back to back.
#[derive(Clone, Default, PartialEq, Hash)]
pub(super) struct Entries {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Entries {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> &[u8] {
        &self.bytes[if at == 0 { 0 } else { self.ends[at - 1] }..self.ends[at]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|at| self.get(at))
    }

    pub fn push(&mut self, parts: Parts) {
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.ends.push(self.bytes.len());
    }

    fn holds(&self, at: usize, [head, tail]: Parts) -> bool {
        self.get(at).split_at_checked(head.len()) == Some((head, tail))
    }

    fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.bytes.truncate(self.ends.last().copied().unwrap_or(0));
        self.bytes.shrink_to_fit();
    }
}

impl<'a> FromIterator<&'a [u8]> for Entries {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(all: I) -> Self {
        let mut entries = Self::default();
        all.into_iter().for_each(|entry| entries.push([&[], entry]));
        entries
    }
}

/// Entries that are numbered together.
#[derive(Default)]
pub(super) struct Group {
    pub entries: Entries,
    /// Whether they are a dictionary as the host wrote it.
    pub whole: bool,
    /// In a writer: the hash of each.
    pub hashes: Vec<u64>,
    /// What each sorts as, if its entry set is ranked.
    pub ranks: Vec<u32>,
    /// In a reader: the array that its batches share, or `None` if one array cannot hold so much.
    pub built: OnceLock<Option<Built>>,
}

/// The entries of one field.
#[derive(Default)]
pub(super) struct EntrySet {
    pub groups: Vec<Group>,
    /// Whether keys hold ranks in place of values.
    pub ranked: bool,
    /// In a reader: the last whole dictionary to arrive, which a batch of nulls is given.
    pub latest: Option<usize>,
    /// In a reader: the last groups to be merged, in rising order, and the result if they agreed.
    pub merged: Mutex<(Vec<usize>, Option<Merged>)>,
}

impl EntrySet {
    #[inline(always)]
    pub fn entry(&self, id: u64) -> &[u8] {
        let (group, index) = place(id);
        self.groups[group].entries.get(index)
    }
}

#[inline(always)]
pub(super) fn id(group: usize, index: usize) -> u64 {
    (group as u64) << 32 | (index as u64 + 1)
}

/// The group and the index that an id names.
#[inline(always)]
pub(super) fn place(id: u64) -> (usize, usize) {
    ((id >> 32) as usize, (id as u32).wrapping_sub(1) as usize)
}
