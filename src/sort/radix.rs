//! A radix sort of 127-bit numbers, from the highest bits in which they differ.
//!
//! A long slice is split in place, since a spill has no memory for a copy. A short one is dealt
//! through a small scratch into about as many buckets as it has numbers, which leaves it almost sorted.

use crate::error::Result;
use crate::task::Canceller;

const SCRATCH: usize = 4096;
const IN_PLACE_BITS: u32 = 10;
/// A bucket of fewer than this many, a power of two, is left to insertion.
const FEW: usize = 16;
/// Numbers that resist this many splits are skewed, and comparing them is quicker.
const MOST_SPLITS: u32 = 8;

/// The scratch, and the bucket ends of every level.
pub(super) const MEMORY: usize =
    SCRATCH * (size_of::<u128>() + MOST_SPLITS as usize * size_of::<usize>());

pub(super) struct Radix<'a> {
    pub canceller: &'a Canceller,
    scratch: Vec<u128>,
}

impl<'a> Radix<'a> {
    pub fn new(canceller: &'a Canceller) -> Self {
        Self { canceller, scratch: Vec::new() }
    }

    pub fn sort(&mut self, numbers: &mut [u128]) -> Result<()> {
        self.split(numbers, MOST_SPLITS)
    }

    fn split(&mut self, numbers: &mut [u128], splits_left: u32) -> Result<()> {
        self.canceller.check()?;
        if numbers.len() <= 2 * FEW || splits_left == 0 || numbers.is_sorted() {
            numbers.sort_unstable();
            return Ok(());
        }
        let in_place = numbers.len() > SCRATCH;
        let wanted = numbers.len().next_power_of_two().ilog2();
        let bits =
            if in_place { (wanted + 2 - SCRATCH.ilog2()).clamp(8, IN_PLACE_BITS) } else { wanted };
        let differing = numbers.iter().fold(0, |bits, number| bits | number ^ numbers[0]);
        let shift = (differing.ilog2() + 1).saturating_sub(bits);
        let digit = |number: u128| (number >> shift) as usize & ((1 << bits) - 1);

        let mut next = vec![0; 1 << bits];
        numbers.iter().for_each(|number| next[digit(*number)] += 1);
        let (_, sizes) = next.iter_mut().fold((0, 0), |(start, sizes), count| {
            let count = std::mem::replace(count, start);
            (start + count, sizes | count)
        });
        let all_few = sizes < FEW;
        if in_place {
            swap_into_buckets(numbers, &mut next, digit);
        } else {
            numbers.clone_into(&mut self.scratch);
            for &number in &self.scratch {
                let place = &mut next[digit(number)];
                numbers[*place] = number;
                *place += 1;
            }
        }
        if !all_few {
            let mut start = 0;
            for end in next {
                if in_place || end - start >= FEW {
                    self.split(&mut numbers[start..end], splits_left - 1)?;
                }
                start = end;
            }
        }
        if !in_place || all_few {
            insertion_sort(numbers);
        }
        Ok(())
    }
}

/// Turns `next` from each bucket's start into its end. Every swap puts one number in its bucket, and
/// none waits for the one before, so their cache misses overlap.
fn swap_into_buckets(numbers: &mut [u128], next: &mut [usize], digit: impl Fn(u128) -> usize) {
    let ends = next[1..].iter().copied().chain([numbers.len()]);
    let mut unfinished: Vec<_> = ends.enumerate().collect();
    while unfinished.len() > 1 {
        unfinished.retain(|&(bucket, end)| {
            for at in next[bucket]..end {
                let place = &mut next[digit(numbers[at])];
                numbers.swap(at, *place);
                *place += 1;
            }
            next[bucket] < end
        });
    }
    unfinished.into_iter().for_each(|(bucket, end)| next[bucket] = end);
}

fn insertion_sort(numbers: &mut [u128]) {
    let &mut [first, second, ..] = numbers else { return };
    // The two highest so far. A number passes them with no branch, and seldom goes further.
    let (mut lower, mut higher) = ordered(first, second);
    for mut at in 0..numbers.len() - 2 {
        let (middle, sinking);
        (middle, higher) = ordered(higher, numbers[at + 2]);
        (sinking, lower) = ordered(lower, middle);
        while at > 0 && sinking < numbers[at - 1] {
            numbers[at] = numbers[at - 1];
            at -= 1;
        }
        numbers[at] = sinking;
    }
    *numbers.last_chunk_mut().expect("there are two") = [lower, higher];
}

/// The smaller and the larger of two numbers below 2^127. The compiler would turn `min` into a branch.
#[inline(always)]
pub(super) fn ordered(left: u128, right: u128) -> (u128, u128) {
    let flip = (left ^ right) & (right.wrapping_sub(left) as i128 >> 127) as u128;
    (left ^ flip, right ^ flip)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_like_the_standard_sort_however_the_bits_vary() {
        let mut random = fastrand::Rng::with_seed(1);
        let shapes: [fn(u128) -> u128; 6] = [
            |bits| bits,
            |bits| bits % 3,
            |bits| bits & 0xf << 102 | bits & 0xf_ffff << 38 | bits & 0xff,
            |bits| 1 << (bits % 128),
            |bits| bits >> (bits % 128),
            |_| 7,
        ];
        for len in [0, 1, 2, 33, 100, SCRATCH, SCRATCH + 1, 50_000] {
            for shape in shapes {
                let mut numbers: Vec<_> = (0..len).map(|_| shape(random.u128(..)) >> 1).collect();
                let mut expected = numbers.clone();
                expected.sort();
                Radix::new(&Canceller::default()).sort(&mut numbers).unwrap();
                assert_eq!(numbers, expected);
            }
        }
    }
}
