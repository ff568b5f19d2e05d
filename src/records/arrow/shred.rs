//! Turns rows of a host's batch into streams, checking every offset and index on the way.
//!
//! Streams hold only what the rows mean: whatever lies under a null or outside a slice is dropped,
//! and dictionaries and runs are looked up. Plain columns are borrowed, not copied.

use std::ops::Range;

use super::array::{
    ABSENT, Array, Picks, bit, fill, narrow, sign, signed, unsigned, widen, with_width,
};
use super::shape::{Extent, Kind, Node, Shape};
use super::table::Table;
use crate::codec::bytes::Sink;
use crate::codec::simd::vectorized;
use crate::error::{Error, Result};
use crate::records::MAX_RECORD_BYTES;
use crate::records::packed::copy_short;

/// Holds the streams that cannot be borrowed.
#[derive(Default)]
pub(crate) struct Shredder {
    copies: Vec<Sink>,
}

enum Stop {
    TooLarge,
    Invalid(Error),
}

type Step<T = ()> = std::result::Result<T, Stop>;

fn invalid(node: &Node, problem: &str) -> Stop {
    Stop::Invalid(Error::argument(format_args!("field \"{}\" of the batch {problem}", node.path)))
}

fn check_bounds(node: &Node, array: &Array, picks: &Picks) -> Step {
    if picks.within(array.len) {
        return Ok(());
    }
    Err(invalid(node, "is shorter than its parent's length, offsets or indexes need"))
}

impl Shredder {
    /// The streams of `rows`, or `None` if they would take more than about `memory` bytes to make,
    /// or more than one record may hold.
    pub fn shred<'a>(
        &'a mut self,
        shape: &'a Shape,
        batch: &'a Array<'a>,
        rows: Range<usize>,
        memory: usize,
    ) -> Result<Option<Table<'a>>> {
        let (count, rows) = (rows.len(), Picks::Run(rows));
        if !batch.nulls(&rows).is_empty() {
            return Err(Error::argument(
                "a batch's rows cannot be null: only its columns' values can",
            ));
        }
        if self.copies.iter().map(|copy| copy.with_spare().len()).sum::<usize>() > 2 * memory {
            self.copies.clear();
        }
        self.copies.resize_with(shape.streams.len(), Sink::default);
        self.copies.iter_mut().for_each(|copy| copy.truncate(0));
        let borrowed = vec![None; shape.streams.len()];
        let mut work = Work { shape, copies: &mut self.copies, borrowed, memory, bytes: 0 };
        match work.open_level(0, count).and_then(|()| work.field(&shape.root, batch, &rows)) {
            Ok(()) => {}
            Err(Stop::TooLarge) => return Ok(None),
            Err(Stop::Invalid(error)) => return Err(error),
        }
        let streams = work.borrowed.into_iter().zip(&self.copies);
        let streams = streams.map(|(borrowed, copy)| borrowed.unwrap_or(copy.bytes()));
        Table::new(shape, count, streams.collect()).map(Some)
    }
}

struct Work<'a, 'w> {
    shape: &'a Shape,
    copies: &'w mut [Sink],
    borrowed: Vec<Option<&'a [u8]>>,
    /// What may still be allocated.
    memory: usize,
    /// The size of the streams so far.
    bytes: usize,
}

impl<'a> Work<'a, '_> {
    fn spend(&mut self, items: usize, size: usize) -> Step {
        self.memory = self.memory.checked_sub(items.saturating_mul(size)).ok_or(Stop::TooLarge)?;
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Step {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_RECORD_BYTES { Err(Stop::TooLarge) } else { Ok(()) }
    }

    fn borrow(&mut self, stream: usize, bytes: &'a [u8]) -> Step {
        self.borrowed[stream] = Some(bytes);
        self.count(bytes.len())
    }

    /// A stream of `items` items, which are junk until they are written.
    fn make(&mut self, stream: usize, items: usize) -> Step<&mut [u8]> {
        let width = self.shape.streams[stream].width;
        self.spend(items, width)?;
        self.count(items * width)?;
        self.copies[stream].room(items * width);
        self.copies[stream].advance(items * width);
        Ok(self.made(stream))
    }

    fn made(&mut self, stream: usize) -> &mut [u8] {
        let len = self.copies[stream].len();
        &mut self.copies[stream].with_spare_mut()[..len]
    }

    fn open_level(&mut self, level: usize, items: usize) -> Step {
        for &stream in &self.shape.levels[level].masks {
            self.make(stream, items)?.fill(0);
        }
        Ok(())
    }

    fn field(&mut self, node: &Node, array: &Array<'a>, picks: &Picks) -> Step {
        check_bounds(node, array, picks)?;
        let (count, mut nulls) = (picks.len(), array.nulls(picks));
        if !node.nullable && !nulls.is_empty() {
            return Err(invalid(node, "has nulls, but the shuffle's schema says that it cannot"));
        }
        if let (Kind::Dictionary { .. }, Picks::Each(each)) = (&node.kind, picks) {
            // An empty value here would take a place in the reader's dictionary, which may be full.
            nulls.extend((0..count).filter(|at| each[*at] == ABSENT));
        }
        let width = self.shape.streams[node.mask].width;
        let masks = self.made(node.mask);
        nulls.iter().for_each(|null| masks[null * width + node.bit / 8] |= 1 << (node.bit % 8));
        let whole = picks.moved(array.offset, &[]);
        let valid = || whole.moved(0, &nulls);
        match node.kind {
            Kind::Null => {}
            Kind::Boolean { values } => {
                let (bitmap, items) = (array.buffers[0], self.make(values, count)?);
                fill(items, 1, whole.iter().map(|at| (at != ABSENT && bit(bitmap, at)).into()));
                nulls.iter().for_each(|&null| items[null] = 0);
            }
            Kind::Number { values, width, .. } => {
                with_width!(width, |W| self.numbers::<W>(
                    values,
                    array.buffers[0],
                    &whole,
                    &nulls
                ))?;
            }
            Kind::Wide { words: 2, .. } => {
                self.wide::<2>(node, array.buffers[0], &whole, &nulls)?
            }
            Kind::Wide { .. } => self.wide::<4>(node, array.buffers[0], &whole, &nulls)?,
            Kind::Text { level, bytes, extent } => {
                let data = *array.buffers.last().expect("strings have buffers");
                let outside = || invalid(node, "has a string outside its buffer");
                if let Some(run) = self.one_run(node, array, level, extent, &whole, &nulls)? {
                    let text = if run.is_empty() { Some(&[][..]) } else { data.get(run) };
                    return self.borrow(bytes, text.ok_or_else(outside)?);
                }
                self.spend(count, 4)?;
                let mut strings = Vec::with_capacity(count);
                for at in valid().iter() {
                    let string =
                        if at == ABSENT { Some(&[][..]) } else { string(array, extent, at) };
                    strings.push(string.ok_or_else(outside)?);
                }
                let total =
                    self.counts(level, extent, strings.iter().map(|string| string.len()))?;
                let mut text = self.make(bytes, total)?;
                for string in strings {
                    let len = if let Extent::Fixed(len) = extent { len } else { string.len() };
                    let place = text.split_off_mut(..len).expect("the lengths were summed");
                    if string.is_empty() { place.fill(0) } else { copy_short(string, place) }
                }
            }
            Kind::List { level, extent } => {
                let items = match self.one_run(node, array, level, extent, &whole, &nulls)? {
                    Some(run) => Picks::Run(run),
                    None => self.list_items(node, array, level, extent, &valid())?,
                };
                check_bounds(&node.children[0], &array.children[0], &items)?;
                self.open_level(level, items.len())?;
                self.field(&node.children[0], &array.children[0], &items)?;
            }
            Kind::Struct => {
                let (picks, mut children) = (valid(), node.children.iter().zip(&array.children));
                children.try_for_each(|(node, array)| self.field(node, array, &picks))?;
            }
            Kind::Union { .. } => self.union(node, array, &whole)?,
            Kind::Dictionary { width, signed: is_signed, ranks } => {
                let mut indexes = Vec::with_capacity(count);
                for at in valid().iter() {
                    let index = match at {
                        ABSENT => ABSENT,
                        _ if is_signed => signed(array.buffers[0], width, at) as usize,
                        _ => unsigned(array.buffers[0], width, at) as usize,
                    };
                    if at != ABSENT && index >= array.children[0].len {
                        return Err(invalid(node, "has an index outside its dictionary"));
                    }
                    indexes.push(index);
                }
                if let Some(ranks) = ranks {
                    let mark = array.children[0].fingerprint(0) << 32;
                    let each = indexes.iter().map(|&index| {
                        if index == ABSENT { 0 } else { mark | u64::from(index as u32 + 1) }
                    });
                    fill(self.make(ranks, count)?, 8, each);
                }
                self.field(&node.children[0], &array.children[0], &Picks::Each(indexes))?;
            }
            Kind::Runs { width } => {
                let runs = find_runs(&array.children[0], width, &whole);
                let runs =
                    runs.ok_or_else(|| invalid(node, "has run ends that do not cover it"))?;
                self.field(&node.children[0], &array.children[1], &Picks::Each(runs))?;
            }
        }
        Ok(())
    }

    fn numbers<const W: usize>(
        &mut self,
        stream: usize,
        data: &'a [u8],
        picks: &Picks,
        nulls: &[usize],
    ) -> Step {
        let from = data.as_chunks::<W>().0;
        if let (Picks::Run(run), []) = (picks, nulls) {
            return self.borrow(stream, from[run.clone()].as_flattened());
        }
        let to = self.make(stream, picks.len())?.as_chunks_mut::<W>().0;
        match picks {
            Picks::Run(run) => to.copy_from_slice(&from[run.clone()]),
            Picks::Each(each) => {
                to.iter_mut()
                    .zip(each)
                    .for_each(|(to, &at)| *to = *from.get(at).unwrap_or(&[0; W]));
            }
        }
        nulls.iter().for_each(|&null| to[null] = [0; W]);
        Ok(())
    }

    fn wide<const WORDS: usize>(
        &mut self,
        node: &Node,
        data: &[u8],
        picks: &Picks,
        nulls: &[usize],
    ) -> Step {
        let Kind::Wide { first, stored, .. } = node.kind else { unreachable!() };
        let (all, gathered): (_, Vec<_>);
        all = data.as_chunks::<8>().0.as_chunks::<WORDS>().0;
        let from = match picks {
            Picks::Run(run) => &all[run.clone()],
            Picks::Each(each) => {
                gathered =
                    each.iter().map(|&at| *all.get(at).unwrap_or(&[[0; 8]; WORDS])).collect();
                &gathered
            }
        };
        let high = |item: &[[u8; 8]; WORDS], word: usize| {
            widen(&item[word]) ^ sign(widen(&item[word - 1]))
        };
        for word in 0..stored {
            let to = self.make(first + word, from.len())?.as_chunks_mut::<8>().0;
            let each = to.iter_mut().zip(from);
            match word {
                0 => vectorized!(each.for_each(|(to, item)| *to = item[0])),
                _ => each.for_each(|(to, item)| *to = narrow(high(item, word))),
            }
            nulls.iter().for_each(|&null| to[null] = [0; 8]);
        }
        let excess =
            |item: &[[u8; 8]; WORDS]| (1..WORDS).fold(0, |bits, word| bits | high(item, word));
        if stored == 1
            && vectorized!(from.iter().fold(0, |bits, item| bits | excess(item))) != 0
            && (0..from.len()).any(|at| excess(&from[at]) != 0 && nulls.binary_search(&at).is_err())
        {
            return Err(invalid(node, "has a decimal with more digits than its precision"));
        }
        Ok(())
    }

    /// If the picked strings or lists lie back to back, makes their counts and says where they lie.
    fn one_run(
        &mut self,
        node: &Node,
        array: &Array,
        level: usize,
        extent: Extent,
        picks: &Picks,
        nulls: &[usize],
    ) -> Step<Option<Range<usize>>> {
        let counts = self.shape.levels[level].counts;
        // The level's offsets, and where each row starts on it.
        self.spend(picks.len(), 8)?;
        let Picks::Run(run) = picks else { return Ok(None) };
        match extent {
            _ if run.is_empty() => Ok(Some(0..0)),
            Extent::Fixed(size) if nulls.is_empty() => {
                self.counts(level, extent, run.clone().map(|_| size))?;
                Ok(Some(run.start.saturating_mul(size)..run.end.saturating_mul(size)))
            }
            Extent::Offsets(width) => {
                let offset = |at| signed(array.buffers[0], width, run.start + at);
                if nulls.iter().any(|&null| offset(null) != offset(null + 1)) {
                    return Ok(None);
                }
                let offsets = &array.buffers[0][run.start * width..(run.end + 1) * width];
                let counts = self.make(counts, run.len())?.as_chunks_mut().0;
                let ordered = if width == 4 {
                    steps::<4>(offsets, counts)
                } else {
                    steps::<8>(offsets, counts)
                };
                if !ordered {
                    return Err(invalid(node, "has offsets that are negative or run backwards"));
                }
                Ok(Some(offset(0) as usize..offset(run.len()) as usize))
            }
            _ => Ok(None),
        }
    }

    /// Makes a level's counts, and returns their sum. Any that is cut short makes the rows too large.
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

    fn list_items(
        &mut self,
        node: &Node,
        array: &Array,
        level: usize,
        extent: Extent,
        picks: &Picks,
    ) -> Step<Picks> {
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
        check_bounds(&node.children[0], &array.children[0], &Picks::Run(0..end.unwrap_or(0)))?;
        let total = self.counts(level, extent, lists.iter().map(Range::len))?;
        self.spend(total, size_of::<usize>())?;
        let mut items = Vec::with_capacity(total);
        for list in lists {
            match extent {
                Extent::Fixed(size) if list.is_empty() => items.resize(items.len() + size, ABSENT),
                _ => items.extend(list),
            }
        }
        Ok(Picks::Each(items))
    }

    fn union(&mut self, node: &Node, array: &Array<'a>, picks: &Picks) -> Step {
        let Kind::Union { choices, ref ids, dense } = node.kind else { unreachable!() };
        let mut chosen = Vec::with_capacity(picks.len());
        for at in picks.iter() {
            if at == ABSENT {
                chosen.push((0, ABSENT));
                continue;
            }
            let choice = ids.iter().position(|id| *id == array.buffers[0][at] as i8);
            let item = if dense {
                usize::try_from(signed(array.buffers[1], 4, at)).ok()
            } else {
                Some(at)
            };
            let found = choice.zip(item);
            chosen.push(
                found
                    .ok_or_else(|| invalid(node, "has an unknown type id or a negative offset"))?,
            );
        }
        fill(self.make(choices, chosen.len())?, 1, chosen.iter().map(|(choice, _)| *choice as u64));
        for (child, (node, array)) in node.children.iter().zip(&array.children).enumerate() {
            let each =
                chosen.iter().map(|&(choice, item)| if choice == child { item } else { ABSENT });
            self.field(node, array, &Picks::Each(each.collect()))?;
        }
        Ok(())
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

/// Where string or list `at` lies, if its offsets make sense.
#[inline(always)]
fn range(array: &Array, extent: Extent, at: usize) -> Option<Range<usize>> {
    let number =
        |buffer: usize, width, at| usize::try_from(signed(array.buffers[buffer], width, at)).ok();
    let (start, end) = match extent {
        Extent::Offsets(width) => (number(0, width, at)?, number(0, width, at + 1)?),
        Extent::Ranges(width) => {
            (number(0, width, at)?, number(0, width, at)? + number(1, width, at)?)
        }
        Extent::Fixed(size) => (at.checked_mul(size)?, (at + 1).checked_mul(size)?),
        Extent::Views => return None,
    };
    (start <= end && end < ABSENT).then_some(start..end)
}

#[inline(always)]
fn string<'a>(array: &Array<'a>, extent: Extent, at: usize) -> Option<&'a [u8]> {
    if extent != Extent::Views {
        let range = range(array, extent, at)?;
        return if range.is_empty() { Some(&[]) } else { array.buffers.last()?.get(range) };
    }
    let view = &array.buffers[0].as_chunks::<16>().0[at];
    let [len, buffer, start] = [0, 2, 3].map(|part| unsigned(view, 4, part) as usize);
    if len <= 12 {
        Some(&view[4..4 + len])
    } else {
        array.buffers.get(1 + buffer)?.get(start..start + len)
    }
}

/// The run that holds each pick.
fn find_runs(ends: &Array, width: usize, picks: &Picks) -> Option<Vec<usize>> {
    let end = |run| signed(ends.buffers[0], width, ends.offset + run);
    let mut last = 0;
    let find = |at: usize| {
        if at == ABSENT {
            return Some(ABSENT);
        }
        let holds =
            |run| run < ends.len && end(run) > at as i64 && (run == 0 || end(run - 1) <= at as i64);
        if !holds(last) {
            let mut high = ends.len;
            last = 0;
            while last < high {
                let middle = last.midpoint(high);
                (last, high) =
                    if end(middle) > at as i64 { (last, middle) } else { (middle + 1, high) };
            }
        }
        holds(last).then_some(last)
    };
    picks.iter().map(find).collect()
}
