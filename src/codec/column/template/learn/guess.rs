//! Guesses what comes next in a group of strings: a picture, a number, text up to a delimiter, or
//! one of a few literals. A wrong guess costs only bytes.

use crate::codec::bytes::{load_word, low_bytes};
use crate::codec::column::template::digits::read_number;
use crate::codec::column::template::field::{MAX_KNOWN, Numbers, find_value, fingerprint};
use crate::codec::column::template::picture::{DIGIT, Digits, MAX_PICTURE_DIGITS, Picture};
use crate::codec::column::template::{MAX_LITERAL, advanced, slice};
use crate::codec::column::{span, span_len, span_start};

/// The most strings of a group that the costlier guesses look at.
const PROBES: usize = 48;
/// The most bytes of a string that are searched for a delimiter.
const HORIZON: usize = 512;
/// The bytes from a delimiter on that must recur for it to count as the start of a literal.
const CONTEXT: usize = 6;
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

/// `leftover` says that literals have just been tried.
pub(super) fn field(data: &[u8], cursors: &[u64], support: usize, leftover: bool) -> Guess {
    let probes = &probes(cursors);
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
    if let Some((numbers, delimiter)) = number(data, probes) {
        return value(numbers, delimiter);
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

fn probes(cursors: &[u64]) -> Vec<u64> {
    let count = cursors.len().min(PROBES);
    (0..count).map(|probe| cursors[probe * cursors.len() / count]).collect()
}

/// Whether `part` is at least nine tenths of `whole`.
fn is_most(part: usize, whole: usize) -> bool {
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

/// The next token of `model`, if it could be part of a literal of `cursors`. Numbers tend to change
/// later even when a sample agrees on them, so only a zero can be, or a version such as `HTTP/1.1`.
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

/// The distinct values with their counts, most frequent first.
fn tally(data: &[u8], values: impl Iterator<Item = u64>) -> Vec<(u64, usize)> {
    let mut keyed: Vec<_> = values.map(|value| (fingerprint(data, value), value)).collect();
    keyed.sort_unstable_by_key(|each| each.0);
    let runs = keyed.chunk_by(|left, right| left.0 == right.0);
    let mut counts: Vec<_> = runs.map(|run| (run[0].1, run.len())).collect();
    counts.sort_by_key(|each| std::cmp::Reverse(each.1));
    counts
}

/// The most frequent key, and its count.
fn mode<Key: Ord + Copy>(keys: impl Iterator<Item = Key>) -> Option<(Key, usize)> {
    let mut keys: Vec<_> = keys.collect();
    keys.sort_unstable();
    keys.chunk_by(Key::eq).map(|run| (run[0], run.len())).max_by_key(|run| run.1)
}

/// The values that are frequent enough to be listed in the template.
fn known_values(data: &[u8], values: impl Iterator<Item = u64>) -> Vec<u64> {
    let counts = tally(data, values);
    let sum = |counts: &[(u64, usize)]| counts.iter().map(|each| each.1).sum::<usize>();
    let (total, singles) = (sum(&counts), counts.iter().filter(|each| each.1 == 1).count());
    // Few values seen once means few that are unseen (Good-Turing), so the list can be whole.
    let least = match singles {
        _ if 32 * singles <= total => 1,
        _ if 4 * singles <= total => 2,
        _ => 3,
    };
    let frequent = counts.into_iter().filter(|each| each.1 >= least);
    let short = frequent.filter(|each| span_len(each.0) <= MAX_LITERAL as u64);
    let mut known: Vec<_> = short.take(MAX_KNOWN).collect();
    if least > 1 {
        // Classes take a bit more from each power of two on, which a few rare values do not repay.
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
        // A phrase runs up to a digit, for two words, or over the marks that follow a key.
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
    // In a version or an address, points part whole numbers.
    let dotted = 2 * followers(true).iter().filter(|&&byte| byte == b'.').count() > probes.len();
    let followers = followers(!dotted);
    let (delimiter, most) = mode(followers.iter().copied())?;
    let (_, next) = mode(followers.iter().filter(|&&byte| byte != delimiter)).unwrap_or((&0, 0));
    (2 * followers.len() > probes.len() && is_most(most + next, followers.len()))
        .then_some((if dotted { Numbers::Integers } else { Numbers::Decimals }, delimiter))
}

/// The picture that nearly all strings start with, if it is a timestamp or an identifier.
fn picture(data: &[u8], probes: &[u64]) -> Option<Picture> {
    let hex = |digits: Digits, letters: std::ops::RangeInclusive<u8>| {
        let is_digit = |byte: u8| byte.is_ascii_digit() || letters.contains(&byte);
        let pattern = pattern(data, probes, is_digit, |_, byte| matches!(byte, b'-' | b':'));
        let bytes = || probes.iter().flat_map(|&at| slice(data, at).iter().take(pattern.len()));
        let (count, lettered) =
            (bytes().count(), bytes().filter(|at| letters.contains(at)).count());
        // Words that happen to be in hexadecimal have more letters, and numbers have none.
        let mixed = 16 * lettered >= count && 4 * lettered <= 3 * count;
        (pattern.len() >= 4 && mixed).then(|| first_picture(digits, pattern))?
    };
    let decimal = || {
        let joins = |before: &[u8], byte| match byte {
            b'-' | b':' | b'/' | b'T' | b'_' => true,
            b' ' => before.contains(&b'-') | before.contains(&b'/') && !before.contains(&b':'),
            b'.' | b',' => before.ends_with(&[b':', DIGIT, DIGIT]),
            _ => false,
        };
        let pattern = pattern(data, probes, |byte| byte.is_ascii_digit(), joins);
        let is_number = |&cursor: &u64| {
            read_number(data, cursor, false).is_some_and(|number| number.len >= pattern.len())
        };
        (pattern.len() >= 2 && !probes.iter().all(is_number))
            .then(|| first_picture(Digits::Decimal, pattern))?
    };
    hex(Digits::LowerHex, b'a'..=b'f')
        .or_else(|| hex(Digits::UpperHex, b'A'..=b'F'))
        .or_else(decimal)
}

/// The runs of digits of fixed width that nearly all strings start with, and the bytes between them,
/// for as long as `joins` accepts each such byte after the pattern before it.
fn pattern(
    data: &[u8],
    probes: &[u64],
    is_digit: impl Fn(u8) -> bool,
    joins: impl Fn(&[u8], u8) -> bool,
) -> Vec<u8> {
    let (mut pattern, mut whole_runs) = (Vec::new(), 0);
    while pattern.len() <= 64 {
        let bytes = || probes.iter().map(|&cursor| slice(data, cursor).get(pattern.len()).copied());
        let digits = bytes().filter(|byte| byte.is_some_and(&is_digit)).count();
        if 20 * digits >= 19 * probes.len() {
            pattern.push(DIGIT);
            continue;
        }
        if 20 * digits > probes.len() || pattern.last() != Some(&DIGIT) {
            pattern.truncate(whole_runs);
            break;
        }
        whole_runs = pattern.len();
        match mode(bytes()) {
            Some((Some(byte), count))
                if 20 * count >= 19 * probes.len() && joins(&pattern, byte) =>
            {
                pattern.push(byte);
            }
            _ => break,
        }
    }
    pattern
}

/// As much of a pattern as one picture holds. The next node takes what is left.
fn first_picture(digits: Digits, mut pattern: Vec<u8>) -> Option<Picture> {
    let places = pattern.iter().enumerate().filter(|each| *each.1 == DIGIT).map(|each| each.0);
    if let Some(excess) = places.clone().nth(MAX_PICTURE_DIGITS) {
        // The date and the time of day each make a narrower number than any other cut would.
        let time = pattern[..excess].iter().position(|byte| b"T ".contains(byte));
        pattern.truncate(time.unwrap_or(excess));
    }
    pattern.truncate(pattern.iter().rposition(|&byte| byte == DIGIT)? + 1);
    Picture::new(digits, &pattern)
}

#[derive(Clone, Copy)]
struct Delimiter {
    byte: u8,
    /// Whether the strings go on alike after it, whatever text came before.
    ends_column: bool,
}

/// The nearest mark that is likely to end a field.
fn delimiter(data: &[u8], probes: &[u64]) -> Option<Delimiter> {
    // For each string and ASCII byte: where it first is, and how often it comes.
    let mut firsts = vec![[0u16; 128]; probes.len()];
    let mut counts = vec![[0u16; 128]; probes.len()];
    for ((&cursor, firsts), counts) in probes.iter().zip(&mut firsts).zip(&mut counts) {
        let bytes = slice(data, cursor);
        let bytes = &bytes[..bytes.len().min(HORIZON)];
        firsts.fill(bytes.len() as u16);
        for (at, &byte) in bytes.iter().enumerate().rev().filter(|each| each.1.is_ascii()) {
            firsts[usize::from(byte)] = at as u16;
            counts[usize::from(byte)] += 1;
        }
    }
    let holders = |byte: u8| counts.iter().filter(|counts| counts[usize::from(byte)] > 0).count();
    let marks = (0..128u8).filter(|byte| !byte.is_ascii_alphanumeric());
    let mut marks: Vec<_> = marks.filter(|&byte| 4 * holders(byte) >= probes.len()).collect();
    marks.sort_by_cached_key(|&byte| {
        firsts.iter().map(|firsts| usize::from(firsts[usize::from(byte)])).sum::<usize>()
    });
    marks.into_iter().find_map(|byte| {
        let (index, everywhere) = (usize::from(byte), is_most(holders(byte), probes.len()));
        let found = probes.iter().zip(&firsts).zip(&counts).filter(|each| each.1[index] > 0);
        let found = found.map(|((&cursor, firsts), _)| (cursor, u64::from(firsts[index])));
        let after: Vec<_> = found.clone().map(|(cursor, len)| advanced(cursor, len)).collect();

        let times = mode(counts.iter().map(|counts| counts[index]))?;
        let tabular = everywhere && 20 * times.1 >= 19 * probes.len();
        let mut contexts: Vec<_> = after.iter().map(|&cursor| context(data, cursor)).collect();
        contexts.sort_unstable();
        let runs = || contexts.chunk_by(u64::eq).map(<[_]>::len);
        let recurring: usize = runs().filter(|&run| run >= 3.max(after.len() / 12)).sum();
        let before_literal = 5 * recurring >= 4 * after.len();
        let before_number = || {
            let digit =
                |&&cursor: &&u64| slice(data, cursor).get(1).is_some_and(u8::is_ascii_digit);
            everywhere && is_most(after.iter().filter(digit).count(), after.len())
        };
        let after_category = || {
            let values = tally(data, found.map(|(cursor, len)| span(span_start(cursor), len)));
            let repeated = values.iter().filter(|each| each.1 > 1 && span_len(each.0) > 1);
            let repeated: usize = repeated.map(|each| each.1).sum();
            // The first words of any prose repeat a little.
            everywhere && repeated >= probes.len() * if byte == b' ' { 8 } else { 3 } / 10
        };
        let keys = after.iter().filter(|&&cursor| ends_key(slice(data, cursor))).count();
        let alike = everywhere && runs().any(|run| is_most(run, after.len()));
        let ends_column = (tabular || alike) && 2 * keys < after.len();
        (tabular || before_literal || before_number() || after_category())
            .then_some(Delimiter { byte, ends_column })
    })
}

/// The next few bytes, up to a digit.
fn context(data: &[u8], cursor: u64) -> u64 {
    let bytes = slice(data, cursor).iter().take(CONTEXT);
    let len = bytes.take_while(|byte| !byte.is_ascii_digit()).count();
    load_word(data, span_start(cursor) as usize) & low_bytes(len)
}
