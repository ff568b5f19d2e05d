//! Converts between numbers and their decimal text, eight digits at a time in a word (SWAR).

use crate::codec::bytes::{load_word, store_word};
use crate::codec::column::{span_len, span_start};

/// A one in every byte.
pub(super) const BYTES: u64 = 0x0101_0101_0101_0101;
pub(super) const ZEROS: u64 = b'0' as u64 * BYTES;
/// The most digits in a number, on both sides of its point.
pub(super) const MAX_DIGITS: usize = 18;
pub(super) const EIGHT_DIGITS: u64 = 100_000_000;

const POWERS_OF_TEN: [u64; MAX_DIGITS + 1] = {
    let (mut powers, mut at) = ([1; MAX_DIGITS + 1], 1);
    while at <= MAX_DIGITS {
        powers[at] = 10 * powers[at - 1];
        at += 1;
    }
    powers
};

/// A number as a string held it: `value / 10^places`, in `len` bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Number {
    pub value: i64,
    pub places: usize,
    pub len: usize,
}

/// Reads the number at `cursor`, if [`write_number`] would give the same bytes back. That rules out
/// leading zeros and minus zero. Without `fractions`, a point ends the number.
#[inline(always)]
pub(super) fn read_number(data: &[u8], cursor: u64, fractions: bool) -> Option<Number> {
    let start = span_start(cursor) as usize;
    let end = start + span_len(cursor) as usize;
    let negative = start < end && data[start] == b'-';
    let first = start + usize::from(negative);
    let (mut value, mut at) = read_digits(data, first, end, 0);
    let (whole, mut places) = (at - first, 0);
    if whole == 0 || (whole > 1) & (data[first] == b'0') {
        return None;
    }
    if fractions && at < end && data[at] == b'.' {
        let (longer, after) = read_digits(data, at + 1, end, value);
        if after > at + 1 {
            (value, places, at) = (longer, after - at - 1, after);
        }
    }
    (whole + places <= MAX_DIGITS && !(negative & (value == 0))).then(|| Number {
        value: if negative { -(value as i64) } else { value as i64 },
        places,
        len: at - start,
    })
}

/// [`read_number`] without branches, for a string whose first eight bytes are `word`, padded with
/// zeros. The length is zero if there is no number, or if it may reach past the word.
#[inline(always)]
pub(super) fn read_short_number(word: u64, fractions: bool) -> Number {
    // Lengths are in bits here. A shift by 64 or more gives junk, but such a length is refused below.
    let low = |word: u64, bits: u64| word & !u64::MAX.wrapping_shl(bits as u32);
    let negative = word as u8 == b'-';
    let sign = 8 * u64::from(negative);
    let unsigned = word >> sign;
    let whole = 8 * leading_digits(unsigned ^ ZEROS);
    let after = unsigned.wrapping_shr(whole as u32);
    let point = fractions & (after as u8 == b'.');
    let fraction = if point { 8 * leading_digits(after >> 8 ^ ZEROS) } else { 0 };
    let digits = low(unsigned ^ ZEROS, whole) | (after >> 8 ^ ZEROS).wrapping_shl(whole as u32);
    let size = join_digits(digits.wrapping_shl(64u64.wrapping_sub(whole + fraction) as u32));
    let len = sign + whole + 8 * u64::from(point) + fraction;
    let canonical = (whole == 8) | (whole > 8) & (unsigned as u8 != b'0');
    let valid = canonical & (len < 64) & (point == (fraction > 0)) & !(negative & (size == 0));
    Number {
        value: if negative { -(size as i64) } else { size as i64 },
        places: fraction as usize / 8,
        len: if valid { len as usize / 8 } else { 0 },
    }
}

/// How many bytes of `digits`, from the lowest, are at most nine.
#[inline(always)]
fn leading_digits(digits: u64) -> u64 {
    // A byte above nine has its top bit set, before or after the addition.
    let others = (digits | digits.wrapping_add(0x76 * BYTES)) & (0x80 * BYTES);
    u64::from(others.trailing_zeros() / 8)
}

/// Appends the digits at `at` to `value`, and gives where they end. Stops after 24.
#[inline(always)]
fn read_digits(data: &[u8], mut at: usize, end: usize, mut value: u64) -> (u64, usize) {
    for _ in 0..3 {
        let digits = load_word(data, at) ^ ZEROS;
        let count = (leading_digits(digits) as usize).min(end - at);
        let aligned = digits.checked_shl(64 - 8 * count as u32).unwrap_or(0);
        value = value.wrapping_mul(POWERS_OF_TEN[count]).wrapping_add(join_digits(aligned));
        at += count;
        if count < 8 {
            break;
        }
    }
    (value, at)
}

/// The number whose digits are the bytes of `digits`, most significant first in memory.
#[inline(always)]
fn join_digits(digits: u64) -> u64 {
    let pairs = digits.wrapping_mul(1 + (10 << 8)) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(1 + (100 << 16)) >> 16 & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(1 + (10_000 << 32)) >> 32
}

/// Undoes [`join_digits`], for a value below 10^8. Each division is a multiplication and a shift.
#[inline(always)]
pub(super) fn split_digits(value: u32) -> u64 {
    let high = (u64::from(value) * 109_951_163) >> 40;
    let fours = high | (u64::from(value) - high * 10_000) << 32;
    let high = (fours * 5243) >> 19 & 0x0000_007f_0000_007f;
    let pairs = high | (fours - high * 100) << 16;
    let high = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    high | (pairs - high * 10) << 8
}

/// Writes `value / 10^places` at the start of `out`, and gives its length, at most 22.
/// The eight bytes after it may be overwritten.
#[inline(always)]
pub(super) fn write_number(value: i64, places: usize, out: &mut [u8]) -> usize {
    out[0] = b'-';
    let (sign, size) = (usize::from(value < 0), value.unsigned_abs());
    if places == 0 {
        return write_digits(size, 1, out, sign);
    }
    let power = POWERS_OF_TEN[places];
    let point = write_digits(size / power, 1, out, sign);
    out[point] = b'.';
    write_digits(size % power, places, out, point + 1)
}

/// [`write_number`] without branches. Gives a word with up to seven bytes of text, and their count in
/// its top byte. For a longer number it gives zero.
#[inline(always)]
pub(super) fn short_number_text(value: i64, places: u64) -> u64 {
    let (size, fraction) = (value.unsigned_abs(), 8 * places.min(7));
    let digits = split_digits(size.min(EIGHT_DIGITS - 1) as u32);
    let skipped = u64::from(digits.trailing_zeros() & !7).min(56 - fraction);
    let (text, whole) = ((digits | ZEROS) >> skipped, 64 - skipped - fraction);
    let after = (text.wrapping_shr(whole as u32) << 8 | u64::from(b'.')).wrapping_shl(whole as u32);
    let text = if places > 0 { text & !u64::MAX.wrapping_shl(whole as u32) | after } else { text };
    let text = if value < 0 { text << 8 | u64::from(b'-') } else { text };
    let len = 8 - skipped / 8 + u64::from(places > 0) + u64::from(value < 0);
    if len < 8 { text | len << 56 } else { 0 }
}

/// Writes `value` at `at`, with leading zeros up to `width` digits, and gives where it ends.
#[inline(always)]
fn write_digits(value: u64, width: usize, out: &mut [u8], at: usize) -> usize {
    let group = |value: u64, width: usize, out: &mut [u8], at: usize| {
        let digits = split_digits(value as u32);
        let skipped = (digits.trailing_zeros() as usize / 8).min(8 - width);
        store_word(out, at, (digits | ZEROS) >> (8 * skipped));
        at + 8 - skipped
    };
    if value < EIGHT_DIGITS && width <= 8 {
        return group(value, width, out, at);
    }
    let high = value / EIGHT_DIGITS;
    let at = if high < EIGHT_DIGITS && width <= 16 {
        group(high, width.max(9) - 8, out, at)
    } else {
        let at = group(high / EIGHT_DIGITS, width.max(17) - 16, out, at);
        group(high % EIGHT_DIGITS, 8, out, at)
    };
    group(value % EIGHT_DIGITS, 8, out, at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_and_written_as_the_standard_library_formats_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let (size, places) = (
                random.u64(..10u64.pow(random.clone().u32(1..=18))),
                random.usize(..18) / random.usize(1..5),
            );
            let (sign, power) =
                (if size > 0 && random.bool() { "-" } else { "" }, 10u64.pow(places as u32));
            let text = match places {
                0 => format!("{sign}{size}"),
                _ => format!("{sign}{}.{:0places$}", size / power, size % power),
            };
            let value = text.replace('.', "").parse().unwrap();
            let followed = format!("{text}7");
            let read = read_number(followed.as_bytes(), text.len() as u64, true);
            assert_eq!(read, Some(Number { value, places, len: text.len() }), "{text}");
            let short = read_short_number(load_word(text.as_bytes(), 0), true);
            assert!(if text.len() < 8 { Some(short) == read } else { short.len == 0 }, "{text}");
            let word = load_word(text.as_bytes(), 0) | (text.len() as u64) << 56;
            let expected = if text.len() < 8 { word } else { 0 };
            assert_eq!(short_number_text(value, places as u64), expected, "{text}");
            let mut out = [0; 32];
            let len = write_number(value, places, &mut out);
            assert_eq!(&out[..len], text.as_bytes());
        }
    }

    #[test]
    fn text_that_would_come_back_changed_is_no_number() {
        for text in ["", "-", "-0", "-0.00", "007", "00.5", ".5", "+1", "1234567890123456789"] {
            assert_eq!(read_number(text.as_bytes(), text.len() as u64, true), None, "{text}");
            assert_eq!(read_short_number(load_word(text.as_bytes(), 0), true).len, 0, "{text}");
        }
        let one = Some(Number { value: 1, places: 0, len: 1 });
        assert_eq!(read_number(b"1.x", 3, true), one);
        assert_eq!(read_number(b"1.5", 3, false), one);
    }
}
