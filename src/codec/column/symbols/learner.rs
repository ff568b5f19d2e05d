//! Samples a task's text and builds symbol tables from it.

use super::matcher::{BLOCK_BYTES, Matcher, SLOTS, slot};
use super::{ESCAPE, Table};
use crate::codec::bytes::Sink;

const SAMPLE_BYTES: usize = 24 << 10;
/// The text that one sample is drawn from. A task with less would not repay a table.
const STRETCH_BYTES: usize = 4 * SAMPLE_BYTES;
/// The most text between two samples.
const LONGEST_PAUSE: usize = 64 << 20;
/// The most candidates that a round weighs.
const MAX_CANDIDATES: usize = 4096;

/// Holds the task's current table, and replaces it when the text has changed enough.
#[derive(Default)]
pub(in crate::codec::column) struct Learner {
    sample: Vec<u8>,
    /// Bytes of text to let pass before sampling again.
    wait: usize,
    pause: usize,
    matcher: Option<Box<Matcher>>,
    generation: u16,
}

struct Candidate {
    word: u64,
    len: u8,
    gain: u32,
}

impl Learner {
    /// The sample, its pairs of tokens and the candidates.
    pub const MEMORY: usize = 5 * SAMPLE_BYTES + MAX_CANDIDATES * size_of::<Candidate>();

    /// Counts the tables made. Zero means that there is none.
    pub fn generation(&self) -> u16 {
        self.generation
    }

    pub fn matcher(&mut self) -> Option<&mut Matcher> {
        self.matcher.as_deref_mut()
    }

    /// Brings the next sample forward, since the table no longer suits some text.
    pub fn hurry(&mut self) {
        self.wait /= 16;
    }

    /// Sees more of the task's text, which may bring a new table. Uses the room of `scratch`.
    pub fn study(&mut self, text: &[u8], scratch: &mut Sink) {
        if self.wait > 0 || self.generation == u16::MAX {
            self.wait = self.wait.saturating_sub(text.len());
            return;
        }
        self.sample.reserve_exact(SAMPLE_BYTES - self.sample.len());
        for part in text.chunks(2048) {
            let size = part.len() * SAMPLE_BYTES / STRETCH_BYTES + 1;
            self.sample.extend_from_slice(&part[..size.min(SAMPLE_BYTES - self.sample.len())]);
        }
        if self.sample.len() == SAMPLE_BYTES {
            let sample = std::mem::take(&mut self.sample);
            if !looks_random(&sample) {
                self.learn(&sample, scratch);
            }
            self.pause = (self.pause.max(4 * STRETCH_BYTES) * 16).min(LONGEST_PAUSE);
            self.wait = self.pause;
        }
    }

    fn learn(&mut self, sample: &[u8], scratch: &mut Sink) {
        let matcher = self.matcher.get_or_insert_with(|| Box::new(Matcher::new()));
        let mut pairs = Vec::with_capacity(SAMPLE_BYTES);
        let old = (self.generation > 0)
            .then(|| (matcher.table().clone(), tally(matcher, sample, &mut pairs, scratch)));
        matcher.set_table(Table::default());
        // Each round can double a symbol's length. Early rounds need little text.
        for eighths in [1, 2, 4, 8, 8] {
            tally(matcher, &sample[..sample.len() * eighths / 8], &mut pairs, scratch);
            matcher.set_table(next_table(matcher.table(), &mut pairs));
        }
        // Every segment must hold a new table again, so a small gain is a loss.
        match old {
            Some((table, size)) if 9 * size < 10 * tally(matcher, sample, &mut pairs, scratch) => {
                matcher.set_table(table);
            }
            _ => self.generation += 1,
        }
    }
}

/// Whether bytes are spread so evenly that no table could shorten them.
fn looks_random(sample: &[u8]) -> bool {
    let mut counts = [0usize; 256];
    sample.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    // The chance that two bytes are equal is the sum of squared shares.
    counts.iter().map(|count| count * count).sum::<usize>() * 128 < sample.len() * sample.len()
}

/// A token is a code, or this plus an escaped byte.
const LITERAL: u32 = 256;

/// Encodes `sample`, lists each token with its successor in `pairs`, and gives the encoded size.
fn tally(matcher: &mut Matcher, sample: &[u8], pairs: &mut Vec<u32>, scratch: &mut Sink) -> usize {
    let start = scratch.len();
    matcher.literals.truncate(0);
    sample.chunks(BLOCK_BYTES).for_each(|block| matcher.tokenize(block, scratch));
    let mut literals = matcher.literals.bytes().iter();
    let mut pair = 0;
    pairs.clear();
    pairs.extend(scratch.bytes()[start..].iter().map(|&code| {
        let literal = (code == ESCAPE).then(|| literals.next()).flatten();
        pair = pair << 16 | literal.map_or(code.into(), |&byte| LITERAL + u32::from(byte));
        pair
    }));
    scratch.truncate(start);
    pairs.len() + matcher.literals.len()
}

/// The table of the tokens, and joined pairs of them, that cover the most text.
fn next_table(table: &Table, pairs: &mut [u32]) -> Table {
    let symbol = |token: u32| match token.checked_sub(LITERAL) {
        Some(byte) => (u64::from(byte), 1),
        None => (table.words[token as usize], table.lengths[token as usize]),
    };
    let mut counts = [0; 2 * LITERAL as usize];
    pairs.iter().for_each(|pair| counts[*pair as u16 as usize] += 1);
    let singles = (0..).zip(counts).filter(|single| single.1 > 0).map(|(token, count)| {
        let (word, len) = symbol(token);
        // A byte with no code costs two, and slows the decoder.
        Candidate { word, len, gain: count * if len == 1 { 6 } else { u32::from(len) } }
    });
    // The first token has no predecessor.
    let pairs = &mut pairs[1..];
    pairs.sort_unstable();
    let joined = pairs.chunk_by(u32::eq).filter(|run| run.len() > 2).filter_map(|run| {
        let ((first, first_len), (second, second_len)) =
            (symbol(run[0] >> 16), symbol(run[0] & 0xffff));
        let len = (first_len < 8).then(|| (first_len + second_len).min(8))?;
        let gain = run.len() as u32 * u32::from(len);
        Some(Candidate { word: first | second << (8 * first_len), len, gain })
    });
    let mut candidates = Vec::with_capacity(MAX_CANDIDATES);
    candidates.extend(singles.chain(joined).take(MAX_CANDIDATES));
    candidates.sort_unstable_by_key(|candidate| (candidate.len, candidate.word));
    candidates.dedup_by(|later, kept| {
        let same = (later.len, later.word) == (kept.len, kept.word);
        kept.gain += if same { later.gain } else { 0 };
        same
    });
    candidates.sort_unstable_by_key(|candidate| (!candidate.gain, candidate.len, candidate.word));
    let mut taken = [false; SLOTS];
    candidates.retain(|candidate| {
        candidate.len < 3 || !std::mem::replace(&mut taken[slot(candidate.word)], true)
    });
    candidates.truncate(ESCAPE.into());
    candidates.sort_unstable_by_key(|candidate| (candidate.len, candidate.word));
    let mut next = Table::default();
    candidates.iter().for_each(|candidate| next.push(candidate.word, candidate.len));
    next
}
