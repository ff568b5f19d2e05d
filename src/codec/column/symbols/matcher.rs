//! Turns text into codes.
//!
//! Each match waits for the length of the last, so one pass would leave the CPU idle. The text is
//! instead cut into streams that advance in step, with no branch on what they hold.

use std::hint::select_unpredictable;

use super::{ESCAPE, Table, has_escape};
use crate::codec::bytes::{Sink, load_word, low_bytes};
use crate::codec::column::MAX_BYTES;
use crate::codec::column::dictionary::MIXER;
use crate::codec::simd::vectorized;

const STREAMS: usize = 8;
/// The most bytes in a stream.
const STREAM_BYTES: usize = 1000;
/// Room for a stream's codes: one a byte, and a few steps past its end.
const STREAM_CODES: usize = 1024 + 64;
/// Streams run on until the slowest ends, so they read well past the text.
const INPUT_BYTES: usize = 16 << 10;
pub(super) const SLOTS: usize = 1024;

/// The slot of a symbol of three bytes or more. Each slot holds one.
#[inline(always)]
pub(super) fn slot(word: u64) -> usize {
    (word.wrapping_mul((MIXER >> 40 | 1) << 40) >> (64 - SLOTS.ilog2())) as usize
}

/// A code in the low byte, and the length that it covers in the high one.
type Match = u16;

fn matched(code: u8, len: u8) -> Match {
    u16::from_le_bytes([code, len])
}

/// Kept in one allocation, so that the inner loop needs one register to reach it all.
struct Workspace {
    words: [u64; SLOTS],
    masks: [u64; SLOTS],
    long: [Match; SLOTS],
    single: [Match; 256],
    input: [u8; INPUT_BYTES + 8],
    codes: [[u8; STREAM_CODES]; STREAMS],
    /// The byte at which each code starts.
    firsts: [[u8; STREAM_CODES]; STREAMS],
}

/// A symbol table, indexed for matching.
pub(in crate::codec::column) struct Matcher {
    table: Table,
    /// The best match of one or two bytes for each pair of bytes.
    short: Box<[Match; 1 << 16]>,
    work: Box<Workspace>,
    pub(super) literals: Sink,
}

impl Matcher {
    pub const MEMORY: usize =
        size_of::<Self>() + size_of::<Workspace>() + (2 << 16) + MAX_BYTES * 5 / 8;

    pub(super) fn new() -> Self {
        let work = Box::new(Workspace {
            words: [0; _],
            masks: [0; _],
            long: [0; _],
            single: [0; _],
            input: [0; _],
            codes: [[0; _]; _],
            firsts: [[0; _]; _],
        });
        let short = vec![0; 1 << 16].try_into().expect("the array's length");
        Self { table: Table::default(), short, work, literals: Sink::default() }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub(super) fn set_table(&mut self, table: Table) {
        let work = &mut *self.work;
        work.words.fill(1);
        work.masks.fill(0);
        work.single.fill(matched(ESCAPE, 1));
        for (code, word, _) in table.symbols().filter(|symbol| symbol.2 == 1) {
            work.single[word as usize] = matched(code, 1);
        }
        self.short.as_chunks_mut().0.fill(work.single);
        for (code, word, len) in table.symbols() {
            match len {
                1 => {}
                2 => self.short[word as usize] = matched(code, 2),
                _ => {
                    work.words[slot(word)] = word;
                    work.masks[slot(word)] = low_bytes(len.into());
                    work.long[slot(word)] = matched(code, len);
                }
            }
        }
        self.table = table;
    }

    /// Appends `text` as codes and literals, and says whether that is shorter. If not, `out` ends in junk.
    pub fn encode(&mut self, text: &[u8], out: &mut Sink) -> bool {
        let (codes_gap, literals_gap) = (out.gap(text.len()), out.gap(text.len()));
        self.literals.truncate(0);
        let blocks = text.len().div_ceil(STREAMS * STREAM_BYTES);
        for block in text.chunks(text.len().div_ceil(blocks)) {
            self.tokenize(block, out);
            if out.len() - codes_gap.start + self.literals.len() >= text.len() {
                return false;
            }
        }
        out.patch(codes_gap, out.len() - literals_gap.end);
        out.patch(literals_gap, self.literals.len());
        out.put(self.literals.bytes());
        true
    }

    /// The most bytes that [`Self::tokenize`] takes.
    pub(super) const BLOCK_BYTES: usize = STREAMS * STREAM_BYTES;

    /// Appends the codes of `block` to `out`, and its escaped bytes to `self.literals`.
    pub(super) fn tokenize(&mut self, block: &[u8], out: &mut Sink) {
        let (work, short) = (&mut *self.work, &*self.short);
        work.input[..block.len()].copy_from_slice(block);
        let bound = |stream| block.len() * stream / STREAMS;
        let ends = std::array::from_fn(|stream| bound(stream + 1));
        let (reached, steps) = vectorized!(work.race(short, std::array::from_fn(bound), ends));
        for (stream, (mut at, end)) in reached.into_iter().zip(ends).enumerate() {
            let mut count = steps;
            while at > end {
                count -= 1;
                at -= usize::from(self.table.lengths[usize::from(work.codes[stream][count])]);
            }
            while at < end {
                let word = load_word(&work.input, at);
                let options = [work.best(short, word), short[word as u16 as usize]];
                let fitting = options.into_iter().find(|found| usize::from(found >> 8) <= end - at);
                let found = fitting.unwrap_or(work.single[word as u8 as usize]);
                (work.codes[stream][count], work.firsts[stream][count]) = (found as u8, word as u8);
                (at, count) = (at + usize::from(found >> 8), count + 1);
            }
            let (codes, firsts) = (&mut work.codes[stream], &work.firsts[stream]);
            out.put(&codes[..count]);
            codes[count..count + 8].fill(0);
            let groups = codes[..count.next_multiple_of(8)].as_chunks::<8>().0;
            for (group, firsts) in groups.iter().zip(firsts.as_chunks::<8>().0) {
                if has_escape(group) {
                    let (room, mut kept) = (self.literals.room(8), 0);
                    for (&code, &first) in group.iter().zip(firsts) {
                        room[kept & 7] = first;
                        kept += usize::from(code == ESCAPE);
                    }
                    self.literals.advance(kept);
                }
            }
        }
    }
}

impl Workspace {
    #[inline(always)]
    fn best(&self, short: &[Match; 1 << 16], word: u64) -> Match {
        let slot = slot(word);
        let hit = word & self.masks[slot] == self.words[slot];
        select_unpredictable(hit, self.long[slot], short[word as u16 as usize])
    }

    /// Advances every stream until all have passed their ends. Gives where each got, and the steps.
    #[inline(always)]
    fn race(
        &mut self,
        short: &[Match; 1 << 16],
        mut places: [usize; STREAMS],
        ends: [usize; STREAMS],
    ) -> ([usize; STREAMS], usize) {
        let mut steps = 0;
        while places.iter().zip(&ends).any(|(place, end)| place < end) {
            let least = places.iter().zip(&ends).map(|(place, end)| end.saturating_sub(*place));
            let batch = least.max().unwrap_or(0).div_ceil(8).max(2);
            for step in steps..(steps + batch).min(STREAM_CODES) {
                for (stream, place) in places.iter_mut().enumerate() {
                    let word = load_word(&self.input, *place % INPUT_BYTES);
                    let found = self.best(short, word);
                    self.codes[stream][step] = found as u8;
                    self.firsts[stream][step] = word as u8;
                    *place += usize::from(found >> 8);
                }
            }
            steps += batch;
        }
        (places, steps)
    }
}
