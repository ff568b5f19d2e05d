//! Turns rows of a host's batch into streams, checking every offset and index on the way.
//!
//! Streams hold only what the rows mean: whatever lies under a null or outside a slice is dropped,
//! and dictionaries and runs are looked up. Plain columns are borrowed, not copied.

mod extents;
mod indirect;
mod numbers;

use std::ops::Range;

use super::array::{ABSENT, Array, Picks, bit, fill, narrow, widen, with_width};
use super::nulls::Nulls;
use super::shape::{Kind, Node, Shape};
use super::table::Table;
use crate::codec::bytes::Sink;
use crate::codec::simd::vectorized;
use crate::error::{Error, Result};
use crate::records::MAX_RECORD_BYTES;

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
        if !Nulls::of(batch, &rows, false).is_empty() {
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

    fn unmake(&mut self, stream: usize) {
        let len = self.copies[stream].len();
        (self.memory, self.bytes) = (self.memory + len, self.bytes - len);
        self.copies[stream].truncate(0);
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
        let passing = picks.len().saturating_mul(passing_bytes(node, array, picks));
        self.spend(passing, 1)?;
        let (count, mut nulls) = (picks.len(), Nulls::of(array, picks, false));
        if !node.nullable && !nulls.is_empty() {
            return Err(invalid(node, "has nulls, but the shuffle's schema says that it cannot"));
        }
        if let (Kind::Dictionary { .. }, Picks::Each(_)) = (&node.kind, picks) {
            // An empty value here would take a place in the reader's dictionary, which may be full.
            nulls = Nulls::of(array, picks, true);
        }
        if !nulls.is_empty() {
            let (width, masks) = (self.shape.streams[node.mask].width, self.made(node.mask));
            with_width!(width, |W| mark::<W>(masks, node.bit, &nulls));
        }
        let whole = picks.moved(array.offset);
        let valid = || nulls.without(&whole);
        match node.kind {
            Kind::Null => {}
            Kind::Boolean { values } => {
                let is_set =
                    |(place, at)| at != ABSENT && bit(array.buffers[0], at) & !nulls.has(place);
                fill(
                    self.make(values, count)?,
                    1,
                    whole.iter().enumerate().map(is_set).map(u64::from),
                );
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
            Kind::Text { .. } => self.text(node, array, &whole, &nulls)?,
            Kind::List { .. } => self.list(node, array, &whole, &nulls)?,
            Kind::Struct => {
                let (picks, mut children) = (valid(), node.children.iter().zip(&array.children));
                children.try_for_each(|(node, array)| self.field(node, array, &picks))?;
            }
            Kind::Union { .. } => self.union(node, array, &whole)?,
            Kind::Dictionary { .. } => self.dictionary(node, array, &valid())?,
            Kind::Runs { width } => self.runs(node, array, width, &whole)?,
        }
        self.memory += passing;
        Ok(())
    }
}

/// Sets `bit` in the mask of each null.
fn mark<const W: usize>(masks: &mut [u8], bit: usize, nulls: &Nulls) {
    let masks = masks.as_chunks_mut::<W>().0;
    let nothing = &vec![(); masks.len()][..];
    vectorized!(nulls.zip(masks, nothing, |mask, (), valid| {
        *mask = narrow(widen(mask) | !valid & 1 << bit);
        0
    }));
}

/// The most bytes for each pick, in lists of places, that a field holds while it is shredded.
fn passing_bytes(node: &Node, array: &Array, picks: &Picks) -> usize {
    let whole = matches!(picks, Picks::Run(_));
    match node.kind {
        Kind::Null | Kind::Boolean { .. } | Kind::Number { .. } | Kind::Wide { .. } if whole => 0,
        Kind::Struct if whole && array.validity.is_none() => 0,
        _ => 40,
    }
}
