//! Lanes of 64-bit values. An encoded lane is a chain of steps, each of which turns its values into
//! simpler ones, and then the last values, bit-packed. Prices with nulls might go like this:
//!
//! ```text
//! doubles   19.5  0  20.25  0  19.75
//! Sparse    bitmap 1 0 1 0 1, leaving 19.5 20.25 19.75
//! Decimal   2 places, leaving 1950 2025 1975
//! packed    base 1950, 7 bits each: 0 75 25
//! ```

mod choose;
mod decode;
mod step;

pub(super) use decode::decode;
pub(super) use step::{bit_runs, tag::name};

use super::LANE_MEMORY;
use super::bitpack::Range;
use super::dictionary::Dictionary;
use crate::codec::backoff::Backoff;
use crate::codec::bytes::{OutBuf, grown};
use step::Step;

/// The most steps in a chain.
const MAX_STEPS: usize = 4;

type Plan = [Option<Step>; MAX_STEPS];

/// What an encoder has learned about one lane.
#[derive(Clone, Copy, Default)]
pub(crate) struct LaneHistory {
    plan: Plan,
    backoff: Backoff,
}

/// What steps need beside their input and output.
#[derive(Default)]
struct Tools {
    side: Vec<u64>,
    dictionary: Dictionary,
}

#[derive(Default)]
pub(super) struct LaneEncoder {
    /// The values after each step.
    stages: [Vec<u64>; MAX_STEPS],
    tools: Tools,
}

impl LaneEncoder {
    pub const MEMORY: usize = (MAX_STEPS + 1) * LANE_MEMORY + Dictionary::memory(1);

    pub fn encode(&mut self, values: &[u64], history: &mut LaneHistory, out: &mut OutBuf) {
        let start = out.len();
        // No step could shorten so few values, and a template has many such lanes.
        if values.len() <= 2 {
            return Range::of(values).write(values, out);
        }
        self.follow(&history.plan, values, out);
        if !history.backoff.due() {
            return history.backoff.observe(out.len() - start, values.len());
        }
        let kept = out.len() - start;
        let best = choose::search(values, &mut self.stages, &mut self.tools, out);
        // Keep the old plan unless the new one is clearly smaller or quicker. A step that these
        // values do not need, such as one for nulls, may serve the next.
        let effort: usize =
            history.plan.iter().flatten().map(|step| step.effort(values.len())).sum();
        let changed = best.size + best.size / 64 + 8 < kept || best.effort + kept / 4 < effort;
        if changed {
            history.plan = best.plan;
            out.truncate(start);
            self.follow(&history.plan, values, out);
        }
        history.backoff.settle(changed, out.len() - start, values.len());
    }

    /// Appends `values` by those steps of `plan` that they allow.
    fn follow(&mut self, plan: &Plan, values: &[u64], out: &mut OutBuf) {
        let start = out.len();
        let mut inner = values;
        for (step, stage) in plan.iter().map_while(|step| *step).zip(&mut self.stages) {
            let stage = grown(stage, inner.len());
            if let Some(count) = step.apply(inner, stage, &mut self.tools, out) {
                inner = &stage[..count];
            }
            if out.len() - start > 8 * values.len() {
                break;
            }
        }
        let mut range = Range::of(inner);
        if out.len() - start + range.size(inner.len()) > 8 * values.len() + 2 {
            out.truncate(start);
            (inner, range) = (values, Range::of(values));
        }
        range.write(inner, out);
    }
}
