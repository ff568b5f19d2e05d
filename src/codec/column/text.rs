//! The joined bytes of a column of strings: through the task's FSST symbol table, in a packed
//! alphabet, or as a block of a general compressor.

use super::alphabet::{self, Alphabet};
use super::noise::is_noise;
use super::symbols::{Learner, Matcher};
use super::{ColumnDecoder, LANE_MEMORY, SegmentState};
use crate::codec::backoff::Backoff;
use crate::codec::bytes::{OutBuf, Source};
use crate::codec::general::{Compressor, Method};
use crate::error::Result;

/// The first byte of text in symbols. A lower one is the [`Method`] of a compressed block.
const SYMBOLS: u8 = 4;
/// The same, when the table comes first.
const TABLE_AND_SYMBOLS: u8 = 5;
/// The first byte of text in a packed alphabet.
const ALPHABET: u8 = 6;
/// Shorter text is stored as it is.
const MIN_BYTES: usize = 48;
/// The least text in a segment that could repay a symbol table.
const MIN_SEGMENT_BYTES: u16 = 2000;

/// What an encoder has learned about one column's text. Text that looks random has a choice of its
/// own, since one column may hold logs and JPEG files in turn.
#[derive(Default)]
pub(super) struct TextHistory {
    ordinary: Choice,
    noise: Choice,
}

#[derive(Default)]
struct Choice {
    block: Method,
    /// Set if packing beats `block`.
    alphabet: Option<Alphabet>,
    /// If symbols beat both: the text that a segment must have before it is sent the table.
    symbols_from: Option<u16>,
    /// The generation of the table that `symbols_from` speaks of.
    table: u16,
    backoff: Backoff,
}

#[derive(Default)]
pub(super) struct TextEncoder {
    /// Whether the caller puts the output through zstd. Blocks are then stored as they are. Only a
    /// trial compresses one, to see what zstd will make of it.
    pub then_zstd: bool,
    general: Compressor,
    learner: Learner,
    values: Vec<u64>,
    pub table_bytes: usize,
}

impl TextEncoder {
    pub const MEMORY: usize = Learner::MEMORY + Matcher::MEMORY + LANE_MEMORY;

    pub fn new(then_zstd: bool) -> Self {
        Self { then_zstd, general: Compressor::new(1), ..Self::default() }
    }

    /// Starts on a new symbol table at once, for a caller who knows that the text has changed.
    pub fn restart_learning(&mut self) {
        self.learner.restart();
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
        // Digits and one-letter flags pack well, and would only take symbols from other columns.
        let narrow = history.alphabet.is_some_and(|alphabet| alphabet.radix() <= 16);
        if !noise
            && !narrow
            && let Some(segment) = &mut segment
        {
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
        // The segment, unless it already holds the current table.
        let lacking = segment.as_deref_mut().filter(|segment| segment.table != generation);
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
        if out.len() == start
            && !stored
            && self.pack(text, &mut history.alphabet, out)
            && let Some(segment) = &mut segment
        {
            segment.needs_v2 = true;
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
            if let Some(segment) = segment.filter(|_| method == Method::Lz4) {
                segment.note_lz4(text.len(), out.len() - start);
            }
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

    /// Appends `text` in `alphabet`, which is widened if need be, and says whether that is shorter.
    fn pack(&mut self, text: &[u8], alphabet: &mut Option<Alphabet>, out: &mut OutBuf) -> bool {
        let start = out.len();
        while let Some(narrow) = alphabet.filter(|each| each.packed_size(text.len()) < text.len()) {
            out.byte(ALPHABET);
            if narrow.pack(text, &mut self.values, out) {
                return true;
            }
            out.truncate(start);
            *alphabet = narrow.including(text);
        }
        false
    }

    /// Finds the best block method for `text`, and whether an alphabet or symbols beat it.
    fn compare(&mut self, text: &[u8], history: &mut Choice, out: &mut OutBuf) -> Result<()> {
        let (start, mut best) = (out.len(), text.len());
        history.block = Method::Stored;
        // Each method has a handicap for its time: its size counts a quarter or a sixteenth more.
        let methods: &[_] = match self.then_zstd {
            // This trial flatters zstd: it does worse among other columns, and would shorten codes too.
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
        // The entropy coder of zstd does as well as packing.
        let alphabet = (!self.then_zstd).then(|| Alphabet::default().including(text)).flatten();
        history.alphabet = alphabet.filter(|alphabet| {
            let size = alphabet.packed_size(text.len());
            let wins = size + size / 16 < best;
            best = best.min(size + size / 16);
            wins
        });
        let won = history.symbols_from.is_some();
        history.symbols_from = self.learner.matcher().and_then(|matcher| {
            let size = matcher.encode(text, out).then(|| out.len() - start)?;
            let saved = best.checked_sub(size + size / 32)?;
            // Send the table when a segment has half the text that would repay it, guessing that as
            // much again will follow.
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
    pub(super) fn text(&mut self, source: &mut Source, out: &mut [u8], len: usize) -> Result<()> {
        if !matches!(source.0.first(), Some(&(SYMBOLS | TABLE_AND_SYMBOLS | ALPHABET))) {
            return self.general.block(source, &mut out[..len]);
        }
        match source.byte()? {
            ALPHABET => return alphabet::unpack(source, out, len, &mut self.side),
            TABLE_AND_SYMBOLS => self.symbols.read_table(source)?,
            _ => {}
        }
        self.symbols.expand(source, out, len)
    }
}
