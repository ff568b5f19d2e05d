//! Drops zero bytes, which are most of a row. Each 64 bytes become a bitmap of their words that are
//! not zero, a bitmap of the bytes of each such word that are not zero, and those bytes.

use super::avx2;
use super::bytes::{OutBuf, load_word, require, store_word};
use crate::error::Result;

/// The most that 64 bytes become, and a word for kernels to overwrite.
const WINDOW: usize = 1 + 8 + 64 + 8;

/// Writes the form of `input` into the room of `out` and gives its size, or a larger one than the input's.
pub(super) fn suppress_zeros(input: &[u8], out: &mut OutBuf) -> usize {
    let out = out.room(input.len() + WINDOW);
    avx2::suppress_zeros(input, out).unwrap_or_else(|| {
        suppress_zeros_with(input, out, |word| {
            word.to_le_bytes().into_iter().rfold((0, 0), |(mask, kept), byte| {
                let marked = u8::from(byte != 0);
                (mask << 1 | marked, kept << (8 * marked) | u64::from(byte))
            })
        })
    })
}

/// `close` gives the bitmap of a word's bytes that are not zero, and those bytes closed up.
#[inline(always)]
pub(super) fn suppress_zeros_with(
    input: &[u8],
    out: &mut [u8],
    close: impl Fn(u64) -> (u8, u64),
) -> usize {
    let mut size = 0;
    for start in (0..input.len()).step_by(64) {
        let Some(window) = out.get_mut(size..size + WINDOW) else { break };
        let mut copy;
        let block = match input.get(start..start + 64) {
            Some(block) => block,
            None => {
                copy = [0; 64];
                copy[..input.len() - start].copy_from_slice(&input[start..]);
                &copy
            }
        };
        let (mut masks, mut closed) = (0, [0; 8]);
        for (word, closed) in closed.iter_mut().enumerate() {
            let mask;
            (mask, *closed) = close(load_word(block, 8 * word));
            masks |= u64::from(mask) << (8 * word);
        }
        let (marked, kept) = close(masks);
        window[0] = marked;
        store_word(window, 1, kept);
        let mut used = 1 + marked.count_ones() as usize;
        for (mask, bytes) in masks.to_le_bytes().into_iter().zip(closed) {
            store_word(window, used, bytes);
            used += mask.count_ones() as usize;
        }
        size += used;
    }
    size
}

/// Fills `out` from its form.
pub(super) fn restore_zeros(input: &[u8], out: &mut [u8]) -> Result<()> {
    let used = avx2::restore_zeros(input, out).unwrap_or_else(|| {
        restore_zeros_with(input, out, |mask, mut kept| {
            u64::from_le_bytes(std::array::from_fn(|byte| {
                let (marked, next) = (mask >> byte & 1, kept as u8);
                kept >>= 8 * marked;
                next * marked
            }))
        })
    });
    require(used == input.len(), "a bitmap miscounts its bytes")
}

/// `open` undoes `close`, and ignores the bytes that it does not need. Gives the bytes read.
#[inline(always)]
pub(super) fn restore_zeros_with(
    input: &[u8],
    out: &mut [u8],
    open: impl Fn(u8, u64) -> u64,
) -> usize {
    let mut size = 0;
    for block in out.chunks_mut(64) {
        let mut copy;
        let window = match input.get(size..size + WINDOW) {
            Some(window) => window,
            None => {
                let rest = input.get(size..).unwrap_or_default();
                copy = [0; WINDOW];
                copy[..rest.len()].copy_from_slice(rest);
                &copy
            }
        };
        let mut used = 1 + window[0].count_ones() as usize;
        let mut short = [0; 64];
        let len = block.len();
        let whole = block.first_chunk_mut().unwrap_or(&mut short);
        for (word, mask) in
            open(window[0], load_word(window, 1)).to_le_bytes().into_iter().enumerate()
        {
            store_word(whole, 8 * word, open(mask, load_word(window, used)));
            used += mask.count_ones() as usize;
        }
        if len < 64 {
            block.copy_from_slice(&short[..len]);
        }
        size += used;
    }
    size
}
