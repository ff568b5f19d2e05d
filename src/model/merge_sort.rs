//! A stable sort whose comparison may fail. The standard sort can be left only by unwinding, which
//! aborts a host that was built with `panic = "abort"`.

use std::cmp::Ordering;

use crate::error::Result;

/// Sorts `items` by merging the stretches that are already in order. `scratch` is at least as long.
/// A comparison that is no order leaves the items in some order; one that fails leaves junk.
pub(crate) fn merge_sort<T: Copy>(
    items: &mut [T],
    scratch: &mut [T],
    compare: &impl Fn(T, T) -> Result<Ordering>,
) -> Result<()> {
    merge_slices(items, scratch, usize::BITS, compare).map(drop)
}

/// Merges the first `2^levels` ordered stretches, and returns their length.
fn merge_slices<T: Copy>(
    items: &mut [T],
    scratch: &mut [T],
    levels: u32,
    compare: &impl Fn(T, T) -> Result<Ordering>,
) -> Result<usize> {
    let mut sorted = items.len().min(1);
    while sorted < items.len() && compare(items[sorted - 1], items[sorted])?.is_le() {
        sorted += 1;
    }
    for level in 0..levels {
        if sorted == items.len() {
            break;
        }
        let end = sorted + merge_slices(&mut items[sorted..], scratch, level, compare)?;
        let earlier = &mut scratch[..sorted];
        earlier.copy_from_slice(&items[..sorted]);
        let (mut left, mut right, mut to) = (0, sorted, 0);
        while left < sorted && right < end {
            let later_wins = compare(earlier[left], items[right])?.is_gt();
            items[to] = if later_wins { items[right] } else { earlier[left] };
            left += usize::from(!later_wins);
            right += usize::from(later_wins);
            to += 1;
        }
        items[to..right].copy_from_slice(&earlier[left..]);
        sorted = end;
    }
    Ok(sorted)
}
