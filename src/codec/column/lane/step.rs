//! The steps of a lane's chain, as the encoder takes them.

use super::Tools;
use crate::codec::avx2;
use crate::codec::bytes::{OutBuf, grown};
use crate::codec::column::bitpack::Range;
use crate::codec::simd::vectorized;

/// The first byte of each step. Bytes up to 64 start the packed values that end a chain.
pub(super) mod tag {
    pub const RUNS: u8 = 65;
    pub const SPARSE: u8 = 66;
    pub const DICTIONARY: u8 = 67;
    pub const DECIMAL: u8 = 68;
    pub const SWAPPED: u8 = 69;
    pub const SIGNED: u8 = 70;
    pub const SCALED: u8 = 71;
    pub const GAPPED: u8 = 72;
    pub const FIELDS: u8 = 73;
    pub const DELTA: u8 = 74;
    pub const SPLIT: u8 = 75;

    /// The name of the encoding that a lane starts with.
    pub fn name(first_byte: u8) -> &'static str {
        match first_byte {
            0 => "constant",
            1..RUNS => "bit-packed",
            RUNS => "runs",
            SPARSE => "sparse",
            DICTIONARY => "dictionary",
            DECIMAL => "decimal",
            SWAPPED => "swapped",
            SIGNED => "signed",
            SCALED => "scaled",
            GAPPED => "gapped",
            FIELDS => "fields",
            DELTA => "delta",
            SPLIT => "split",
            _ => "unknown",
        }
    }
}

/// A reversible change that leaves fewer or narrower values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// Keeps the first of each run of equal values.
    Runs,
    /// Keeps the values that are not zero.
    Sparse,
    /// Keeps the distinct values.
    Dictionary,
    /// Turns doubles with this many decimal places into integers.
    Decimal(u8),
    /// Reverses the bytes of big-endian values.
    Swapped,
    /// Extends the sign of 32-bit values.
    Signed,
    /// Divides by `odd << shift`.
    Scaled { odd: u32, shift: u8 },
    /// Closes the gap between zero, which a null holds, and the other values: 0 901 905 become 0 1 5.
    Gapped,
    /// Keeps the bits that vary.
    Fields,
    /// Keeps the differences between neighbours.
    Delta,
    /// Packs the low 32 bits apart, and keeps the high ones.
    Halves,
    /// Packs the low `width` bits of each value's distance from `base` apart, and keeps the high bits.
    /// Those are zero except in outliers, as in patched frame of reference (PFOR).
    Patched { base: i32, width: u8 },
}

/// Added to a double below 2^51, this leaves its nearest integer in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

pub(super) const POWERS_OF_TEN: [f64; 13] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12];

/// The bits of the double `integer / power`.
#[inline(always)]
pub(super) fn from_decimal(integer: u64, power: f64) -> u64 {
    ((f64::from_bits(integer.wrapping_add(ROUNDER.to_bits())) - ROUNDER) / power).to_bits()
}

/// The integer nearest to the double `value` times `power`, and a fault. The fault is zero only if
/// [`from_decimal`] gives `value` back exactly.
#[inline(always)]
pub(super) fn to_decimal(value: u64, power: f64) -> (u64, u64) {
    let rounded = f64::from_bits(value) * power + ROUNDER;
    let integer = rounded.to_bits().wrapping_sub(ROUNDER.to_bits());
    (integer, from_decimal(integer, power) ^ value | integer.wrapping_add(1 << 51) >> 52)
}

/// The bits in which `values` differ, widened to one run of bits in each byte.
pub(super) fn varying_bits(values: &[u64]) -> u64 {
    let first = values[0];
    let exact = vectorized!(values.iter().fold(0, |bits, value| bits | value ^ first));
    u64::from_le_bytes(exact.to_le_bytes().map(|byte| match byte {
        0 => 0,
        _ => 0xff >> byte.leading_zeros() & 0xff << byte.trailing_zeros(),
    }))
}

/// Each run of set bits in `mask`, and how far down it moves when the gaps are removed.
/// `0b1100_0110` gives `(0b110, 1)` and `(0b1100_0000, 4)`.
pub(in crate::codec::column) fn bit_runs(mut mask: u64) -> impl Iterator<Item = (u64, u32)> {
    let mut kept = 0;
    std::iter::from_fn(move || {
        let start = (mask != 0).then(|| mask.trailing_zeros())?;
        let field = mask & !mask.wrapping_add(1 << start);
        let shift = start - kept;
        (mask, kept) = (mask ^ field, kept + field.count_ones());
        Some((field, shift))
    })
}

/// `change` gives a new value and a fault. Fills `inner` with the values, and gives all faults, ORed.
#[inline(always)]
fn convert(values: &[u64], inner: &mut [u64], change: impl Fn(u64) -> (u64, u64)) -> u64 {
    vectorized!(values.iter().zip(inner).fold(0, |faults, (&value, inner)| {
        let fault;
        (*inner, fault) = change(value);
        faults | fault
    }))
}

/// Keeps each value that differs from `previous & compared`, in `inner`, and appends a bitmap of those
/// kept. So a `compared` of all ones drops repeats, and one of zero drops zeros.
fn select(values: &[u64], compared: u64, inner: &mut [u64], out: &mut OutBuf) -> usize {
    let size = values.len().div_ceil(8);
    let bitmap = out.room(size);
    let (done, mut count) = avx2::select(values, compared, bitmap, inner);
    let mut previous = values[..done].last().copied().unwrap_or(0);
    for (group, byte) in values[done..].chunks(8).zip(&mut bitmap[done / 8..]) {
        let mut bits = 0;
        for (bit, &value) in group.iter().enumerate() {
            let keep = value != previous & compared;
            inner[count] = value;
            count += usize::from(keep);
            bits |= u8::from(keep) << bit;
            previous = value;
        }
        *byte = bits;
    }
    out.advance(size);
    count
}

impl Step {
    /// The bytes that the step must save on `count` values to be worth its time.
    pub fn effort(self, count: usize) -> usize {
        let sixteenths = match self {
            Self::Swapped | Self::Signed | Self::Gapped | Self::Scaled { .. } => 1,
            Self::Decimal(_) | Self::Fields | Self::Delta | Self::Halves => 2,
            Self::Patched { .. } | Self::Runs | Self::Sparse => 3,
            Self::Dictionary => 6,
        };
        count * sixteenths / 16
    }

    /// Appends the step, fills the start of `inner` and says how many values that holds.
    /// If `values` do not allow the step, appends nothing.
    pub fn apply(
        self,
        values: &[u64],
        inner: &mut [u64],
        tools: &mut Tools,
        out: &mut OutBuf,
    ) -> Option<usize> {
        let first = *values.first()?;
        match self {
            Self::Runs => {
                out.byte(tag::RUNS);
                return Some(select(values, !0, inner, out));
            }
            Self::Sparse => {
                out.byte(tag::SPARSE);
                return Some(select(values, 0, inner, out));
            }
            Self::Dictionary => {
                let dictionary = &mut tools.dictionary;
                dictionary.build(values, values.len() / 2, |value| [value]).then_some(())?;
                let count = dictionary.firsts().len();
                for (entry, &item) in inner.iter_mut().zip(dictionary.firsts()) {
                    *entry = values[usize::from(item)];
                }
                out.byte(tag::DICTIONARY);
                out.varint(count as u64);
                Range::of_indexes(count).write(dictionary.codes(), out);
                return Some(count);
            }
            Self::Decimal(places) => {
                let power = POWERS_OF_TEN[usize::from(places)];
                (convert(values, inner, |value| to_decimal(value, power)) == 0).then_some(())?;
                out.put(&[tag::DECIMAL, places]);
            }
            Self::Swapped => {
                convert(values, inner, |value| (value.swap_bytes(), 0));
                out.byte(tag::SWAPPED);
            }
            Self::Signed => {
                let high = convert(values, inner, |value| (value as i32 as u64, value >> 32));
                (high == 0).then_some(())?;
                out.byte(tag::SIGNED);
            }
            Self::Scaled { odd, shift } => {
                divide(values, inner, odd.into(), shift).then_some(())?;
                out.byte(tag::SCALED);
                out.varint(u64::from(odd) << shift);
            }
            Self::Gapped => {
                let below = values.iter().map(|value| value.wrapping_sub(1));
                let gap = vectorized!(below.fold(u64::MAX, u64::min));
                convert(values, inner, |value| (value.saturating_sub(gap), 0));
                out.byte(tag::GAPPED);
                out.signed(gap);
            }
            Self::Fields => {
                let mask = varying_bits(values);
                vectorized!({
                    inner.fill(0);
                    for (field, shift) in bit_runs(mask) {
                        for (inner, value) in inner.iter_mut().zip(values) {
                            *inner |= (value & field) >> shift;
                        }
                    }
                });
                out.byte(tag::FIELDS);
                out.varint(mask);
                out.varint(first & !mask);
            }
            Self::Delta => {
                vectorized!(for ((inner, before), after) in
                    inner.iter_mut().zip(values).zip(&values[1..])
                {
                    *inner = after.wrapping_sub(*before);
                });
                out.byte(tag::DELTA);
                out.signed(first);
                return Some(values.len() - 1);
            }
            Self::Halves => {
                let side = grown(&mut tools.side, values.len());
                split(values, side, inner, 32, |value| value as i32 as u64);
                out.put(&[tag::SPLIT, 32]);
                Range::of(side).write(side, out);
            }
            Self::Patched { base, width } => {
                let (base, mask) = (base as u64, (1 << width) - 1);
                let side = grown(&mut tools.side, values.len());
                split(values, side, inner, width, |value| {
                    base.wrapping_add(value.wrapping_sub(base) & mask)
                });
                out.put(&[tag::SPLIT, width]);
                Range { base, width }.write(side, out);
            }
        }
        Some(values.len())
    }
}

/// Divides by `odd << shift`, and says whether every value was a multiple of that.
fn divide(values: &[u64], inner: &mut [u64], odd: u64, shift: u8) -> bool {
    // Multiplying by the inverse modulo 2^64 divides a multiple exactly, and makes the rest huge.
    let inverse = (0..5).fold(odd, |x, _| x.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(x))));
    let (low, small) = ((1 << shift) - 1, odd.leading_zeros() - 1);
    let faults = convert(values, inner, |value| {
        let quotient = ((value as i64 >> shift) as u64).wrapping_mul(inverse);
        (quotient, value & low | quotient.wrapping_add(1 << (small - 1)) >> small)
    });
    faults == 0
}

/// Splits each value into `side + (inner << shift)`. `low` gives the side, which must have the same low
/// `shift` bits as the value.
#[inline(always)]
fn split(values: &[u64], side: &mut [u64], inner: &mut [u64], shift: u8, low: impl Fn(u64) -> u64) {
    vectorized!(for ((&value, side), inner) in values.iter().zip(side).zip(inner) {
        *side = low(value);
        *inner = (value.wrapping_sub(*side) as i64 >> shift) as u64;
    })
}
