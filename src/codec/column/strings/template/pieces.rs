//! A template has no loops, so strings with many lines, or with arrays of JSON objects, are first cut
//! into pieces. Each piece then passes through the template as a string of its own.

use super::field::find_values;
use super::{advanced, slice};
use crate::codec::column::strings::Strings;
use crate::codec::column::{MAX_ITEMS, span, span_len, span_start};

/// Shorter strings are not cut.
const LEAST_MEAN_LENGTH: usize = 200;

/// Where strings are cut.
#[derive(Clone, Copy)]
pub(super) enum Cut {
    AfterNewline,
    BeforeBrace,
}

impl Cut {
    /// The cut that suits `strings`, if any does.
    pub fn guess(strings: Strings) -> Option<Self> {
        let probes = strings.spans.iter().take(32).map(|&string| slice(strings.data, string));
        let probes = probes.map(|bytes| &bytes[..bytes.len().min(4096)]);
        let is_frequent = |needle: &[u8]| {
            let found =
                |bytes: &[u8]| bytes.windows(needle.len()).filter(|at| *at == needle).count();
            probes.clone().map(found).sum::<usize>() >= probes.len()
        };
        if strings.total < LEAST_MEAN_LENGTH * strings.spans.len() {
            None
        } else if is_frequent(b"\n") {
            Some(Self::AfterNewline)
        } else {
            (is_frequent(b"},{") || is_frequent(b"}, {")).then_some(Self::BeforeBrace)
        }
    }

    /// Fills `pieces` with at most [`MAX_ITEMS`] spans, and `counts` with each string's number of them.
    pub fn apply(self, strings: Strings, pieces: &mut Vec<u64>, counts: &mut Vec<u64>) {
        let mut cuts_left = MAX_ITEMS - strings.spans.len();
        for buffer in [&mut *pieces, counts] {
            buffer.clear();
            buffer.reserve_exact(MAX_ITEMS);
        }
        for &string in strings.spans {
            let (first, mut rest) = (pieces.len(), string);
            while cuts_left > 0 && span_len(rest) > 1 {
                let (from, byte) = match self {
                    Self::AfterNewline => (rest, b'\n'),
                    Self::BeforeBrace => (advanced(rest, 1), b'{'),
                };
                let mut before = [0];
                find_values(strings.data, &[from], byte, &mut before);
                // The extra byte is the newline that ends the piece, or the first byte, which the
                // search for a brace skipped.
                let len = span_len(before[0]) + 1;
                if len >= span_len(rest) {
                    break;
                }
                pieces.push(span(span_start(rest), len));
                (rest, cuts_left) = (advanced(rest, len), cuts_left - 1);
            }
            pieces.push(rest);
            counts.push((pieces.len() - first) as u64);
        }
    }
}
