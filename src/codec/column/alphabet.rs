//! Text in few distinct ASCII characters, such as digits, hexadecimal or base64. Each four characters
//! are the digits of one number in the alphabet's radix, and those numbers are bit-packed.
//! Base 36, say, takes 21 bits for four characters, where packing each alone would take 24.

use super::MAX_ITEMS;
use super::bitpack::{Packed, Range};
use crate::codec::bytes::{OutBuf, Source, grown, require};
use crate::codec::simd::vectorized;
use crate::error::Result;

/// The characters in a number.
const GROUP: usize = 4;
/// A larger alphabet would save too little.
const MAX_RADIX: usize = 96;
/// The digit of a character outside the alphabet.
const ABSENT: u8 = 0x80;

/// A set of ASCII characters, with a bit for each.
#[derive(Clone, Copy, Default)]
pub(super) struct Alphabet([u64; 2]);

impl Alphabet {
    /// This alphabet plus the characters of `text`, if they are ASCII and few enough to pack.
    pub fn including(self, text: &[u8]) -> Option<Self> {
        let mut seen = [false; 256];
        text.iter().for_each(|&byte| seen[usize::from(byte)] = true);
        let set = (0..128).fold(self.bits(), |set, byte| set | u128::from(seen[byte]) << byte);
        let wider = Self([set as u64, (set >> 64) as u64]);
        (!seen[128..].contains(&true) && (2..=MAX_RADIX).contains(&wider.radix())).then_some(wider)
    }

    fn bits(self) -> u128 {
        u128::from(self.0[0]) | u128::from(self.0[1]) << 64
    }

    pub fn radix(self) -> usize {
        self.bits().count_ones() as usize
    }

    /// The first character and the length of each run of consecutive ones.
    fn runs(self) -> impl Iterator<Item = (u8, u8)> {
        let mut bits = self.bits();
        std::iter::from_fn(move || {
            let first = (bits != 0).then(|| bits.trailing_zeros())?;
            let len = (bits >> first).trailing_ones();
            bits &= bits.wrapping_add(1 << first);
            Some((first as u8, len as u8))
        })
    }

    fn range(radix: usize) -> Range {
        Range::of_indexes(radix.pow(GROUP as u32))
    }

    /// A close upper bound on the bytes that [`Self::pack`] appends for `len` characters.
    pub fn packed_size(self, len: usize) -> usize {
        let lanes = 2 * (len / (GROUP * MAX_ITEMS));
        1 + 2 * self.runs().count() + lanes + Self::range(self.radix()).size(len.div_ceil(GROUP))
    }

    /// Appends the alphabet and `text`, and says whether all its characters are in the alphabet.
    /// If not, `out` ends in junk. `values` is scratch.
    pub fn pack(self, text: &[u8], values: &mut Vec<u64>, out: &mut OutBuf) -> bool {
        let (mut digits, mut radix) = ([ABSENT; 256], 0);
        out.byte(self.runs().count() as u8);
        for (first, len) in self.runs() {
            out.put(&[first, len]);
            for digit in &mut digits[first.into()..][..len.into()] {
                (*digit, radix) = (radix, radix + 1);
            }
        }
        let (digits, radix) = (&digits, u32::from(radix));
        text.chunks(GROUP * MAX_ITEMS).all(|text| {
            let values = grown(values, text.len().div_ceil(GROUP));
            let (groups, rest) = text.as_chunks::<GROUP>();
            let look_up = |group: &[u8]| {
                group
                    .iter()
                    .rfold(0, |word, &byte| word << 8 | u64::from(digits[usize::from(byte)]))
            };
            values.iter_mut().zip(groups).for_each(|(value, group)| *value = look_up(group));
            if !rest.is_empty() {
                values[groups.len()] = look_up(rest);
            }
            let each = values.iter_mut();
            let all = vectorized!(each.fold(0, |all, value| {
                let word = *value as u32;
                let pairs = (word & 0x00ff_00ff) + (word >> 8 & 0x00ff_00ff) * radix;
                *value = ((pairs & 0xffff) + (pairs >> 16) * (radix * radix)).into();
                all | word
            }));
            let fits = all & u32::from_ne_bytes([ABSENT; GROUP]) == 0;
            if fits {
                Self::range(radix as usize).write(values, out);
            }
            fits
        })
    }
}

/// Fills `out[..len]`, and may overwrite the three bytes that follow. `values` is scratch.
pub(super) fn unpack(
    source: &mut Source,
    out: &mut [u8],
    len: usize,
    values: &mut Vec<u64>,
) -> Result<()> {
    let (mut characters, mut radix) = ([0; 256], 0);
    let runs = usize::from(source.byte()?);
    for &[first, count] in source.take(2 * runs)?.as_chunks().0 {
        let (first, count) = (usize::from(first), usize::from(count));
        require(first + count <= 128 && radix + count <= MAX_RADIX, "an alphabet is too large")?;
        for character in first..first + count {
            (characters[radix], radix) = (character as u8, radix + 1);
        }
    }
    require(radix >= 2, "an alphabet is too small")?;
    let (by_radix, by_square) = (Divisor::new(radix as u32), Divisor::new((radix * radix) as u32));
    let bound = radix.pow(GROUP as u32) as u64;
    for groups in
        out[..len.next_multiple_of(GROUP)].as_chunks_mut::<GROUP>().0.chunks_mut(MAX_ITEMS)
    {
        let values = grown(values, groups.len());
        Packed::take(source, groups.len())?.unpack(values);
        let each = values.iter_mut();
        let greatest = vectorized!(each.fold(0, |greatest: u64, value| {
            let greatest = greatest.max(*value);
            let (high, low) = by_square.divide(*value as u32);
            let [(second, first), (fourth, third)] = [low, high].map(|pair| by_radix.divide(pair));
            *value = (first | second << 8 | third << 16 | fourth << 24).into();
            greatest
        }));
        require(greatest < bound, "a character is outside its alphabet")?;
        for (group, &digits) in groups.iter_mut().zip(&*values) {
            *group = (digits as u32).to_le_bytes().map(|digit| characters[usize::from(digit)]);
        }
    }
    Ok(())
}

/// Divides numbers below 2^27 by multiplying, which vector instructions can do.
#[derive(Clone, Copy)]
struct Divisor {
    divisor: u32,
    reciprocal: u32,
    shift: u32,
}

impl Divisor {
    fn new(divisor: u32) -> Self {
        let shift = 28 + divisor.ilog2();
        Self { divisor, reciprocal: (1u64 << shift).div_ceil(divisor.into()) as u32, shift }
    }

    /// The quotient and the remainder.
    #[inline(always)]
    fn divide(self, value: u32) -> (u32, u32) {
        let quotient = ((u64::from(value) * u64::from(self.reciprocal)) >> self.shift) as u32;
        (quotient, value.wrapping_sub(quotient.wrapping_mul(self.divisor)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_radix_comes_back_from_within_a_quarter_bit_of_its_entropy() {
        let mut random = fastrand::Rng::with_seed(2);
        for radix in 2..=MAX_RADIX {
            let mut characters: Vec<u8> = (0..128).collect();
            random.shuffle(&mut characters);
            let mut text = characters[..radix].repeat(4);
            text.extend([*characters[..radix].iter().max().unwrap(); 8]);
            text.extend((0..9000 + radix).map(|_| characters[random.usize(..radix)]));
            let alphabet = Alphabet::default().including(&text).unwrap();
            let (mut out, mut back) = (OutBuf::default(), vec![0; text.len() + 3]);
            assert!(alphabet.pack(&text, &mut Vec::new(), &mut out));
            assert!(out.len() <= alphabet.packed_size(text.len()));
            let bits = (radix as f64).log2() + 0.25;
            assert!(out.len() as f64 <= bits * text.len() as f64 / 8.0 + 100.0, "radix {radix}");
            unpack(&mut Source(out.bytes()), &mut back, text.len(), &mut Vec::new()).unwrap();
            assert_eq!(back[..text.len()], text, "radix {radix}");
            text[5000] = characters[radix];
            assert!(!alphabet.pack(&text, &mut Vec::new(), &mut out));
        }
    }
}
