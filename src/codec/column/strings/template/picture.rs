//! A field of fixed width, in which each position is a digit or a constant, like a COBOL picture:
//! a timestamp, half a UUID, or part of a digest. Its digits together are one number.
//!
//! The picture `99:99:99.999` stores `09:41:07.250` as 94,107,250. A string that does not match the
//! picture is a *misfit*, and leaves the template there.

use super::digits::{BYTES, EIGHT_DIGITS, ZEROS, split_digits};
use crate::codec::bytes::{load_word, low_bytes, store_word};
use crate::codec::column::{lane::bit_runs, span_len, span_start};
use crate::codec::simd::vectorized;

pub(super) const MAX_PICTURE_BYTES: usize = 32;
pub(super) const MAX_PICTURE_DIGITS: usize = 16;
/// Stands for a digit in a pattern.
pub(super) const DIGIT: u8 = 0;

/// The numbers are part of the format: each is the first byte of a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Digits {
    Decimal = 2,
    LowerHex = 3,
    UpperHex = 4,
}

impl Digits {
    pub fn from_tag(tag: u8) -> Option<Self> {
        [Self::Decimal, Self::LowerHex, Self::UpperHex].into_iter().find(|&each| each as u8 == tag)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Picture {
    pub digits: Digits,
    pattern: [u8; MAX_PICTURE_BYTES],
    len: u8,
}

/// Eight positions of a picture.
#[derive(Clone, Copy)]
struct Word {
    constants: u64,
    /// Masks of the bytes that are digits, and of those that lie within the picture.
    digits: u64,
    used: u64,
    /// The bits that its digits take in the number: four each.
    bits: u32,
    /// Each run of digits as a mask of nibbles, and how far it moves when the constants are dropped.
    runs: [(u64, u32); 4],
    /// The distance from the character after `9` to `a`, or to `A`.
    letter_gap: u64,
}

impl Picture {
    /// `None` if the pattern is too long, or has too many digits.
    pub fn new(digits: Digits, given: &[u8]) -> Option<Self> {
        let mut pattern = [0; MAX_PICTURE_BYTES];
        pattern.get_mut(..given.len())?.copy_from_slice(given);
        let count = given.iter().filter(|&&byte| byte == DIGIT).count();
        let len = given.len() as u8;
        (1..=MAX_PICTURE_DIGITS).contains(&count).then_some(Self { digits, pattern, len })
    }

    pub fn pattern(&self) -> &[u8] {
        &self.pattern[..self.len.into()]
    }

    /// Each word, with its offset.
    fn words(&self) -> impl DoubleEndedIterator<Item = (usize, Word)> {
        (0..self.pattern().len()).step_by(8).map(|offset| {
            let constants = load_word(&self.pattern, offset);
            let used = low_bytes(self.pattern().len() - offset);
            let marks = constants.to_le_bytes().map(|byte| if byte == DIGIT { 0xff } else { 0 });
            let digits = u64::from_le_bytes(marks) & used;
            let mut runs = bit_runs(pack_nibbles(digits & (0xf * BYTES)));
            let runs = std::array::from_fn(|_| runs.next().unwrap_or((0, 0)));
            // A decimal picture needs no case of its own. `read` takes a nibble above 9 only from
            // bytes such as `:` and `J`, which differ from the letter that it would be written as.
            let ten = if self.digits == Digits::UpperHex { b'A' } else { b'a' };
            let (bits, letter_gap) = (digits.count_ones() / 2, u64::from(ten - b'9' - 1));
            (offset, Word { constants, digits, used, bits, runs, letter_gap })
        })
    }

    /// Fills `values` with the number at each cursor. It is valid where `misfits` gets a zero, which
    /// means that writing the number gives the same bytes. `words` is scratch.
    pub fn read(
        &self,
        data: &[u8],
        cursors: &[u64],
        values: &mut [u64],
        misfits: &mut [u64],
        words: &mut [u64],
    ) {
        let (len, decimal) = (u64::from(self.len), self.digits == Digits::Decimal);
        // A letter's low nibble is nine less than its value.
        let letters = if decimal { 0 } else { BYTES };
        vectorized!({
            values.fill(0);
            for (misfit, &cursor) in misfits.iter_mut().zip(cursors) {
                *misfit = u64::from(span_len(cursor) < len);
            }
            for (offset, word) in self.words() {
                for (text, &cursor) in words.iter_mut().zip(cursors) {
                    *text = load_word(data, span_start(cursor) as usize + offset);
                }
                for ((&text, value), misfit) in words.iter().zip(&mut *values).zip(&mut *misfits) {
                    let nibbles = (text & (0xf * BYTES)) + (text >> 6 & letters) * 9;
                    let nibbles = nibbles & (0xf * BYTES);
                    *misfit |= word.text(nibbles) ^ text & word.used;
                    let packed = pack_nibbles(nibbles);
                    let close = |all, (run, shift): (u64, u32)| all | (packed & run) >> shift;
                    *value = word.runs.into_iter().fold(*value << word.bits, close);
                }
            }
            if decimal {
                values.iter_mut().for_each(|value| *value = from_bcd(*value));
            }
        });
    }

    /// Writes each of `values` at its cursor, and may overwrite the seven bytes that follow.
    /// `values` is left as junk, and `words` is scratch.
    pub fn write(&self, values: &mut [u64], cursors: &[u64], out: &mut [u8], words: &mut [u64]) {
        vectorized!({
            if self.digits == Digits::Decimal {
                for (value, high) in values.iter_mut().zip(&mut *words) {
                    (*high, *value) = (*value / EIGHT_DIGITS % EIGHT_DIGITS, *value % EIGHT_DIGITS);
                }
                let bcd = |value: u64| pack_nibbles(split_digits(value as u32));
                for (value, &high) in values.iter_mut().zip(&*words) {
                    *value = bcd(high) << 32 | bcd(*value);
                }
            }
            for (offset, word) in self.words().rev() {
                for (value, text) in values.iter_mut().zip(&mut *words) {
                    let open = |all, (run, shift): (u64, u32)| all | *value << shift & run;
                    *text = word.text(unpack_nibbles(word.runs.into_iter().fold(0, open)));
                    *value >>= word.bits;
                }
                for (&text, &cursor) in words.iter().zip(cursors) {
                    store_word(out, span_start(cursor) as usize + offset, text);
                }
            }
        });
    }
}

impl Word {
    /// The characters, given each digit's value in its byte.
    #[inline(always)]
    fn text(&self, nibbles: u64) -> u64 {
        let letters = (nibbles + 6 * BYTES) >> 4 & BYTES;
        let gaps = (letters << 8).wrapping_sub(letters) & (self.letter_gap * BYTES);
        (nibbles + ZEROS + gaps) & self.digits | self.constants
    }
}

/// Joins the low nibbles of eight bytes, whose high ones are zero. The first byte's ends up highest.
#[inline(always)]
fn pack_nibbles(bytes: u64) -> u64 {
    let bytes = bytes.swap_bytes();
    let pairs = (bytes | bytes >> 4) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs | pairs >> 8) & 0x0000_ffff_0000_ffff;
    (fours | fours >> 16) & 0xffff_ffff
}

#[inline(always)]
fn unpack_nibbles(packed: u64) -> u64 {
    let fours = (packed | packed << 16) & 0x0000_ffff_0000_ffff;
    let pairs = (fours | fours << 8) & 0x00ff_00ff_00ff_00ff;
    ((pairs | pairs << 4) & (0xf * BYTES)).swap_bytes()
}

/// The value of sixteen digits in binary-coded decimal.
#[inline(always)]
fn from_bcd(bcd: u64) -> u64 {
    let pairs = bcd - (bcd >> 4 & (0xf * BYTES)) * 6;
    let fours = pairs - (pairs >> 8 & 0x00ff_00ff_00ff_00ff) * (0x100 - 100);
    let eights = fours - (fours >> 16 & 0x0000_ffff_0000_ffff) * (0x1_0000 - 10_000);
    (eights >> 32) * EIGHT_DIGITS + (eights & 0xffff_ffff)
}
