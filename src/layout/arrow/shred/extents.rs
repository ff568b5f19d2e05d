//! Strings and lists, whether Arrow gives their extents as offsets, views, ranges or a fixed size.

use std::ops::Range;

use super::shared::{address, is_repeat};
use super::{Step, Work, check_bounds, invalid};
use crate::codec::simd::vectorized;
use crate::layout::arrow::array::{ABSENT, Selection, fill, narrow, signed, unsigned, widen};
use crate::layout::arrow::nulls::Nulls;
use crate::layout::arrow::{Array, Extent, Kind, Node};
use crate::model::packed::copy_short;

/// A view holds a string of up to this length itself.
pub(super) const MOST_INLINE: usize = 12;

impl<'a> Work<'a, '_> {
    pub(super) fn text(
        &mut self,
        node: &Node,
        array: &Array<'a>,
        picks: &Selection,
        nulls: &Nulls,
    ) -> Step {
        let Kind::Text { level, bytes, extent } = node.kind else { unreachable!() };
        let extent = array.extent(extent);
        let data = text_of(array, extent);
        if let Some(field) = node.shared {
            self.make(self.shape.shared[field].ids, picks.len())?.fill(0);
        }
        let outside = || invalid(node, "has a string outside its buffer");
        if let Some(run) = self.contiguous(node, array, level, extent, picks, nulls)? {
            let text = if run.is_empty() { Some(&[][..]) } else { data.get(run) };
            return self.borrow(bytes, text.ok_or_else(outside)?);
        }
        if let (Extent::Views, Selection::Range(run)) = (extent, picks)
            && nulls.is_empty()
            && self.copy_views(node, array, run.clone())?
        {
            return Ok(());
        }
        let mut strings = Vec::with_capacity(picks.len());
        for (place, at) in picks.iter().enumerate() {
            let absent = at == ABSENT || nulls.has(place);
            let string = if absent { Some(&[][..]) } else { string(array, extent, at) };
            strings.push(string.ok_or_else(outside)?);
        }
        if let Some(field) = node.shared {
            self.share(field, array, picks, &mut strings)?;
        }
        self.strings(level, bytes, extent, strings.iter().copied())
    }

    /// The fast path for views that have never been seen to share their bytes, which copies them in one pass.
    /// It makes nothing, and returns false, if it meets one that is shared or not valid.
    fn copy_views(&mut self, node: &Node, array: &Array, run: Range<usize>) -> Step<bool> {
        let Kind::Text { level, bytes, .. } = node.kind else { unreachable!() };
        let views = &array.buffers[0].as_chunks::<16>().0[run.clone()];
        let total = views.iter().map(view_len).sum::<usize>();
        let is_shared = node.shared.zip(self.sharing.as_ref());
        if total > self.memory / 2
            || is_shared.is_some_and(|(at, sharing)| sharing.0.has_entries(at))
        {
            return Ok(false);
        }
        self.counts(level, Extent::Views, views.iter().map(view_len))?;
        self.make(bytes, total)?;
        self.copies[bytes].room(MOST_INLINE);
        let (text, mut at, mut last) = (self.copies[bytes].with_spare_mut(), 0, &[][..]);
        let mut sharing = self.sharing.as_mut().filter(|_| node.shared.is_some());
        for (item, view) in run.zip(views) {
            let len = view_len(view);
            if len <= MOST_INLINE {
                // The next string overwrites its padding.
                text[at..at + MOST_INLINE].copy_from_slice(&view[4..]);
            } else if let Some(string) = string(array, Extent::Views, item)
                && sharing
                    .as_mut()
                    .is_none_or(|sharing| !is_repeat(sharing, [last, string], address(array, item)))
            {
                copy_short(string, &mut text[at..at + len]);
                last = string;
            } else {
                self.unmake(self.shape.levels[level].counts);
                self.unmake(bytes);
                return Ok(false);
            }
            at += len;
        }
        Ok(true)
    }

    /// Makes the counts of `level`, and its `bytes`.
    pub(super) fn strings<'s>(
        &mut self,
        level: usize,
        bytes: usize,
        extent: Extent,
        strings: impl ExactSizeIterator<Item = &'s [u8]> + Clone,
    ) -> Step {
        let total = self.counts(level, extent, strings.clone().map(<[u8]>::len))?;
        let mut text = self.make(bytes, total)?;
        for string in strings {
            let len = if let Extent::Fixed(len) = extent { len } else { string.len() };
            let place = text.split_off_mut(..len).expect("the lengths were summed");
            if string.is_empty() { place.fill(0) } else { copy_short(string, place) }
        }
        Ok(())
    }

    pub(super) fn list(
        &mut self,
        node: &Node,
        array: &Array<'a>,
        picks: &Selection,
        nulls: &Nulls,
    ) -> Step {
        let Kind::List { level, extent } = node.kind else { unreachable!() };
        let extent = array.extent(extent);
        let unshared;
        let mut picks = picks;
        if let Some(field) = node.shared {
            unshared = self.share_lists(field, array, extent, nulls.without(picks))?;
            picks = &unshared;
        }
        let items = match self.contiguous(node, array, level, extent, picks, nulls)? {
            Some(run) => Selection::Range(run),
            None => self.list_items(node, array, level, extent, &nulls.without(picks))?,
        };
        check_bounds(&node.children[0], array.child(0), &items)?;
        self.open_level(level, items.len())?;
        self.field(&node.children[0], array.child(0), &items)
    }

    /// If the picked strings or lists lie back to back, makes their counts and gives the range that they cover.
    /// A null that is not empty breaks the range, since what lies under it must be dropped.
    fn contiguous(
        &mut self,
        node: &Node,
        array: &Array,
        level: usize,
        extent: Extent,
        picks: &Selection,
        nulls: &Nulls,
    ) -> Step<Option<Range<usize>>> {
        let counts = self.shape.levels[level].counts;
        // `Table` and `Rows` will each make a list of 4-byte offsets for the level.
        self.spend(picks.len(), 8)?;
        let Selection::Range(run) = picks else { return Ok(None) };
        match extent {
            _ if run.is_empty() => Ok(Some(0..0)),
            Extent::Fixed(size) if nulls.is_empty() => {
                self.counts(level, extent, run.clone().map(|_| size))?;
                Ok(Some(run.start.saturating_mul(size)..run.end.saturating_mul(size)))
            }
            Extent::Offsets(width) => {
                let offset = |at| signed(array.buffers[0], width, run.start + at);
                let offsets = &array.buffers[0][run.start * width..(run.end + 1) * width];
                let counts = self.make(counts, run.len())?.as_chunks_mut::<4>().0;
                let ordered = if width == 4 {
                    steps::<4>(offsets, counts)
                } else {
                    steps::<8>(offsets, counts)
                };
                let nothing = &vec![(); run.len()][..];
                let hidden = |count: &mut [u8; 4], _: &(), valid: u64| widen(count) & !valid;
                if !nulls.is_empty() && vectorized!(nulls.zip(counts, nothing, hidden)) != 0 {
                    self.unmake(self.shape.levels[level].counts);
                    return Ok(None);
                }
                if !ordered {
                    return Err(invalid(node, "has offsets that are negative or run backwards"));
                }
                Ok(Some(offset(0) as usize..offset(run.len()) as usize))
            }
            _ => Ok(None),
        }
    }

    /// Makes a level's counts, and returns their sum. A count past 32 bits is truncated, but the sum then
    /// gets the rows refused.
    fn counts(
        &mut self,
        level: usize,
        extent: Extent,
        sizes: impl ExactSizeIterator<Item = usize>,
    ) -> Step<usize> {
        let mut total = 0usize;
        let counts = self.make(self.shape.levels[level].counts, sizes.len())?;
        let sizes = sizes.map(|size| if let Extent::Fixed(size) = extent { size } else { size });
        fill(
            counts,
            4,
            sizes.inspect(|size| total = total.saturating_add(*size)).map(|size| size as u64),
        );
        Ok(total)
    }

    /// Makes the counts of lists that lie anywhere, and gives the picks of their items.
    fn list_items(
        &mut self,
        node: &Node,
        array: &Array,
        level: usize,
        extent: Extent,
        picks: &Selection,
    ) -> Step<Selection> {
        let mut lists = Vec::with_capacity(picks.len());
        for at in picks.iter() {
            let list = if at == ABSENT { Some(0..0) } else { range(array, extent, at) };
            lists.push(
                list.ok_or_else(|| {
                    invalid(node, "has offsets that are negative or run backwards")
                })?,
            );
        }
        let end = lists.iter().filter(|list| !list.is_empty()).map(|list| list.end).max();
        check_bounds(&node.children[0], array.child(0), &Selection::Range(0..end.unwrap_or(0)))?;
        let total = self.counts(level, extent, lists.iter().map(Range::len))?;
        let mut runs: Vec<(usize, usize)> = Vec::new();
        for list in lists {
            let (start, len) = match extent {
                Extent::Fixed(size) if list.is_empty() => (ABSENT, size),
                _ => (list.start, list.len()),
            };
            match runs.last_mut() {
                _ if len == 0 => {}
                Some((first, count)) if first.saturating_add(*count) == start => {
                    *count = count.saturating_add(len)
                }
                _ => runs.push((start, len)),
            }
        }
        self.spend(runs.len(), 2 * size_of::<(usize, usize)>())?;
        Ok(match runs[..] {
            [(start, len)] if start != ABSENT => Selection::Range(start..start + len),
            _ => Selection::Ranges(runs, total),
        })
    }
}

/// Fills `counts` with the steps between `offsets`, and says whether all offsets and steps are at least zero.
fn steps<const W: usize>(offsets: &[u8], counts: &mut [[u8; 4]]) -> bool {
    let offsets = offsets.as_chunks::<W>().0;
    let each = counts.iter_mut().zip(offsets).zip(&offsets[1..]);
    let bits = vectorized!(each.fold(0, |bits, ((count, start), end)| {
        let step = widen(end).wrapping_sub(widen(start));
        *count = narrow(step);
        bits | step | widen(start) | widen(end)
    }));
    bits >> (8 * W - 1) == 0
}

#[inline(always)]
fn view_len(view: &[u8; 16]) -> usize {
    unsigned(view, 4, 0) as usize
}

/// Where string or list `at` lies, if its offsets make sense.
#[inline(always)]
pub(super) fn range(array: &Array, extent: Extent, at: usize) -> Option<Range<usize>> {
    #[inline(always)]
    fn number(buffer: &[u8], width: usize, at: usize) -> Option<usize> {
        usize::try_from(signed(buffer, width, at)).ok()
    }
    let [offsets, sizes] = array.buffers;
    let (start, end) = match extent {
        Extent::Offsets(width) => (number(offsets, width, at)?, number(offsets, width, at + 1)?),
        Extent::Ranges(width) => {
            let start = number(offsets, width, at)?;
            (start, start + number(sizes, width, at)?)
        }
        Extent::Fixed(size) => (at.checked_mul(size)?, (at + 1).checked_mul(size)?),
        Extent::Views => return None,
    };
    (start <= end && end < ABSENT).then_some(start..end)
}

/// The buffer with the strings' bytes, unless they are views.
#[inline(always)]
fn text_of<'a>(array: &Array<'a>, extent: Extent) -> &'a [u8] {
    array.buffers[usize::from(!matches!(extent, Extent::Fixed(_)))]
}

#[inline(always)]
pub(super) fn string<'a>(array: &Array<'a>, extent: Extent, at: usize) -> Option<&'a [u8]> {
    if extent != Extent::Views {
        let range = range(array, extent, at)?;
        return if range.is_empty() { Some(&[]) } else { text_of(array, extent).get(range) };
    }
    let view = &array.buffers[0].as_chunks::<16>().0[at];
    let [len, buffer, start] = [0, 2, 3].map(|part| unsigned(view, 4, part) as usize);
    if len <= MOST_INLINE {
        Some(&view[4..4 + len])
    } else {
        let data =
            if buffer == 0 { array.buffers[1] } else { array.more_buffers.get(buffer - 1)? };
        data.get(start..start + len)
    }
}
