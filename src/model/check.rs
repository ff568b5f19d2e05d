//! Checks a host's batch in full before any of it is written.

use super::{Batch, Column, Layout, MAX_RECORD_BYTES, Width};
use crate::codec::simd::vectorized;
use crate::error::{Error, Result};

impl Batch<'_> {
    /// Checks the batch against `layout`, and returns an upper bound on the size of its records.
    pub(crate) fn check(&self, layout: Layout) -> Result<usize> {
        let keys = self.keys.check("key", layout.key(), self.count)?;
        let values = self.values.check("value", layout.value(), self.count)?;
        let mut largest = keys + values;
        if largest > MAX_RECORD_BYTES {
            largest = self.iter().map(|(key, value)| key.len() + value.len()).max().unwrap_or(0);
            Error::check_limit("bytes in a record", largest, MAX_RECORD_BYTES)?;
        }
        Ok(largest)
    }
}

impl Column<'_> {
    /// Checks that the column holds `count` items of width `expected`, and returns the largest size.
    pub(crate) fn check(&self, item: &str, expected: Width, count: usize) -> Result<usize> {
        let problem = match (*self, expected) {
            _ if count == 0 => return Ok(0),
            (Self::Fixed { width, .. }, Width::Fixed(expected)) if width != expected as usize => {
                format!("{item}s have a width of {width}, but the shuffle's is {expected}")
            }
            (Self::Fixed { data, width }, _) => match count.checked_mul(width) {
                Some(total) if total <= data.len() => return Ok(width),
                _ => format!(
                    "{count} {item}s of {width} bytes do not fit their buffer of {}",
                    data.len()
                ),
            },
            (Self::Variable { .. }, Width::Fixed(width)) => {
                format!(
                    "{item}s came with offsets, but the shuffle gives them a fixed width of {width}"
                )
            }
            (Self::Variable { offsets, .. }, _) if offsets.len() <= count => {
                format!(
                    "{count} {item}s need one more offset than that, and have {}",
                    offsets.len()
                )
            }
            (Self::Variable { data, offsets }, _) => {
                let (starts, ends) = (&offsets[..count], &offsets[1..=count]);
                let last = ends[count - 1] as usize;
                match vectorized!(longest_step(starts, ends)) {
                    None => {
                        let at = (0..count)
                            .find(|at| ends[*at] < starts[*at])
                            .expect("one runs backwards");
                        format!(
                            "{item} offsets run backwards at record {at}, from {} to {}",
                            starts[at], ends[at]
                        )
                    }
                    Some(_) if last > data.len() => {
                        format!(
                            "{item} offsets end at {last}, past their buffer of {} bytes",
                            data.len()
                        )
                    }
                    Some(largest) => return Ok(largest as usize),
                }
            }
        };
        Err(Error::argument(problem))
    }
}

/// `None` if a step goes backwards. There is no early exit, so that this is vector code.
#[inline(always)]
fn longest_step(starts: &[u32], ends: &[u32]) -> Option<u32> {
    let (ordered, longest) =
        starts.iter().zip(ends).fold((true, 0), |(ordered, longest), (start, end)| {
            (ordered & (start <= end), end.wrapping_sub(*start).max(longest))
        });
    ordered.then_some(longest)
}
