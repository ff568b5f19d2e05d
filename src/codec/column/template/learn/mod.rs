//! Samples columns of strings, and learns a template from each sample.

mod graph;
mod guess;

use super::pieces::Cut;
use super::{CHUNK, Template};
use crate::codec::column::strings::Strings;
use crate::codec::column::{MAX_ITEMS, span};

/// A first template is learned early, from little text, so that few frames go without one.
const FIRST_SAMPLE_BYTES: usize = 12 << 10;
const SAMPLE_BYTES: usize = 96 << 10;
/// The part of a longer string that is sampled.
const LONGEST_STRING: usize = 8 << 10;
/// Shorter strings are left to lanes of their words.
const LEAST_MEAN_LENGTH: usize = 8;
/// Frames with less of a column could not repay a template.
const LEAST_BYTES: usize = 1 << 10;
/// A sample has at least this many strings, unless it is full.
const LEAST_SAMPLED: usize = 48;
/// The bytes of a column between two samples. The last pause repeats.
const PAUSES: [usize; 5] = [0, 512 << 10, 8 << 20, 32 << 20, 64 << 20];
/// After this much text of other columns, one of them may take the sample over.
const MOST_IDLE_BYTES: usize = 1 << 20;

/// When one column is next sampled.
#[derive(Default)]
pub(super) struct Schedule {
    /// The bytes that have passed since the last sample.
    passed: usize,
    samples: u8,
    /// Whether strings have since fitted the template worse than they did. This shortens the pause.
    pub stale: bool,
    /// The number of the sample that this column was last filling.
    filling: u32,
}

impl Schedule {
    /// Whether few segments can have been sent the column's first template yet.
    pub fn is_early(&self) -> bool {
        self.samples <= 2
    }

    fn is_due(&self) -> bool {
        let pause = PAUSES[usize::from(self.samples).min(PAUSES.len() - 1)];
        self.passed >= if self.stale { pause / 8 } else { pause }
    }
}

/// Holds the one sample that a task is filling, which bounds its memory whatever its columns.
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
    /// Learning, and the trial of what it gives, hold up to 150 KiB more. A symbol table's learner
    /// has reserved that, and never works at the same time.
    pub const MEMORY: usize = SAMPLE_BYTES + CHUNK + 8 * MAX_ITEMS;

    /// Sees more strings of a column. Gives a template if its sample was complete before them, and
    /// has a shape.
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
            for &string in if self.cut.is_some() { &pieces } else { strings.spans } {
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
        let (mut data, spans) = (std::mem::take(&mut self.data), std::mem::take(&mut self.spans));
        data.resize(data.len() + CHUNK, 0);
        let template = graph::learn(&data, &spans).map(|whole| Template { cut: self.cut, ..whole });
        // A column with no shape is unlikely to gain one soon.
        schedule.samples = schedule.samples.saturating_add(if template.is_some() { 1 } else { 2 });
        (schedule.passed, schedule.stale) = (0, false);
        template
    }

    fn is_complete(&self, schedule: &Schedule) -> bool {
        let (bytes, count) = (self.data.len(), self.spans.len());
        let enough = bytes >= FIRST_SAMPLE_BYTES && count >= LEAST_SAMPLED || count >= 256;
        schedule.samples == 0 && enough
            || bytes + LONGEST_STRING > SAMPLE_BYTES
            || count == MAX_ITEMS
    }
}
