//! Drops zero bytes, which are most of a row: a bitmap of the bytes that are not zero, then those.

use super::bytes::{Sink, load_word, require};
use crate::error::Result;

/// Writes the form of `input` into the room of `out`, and gives its size.
pub(super) fn squeeze(input: &[u8], out: &mut Sink) -> usize {
    let words = input.len().div_ceil(8);
    let (bitmap, kept) = out.room(words + input.len() + 64).split_at_mut(words);
    let mut size = 0;
    for (index, bits) in bitmap.iter_mut().enumerate() {
        let window: &mut [u8; 8] = (&mut kept[size..size + 8]).try_into().expect("eight bytes");
        let (mut count, mut present) = (0, 0);
        for (bit, byte) in load_word(input, index * 8).to_le_bytes().into_iter().enumerate() {
            window[count & 7] = byte;
            count += usize::from(byte != 0);
            present |= u8::from(byte != 0) << bit;
        }
        *bits = present;
        size += count;
    }
    words + size
}

/// Fills `out` from its form.
pub(super) fn spread(input: &[u8], out: &mut [u8]) -> Result<()> {
    let (bitmap, kept) = input.split_at(out.len().div_ceil(8).min(input.len()));
    let mut used = 0;
    for (bytes, &bits) in out.chunks_mut(8).zip(bitmap) {
        let mut word = load_word(kept, used);
        for (bit, byte) in bytes.iter_mut().enumerate() {
            let present = bits >> bit & 1;
            *byte = word as u8 * present;
            word >>= 8 * present;
        }
        used += bits.count_ones() as usize;
    }
    require(bitmap.len() * 8 >= out.len() && used == kept.len(), "a bitmap miscounts its bytes")
}
