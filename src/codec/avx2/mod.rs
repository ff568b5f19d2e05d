//! Kernels that a compiler does not find by itself. Each does what it can of a job and says how
//! much, which is nothing without AVX2. Its caller's portable code does the rest, to the same bytes.

#![allow(unsafe_code)]
#![cfg_attr(not(target_arch = "x86_64"), allow(unused))]

#[cfg(target_arch = "x86_64")]
mod memory;
mod tables;

#[cfg(target_arch = "x86_64")]
use {memory::*, std::arch::x86_64::*};

use super::simd::{Level, level};
use tables::*;

macro_rules! kernels {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $done:ty $body:block)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub(super) fn $name($($argument: $type),*) -> $done {
            #[cfg(target_arch = "x86_64")]
            if level() >= Level::Avx2 {
                #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
                fn kernel($($argument: $type),*) -> $done $body
                // SAFETY: this level has every feature that the kernel enables.
                return unsafe { kernel($($argument),*) };
            }
            Default::default()
        }
    )*};
}

kernels! {
    /// Copies `words` words from `offset` in each span of `data` to lanes that start `stride` apart.
    /// Gives the spans done.
    fn gather(data: &[u8], spans: &[u64], offset: usize, words: usize, lanes: &mut [u64], stride: usize) -> usize {
        if words < 2 {
            return 0;
        }
        assert!(spans.len() <= stride && words * stride <= lanes.len());
        let mut done = 0;
        for spans in spans.as_chunks::<4>().0 {
            let starts = spans.map(|span| (span >> 32) as usize + offset);
            if starts.iter().any(|start| start + 8 * words > data.len()) {
                break;
            }
            for_pairs(words, |word| {
                // SAFETY: `word + 2 <= words` and `done + 4 <= stride`, so the checks above cover these.
                unsafe {
                    let [a, b, c, d] = starts.map(|start| data.as_ptr().add(start + 8 * word).cast());
                    let (even, odd) = (_mm256_loadu2_m128i(c, a), _mm256_loadu2_m128i(d, b));
                    let lane = lanes.as_mut_ptr().add(word * stride + done);
                    _mm256_storeu_si256(lane.cast(), _mm256_unpacklo_epi64(even, odd));
                    _mm256_storeu_si256(lane.add(stride).cast(), _mm256_unpackhi_epi64(even, odd));
                }
            });
            done += 4;
        }
        done
    }

    /// Undoes `gather`, with no offset.
    fn scatter(lanes: &[u64], stride: usize, words: usize, spans: &[u64], out: &mut [u8]) -> usize {
        if words < 2 {
            return 0;
        }
        assert!(spans.len() <= stride && words * stride <= lanes.len());
        let mut done = 0;
        for spans in spans.as_chunks::<4>().0 {
            let starts = spans.map(|span| (span >> 32) as usize);
            assert!(starts.iter().all(|start| start + 8 * words <= out.len()));
            for_pairs(words, |word| {
                // SAFETY: `word + 2 <= words` and `done + 4 <= stride`, so the checks above cover these.
                unsafe {
                    let lane = lanes.as_ptr().add(word * stride + done);
                    let (low, high) = (_mm256_loadu_si256(lane.cast()), _mm256_loadu_si256(lane.add(stride).cast()));
                    let row = out.as_mut_ptr().add(8 * word);
                    let [a, b, c, d] = starts.map(|start| row.add(start).cast());
                    _mm256_storeu2_m128i(c, a, _mm256_unpacklo_epi64(low, high));
                    _mm256_storeu2_m128i(d, b, _mm256_unpackhi_epi64(low, high));
                }
            });
            done += 4;
        }
        done
    }

    /// Fills `cut` with each span of `data` up to its first `byte`, if it has one. Gives the spans done.
    fn cut_at_byte(data: &[u8], spans: &[u64], byte: u8, cut: &mut [u64]) -> usize {
        let wanted = _mm256_set1_epi8(byte as i8);
        for (done, (&span, cut)) in spans.iter().zip(cut).enumerate() {
            let (start, len, mut at) = ((span >> 32) as usize, span as u32 as usize, 0);
            loop {
                let Some(window) = data.get(start + at..start + at + 64) else { return done };
                let [low, high] = [0, 32].map(|at| _mm256_movemask_epi8(_mm256_cmpeq_epi8(load(&window[at..]), wanted)));
                let found = u64::from(low as u32) | u64::from(high as u32) << 32;
                at += found.trailing_zeros() as usize;
                if (found != 0) | (at >= len) {
                    break;
                }
            }
            *cut = span - (len - at.min(len)) as u64;
        }
        spans.len()
    }

    /// Bit-packs all of `values` or none, and may overwrite 80 bytes after them.
    fn pack(values: &[u64], base: u64, width: usize, out: &mut [u8]) -> bool {
        // This needs each byte to hold parts of at most two values, and each shifted value to fit a word.
        if !(8..=MAX_WIDTH).contains(&width) {
            return false;
        }
        let Layout { places, shifts, packing, .. } = &LAYOUTS[width];
        let (bases, widths) = (_mm256_set1_epi64x(base as i64), _mm256_set1_epi64x(width as i64));
        let (shifts, packing) = ([load(shifts), load(&shifts[4..])], [load(packing), load(&packing[32..])]);
        let mut eight = |group: &[u64; 8], at: usize| {
            let window = &mut out[at..at + 80];
            let [low, before_high, high] = [0, 3, 4].map(|at| _mm256_sub_epi64(load(&group[at..]), bases));
            let before_low = _mm256_permute4x64_epi64::<0b10_01_00_00>(low);
            for (half, (own, before)) in [(low, before_low), (high, before_high)].into_iter().enumerate() {
                // Each value, after the bits that the one before leaves in its first byte.
                let carried = _mm256_srlv_epi64(before, _mm256_sub_epi64(widths, shifts[half]));
                let words = _mm256_or_si256(_mm256_sllv_epi64(own, shifts[half]), carried);
                let pairs = _mm256_shuffle_epi8(words, packing[half]);
                store_half(&mut window[usize::from(places[2 * half] & 63)..], _mm256_castsi256_si128(pairs));
                store_half(&mut window[usize::from(places[2 * half + 1] & 63)..], _mm256_extracti128_si256::<1>(pairs));
            }
        };
        let (groups, rest) = values.as_chunks::<8>();
        groups.iter().enumerate().for_each(|(index, group)| eight(group, index * width));
        if !rest.is_empty() {
            eight(&std::array::from_fn(|at| rest.get(at).copied().unwrap_or(base)), groups.len() * width);
        }
        true
    }

    /// Unpacks the first `values`: all of them, or a multiple of eight. Gives how many.
    fn unpack(bytes: &[u8], base: u64, width: usize, values: &mut [u64]) -> usize {
        let Some(Layout { places, shifts, unpacking, .. }) = LAYOUTS.get(width) else { return 0 };
        let (bases, mask) = (_mm256_set1_epi64x(base as i64), _mm256_set1_epi64x((1 << width) - 1));
        let (shifts, unpacking) = ([load(shifts), load(&shifts[4..])], [load(unpacking), load(&unpacking[32..])]);
        let places = places.map(|place| usize::from(place & 63));
        let eight = |window: &[u8], group: &mut [u64; 8]| {
            for half in 0..2 {
                let pairs = _mm256_set_m128i(load_half(&window[places[2 * half + 1]..]), load_half(&window[places[2 * half]..]));
                let words = _mm256_srlv_epi64(_mm256_shuffle_epi8(pairs, unpacking[half]), shifts[half]);
                store(&mut group[4 * half..], _mm256_add_epi64(_mm256_and_si256(words, mask), bases));
            }
        };
        let (groups, rest) = values.as_chunks_mut::<8>();
        let mut at = 0;
        for (index, group) in groups.iter_mut().enumerate() {
            let Some(window) = bytes.get(at..at + 80) else { return 8 * index };
            eight(window, group);
            at += width;
        }
        let Some(window) = bytes.get(at..at + 80) else { return 8 * groups.len() };
        let mut group = [0; 8];
        eight(window, &mut group);
        rest.copy_from_slice(&group[..rest.len()]);
        values.len()
    }

    /// Marks in `bitmap`, and moves to `kept`, each value that differs from `previous & compared`.
    /// Gives the values done, a multiple of eight, and how many were kept.
    fn select(values: &[u64], compared: u64, bitmap: &mut [u8], kept: &mut [u64]) -> (usize, usize) {
        let (mut last, compared) = (_mm256_setzero_si256(), _mm256_set1_epi64x(compared as i64));
        let (groups, mut count) = (values.as_chunks::<8>().0, 0);
        for (group, byte) in groups.iter().zip(bitmap) {
            let mut marks = 0;
            for at in [0, 4] {
                let four = load(&group[at..]);
                let turned = _mm256_permute4x64_epi64::<0b10_01_00_11>(four);
                let before = _mm256_blend_epi32::<0b11>(turned, std::mem::replace(&mut last, turned));
                let same = _mm256_cmpeq_epi64(four, _mm256_and_si256(before, compared));
                let bits = !_mm256_movemask_pd(_mm256_castsi256_pd(same)) as usize & 15;
                store(&mut kept[count..count + 4], _mm256_permutevar8x32_epi32(four, load(&FOURS[bits].closing)));
                count += bits.count_ones() as usize;
                marks |= bits << at;
            }
            *byte = marks as u8;
        }
        (8 * groups.len(), count)
    }

    /// Undoes `select`. `kept` has a zero before its values and four spare ones after.
    fn spread(bitmap: &[u8], compared: u64, kept: &[u64], values: &mut [u64]) -> (usize, usize) {
        let (groups, mut count) = (values.as_chunks_mut::<8>().0, 0);
        let compared = _mm256_set1_epi64x(compared as i64);
        for (group, &byte) in groups.iter_mut().zip(bitmap) {
            for at in [0, 4] {
                let bits = usize::from(byte >> at & 15);
                let (first, Four { opening, marked, .. }) = (count + (bits & 1), &FOURS[bits]);
                let four = _mm256_permutevar8x32_epi32(load(&kept[first..first + 4]), load(opening));
                store(&mut group[at..], _mm256_and_si256(four, _mm256_or_si256(load(marked), compared)));
                count += bits.count_ones() as usize;
            }
        }
        (8 * groups.len(), count)
    }

    /// All of `nonzero::suppress_zeros_with`, or nothing.
    fn suppress_zeros(input: &[u8], out: &mut [u8]) -> Option<usize> {
        Some(super::nonzero::suppress_zeros_with(input, out, |word| {
            let bytes = _mm_cvtsi64_si128(word as i64);
            let mask = !_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) as u8;
            (mask, shuffle_word(word, EIGHTS[usize::from(mask)].closing))
        }))
    }

    /// All of `nonzero::restore_zeros_with`, or nothing.
    fn restore_zeros(input: &[u8], out: &mut [u8]) -> Option<usize> {
        Some(super::nonzero::restore_zeros_with(input, out, |mask, word| shuffle_word(word, EIGHTS[usize::from(mask)].opening)))
    }
}

/// Visits the first of each pair of at least two `words`. The last pair may overlap the one before.
#[inline(always)]
fn for_pairs(words: usize, mut visit: impl FnMut(usize)) {
    (0..(words - 1) / 2).for_each(|pair| visit(2 * pair));
    visit(words - 2);
}
