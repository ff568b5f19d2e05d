//! Builds Arrow arrays from streams.

mod rebuild;
mod shared;

use std::sync::Arc;

use arrow_data::ByteView;
use bytes::Bytes;

pub(crate) use self::rebuild::SCRATCH_PER_ITEM;
use super::array::{Selection, fill, sign, unsigned, widen, with_width};
use super::built::{Built, Form};
use super::node::{Extent, Kind, Node};
use super::pages::{Allocator, Queue};
use super::shape::Shape;
use super::table::Table;
use crate::codec::bytes::require;
use crate::codec::simd::vectorized;
use crate::error::{Error, Result};
use crate::model::packed::copy_short;

enum Stop {
    /// The rows do not fit one batch, so the caller tries fewer. An offset, a run end or a dictionary index is
    /// too narrow, too much would be copied, or ordered dictionaries contradict each other.
    Overflow,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Buffers = [Option<Bytes>; 2];
type Step<T> = std::result::Result<T, Stop>;

/// Fails unless a signed number of this width holds `value`.
fn check_fits(value: usize, width: usize) -> Step<()> {
    if value >> (8 * width - 1) == 0 { Ok(()) } else { Err(Stop::Overflow) }
}

/// Builds the array of the one column that some records have, or gives `None` if its type cannot hold them all.
type ColumnOf =
    fn(&Arc<Shape>, &mut dyn Iterator<Item = &[u8]>, &Allocator) -> Result<Option<Built>>;

pub(super) struct Assembler<'a> {
    pub table: &'a Table<'a>,
    /// The queues whose first bytes are the table's streams. A batch can share their pages.
    pub queues: &'a [Queue],
    pub allocator: &'a Allocator,
    /// Entries are records, which must be collected into streams of their own before they are assembled.
    pub column_of: ColumnOf,
}

impl Assembler<'_> {
    /// The table as a struct of columns, or `None` if its types cannot hold so many rows in one batch.
    pub fn batch(&self) -> Result<Option<Built>> {
        match self.array(&self.table.shape.root, &Selection::Range(0..self.table.rows)) {
            Ok(batch) => Ok(Some(batch)),
            Err(Stop::Overflow) => Ok(None),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// A buffer of `values` as numbers of this width.
    #[inline(always)]
    fn numbers(&self, width: usize, values: impl ExactSizeIterator<Item = u64>) -> Result<Bytes> {
        self.allocator.buffer(values.len() * width, |items| fill(items, width, values))
    }

    /// A bitmap with a bit for each picked item of a stream, which is set if the item's `bit` equals `wanted`.
    fn bitmap(&self, stream: usize, bit: usize, wanted: bool, picks: &Selection) -> Result<Bytes> {
        let (items, width) = (self.table.streams[stream], self.table.shape.streams[stream].width);
        self.allocator.buffer(8 * picks.len().div_ceil(64), |bytes| {
            let words = bytemuck::cast_slice_mut(bytes);
            with_width!(width, |W| fill_bits::<W>(words, items.as_chunks().0, bit, wanted, picks))
        })
    }

    /// The array of a field's picked items. If `picks` is a range, it starts at 0.
    fn array(&self, node: &Node, picks: &Selection) -> Step<Built> {
        if matches!(node.kind, Kind::Interned) {
            return self.interned(node, picks);
        }
        let form = match node.kind {
            Kind::Null | Kind::Union { .. } | Kind::Runs { .. } => Form::NoBitmap,
            Kind::Dictionary { .. } => Form::Dictionary,
            Kind::Text { extent: Extent::Views, .. } => Form::Views,
            _ => Form::Usual,
        };
        let (table, mut array) = (self.table, Built { form, len: picks.len(), ..Built::default() });
        if form != Form::NoBitmap && node.nullable && table.has_nulls(node) {
            set_validity(&mut array, self.bitmap(node.mask, node.bit, false, picks)?);
        }
        match node.kind {
            Kind::Null => array.null_count = array.len,
            Kind::Boolean { values } => {
                array.buffers[0] = Some(self.bitmap(values, 0, true, picks)?)
            }
            Kind::Number { values, width, .. } => {
                let picked = picks.iter().map(|at| unsigned(table.streams[values], width, at));
                array.buffers[0] = Some(match picks {
                    Selection::Range(run) => {
                        self.queues[values].front(run.end * width, self.allocator)?
                    }
                    _ => self.numbers(width, picked)?,
                });
            }
            Kind::Wide { first, stored, words, .. } => {
                array.buffers[0] = Some(self.wide(first, stored, words, picks)?);
            }
            Kind::Text { extent, .. }
                if let Some(field) =
                    node.shared.filter(|field| table.ids(*field).any(|id| id != 0)) =>
            {
                array.buffers = self.shared_text(field, extent, picks)?
            }
            Kind::Text { level, bytes, extent } => {
                array.buffers = self.text(level, bytes, extent, picks)?
            }
            Kind::List { level, extent } => {
                let mut items;
                (array.buffers, items) = self.extents(level, extent, picks)?;
                if let Selection::Each(items) = &mut items {
                    items.extend(picks.iter().flat_map(|at| table.range(level, at)));
                }
                array.children = self.children(node, &items)?;
                if node.shared.is_some() {
                    self.add_shared_lists(node, picks, &mut array)?;
                }
            }
            Kind::Interned => unreachable!(),
            Kind::Struct => {
                array.children = self.children(node, picks)?;
                if let Some(validity) = &array.validity {
                    self.pass_nulls_down(node, &mut array.children, validity)?;
                }
            }
            Kind::Union { .. } => self.union(node, picks, &mut array)?,
            Kind::Dictionary { .. } if node.shared.is_some() => {
                self.shared_dictionary(node, picks, &mut array)?
            }
            Kind::Dictionary { .. } => self.dictionary(node, picks, &mut array)?,
            Kind::Runs { width } => array.children = self.runs(node, width, picks)?,
        }
        Ok(array)
    }

    /// Makes a struct's nullable fields null wherever `validity` is. Some consumers look only at the fields, as
    /// pandas does for an interval, and would take the stored zeros for values.
    fn pass_nulls_down(&self, node: &Node, fields: &mut [Built], validity: &Bytes) -> Result<()> {
        for (node, field) in node.children.iter().map(Node::declared).zip(fields) {
            field.converted = None;
            if node.nullable && field.form != Form::NoBitmap {
                let both = match &field.validity {
                    None => validity.clone(),
                    Some(own) => self.allocator.buffer(validity.len(), |both| {
                        let bytes = own.iter().zip(validity.iter()).map(|(own, outer)| own & outer);
                        both.iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
                    })?,
                };
                set_validity(field, both);
            }
            if matches!(node.kind, Kind::Struct) {
                self.pass_nulls_down(node, &mut field.children, validity)?;
            }
        }
        Ok(())
    }

    fn text(&self, level: usize, bytes: usize, extent: Extent, picks: &Selection) -> Step<Buffers> {
        let ([offsets, _], items) = self.extents(level, extent, picks)?;
        let strings = || picks.iter().map(|at| self.table.string(level, bytes, at));
        let text = match items {
            Selection::Range(run) => self.queues[bytes].front(run.end, self.allocator)?,
            _ => self.joined(strings(), strings().map(<[u8]>::len).sum())?,
        };
        let Some(mut places) = offsets else { return Ok([Some(text), None]) };
        if extent == Extent::Views {
            places = self.views(&places, &text)?;
        }
        Ok([Some(places), Some(text)])
    }

    /// The views of the strings that 4-byte `offsets` mark in `text`.
    fn views(&self, offsets: &[u8], text: &[u8]) -> Result<Bytes> {
        let offsets: &[u32] = bytemuck::cast_slice(offsets);
        self.allocator.buffer(16 * (offsets.len() - 1), |out| {
            let views = offsets.windows(2).map(|pair| view(text, pair[0], pair[1] - pair[0]));
            bytemuck::cast_slice_mut(out)
                .iter_mut()
                .zip(views)
                .for_each(|(place, view)| *place = view);
        })
    }

    /// A buffer of `strings`, which have `len` bytes in all.
    fn joined<'s>(&self, strings: impl Iterator<Item = &'s [u8]>, len: usize) -> Result<Bytes> {
        self.allocator.buffer(len, |mut text| {
            for string in strings {
                copy_short(string, text.split_off_mut(..string.len()).expect("they were summed"));
            }
        })
    }

    fn children(&self, node: &Node, picks: &Selection) -> Step<Vec<Built>> {
        let mut children = Vec::with_capacity(node.children.len());
        for child in &node.children {
            children.push(self.array(child, picks)?);
        }
        Ok(children)
    }

    fn wide(&self, first: usize, stored: usize, words: usize, picks: &Selection) -> Result<Bytes> {
        self.allocator.buffer(picks.len() * 8 * words, |bytes| {
            let wide = bytemuck::cast_slice_mut::<_, u64>(bytes);
            if let (Selection::Range(_), 1, 2) = (picks, stored, words) {
                let each = wide
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(self.table.streams[first].as_chunks::<8>().0);
                return vectorized!(
                    each.for_each(|(pair, low)| *pair = [widen(low), sign(widen(low))])
                );
            }
            for (number, at) in wide.chunks_mut(words).zip(picks.iter()) {
                number.copy_from_slice(&self.table.wide(first, stored, at)[..words]);
            }
        })
    }

    /// The buffers that say where each picked string or list lies. Views get offsets, for the caller to convert.
    /// Also gives the selection of their items. Unless `picks` is one range, that is empty, for the caller to fill.
    fn extents(
        &self,
        level: usize,
        extent: Extent,
        picks: &Selection,
    ) -> Step<(Buffers, Selection)> {
        let (all, mut packed) = (&self.table.offsets[level], Vec::new());
        let (offsets, items) = match picks {
            Selection::Range(run) => (&all[..=run.end], Selection::Range(0..all[run.end] as usize)),
            _ => {
                packed.push(0);
                picks
                    .iter()
                    .for_each(|at| packed.push(packed[packed.len() - 1] + (all[at + 1] - all[at])));
                (&packed[..], Selection::Each(Vec::new()))
            }
        };
        let sizes = || offsets.windows(2).map(|pair| u64::from(pair[1] - pair[0]));
        check_fits(offsets[offsets.len() - 1] as usize, 4)?;
        let buffers = match extent {
            Extent::Offsets(4) | Extent::Views => {
                let bytes: &[u8] = bytemuck::cast_slice(offsets);
                [
                    Some(self.allocator.buffer(bytes.len(), |copy| copy.copy_from_slice(bytes))?),
                    None,
                ]
            }
            Extent::Offsets(width) => {
                [Some(self.numbers(width, offsets.iter().map(|&offset| offset.into()))?), None]
            }
            Extent::Ranges(width) => {
                let starts = offsets[..picks.len()].iter().map(|&start| start.into());
                [Some(self.numbers(width, starts)?), Some(self.numbers(width, sizes())?)]
            }
            Extent::Fixed(size) => {
                require(
                    sizes().all(|each| each == size as u64),
                    "an item does not have its type's size",
                )?;
                [None, None]
            }
        };
        Ok((buffers, items))
    }
}

/// `bitmap` is whole words, with no bit set past the array's length.
fn set_validity(array: &mut Built, bitmap: Bytes) {
    let words: &[u64] = bytemuck::cast_slice(&bitmap);
    let valid = vectorized!(words.iter().map(|word| word.count_ones()).sum::<u32>());
    (array.null_count, array.validity) = (array.len - valid as usize, Some(bitmap));
}

/// The view of `len` bytes at `offset` of an array's one buffer.
#[inline(always)]
fn view(text: &[u8], offset: u32, len: u32) -> u128 {
    let rest = &text[offset as usize..];
    let start = rest
        .first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
    let start = u128::from_le_bytes(start);
    match len {
        ..=12 => (start & !(!0 << (8 * len))) << 32 | u128::from(len),
        _ => ByteView { length: len, prefix: start as u32, buffer_index: 0, offset }.as_u128(),
    }
}

fn fill_bits<const W: usize>(
    words: &mut [u64],
    items: &[[u8; W]],
    bit: usize,
    wanted: bool,
    picks: &Selection,
) {
    let test = move |item: &[u8; W]| u64::from((widen(item) >> bit & 1 == 1) == wanted);
    match picks {
        Selection::Range(run) => {
            let word = move |items: &[[u8; W]]| {
                items.iter().enumerate().fold(0, |word, (at, item)| word | test(item) << at)
            };
            let (whole, rest) = items[run.clone()].as_chunks::<64>();
            vectorized!({
                words.iter_mut().zip(whole).for_each(|(to, items)| *to = word(items));
                words[whole.len()..].fill(word(rest));
            });
        }
        _ => {
            words.fill(0);
            for (place, at) in picks.iter().enumerate() {
                words[place / 64] |= test(&items[at]) << (place % 64);
            }
        }
    }
}
