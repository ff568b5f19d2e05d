//! Checked loads and stores of vectors.

use std::arch::x86_64::*;

/// Integers, for which any bytes are a value.
pub trait Plain: Copy {}
impl Plain for u8 {}
impl Plain for u32 {}
impl Plain for u64 {}

#[inline(always)]
pub fn load<T: Plain>(from: &[T]) -> __m256i {
    // SAFETY: the slice holds 32 initialized bytes.
    unsafe { from[..32 / size_of::<T>()].as_ptr().cast::<__m256i>().read_unaligned() }
}

#[inline(always)]
pub fn store(to: &mut [u64], value: __m256i) {
    // SAFETY: the slice holds 32 bytes.
    unsafe { to[..4].as_mut_ptr().cast::<__m256i>().write_unaligned(value) }
}

#[inline(always)]
pub fn load_half(from: &[u8]) -> __m128i {
    // SAFETY: the slice holds 16 bytes.
    unsafe { from[..16].as_ptr().cast::<__m128i>().read_unaligned() }
}

#[inline(always)]
pub fn store_half(to: &mut [u8], value: __m128i) {
    // SAFETY: the slice holds 16 bytes.
    unsafe { to[..16].as_mut_ptr().cast::<__m128i>().write_unaligned(value) }
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn shuffle_word(word: u64, order: [u8; 8]) -> u64 {
    let order = _mm_cvtsi64_si128(i64::from_le_bytes(order));
    _mm_cvtsi128_si64(_mm_shuffle_epi8(_mm_cvtsi64_si128(word as i64), order)) as u64
}
