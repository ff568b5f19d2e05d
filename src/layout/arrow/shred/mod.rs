//! Turns rows of a host's batch into streams, checking every offset and index on the way.
//!
//! Streams hold only what the rows mean: whatever lies under a null or outside a slice is dropped,
//! runs are looked up, and shared values get ids. Plain columns are borrowed, not copied.

mod entry_source;
mod extents;
mod indirect;
mod numbers;
mod shared;

use std::ops::Range;

pub(super) use self::entry_source::record_of;
use self::indirect::indexes;
use super::array::{Array, Encoding, Selection, narrow, widen, with_width};
use super::node::{Kind, Node};
use super::nulls::Nulls;
use super::shape::Shape;
use super::shared::Interner;
use super::table::Table;
use crate::codec::bytes::OutBuf;
use crate::codec::simd::vectorized;
use crate::error::{Error, Result};
use crate::memory::Reservation;
use crate::model::MAX_RECORD_BYTES;

/// Holds the streams that cannot be borrowed.
#[derive(Default)]
pub(crate) struct Shredder {
    copies: Vec<OutBuf>,
}

enum Stop {
    /// The rows need more memory than was given, so the caller tries fewer.
    TooLarge,
    Invalid(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

/// Where the entries of a shape with ids go, and the memory for them.
type Sharing<'a, 'm> = (&'a mut Interner, &'m mut Reservation);

type Step<T = ()> = std::result::Result<T, Stop>;

fn invalid(node: &Node, problem: &str) -> Stop {
    Stop::Invalid(Error::argument(format_args!("field \"{}\" of the batch {problem}", node.path)))
}

/// Refuses `nulls` in a field that cannot have any.
fn check_nulls(node: &Node, nulls: &Nulls) -> Step {
    if node.nullable || nulls.is_empty() {
        return Ok(());
    }
    Err(invalid(node, "has nulls, but the shuffle's schema says that it cannot"))
}

fn check_bounds(node: &Node, array: &Array, picks: &Selection) -> Step {
    if picks.within(array.len) {
        return Ok(());
    }
    Err(invalid(node, "is shorter than its parent's length, offsets or indexes need"))
}

impl Shredder {
    /// The streams of `rows`, or `None` if they would take more than about `memory` bytes to make,
    /// or more than one record may hold. A shape with ids needs `sharing`.
    pub fn shred<'a>(
        &'a mut self,
        shape: &'a Shape,
        batch: &'a Array<'a>,
        rows: Range<usize>,
        memory: usize,
        sharing: Option<Sharing<'a, '_>>,
    ) -> Result<Option<Table<'a>>> {
        let rows = Selection::Range(rows);
        if !Nulls::of(batch, &rows).is_empty() {
            return Err(Error::argument(
                "a batch's rows cannot be null: only its columns' values can",
            ));
        }
        self.shred_field(shape, &shape.root, batch, &rows, memory, sharing)
    }

    fn shred_field<'a>(
        &'a mut self,
        shape: &'a Shape,
        node: &Node,
        array: &'a Array<'a>,
        picks: &Selection,
        memory: usize,
        mut sharing: Option<Sharing<'a, '_>>,
    ) -> Result<Option<Table<'a>>> {
        if self.copies.iter().map(|copy| copy.with_spare().len()).sum::<usize>() > 2 * memory {
            self.copies.clear();
        }
        self.copies.resize_with(shape.streams.len(), OutBuf::default);
        self.copies.iter_mut().for_each(|copy| copy.truncate(0));
        let borrowed = vec![None; shape.streams.len()];
        let lent = sharing.as_mut().map(|(interner, memory)| (&mut **interner, &mut **memory));
        let mut work =
            Work { shape, copies: &mut self.copies, borrowed, memory, bytes: 0, sharing: lent };
        match work.open_level(0, picks.len()).and_then(|()| work.field(node, array, picks)) {
            Ok(()) => {}
            Err(Stop::TooLarge) => return Ok(None),
            Err(Stop::Invalid(error)) => return Err(error),
        }
        let streams = work.borrowed.into_iter().zip(&self.copies);
        let streams = streams.map(|(borrowed, copy)| borrowed.unwrap_or(copy.bytes()));
        let entry_sets = sharing.map_or(&[][..], |(interner, _)| &interner.entry_sets);
        Table::new(shape, picks.len(), streams.collect(), entry_sets).map(Some)
    }
}

/// The state of one call to shred. Each stream is either borrowed from the host or made in `copies`.
struct Work<'a, 'w> {
    shape: &'a Shape,
    copies: &'w mut [OutBuf],
    borrowed: Vec<Option<&'a [u8]>>,
    /// What may still be allocated.
    memory: usize,
    /// The size of the streams so far.
    bytes: usize,
    sharing: Option<Sharing<'w, 'w>>,
}

impl<'a> Work<'a, '_> {
    /// Takes the memory for `items` of this size from what may still be allocated.
    fn spend(&mut self, items: usize, size: usize) -> Step {
        self.memory = self.memory.checked_sub(items.saturating_mul(size)).ok_or(Stop::TooLarge)?;
        Ok(())
    }

    /// Adds to the size of the streams, which must fit one record.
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

    /// Sets the field's null bit for each of `nulls`.
    fn mark(&mut self, node: &Node, nulls: &Nulls) {
        if !nulls.is_empty() {
            let (width, masks) = (self.shape.streams[node.mask].width, self.made(node.mask));
            with_width!(width, |W| mark::<W>(masks, node.bit, nulls));
        }
    }

    /// Shreds the picked items of a field. Nested types recurse through here.
    /// Its callees are not inlined, which keeps its stack frame small.
    fn field(&mut self, node: &Node, array: &Array<'a>, picks: &Selection) -> Step {
        check_bounds(node, array, picks)?;
        let temporary = picks.len().saturating_mul(temporary_bytes(node, array, picks));
        self.spend(temporary, 1)?;
        let nulls = match node.kind {
            Kind::Null if matches!(array.encoding, Encoding::Null) => Nulls::default(),
            _ => Nulls::of(array, picks),
        };
        check_nulls(node, &nulls)?;
        // The picks as indexes into the array's buffers, and so with its offset.
        let whole = match array.encoding {
            Encoding::Null => Selection::absent(picks.len()),
            _ => picks.moved(array.offset),
        };
        match (&node.kind, array.encoding) {
            (Kind::Dictionary { .. } | Kind::Interned, _) if node.shared.is_some() => {
                self.shared_dictionary(node, array, picks, &nulls)?
            }
            (Kind::Dictionary { .. }, _) => self.dictionary(node, array, picks, &nulls)?,
            (_, Encoding::Dictionary { .. }) => {
                self.mark(node, &nulls);
                self.field(
                    node,
                    array.child(0),
                    &Selection::Each(indexes(node, array, picks, &nulls)?),
                )?
            }
            (Kind::Union { .. }, _) => self.union(node, array, &whole, &nulls)?,
            (Kind::Runs { .. }, _) => self.runs(node, array, picks)?,
            (Kind::List { .. }, _) => {
                self.mark(node, &nulls);
                self.list(node, array, &whole, &nulls)?
            }
            (Kind::Struct, _) => {
                self.mark(node, &nulls);
                let picks = nulls.without(&whole);
                for (at, child) in node.children.iter().enumerate() {
                    self.field(child, array.child(at), &picks)?;
                }
            }
            _ => self.flat(node, array, &whole, &nulls)?,
        }
        self.memory += temporary;
        Ok(())
    }

    #[inline(never)]
    fn flat(&mut self, node: &Node, array: &Array<'a>, whole: &Selection, nulls: &Nulls) -> Step {
        self.mark(node, nulls);
        let data = array.buffers[0];
        match node.kind {
            Kind::Boolean { values } => self.booleans(values, data, whole, nulls),
            Kind::Number { values, width, .. } => {
                with_width!(width, |W| self.numbers::<W>(values, data, whole, nulls))
            }
            Kind::Wide { words: 2, .. } => self.wide::<2>(node, data, whole, nulls),
            Kind::Wide { .. } => self.wide::<4>(node, data, whole, nulls),
            Kind::Text { .. } => self.text(node, array, whole, nulls),
            _ => Ok(()),
        }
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

/// The most bytes of temporary index lists that a field holds for each pick while it is shredded.
fn temporary_bytes(node: &Node, array: &Array, picks: &Selection) -> usize {
    match node.kind {
        _ if node.shared.is_some() => 64,
        _ if matches!(picks, Selection::Each(_)) => 40,
        _ if matches!(array.encoding, Encoding::Dictionary { .. }) => 40,
        Kind::Null | Kind::Boolean { .. } | Kind::Number { .. } => 0,
        Kind::Wide { .. } if matches!(picks, Selection::Range(_)) => 0,
        Kind::Struct if array.validity.is_none() && matches!(array.encoding, Encoding::Plain) => 0,
        _ => 40,
    }
}
