//! Columns into rows. Strings are written before the heads, since copying one may run over into the
//! next row's head.

use super::{Head, kind, padded};
use crate::codec::bytes::{Source, grown, grown_size, malformed, require};
use crate::codec::column::{
    LANE_MEMORY, MAX_ITEMS, Matrix, SLACK, copy_strings, even_spans, span, span_len, span_start,
};
use crate::codec::simd::vectorized;
use crate::error::Result;
use crate::layout::rows::decoder::Joiner;
use crate::layout::rows::{MAX_FRAME_BYTES, parts};
use crate::model::ColumnBuf;

/// A column of strings that has been decoded. Its spans wait in the lane of its field.
#[derive(Clone, Copy, Default)]
struct Strings {
    field: u16,
    kind: u8,
    longest: u32,
}

#[derive(Default)]
pub(in crate::layout::rows) struct RowJoiner {
    columns: Vec<Strings>,
    heads: Matrix,
    /// The spans of what no field claimed.
    rest: Vec<u64>,
    /// Each row's size, and then its span in the output.
    rows: Vec<u64>,
}

impl RowJoiner {
    pub fn memory(fields: usize) -> usize {
        let words = Head { fields }.words().min(MAX_FRAME_BYTES / 8);
        let heads = Matrix::memory((words * MAX_ITEMS).min(MAX_FRAME_BYTES / 8));
        2 * LANE_MEMORY + heads + grown_size(words) * size_of::<Strings>()
    }

    /// Appends a group of `count` rows to `out`.
    pub fn join(
        &mut self,
        fields: usize,
        count: usize,
        joiner: &mut Joiner,
        source: &mut Source,
        out: &mut ColumnBuf,
    ) -> Result<()> {
        if source.0.first() == Some(&kind::WHOLE) {
            source.byte()?;
            return parts::join(count, joiner, source, out);
        }
        let head = Head { fields };
        require(fields > 0, "rows with no fields have no lanes")?;
        joiner.spend(head.size().saturating_mul(count))?;
        self.heads.reshape(head.words(), count);
        let (columns, total) = self.read_strings(head, count, joiner, source)?;
        out.room(total + SLACK)?;
        self.place_rows(head, count, columns, out);
        let room = out.room(total + SLACK)?;
        if columns > 0 {
            self.write_tails(head, count, columns, joiner, room);
        }
        self.read_heads(head, count, columns, joiner, source)?;
        self.heads.scatter(&self.rows[..count], room);
        out.len += total;
        Ok(())
    }

    /// Decodes the columns of strings. Gives how many there were, and the bytes of all the rows.
    fn read_strings(
        &mut self,
        head: Head,
        count: usize,
        joiner: &mut Joiner,
        source: &mut Source,
    ) -> Result<(usize, usize)> {
        joiner.arena.truncate(0);
        let (mut columns, mut total, mut next) = (0, count * head.size(), 0);
        while next <= head.fields {
            let kind = source.byte()?;
            let (field, spans) = match kind {
                kind::END => break,
                kind::REST => (head.fields, grown(&mut self.rest, count)),
                kind::VALUES | kind::EXTENTS if next < head.fields => {
                    let field = next + source.size(head.fields - 1 - next)?;
                    (field, self.heads.lane_mut(head.slot(field)))
                }
                _ => return Err(malformed("unknown kind of field")),
            };
            let longest = joiner.decoder.strings(source, spans, &mut joiner.arena)?.longest as u32;
            let sizes = grown(&mut self.rows, count);
            let added = vectorized!({
                if columns == 0 {
                    sizes.fill(head.size() as u64);
                }
                sizes.iter_mut().zip(&*spans).fold(0, |sum, (size, &span)| {
                    *size += extent(kind, span);
                    sum + extent(kind, span) as usize
                })
            });
            joiner.spend(added)?;
            grown(&mut self.columns, columns + 1)[columns] =
                Strings { field: field as u16, kind, longest };
            (columns, total, next) = (columns + 1, total + added, field + 1);
        }
        Ok((columns, total))
    }

    /// Gives each row its place after the content of `out`, and notes there where it ends.
    fn place_rows(&mut self, head: Head, count: usize, columns: usize, out: &mut ColumnBuf) {
        let (rows, size, mut start) = (grown(&mut self.rows, count), head.size() as u64, 0);
        if columns == 0 {
            even_spans(rows, span(0, size), size);
        } else {
            rows.iter_mut().for_each(|row| (*row, start) = (span(start, *row), start + *row));
        }
        let base = out.len as u64;
        let ends = rows.iter().map(move |&row| (base + span_start(row) + span_len(row)) as u32);
        let offsets = &mut out.offsets;
        vectorized!(offsets.extend(ends));
    }

    /// Copies the strings into their rows, and turns their spans into slots.
    fn write_tails(
        &mut self,
        head: Head,
        count: usize,
        columns: usize,
        joiner: &mut Joiner,
        out: &mut [u8],
    ) {
        let (rows, cursors) = (&self.rows[..count], grown(&mut joiner.values, count));
        cursors.fill(head.size() as u64);
        let arena = joiner.arena.with_spare();
        for (index, &Strings { field, kind, longest }) in self.columns[..columns].iter().enumerate()
        {
            let spans = match kind {
                kind::REST => &mut self.rest[..count],
                _ => self.heads.lane_mut(head.slot(field.into())),
            };
            // A copy may run over into the next row's head, but not into strings that it already has.
            let reach = if index == 0 { SLACK } else { head.size().min(SLACK) };
            let places =
                rows.iter().zip(&*cursors).map(|(&row, cursor)| (span_start(row) + cursor) as u32);
            copy_strings::<true>(arena, spans, places, out, longest as usize, reach);
            let each = spans.iter_mut().zip(&mut *cursors);
            vectorized!(for (slot, cursor) in each {
                *slot = span(*cursor, span_len(*slot));
                *cursor += extent(kind, *slot);
            });
        }
    }

    /// Decodes the lanes, and finishes the slots of strings.
    fn read_heads(
        &mut self,
        head: Head,
        count: usize,
        columns: usize,
        joiner: &mut Joiner,
        source: &mut Source,
    ) -> Result<()> {
        for word in 0..head.null_words() {
            joiner.decoder.lane(source, self.heads.lane_mut(word))?;
        }
        let mut strings = self.columns[..columns].iter().peekable();
        for field in 0..head.fields {
            let (nulls, slots) = self.heads.pair(field / 64, head.slot(field));
            match strings.next_if(|column| usize::from(column.field) == field) {
                Some(Strings { kind: kind::VALUES, .. }) => {
                    vectorized!(for (slot, nulls) in slots.iter_mut().zip(nulls) {
                        let null = (span_len(*slot) == 0) & (nulls >> (field % 64) & 1 == 1);
                        *slot = if null { 0 } else { *slot };
                    });
                }
                Some(_) => {
                    let marks = grown(&mut joiner.values, count);
                    joiner.decoder.lane(source, marks)?;
                    vectorized!(for (slot, &mark) in slots.iter_mut().zip(&*marks) {
                        let marked = span(span_start(*slot), span_len(mark.wrapping_sub(1)));
                        *slot = if mark == 0 { 0 } else { marked };
                    });
                }
                None => joiner.decoder.lane(source, slots)?,
            }
        }
        Ok(())
    }
}

/// The bytes that a string takes up in its row.
#[inline(always)]
fn extent(kind: u8, span: u64) -> u64 {
    if kind == kind::VALUES { padded(span_len(span)) } else { span_len(span) }
}
