//! A stable merge sort that asks for many comparisons at once, for a comparator whose every call is costly.
//!
//! It merges runs of 1, 2, 4, ... items. The merges of one pass do not depend on each other, so up to
//! [`MOST_PAIRS`] of them advance together, each by one comparison for each call. The last passes have few
//! merges, so a long merge is first cut into pieces. To merge `1 3 5 7` and `2 4 5 8` in two pieces, the left run
//! is cut before its `5`, and the right run before its first item that is not less:
//!
//! ```text
//! 1 3 | 5 7  +  2 4 | 5 8   =   (1 3 + 2 4)  (5 7 + 5 8)
//! ```

use std::cmp::Ordering;
use std::ops::Range;

use crate::error::Result;

/// The most pairs that one call compares.
pub(super) const MOST_PAIRS: usize = 64;
/// Items are first sorted in chunks of this many, so that their keys stay in the processor's cache and the
/// host's.
const CHUNK: usize = 4096;
/// A cut costs a binary search, one comparison at a time, which a shorter piece would not repay.
const SHORTEST_PIECE: usize = 64;
/// From this length on, a merge first checks whether its two runs are already in order.
const SHORTEST_CHECKED: usize = 8;

/// What is left of one merge. The ranges are in the pass's input, and `to` is in its output.
#[derive(Default)]
struct Merge {
    left: Range<usize>,
    right: Range<usize>,
    to: usize,
    /// Whether its next comparison is that of the last left item with the first right one.
    checks_order: bool,
}

impl Merge {
    fn new(left: Range<usize>, right: Range<usize>, to: usize) -> Self {
        Self { checks_order: left.len() >= SHORTEST_CHECKED, left, right, to }
    }

    fn next_pair<T: Copy>(&self, input: &[T]) -> (T, T) {
        let left = if self.checks_order { self.left.end - 1 } else { self.left.start };
        (input[left], input[self.right.start])
    }

    /// Acts on the order of [`Self::next_pair`], and returns whether it needs another.
    fn advance<T: Copy>(&mut self, order: Ordering, input: &[T], output: &mut [T]) -> bool {
        let right_first = order.is_gt();
        if std::mem::take(&mut self.checks_order) {
            if !right_first {
                self.copy_rest(input, output);
            }
            return right_first;
        }
        output[self.to] = input[if right_first { self.right.start } else { self.left.start }];
        self.left.start += usize::from(!right_first);
        self.right.start += usize::from(right_first);
        self.to += 1;
        self.goes_on(input, output)
    }

    /// Whether both runs have items left. Otherwise it finishes the merge.
    fn goes_on<T: Copy>(&self, input: &[T], output: &mut [T]) -> bool {
        let both = !self.left.is_empty() && !self.right.is_empty();
        if !both {
            self.copy_rest(input, output);
        }
        both
    }

    fn copy_rest<T: Copy>(&self, input: &[T], output: &mut [T]) {
        let (first, second) = output[self.to..].split_at_mut(self.left.len());
        first.copy_from_slice(&input[self.left.clone()]);
        second[..self.right.len()].copy_from_slice(&input[self.right.clone()]);
    }

    /// Takes at most `most` left items off the front, with the right items that go among them.
    fn cut<T: Copy>(
        &mut self,
        most: usize,
        input: &[T],
        compare: &mut impl FnMut(&[(T, T)], &mut [Ordering]) -> Result<()>,
    ) -> Result<Self> {
        let left_end = self.left.end.min(self.left.start + most);
        let mut unknown = self.right.clone();
        if left_end == self.left.end {
            unknown.start = unknown.end;
        }
        while !unknown.is_empty() {
            let (middle, mut order) = (unknown.start.midpoint(unknown.end), [Ordering::Equal]);
            compare(&[(input[left_end], input[middle])], &mut order)?;
            unknown =
                if order[0].is_gt() { middle + 1..unknown.end } else { unknown.start..middle };
        }
        let piece = Self::new(self.left.start..left_end, self.right.start..unknown.start, self.to);
        self.to += piece.left.len() + piece.right.len();
        (self.left.start, self.right.start) = (piece.left.end, piece.right.end);
        Ok(piece)
    }
}

/// Sorts `items`. `scratch` is at least as long. `compare` gives the order of each pair.
/// A comparison that is no order leaves the items in some order; one that fails leaves junk.
pub(crate) fn batched_sort<T: Copy>(
    items: &mut [T],
    scratch: &mut [T],
    mut compare: impl FnMut(&[(T, T)], &mut [Ordering]) -> Result<()>,
) -> Result<()> {
    for chunk in items.chunks_mut(CHUNK) {
        merge_runs(1, chunk, scratch, &mut compare)?;
    }
    merge_runs(CHUNK, items, scratch, &mut compare)
}

/// Sorts `items`, which are sorted runs of `run` each.
fn merge_runs<T: Copy>(
    run: usize,
    items: &mut [T],
    scratch: &mut [T],
    compare: &mut impl FnMut(&[(T, T)], &mut [Ordering]) -> Result<()>,
) -> Result<()> {
    let count = items.len();
    let passes = count.div_ceil(run).next_power_of_two().ilog2();
    let (mut input, mut output) = (items, &mut scratch[..count]);
    // Each pass swaps the two, and the last must write to `items`.
    if passes % 2 == 1 {
        output.copy_from_slice(input);
        std::mem::swap(&mut input, &mut output);
    }
    for pass in 0..passes {
        merge_pass(run << pass, input, output, compare)?;
        std::mem::swap(&mut input, &mut output);
    }
    Ok(())
}

/// Merges each two neighbouring runs of `run` items.
fn merge_pass<T: Copy>(
    run: usize,
    input: &[T],
    output: &mut [T],
    compare: &mut impl FnMut(&[(T, T)], &mut [Ordering]) -> Result<()>,
) -> Result<()> {
    let count = input.len();
    let piece = (count / (2 * MOST_PAIRS)).max(SHORTEST_PIECE);
    let (mut active, mut pairs) = (Vec::with_capacity(MOST_PAIRS), Vec::with_capacity(MOST_PAIRS));
    let mut orders = [Ordering::Equal; MOST_PAIRS];
    // The merge from which the next piece is cut.
    let mut waiting = Merge::default();
    loop {
        while active.len() < MOST_PAIRS && waiting.to < count {
            if waiting.left.is_empty() {
                let [start, middle, end] = [0, run, 2 * run].map(|at| count.min(waiting.to + at));
                waiting = Merge::new(start..middle, middle..end, start);
            }
            let merge = waiting.cut(piece, input, compare)?;
            if merge.goes_on(input, output) {
                active.push(merge);
            }
        }
        if active.is_empty() {
            return Ok(());
        }
        pairs.clear();
        pairs.extend(active.iter().map(|merge| merge.next_pair(input)));
        compare(&pairs, &mut orders[..pairs.len()])?;
        let mut answers = orders.iter();
        active.retain_mut(|merge| {
            answers.next().is_some_and(|order| merge.advance(*order, input, output))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sorts the numbers below `count`, and gives them with the numbers of calls and of comparisons.
    fn sorted(
        count: usize,
        mut order: impl FnMut(usize, usize) -> Ordering,
    ) -> (Vec<usize>, usize, usize) {
        let (mut places, mut calls, mut compared) = (Vec::from_iter(0..count), 0, 0);
        batched_sort(&mut places, &mut vec![usize::MAX; count + 3], |pairs, orders| {
            (calls, compared) = (calls + 1, compared + pairs.len());
            pairs.iter().zip(orders).for_each(|(pair, out)| *out = order(pair.0, pair.1));
            Ok(())
        })
        .unwrap();
        (places, calls, compared)
    }

    #[test]
    fn it_equals_the_standard_stable_sort_and_keeps_every_item_under_random_answers() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in (0..140).chain([255, 256, 257, 1000, 4097, 13_000]) {
            for distinct in [1, 3, 50, usize::MAX] {
                let mut keys = Vec::from_iter((0..count).map(|_| random.usize(..distinct)));
                keys[..random.usize(..=count)].sort_unstable();
                let mut due = Vec::from_iter(0..count);
                due.sort_by_key(|place| keys[*place]);
                assert_eq!(sorted(count, |left, right| keys[left].cmp(&keys[right])).0, due);
            }
            let mut places = sorted(count, |_, _| random.i8(-1..=1).cmp(&0)).0;
            places.sort_unstable();
            assert!(places.into_iter().eq(0..count));
        }
    }

    #[test]
    fn it_makes_few_calls_and_few_comparisons() {
        let (count, mut random) = (1 << 14, fastrand::Rng::with_seed(2));
        let keys = Vec::from_iter((0..count).map(|_| random.u64(..)));
        let (_, calls, compared) = sorted(count, |left, right| keys[left].cmp(&keys[right]));
        assert!(compared < 14 * count && calls < compared / 15, "{calls} calls for {compared}");
        assert!(sorted(count, |left, right| left.cmp(&right)).2 < 3 * count);
    }
}
