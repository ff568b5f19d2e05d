//! Rebuilds strings from their template and fields. Neither is trusted.
//!
//! Each string has a place of its own in one buffer, and grows there from left to right. Its cursor
//! is the span of the room that it has left.

use std::hint::select_unpredictable;

use super::digits::{short_number_text, write_number};
use super::field::{OTHER, first_number_class, last_class};
use super::picture::{Digits, Picture};
use super::walk::Walk;
use super::{
    BUILD_BYTES, CHUNK, DEFINES_SLOT, EXIT, Edge, IN_PIECES, MAX_EDGES, MAX_NODES,
    MAX_TEMPLATE_BYTES, SLOTS, advanced, all_reach, field_tag, most_covered,
};
use crate::codec::bytes::{OutBuf, Source, grown, grown_size, malformed, require, store_word};
use crate::codec::column::strings::{Decoded, Nesting, claim};
use crate::codec::column::{
    ColumnDecoder, LANE_MEMORY, MAX_BYTES, MAX_ITEMS, even_spans, span, span_len, span_start,
};
use crate::codec::simd::vectorized;
use crate::error::Result;

const OVERRUN: &str = "a template overruns its strings";

/// The templates of the current segment, and room to build strings.
#[derive(Default)]
pub(in crate::codec::column) struct TemplateDecoder {
    /// Each template's bytes and a [`CHUNK`] of padding. An empty one is not held.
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

#[derive(Clone, Copy, Default)]
enum ParsedField {
    #[default]
    None,
    Value,
    Picture(Picture),
}

/// A node whose literals and known values are spans of its template's bytes.
#[derive(Default)]
struct ParsedNode {
    field: ParsedField,
    /// By class: an unused entry, then the known values.
    known: Vec<u64>,
    /// By choice: the edges, then one that exits for each way of matching none.
    edges: Vec<Edge>,
}

impl ParsedNode {
    /// Reads the node numbered `index` from `rest`, which is the end of a template of `size` bytes.
    fn parse(&mut self, rest: &mut Source, size: usize, index: usize) -> Result<()> {
        let counted = |rest: &mut Source| -> Result<u64> {
            let len = usize::from(rest.byte()?);
            rest.take(len)?;
            Ok(span((size - rest.0.len() - len) as u64, len as u64))
        };
        require(index < MAX_NODES, "a template has too many nodes")?;
        self.field = match rest.byte()? {
            field_tag::NONE => ParsedField::None,
            field_tag::VALUE => {
                self.known.clear();
                self.known.push(0);
                for _ in 0..rest.byte()? {
                    self.known.push(counted(rest)?);
                }
                ParsedField::Value
            }
            tag => {
                let len = rest.byte()?;
                let pattern = rest.take(len.into())?;
                let picture =
                    Digits::from_tag(tag).and_then(|digits| Picture::new(digits, pattern));
                ParsedField::Picture(picture.ok_or_else(|| malformed("unknown template field"))?)
            }
        };
        let count = usize::from(rest.byte()?);
        require(count <= MAX_EDGES, "a template has too many edges")?;
        self.edges.clear();
        for _ in 0..count {
            let target = rest.byte()?;
            require(target == EXIT || usize::from(target) > index, "a template has a cycle")?;
            self.edges.push(Edge { literal: counted(rest)?, target });
        }
        let exits = if matches!(self.field, ParsedField::Picture(_)) { 2 } else { 1 };
        self.edges.resize(count + exits, Edge { literal: 0, target: EXIT });
        Ok(())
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

/// Turns each string's number of `pieces`, which lie back to back, into its span.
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

fn greatest(values: &[u64]) -> u64 {
    vectorized!(values.iter().fold(0, |most, &value| most.max(value)))
}

/// How many of `classes` stand for numbers, and how many for other text.
fn count_classes(classes: &[u64], known: usize) -> Result<(usize, usize)> {
    require(greatest(classes) <= last_class(known), "a field has an unknown class")?;
    Ok(vectorized!(classes.iter().fold((0, 0), |counts, &class| {
        let number = class >= first_number_class(known);
        (counts.0 + usize::from(number), counts.1 + usize::from(class == OTHER))
    })))
}

/// The values of one field that are text.
#[derive(Clone, Copy)]
struct Texts<'a> {
    template: &'a [u8],
    /// Spans of the template, by class.
    known: &'a [u64],
    arena: &'a [u8],
    /// Spans of the arena, in order.
    others: &'a [u64],
}

impl Texts<'_> {
    /// Appends the next value, and says whether its string had room.
    #[inline(always)]
    fn append(&mut self, class: u64, cursor: &mut u64, built: &mut [u8]) -> bool {
        let other = (self.arena, self.others.first().copied().unwrap_or(0));
        let known = (self.template, self.known[class as usize]);
        let (from, value) = select_unpredictable(class == OTHER, other, known);
        self.others = &self.others[usize::from(class == OTHER)..];
        append(from, value, cursor, built)
    }

    /// Appends a value to each string, for a field with no numbers.
    fn append_all(mut self, classes: &[u64], cursors: &mut [u64], built: &mut [u8]) -> bool {
        vectorized!({
            if self.others.is_empty() || self.others.len() == classes.len() {
                let from = if self.others.is_empty() { self.template } else { self.arena };
                for (item, (cursor, &class)) in cursors.iter_mut().zip(classes).enumerate() {
                    let value = *self.others.get(item).unwrap_or(&self.known[class as usize]);
                    if !append(from, value, cursor, built) {
                        return false;
                    }
                }
                return true;
            }
            for (cursor, &class) in cursors.iter_mut().zip(classes) {
                if !self.append(class, cursor, built) {
                    return false;
                }
            }
            true
        })
    }

    /// The same for a field whose `count` numbers are the first of `numbers`. `words` is scratch.
    fn append_among_numbers(
        mut self,
        classes: &[u64],
        (numbers, mut count): (&mut [u64], usize),
        words: &mut [u64],
        cursors: &mut [u64],
        built: &mut [u8],
    ) -> bool {
        let first_class = self.known.len() as u64;
        vectorized!({
            if count < classes.len() {
                for (item, &class) in classes.iter().enumerate().rev() {
                    count -= usize::from(class >= first_class);
                    numbers[item] = numbers[count];
                }
            }
            for ((word, &number), &class) in words.iter_mut().zip(&*numbers).zip(classes) {
                // A class of text wraps round to too many places, which gives no word.
                *word = short_number_text(number as i64, class.wrapping_sub(first_class));
            }
            for (item, (cursor, &word)) in cursors.iter_mut().zip(&*words).enumerate() {
                let at = span_start(*cursor) as usize;
                let fits = if word != 0 {
                    store_word(built, at, word);
                    advance(cursor, word >> 56)
                } else if let Some(places) = classes[item].checked_sub(first_class) {
                    let room = &mut built[at..at + CHUNK];
                    advance(
                        cursor,
                        write_number(numbers[item] as i64, places as usize, room) as u64,
                    )
                } else {
                    self.append(classes[item], cursor, built)
                };
                if !fits {
                    return false;
                }
            }
            true
        })
    }
}

/// Moves `cursor` on, and says whether its string had room for that.
#[inline(always)]
fn advance(cursor: &mut u64, len: u64) -> bool {
    let fits = len <= span_len(*cursor);
    if fits {
        *cursor = advanced(*cursor, len);
    }
    fits
}

/// Copies `len` bytes in whole chunks. Both sides need a [`CHUNK`] of room after them.
#[inline(always)]
fn copy_chunks(from: &[u8], start: usize, len: usize, to: &mut [u8], at: usize) {
    to[at..at + CHUNK].copy_from_slice(&from[start..start + CHUNK]);
    let mut done = CHUNK;
    while done < len {
        to[at + done..][..CHUNK].copy_from_slice(&from[start + done..][..CHUNK]);
        done += CHUNK;
    }
}

/// Appends the bytes that `value` names in `from` to a string, and says whether it had room.
#[inline(always)]
fn append(from: &[u8], value: u64, cursor: &mut u64, built: &mut [u8]) -> bool {
    let at = span_start(*cursor) as usize;
    let fits = advance(cursor, span_len(value));
    if fits {
        copy_chunks(from, span_start(value) as usize, span_len(value) as usize, built, at);
    }
    fits
}

fn append_literals(
    template: &[u8],
    edges: &[Edge],
    choices: &[u64],
    cursors: &mut [u64],
    built: &mut [u8],
) -> Result<()> {
    let fits = vectorized!({
        let first = choices[0];
        let alike = choices.iter().fold(0, |differ, choice| differ | choice ^ first) == 0;
        let literal = edges[first as usize].literal;
        if alike && span_len(literal) as usize <= CHUNK {
            let len = span_len(literal);
            if len == 0 || !all_reach(cursors, len) {
                return len == 0;
            }
            let chunk: [u8; CHUNK] =
                *template[span_start(literal) as usize..].first_chunk().expect("padding");
            for &cursor in &*cursors {
                built[span_start(cursor) as usize..][..CHUNK].copy_from_slice(&chunk);
            }
            cursors.iter_mut().for_each(|cursor| *cursor = advanced(*cursor, len));
            return true;
        }
        for (cursor, &choice) in cursors.iter_mut().zip(choices) {
            if !append(template, edges[choice as usize].literal, cursor, built) {
                return false;
            }
        }
        true
    });
    require(fits, OVERRUN)
}

/// Takes `len` bytes in each string whose choice is not `misfit`. Lists where they start in
/// `places`, and gives their count.
fn reserve(
    len: usize,
    cursors: &mut [u64],
    choices: &[u64],
    misfit: u64,
    places: &mut [u64],
) -> Result<usize> {
    if greatest(choices) < misfit {
        places.copy_from_slice(cursors);
        let count = cursors.len();
        return vectorized!({
            require(all_reach(cursors, len as u64), OVERRUN)?;
            cursors.iter_mut().for_each(|cursor| *cursor = advanced(*cursor, len as u64));
            Ok(count)
        });
    }
    let mut count = 0;
    for (cursor, _) in cursors.iter_mut().zip(choices).filter(|each| *each.1 != misfit) {
        places[count] = *cursor;
        require(advance(cursor, len as u64), OVERRUN)?;
        count += 1;
    }
    Ok(count)
}

/// Replaces the arena's bytes from `start`, which are the `rest` of each string, with whole strings.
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
    claim(arena, total)?;
    let room = arena.room(shift + end - start + CHUNK);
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
