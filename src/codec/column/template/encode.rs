//! Writes strings by their column's template, and decides when to adopt a new one.

use super::learn::{Sampler, Schedule};
use super::walk::Walk;
use super::{
    DEFINES_SLOT, EXIT, Field, IN_PIECES, MAX_TEMPLATE_BYTES, Node, Prefix, SLOTS, Template,
    advanced, most_covered,
};
use crate::codec::bytes::{OutBuf, grown};
use crate::codec::column::strings::{Nesting, Strings};
use crate::codec::column::{
    ColumnEncoder, LANE_MEMORY, LaneHistory, MAX_BYTES, SegmentState, StringsHistory, span,
    span_len, span_start,
};
use crate::codec::general::{Compressor, Method};
use crate::codec::simd::vectorized;
use crate::error::Result;

/// The most memory that all of a task's templates hold, with their histories.
const TEMPLATES_MEMORY: usize = 192 << 10;
/// Counted in bytes, the time that a node takes however few strings reach it.
const NODE_EFFORT: usize = 6;

/// Which of its encoder's templates a segment holds.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::codec::column) struct HeldTemplates {
    /// A bit for each slot that was up to date when the encoder's epoch was `epoch`.
    slots: u16,
    epoch: u16,
}

/// What the templates of one task share.
#[derive(Default)]
pub(in crate::codec::column) struct TemplateEncoder {
    sampler: Sampler,
    /// Counts the templates adopted.
    epoch: u16,
    /// The epoch that each slot's template began.
    adopted: [u16; SLOTS],
    slots: u8,
    /// The part of [`TEMPLATES_MEMORY`] in use.
    memory: usize,
    scratch: Option<Box<Scratch>>,
    /// Counted in bytes, what the last column cost beside its size.
    pub effort: usize,
}

#[derive(Default)]
struct Scratch {
    walk: Walk,
    choices: Vec<u64>,
    classes: Vec<u64>,
    numbers: Vec<u64>,
    others: Vec<u64>,
    pieces: Vec<u64>,
    counts: Vec<u64>,
}

impl TemplateEncoder {
    pub const MEMORY: usize =
        TEMPLATES_MEMORY + Sampler::MEMORY + size_of::<Scratch>() + Walk::MEMORY + 6 * LANE_MEMORY;

    /// Whether `held` has the current template of `slot`.
    fn is_held(&self, slot: u8, held: HeldTemplates) -> bool {
        held.slots >> slot & 1 == 1 && self.adopted[usize::from(slot)] <= held.epoch
    }

    fn with_slot(&self, slot: u8, held: HeldTemplates) -> HeldTemplates {
        let current = (0..self.slots).filter(|&each| each == slot || self.is_held(each, held));
        HeldTemplates { slots: current.fold(0, |slots, each| slots | 1 << each), epoch: self.epoch }
    }
}

/// What an encoder has learned about the shape of one column's strings.
#[derive(Default)]
pub(in crate::codec::column) struct TemplateHistory {
    schedule: Schedule,
    current: Option<Box<Adopted>>,
    /// The bytes that the template saved for each byte of strings, when forms were last compared.
    pub saving: f32,
}

impl TemplateHistory {
    pub fn exists(&self) -> bool {
        self.current.is_some()
    }

    /// Brings the next sample forward, since strings fit worse than before.
    pub fn sample_sooner(&mut self) {
        self.schedule.stale = true;
    }
}

/// A template in use.
struct Adopted {
    template: Template,
    slot: u8,
    /// The template as a segment receives it.
    definition: Vec<u8>,
    nodes: Vec<NodeHistory>,
    counts: LaneHistory,
    rest: StringsHistory,
}

#[derive(Default)]
struct NodeHistory {
    choices: LaneHistory,
    classes: LaneHistory,
    numbers: LaneHistory,
    others: StringsHistory,
}

impl Adopted {
    /// Uses the room of `scratch`.
    fn new(template: Template, slot: u8, scratch: &mut OutBuf) -> Result<Box<Self>> {
        let start = scratch.len();
        template.write(scratch);
        let plain = scratch.bytes()[start..].to_vec();
        debug_assert!(plain.len() <= MAX_TEMPLATE_BYTES);
        scratch.truncate(start);
        scratch.varint(plain.len() as u64);
        Compressor::default().block(Method::Lz4, &plain, scratch)?;
        let definition = scratch.bytes()[start..].to_vec();
        scratch.truncate(start);
        let nodes = template.nodes.iter().map(|_| NodeHistory::default()).collect();
        let (counts, rest) = Default::default();
        Ok(Box::new(Self { template, slot, definition, nodes, counts, rest }))
    }

    fn memory(&self) -> usize {
        size_of::<Self>()
            + self.template.memory()
            + self.definition.len()
            + self.nodes.len() * size_of::<NodeHistory>()
    }
}

impl ColumnEncoder {
    /// Samples `strings` if that is due, and says whether their column now has a new template.
    /// Uses the room of `scratch`.
    pub(in crate::codec::column) fn train_template(
        &mut self,
        strings: Strings,
        history: &mut TemplateHistory,
        scratch: &mut OutBuf,
    ) -> Result<bool> {
        let templates = &mut self.templates;
        let slot = history.current.as_ref().map_or(templates.slots, |current| current.slot);
        if usize::from(slot) == SLOTS || templates.epoch == u16::MAX {
            return Ok(false);
        }
        let Some(template) = templates.sampler.offer(strings, &mut history.schedule) else {
            return Ok(false);
        };
        let mut candidate = Adopted::new(template, slot, scratch)?;
        let freed = history.current.as_ref().map_or(0, |current| current.memory());
        let memory = templates.memory - freed + candidate.memory();
        if memory > TEMPLATES_MEMORY {
            return Ok(false);
        }
        // The sample ended before these strings, so they are a fair test of both.
        if let Some(current) = &mut history.current {
            let mut size = |adopted: &mut Adopted| -> Result<usize> {
                let start = scratch.len();
                let fits = self.write_nodes(strings, adopted, None, scratch)?;
                let size = if fits { scratch.len() - start } else { 2 * strings.total };
                scratch.truncate(start);
                Ok(size + self.templates.effort)
            };
            // Segments that hold the old template must be sent the new one, so a small gain is a loss.
            let handicap = if history.schedule.is_early() { 0 } else { 1 };
            if (32 + handicap) * size(&mut candidate)? >= 32 * size(current)? {
                return Ok(false);
            }
        }
        let templates = &mut self.templates;
        (templates.memory, templates.epoch) = (memory, templates.epoch + 1);
        templates.slots = templates.slots.max(slot + 1);
        templates.adopted[usize::from(slot)] = templates.epoch;
        history.current = Some(candidate);
        Ok(true)
    }

    /// Whether `segment` holds the column's template, or is likely to get enough strings to repay it.
    pub(in crate::codec::column) fn template_pays(
        &self,
        strings: Strings,
        history: &TemplateHistory,
        segment: &SegmentState,
    ) -> bool {
        history.current.as_ref().is_some_and(|current| {
            // Expect half as much text to follow as has come.
            let expected = 1.5 * (strings.total + usize::from(segment.text)) as f32;
            self.templates.is_held(current.slot, segment.templates)
                || history.saving * expected >= current.definition.len() as f32
        })
    }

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

    fn write_nodes(
        &mut self,
        strings: Strings,
        adopted: &mut Adopted,
        segment: Option<&mut SegmentState>,
        out: &mut OutBuf,
    ) -> Result<bool> {
        // The template is sent again for every few frames' worth of strings.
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
        // Stopping here bounds the output, whatever the strings hold.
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
            self.templates.effort += NODE_EFFORT + cursors.len() / 4;
            let [choices, classes, numbers, others] = [
                &mut scratch.choices,
                &mut scratch.classes,
                &mut scratch.numbers,
                &mut scratch.others,
            ]
            .map(|buffer| grown(buffer, cursors.len()));
            let (mut number_count, mut other_count) = (0, 0);
            match &node.field {
                Field::None => choose_edges(node, data, literals, cursors, choices),
                Field::Value(field) => {
                    (number_count, other_count) =
                        field.read(data, literals, cursors, classes, numbers, others);
                    choose_edges(node, data, literals, cursors, choices);
                }
                Field::Picture(picture) => {
                    let misfits = &mut *classes;
                    picture.read(data, cursors, numbers, misfits, others);
                    let len = picture.pattern().len() as u64;
                    number_count =
                        pass_picture(node, len, data, literals, cursors, misfits, choices, numbers);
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

/// Moves each cursor past the literal of the first edge that matches, and notes that edge.
/// A string that matches none chooses the number of edges.
fn choose_edges(
    node: &Node,
    data: &[u8],
    literals: &[u8],
    cursors: &mut [u64],
    choices: &mut [u64],
) {
    let Some((first, others)) = node.edges.split_first() else { return choices.fill(0) };
    vectorized!({
        let (likeliest, len) = (Prefix::new(literals, first.literal), span_len(first.literal));
        if others.is_empty() && likeliest.starts_all(data, cursors) {
            cursors.iter_mut().for_each(|cursor| *cursor = advanced(*cursor, len));
            return choices.fill(0);
        }
        for (cursor, choice) in cursors.iter_mut().zip(choices) {
            if likeliest.starts(data, *cursor) {
                (*cursor, *choice) = (advanced(*cursor, len), 0);
                continue;
            }
            *choice = 1;
            for edge in others {
                if Prefix::new(literals, edge.literal).starts(data, *cursor) {
                    *cursor = advanced(*cursor, span_len(edge.literal));
                    break;
                }
                *choice += 1;
            }
        }
    });
}

/// [`choose_edges`], after a picture of `len` bytes. Its misfits stay where they are, and choose one
/// more than the number of edges. Drops their `numbers`, and gives how many are left.
#[expect(clippy::too_many_arguments)]
fn pass_picture(
    node: &Node,
    len: u64,
    data: &[u8],
    literals: &[u8],
    cursors: &mut [u64],
    misfits: &mut [u64],
    choices: &mut [u64],
    numbers: &mut [u64],
) -> usize {
    let each = cursors.iter_mut().zip(&mut *misfits);
    let any = vectorized!(each.fold(0, |any, (cursor, misfit)| {
        let fits = *misfit == 0;
        // A misfit keeps its cursor here, with a bit that makes it differ from zero.
        *misfit = if fits { 0 } else { *cursor | 1 << 63 };
        *cursor = advanced(*cursor, if fits { len } else { 0 });
        any | *misfit
    }));
    choose_edges(node, data, literals, cursors, choices);
    if any == 0 {
        return numbers.len();
    }
    let mut kept = 0;
    for (item, &misfit) in misfits.iter().enumerate() {
        numbers[kept] = numbers[item];
        kept += usize::from(misfit == 0);
        if misfit != 0 {
            (cursors[item], choices[item]) = (misfit ^ 1 << 63, node.edges.len() as u64 + 1);
        }
    }
    kept
}
