//! Writes strings by their column's template.

use super::edges::Edges;
use super::history::{Adopted, TemplateHistory};
use super::walk::Walk;
use super::{DEFINES_SLOT, EXIT, Field, IN_PIECES, advanced, most_covered};
use crate::codec::bytes::{OutBuf, grown};
use crate::codec::column::strings::{Nesting, Strings};
use crate::codec::column::{
    ColumnEncoder, LANE_MEMORY, MAX_BYTES, SegmentState, span, span_len, span_start,
};
use crate::codec::simd::vectorized;
use crate::error::Result;

/// The effort of a node that `strings` reach. Most of it is the same however few they are, and
/// strings cost over twice as much where they part ways.
fn node_effort(strings: usize, edges: usize) -> usize {
    12 + strings * if edges > 1 { 7 } else { 3 } / 8
}

#[derive(Default)]
pub(super) struct Scratch {
    walk: Walk,
    choices: Vec<u64>,
    classes: Vec<u64>,
    numbers: Vec<u64>,
    others: Vec<u64>,
    words: Vec<u64>,
    pieces: Vec<u64>,
    counts: Vec<u64>,
}

impl Scratch {
    pub const MEMORY: usize = size_of::<Self>() + Walk::MEMORY + 7 * LANE_MEMORY;
}

impl ColumnEncoder {
    /// Appends `strings` by their template, and says whether there is one that shortens them. If
    /// not, `out` ends in junk. With no `segment` this is only a trial, which leaves the template out.
    pub(in crate::codec::column) fn write_templated(
        &mut self,
        strings: Strings,
        history: &mut TemplateHistory,
        mut segment: Option<&mut SegmentState>,
        out: &mut OutBuf,
    ) -> Result<bool> {
        let Some(current) = &mut history.current else { return Ok(false) };
        let (slot, templates) = (current.slot, &self.templates);
        let first = slot | if current.template.cut.is_some() { IN_PIECES } else { 0 };
        match segment.as_deref_mut().filter(|segment| !templates.is_held(slot, segment.templates)) {
            Some(segment) => {
                segment.templates = templates.with_slot(slot, segment.templates);
                out.byte(first | DEFINES_SLOT);
                out.put(&current.definition);
                self.text.table_bytes += current.definition.len();
            }
            None => out.byte(first),
        }
        self.write_nodes(strings, current, segment, out)
    }

    /// [`Self::write_templated`], after the slot and the template itself. Sets the `effort`.
    pub(super) fn write_nodes(
        &mut self,
        strings: Strings,
        adopted: &mut Adopted,
        segment: Option<&mut SegmentState>,
        out: &mut OutBuf,
    ) -> Result<bool> {
        // Every segment is sent the template. Charge that as if a segment had `MAX_BYTES` of strings.
        self.templates.effort = adopted.definition.len() * strings.total / MAX_BYTES;
        let mut scratch = self.templates.scratch.take().unwrap_or_default();
        let mut pieces = std::mem::take(&mut scratch.pieces);
        let strings = adopted.template.cut.map_or(strings, |cut| {
            cut.apply(strings, &mut pieces, &mut scratch.counts);
            self.lane(&scratch.counts, &mut adopted.counts, out);
            Strings::new(strings.data, &pieces)
        });
        let fits = self.write_pieces(strings, adopted, &mut scratch, segment, out);
        scratch.pieces = pieces;
        self.templates.scratch = Some(scratch);
        fits
    }

    fn write_pieces(
        &mut self,
        strings: Strings,
        adopted: &mut Adopted,
        scratch: &mut Scratch,
        mut segment: Option<&mut SegmentState>,
        out: &mut OutBuf,
    ) -> Result<bool> {
        let (Strings { data, spans, .. }, literals) = (strings, &adopted.template.literals[..]);
        let covered = strings.longest.min(most_covered(spans.len())) as u64;
        // Giving up at this length bounds the output, whatever the strings hold.
        let limit = out.len() + strings.total + 256;
        out.varint(covered);
        let each = scratch.walk.start(spans.len()).iter_mut().zip(spans);
        vectorized!(each.for_each(|(cursor, &string)| {
            *cursor = span(span_start(string), span_len(string).min(covered));
        }));
        let nodes = adopted.template.nodes.iter().zip(&mut adopted.nodes);
        for (index, (node, history)) in nodes.enumerate() {
            let cursors = scratch.walk.enter(index);
            if cursors.is_empty() {
                continue;
            }
            self.templates.effort += node_effort(cursors.len(), node.edges.len());
            let [choices, classes, numbers, others, words] = [
                &mut scratch.choices,
                &mut scratch.classes,
                &mut scratch.numbers,
                &mut scratch.others,
                &mut scratch.words,
            ]
            .map(|buffer| grown(buffer, cursors.len()));
            let (mut number_count, mut other_count) = (0, 0);
            let edges = Edges { edges: &node.edges, literals, data };
            match &node.field {
                Field::None => edges.choose(cursors, choices, words),
                Field::Value(field) => {
                    (number_count, other_count) =
                        field.read(data, literals, cursors, classes, numbers, others);
                    edges.choose(cursors, choices, words);
                }
                Field::Picture(picture) => {
                    let misfits = &mut *classes;
                    picture.read(data, cursors, numbers, misfits, words);
                    let len = picture.pattern().len() as u64;
                    number_count =
                        edges.choose_after_picture(len, cursors, misfits, numbers, choices, words);
                }
            }
            self.lane(choices, &mut history.choices, out);
            if matches!(node.field, Field::Value(_)) {
                self.lane(classes, &mut history.classes, out);
            }
            if number_count > 0 {
                self.lane(&numbers[..number_count], &mut history.numbers, out);
            }
            let others = Strings::new(data, &others[..other_count]);
            if out.len() + others.total > limit {
                return Ok(false);
            }
            if other_count > 0 {
                let (history, segment) = (&mut history.others, segment.as_deref_mut());
                self.write_strings(others, history, Nesting::Field, segment, out)?;
            }
            let target = |choice| node.edges.get(choice as usize).map_or(EXIT, |edge| edge.target);
            scratch.walk.leave(choices, target);
        }
        // Cursors end at `covered`, but a rest runs to its string's true end.
        let rest = scratch.walk.finish(spans.len());
        let each = rest.iter_mut().zip(spans);
        vectorized!(each.for_each(|(rest, &string)| {
            *rest = advanced(string, span_start(*rest) - span_start(string));
        }));
        let rest = Strings::new(data, rest);
        if out.len() + rest.total > limit {
            return Ok(false);
        }
        self.write_strings(rest, &mut adopted.rest, Nesting::Field, segment, out).map(|()| true)
    }
}
