//! Which of a field's picks are null.

use arrow_buffer::bit_chunk_iterator::BitChunks;

use super::array::{ABSENT, Array, Encoding, Selection, bit};

/// A bit for each pick, set for null. It is empty if no pick is null.
#[derive(Default)]
pub(super) struct Nulls(Vec<u64>);

impl Nulls {
    /// The picks that are null in `array`. An absent pick does not count as null.
    pub fn of(array: &Array, picks: &Selection) -> Self {
        match (picks, array.validity) {
            _ if matches!(array.encoding, Encoding::Null) => Self::each(picks, |at| at != ABSENT),
            (_, None) => Self::default(),
            (Selection::Range(run), Some((bitmap, offset))) if !run.is_empty() => {
                if run.len() == 1 && bit(bitmap, offset + run.start) {
                    return Self::default();
                }
                let words = BitChunks::new(bitmap, offset + run.start, run.len());
                let last = words.remainder_bits() | !0 << words.remainder_len();
                Self::from_words(words.iter().chain([last]).map(|valid| !valid).collect())
            }
            (_, Some((bitmap, offset))) => {
                Self::each(picks, |at| at != ABSENT && !bit(bitmap, offset + at))
            }
        }
    }

    #[inline(always)]
    pub fn each(picks: &Selection, is_null: impl Fn(usize) -> bool) -> Self {
        let mut words = vec![0; picks.len().div_ceil(64)];
        for (place, at) in picks.iter().enumerate() {
            words[place / 64] |= u64::from(is_null(at)) << (place % 64);
        }
        Self::from_words(words)
    }

    fn from_words(words: Vec<u64>) -> Self {
        if words.iter().any(|word| *word != 0) { Self(words) } else { Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn has(&self, at: usize) -> bool {
        self.word(at / 64) >> (at % 64) & 1 == 1
    }

    #[inline(always)]
    pub fn word(&self, at: usize) -> u64 {
        self.0.get(at).copied().unwrap_or(0)
    }

    /// Calls `visit(to, from, valid)` for each pick, where `valid` is all ones for a value and zero for a null.
    /// Returns the OR of the results. It has no branches, so the compiler vectorizes it.
    #[inline(always)]
    pub fn zip<T, F>(
        &self,
        to: &mut [T],
        from: &[F],
        visit: impl Fn(&mut T, &F, u64) -> u64,
    ) -> u64 {
        #[inline(always)]
        fn group<T, F>(
            to: &mut [T],
            from: &[F],
            word: u64,
            visit: &impl Fn(&mut T, &F, u64) -> u64,
        ) -> u64 {
            let mut bits = 0;
            for (at, (to, from)) in to.iter_mut().zip(from).enumerate() {
                bits |= visit(to, from, (word >> at & 1).wrapping_sub(1));
            }
            bits
        }
        let ((to, to_rest), (from, from_rest)) = (to.as_chunks_mut::<64>(), from.as_chunks::<64>());
        let mut bits = group(to_rest, from_rest, self.word(to.len()), &visit);
        for (at, (to, from)) in to.iter_mut().zip(from).enumerate() {
            bits |= group(to, from, self.word(at), &visit);
        }
        bits
    }

    /// `picks`, but absent where they are null.
    pub fn without(&self, picks: &Selection) -> Selection {
        if self.is_empty() {
            return picks.clone();
        }
        let each = picks.iter().enumerate();
        Selection::Each(each.map(|(at, pick)| if self.has(at) { ABSENT } else { pick }).collect())
    }
}
