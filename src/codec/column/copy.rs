//! Copies strings between records and columns.

use super::{span_len, span_start};
use crate::codec::bytes::store_word;
use crate::codec::simd::vectorized;

/// The spare bytes that the output of [`copy_strings`] needs after its last item.
pub(crate) const SLACK: usize = 128;

/// Copies each string to its place, in order, and follows it with eight zeros if `PAD`.
///
/// A loop over each string's own length would be mispredicted, so all are copied in fixed strides that
/// suit the `longest`. `reach` is how many bytes after each may be overwritten: from 16 to [`SLACK`].
#[inline(always)]
pub(crate) fn copy_strings<const PAD: bool>(
    data: &[u8],
    spans: &[u64],
    places: impl Iterator<Item = u32>,
    out: &mut [u8],
    longest: usize,
    reach: usize,
) {
    let stride = if longest > 96 { 64 } else { longest.next_multiple_of(16) };
    vectorized!(match stride.min(reach) {
        0..32 => copy_in_strides::<16, PAD>(data, spans, places, out, longest),
        32..48 => copy_in_strides::<32, PAD>(data, spans, places, out, longest),
        48..64 => copy_in_strides::<48, PAD>(data, spans, places, out, longest),
        64..80 => copy_in_strides::<64, PAD>(data, spans, places, out, longest),
        80..96 => copy_in_strides::<80, PAD>(data, spans, places, out, longest),
        96.. => copy_in_strides::<96, PAD>(data, spans, places, out, longest),
    })
}

#[inline(always)]
fn copy_in_strides<const STRIDE: usize, const PAD: bool>(
    data: &[u8],
    spans: &[u64],
    places: impl Iterator<Item = u32>,
    out: &mut [u8],
    longest: usize,
) {
    for (&span, to) in spans.iter().zip(places) {
        let (from, len, to) = (span_start(span) as usize, span_len(span) as usize, to as usize);
        if longest <= STRIDE
            && let Some(stride) = data.get(from..from + STRIDE)
        {
            let window = &mut out[to..to + STRIDE + 8];
            window[..STRIDE].copy_from_slice(stride);
            if PAD {
                store_word(window, len.min(STRIDE), 0);
            }
            continue;
        }
        let mut done = 0;
        while done < len
            && let Some(stride) = data.get(from + done..from + done + STRIDE)
        {
            out[to + done..to + done + STRIDE].copy_from_slice(stride);
            done += STRIDE;
        }
        if done < len {
            copy_exactly(&data[from + done..from + len], &mut out[to + done..to + len]);
        }
        if PAD {
            store_word(out, to + len, 0);
        }
    }
}

/// For the last strings of a buffer. Out of line, so that the loop keeps its registers.
#[cold]
#[inline(never)]
fn copy_exactly(from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
}

/// Where each string starts when they all lie back to back.
#[inline(always)]
pub(crate) fn back_to_back(spans: &[u64]) -> impl Iterator<Item = u32> {
    let mut end = 0;
    spans.iter().map(move |&span| {
        let start = end;
        end += span_len(span) as u32;
        start
    })
}
