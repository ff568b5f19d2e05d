//! The types of key fields: how each hashes and compares, as in Spark SQL.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::murmur::{hash_bytes, hash_int, hash_long};

/// How to read a key field. Numbers are little-endian.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum KeyType {
    /// A string or binary value, compared as unsigned bytes.
    #[default]
    Bytes,
    /// A byte or a boolean.
    Int8,
    /// A short.
    Int16,
    /// An int or a date.
    Int32,
    /// A long, a timestamp, or a decimal of at most 18 digits, unscaled.
    Int64,
    /// Hashed like the `Int32` with the same bits.
    UInt32,
    /// Hashed like the `Int64` with the same bits.
    UInt64,
    /// A float. -0.0 equals 0.0, and NaN is the largest value.
    Float32,
    /// A double. -0.0 equals 0.0, and NaN is the largest value.
    Float64,
    /// A decimal of more than 18 digits: its unscaled value as big-endian two's complement, of any length.
    WideDecimal,
}

impl KeyType {
    /// The size of a value, if all have the same.
    #[inline(always)]
    pub(crate) fn width(self) -> Option<usize> {
        match self {
            Self::Int8 => Some(1),
            Self::Int16 => Some(2),
            Self::Int32 | Self::UInt32 | Self::Float32 => Some(4),
            Self::Int64 | Self::UInt64 | Self::Float64 => Some(8),
            Self::Bytes | Self::WideDecimal => None,
        }
    }

    #[inline(always)]
    pub(crate) fn hash(self, value: &[u8], seed: u32) -> u32 {
        match self {
            Self::Bytes => hash_bytes(value, seed),
            Self::WideDecimal => hash_bytes(shortest_decimal(value), seed),
            Self::Int8 => hash_int(value[0] as i8 as u32, seed),
            Self::Int16 => hash_int(i16::from_le_bytes(first(value)) as u32, seed),
            Self::Int32 | Self::UInt32 => hash_int(u32::from_le_bytes(first(value)), seed),
            Self::Int64 | Self::UInt64 => hash_long(u64::from_le_bytes(first(value)), seed),
            Self::Float32 => hash_int((canonical_single(first(value)) >> 32) as u32, seed),
            Self::Float64 => hash_long(canonical_double(first(value)), seed),
        }
    }

    /// A key prefix: a lower rank means a lower value. Equal ranks mean equal values, unless the width is
    /// variable.
    #[inline(always)]
    pub(crate) fn rank(self, value: &[u8]) -> u64 {
        let signed = |number: i64| number as u64 ^ 1 << 63;
        match self {
            Self::Bytes => leading_bytes(value),
            Self::Int8 => signed((value[0] as i8).into()),
            Self::Int16 => signed(i16::from_le_bytes(first(value)).into()),
            Self::Int32 => signed(i32::from_le_bytes(first(value)).into()),
            Self::Int64 => signed(i64::from_le_bytes(first(value))),
            Self::UInt32 => u32::from_le_bytes(first(value)).into(),
            Self::UInt64 => u64::from_le_bytes(first(value)),
            Self::Float32 => float_rank(u32::from_le_bytes(first(value)).into(), 4) << 32,
            Self::Float64 => float_rank(u64::from_le_bytes(first(value)), 8),
            Self::WideDecimal => {
                signed(decimal(value).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
            }
        }
    }

    #[inline]
    pub(crate) fn compare(self, left: &[u8], right: &[u8]) -> Ordering {
        match self {
            Self::Bytes => left.cmp(right),
            Self::WideDecimal => decimal_order(left).cmp(&decimal_order(right)),
            _ => self.rank(left).cmp(&self.rank(right)),
        }
    }
}

#[inline(always)]
pub(super) fn first<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("the width was checked with the batch")
}

/// The first eight bytes as a big-endian number, padded with zeros.
#[inline(always)]
fn leading_bytes(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(word) => u64::from_be_bytes(*word),
        None => {
            (0..).zip(bytes).fold(0, |word, (at, byte)| word | u64::from(*byte) << (56 - 8 * at))
        }
    }
}

/// One pattern for both zeros, and one for every NaN, of a float at the top of `bits`.
/// Arithmetic on the float itself would follow the host's floating-point mode.
#[inline(always)]
fn canonical(bits: u64, infinity: u64, nan: u64) -> u64 {
    match bits & !0 >> 1 {
        0 => 0,
        magnitude if magnitude > infinity => nan,
        _ => bits,
    }
}

#[inline(always)]
fn canonical_single(float: [u8; 4]) -> u64 {
    canonical(u64::from(u32::from_le_bytes(float)) << 32, 0x7f80 << 48, 0x7fc0 << 48)
}

#[inline(always)]
fn canonical_double(float: [u8; 8]) -> u64 {
    canonical(u64::from_le_bytes(float), 0x7ff0 << 48, 0x7ff8 << 48)
}

/// A number whose low `width` bytes sort as the float with these bits does. As in Spark, -0.0 equals
/// 0.0, and NaN is the largest value. Range bounds of Arrow keys are stored in this form.
#[inline(always)]
pub(crate) fn float_rank(bits: u64, width: usize) -> u64 {
    let sign = 1 << (8 * width - 1);
    let infinity = match width {
        2 => 0x7c00,
        4 => f32::INFINITY.to_bits().into(),
        _ => f64::INFINITY.to_bits(),
    };
    let size = bits & !sign;
    let rank = if bits & sign == 0 { sign + size } else { sign - size };
    if size > infinity { !0 } else { rank }
}

/// Without the leading bytes that only repeat its sign, which is the form that Spark hashes.
#[inline]
pub(super) fn shortest_decimal(mut big_endian: &[u8]) -> &[u8] {
    while let [top, next, ..] = big_endian
        && *top as i8 == *next as i8 >> 7
    {
        big_endian = &big_endian[1..];
    }
    if big_endian.is_empty() { &[0] } else { big_endian }
}

/// A longer number is further from zero, and those of one sign and length sort as bytes.
fn decimal_order(big_endian: &[u8]) -> (isize, &[u8]) {
    let bytes = shortest_decimal(big_endian);
    (if (bytes[0] as i8) < 0 { -(bytes.len() as isize) } else { bytes.len() as isize }, bytes)
}

/// Its value, or the nearest that fits.
pub(crate) fn decimal(big_endian: &[u8]) -> i128 {
    match decimal_order(big_endian) {
        (..-16, _) => i128::MIN,
        (17.., _) => i128::MAX,
        (signed_len, bytes) => bytes
            .iter()
            .fold(-i128::from(signed_len < 0), |number, byte| number << 8 | i128::from(*byte)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::float_mode::{in_mode, register};

    #[test]
    fn float_keys_hash_and_rank_as_in_spark_in_any_floating_point_mode() {
        let doubles = [f64::NEG_INFINITY, -1.0, -5e-324, 0.0, 5e-324, 1.0, f64::INFINITY, f64::NAN];
        let singles = [f32::NEG_INFINITY, -1.0, -1e-45, 0.0, 1e-45, 1.0, f32::INFINITY, f32::NAN];
        let doubles = doubles.map(|float| float.to_le_bytes().to_vec());
        let singles = singles.map(|float| float.to_le_bytes().to_vec());
        let kinds = [
            (KeyType::Float64, KeyType::Int64, doubles),
            (KeyType::Float32, KeyType::Int32, singles),
        ];
        for mode in register::OTHERS.into_iter().chain([register::DEFAULT]) {
            in_mode(mode, || {
                for (float, integer, ascending) in std::hint::black_box(&kinds) {
                    assert!(
                        ascending.is_sorted_by(|a, b| float.compare(a, b).is_lt()),
                        "{mode:#x}"
                    );
                    assert!(
                        ascending.iter().all(|key| float.hash(key, 42) == integer.hash(key, 42))
                    );
                    for zero_or_nan in [&ascending[3], &ascending[7]] {
                        let mut negated = zero_or_nan.clone();
                        *negated.last_mut().unwrap() ^= 0x80;
                        assert_eq!(float.hash(&negated, 42), float.hash(zero_or_nan, 42));
                        assert!(float.compare(&negated, zero_or_nan).is_eq());
                    }
                }
            });
        }
    }
}
