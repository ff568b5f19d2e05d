//! Finds the timestamps and hexadecimal identifiers that a group of strings starts with.

use super::tokens::mode;
use crate::codec::column::strings::template::digits::read_number;
use crate::codec::column::strings::template::picture::{
    DIGIT, Digits, MAX_PICTURE_DIGITS, Picture,
};
use crate::codec::column::strings::template::slice;

/// The picture that nearly all strings start with, if it is a timestamp or an identifier.
pub(super) fn picture(data: &[u8], probes: &[u64]) -> Option<Picture> {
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

/// The runs of digits of fixed width that nearly all strings start with, and the separators between
/// them. `joins` is asked whether a separator may follow the pattern so far. Of `09:41:07 up` and
/// `23:05:59 down` this gives `99:99:99`, where each 9 stands for a [`DIGIT`].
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
        // A run that ends here for some strings but not for others has no fixed width.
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
        // Cut a timestamp between its date and its time, which gives the narrowest numbers.
        let time = pattern[..excess].iter().position(|byte| b"T ".contains(byte));
        pattern.truncate(time.unwrap_or(excess));
    }
    pattern.truncate(pattern.iter().rposition(|&byte| byte == DIGIT)? + 1);
    Picture::new(digits, &pattern)
}
