//! A stable most-significant-digit radix sort of sort entries, from the highest bit in which their keys differ.
//!
//! A long slice is first split into buckets that fit the cache. A slice of `n` entries that fits is sorted by a
//! few more than `log2(n)` leading bits. Few entries then share those bits, and only they are sorted further.

use crate::error::Result;
use crate::task::Canceller;

/// With their scratch, this many entries fit the second-level cache.
const CACHED: usize = 32 << 10;
const MOST_DIGIT_BITS: u32 = 11;
/// More streams of writes to main memory than this slow each other down.
const MOST_SPLIT_BITS: u32 = 8;
/// Up to this many entries, an insertion sort is quicker.
const FEW: usize = 20;

/// The counts of two digits, and the bucket ends of every split.
pub(super) const MEMORY: usize =
    size_of::<u32>() * ((2 << MOST_DIGIT_BITS) + (16 << MOST_SPLIT_BITS));

pub(super) struct Radix<'a> {
    canceller: &'a Canceller,
    /// The bits of an entry that are its key. The others hold its id, and the input is in order of ids.
    key_mask: u64,
    counts: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Digit {
    shift: u32,
    bits: u32,
}

impl Digit {
    #[inline(always)]
    fn of(self, entry: u64) -> usize {
        (entry >> self.shift) as usize & ((1 << self.bits) - 1)
    }
}

impl<'a> Radix<'a> {
    pub fn new(canceller: &'a Canceller, key_mask: u64) -> Self {
        Self { canceller, key_mask, counts: Vec::new() }
    }

    /// Sorts fewer than 2^32 entries. `scratch` has the same length.
    pub fn sort(&mut self, entries: &mut [u64], scratch: &mut [u64]) -> Result<()> {
        if entries.len() <= FEW {
            insertion_sort(entries);
            return Ok(());
        }
        self.canceller.check()?;
        if entries.is_sorted() {
            return Ok(());
        }
        let first = entries[0];
        let differing = entries.iter().fold(0, |bits, entry| bits | entry ^ first) & self.key_mask;
        let top = differing.ilog2() + 1;
        let (width, needed) = (top - differing.trailing_zeros(), entries.len().ilog2() + 1);
        let leading = |bits| Digit { shift: top - bits, bits };
        if entries.len() > CACHED {
            let bits = (needed + 2 - CACHED.ilog2()).clamp(5, MOST_SPLIT_BITS);
            return self.split(entries, scratch, leading(bits.min(width)));
        }
        let digit_bits = (needed + 1).min(MOST_DIGIT_BITS);
        let sorted_by = if width <= digit_bits || needed < 8 {
            let digit = leading(width.min(digit_bits));
            scatter(entries, scratch, digit, count(entries, digit, &mut self.counts));
            entries.copy_from_slice(scratch);
            digit
        } else {
            let both = leading(width.min(needed + 6));
            self.scatter_twice(entries, scratch, both);
            both
        };
        if sorted_by.bits < width { self.sort_within(entries, scratch, sorted_by) } else { Ok(()) }
    }

    fn split(&mut self, entries: &mut [u64], scratch: &mut [u64], digit: Digit) -> Result<()> {
        let mut ends = Vec::new();
        count(entries, digit, &mut ends);
        for piece in entries.chunks(1 << 20) {
            self.canceller.check()?;
            scatter(piece, scratch, digit, &mut ends);
        }
        let mut start = 0;
        for end in ends {
            let bucket = std::mem::replace(&mut start, end as usize)..end as usize;
            self.sort(&mut scratch[bucket.clone()], &mut entries[bucket.clone()])?;
            entries[bucket.clone()].copy_from_slice(&scratch[bucket]);
        }
        Ok(())
    }

    /// Sorts by the low half of `both`, and then by its high half.
    fn scatter_twice(&mut self, entries: &mut [u64], scratch: &mut [u64], both: Digit) {
        let low = Digit { shift: both.shift, bits: both.bits / 2 };
        let high = Digit { shift: both.shift + low.bits, bits: both.bits - low.bits };
        self.counts.clear();
        self.counts.resize((1 << low.bits) + (1 << high.bits), 0);
        let (lows, highs) = self.counts.split_at_mut(1 << low.bits);
        for entry in entries.iter() {
            lows[low.of(*entry)] += 1;
            highs[high.of(*entry)] += 1;
        }
        scatter(entries, scratch, low, into_starts(lows));
        scatter(scratch, entries, high, into_starts(highs));
    }

    /// Given entries in order of `digit`, sorts each group that shares a digit and is out of order.
    fn sort_within(
        &mut self,
        entries: &mut [u64],
        scratch: &mut [u64],
        digit: Digit,
    ) -> Result<()> {
        let mut done = 0;
        while let Some(fall) = entries[done..].windows(2).position(|pair| pair[0] > pair[1]) {
            let (before, after) = entries.split_at(done + fall);
            let shares = |entry: &&u64| digit.of(**entry) == digit.of(after[0]);
            let start = before.len() - before.iter().rev().take_while(shares).count();
            done = before.len() + after.iter().take_while(shares).count();
            self.sort(&mut entries[start..done], &mut scratch[start..done])?;
        }
        Ok(())
    }
}

/// Where each digit's entries will start.
fn count<'a>(entries: &[u64], digit: Digit, counts: &'a mut Vec<u32>) -> &'a mut [u32] {
    counts.clear();
    counts.resize(1 << digit.bits, 0);
    entries.iter().for_each(|entry| counts[digit.of(*entry)] += 1);
    into_starts(counts)
}

fn into_starts(counts: &mut [u32]) -> &mut [u32] {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    counts
}

/// One counting-sort pass. `next` holds where each digit's next entry goes, and ends up holding where they end.
fn scatter(from: &[u64], to: &mut [u64], digit: Digit, next: &mut [u32]) {
    for &entry in from {
        let slot = &mut next[digit.of(entry)];
        to[*slot as usize] = entry;
        *slot += 1;
    }
}

#[inline]
fn insertion_sort(entries: &mut [u64]) {
    for next in 1..entries.len() {
        let (sinking, mut at) = (entries[next], next);
        while at > 0 && sinking < entries[at - 1] {
            entries[at] = entries[at - 1];
            at -= 1;
        }
        entries[at] = sinking;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_like_the_standard_sort_however_the_bits_vary() {
        let mut random = fastrand::Rng::with_seed(1);
        let shapes: [fn(u64) -> u64; 6] = [
            |bits| bits,
            |bits| bits % 3,
            |bits| bits & 0xf << 40 | bits & 0xfff << 18 | bits & 0xf,
            |bits| 1 << (bits % 44),
            |bits| bits >> (bits % 64),
            |_| 7,
        ];
        for len in [0, 1, 2, FEW + 1, 127, 128, 5000, CACHED, CACHED + 1, 150_000] {
            for shape in shapes {
                let entry = |id| shape(random.u64(..)) << 20 | id as u64;
                let mut entries: Vec<_> = (0..len).map(entry).collect();
                let mut expected = entries.clone();
                expected.sort();
                let canceller = Canceller::default();
                Radix::new(&canceller, !0 << 20).sort(&mut entries, &mut vec![0; len]).unwrap();
                assert_eq!(entries, expected);
            }
        }
    }
}
