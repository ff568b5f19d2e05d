//! Decides when a column adopts a new template, and tracks which segments have been sent which.

use super::encode::Scratch;
use super::learn::{Sampler, Schedule};
use super::{MAX_TEMPLATE_BYTES, SLOTS, Template};
use crate::codec::bytes::OutBuf;
use crate::codec::column::strings::Strings;
use crate::codec::column::{ColumnEncoder, LaneHistory, SegmentState, StringsHistory};
use crate::codec::general::{Compressor, Method};
use crate::error::Result;

/// The most memory that all of a task's templates hold, with their histories.
const TEMPLATES_MEMORY: usize = 192 << 10;

/// Which of its encoder's templates a segment holds. It holds a slot's current template if the slot's
/// bit is set and that template was adopted no later than `epoch`.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::codec::column) struct HeldTemplates {
    slots: u16,
    epoch: u16,
}

impl HeldTemplates {
    pub fn is_empty(self) -> bool {
        self.slots == 0
    }
}

/// What the templates of one task share.
#[derive(Default)]
pub(in crate::codec::column) struct TemplateEncoder {
    sampler: Sampler,
    /// Counts the templates adopted.
    epoch: u16,
    /// The epoch at which each slot's template was adopted.
    adopted: [u16; SLOTS],
    /// How many slots columns have taken.
    slots: u8,
    /// The part of [`TEMPLATES_MEMORY`] in use.
    memory: usize,
    pub(super) scratch: Option<Box<Scratch>>,
    /// The [effort](crate::codec::column#effort) of the strings last written by a template.
    pub effort: usize,
}

impl TemplateEncoder {
    pub const MEMORY: usize = TEMPLATES_MEMORY + Sampler::MEMORY + Scratch::MEMORY;

    /// Whether `held` has the current template of `slot`.
    pub(super) fn is_held(&self, slot: u8, held: HeldTemplates) -> bool {
        held.slots >> slot & 1 == 1 && self.adopted[usize::from(slot)] <= held.epoch
    }

    /// What a segment that had `held` holds once it is sent the template of `slot`.
    pub(super) fn with_slot(&self, slot: u8, held: HeldTemplates) -> HeldTemplates {
        let current = (0..self.slots).filter(|&each| each == slot || self.is_held(each, held));
        HeldTemplates { slots: current.fold(0, |slots, each| slots | 1 << each), epoch: self.epoch }
    }
}

/// What an encoder has learned about the shape of one column's strings.
#[derive(Default)]
pub(in crate::codec::column) struct TemplateHistory {
    schedule: Schedule,
    pub(super) current: Option<Box<Adopted>>,
    /// The bytes that the template saved for each byte of strings, when forms were last compared.
    saving: f32,
}

impl TemplateHistory {
    /// Whether the column has a template that may beat its other forms.
    pub fn is_worth_trying(&self) -> bool {
        self.current.is_some() && !self.schedule.hopeless
    }

    /// Notes what the template and the best other form cost, in bytes, for `strings`.
    pub fn note_trial(&mut self, cost: usize, best_other: usize, strings: Strings) {
        self.saving = best_other.saturating_sub(cost) as f32 / strings.total.max(1) as f32;
        self.schedule.hopeless = cost > best_other + best_other / 4;
    }

    /// Brings the next sample forward, since strings fit worse than before.
    pub fn sample_sooner(&mut self) {
        self.schedule.stale = true;
    }
}

/// A template in use.
pub(super) struct Adopted {
    pub template: Template,
    pub slot: u8,
    /// The template as a segment receives it.
    pub definition: Vec<u8>,
    pub nodes: Vec<NodeHistory>,
    pub counts: LaneHistory,
    pub rest: StringsHistory,
}

#[derive(Default)]
pub(super) struct NodeHistory {
    pub choices: LaneHistory,
    pub classes: LaneHistory,
    pub numbers: LaneHistory,
    pub others: StringsHistory,
}

impl Adopted {
    /// Writes past the end of `scratch`, but leaves it as it was.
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
    /// Trials are written past the end of `scratch`, which is left as it was.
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
        if !history.schedule.hopeless
            && let Some(current) = &mut history.current
        {
            let mut size = |adopted: &mut Adopted| -> Result<usize> {
                let start = scratch.len();
                let fits = self.write_nodes(strings, adopted, None, scratch)?;
                let size = if fits { scratch.len() - start } else { 2 * strings.total };
                scratch.truncate(start);
                Ok(size + self.templates.effort)
            };
            // Segments that hold the old template would have to be sent the new one too. Once many
            // do, the new one must be better by a thirty-second.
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
        history.schedule.hopeless = false;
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
            // Guess that the segment will end up with half as much text again as it has now.
            let expected = 1.5 * (strings.total + usize::from(segment.text)) as f32;
            self.templates.is_held(current.slot, segment.templates)
                || history.saving * expected >= current.definition.len() as f32
        })
    }
}
