//! Turns text into codes.
//!
//! Each match waits for the length of the last, so one pass would leave the CPU idle. The text is
//! instead cut into streams that advance in step, with no branch on what they hold.

use std::hint::select_unpredictable;

use super::{ESCAPE, Table, has_escape};
use crate::codec::bytes::{OutBuf, grown_size, load_word, low_bytes};
use crate::codec::column::MAX_BYTES;

const STREAMS: usize = 8;
/// The most text that is cut into streams at once.
pub(super) const BLOCK_BYTES: usize = 16 << 10;
/// The groups of eight codes that a stream has room for: a code for each byte, and some to spare.
const STREAM_GROUPS: usize = BLOCK_BYTES / STREAMS / 8 + 8;
pub(super) const SLOTS: usize = 1024;

/// The slot of a symbol of three bytes or more, by its first three. Each slot holds one.
#[inline(always)]
pub(super) fn slot(word: u64) -> usize {
    ((word as u32).wrapping_mul(0x9e37_7900) >> (32 - SLOTS.ilog2())) as usize
}

/// A code in the low byte, and the length that it covers in the high one.
type Match = u16;

fn matched(code: u8, len: u8) -> Match {
    u16::from_le_bytes([code, len])
}

/// The match of each slot, then the best match of one or two bytes for each pair of bytes.
type Matches = [Match; SLOTS + (1 << 16)];

/// Kept in one allocation, so that the inner loop needs one register to reach it all.
struct Workspace {
    words: [u64; SLOTS],
    masks: [u64; SLOTS],
    singles: [Match; 256],
    input: [u8; BLOCK_BYTES + 8],
    codes: [[[u8; 8]; STREAM_GROUPS]; STREAMS],
    /// Where in the input each group of codes starts.
    starts: [[u16; STREAMS]; STREAM_GROUPS],
}

/// A symbol table, indexed for matching.
pub(in crate::codec::column) struct Matcher {
    table: Table,
    matches: Box<Matches>,
    work: Box<Workspace>,
    pub(super) literals: OutBuf,
}

impl Matcher {
    /// An escaped byte costs two, so `encode` gives up before much over half of a text is escaped.
    pub const MEMORY: usize =
        size_of::<(Self, Matches, Workspace)>() + grown_size(MAX_BYTES / 2 + BLOCK_BYTES);

    pub(super) fn new() -> Self {
        let work = Box::new(Workspace {
            words: [0; _],
            masks: [0; _],
            singles: [0; _],
            input: [0; _],
            codes: [[[0; _]; _]; _],
            starts: [[0; _]; _],
        });
        let matches = vec![0; SLOTS + (1 << 16)].try_into().expect("the array's length");
        Self { table: Table::default(), matches, work, literals: OutBuf::default() }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub(super) fn set_table(&mut self, table: Table) {
        let work = &mut *self.work;
        work.words.fill(1);
        work.masks.fill(0);
        work.singles.fill(matched(ESCAPE, 1));
        for (code, word, _) in table.symbols().filter(|symbol| symbol.2 == 1) {
            work.singles[word as usize] = matched(code, 1);
        }
        self.matches[SLOTS..].as_chunks_mut().0.fill(work.singles);
        for (code, word, len) in table.symbols() {
            match len {
                1 => {}
                2 => self.matches[SLOTS + word as usize] = matched(code, 2),
                _ => {
                    work.words[slot(word)] = word;
                    work.masks[slot(word)] = low_bytes(len.into());
                    self.matches[slot(word)] = matched(code, len);
                }
            }
        }
        self.table = table;
    }

    /// Appends `text` as codes and literals, and says whether that is shorter.
    /// If it is not, `out` ends in junk.
    pub fn encode(&mut self, text: &[u8], out: &mut OutBuf) -> bool {
        let (codes_gap, literals_gap) = (out.gap(text.len()), out.gap(text.len()));
        self.literals.truncate(0);
        for block in text.chunks(text.len().div_ceil(text.len().div_ceil(BLOCK_BYTES))) {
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

    /// Appends the codes of `block` to `out`, and its escaped bytes to `self.literals`.
    pub(super) fn tokenize(&mut self, block: &[u8], out: &mut OutBuf) {
        self.work.input[..block.len()].copy_from_slice(block);
        let bound = |stream| block.len() * stream / STREAMS;
        let (starts, ends) = (std::array::from_fn(bound), std::array::from_fn(|at| bound(at + 1)));
        let groups = self.work.match_interleaved(&self.matches, starts, ends);
        for (stream, end) in ends.into_iter().enumerate() {
            let count = self.end_stream(stream, groups, end);
            let codes = &mut self.work.codes[stream];
            out.put(&codes.as_flattened()[..count]);
            let last = &mut codes[count / 8];
            *last = (u64::from_le_bytes(*last) & low_bytes(count % 8)).to_le_bytes();
            for (group, starts) in
                self.work.codes[stream][..=count / 8].iter().zip(&self.work.starts)
            {
                if has_escape(group) {
                    let (room, mut kept, mut at) =
                        (self.literals.room(8), 0, usize::from(starts[stream]));
                    for &code in group {
                        room[kept % 8] = self.work.input[at % BLOCK_BYTES];
                        kept += usize::from(code == ESCAPE);
                        at += usize::from(self.table.lengths[usize::from(code)]);
                    }
                    self.literals.advance(kept);
                }
            }
        }
    }

    /// Every stream ran for `groups`, so most went past their `end`. Drops the codes of this one that
    /// did, and gives how many are left.
    fn end_stream(&mut self, stream: usize, groups: usize, end: usize) -> usize {
        let work = &mut *self.work;
        let passed = |starts: &[u16; STREAMS]| usize::from(starts[stream]) > end;
        let group = work.starts[..groups].iter().rposition(|starts| !passed(starts)).unwrap_or(0);
        let (mut at, mut count) = (usize::from(work.starts[group][stream]), 8 * group);
        let mut reach = at;
        for code in work.codes[stream][group] {
            reach += usize::from(self.table.lengths[usize::from(code)]);
            at = select_unpredictable(reach <= end, reach, at);
            count += usize::from(reach <= end);
        }
        // The next symbol crosses the end, so shorter ones must cover its start.
        while at < end {
            let word = load_word(&work.input, at);
            let pair = self.matches[SLOTS + word as u16 as usize];
            let found = select_unpredictable(at + 1 < end, pair, work.singles[word as u8 as usize]);
            if count % 8 == 0 {
                work.starts[count / 8][stream] = at as u16;
            }
            work.codes[stream][count / 8][count % 8] = found as u8;
            (at, count) = (at + usize::from(found >> 8), count + 1);
        }
        count
    }
}

impl Workspace {
    /// Advances every stream until all have reached their ends, and gives the groups of steps taken.
    /// Vector gathers are slower than this scalar code.
    #[inline(never)]
    fn match_interleaved(
        &mut self,
        matches: &Matches,
        mut places: [usize; STREAMS],
        ends: [usize; STREAMS],
    ) -> usize {
        for group in 0..STREAM_GROUPS {
            // Streams run on past their ends, but by less than 64 KiB.
            self.starts[group] = places.map(|place| place as u16);
            for step in 0..8 {
                for (stream, place) in places.iter_mut().enumerate() {
                    let word = load_word(&self.input, *place % BLOCK_BYTES);
                    let slot = slot(word);
                    let hit = word & self.masks[slot] == self.words[slot];
                    let found =
                        matches[select_unpredictable(hit, slot, SLOTS + word as u16 as usize)];
                    self.codes[stream][group][step] = found as u8;
                    *place += usize::from(found >> 8);
                }
            }
            if places.iter().zip(&ends).all(|(place, end)| place >= end) {
                return group + 1;
            }
        }
        unreachable!("every step covers at least a byte")
    }
}
