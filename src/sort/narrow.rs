//! Narrowing: keeps only the bits of a normalized key's word that vary among the records being sorted, so that
//! several words fit in one sort entry. The order of the words is preserved.
//!
//! It takes the shorter of two forms. One drops every bit that all the words share. The other is frame of
//! reference: each word's distance from the least.
//!
//! ```text
//! words      0x1_05  0x3_05  0x2_05     only bits 8 and 9 vary            ->  01  11  10
//! words      0x0ff   0x101   0x100      9 bits vary, but the range is 2   ->  00  10  01
//! ```

use crate::codec::simd::vectorized;

/// Words are packed this many at a time, so that each range of bits finds them in the cache.
const PIECE: usize = 1024;

/// How a set of words differ.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    least: u64,
    most: u64,
    differing: u64,
}

/// How much of each word went into the entries.
pub(super) enum Packed {
    Whole,
    /// Entries that tie agree in at least this many of the word's highest bits.
    Leading(u32),
}

impl Spread {
    /// There is at least one word.
    pub fn of(words: &[u64]) -> Self {
        let first = words[0];
        vectorized!(words.iter().fold(
            Self { least: first, most: first, differing: 0 },
            #[inline(always)]
            |spread, &word| Self {
                least: spread.least.min(word),
                most: spread.most.max(word),
                differing: spread.differing | word ^ first,
            }
        ))
    }

    pub fn is_constant(self) -> bool {
        self.differing == 0
    }

    /// Narrows each word and ORs it into its entry's free bits, `bottom..top`, from the top down. Lowers `top`
    /// by the bits used. The words must not all be equal. `by_bytes` is for strings: a word that does not fit
    /// then keeps its own leading bits, not those of a distance, so that the caller can go on from a byte
    /// offset.
    pub fn pack(
        self,
        words: &[u64],
        entries: &mut [u64],
        (top, bottom): (&mut u32, u32),
        by_bytes: bool,
    ) -> Packed {
        let kept = self.differing;
        // Numbers around zero differ in every bit, but lie close together.
        let distances = (self.most - self.least) | 1 << kept.trailing_zeros();
        let distance_bits = !0 >> distances.leading_zeros() & !0 << kept.trailing_zeros();
        let (room, width) = (*top - bottom, u64::count_ones(distance_bits));
        let (base, wanted) = match width < kept.count_ones() && (width <= room || !by_bytes) {
            true => (self.least, distance_bits),
            false => (0, kept),
        };
        let (start, mut left) = (*top, wanted);
        for (words, entries) in words.chunks(PIECE).zip(entries.chunks_mut(PIECE)) {
            (*top, left) = (start, wanted);
            while left != 0 && *top > bottom {
                let skipped = left.leading_zeros();
                let bits = (left << skipped).leading_ones().min(*top - bottom);
                let (from, mask) = (64 - skipped - bits, !0 >> (64 - bits));
                *top -= bits;
                left &= !(mask << from);
                let (to, entries) = (*top, &mut *entries);
                vectorized!(for (entry, word) in entries.iter_mut().zip(words) {
                    *entry |= (word.wrapping_sub(base) >> from & mask) << to;
                });
            }
        }
        match left {
            0 => Packed::Whole,
            _ if base != 0 => Packed::Leading(0),
            _ => Packed::Leading(left.leading_zeros()),
        }
    }
}
