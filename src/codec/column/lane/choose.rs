//! Searches for a lane's best chain of steps, by taking each that looks promising.

use super::step::{POWERS_OF_TEN, Step, to_decimal, varying_bits};
use super::{Plan, Tools};
use crate::codec::bytes::{OutBuf, grown};
use crate::codec::column::bitpack::{Range, bits};
use crate::codec::simd::vectorized;

/// A chain, the bytes that it gives, and its [effort](crate::codec::column#effort).
pub(super) struct Choice {
    pub plan: Plan,
    pub size: usize,
    pub effort: usize,
}

/// Proposes a step for some values, given their range, if it may pay.
type Proposer = fn(&[u64], Range) -> Option<Step>;

/// The order in which steps may follow each other.
const PROPOSERS: [Proposer; 13] = [
    runs,
    sparse,
    |_, range| (range.width > 4).then_some(Step::Dictionary),
    decimal,
    swapped,
    |_, range| (range.width == 32).then_some(Step::Signed),
    scaled,
    gapped,
    |values, range| {
        (varying_bits(values).count_ones() < range.width.into()).then_some(Step::Fields)
    },
    delta,
    |_, range| (range.width > 32).then_some(Step::Halves),
    patched,
    sparse,
];

/// The cheapest chain for `values`. Leaves `out` as it was.
pub(super) fn search(
    values: &[u64],
    stages: &mut [Vec<u64>],
    tools: &mut Tools,
    out: &mut OutBuf,
) -> Choice {
    search_among(&PROPOSERS, values, stages, tools, out)
}

fn search_among(
    mut proposers: &[Proposer],
    values: &[u64],
    stages: &mut [Vec<u64>],
    tools: &mut Tools,
    out: &mut OutBuf,
) -> Choice {
    let range = Range::of(values);
    let mut best = Choice { plan: Plan::default(), size: range.size(values.len()), effort: 0 };
    let Some((stage, stages)) = stages.split_first_mut().filter(|_| best.size > 16) else {
        return best;
    };
    let (stage, start) = (grown(stage, values.len()), out.len());
    while let Some(propose) = proposers.split_off_first() {
        let Some(step) = propose(values, range) else { continue };
        let Some(count) = step.apply(values, stage, tools, out) else { continue };
        let (size, effort) = (out.len() - start, step.effort(values.len()));
        out.truncate(start);
        if size + effort < best.size + best.effort {
            let mut rest = search_among(proposers, &stage[..count], stages, tools, out);
            (rest.size, rest.effort) = (rest.size + size, rest.effort + effort);
            if rest.size + rest.effort < best.size + best.effort {
                rest.plan.rotate_right(1);
                rest.plan[0] = Some(step);
                best = rest;
            }
        }
    }
    best
}

/// Whether dropping `dropped` values saves well over the bit for each value that it costs.
fn worth_a_bitmap(dropped: usize, values: &[u64], range: Range) -> bool {
    dropped * usize::from(range.width) > 2 * values.len()
}

fn runs(values: &[u64], range: Range) -> Option<Step> {
    let repeats = vectorized!(values.iter().zip(&values[1..]).filter(|(a, b)| a == b).count());
    worth_a_bitmap(repeats, values, range).then_some(Step::Runs)
}

fn sparse(values: &[u64], range: Range) -> Option<Step> {
    let zeros = vectorized!(values.iter().filter(|&&value| value == 0).count());
    worth_a_bitmap(zeros, values, range).then_some(Step::Sparse)
}

fn decimal(values: &[u64], _: Range) -> Option<Step> {
    let mut places = 0;
    for &value in values.iter().filter(|&&value| value != 0) {
        // This also spares integers the slow arithmetic of subnormal numbers.
        (1e-12..1e15).contains(&f64::from_bits(value).abs()).then_some(())?;
        while to_decimal(value, *POWERS_OF_TEN.get(places)?).1 != 0 {
            places += 1;
        }
    }
    Some(Step::Decimal(places as u8))
}

fn swapped(values: &[u64], range: Range) -> Option<Step> {
    let first = values[0];
    let varying = vectorized!(values.iter().fold(0, |bits, value| bits | value ^ first));
    let ascending = || values.is_sorted_by_key(|value| value.swap_bytes());
    (range.width > 8 && (bits(varying.swap_bytes()) < range.width || ascending()))
        .then_some(Step::Swapped)
}

fn scaled(values: &[u64], _: Range) -> Option<Step> {
    let mut divisor = 0;
    for &value in values {
        let mut other = (value as i64).unsigned_abs();
        while divisor != 0 {
            (other, divisor) = (divisor, other % divisor);
        }
        divisor = (other != 1).then_some(other)?;
    }
    let shift = (divisor != 0).then(|| divisor.trailing_zeros())?;
    Some(Step::Scaled { odd: (divisor >> shift).try_into().ok()?, shift: shift as u8 })
}

fn gapped(values: &[u64], range: Range) -> Option<Step> {
    let low = |&value: &u64| value != 0 && bits(value) + 2 < range.width;
    (range.base == 0 && !values.iter().any(low)).then_some(Step::Gapped)
}

/// Proposed if most of the first values lie much closer to their neighbours than the range is wide.
fn delta(values: &[u64], range: Range) -> Option<Step> {
    let pairs = values.iter().zip(&values[1..]).take(32);
    let count = pairs.len();
    let near = pairs.filter(|&(&a, &b)| bits((a as i64).abs_diff(b as i64)) + 2 < range.width);
    (4 * near.count() >= 3 * count).then_some(Step::Delta)
}

/// Proposed if most values lie in a much narrower range than the outliers do. The base is the least
/// value or, in case that is an outlier too, one a little below most values.
fn patched(values: &[u64], range: Range) -> Option<Step> {
    if range.width < 3 {
        return None;
    }
    let mut sample: [i64; 16] = std::array::from_fn(|at| values[at * values.len() / 16] as i64);
    // Nearly all zeros is the work of `sparse`.
    if sample.iter().filter(|&&value| value == 0).count() >= 14 {
        return None;
    }
    sample.sort_unstable();
    if bits(sample[13].abs_diff(sample[1])) + 3 > range.width {
        return None;
    }
    let below = sample[1].saturating_sub(sample[4].saturating_sub(sample[1]));
    let bases = [Some(range.base as i64), (below > range.base as i64).then_some(below)];
    let bases = bases.into_iter().filter_map(|base| i32::try_from(base?).ok());
    let (_, step) = bases.map(|base| patch(values, base, range)).min_by_key(|patch| patch.0)?;
    Some(step)
}

/// The step with the best width above `base` for a sample of `values`, after the bits that the
/// sample would take with it.
fn patch(values: &[u64], base: i32, range: Range) -> (usize, Step) {
    let mut counts = [0u8; 65];
    let sampled = values.iter().step_by(values.len().div_ceil(128));
    let (total, mut outliers) = (sampled.len(), sampled.len());
    sampled.for_each(|value| counts[usize::from(bits(value.wrapping_sub(base as u64)))] += 1);
    let (whole, mut best) = (usize::from(range.width), usize::MAX);
    for (width, &count) in counts[..whole].iter().enumerate() {
        outliers -= usize::from(count);
        // The width rides in the low byte, so that the least cost brings it along.
        best = best.min((total * width + outliers * (whole - width + 1)) << 8 | width);
    }
    (best >> 8, Step::Patched { base, width: best as u8 })
}
