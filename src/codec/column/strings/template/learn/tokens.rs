//! Cuts a sample's strings into tokens, and counts them.
//!
//! A *word* is a run of letters, and a *mark* is any one byte that is neither a letter nor a digit.

use crate::codec::column::strings::template::field::fingerprint;
use crate::codec::column::strings::template::{MAX_LITERAL, slice};
use crate::codec::column::{span, span_start};

/// Whether `part` is at least nine tenths of `whole`.
pub(super) fn is_most(part: usize, whole: usize) -> bool {
    10 * part >= 9 * whole
}

/// Letters, in ASCII or in any other script.
pub(super) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || !byte.is_ascii()
}

/// Whether `marks`, after a word, make it the key of a JSON object or of a `key=value` pair.
pub(super) fn ends_key(marks: &[u8]) -> bool {
    marks.starts_with(b"\":") || marks.starts_with(b"=")
}

/// The next token: a word, or one other byte. It is empty at a digit, and at the string's end.
pub(super) fn word_or_mark(data: &[u8], cursor: u64) -> u64 {
    let bytes = slice(data, cursor);
    let len = match bytes.first() {
        None | Some(b'0'..=b'9') => 0,
        _ => bytes.iter().take(MAX_LITERAL).take_while(|&&byte| is_word(byte)).count().max(1),
    };
    span(span_start(cursor), len as u64)
}

/// Whether `byte` separates the cells of CSV or of a like format.
pub(super) fn is_separator(byte: u8) -> bool {
    matches!(byte, b',' | b'\t' | b'|')
}

/// The separator that follows, if only letters and digits come before it.
pub(super) fn cell_end(data: &[u8], cursor: u64) -> Option<u8> {
    let bytes = slice(data, cursor);
    let len = bytes.iter().take(MAX_LITERAL).position(|byte| !byte.is_ascii_alphanumeric())?;
    (len > 0 && is_separator(bytes[len])).then_some(bytes[len])
}

/// The distinct values with their counts, most frequent first.
pub(super) fn tally(data: &[u8], values: impl Iterator<Item = u64>) -> Vec<(u64, usize)> {
    let mut keyed: Vec<_> = values.map(|value| (fingerprint(data, value), value)).collect();
    keyed.sort_unstable_by_key(|each| each.0);
    let runs = keyed.chunk_by(|left, right| left.0 == right.0);
    let mut counts: Vec<_> = runs.map(|run| (run[0].1, run.len())).collect();
    counts.sort_by_key(|each| std::cmp::Reverse(each.1));
    counts
}

/// The most frequent key, and its count.
pub(super) fn mode<Key: Ord + Copy>(keys: impl Iterator<Item = Key>) -> Option<(Key, usize)> {
    let mut keys: Vec<_> = keys.collect();
    keys.sort_unstable();
    keys.chunk_by(Key::eq).map(|run| (run[0], run.len())).max_by_key(|run| run.1)
}
