//! Finds the byte that ends the text field which a group of strings starts with.

use super::tokens::{ends_key, is_most, mode, tally};
use crate::codec::bytes::{load_word, low_bytes};
use crate::codec::column::strings::template::{advanced, slice};
use crate::codec::column::{span, span_len, span_start};

/// The most bytes of a string that are searched for a delimiter.
const HORIZON: usize = 512;
/// The bytes from a delimiter on that must recur for it to count as the start of a literal.
const CONTEXT: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Delimiter {
    pub byte: u8,
    /// Whether the strings go on alike after it, whatever text came before. Edges for that text
    /// would then only repeat the same nodes on each branch.
    pub ends_column: bool,
}

/// The nearest mark that is likely to end a field. Any one of four signs will do:
///
/// - *Tabular*: every string has it equally often, like the commas of CSV.
/// - *Before a literal*: the same few bytes follow it, like the quote in `Ann", "age`.
/// - *Before a number*: a digit follows it, like the colon in `host:8080`.
/// - *After a category*: the text before it repeats, like `INFO` before a space.
pub(super) fn delimiter(data: &[u8], probes: &[u64]) -> Option<Delimiter> {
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
            // The first words of any prose repeat a little, so a space needs more evidence.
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
