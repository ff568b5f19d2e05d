//! Values that many rows share: the entries of dictionaries, and what lies behind views and runs.
//!
//! Such a field has a stream of *ids*, each of which names an *entry* that the task holds once. An id of
//! zero means a null, or that the row holds the entry *inline*, in the field's own column of strings.
//! It does that when sharing the value would save nothing, or when memory is short.
//!
//! Entries are numbered within *groups*. A *whole* group is a dictionary exactly as the host wrote it, and
//! every segment is sent all of it. Other entries are *loose*: a segment is sent those that its rows name.
//!
//! A writer's [`Interner`] gathers entries and sends them ahead of each segment's rows. A reader's
//! [`Receiver`] keeps them for as long as rows name them.
//!
//! # Example
//!
//! A map writes `size: dictionary<int8, string>` with the dictionary `["S", "M", "L"]` and the indexes
//! `[2, null, 0]`. The interner copies the dictionary to group 0, and each index becomes the id
//! `group << 32 | index + 1`:
//!
//! ```text
//! group 0, whole   "S" "M" "L"
//!
//! row      0     1     2
//! mask     0b00  0b10  0b00
//! ids      3     0     1
//! inline   ""    ""    ""
//! ```
//!
//! If the map ends here, each segment starts with all three entries. The receiver stores them as one of its
//! own groups, or finds that an earlier map sent the same, and rewrites the ids to match. Every batch then
//! shares one array `["S", "M", "L"]`, although no row uses `"M"`.
//!
//! Suppose instead that the shuffle has one partition, and a second batch has the dictionary `["XL", "S"]` and the
//! indexes `[0, 1, 1]`. The map no longer has one dictionary, so group 0 becomes loose. `"S"` is found there by
//! value, and `"XL"`, seen once, stays in its row:
//!
//! ```text
//! row      3     4     5
//! ids      0     1     1
//! inline   "XL"  ""    ""
//! ```
//!
//! The segment is sent only `"S"` and `"L"`, and its reader builds the dictionary `["L", "S", "XL"]` from the values
//! that it meets. Had the field been ordered, the second dictionary would have become the whole group 1, and the
//! reader would have [merged](order::merge) the two orders.

mod entries;
mod intern;
mod order;
mod receive;
mod send;

use std::sync::{Arc, Mutex, OnceLock};

use indexmap::IndexSet;
use rapidhash::v3::rapidhash_v3;

pub(super) use self::entries::Entries;
pub(crate) use self::intern::Interner;
pub(super) use self::order::{Merged, merge};
pub(super) use self::receive::Receiver;
pub(crate) use self::send::{Sent, Usage};
use super::array::widen;
use super::value_hash::hash_string;
use super::{Built, Kind, Node, Shape, Table};
use crate::codec::simd::vectorized;

/// A field whose items have ids.
///
/// An entry that is a string is just its bytes, except that a dictionary's may start with an [`ESCAPE`].
/// Any other entry is a record of the shape `values`.
pub(super) struct SharedField {
    pub path: String,
    /// The index of the column that holds it.
    pub column: usize,
    /// The stream of ids.
    pub ids: usize,
    /// The level and the stream of the inline entries.
    pub level: usize,
    pub bytes: usize,
    /// A shape whose one column has the type of the entries, unless the field is a plain string or a view.
    pub values: Option<Arc<Shape>>,
    pub dictionary: bool,
    /// Whether it is a dictionary of strings or binaries of variable size.
    pub string_dictionary: bool,
    /// The field itself, if it is a list view. A list that is not shared has no entry: its items lie in
    /// the child's streams, as those of any list do.
    pub list_view: Option<Node>,
    pub ordered: bool,
    /// For an ordered dictionary in the key of a range partitioner: the order that the bounds follow.
    pub range_order: Option<IndexSet<Vec<u8>>>,
}

/// In a dictionary of strings, this byte alone is a null entry, and a value that starts with it gets another in
/// front. It never occurs in UTF-8, so most dictionaries have no escapes, and their entries are an Arrow buffer as is.
pub(super) const ESCAPE: u8 = 0xff;

/// An entry of up to this many bytes is copied, hashed or compared faster than it is looked up.
pub(super) const SHORT_ENTRY: usize = 64;

/// An entry in two parts, which need not be adjacent: a record's head and tail, or any escape and a string.
pub(super) type Parts<'a> = [&'a [u8]; 2];

/// The entry for a value of a dictionary of strings, or for a null.
#[inline(always)]
pub(super) fn string_entry(value: Option<&[u8]>) -> Parts<'_> {
    match value {
        Some(text) if text.first() != Some(&ESCAPE) => [&[], text],
        _ => [&[ESCAPE], value.unwrap_or_default()],
    }
}

/// The inverse of [`string_entry`].
#[inline(always)]
pub(super) fn string_value(entry: &[u8]) -> Option<&[u8]> {
    match entry {
        [ESCAPE] => None,
        [ESCAPE, text @ ..] => Some(text),
        text => Some(text),
    }
}

impl SharedField {
    /// The shape of its entries.
    pub fn entry_shape(&self) -> &Arc<Shape> {
        self.values.as_ref().expect("the field is not one of strings")
    }

    /// As [`Self::hash`], for an inline entry. An empty one may also stand for a null.
    #[inline(always)]
    pub fn hash_inline(&self, entry: &[u8]) -> u64 {
        match &self.values {
            None => self.hash([&[], entry]),
            Some(_) if self.string_dictionary => self.hash(string_entry(string_value(entry))),
            Some(values) => {
                entry.split_at_checked(values.head_bytes).map_or(0, |parts| self.hash(parts.into()))
            }
        }
    }

    /// A hash of an entry's value, which is zero only for a null.
    #[inline(always)]
    pub fn hash(&self, [head, tail]: Parts) -> u64 {
        match &self.values {
            Some(values) if !self.string_dictionary => self.hash_record(values, [head, tail]),
            _ if tail.is_empty() && !head.is_empty() => 0,
            _ => hash_string(tail),
        }
    }

    fn hash_record(&self, values: &Shape, [head, tail]: Parts) -> u64 {
        let node = &values.root.children[0];
        if head[0] >> node.bit & 1 == 1 || matches!(node.kind, Kind::Null) {
            return 0;
        }
        if self.dictionary && !node.needs_rebuilding() {
            return (rapidhash_v3(head).rotate_left(1) ^ rapidhash_v3(tail)) | 1;
        }
        // The hash must go by value: a list view may be in streams in another attempt, and nested
        // dictionaries or runs can give equal values different records.
        let entry = [head, tail].concat();
        let table = Table::of_record(values, &entry).expect("a shredder made it");
        if !matches!(node.kind, Kind::Union { .. }) && table.is_null(node, 0) {
            return 0;
        }
        table.hash_value(node, 0)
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
    /// In a writer: false if no entry is a null.
    pub may_have_nulls: bool,
    /// The sort key of each, if its entry set is ranked.
    pub ranks: Vec<u32>,
    /// In a reader: the array that its batches share, or `None` if one array cannot hold so much.
    pub built: OnceLock<Option<Built>>,
}

/// The entries of one field.
#[derive(Default)]
pub(super) struct EntrySet {
    pub groups: Vec<Group>,
    /// Whether sort keys hold an entry's rank in its dictionary's order, and not its value.
    pub ranked: bool,
    /// In a reader: the last whole dictionary to arrive. A batch whose items are all null gets it.
    pub latest: Option<usize>,
    /// In a reader: a cache of the last merge. It has the groups' numbers in ascending order, and the result,
    /// which is `None` if their orders contradict each other.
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

/// If all `ids` but the zeros name one group: that group, and the highest index.
pub(super) fn only_group(ids: &[[u8; 8]]) -> Option<(usize, usize)> {
    let (below, most) = vectorized!(
        ids.iter()
            .map(widen)
            .fold((!0, 0), |(below, most), id| { (id.wrapping_sub(1).min(below), id.max(most)) })
    );
    (below >> 32 == most >> 32).then(|| place(most))
}

/// The group and the index that an id names.
#[inline(always)]
pub(super) fn place(id: u64) -> (usize, usize) {
    ((id >> 32) as usize, (id as u32).wrapping_sub(1) as usize)
}
