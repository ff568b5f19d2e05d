//! Moves between records and columns.

use super::{span_len, span_start};
use crate::codec::bytes::store_word;
use crate::codec::simd::vectorized;

/// The spare bytes that the output of [`copy_strings`] or [`scatter`] needs after its last item.
pub(crate) const SLACK: usize = 128;

/// Writes each of `values` as the word at its place, in order.
#[inline(always)]
pub(crate) fn scatter(values: &[u64], places: impl Iterator<Item = usize>, out: &mut [u8]) {
    for (&value, at) in values.iter().zip(places) {
        store_word(out, at, value);
    }
}

/// Copies each string to its place, in order, and follows it with eight zeros if `PAD`.
///
/// A loop over each string's own length would be mispredicted, so all are copied in strides fit
/// for the `longest`. That spoils up to `reach` bytes after each: at least 16, at most [`SLACK`].
#[inline(always)]
pub(crate) fn copy_strings<const PAD: bool>(
    data: &[u8],
    spans: &[u64],
    places: impl Iterator<Item = usize>,
    out: &mut [u8],
    longest: usize,
    reach: usize,
) {
    let stride = if longest > 96 { 64 } else { longest.next_multiple_of(16) };
    vectorized!(match stride.min(reach) {
        0..32 => copy_in_strides::<16, PAD>(data, spans, places, out),
        32..48 => copy_in_strides::<32, PAD>(data, spans, places, out),
        48..64 => copy_in_strides::<48, PAD>(data, spans, places, out),
        64..80 => copy_in_strides::<64, PAD>(data, spans, places, out),
        80..96 => copy_in_strides::<80, PAD>(data, spans, places, out),
        96.. => copy_in_strides::<96, PAD>(data, spans, places, out),
    })
}

#[inline(always)]
fn copy_in_strides<const STRIDE: usize, const PAD: bool>(
    data: &[u8],
    spans: &[u64],
    places: impl Iterator<Item = usize>,
    out: &mut [u8],
) {
    for (&span, to) in spans.iter().zip(places) {
        let (from, len) = (span_start(span) as usize, span_len(span) as usize);
        let mut done = 0;
        loop {
            let Some(stride) = data.get(from + done..from + done + STRIDE) else {
                out[to + done..to + len].copy_from_slice(&data[from + done..from + len]);
                break;
            };
            out[to + done..to + done + STRIDE].copy_from_slice(stride);
            done += STRIDE;
            if done >= len {
                break;
            }
        }
        if PAD {
            store_word(out, to + len, 0);
        }
    }
}
