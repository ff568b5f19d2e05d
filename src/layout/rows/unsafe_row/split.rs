//! Rows into columns. Every guess is checked against every row.

use super::tails::Tails;
use super::{Head, kind};
use crate::codec::bytes::grown;
use crate::codec::column::{
    LANE_MEMORY, LaneHistory, MAX_ITEMS, Matrix, StringsHistory, even_spans, span, span_len,
};
use crate::codec::simd::vectorized;
use crate::error::Result;
use crate::layout::rows::MAX_FRAME_BYTES;
use crate::layout::rows::encoder::{Group, prefetch_all};

/// Rows with more fields are not split, since a frame holds too few of them.
const MAX_FIELDS: usize = 1400;

#[derive(Default)]
struct Field {
    /// In this group: a column of strings of this kind, or `END` for a lane.
    kind: u8,
    lane: LaneHistory,
    strings: Option<Box<StringsHistory>>,
}

pub(in crate::layout::rows) struct RowSplitter {
    head: Head,
    fields: Vec<Field>,
    null_words: Vec<LaneHistory>,
    rest: StringsHistory,
    /// Each row's span in the packed bytes.
    rows: Vec<u64>,
    heads: Matrix,
    cursors: Vec<u64>,
    claimed: Vec<u64>,
}

impl RowSplitter {
    pub fn new(fields: usize) -> Self {
        let known = if fields <= MAX_FIELDS { fields } else { 0 };
        Self {
            head: Head { fields },
            fields: std::iter::repeat_with(Field::default).take(known).collect(),
            null_words: vec![LaneHistory::default(); known.div_ceil(64)],
            rest: StringsHistory::default(),
            rows: Vec::new(),
            heads: Matrix::default(),
            cursors: Vec::new(),
            claimed: Vec::new(),
        }
    }

    pub fn memory(fields: usize) -> usize {
        let head = Head { fields: fields.min(MAX_FIELDS) };
        let heads = Matrix::memory((head.words() * MAX_ITEMS).min(MAX_FRAME_BYTES / 8));
        let histories = (head.words() + 1) * (size_of::<Field>() + StringsHistory::MEMORY);
        size_of::<Self>() + 3 * LANE_MEMORY + heads + histories
    }

    /// Appends the group's columns, and gives the packed bytes that it spans.
    pub fn split(&mut self, group: &mut Group) -> Result<usize> {
        let (packed, count, head) = (group.packed, group.count, self.head);
        let rows = grown(&mut self.rows, count);
        let (used, shortest) = locate(packed, rows);
        if shortest < head.size() || !(1..=MAX_FIELDS).contains(&head.fields) {
            group.out.byte(kind::WHOLE);
            group.encoder.strings(packed, rows, &mut self.rest, group.segment, group.out)?;
            return Ok(used);
        }
        self.heads.gather(packed, rows, 0, head.words());
        let tailless = used == count * (4 + head.size());
        if tailless {
            group.out.byte(kind::END);
        } else {
            self.split_tails(group)?;
        }
        for (word, history) in self.null_words.iter_mut().enumerate() {
            group.encoder.lane(self.heads.lane(word), history, group.out);
        }
        for (index, field) in self.fields.iter_mut().enumerate() {
            let slots = self.heads.lane_mut(head.slot(index));
            match if tailless { kind::END } else { field.kind } {
                _ if group.too_long() => break,
                kind::VALUES => continue,
                kind::EXTENTS => {
                    let mark = |slot| if slot == 0 { 0 } else { span_len(slot) + 1 };
                    let each = slots.iter_mut();
                    vectorized!(each.for_each(|slot| *slot = mark(*slot)));
                }
                _ => {}
            }
            group.encoder.lane(slots, &mut field.lane, group.out);
        }
        Ok(used)
    }

    /// Appends the columns of strings, and notes each field's kind.
    fn split_tails(&mut self, group: &mut Group) -> Result<()> {
        let (packed, count, head) = (group.packed, group.count, self.head);
        let mut tails = Tails {
            packed,
            head,
            rows: &self.rows[..count],
            heads: &self.heads,
            cursors: grown(&mut self.cursors, count),
            claimed: grown(&mut self.claimed, count),
        };
        tails.cursors.fill(head.size() as u64);
        let mut next = 0;
        for (index, field) in self.fields.iter_mut().enumerate() {
            field.kind = tails.claim(index);
            if field.kind != kind::END && !group.too_long() {
                group.out.byte(field.kind);
                group.out.varint((index - std::mem::replace(&mut next, index + 1)) as u64);
                let history = field.strings.get_or_insert_default();
                group.encoder.strings(packed, tails.claimed, history, group.segment, group.out)?;
            }
        }
        if tails.claim_rest() && !group.too_long() {
            group.out.byte(kind::REST);
            group.encoder.strings(
                packed,
                tails.claimed,
                &mut self.rest,
                group.segment,
                group.out,
            )?;
        } else {
            group.out.byte(kind::END);
        }
        Ok(())
    }
}

/// Fills `rows` with the spans of the first packed rows. Gives where they end, and the shortest size.
#[inline(never)]
fn locate(packed: &[u8], rows: &mut [u64]) -> (usize, usize) {
    let size = |record: &[u8]| u32::from_ne_bytes(*record.first_chunk().expect("a packed row"));
    // While rows are as long as the first, finding one need not wait for the one before.
    let first = size(packed);
    let stride = 4 + u64::from(first);
    let records = packed.chunks_exact(stride as usize).take(rows.len());
    let (alike, others) =
        rows.split_at_mut(records.take_while(|record| size(record) == first).count());
    let mut at = alike.len() as u64 * stride;
    even_spans(alike, span(4, first.into()), stride);
    if !others.is_empty() {
        prefetch_all(&packed[at as usize..]);
    }
    let mut shortest = first;
    for row in others {
        let size = size(&packed[at as usize..]);
        *row = span(at + 4, size.into());
        (at, shortest) = (at + 4 + u64::from(size), shortest.min(size));
    }
    (at as usize, shortest as usize)
}
