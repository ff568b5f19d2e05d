//! Guesses what comes next in a group of strings: a picture, a number, text up to a delimiter, or
//! one of a few literals. A wrong guess costs only bytes.

use super::delimiter::delimiter;
use super::pictures::picture;
use super::tokens::{cell_end, ends_key, is_most, is_word, mode, tally, word_or_mark};
use crate::codec::column::strings::template::digits::read_number;
use crate::codec::column::strings::template::field::{MAX_KNOWN, Numbers, find_value};
use crate::codec::column::strings::template::picture::Picture;
use crate::codec::column::strings::template::{MAX_LITERAL, advanced, slice};
use crate::codec::column::{span, span_len, span_start};

/// The most strings of a group that the costlier guesses look at.
const PROBES: usize = 48;
/// JSON strings of at most this mean length are taken whole.
const SHORT_VALUE: u64 = 16;
/// The delimiter of text that runs to the end of its string. UTF-8 never has it.
const NO_DELIMITER: u8 = 0xff;

pub(super) enum Guess {
    /// No field: the strings go on with one of a few literals.
    Literals,
    Picture(Picture),
    /// `known` names the frequent values in the sample.
    Value {
        numbers: Numbers,
        delimiter: u8,
        known: Vec<u64>,
    },
}

/// What a group's strings have just passed.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum After {
    #[default]
    Literal,
    /// A JSON key, and the quote that opens its value.
    OpeningQuote,
    /// Nothing: they matched none of a node's literals, so trying literals again is no use.
    NoLiteral,
}

impl After {
    pub fn literal(literal: &[u8]) -> Self {
        let quoted = literal.ends_with(b"\":\"") || literal.ends_with(b"\": \"");
        if quoted { Self::OpeningQuote } else { Self::Literal }
    }
}

/// `support` is the fewest strings that get an edge.
pub(super) fn field(data: &[u8], cursors: &[u64], support: usize, after: After) -> Guess {
    let (probes, leftover) = (&probes(cursors), after == After::NoLiteral);
    if let Some(picture) = picture(data, probes) {
        return Guess::Picture(picture);
    }
    let value = |numbers, delimiter| {
        let is_text = |&&cursor: &&u64| {
            numbers == Numbers::None
                || read_number(data, cursor, numbers == Numbers::Decimals).is_none()
        };
        let values = cursors.iter().filter(is_text).map(|&at| find_value(data, at, delimiter));
        Guess::Value { numbers, delimiter, known: known_values(data, values) }
    };
    let number = number(data, probes);
    // Edges for the short values of a sample would lose every string that has another.
    if after == After::OpeningQuote && number.is_none_or(|(_, delimiter)| delimiter != b'"') {
        let lengths = probes.iter().map(|&cursor| span_len(find_value(data, cursor, b'"')));
        if lengths.sum::<u64>() <= SHORT_VALUE * probes.len() as u64 {
            return value(Numbers::None, b'"');
        }
    }
    if let Some((numbers, delimiter)) = number {
        return value(numbers, delimiter);
    }
    // A cell is a field even if the whole sample agrees on it, since the table may be sorted by it.
    if let Some((Some(separator), count)) = mode(probes.iter().map(|&at| cell_end(data, at)))
        && is_most(count, probes.len())
    {
        return value(Numbers::None, separator);
    }
    let tokens = tally(data, probes.iter().map(|&cursor| word_or_mark(data, cursor)));
    let tokens: Vec<_> = tokens.into_iter().filter(|token| span_len(token.0) > 0).collect();
    if !leftover && tokens.first().is_some_and(|token| is_most(token.1, probes.len())) {
        return Guess::Literals;
    }
    let delimiter = delimiter(data, probes);
    let ends_column = delimiter.is_some_and(|delimiter| delimiter.ends_column);
    if !leftover && !ends_column && starts_phrases(data, cursors, support) {
        return Guess::Literals;
    }
    value(Numbers::None, delimiter.map_or(NO_DELIMITER, |delimiter| delimiter.byte))
}

/// Some of `cursors`, evenly spaced.
fn probes(cursors: &[u64]) -> Vec<u64> {
    let count = cursors.len().min(PROBES);
    (0..count).map(|probe| cursors[probe * cursors.len() / count]).collect()
}

/// The next token of the string `model`, if it may lengthen the literal that all `cursors` have passed.
/// A number tends to change later even if a whole sample agrees on it, as a year does. So the only
/// numbers allowed are a zero, and one in a name or version, as in `utf8` and `HTTP/1.1`.
pub(super) fn constant_token(data: &[u8], model: u64, cursors: &[u64]) -> Option<u64> {
    let token = word_or_mark(data, model);
    if span_len(token) > 0 {
        return Some(token);
    }
    let number = read_number(data, model, true).filter(|number| number.len <= 3)?;
    let before = data[(span_start(model) as usize).saturating_sub(1)];
    let lasting = number.value == 0 || is_word(before) || before == b'/' && number.places > 0;
    let same = |&cursor: &u64| read_number(data, cursor, true) == Some(number);
    (lasting && cursors.len() >= 32 && cursors.iter().all(same))
        .then(|| span(span_start(model), number.len as u64))
        .filter(|_| picture(data, &probes(cursors)).is_none())
}

/// The values that are frequent enough to be listed in the template.
fn known_values(data: &[u8], values: impl Iterator<Item = u64>) -> Vec<u64> {
    let counts = tally(data, values);
    let sum = |counts: &[(u64, usize)]| counts.iter().map(|each| each.1).sum::<usize>();
    let (total, singles) = (sum(&counts), counts.iter().filter(|each| each.1 == 1).count());
    // If few values were seen only once, few are yet unseen (Good-Turing), so list even the rare ones.
    let least = match singles {
        _ if 32 * singles <= total => 1,
        _ if 4 * singles <= total => 2,
        _ => 3,
    };
    let frequent = counts.into_iter().filter(|each| each.1 >= least);
    let short = frequent.filter(|each| span_len(each.0) <= MAX_LITERAL as u64);
    let mut known: Vec<_> = short.take(MAX_KNOWN).collect();
    if least > 1 {
        // Each doubling of the list adds a bit to every class. Drop the values past the last power
        // of two if they are too rare to repay that.
        let fewer = (known.len() + 1).next_power_of_two() / 2 - usize::from(!known.is_empty());
        if 16 * sum(&known[fewer..]) < total {
            known.truncate(fewer);
        }
    }
    let pays = 5 * sum(&known) >= total && known.iter().any(|each| span_len(each.0) > 0);
    known.into_iter().filter(|_| pays).map(|each| each.0).collect()
}

/// Whether many strings start with one of some phrases, as the messages of a log do.
fn starts_phrases(data: &[u8], cursors: &[u64], support: usize) -> bool {
    let phrase = |&cursor: &u64| {
        // A phrase is a token and the next four bytes, or only the next one if the token is a key.
        // It stops at a digit.
        let first = word_or_mark(data, cursor);
        let after = slice(data, advanced(cursor, span_len(first)));
        let more = if ends_key(after) { 1 } else { 4 };
        let more = after.iter().take(more).take_while(|byte| !byte.is_ascii_digit()).count();
        first + if span_len(first) > 0 { more as u64 } else { 0 }
    };
    let phrases = tally(data, cursors.iter().map(phrase));
    let shared = phrases.iter().filter(|each| each.1 >= support && span_len(each.0) > 0);
    5 * shared.map(|each| each.1).sum::<usize>() >= 2 * cursors.len()
}

/// The kind of number that most strings start with, and the byte that most often follows it.
fn number(data: &[u8], probes: &[u64]) -> Option<(Numbers, u8)> {
    let followers = |fractions| -> Vec<_> {
        let follower = |&cursor: &u64| {
            let number = read_number(data, cursor, fractions)?;
            Some(slice(data, cursor).get(number.len).copied().unwrap_or(NO_DELIMITER))
        };
        probes.iter().filter_map(follower).collect()
    };
    // In `1.2.3` or `10.0.0.1`, a point separates integers.
    let dotted = 2 * followers(true).iter().filter(|&&byte| byte == b'.').count() > probes.len();
    let followers = followers(!dotted);
    let (delimiter, most) = mode(followers.iter().copied())?;
    let (_, next) = mode(followers.iter().filter(|&&byte| byte != delimiter)).unwrap_or((&0, 0));
    (2 * followers.len() > probes.len() && is_most(most + next, followers.len()))
        .then_some((if dotted { Numbers::Integers } else { Numbers::Decimals }, delimiter))
}
