//! Undoes a lane's chain of steps, innermost first, in place.

use super::MAX_STEPS;
use super::step::{POWERS_OF_TEN, bit_runs, from_decimal, tag};
use crate::codec::avx2;
use crate::codec::bytes::{Source, grown, malformed, require};
use crate::codec::column::bitpack::Packed;
use crate::codec::column::dictionary::look_up;
use crate::codec::simd::vectorized;
use crate::error::Result;

/// Fills `values` from a lane. `side` is scratch.
#[inline]
pub(in crate::codec::column) fn decode(
    source: &mut Source,
    values: &mut [u64],
    side: &mut Vec<u64>,
) -> Result<()> {
    decode_chain(source, values, side, MAX_STEPS)
}

fn decode_chain(
    source: &mut Source,
    values: &mut [u64],
    side: &mut Vec<u64>,
    steps: usize,
) -> Result<()> {
    let count = values.len();
    if source.0.first().is_some_and(|&first| first < tag::RUNS) {
        Packed::take(source, count)?.unpack(values);
        return Ok(());
    }
    let step = source.byte()?;
    require(steps > 0 && count > 0, "a lane has too many steps")?;
    let mut inner =
        |source: &mut Source, values: &mut [u64]| decode_chain(source, values, side, steps - 1);
    match step {
        tag::RUNS | tag::SPARSE => {
            let bitmap = source.take(count.div_ceil(8))?;
            let kept = vectorized!(bitmap.iter().map(|byte| byte.count_ones() as usize).sum());
            let stray = u16::from(bitmap[bitmap.len() - 1]) >> ((count - 1) % 8 + 1);
            require(stray == 0, "a bitmap is longer than its lane")?;
            inner(source, &mut values[..kept])?;
            // With a zero before them, the values kept are indexed by the count of bits so far.
            let side = grown(side, kept + 5);
            side[0] = 0;
            side[1..=kept].copy_from_slice(&values[..kept]);
            spread(bitmap, if step == tag::RUNS { !0 } else { 0 }, side, values);
        }
        tag::DICTIONARY => {
            let entries = source.size(count)?;
            let codes = Packed::take(source, count)?;
            inner(source, &mut values[..entries])?;
            let side = grown(side, entries);
            side.copy_from_slice(&values[..entries]);
            codes.unpack(values);
            look_up(side, values)?;
        }
        tag::DECIMAL => {
            let power = POWERS_OF_TEN[source.size(POWERS_OF_TEN.len() - 1)?];
            inner(source, values)?;
            change(values, |value| from_decimal(value, power));
        }
        tag::SWAPPED => {
            inner(source, values)?;
            change(values, u64::swap_bytes);
        }
        tag::SIGNED => {
            inner(source, values)?;
            change(values, |value| value & 0xffff_ffff);
        }
        tag::SCALED => {
            let factor = source.varint()?;
            inner(source, values)?;
            change(values, |value| value.wrapping_mul(factor));
        }
        tag::GAPPED => {
            let gap = source.signed()?;
            inner(source, values)?;
            change(values, |value| if value == 0 { 0 } else { value.wrapping_add(gap) });
        }
        tag::FIELDS => {
            let (mask, constant) = (source.varint()?, source.varint()?);
            inner(source, values)?;
            let side = grown(side, count);
            side.copy_from_slice(values);
            vectorized!({
                values.fill(constant);
                for (field, shift) in bit_runs(mask) {
                    for (value, closed) in values.iter_mut().zip(&*side) {
                        *value |= closed << shift & field;
                    }
                }
            });
        }
        tag::DELTA => {
            values[0] = source.signed()?;
            inner(source, &mut values[1..])?;
            let mut sum = 0;
            for value in values {
                sum = value.wrapping_add(sum);
                *value = sum;
            }
        }
        tag::SPLIT => {
            let shift = source.size(63)?;
            let low = Packed::take(source, count)?;
            inner(source, values)?;
            let side = grown(side, count);
            low.unpack(side);
            vectorized!(for (value, low) in values.iter_mut().zip(side) {
                *value = low.wrapping_add(*value << shift);
            });
        }
        _ => return Err(malformed("unknown lane encoding")),
    }
    Ok(())
}

#[inline(always)]
fn change(values: &mut [u64], to: impl Fn(u64) -> u64) {
    vectorized!(values.iter_mut().for_each(|value| *value = to(*value)))
}

/// Undoes `select`: a value whose bit is set is the next one kept, and any other is the last one kept,
/// ANDed with `compared`.
fn spread(bitmap: &[u8], compared: u64, kept: &[u64], values: &mut [u64]) {
    let (done, mut count) = avx2::spread(bitmap, compared, kept, values);
    for (group, &bits) in values[done..].chunks_mut(8).zip(&bitmap[done / 8..]) {
        for (index, value) in group.iter_mut().enumerate() {
            let bit = bits >> index & 1;
            count += usize::from(bit);
            *value = kept[count] & (u64::from(bit).wrapping_neg() | compared);
        }
    }
}
