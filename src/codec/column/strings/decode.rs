//! Reads a column of strings in any form.

use super::{ARENA_BYTES, BLOCK_WORDS, Form, Nesting, measure};
use crate::codec::bytes::{OutBuf, Source, grown, malformed, require};
use crate::codec::column::bitpack::Packed;
use crate::codec::column::dictionary::look_up;
use crate::codec::column::{ColumnDecoder, MAX_BYTES, SLACK, lane, span};
use crate::codec::simd::vectorized;
use crate::error::Result;

/// What decoding strings found out.
#[derive(Clone, Copy)]
pub(crate) struct Decoded {
    /// No string is longer.
    pub longest: usize,
    /// Whether the strings lie back to back, in order, up to the arena's end.
    pub joined: bool,
}

impl ColumnDecoder {
    /// Appends the bytes of a column of strings to `arena`, and fills `spans` to name them there.
    pub fn strings(
        &mut self,
        source: &mut Source,
        spans: &mut [u64],
        arena: &mut OutBuf,
    ) -> Result<Decoded> {
        self.read_strings(source, spans, arena, Nesting::Column)
    }

    pub(in crate::codec::column) fn read_strings(
        &mut self,
        source: &mut Source,
        spans: &mut [u64],
        arena: &mut OutBuf,
        nesting: Nesting,
    ) -> Result<Decoded> {
        let outermost = nesting == Nesting::Column;
        match source.byte()? {
            form if form == Form::Template as u8 && outermost => {
                self.read_templated(source, spans, arena)
            }
            form if form == Form::Repeats as u8 => {
                let mut buffer = self.spare_lanes.pop().unwrap_or_default();
                let decoded = self.read_repeats(source, spans, arena, nesting, &mut buffer);
                self.spare_lanes.push(buffer);
                decoded
            }
            form if form == Form::Joined as u8 => self.read_joined(source, spans, arena),
            form if form == Form::Dictionary as u8 => {
                let count = source.size(spans.len())?;
                let codes = Packed::take(source, spans.len())?;
                let decoded = self.read_joined(source, &mut spans[..count], arena)?;
                let entries = grown(&mut self.values, count);
                entries.copy_from_slice(&spans[..count]);
                codes.unpack(spans);
                look_up(entries, spans)?;
                Ok(Decoded { joined: false, ..decoded })
            }
            form if form == Form::Words as u8 && outermost => {
                let (_, longest) = self.read_lengths(source, spans)?;
                let (start, stride) = (arena.len(), longest.next_multiple_of(8));
                let count = spans.len();
                claim(arena, stride * count)?;
                let each = spans.iter_mut().enumerate();
                vectorized!(
                    each.for_each(|(item, len)| *len = span((start + item * stride) as u64, *len))
                );
                for first in (0..stride / 8).step_by(BLOCK_WORDS) {
                    let words = (stride / 8 - first).min(BLOCK_WORDS);
                    self.matrix.reshape(words, count);
                    for word in 0..words {
                        lane::decode(source, self.matrix.lane_mut(word), &mut self.side)?;
                    }
                    self.matrix.scatter(spans, &mut arena.with_spare_mut()[8 * first..]);
                }
                arena.advance(stride * count);
                Ok(Decoded { longest, joined: false })
            }
            _ => Err(malformed("unknown string encoding")),
        }
    }

    fn read_repeats(
        &mut self,
        source: &mut Source,
        spans: &mut [u64],
        arena: &mut OutBuf,
        nesting: Nesting,
        buffer: &mut Vec<u64>,
    ) -> Result<Decoded> {
        self.lane(source, spans)?;
        let (mut distinct, mut ahead) = (0, false);
        for reference in &mut *spans {
            let is_new = *reference == 0;
            ahead |= *reference > distinct;
            *reference =
                std::hint::select_unpredictable(is_new, distinct, reference.wrapping_sub(1));
            distinct += u64::from(is_new);
        }
        require(!ahead, "a string repeats one that has not come")?;
        let plain = [Form::Joined as u8, Form::Template as u8];
        require(
            source.0.first().is_some_and(|form| plain.contains(form)),
            "unknown string encoding",
        )?;
        let entries = grown(buffer, distinct as usize);
        let decoded = self.read_strings(source, entries, arena, nesting)?;
        look_up(entries, spans)?;
        Ok(Decoded { joined: false, ..decoded })
    }

    fn read_lengths(&mut self, source: &mut Source, lengths: &mut [u64]) -> Result<(usize, usize)> {
        self.lane(source, lengths)?;
        let (total, longest) = measure(lengths.iter().copied());
        require(longest <= MAX_BYTES && total <= MAX_BYTES, "strings are too long")?;
        Ok((total, longest))
    }

    fn read_joined(
        &mut self,
        source: &mut Source,
        spans: &mut [u64],
        arena: &mut OutBuf,
    ) -> Result<Decoded> {
        let (total, longest) = self.read_lengths(source, spans)?;
        let mut start = arena.len() as u64;
        self.text(source, claim(arena, total)?, total)?;
        arena.advance(total);
        for len in spans {
            (*len, start) = (span(start, *len), start + *len);
        }
        Ok(Decoded { longest, joined: true })
    }
}

/// Room for `size` more bytes and the [`SLACK`] after them, unless that would overfill the arena.
pub(in crate::codec::column) fn claim(arena: &mut OutBuf, size: usize) -> Result<&mut [u8]> {
    require(arena.len() + size <= ARENA_BYTES, "strings are too long")?;
    Ok(arena.room(size + SLACK))
}
