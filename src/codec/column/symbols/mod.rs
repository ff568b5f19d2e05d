//! Text as one-byte codes for up to 255 frequent strings of 1 to 8 bytes, after the idea of FSST
//! (Boncz, Neumann and Leis, 2020). One table serves a whole task, and travels once in a segment.
//!
//! Bytes that no symbol covers take the escape code and lie apart, after all the codes.

mod learner;
mod matcher;

pub(super) use learner::Learner;
pub(super) use matcher::Matcher;

use crate::codec::bytes::{OutBuf, Source, load_word, low_bytes, malformed, require, store_word};
use crate::error::Result;

const ESCAPE: u8 = 255;

/// The symbol of each code, little-endian with zeros past its length.
#[derive(Clone)]
pub(super) struct Table {
    words: [u64; 256],
    /// One for the escape, and zero for a code with no symbol.
    lengths: [u8; 256],
    count: u8,
}

impl Default for Table {
    fn default() -> Self {
        let mut lengths = [0; 256];
        lengths[usize::from(ESCAPE)] = 1;
        Self { words: [0; 256], lengths, count: 0 }
    }
}

impl Table {
    fn push(&mut self, word: u64, len: u8) {
        let code = usize::from(self.count);
        (self.words[code], self.lengths[code]) = (word, len);
        self.count += 1;
    }

    /// Each code with its symbol and length.
    fn symbols(&self) -> impl Iterator<Item = (u8, u64, u8)> {
        (0..self.count)
            .zip(&self.words)
            .zip(&self.lengths)
            .map(|((at, word), len)| (at, *word, *len))
    }

    /// The bytes that `write` appends.
    pub fn size(&self) -> usize {
        8 + self.symbols().map(|(_, _, len)| usize::from(len)).sum::<usize>()
    }

    /// Appends how many symbols have each length, then their bytes. Codes must ascend by length.
    pub fn write(&self, out: &mut OutBuf) {
        let counts = out.room(8);
        counts.fill(0);
        self.symbols().for_each(|(_, _, len)| counts[usize::from(len) - 1] += 1);
        out.advance(8);
        for (_, word, len) in self.symbols() {
            store_word(out.room(8), 0, word);
            out.advance(len.into());
        }
    }
}

/// Turns codes back into text, by the last table of the segment.
#[derive(Default)]
pub(super) struct Expander {
    table: Option<Box<Table>>,
    held: bool,
}

impl Expander {
    pub const MEMORY: usize = size_of::<Table>();

    pub fn forget(&mut self) {
        self.held = false;
    }

    pub fn read_table(&mut self, source: &mut Source) -> Result<()> {
        let counts = source.take(8)?;
        let total: usize = counts.iter().map(|&count| usize::from(count)).sum();
        require(total <= ESCAPE.into(), "a symbol table is too large")?;
        let table = self.table.get_or_insert_default();
        **table = Table::default();
        for (len, &count) in (1..).zip(counts) {
            let bytes = source.take(len * usize::from(count))?;
            for at in (0..bytes.len()).step_by(len) {
                table.push(load_word(bytes, at) & low_bytes(len), len as u8);
            }
        }
        self.held = true;
        Ok(())
    }

    /// Fills `out[..len]`, and may overwrite the 64 bytes that follow.
    pub fn expand(&self, source: &mut Source, out: &mut [u8], len: usize) -> Result<()> {
        let table = (self.table.as_deref().filter(|_| self.held))
            .ok_or_else(|| malformed("its segment holds no symbol table"))?;
        let (codes, literals) = (source.below(len)?, source.below(len)?);
        let (codes, literals) = (source.take(codes)?, source.take(literals)?);
        let (mut at, mut escapes) = (0, 0);
        let mut any_code = |code: u8, window: &mut [u8], at: usize| {
            let escaped = u64::from(code == ESCAPE);
            let literal = u64::from(literals.get(escapes).copied().unwrap_or(0));
            escapes += escaped as usize;
            store_word(window, at, table.words[usize::from(code)] | (literal * escaped));
            at + usize::from(table.lengths[usize::from(code)])
        };
        let (groups, rest) = codes.as_chunks::<8>();
        for group in groups {
            require(at <= len, "symbols overrun their text")?;
            let window = &mut out[at..at + 72];
            let mut used = 0;
            if has_escape(group) {
                group.iter().for_each(|&code| used = any_code(code, window, used & 63));
            } else {
                for &code in group {
                    store_word(window, used & 63, table.words[usize::from(code)]);
                    used += usize::from(table.lengths[usize::from(code)]);
                }
            }
            at += used;
        }
        require(at <= len, "symbols overrun their text")?;
        rest.iter().for_each(|&code| at = any_code(code, out, at));
        require(at == len && escapes == literals.len(), "symbols do not fill their text")
    }
}

#[inline(always)]
fn has_escape(codes: &[u8; 8]) -> bool {
    // Only a byte of all ones keeps its top bit and carries into it.
    let word = u64::from_le_bytes(*codes);
    ((word & 0x7f7f_7f7f_7f7f_7f7f) + 0x0101_0101_0101_0101) & word & 0x8080_8080_8080_8080 != 0
}
