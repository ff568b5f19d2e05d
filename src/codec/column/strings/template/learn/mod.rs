//! Samples columns of strings, and learns a template from each sample.

mod delimiter;
mod graph;
mod guess;
mod pictures;
mod tokens;

use std::collections::HashSet;

use super::pieces::Cut;
use super::{CHUNK, Template, slice};
use crate::codec::column::strings::Strings;
use crate::codec::column::{MAX_ITEMS, span};

/// A first template is learned early, from little text, so that few frames go without one.
const FIRST_SAMPLE_BYTES: usize = 12 << 10;
const SAMPLE_BYTES: usize = 96 << 10;
/// Only this much of a longer string is sampled.
const LONGEST_STRING: usize = 8 << 10;
/// Shorter strings are not sampled, since they do well as one lane.
const LEAST_MEAN_LENGTH: usize = 8;
/// A frame with less of a column than this could not repay a template.
const LEAST_BYTES: usize = 1 << 10;
/// A small sample still has this many strings, if they fit [`SAMPLE_BYTES`].
const LEAST_SAMPLED: usize = 48;
/// The bytes of a column that pass before each sample. The last pause repeats.
const PAUSES: [usize; 5] = [0, 512 << 10, 8 << 20, 32 << 20, 64 << 20];
/// The same, once strings have stopped fitting the template.
const STALE_PAUSES: [usize; 5] = [0, 16 << 10, 256 << 10, 2 << 20, 8 << 20];
/// Neighbours are often alike, so a sample takes a frame's strings this far apart, wrapping round.
/// It is a prime above [`MAX_ITEMS`], so none is taken twice.
const STRIDE: usize = 7919;
/// A column that stops filling its sample loses it, once other columns have offered this much.
const MOST_IDLE_BYTES: usize = 1 << 20;

/// When one column is next sampled.
#[derive(Default)]
pub(super) struct Schedule {
    /// The bytes that have passed since the last sample.
    passed: usize,
    samples: u8,
    /// Whether strings have since fitted the template worse than they did. This shortens the pause.
    pub stale: bool,
    /// Whether the last sample had no shape, or gave a template that lost by far. Such a column
    /// gets only small samples, which are cheap to learn from.
    pub hopeless: bool,
    /// The [`Sampler`]'s number when this column began a sample. While they match, the sample is its own.
    filling: u32,
}

impl Schedule {
    /// Whether it is so early that few segments can have been sent a template of this column.
    pub fn is_early(&self) -> bool {
        self.samples <= 2
    }

    fn is_due(&self) -> bool {
        // A column with no shape is unlikely to gain one soon.
        let step = usize::from(self.samples) + usize::from(self.hopeless && !self.stale);
        let pauses = if self.stale { STALE_PAUSES } else { PAUSES };
        self.passed >= pauses[step.min(pauses.len() - 1)]
    }
}

/// Holds a task's one sample. Columns take turns at it, so memory does not grow with their number.
#[derive(Default)]
pub(super) struct Sampler {
    data: Vec<u8>,
    spans: Vec<u64>,
    /// How the sample's strings were cut into pieces.
    cut: Option<Cut>,
    /// Counts the samples begun.
    number: u32,
    /// The bytes that other columns have offered since the sample last grew.
    idle: usize,
}

impl Sampler {
    /// Learning a template and trying it hold up to 150 KiB more. That is covered by the memory of
    /// the symbol table's learner, which never runs at the same time.
    pub const MEMORY: usize = SAMPLE_BYTES + CHUNK + 8 * MAX_ITEMS;

    /// Sees more strings of a column, and adds them to its sample if one is due. The call after the
    /// one that completes a sample learns from it, and gives a template if it finds a shape.
    pub fn offer(&mut self, strings: Strings, schedule: &mut Schedule) -> Option<Template> {
        let count = strings.spans.len();
        if strings.total < LEAST_BYTES.max(LEAST_MEAN_LENGTH * count) {
            return None;
        }
        if !schedule.is_due() {
            schedule.passed += strings.total;
            return None;
        }
        if self.spans.is_empty() || schedule.filling != self.number {
            self.idle += strings.total;
            if !self.spans.is_empty() && self.idle < MOST_IDLE_BYTES {
                return None;
            }
            self.data.clear();
            self.spans.clear();
            self.number = self.number.wrapping_add(1);
            schedule.filling = self.number;
            self.cut = Cut::guess(strings);
        }
        self.idle = 0;
        if !self.is_complete(schedule) {
            self.data.reserve_exact(SAMPLE_BYTES + CHUNK - self.data.len());
            self.spans.reserve_exact(MAX_ITEMS - self.spans.len());
            let mut pieces = Vec::new();
            self.cut.inspect(|cut| cut.apply(strings, &mut pieces, &mut Vec::new()));
            let offered = if self.cut.is_some() { &pieces } else { strings.spans };
            for string in (0..offered.len()).map(|at| offered[at * STRIDE % offered.len()]) {
                if self.is_complete(schedule) {
                    break;
                }
                let bytes = strings.bytes(string);
                let bytes = &bytes[..bytes.len().min(LONGEST_STRING)];
                self.spans.push(span(self.data.len() as u64, bytes.len() as u64));
                self.data.extend_from_slice(bytes);
            }
            return None;
        }
        let mut data = std::mem::take(&mut self.data);
        let spans = distinct(&data, std::mem::take(&mut self.spans));
        data.resize(data.len() + CHUNK, 0);
        let template = graph::learn(&data, &spans).map(|whole| Template { cut: self.cut, ..whole });
        schedule.samples = schedule.samples.saturating_add(1);
        schedule.hopeless |= template.is_none() && schedule.samples == 1;
        (schedule.passed, schedule.stale) = (0, false);
        template
    }

    fn is_complete(&self, schedule: &Schedule) -> bool {
        let (bytes, count) = (self.data.len(), self.spans.len());
        let enough = bytes >= FIRST_SAMPLE_BYTES && count >= LEAST_SAMPLED || count >= 256;
        (schedule.samples == 0 || schedule.hopeless) && enough
            || bytes + LONGEST_STRING > SAMPLE_BYTES
            || count == MAX_ITEMS
    }
}

/// Drops repeats. A string that comes often would pass for a shape, though it is stored only once.
fn distinct(data: &[u8], mut spans: Vec<u64>) -> Vec<u64> {
    let mut seen = HashSet::with_capacity(spans.len());
    spans.retain(|&string| seen.insert(slice(data, string)));
    spans
}
