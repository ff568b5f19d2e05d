//! A field of variable width, as the encoder reads it: a number, a value that the template knows,
//! or other text up to a delimiter.

use std::hint::select_unpredictable;

use super::digits::{BYTES, MAX_DIGITS, read_number, read_short_number};
use super::{advanced, slice};
use crate::codec::avx2;
use crate::codec::bytes::{load_word, low_bytes};
use crate::codec::column::dictionary::MIXER;
use crate::codec::column::{span, span_len, span_start};
use crate::codec::simd::vectorized;

pub(super) const MAX_KNOWN: usize = 255;

/// A value's *class* says how it is stored. It is this for other text, 1 plus the index of a known
/// value, or [`first_number_class`] plus a number's decimal places. If `NA` and `null` are known:
///
/// ```text
/// value    n/a   NA  null  12  -0.5  3.25
/// class    0     1   2     3   4     5
/// number                   12  -5    325
/// others   n/a
/// ```
pub(super) const OTHER: u64 = 0;

pub(super) fn first_number_class(known: usize) -> u64 {
    1 + known as u64
}

pub(super) fn last_class(known: usize) -> u64 {
    first_number_class(known) + MAX_DIGITS as u64 - 1
}

/// Which numbers a field looks for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbers {
    None,
    Integers,
    Decimals,
}

pub(super) struct ValueField {
    pub numbers: Numbers,
    /// Text ends before this byte, or with its string.
    pub delimiter: u8,
    /// Indexed by class: an unused entry, then the known values as spans of the template's literals.
    known: Vec<u64>,
    ends: Vec<Ends>,
    /// A hash table of the known values' classes, with no probing. A value that loses its slot to a
    /// more frequent one is stored as other text.
    classes: Vec<u8>,
    multiplier: u64,
}

/// A string's first and last eight bytes, and its length. Up to 16 bytes, that is all of it.
#[derive(Clone, Copy, Default)]
struct Ends {
    first: u64,
    last: u64,
    len: u64,
}

impl Ends {
    #[inline(always)]
    fn of(data: &[u8], value: u64) -> Self {
        let (start, len) = (span_start(value) as usize, span_len(value) as usize);
        let (first, last) =
            (load_word(data, start), load_word(data, start + len.saturating_sub(8)));
        Self { first: first & low_bytes(len), last: last & low_bytes(len), len: len as u64 }
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        (self.first.wrapping_mul(MIXER) ^ self.last).rotate_left(29).wrapping_add(self.len)
    }
}

/// Hashes a string's length and both its ends.
pub(super) fn fingerprint(data: &[u8], value: u64) -> u64 {
    Ends::of(data, value).hash()
}

impl ValueField {
    /// `known` names spans of `literals`, the most frequent first.
    pub fn new(numbers: Numbers, delimiter: u8, known: &[u64], literals: &[u8]) -> Self {
        let size = if known.is_empty() { 0 } else { (8 * known.len()).next_power_of_two() };
        let (known, classes) = ([&[0], known].concat(), vec![0; size]);
        let ends = known.iter().map(|&value| Ends::of(literals, value)).collect();
        let mut field = Self { numbers, delimiter, known, ends, classes, multiplier: MIXER };
        let multipliers = (0..16).map(|seed| MIXER.wrapping_pow(seed + 1));
        let mut best = (0, MIXER);
        for multiplier in multipliers {
            let placed = field.index(multiplier);
            if placed == field.known().len() {
                return field;
            }
            best = best.max((placed, multiplier));
        }
        field.index(best.1);
        field
    }

    /// Fills the hash table, and says how many values found a place.
    fn index(&mut self, multiplier: u64) -> usize {
        self.multiplier = multiplier;
        self.classes.fill(OTHER as u8);
        for class in (1..self.known.len()).rev() {
            let slot = self.slot(self.ends[class]);
            self.classes[slot] = class as u8;
        }
        self.classes.iter().filter(|&&class| class != OTHER as u8).count()
    }

    #[inline(always)]
    fn slot(&self, ends: Ends) -> usize {
        let hash = ends.hash().wrapping_mul(self.multiplier);
        (hash >> 53) as usize & (self.classes.len() - 1)
    }

    pub fn known(&self) -> &[u64] {
        &self.known[1..]
    }

    pub fn memory(&self) -> usize {
        (8 + size_of::<Ends>()) * self.known.len() + self.classes.capacity()
    }

    /// Moves each cursor past its field, and fills `classes`. Lists the numbers in `numbers` and the
    /// spans of other text in `others`, and gives how many there are of each.
    pub fn read(
        &self,
        data: &[u8],
        literals: &[u8],
        cursors: &mut [u64],
        classes: &mut [u64],
        numbers: &mut [u64],
        others: &mut [u64],
    ) -> (usize, usize) {
        let (mut number_count, mut other_count) = (0, 0);
        if self.numbers == Numbers::None {
            find_values(data, cursors, self.delimiter, others);
            return vectorized!({
                if self.classes.is_empty() {
                    classes.fill(OTHER);
                    for (cursor, &value) in cursors.iter_mut().zip(&*others) {
                        *cursor = advanced(*cursor, span_len(value));
                    }
                    return (0, others.len());
                }
                for (item, (cursor, class)) in cursors.iter_mut().zip(classes).enumerate() {
                    let value = others[item];
                    *class = self.text_class(data, literals, value);
                    others[other_count] = value;
                    other_count += usize::from(*class == OTHER);
                    *cursor = advanced(*cursor, span_len(value));
                }
                (0, other_count)
            });
        }
        let first_class = first_number_class(self.known().len());
        let fractions = self.numbers == Numbers::Decimals;
        vectorized!({
            for (word, &cursor) in numbers.iter_mut().zip(&*cursors) {
                *word = load_word(data, span_start(cursor) as usize);
            }
            // First read the short numbers, without branches. Only what that misses is read one by one.
            let mut unread = 0;
            for ((number, class), cursor) in
                numbers.iter_mut().zip(&mut *classes).zip(&mut *cursors)
            {
                let beyond = u64::MAX.checked_shl(8 * span_len(*cursor) as u32).unwrap_or(0);
                let short = read_short_number(*number & !beyond, fractions);
                *number = short.value as u64;
                *class = if short.len > 0 { first_class + short.places as u64 } else { OTHER };
                *cursor = advanced(*cursor, short.len as u64);
                unread += u64::from(short.len == 0);
            }
            if unread == 0 {
                return (cursors.len(), 0);
            }
            for (item, (cursor, class)) in cursors.iter_mut().zip(classes).enumerate() {
                numbers[number_count] = numbers[item];
                if *class != OTHER {
                    number_count += 1;
                } else if let Some(number) = read_number(data, *cursor, fractions) {
                    *class = first_class + number.places as u64;
                    numbers[number_count] = number.value as u64;
                    number_count += 1;
                    *cursor = advanced(*cursor, number.len as u64);
                } else {
                    let value = find_value(data, *cursor, self.delimiter);
                    *class = self.text_class(data, literals, value);
                    others[other_count] = value;
                    other_count += usize::from(*class == OTHER);
                    *cursor = advanced(*cursor, span_len(value));
                }
            }
            (number_count, other_count)
        })
    }

    #[inline(always)]
    fn text_class(&self, data: &[u8], literals: &[u8], value: u64) -> u64 {
        if self.classes.is_empty() {
            return OTHER;
        }
        let ends = Ends::of(data, value);
        let class = usize::from(self.classes[self.slot(ends)]);
        let known = self.ends[class];
        let mut same =
            (ends.first ^ known.first | ends.last ^ known.last | ends.len ^ known.len) == 0;
        if (ends.len > 16) & same {
            same = slice(data, value) == slice(literals, self.known[class]);
        }
        select_unpredictable(same, class as u64, OTHER)
    }
}

/// Fills `values` with the span from each cursor up to `delimiter`, or else to its end.
pub(super) fn find_values(data: &[u8], cursors: &[u64], delimiter: u8, values: &mut [u64]) {
    let done = avx2::cut_at_byte(data, cursors, delimiter, values);
    for (value, &cursor) in values[done..].iter_mut().zip(&cursors[done..]) {
        *value = find_value(data, cursor, delimiter);
    }
}

#[inline(always)]
pub(super) fn find_value(data: &[u8], cursor: u64, delimiter: u8) -> u64 {
    let (start, len) = (span_start(cursor), span_len(cursor));
    let mut at = 0;
    while at < len {
        let differ = load_word(data, (start + at) as usize) ^ (u64::from(delimiter) * BYTES);
        // This sets the top bit of the first zero byte, and of none before it.
        let zeros = differ.wrapping_sub(BYTES) & !differ & (0x80 * BYTES);
        at += u64::from(zeros.trailing_zeros() / 8);
        if zeros != 0 {
            break;
        }
    }
    span(start, at.min(len))
}
