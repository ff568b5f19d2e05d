//! The joined bytes of a column of strings: through the task's symbol table, or as a block.

use super::ColumnDecoder;
use super::noise::is_noise;
use super::symbols::{Learner, Matcher};
use crate::codec::backoff::Backoff;
use crate::codec::bytes::{OutBuf, Source};
use crate::codec::general::{Compressor, Method};
use crate::error::Result;

/// The first byte of text in symbols. Lower ones start a block.
const SYMBOLS: u8 = 4;
/// The same, when the table comes first.
const TABLE_AND_SYMBOLS: u8 = 5;
/// Shorter text is stored as it is.
const MIN_BYTES: usize = 48;
/// The least text in a segment that could repay a symbol table.
const MIN_SEGMENT_BYTES: u16 = 2000;

/// Which of the encoder's shared state a segment already holds.
/// A writer keeps one for each segment that it is filling. The default is always safe.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SegmentState {
    /// The generation of the last symbol table written, or zero.
    table: u16,
    /// Bytes of text so far, up to the type's limit.
    text: u16,
}

/// What an encoder has learned about one column's text. Noise has its own choice, since it may
/// alternate with the rest, as files of several kinds do.
#[derive(Default)]
pub(crate) struct TextHistory {
    ordinary: Choice,
    noise: Choice,
}

#[derive(Default)]
struct Choice {
    block: Method,
    /// If symbols beat `block`: the text that a segment must have before it is sent the table.
    symbols_from: Option<u16>,
    /// The generation of the table that `symbols_from` speaks of.
    table: u16,
    backoff: Backoff,
}

#[derive(Default)]
pub(super) struct TextEncoder {
    /// Whether zstd follows. Blocks are then stored, but in trials, which must see what it makes of them.
    then_zstd: bool,
    general: Compressor,
    learner: Learner,
    pub table_bytes: usize,
}

impl TextEncoder {
    pub const MEMORY: usize = Learner::MEMORY + Matcher::MEMORY;

    pub fn new(then_zstd: bool) -> Self {
        Self { then_zstd, general: Compressor::new(1), ..Self::default() }
    }

    /// Appends `text`. With no `segment` this is only a trial, which leaves out the table.
    pub fn encode(
        &mut self,
        text: &[u8],
        history: &mut TextHistory,
        mut segment: Option<&mut SegmentState>,
        out: &mut OutBuf,
    ) -> Result<()> {
        if text.len() < MIN_BYTES {
            return self.general.block(Method::Stored, text, out);
        }
        let noise = is_noise(text);
        let history = if noise { &mut history.noise } else { &mut history.ordinary };
        if !noise && let Some(segment) = &mut segment {
            segment.text = segment.text.saturating_add(text.len().try_into().unwrap_or(u16::MAX));
            if segment.text >= MIN_SEGMENT_BYTES {
                self.learner.train(text, out);
            }
        }
        let generation = self.learner.generation();
        let compared = history.backoff.due() || history.table != generation;
        let kept = (history.block, history.table);
        if compared {
            self.compare(text, history, out)?;
        }
        let (start, mut table_bytes) = (out.len(), 0);
        let stored = self.then_zstd && segment.is_some();
        let lacking = segment.filter(|segment| segment.table != generation);
        if let Some(from) = history.symbols_from
            && lacking.as_ref().is_none_or(|segment| segment.text >= from)
            && let Some(matcher) = self.learner.matcher()
        {
            out.byte(if lacking.is_some() { TABLE_AND_SYMBOLS } else { SYMBOLS });
            if lacking.is_some() {
                matcher.table().write(out);
                table_bytes = out.len() - start - 1;
            }
            if !matcher.encode(text, out) {
                out.truncate(start);
                table_bytes = 0;
            } else if let Some(segment) = lacking {
                segment.table = generation;
            }
        }
        if out.len() == start {
            let method = match history.block {
                _ if stored => Method::Stored,
                Method::Stored if !compared && text.len() >= Backoff::LEAST_RETRIED_BYTES => {
                    Method::Lz4
                }
                method => method,
            };
            self.general.block(method, text, out)?;
        }
        self.table_bytes += table_bytes;
        let size = out.len() - start - table_bytes;
        match compared {
            true => {
                history.backoff.settle((history.block, history.table) != kept, size, text.len())
            }
            false => history.backoff.observe(size, text.len()),
        }
        Ok(())
    }

    /// Finds the best block method for `text`, and whether symbols beat it.
    fn compare(&mut self, text: &[u8], history: &mut Choice, out: &mut OutBuf) -> Result<()> {
        let (start, mut best) = (out.len(), text.len());
        history.block = Method::Stored;
        // Slower methods must save a little more.
        let methods: &[_] = match self.then_zstd {
            // zstd does worse on text among other columns than alone, and it shortens codes too.
            true => &[(Method::Zstd, 4)],
            false => &[(Method::NonZero, 16), (Method::Lz4, 16)],
        };
        for &(method, handicap) in methods {
            self.general.block(method, text, out)?;
            let size = out.len() - start;
            out.truncate(start);
            if size + size / handicap < best {
                (best, history.block) = (size + size / handicap, method);
            }
        }
        let won = history.symbols_from.is_some();
        history.symbols_from = self.learner.matcher().and_then(|matcher| {
            let size = matcher.encode(text, out).then(|| out.len() - start)?;
            let saved = best.checked_sub(size + size / 32)?;
            // Expect as much text to follow as has come.
            let from = matcher.table().size() * text.len() / (2 * saved + 1);
            Some(from.clamp(MIN_SEGMENT_BYTES.into(), u16::MAX.into()) as u16)
        });
        out.truncate(start);
        if won && history.symbols_from.is_none() {
            self.learner.sample_sooner();
        }
        history.table = self.learner.generation();
        Ok(())
    }
}

impl ColumnDecoder {
    /// Fills `out[..len]` with text, and may overwrite the [`SLACK`](super::SLACK) that follows.
    pub fn text(&mut self, source: &mut Source, out: &mut [u8], len: usize) -> Result<()> {
        if !matches!(source.0.first(), Some(&(SYMBOLS | TABLE_AND_SYMBOLS))) {
            return self.general.block(source, &mut out[..len]);
        }
        if source.byte()? == TABLE_AND_SYMBOLS {
            self.symbols.read_table(source)?;
        }
        self.symbols.expand(source, out, len)
    }
}
