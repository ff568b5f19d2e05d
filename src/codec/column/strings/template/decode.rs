//! Rebuilds strings from their template and fields. Neither is trusted.

use super::append::{OVERRUN, Texts, append_literals, copy_chunks, greatest, reserve};
use super::field::{OTHER, first_number_class, last_class};
use super::parse::{ParsedField, ParsedNode};
use super::walk::Walk;
use super::{BUILD_BYTES, CHUNK, DEFINES_SLOT, IN_PIECES, MAX_TEMPLATE_BYTES, SLOTS, most_covered};
use crate::codec::bytes::{OutBuf, Source, grown, grown_size, malformed, require};
use crate::codec::column::strings::{Decoded, Nesting, claim};
use crate::codec::column::{
    ColumnDecoder, LANE_MEMORY, MAX_BYTES, MAX_ITEMS, even_spans, span, span_len, span_start,
};
use crate::codec::simd::vectorized;
use crate::error::Result;

/// The templates of the current segment, and room to build strings.
#[derive(Default)]
pub(in crate::codec::column) struct TemplateDecoder {
    /// Each template's bytes and a [`CHUNK`] of padding. Empty until the segment sends one.
    slots: [Vec<u8>; SLOTS],
    builder: Builder,
    pieces: Vec<u64>,
}

#[derive(Default)]
struct Builder {
    walk: Walk,
    node: ParsedNode,
    built: Vec<u8>,
    choices: Vec<u64>,
    classes: Vec<u64>,
    numbers: Vec<u64>,
    others: Vec<u64>,
    words: Vec<u64>,
}

impl TemplateDecoder {
    pub const MEMORY: usize = size_of::<Self>()
        + SLOTS * (MAX_TEMPLATE_BYTES + CHUNK)
        + grown_size(BUILD_BYTES)
        + Walk::MEMORY
        + 7 * LANE_MEMORY;

    pub fn forget(&mut self) {
        self.slots.iter_mut().for_each(Vec::clear);
    }
}

impl ColumnDecoder {
    /// Reads a column of strings in the template form, as [`Self::strings`] does.
    pub(in crate::codec::column) fn read_templated(
        &mut self,
        source: &mut Source,
        spans: &mut [u64],
        arena: &mut OutBuf,
    ) -> Result<Decoded> {
        let mut state = self.templates.take().unwrap_or_default();
        let in_pieces = source.0.first().is_some_and(|first| first & IN_PIECES != 0);
        let TemplateDecoder { slots, builder, pieces } = &mut *state;
        let decoded = self.read_template(source, slots).and_then(|template| {
            if !in_pieces {
                return self.build(template, builder, source, spans, arena);
            }
            self.lane(source, spans)?;
            let each_has_some = spans.iter().all(|&count| (1..=MAX_ITEMS as u64).contains(&count));
            require(each_has_some, "a string has the wrong number of pieces")?;
            let count = spans.iter().sum::<u64>() as usize;
            require(count <= MAX_ITEMS, "strings have too many pieces")?;
            let pieces = grown(pieces, count);
            self.build(template, builder, source, pieces, arena)?;
            Ok(join_pieces(pieces, spans))
        });
        self.templates = Some(state);
        decoded
    }

    /// Gives the template that `source` names, which it may also define.
    fn read_template<'t>(
        &mut self,
        source: &mut Source,
        slots: &'t mut [Vec<u8>; SLOTS],
    ) -> Result<&'t [u8]> {
        let first = source.byte()?;
        let slot = slots.get_mut(usize::from(first & !(DEFINES_SLOT | IN_PIECES)));
        let slot = slot.ok_or_else(|| malformed("unknown template slot"))?;
        if first & DEFINES_SLOT != 0 {
            let size = source.size(MAX_TEMPLATE_BYTES)?;
            slot.clear();
            slot.reserve_exact(size + CHUNK);
            slot.resize(size + CHUNK, 0);
            self.general.block(source, &mut slot[..size])?;
        }
        require(!slot.is_empty(), "its segment holds no such template")?;
        Ok(slot)
    }

    /// Appends a string to `arena` for each of `spans`, and names it there.
    fn build(
        &mut self,
        template: &[u8],
        builder: &mut Builder,
        source: &mut Source,
        spans: &mut [u64],
        arena: &mut OutBuf,
    ) -> Result<Decoded> {
        let (count, size) = (spans.len(), template.len() - CHUNK);
        let covered = source.size(most_covered(count))?;
        let stride = covered + CHUNK;
        let built = grown(&mut builder.built, count * stride);
        let first = span(0, covered as u64);
        even_spans(builder.walk.start(count), first, stride as u64);
        let (mut nodes, node, start) = (Source(&template[..size]), &mut builder.node, arena.len());
        for index in 0.. {
            if nodes.0.is_empty() {
                break;
            }
            node.parse(&mut nodes, size, index)?;
            let cursors = builder.walk.enter(index);
            if cursors.is_empty() {
                continue;
            }
            let [choices, classes, numbers, others, words] = [
                &mut builder.choices,
                &mut builder.classes,
                &mut builder.numbers,
                &mut builder.others,
                &mut builder.words,
            ]
            .map(|buffer| grown(buffer, cursors.len()));
            self.lane(source, choices)?;
            require(greatest(choices) < node.edges.len() as u64, "a choice has no edge")?;
            match node.field {
                ParsedField::None => {}
                ParsedField::Value => {
                    self.lane(source, classes)?;
                    let (count, other_count) = count_classes(classes, node.known.len() - 1)?;
                    let others = &mut others[..other_count];
                    if count > 0 {
                        self.lane(source, &mut numbers[..count])?;
                    }
                    if other_count > 0 {
                        self.read_strings(source, others, arena, Nesting::Field)?;
                    }
                    let texts =
                        Texts { template, known: &node.known, arena: arena.with_spare(), others };
                    let fits = match count {
                        0 => texts.append_all(classes, cursors, built),
                        _ => texts.append_among_numbers(
                            classes,
                            (numbers, count),
                            words,
                            cursors,
                            built,
                        ),
                    };
                    require(fits, OVERRUN)?;
                    arena.truncate(start);
                }
                ParsedField::Picture(picture) => {
                    let misfit = node.edges.len() as u64 - 1;
                    let places = classes;
                    let fitting =
                        reserve(picture.pattern().len(), cursors, choices, misfit, places)?;
                    if fitting > 0 {
                        self.lane(source, &mut numbers[..fitting])?;
                        let words = &mut words[..fitting];
                        picture.write(&mut numbers[..fitting], &places[..fitting], built, words);
                    }
                }
            }
            append_literals(template, &node.edges, choices, cursors, built)?;
            builder.walk.leave(choices, |choice| node.edges[choice as usize].target);
        }
        let rest = grown(&mut builder.others, count);
        self.read_strings(source, rest, arena, Nesting::Field)?;
        let cursors = builder.walk.finish(count);
        join(covered, cursors, rest, built, start, spans, arena)
    }
}

/// Each of `spans` holds its string's number of `pieces`. Replaces that with the span of those
/// pieces together, which lie back to back.
fn join_pieces(mut pieces: &[u64], spans: &mut [u64]) -> Decoded {
    let mut longest = 0;
    for string in spans {
        let own;
        (own, pieces) = pieces.split_at(*string as usize);
        let len = own.iter().map(|&piece| span_len(piece)).sum();
        (*string, longest) = (span(span_start(own[0]), len), longest.max(len as usize));
    }
    Decoded { longest, joined: true }
}

/// How many of `classes` stand for numbers, and how many for other text.
fn count_classes(classes: &[u64], known: usize) -> Result<(usize, usize)> {
    require(greatest(classes) <= last_class(known), "a field has an unknown class")?;
    Ok(vectorized!(classes.iter().fold((0, 0), |counts, &class| {
        let number = class >= first_number_class(known);
        (counts.0 + usize::from(number), counts.1 + usize::from(class == OTHER))
    })))
}

/// Joins what was `built` of each string to its `rest`. The rests lie in the arena from `start` on,
/// and the whole strings take their place.
fn join(
    covered: usize,
    cursors: &[u64],
    rest: &[u64],
    built: &[u8],
    start: usize,
    spans: &mut [u64],
    arena: &mut OutBuf,
) -> Result<Decoded> {
    let (mut total, mut longest) = (0, 0);
    for ((string, &cursor), &rest) in spans.iter_mut().zip(cursors).zip(rest) {
        let len = covered - span_len(cursor) as usize + span_len(rest) as usize;
        *string = span((start + total) as u64, len as u64);
        (total, longest) = (total + len, longest.max(len));
    }
    require(total <= MAX_BYTES, "strings are too long")?;
    // The rests move out of the way, to just after the place of the strings.
    let (end, shift) = (arena.len(), total + CHUNK);
    arena.truncate(start);
    let room = claim(arena, total + end - start)?;
    room.copy_within(..end - start, shift);
    let (strings, rests) = room.split_at_mut(shift);
    let each = spans.iter().zip(rest).enumerate();
    vectorized!(for (item, (&string, &rest)) in each {
        let (at, tail) = (span_start(string) as usize - start, span_len(rest) as usize);
        let head = span_len(string) as usize - tail;
        copy_chunks(built, item * (covered + CHUNK), head, strings, at);
        if end > start {
            copy_chunks(rests, span_start(rest) as usize - start, tail, strings, at + head);
        }
    });
    arena.advance(total);
    Ok(Decoded { longest, joined: true })
}
