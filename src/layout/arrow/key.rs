//! Keys as bytes that sort the way their columns do, so that ranges and the sorter need no types.
//!
//! ```text
//! (int16, string)   key
//! (null, "a")       01         02 61 00 00   a null is its mark alone; a string ends with two zeros
//! (-1, "")          02 7f ff   02 00 00      a number is big-endian, with its sign bit flipped
//! (5, null)         02 80 05   01
//! ```
//!
//! A descending field has the bytes after its mark inverted.

use std::ops::Range;

use super::array::unsigned;
use super::node::{Kind, Node, NumberKind};
use super::shared::{SharedField, place, string_value};
use super::table::Table;
use crate::error::Result;
use crate::model::{BatchBuf, KeyField, float_rank};

/// What comes before a value, and the marks of a null that sorts before or after all values.
pub(super) const VALUE: u8 = 2;
const NULL_FIRST: u8 = 1;
const NULL_LAST: u8 = 3;
/// Ends a list. It is below every mark, so a list sorts before any longer one that begins with it.
const END: u8 = 0;

impl Table<'_> {
    /// Appends the key of each of `rows` to the keys of `batch`. The caller updates the batch's count.
    pub fn append_keys(
        &self,
        key: &[KeyField],
        rows: Range<usize>,
        batch: &mut BatchBuf,
    ) -> Result<()> {
        if self.append_flat_keys(key, rows.clone(), &mut batch.keys)? {
            return Ok(());
        }
        let mut bytes = Vec::new();
        for row in rows {
            bytes.clear();
            for field in key {
                let node = &self.shape.root.children[field.position as usize];
                if self.is_null(node, row) {
                    bytes.push(null_mark(field));
                    continue;
                }
                bytes.push(VALUE);
                let start = bytes.len();
                self.value_key::<false>(node, row, &mut bytes);
                if field.descending {
                    bytes[start..].iter_mut().for_each(|byte| *byte = !*byte);
                }
            }
            let keys = &mut batch.keys;
            keys.room(bytes.len())?.copy_from_slice(&bytes);
            keys.len += bytes.len();
            keys.offsets.push(keys.len as u32);
        }
        Ok(())
    }

    /// Appends a value or a null. For sorting, 0.0 equals -0.0 and all NaNs are equal. With `EXACT`, which is
    /// for deduplicating, only identical values get the same bytes.
    #[inline]
    pub(super) fn item_key<const EXACT: bool>(&self, node: &Node, at: usize, out: &mut Vec<u8>) {
        // Nulls of different children of a union are equal as keys, but are not the same value.
        let null = if EXACT { self.is_masked(node, at) } else { self.is_null(node, at) };
        out.push(if null { NULL_FIRST } else { VALUE });
        if !null {
            self.value_key::<EXACT>(node, at, out);
        }
    }

    fn value_key<const EXACT: bool>(&self, node: &Node, at: usize, out: &mut Vec<u8>) {
        match node.kind {
            Kind::Null => {}
            Kind::Boolean { values } => out.push(self.streams[values][at]),
            Kind::Number { values, width, sort } => {
                number_key::<EXACT>(unsigned(self.streams[values], width, at), width, sort, out)
            }
            Kind::Dictionary { .. } | Kind::Interned if let Some(field) = node.shared => {
                match (&self.entry_sets[field], self.id(field, at)) {
                    (entry_set, id @ 1..) if entry_set.ranked && !EXACT => {
                        let (group, index) = place(id);
                        put(out, entry_set.groups[group].ranks[index].into(), 4)
                    }
                    _ => entry_key::<EXACT>(&self.shape.shared[field], self.entry(field, at), out),
                }
            }
            Kind::Wide { first, stored, sort: NumberKind::MonthDayNano, .. } => {
                let [dates, nanos, ..] = self.wide(first, stored, at);
                [(dates, 4), (dates >> 32, 4), (nanos, 8)]
                    .into_iter()
                    .for_each(|(part, width)| signed(out, part, width));
            }
            Kind::Wide { first, stored, .. } => {
                let words = self.wide(first, stored, at);
                signed(out, words[stored - 1], 8);
                words[..stored - 1].iter().rev().for_each(|word| put(out, *word, 8));
            }
            Kind::Text { .. } => text_key(self.text(node, at), out),
            Kind::List { .. } if let Some((field, entry)) = self.list_entry(node, at) => {
                entry_key::<EXACT>(field, entry, out)
            }
            Kind::List { level, .. } => {
                self.range(level, at)
                    .for_each(|item| self.item_key::<EXACT>(&node.children[0], item, out));
                out.push(END);
            }
            Kind::Struct => {
                node.children.iter().for_each(|child| self.item_key::<EXACT>(child, at, out))
            }
            Kind::Union { choices, ref ids, .. } => {
                let choice = self.choice(node, choices, at);
                out.push(ids[choice] as u8);
                self.item_key::<EXACT>(&node.children[choice], at, out);
            }
            Kind::Dictionary { .. } | Kind::Runs { .. } if EXACT => {
                self.item_key::<EXACT>(&node.children[0], at, out)
            }
            Kind::Dictionary { .. } | Kind::Interned | Kind::Runs { .. } => {
                self.value_key::<EXACT>(&node.children[0], at, out)
            }
        }
    }
}

/// Appends the value of an entry. A damaged one appends nothing, and is refused when it is assembled.
pub(super) fn entry_key<const EXACT: bool>(field: &SharedField, entry: &[u8], out: &mut Vec<u8>) {
    let values = field.entry_shape();
    let node = &values.root.children[0];
    match node.kind {
        _ if field.string_dictionary => text_key(string_value(entry).unwrap_or_default(), out),
        _ if entry.len() < values.head_bytes => {}
        Kind::Text { .. } => text_key(&entry[values.head_bytes..], out),
        Kind::Number { width, sort, .. } => {
            number_key::<EXACT>(unsigned(&entry[1..], width, 0), width, sort, out)
        }
        _ => Table::of_record(values, entry)
            .iter()
            .for_each(|table| table.value_key::<EXACT>(node, 0, out)),
    }
}

#[inline(always)]
fn number_key<const EXACT: bool>(value: u64, width: usize, sort: NumberKind, out: &mut Vec<u8>) {
    put(out, number_rank::<EXACT>(value, width, sort), width)
}

/// An unsigned number of the same width that sorts as the value does.
#[inline(always)]
pub(super) fn number_rank<const EXACT: bool>(value: u64, width: usize, sort: NumberKind) -> u64 {
    match sort {
        NumberKind::Unsigned => value,
        NumberKind::Float if !EXACT => float_rank(value, width),
        NumberKind::DayTime => value.rotate_left(32) ^ (1 << 63 | 1 << 31),
        _ => value ^ 1 << (8 * width - 1),
    }
}

pub(super) fn null_mark(field: &KeyField) -> u8 {
    if field.nulls_last { NULL_LAST } else { NULL_FIRST }
}

/// A zero byte is followed by 255, and the end is two zeros.
#[inline(always)]
fn text_key(text: &[u8], out: &mut Vec<u8>) {
    if text.contains(&0) {
        text.iter()
            .for_each(|&byte| out.extend_from_slice(&[byte, 255][..1 + usize::from(byte == 0)]));
    } else {
        out.extend_from_slice(text);
    }
    out.extend_from_slice(&[0, 0]);
}

#[inline(always)]
fn signed(out: &mut Vec<u8>, value: u64, width: usize) {
    put(out, value ^ 1 << (8 * width - 1), width)
}

#[inline(always)]
fn put(out: &mut Vec<u8>, value: u64, width: usize) {
    out.extend_from_slice(&(value << (64 - 8 * width)).to_be_bytes());
    out.truncate(out.len() - 8 + width);
}
