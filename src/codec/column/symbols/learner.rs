//! Samples a task's text and builds symbol tables from it.

use super::matcher::{BLOCK_BYTES, Matcher, SLOTS, slot};
use super::{ESCAPE, Table};
use crate::codec::bytes::OutBuf;
use crate::codec::column::dictionary::MIXER;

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
    /// The sample, two bytes each for its tokens and their successors, and the candidates with their index.
    pub const MEMORY: usize = 5 * SAMPLE_BYTES + MAX_CANDIDATES * (size_of::<Candidate>() + 8);

    /// Counts the tables made. Zero means that there is none.
    pub fn generation(&self) -> u16 {
        self.generation
    }

    pub fn matcher(&mut self) -> Option<&mut Matcher> {
        self.matcher.as_deref_mut()
    }

    /// Brings the next sample forward, since the table no longer suits some text.
    pub fn sample_sooner(&mut self) {
        self.wait /= 16;
    }

    /// Drops the sample, and starts another at once.
    pub fn restart(&mut self) {
        self.sample.clear();
        (self.wait, self.pause) = (0, 0);
    }

    /// Sees more of the task's text, which may bring a new table. Leaves `scratch` as it was.
    pub fn train(&mut self, text: &[u8], scratch: &mut OutBuf) {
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

    fn learn(&mut self, sample: &[u8], scratch: &mut OutBuf) {
        let matcher = self.matcher.get_or_insert_with(|| Box::new(Matcher::new()));
        let mut tokens = Vec::with_capacity(SAMPLE_BYTES);
        let old = (self.generation > 0)
            .then(|| (matcher.table().clone(), tally(matcher, sample, &mut tokens, scratch)));
        matcher.set_table(Table::default());
        // Each round can double a symbol's length. Early rounds need little text.
        for eighths in [1, 2, 4, 8, 8] {
            tally(matcher, &sample[..sample.len() * eighths / 8], &mut tokens, scratch);
            matcher.set_table(Candidates::new(matcher.table(), &tokens).best());
        }
        // Every segment would have to be sent the new table, so it must be a tenth better.
        match old {
            Some((table, size)) if 9 * size < 10 * tally(matcher, sample, &mut tokens, scratch) => {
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
const LITERAL: u16 = 256;
const TOKENS: usize = 2 * LITERAL as usize;

/// Encodes `sample`, lists its tokens, and gives the encoded size.
fn tally(
    matcher: &mut Matcher,
    sample: &[u8],
    tokens: &mut Vec<u16>,
    scratch: &mut OutBuf,
) -> usize {
    let start = scratch.len();
    matcher.literals.truncate(0);
    sample.chunks(BLOCK_BYTES).for_each(|block| matcher.tokenize(block, scratch));
    let mut literals = matcher.literals.bytes().iter();
    tokens.clear();
    tokens.extend(scratch.bytes()[start..].iter().map(|&code| {
        let literal = (code == ESCAPE).then(|| literals.next()).flatten();
        literal.map_or(code.into(), |&byte| LITERAL + u16::from(byte))
    }));
    scratch.truncate(start);
    tokens.len() + matcher.literals.len()
}

/// Strings that might become symbols, each once, with the bytes that it would cover.
struct Candidates {
    list: Vec<Candidate>,
    /// An open hash table of places in the list, plus one.
    places: Vec<u16>,
}

impl Candidates {
    /// The tokens of a sample, and the joined pairs of them that come at least three times.
    fn new(table: &Table, tokens: &[u16]) -> Self {
        let symbol = |token: usize| match token.checked_sub(LITERAL.into()) {
            Some(byte) => (byte as u64, 1),
            None => (table.words[token], table.lengths[token]),
        };
        let mut found =
            Self { list: Vec::with_capacity(MAX_CANDIDATES), places: vec![0; 2 * MAX_CANDIDATES] };
        let mut counts = [0u16; TOKENS];
        tokens.iter().for_each(|&token| counts[usize::from(token) % TOKENS] += 1);
        // A counting sort puts the successors of each token side by side.
        let (mut ends, mut start) = ([0; TOKENS], 0);
        for (token, &count) in counts.iter().enumerate().filter(|single| *single.1 > 0) {
            (ends[token], start) = (start, start + count);
            let (word, len) = symbol(token);
            // Single bytes get a bonus, since one with no code takes two bytes and slows the decoder.
            found.add(word, len, u32::from(count) * if len == 1 { 6 } else { u32::from(len) });
        }
        let mut successors = vec![0; tokens.len()];
        for (&token, &next) in tokens.iter().zip(tokens.iter().cycle().skip(1)) {
            let end = &mut ends[usize::from(token) % TOKENS];
            successors[usize::from(*end)] = next;
            *end += 1;
        }
        for (token, (&count, &end)) in counts.iter().zip(&ends).enumerate() {
            let (first, first_len) = symbol(token);
            if count < 3 || first_len == 8 {
                continue;
            }
            let (mut times, mut frequent, mut listed) = ([0u16; TOKENS], [0; TOKENS + 1], 0);
            for &next in &successors[usize::from(end - count)..end.into()] {
                let times = &mut times[usize::from(next) % TOKENS];
                (*times, frequent[listed]) = (*times + 1, next);
                listed += usize::from(*times == 3);
            }
            for next in frequent[..listed].iter().map(|&next| usize::from(next)) {
                let (second, second_len) = symbol(next);
                let len = (first_len + second_len).min(8);
                let gain = u32::from(times[next]) * u32::from(len);
                found.add(first | second << (8 * first_len), len, gain);
            }
        }
        found
    }

    fn add(&mut self, word: u64, len: u8, gain: u32) {
        let mut place = (word.wrapping_mul(MIXER) >> 48) as usize % (2 * MAX_CANDIDATES);
        while let Some(at) = self.places[place].checked_sub(1) {
            let held = &mut self.list[usize::from(at)];
            if (held.word, held.len) == (word, len) {
                held.gain += gain;
                return;
            }
            place = (place + 1) % (2 * MAX_CANDIDATES);
        }
        if self.list.len() < MAX_CANDIDATES {
            self.list.push(Candidate { word, len, gain });
            self.places[place] = self.list.len() as u16;
        }
    }

    /// The table of those that cover the most text.
    fn best(self) -> Table {
        let rank =
            |(at, each): (usize, &Candidate)| !each.gain << MAX_CANDIDATES.ilog2() | at as u32;
        let mut ranks: Vec<u32> = self.list.iter().enumerate().map(rank).collect();
        ranks.sort_unstable();
        let mut taken = [false; SLOTS];
        let mut best: Vec<&Candidate> = (ranks.iter())
            .map(|&rank| &self.list[rank as usize % MAX_CANDIDATES])
            .filter(|each| each.len < 3 || !std::mem::replace(&mut taken[slot(each.word)], true))
            .take(ESCAPE.into())
            .collect();
        best.sort_by_key(|each| each.len);
        let mut table = Table::default();
        best.iter().for_each(|each| table.push(each.word, each.len));
        table
    }
}
