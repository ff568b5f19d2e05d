//! The fast path for keys of plain numbers and strings, which makes the bytes of `key.rs` a column at a time.

use std::ops::Range;

use super::array::{widen, with_width};
use super::key::{VALUE, null_mark, number_rank};
use super::node::{Kind, Node};
use super::table::Table;
use crate::error::Result;
use crate::model::ColumnBuf;
use crate::model::KeyField;
use crate::model::packed::copy_short;

/// The zeros that end a string.
const END: [u8; 2] = [0; 2];

impl Table<'_> {
    /// Appends the key of each of `rows`, or returns false if a field is of another kind.
    pub(super) fn append_flat_keys(
        &self,
        key: &[KeyField],
        rows: Range<usize>,
        keys: &mut ColumnBuf,
    ) -> Result<bool> {
        let node = |field: &KeyField| &self.shape.root.children[field.position as usize];
        if !key.iter().all(|field| self.is_flat(node(field), &rows)) {
            return Ok(false);
        }
        let mut places = vec![0; rows.len()];
        key.iter().for_each(|field| self.add_sizes(node(field), rows.clone(), &mut places));
        let total = places.iter_mut().fold(0, |start, size| start + std::mem::replace(size, start));
        let out = keys.room(total)?;
        for field in key {
            self.write_field(field, node(field), rows.clone(), &mut places, out);
        }
        keys.offsets.extend(places.iter().map(|end| (keys.len + end) as u32));
        keys.len += total;
        Ok(true)
    }

    /// Whether the fast path serves. It does not for a string with a zero byte, which needs an escape.
    fn is_flat(&self, node: &Node, rows: &Range<usize>) -> bool {
        match node.kind {
            Kind::Number { .. } => true,
            Kind::Text { level, bytes, .. } if node.shared.is_none() => {
                let ends = &self.offsets[level];
                let text = &self.streams[bytes][ends[rows.start] as usize..ends[rows.end] as usize];
                text.iter().fold(u8::MAX, |least, byte| least.min(*byte)) > 0
            }
            _ => false,
        }
    }

    fn add_sizes(&self, node: &Node, rows: Range<usize>, sizes: &mut [usize]) {
        let nulls = self.has_nulls(node);
        for (size, row) in sizes.iter_mut().zip(rows) {
            *size += 1 + match node.kind {
                _ if nulls && self.is_masked(node, row) => 0,
                Kind::Number { width, .. } => width,
                Kind::Text { level, .. } => self.range(level, row).len() + END.len(),
                _ => unreachable!("it is flat"),
            };
        }
    }

    /// Writes each row's field at its place in `out`, and moves that place past it.
    fn write_field(
        &self,
        field: &KeyField,
        node: &Node,
        rows: Range<usize>,
        places: &mut [usize],
        out: &mut [u8],
    ) {
        let flip = if field.descending { u64::MAX } else { 0 };
        match node.kind {
            Kind::Number { values, width, sort } => with_width!(width, |W| {
                let values = self.streams[values].as_chunks::<W>().0;
                self.write_each(field, node, rows, places, out, |row, out| {
                    let rank = number_rank::<false>(widen(&values[row]), W, sort) ^ flip;
                    out[..W].copy_from_slice(&rank.to_be_bytes()[8 - W..]);
                    W
                })
            }),
            Kind::Text { level, bytes, .. } => {
                self.write_each(field, node, rows, places, out, |row, out| {
                    let text = self.string(level, bytes, row);
                    let out = &mut out[..text.len() + END.len()];
                    match text {
                        &[letter] => out[0] = letter,
                        _ => copy_short(text, &mut out[..text.len()]),
                    }
                    out[text.len()..].copy_from_slice(&END);
                    if field.descending {
                        out.iter_mut().for_each(|byte| *byte = !*byte);
                    }
                    out.len()
                })
            }
            _ => unreachable!("it is flat"),
        }
    }

    /// `write` puts a row's value at the start of a slice, and returns its size.
    #[inline(always)]
    fn write_each(
        &self,
        field: &KeyField,
        node: &Node,
        rows: Range<usize>,
        places: &mut [usize],
        out: &mut [u8],
        write: impl Fn(usize, &mut [u8]) -> usize,
    ) {
        let nulls = self.has_nulls(node);
        for (place, row) in places.iter_mut().zip(rows) {
            let is_null = nulls && self.is_masked(node, row);
            out[*place] = if is_null { null_mark(field) } else { VALUE };
            *place += 1 + if is_null { 0 } else { write(row, &mut out[*place + 1..]) };
        }
    }
}
