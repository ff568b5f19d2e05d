//! Values as offsets from a base, a fixed number of bits each, lowest bit first, with no padding
//! but in the last byte. Eight values fill a whole number of bytes, so kernels work in eights.

use crate::codec::avx2;
use crate::codec::bytes::{OutBuf, Source, require};
use crate::codec::simd::vectorized;
use crate::error::Result;

/// A base and a width in bits.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub base: u64,
    pub width: u8,
}

/// The bits in `value`, without its leading zeros.
#[inline(always)]
pub(super) fn bits(value: u64) -> u8 {
    (u64::BITS - value.leading_zeros()) as u8
}

impl Range {
    /// The narrowest range that holds `values`, read as signed.
    pub fn of(values: &[u64]) -> Self {
        let first = values.first().map_or(0, |&value| value as i64);
        let (low, high) = vectorized!(values.iter().fold((first, first), |(low, high), &value| {
            (low.min(value as i64), high.max(value as i64))
        }));
        let width = bits(high.wrapping_sub(low) as u64);
        Self { base: if width == 64 { 0 } else { low as u64 }, width }
    }

    /// The range of indexes into `count` entries.
    pub fn of_indexes(count: usize) -> Self {
        Self { base: 0, width: bits(count.saturating_sub(1) as u64) }
    }

    /// The bytes that `write` appends for `count` values.
    pub fn size(self, count: usize) -> usize {
        let base = bits(self.base << 1 ^ (self.base as i64 >> 63) as u64).div_ceil(7).max(1);
        1 + usize::from(base) + packed_size(count, self.width)
    }

    /// Appends the range and `values`, which lie within it.
    pub fn write(self, values: &[u64], out: &mut OutBuf) {
        out.byte(self.width);
        out.signed(self.base);
        if self.width > 0 {
            let size = packed_size(values.len(), self.width);
            let (width, room) = (usize::from(self.width), out.room(size + WINDOW));
            if !avx2::pack(values, self.base, width, room) {
                KERNELS[width - 1].0(values, self.base, room);
            }
            out.advance(size);
        }
    }
}

fn packed_size(count: usize, width: u8) -> usize {
    (count * usize::from(width)).div_ceil(8)
}

/// Values that are still packed.
pub(super) struct Packed<'a> {
    range: Range,
    /// The values and all that follows them, which lets kernels read whole words.
    bytes: &'a [u8],
}

impl<'a> Packed<'a> {
    /// Takes `count` values from `source`.
    #[inline]
    pub fn take(source: &mut Source<'a>, count: usize) -> Result<Self> {
        let width = source.byte()?;
        require(width <= 64, "values are wider than 64 bits")?;
        let range = Range { width, base: source.signed()? };
        let bytes = source.0;
        source.take(packed_size(count, width))?;
        Ok(Self { range, bytes })
    }

    /// Fills `values`, which are as many as were taken.
    #[inline]
    pub fn unpack(&self, values: &mut [u64]) {
        let Range { base, width } = self.range;
        let width = usize::from(width);
        if width == 0 {
            return vectorized!(values.fill(base));
        }
        let done = avx2::unpack(self.bytes, base, width, values);
        if done < values.len() {
            KERNELS[width - 1].1(&self.bytes[done / 8 * width..], base, &mut values[done..]);
        }
    }
}

/// The most bytes that a kernel touches for eight values.
const WINDOW: usize = 80;

type Kernels = (fn(&[u64], u64, &mut [u8]), fn(&[u8], u64, &mut [u64]));

macro_rules! kernels {
    ($($width:literal)*) => { [$((pack::<$width>, unpack::<$width>)),*] };
}

static KERNELS: [Kernels; 64] = kernels!(
    1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35
    36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64
);

fn pack<const WIDTH: usize>(values: &[u64], base: u64, out: &mut [u8]) {
    let (groups, rest) = values.as_chunks::<8>();
    let mut at = 0;
    for group in groups {
        pack_eight::<WIDTH>(group, base, &mut out[at..at + WINDOW]);
        at += WIDTH;
    }
    if !rest.is_empty() {
        let group = std::array::from_fn(|index| rest.get(index).copied().unwrap_or(base));
        pack_eight::<WIDTH>(&group, base, &mut out[at..at + WINDOW]);
    }
}

#[inline(always)]
fn pack_eight<const WIDTH: usize>(group: &[u64; 8], base: u64, out: &mut [u8]) {
    let mut words = [0u64; 9];
    for (index, value) in group.iter().enumerate() {
        let offset = value.wrapping_sub(base);
        let (word, shift) = (index * WIDTH / 64, index * WIDTH % 64);
        words[word] |= offset << shift;
        if shift + WIDTH > 64 {
            words[word + 1] = offset >> (64 - shift);
        }
    }
    for (bytes, word) in out.as_chunks_mut().0.iter_mut().zip(&words[..WIDTH.div_ceil(8)]) {
        *bytes = word.to_le_bytes();
    }
}

fn unpack<const WIDTH: usize>(bytes: &[u8], base: u64, values: &mut [u64]) {
    let (groups, rest) = values.as_chunks_mut::<8>();
    let mut at = 0;
    for group in groups {
        unpack_eight::<WIDTH>(bytes, at, base, group);
        at += WIDTH;
    }
    if !rest.is_empty() {
        let mut group = [0; 8];
        unpack_eight::<WIDTH>(bytes, at, base, &mut group);
        rest.copy_from_slice(&group[..rest.len()]);
    }
}

#[inline(always)]
fn unpack_eight<const WIDTH: usize>(bytes: &[u8], at: usize, base: u64, group: &mut [u64; 8]) {
    #[cold]
    fn padded(bytes: &[u8]) -> [u8; WINDOW] {
        let mut window = [0; WINDOW];
        window[..bytes.len()].copy_from_slice(bytes);
        window
    }
    let copy;
    let window = match bytes.get(at..at + WIDTH + 8) {
        Some(window) => window,
        None => {
            copy = padded(&bytes[at..]);
            &copy[..WIDTH + 8]
        }
    };
    for (index, value) in group.iter_mut().enumerate() {
        let (byte, shift) = (index * WIDTH / 8, index * WIDTH % 8);
        let word = window[byte..byte + 8].try_into().expect("eight bytes");
        let mut offset = u64::from_le_bytes(word) >> shift;
        if shift + WIDTH > 64 {
            offset |= u64::from(window[byte + 8]) << (64 - shift);
        }
        *value = base.wrapping_add(offset & u64::MAX >> (64 - WIDTH));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::column::dictionary::MIXER;
    use crate::codec::simd::{CEILING, Level};

    #[test]
    fn every_width_and_count_matches_a_model_that_packs_bit_by_bit() {
        for (width, count) in
            (0..=64u8).flat_map(|width| (0..42).chain([333]).map(move |n| (width, n)))
        {
            let draw = |at: u64| (!at).wrapping_mul(MIXER).checked_shr(64 - u32::from(width));
            let offsets: Vec<u64> = (0..count as u64).map(|at| draw(at).unwrap_or(0)).collect();
            let values: Vec<u64> = offsets.iter().map(|offset| offset.wrapping_sub(3)).collect();
            let (range, bits) = (Range { base: -3i64 as u64, width }, usize::from(width));
            let mut model = vec![0; 2 + packed_size(count, width)];
            model[..2].copy_from_slice(&[width, 5]);
            for bit in 0..count * bits {
                model[2 + bit / 8] |=
                    ((offsets[bit / bits] >> (bit % bits) & 1) as u8) << (bit % 8);
            }
            assert_eq!(range.size(count), model.len());
            for (level, following) in
                [(Level::Portable, 0), (Level::Portable, 99), (Level::Avx2, 0), (Level::Avx2, 99)]
            {
                CEILING.set(level);
                let (mut out, mut back) = (OutBuf::default(), vec![0; count]);
                range.write(&values, &mut out);
                assert_eq!(out.bytes(), model, "{count} values of {width} bits at {level:?}");
                out.put(&vec![0xff; following]);
                Packed::take(&mut Source(out.bytes()), count).unwrap().unpack(&mut back);
                assert_eq!(back, values, "{count} values of {width} bits at {level:?}");
            }
        }
    }
}
