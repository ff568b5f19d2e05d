//! Columns into rows. Strings go first: copying them spoils the heads, which are written after.

use super::{Head, kind, padded};
use crate::codec::bytes::{Source, grown, grown_size, malformed, require};
use crate::codec::column::{LANE_MEMORY, MAX_ITEMS, SLACK, copy_strings, scatter, span, span_len};
use crate::codec::simd::vectorized;
use crate::error::Result;
use crate::records::batch::ColumnBuf;
use crate::records::payload::decoder::Joiner;
use crate::records::payload::{MAX_FRAME_BYTES, parts};

/// A column of strings that has been decoded.
#[derive(Clone, Copy, Default)]
struct Strings {
    field: u32,
    kind: u8,
    longest: u32,
}

#[derive(Default)]
pub(in crate::records::payload) struct RowJoiner {
    columns: Vec<Strings>,
    /// For each of `columns`: its spans in the arena, and then in their rows.
    spans: Vec<u64>,
    /// Each row's size, and then where it starts.
    starts: Vec<u64>,
    /// Where each row's next string goes, and then its null word.
    cursors: Vec<u64>,
}

impl RowJoiner {
    pub fn memory(fields: usize) -> usize {
        let columns = fields.min(MAX_FRAME_BYTES / 8) + 1;
        let spans = (columns * MAX_ITEMS).min(MAX_FRAME_BYTES / 8);
        2 * LANE_MEMORY + 8 * grown_size(spans) + grown_size(columns) * size_of::<Strings>()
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
        let (columns, total) = self.read_strings(head, count, joiner, source)?;
        out.room(total + SLACK)?;
        let (starts, mut end) = (&mut self.starts[..count], 0);
        out.offsets.extend(starts.iter_mut().map(|size| {
            (*size, end) = (end, end + *size);
            (out.len as u64 + end) as u32
        }));
        let room = out.room(total + SLACK)?;
        self.write_tails(head, count, columns, joiner, room);
        self.write_heads(head, count, columns, joiner, source, room)?;
        out.len += total;
        Ok(())
    }

    /// Decodes the columns of strings and sizes the rows. Gives how many there were, and the total.
    fn read_strings(
        &mut self,
        head: Head,
        count: usize,
        joiner: &mut Joiner,
        source: &mut Source,
    ) -> Result<(usize, usize)> {
        let sizes = grown(&mut self.starts, count);
        vectorized!(sizes.fill(head.size() as u64));
        joiner.arena.truncate(0);
        let (mut columns, mut total, mut next) = (0, count * head.size(), 0);
        loop {
            let kind = source.byte()?;
            let field = match kind {
                kind::END => break,
                kind::REST => head.fields,
                kind::VALUES | kind::EXTENTS if next < head.fields => {
                    next + source.size(head.fields - 1 - next)?
                }
                _ => return Err(malformed("unknown kind of field")),
            };
            let spans = &mut grown(&mut self.spans, (columns + 1) * count)[columns * count..];
            let longest = joiner.decoder.strings(source, spans, &mut joiner.arena)?.longest as u32;
            let added = vectorized!(sizes.iter_mut().zip(&*spans).fold(0, |sum, (size, &span)| {
                *size += extent(kind, span);
                sum + extent(kind, span)
            })) as usize;
            joiner.spend(added)?;
            grown(&mut self.columns, columns + 1)[columns] =
                Strings { field: field as u32, kind, longest };
            (columns, total, next) = (columns + 1, total + added, field + 1);
            if kind == kind::REST {
                break;
            }
        }
        Ok((columns, total))
    }

    fn write_tails(
        &mut self,
        head: Head,
        count: usize,
        columns: usize,
        joiner: &Joiner,
        out: &mut [u8],
    ) {
        if columns == 0 {
            return;
        }
        let (starts, cursors) = (&self.starts[..count], grown(&mut self.cursors, count));
        vectorized!(cursors.fill(head.size() as u64));
        let (arena, reach) = (joiner.arena.with_spare(), head.size().min(SLACK));
        for (column, spans) in
            self.columns[..columns].iter().zip(self.spans.chunks_exact_mut(count))
        {
            let places =
                starts.iter().zip(&*cursors).map(|(start, cursor)| (start + cursor) as usize);
            copy_strings::<true>(arena, spans, places, out, column.longest as usize, reach);
            vectorized!(for (placed, cursor) in spans.iter_mut().zip(&mut *cursors) {
                *placed = span(*cursor, span_len(*placed));
                *cursor += extent(column.kind, *placed);
            });
        }
    }

    fn write_heads(
        &mut self,
        head: Head,
        count: usize,
        columns: usize,
        joiner: &mut Joiner,
        source: &mut Source,
        out: &mut [u8],
    ) -> Result<()> {
        let places =
            |offset| self.starts[..count].iter().map(move |&start| start as usize + offset);
        let (values, nulls) = (grown(&mut joiner.values, count), grown(&mut self.cursors, count));
        let mut strings =
            self.columns[..columns].iter().zip(self.spans.chunks_exact(count)).peekable();
        for field in 0..head.fields {
            if field % 64 == 0 {
                joiner.decoder.lane(source, nulls)?;
                scatter(nulls, places(head.null_word(field)), out);
            }
            match strings.next_if(|(column, _)| column.field as usize == field) {
                Some((Strings { kind: kind::VALUES, .. }, spans)) => {
                    vectorized!(for ((slot, &span), nulls) in
                        values.iter_mut().zip(spans).zip(&*nulls)
                    {
                        let null = (span_len(span) == 0) & (nulls >> (field % 64) & 1 == 1);
                        *slot = if null { 0 } else { span };
                    });
                }
                Some((_, spans)) => {
                    joiner.decoder.lane(source, values)?;
                    vectorized!(for (mark, &span) in values.iter_mut().zip(spans) {
                        let slot = (span - span_len(span)) | span_len(mark.wrapping_sub(1));
                        *mark = if *mark == 0 { 0 } else { slot };
                    });
                }
                None => joiner.decoder.lane(source, values)?,
            }
            scatter(values, places(head.slot(field)), out);
        }
        Ok(())
    }
}

/// The bytes that a string takes up in its row.
#[inline(always)]
fn extent(kind: u8, span: u64) -> u64 {
    if kind == kind::VALUES { padded(span_len(span)) } else { span_len(span) }
}
