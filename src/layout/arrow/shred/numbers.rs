//! Numbers of any width, and booleans.

use arrow_buffer::bit_chunk_iterator::BitChunks;

use super::{Step, Work, invalid};
use crate::codec::simd::vectorized;
use crate::layout::arrow::array::{ABSENT, Selection, bit, fill, narrow, sign, widen};
use crate::layout::arrow::nulls::Nulls;
use crate::layout::arrow::{Kind, Node};

impl<'a> Work<'a, '_> {
    pub(super) fn numbers<const W: usize>(
        &mut self,
        stream: usize,
        data: &'a [u8],
        picks: &Selection,
        nulls: &Nulls,
    ) -> Step {
        let from = data.as_chunks::<W>().0;
        match picks {
            Selection::Range(run) if nulls.is_empty() => {
                return self.borrow(stream, from[run.clone()].as_flattened());
            }
            Selection::Range(run) => {
                let (to, from) =
                    (self.make(stream, run.len())?.as_chunks_mut::<W>().0, &from[run.clone()]);
                vectorized!(nulls.zip(to, from, |to, item, valid| {
                    *to = narrow(widen(item) & valid);
                    0
                }));
            }
            Selection::Ranges(runs, len) if nulls.is_empty() => {
                let mut to = self.make(stream, *len)?.as_chunks_mut::<W>().0;
                for &(start, len) in runs {
                    let to = to.split_off_mut(..len).expect("the lengths were summed");
                    match start {
                        ABSENT => to.fill([0; W]),
                        _ => to.copy_from_slice(&from[start..][..len]),
                    }
                }
            }
            _ => {
                let to = self.make(stream, picks.len())?.as_chunks_mut::<W>().0;
                for (place, (to, at)) in to.iter_mut().zip(picks.iter()).enumerate() {
                    *to = *from.get(at).filter(|_| !nulls.has(place)).unwrap_or(&[0; W]);
                }
            }
        }
        Ok(())
    }

    /// Makes a byte, 0 or 1, of each picked bit.
    pub(super) fn booleans(
        &mut self,
        stream: usize,
        data: &[u8],
        picks: &Selection,
        nulls: &Nulls,
    ) -> Step {
        let to = self.make(stream, picks.len())?;
        let Selection::Range(run) = picks else {
            let is_set = |(place, at)| at != ABSENT && bit(data, at) & !nulls.has(place);
            fill(to, 1, picks.iter().enumerate().map(is_set).map(u64::from));
            return Ok(());
        };
        let words = BitChunks::new(data, run.start, run.len());
        for (at, (to, word)) in to.chunks_mut(64).zip(words.iter_padded()).enumerate() {
            // The product has a copy of the eight bits in each byte, of which the mask keeps one.
            let spread = |bits: u8| {
                let kept = (u64::from(bits) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
                ((kept + 0x7f7f_7f7f_7f7f_7f7f) >> 7 & 0x0101_0101_0101_0101).to_le_bytes()
            };
            let bytes = (word & !nulls.word(at)).to_le_bytes().map(spread);
            to.copy_from_slice(&bytes.as_flattened()[..to.len()]);
        }
        Ok(())
    }

    pub(super) fn wide<const WORDS: usize>(
        &mut self,
        node: &Node,
        data: &[u8],
        picks: &Selection,
        nulls: &Nulls,
    ) -> Step {
        let Kind::Wide { first, stored, .. } = node.kind else { unreachable!() };
        let (all, gathered): (_, Vec<_>);
        all = data.as_chunks::<8>().0.as_chunks::<WORDS>().0;
        let from = match picks {
            Selection::Range(run) => &all[run.clone()],
            _ => {
                gathered =
                    picks.iter().map(|at| *all.get(at).unwrap_or(&[[0; 8]; WORDS])).collect();
                &gathered
            }
        };
        let high = |item: &[[u8; 8]; WORDS], word: usize| {
            widen(&item[word]) ^ sign(widen(&item[word - 1]))
        };
        let to = self.make(first, from.len())?.as_chunks_mut::<8>().0;
        let excess = vectorized!(nulls.zip(to, from, |to, item, valid| {
            *to = narrow(widen(&item[0]) & valid);
            (1..WORDS).fold(0, |bits, word| bits | high(item, word)) & valid
        }));
        for word in 1..stored {
            let to = self.make(first + word, from.len())?.as_chunks_mut::<8>().0;
            nulls.zip(to, from, |to, item, valid| {
                *to = narrow(high(item, word) & valid);
                0
            });
        }
        if stored == 1 && excess != 0 {
            return Err(invalid(node, "has a decimal with more digits than its precision"));
        }
        Ok(())
    }
}
