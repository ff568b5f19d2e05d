//! Rows into columns. Every guess is checked against every row.

use super::{Head, kind, padded};
use crate::codec::bytes::{grown, load_word, low_bytes};
use crate::codec::column::{
    LANE_MEMORY, LaneHistory, StringsHistory, gather, span, span_len, span_start,
};
use crate::codec::simd::vectorized;
use crate::error::Result;
use crate::records::payload::encoder::Group;

/// The most fields that are told apart. Wider rows come too few to a frame.
const MAX_FIELDS: usize = 1400;
/// The bytes that wide decimals and intervals take up, whatever their length.
const RESERVED: u64 = 16;

#[derive(Default)]
struct Field {
    /// In this group: a column of strings of this kind, or `END` for a lane.
    kind: u8,
    lane: LaneHistory,
    strings: Option<Box<StringsHistory>>,
}

/// A value for each row of the group.
#[derive(Default)]
struct Lanes {
    /// Each row's span in the packed bytes.
    rows: Vec<u64>,
    /// Where each row's unclaimed tail starts.
    cursors: Vec<u64>,
    slots: Vec<u64>,
    nulls: Vec<u64>,
    spans: Vec<u64>,
}

pub(in crate::records::payload) struct RowSplitter {
    head: Head,
    fields: Vec<Field>,
    null_words: Vec<LaneHistory>,
    rest: StringsHistory,
    lanes: Lanes,
}

impl RowSplitter {
    pub fn new(fields: usize) -> Self {
        let known = if fields <= MAX_FIELDS { fields } else { 0 };
        Self {
            head: Head { fields },
            fields: std::iter::repeat_with(Field::default).take(known).collect(),
            null_words: vec![LaneHistory::default(); known.div_ceil(64)],
            rest: StringsHistory::default(),
            lanes: Lanes::default(),
        }
    }

    pub fn memory(fields: usize) -> usize {
        let field = size_of::<Field>() + StringsHistory::MEMORY + 1;
        5 * LANE_MEMORY + (fields.min(MAX_FIELDS) + 2) * field
    }

    /// Appends the group's columns, and gives the packed bytes that it spans.
    pub fn split(&mut self, group: &mut Group) -> Result<usize> {
        let (packed, count, head) = (group.packed, group.count, self.head);
        let rows = grown(&mut self.lanes.rows, count);
        let used = locate(packed, rows);
        let shortest = vectorized!(rows.iter().map(|&row| span_len(row)).fold(u64::MAX, u64::min));
        if shortest < head.size() as u64 || !(1..=MAX_FIELDS).contains(&head.fields) {
            group.out.byte(kind::WHOLE);
            group.encoder.strings(packed, rows, &mut self.rest, group.segment, group.out)?;
            return Ok(used);
        }
        if used == count * (4 + head.size()) {
            self.fields.iter_mut().for_each(|field| field.kind = kind::END);
            group.out.byte(kind::END);
        } else {
            self.split_tails(group)?;
        }
        let (rows, values) = (&self.lanes.rows[..count], grown(&mut self.lanes.slots, count));
        for (index, field) in self.fields.iter_mut().enumerate() {
            if group.too_long() {
                break;
            }
            if index % 64 == 0 {
                gather(packed, places(rows, head.null_word(index)), values);
                group.encoder.lane(values, &mut self.null_words[index / 64], group.out);
            }
            if field.kind != kind::VALUES {
                gather(packed, places(rows, head.slot(index)), values);
                if field.kind == kind::EXTENTS {
                    let mark = |slot| if slot == 0 { 0 } else { span_len(slot) + 1 };
                    vectorized!(values.iter_mut().for_each(|slot| *slot = mark(*slot)));
                }
                group.encoder.lane(values, &mut field.lane, group.out);
            }
        }
        Ok(used)
    }

    /// Appends the columns of strings, and notes each field's kind.
    fn split_tails(&mut self, group: &mut Group) -> Result<()> {
        let (packed, count, head) = (group.packed, group.count, self.head);
        let mut tails = Tails {
            packed,
            head,
            rows: &self.lanes.rows[..count],
            cursors: grown(&mut self.lanes.cursors, count),
            slots: grown(&mut self.lanes.slots, count),
            nulls: grown(&mut self.lanes.nulls, count),
            nulls_at: None,
            spans: grown(&mut self.lanes.spans, count),
        };
        tails.cursors.fill(head.size() as u64);
        let mut next = 0;
        for (index, field) in self.fields.iter_mut().enumerate() {
            field.kind = tails.claim(index);
            if field.kind != kind::END && !group.too_long() {
                group.out.byte(field.kind);
                group.out.varint((index - std::mem::replace(&mut next, index + 1)) as u64);
                let history = field.strings.get_or_insert_default();
                group.encoder.strings(packed, tails.spans, history, group.segment, group.out)?;
            }
        }
        if tails.claim_rest() && !group.too_long() {
            group.out.byte(kind::REST);
            group.encoder.strings(packed, tails.spans, &mut self.rest, group.segment, group.out)?;
        } else {
            group.out.byte(kind::END);
        }
        Ok(())
    }
}

/// Fills `rows` with the spans of the first packed rows, and gives where they end.
fn locate(packed: &[u8], rows: &mut [u64]) -> usize {
    let size = |at: usize| u32::from_ne_bytes(packed[at..at + 4].try_into().expect("four bytes"));
    // While rows are as long as the first, finding one need not wait for the one before.
    let (first, mut at, mut alike) = (size(0), 0, 0);
    while alike < rows.len() && size(at) == first {
        rows[alike] = span(at as u64 + 4, first.into());
        (at, alike) = (at + 4 + first as usize, alike + 1);
    }
    for row in &mut rows[alike..] {
        let size = size(at);
        *row = span(at as u64 + 4, size.into());
        at += 4 + size as usize;
    }
    at
}

/// The place of the word at `offset` in each row.
#[inline(always)]
fn places(rows: &[u64], offset: usize) -> impl Iterator<Item = usize> {
    rows.iter().map(move |&row| span_start(row) as usize + offset)
}

/// The tails of a group's rows, which fields claim in order.
struct Tails<'a> {
    packed: &'a [u8],
    head: Head,
    rows: &'a [u64],
    cursors: &'a mut [u64],
    slots: &'a mut [u64],
    nulls: &'a mut [u64],
    /// The offset of the null word that `nulls` holds.
    nulls_at: Option<usize>,
    /// The bytes last claimed.
    spans: &'a mut [u64],
}

impl Tails<'_> {
    fn word(&self, row: usize, offset: usize) -> u64 {
        load_word(self.packed, span_start(self.rows[row]) as usize + offset)
    }

    /// Claims the bytes of `field` if its slots point at them, and gives its kind.
    fn claim(&mut self, field: usize) -> u8 {
        let offset = self.head.slot(field);
        let sample = (0..self.rows.len()).find(|&row| self.word(row, offset) != 0);
        if sample.is_none_or(|row| span_start(self.word(row, offset)) != self.cursors[row]) {
            return kind::END;
        }
        gather(self.packed, places(self.rows, offset), self.slots);
        let reserved = self.is_reserved(field);
        let extent = move |slot: u64| match (slot, reserved) {
            (0, _) | (_, false) => padded(span_len(slot)),
            (_, true) => RESERVED,
        };
        let each = self.slots.iter().zip(&*self.cursors).zip(self.rows).zip(&mut *self.spans);
        let strays = vectorized!(each.fold(0, |strays, (((&slot, &cursor), &row), claimed)| {
            *claimed = span(span_start(row) + cursor, span_len(slot));
            let elsewhere = if slot == 0 { 0 } else { span_start(slot) ^ cursor };
            strays | elsewhere | span_len(row).wrapping_sub(cursor + extent(slot)) >> 63
        }));
        if strays != 0 {
            return kind::END;
        }
        let plain = !reserved && self.is_plain(field);
        if !plain {
            for (claimed, &slot) in self.spans.iter_mut().zip(&*self.slots) {
                *claimed = span(span_start(*claimed), extent(slot));
            }
        }
        vectorized!(for (cursor, &slot) in self.cursors.iter_mut().zip(&*self.slots) {
            *cursor += extent(slot);
        });
        if plain { kind::VALUES } else { kind::EXTENTS }
    }

    /// Guesses whether the field in `slots` reserves its bytes, from what follows a short value.
    fn is_reserved(&self, field: usize) -> bool {
        let lengths = vectorized!(self.slots.iter().fold((0, 0), |(long, short), &slot| {
            let len = span_len(slot);
            (
                long | RESERVED.wrapping_sub(len),
                short | if slot == 0 { 0 } else { len.wrapping_sub(9) },
            )
        }));
        if lengths.0 >> 63 == 1 || lengths.1 >> 63 == 0 {
            return false;
        }
        let short = self.slots.iter().position(|&slot| slot != 0 && span_len(slot) <= 8);
        short.is_some_and(|row| {
            let end = self.cursors[row] + padded(span_len(self.slots[row]));
            let mut later =
                (field + 1..self.head.fields).map(|at| self.word(row, self.head.slot(at)));
            end != span_len(self.rows[row]) && !later.any(|slot| span_start(slot) == end)
        })
    }

    /// Whether the claimed values are padded with zeros, and the empty ones are null just when
    /// their slots are zero.
    fn is_plain(&mut self, field: usize) -> bool {
        let offset = self.head.null_word(field);
        if self.nulls_at.replace(offset) != Some(offset) {
            gather(self.packed, places(self.rows, offset), self.nulls);
        }
        let each = self.slots.iter().zip(&*self.nulls);
        let mislabelled = vectorized!(each.fold(0, |any, (&slot, nulls)| {
            let differs = u64::from(slot == 0) ^ nulls >> (field % 64) & 1;
            any | if span_len(slot) == 0 { differs } else { 0 }
        }));
        let padding = self.spans.iter().fold(0, |any, &claimed| {
            let (start, len) = (span_start(claimed), span_len(claimed));
            let last = load_word(self.packed, (start + padded(len) - 8) as usize);
            any | last & !low_bytes((len.wrapping_sub(1) % 8 + 1) as usize)
        });
        mislabelled | padding == 0
    }

    /// Claims all that is left, and says whether there was any.
    fn claim_rest(&mut self) -> bool {
        let each = self.rows.iter().zip(&*self.cursors).zip(&mut *self.spans);
        let left = vectorized!(each.fold(0, |any, ((&row, &cursor), rest)| {
            *rest = span(span_start(row) + cursor, span_len(row) - cursor);
            any | span_len(*rest)
        }));
        left != 0
    }
}
