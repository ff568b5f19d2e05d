//! Builds Arrow arrays from streams. They are valid by construction, but for the UTF-8 of their strings.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder, ByteView};
use arrow_schema::DataType;

use super::array::{Picks, fill, sign, unsigned, widen, with_width};
use super::pages::{Queue, SparePages};
use super::shape::{Extent, Kind, Node};
use super::table::Table;
use crate::codec::bytes::require;
use crate::codec::simd::vectorized;
use crate::error::{Error, Result};

enum Stop {
    /// An offset, a run end or a dictionary index is too narrow for so many rows, or they come
    /// from several ordered dictionaries.
    Overflow,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Step<T> = std::result::Result<T, Stop>;

/// Fails unless a signed number of this width holds `value`.
fn check_fits(value: usize, width: usize) -> Step<()> {
    if value >> (8 * width - 1) == 0 { Ok(()) } else { Err(Stop::Overflow) }
}

/// A bitmap of whether each item's `bit` equals `wanted`.
fn bitmap<const W: usize>(items: &[u8], bit: usize, wanted: bool, picks: &Picks) -> BooleanBuffer {
    let items = items.as_chunks::<W>().0;
    let test = |item: &[u8; W]| (widen(item) >> bit & 1 == 1) == wanted;
    match picks {
        Picks::Run(run) => {
            let word = |items: &[[u8; W]]| {
                items
                    .iter()
                    .enumerate()
                    .fold(0, |word, (at, item)| word | u64::from(test(item)) << at)
            };
            let (whole, rest) = items[run.clone()].as_chunks::<64>();
            let mut words = vec![word(rest); whole.len() + 1];
            let each = words.iter_mut().zip(whole);
            vectorized!(each.for_each(|(to, items)| *to = word(items)));
            BooleanBuffer::new(Buffer::from_vec(words), 0, run.len())
        }
        Picks::Each(each) => BooleanBuffer::collect_bool(each.len(), |at| test(&items[each[at]])),
    }
}

pub(super) struct Assembler<'a> {
    pub table: &'a Table<'a>,
    /// The table's streams lie at their fronts.
    pub queues: &'a [Queue],
    pub spares: &'a Arc<SparePages>,
    pub check_text: bool,
}

impl Assembler<'_> {
    /// The table as a struct of columns, or `None` if its types cannot hold so many rows in one batch.
    pub fn batch(&self) -> Result<Option<ArrayData>> {
        match self.array(&self.table.shape.root, &Picks::Run(0..self.table.rows)) {
            Ok(batch) => Ok(Some(batch)),
            Err(Stop::Overflow) => Ok(None),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// A buffer of `values` as numbers of this width.
    #[inline(always)]
    fn numbers(&self, width: usize, values: impl ExactSizeIterator<Item = u64>) -> Result<Buffer> {
        self.spares.buffer(values.len() * width, |items| fill(items, width, values))
    }

    fn copied(&self, bytes: &[u8]) -> Result<Buffer> {
        self.spares.buffer(bytes.len(), |copy| copy.copy_from_slice(bytes))
    }

    /// A run of picks always starts at the first item.
    fn array(&self, node: &Node, picks: &Picks) -> Step<ArrayData> {
        let (table, mut array) =
            (self.table, ArrayData::builder(node.data_type.clone()).len(picks.len()));
        if table.has_nulls(node)
            && !matches!(node.kind, Kind::Null | Kind::Union { .. } | Kind::Runs { .. })
        {
            let masks = table.streams[node.mask];
            let valid = with_width!(table.shape.streams[node.mask].width, |W| bitmap::<W>(
                masks, node.bit, false, picks
            ));
            array = array.nulls(Some(NullBuffer::new(valid)));
        }
        let array = match node.kind {
            Kind::Null => array,
            Kind::Boolean { values } => {
                array.add_buffer(bitmap::<1>(table.streams[values], 0, true, picks).into_inner())
            }
            Kind::Number { values, width, .. } => array.add_buffer(match picks {
                Picks::Run(run) => self.queues[values].front(run.end * width)?,
                _ => self.numbers(
                    width,
                    picks.iter().map(|at| unsigned(table.streams[values], width, at)),
                )?,
            }),
            Kind::Wide { first, stored, words, .. } => {
                array.add_buffer(self.wide(first, stored, words, picks)?)
            }
            Kind::Text { level, bytes, extent } => {
                let (buffers, items) = self.extents(level, extent, picks)?;
                let text = match items {
                    Picks::Run(run) => self.queues[bytes].front(run.end)?,
                    Picks::Each(_) => {
                        let strings =
                            picks.iter().map(|at| &table.streams[bytes][table.range(level, at)]);
                        self.copied(&strings.collect::<Vec<_>>().concat())?
                    }
                };
                let views = (extent == Extent::Views)
                    .then(|| {
                        self.spares.buffer(16 * picks.len(), |out| {
                            fill_views(
                                buffers[0].typed_data(),
                                &text,
                                bytemuck::cast_slice_mut(out),
                            )
                        })
                    })
                    .transpose()?;
                array.buffers(views.map_or(buffers, |views| vec![views])).add_buffer(text)
            }
            Kind::List { level, extent } => {
                let (buffers, mut items) = self.extents(level, extent, picks)?;
                if let Picks::Each(items) = &mut items {
                    items.extend(picks.iter().flat_map(|at| table.range(level, at)));
                }
                array.buffers(buffers).add_child_data(self.array(&node.children[0], &items)?)
            }
            Kind::Struct => array.child_data(self.children(node, picks)?),
            Kind::Union { .. } => self.union(node, picks, array)?,
            Kind::Dictionary { .. } => self.dictionary(node, picks, array)?,
            Kind::Runs { width } => self.runs(node, width, picks, array)?,
        };
        if self.check_text && matches!(node.kind, Kind::Text { .. }) {
            let invalid = |cause| {
                Error::argument(format_args!("field \"{}\" is not valid: {cause}", node.path))
            };
            return Ok(array.build().map_err(invalid)?);
        }
        Ok(trust(array))
    }

    fn children(&self, node: &Node, picks: &Picks) -> Step<Vec<ArrayData>> {
        node.children.iter().map(|child| self.array(child, picks)).collect()
    }

    fn wide(&self, first: usize, stored: usize, words: usize, picks: &Picks) -> Result<Buffer> {
        self.spares.buffer(picks.len() * 8 * words, |bytes| {
            let wide = bytemuck::cast_slice_mut::<_, u64>(bytes);
            if let (Picks::Run(_), 1, 2) = (picks, stored, words) {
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

    /// The buffers that say where each picked string or list lies, with offsets standing in for
    /// views. Then their items, if those are one run, or else no picks.
    fn extents(&self, level: usize, extent: Extent, picks: &Picks) -> Step<(Vec<Buffer>, Picks)> {
        let (all, mut packed) = (&self.table.offsets[level], Vec::new());
        let (offsets, items) = match picks {
            Picks::Run(run) => (&all[..=run.end], Picks::Run(0..all[run.end] as usize)),
            _ => {
                packed.push(0);
                picks
                    .iter()
                    .for_each(|at| packed.push(packed[packed.len() - 1] + (all[at + 1] - all[at])));
                (&packed[..], Picks::Each(Vec::new()))
            }
        };
        let sizes = || offsets.windows(2).map(|pair| u64::from(pair[1] - pair[0]));
        check_fits(offsets[offsets.len() - 1] as usize, 4)?;
        let buffers = match extent {
            Extent::Offsets(4) | Extent::Views => vec![self.copied(bytemuck::cast_slice(offsets))?],
            Extent::Offsets(width) => {
                vec![self.numbers(width, offsets.iter().map(|&offset| offset.into()))?]
            }
            Extent::Ranges(width) => {
                let starts = offsets[..picks.len()].iter().map(|&start| start.into());
                vec![self.numbers(width, starts)?, self.numbers(width, sizes())?]
            }
            Extent::Fixed(size) => {
                require(
                    sizes().all(|each| each == size as u64),
                    "an item does not have its type's size",
                )?;
                Vec::new()
            }
        };
        Ok((buffers, items))
    }

    fn union(&self, node: &Node, picks: &Picks, array: ArrayDataBuilder) -> Step<ArrayDataBuilder> {
        let Kind::Union { choices, ref ids, dense } = node.kind else { unreachable!() };
        let choice = |at: usize| usize::from(self.table.streams[choices][at]);
        require(picks.iter().all(|at| choice(at) < ids.len()), "a union has an unknown type")?;
        let array =
            array.add_buffer(self.numbers(1, picks.iter().map(|at| ids[choice(at)] as u64))?);
        if !dense {
            return Ok(array.child_data(self.children(node, picks)?));
        }
        check_fits(picks.len(), 4)?;
        let mut members = vec![Vec::new(); ids.len()];
        let offsets = self.numbers(
            4,
            picks.iter().map(|at| {
                members[choice(at)].push(at);
                members[choice(at)].len() as u64 - 1
            }),
        )?;
        let children = node
            .children
            .iter()
            .zip(members)
            .map(|(child, items)| self.array(child, &Picks::Each(items)));
        Ok(array.add_buffer(offsets).child_data(children.collect::<Step<_>>()?))
    }

    fn dictionary(
        &self,
        node: &Node,
        picks: &Picks,
        array: ArrayDataBuilder,
    ) -> Step<ArrayDataBuilder> {
        let Kind::Dictionary { width, signed, ranks } = node.kind else { unreachable!() };
        let (table, values) = (self.table, &node.children[0]);
        let mut known = HashMap::<Vec<u8>, usize, rapidhash::fast::RandomState>::default();
        let (mut entries, mut key) = (Vec::new(), Vec::new());
        let indexes = picks.iter().map(|at| {
            if table.is_masked(node, at) {
                return 0;
            }
            key.clear();
            table.item_key::<true>(values, at, &mut key);
            known.get(&key).copied().unwrap_or_else(|| {
                known.insert(key.clone(), entries.len());
                entries.push(at);
                entries.len() - 1
            })
        });
        let mut indexes: Vec<_> = indexes.map(|index| index as u32).collect();
        check_fits(entries.len().saturating_sub(1) >> u32::from(!signed), width)?;
        if let Some(ranks) = ranks.filter(|_| !entries.is_empty()) {
            // Two ordered dictionaries have no common order, so a batch takes its rows from one.
            let marks = picks
                .iter()
                .map(|at| unsigned(table.streams[ranks], 8, at))
                .filter(|rank| *rank != 0);
            let first = unsigned(table.streams[ranks], 8, entries[0]);
            if marks.fold(0, |bits, rank| bits | (rank ^ first)) >> 32 != 0 {
                return Err(Stop::Overflow);
            }
            let mut order: Vec<_> = (0..entries.len()).collect();
            order.sort_by_key(|&entry| unsigned(table.streams[ranks], 8, entries[entry]));
            let mut places = vec![0; order.len()];
            order.iter().enumerate().for_each(|(place, &entry)| places[entry] = place as u32);
            indexes.iter_mut().for_each(|index| *index = places[*index as usize]);
            entries = order.into_iter().map(|entry| entries[entry]).collect();
        }
        let indexes = self.numbers(width, indexes.into_iter().map(u64::from))?;
        Ok(array.add_buffer(indexes).add_child_data(self.array(values, &Picks::Each(entries))?))
    }

    fn runs(
        &self,
        node: &Node,
        width: usize,
        picks: &Picks,
        array: ArrayDataBuilder,
    ) -> Step<ArrayDataBuilder> {
        check_fits(picks.len(), width)?;
        let (mut firsts, mut ends, mut key, mut last) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (place, at) in picks.iter().enumerate() {
            key.clear();
            self.table.item_key::<true>(&node.children[0], at, &mut key);
            if key == last {
                ends.pop();
            } else {
                firsts.push(at);
                std::mem::swap(&mut key, &mut last);
            }
            ends.push(place as u64 + 1);
        }
        let DataType::RunEndEncoded(field, _) = &node.data_type else { unreachable!() };
        let ends = ArrayData::builder(field.data_type().clone())
            .len(ends.len())
            .add_buffer(self.numbers(width, ends.into_iter())?);
        Ok(array
            .add_child_data(trust(ends))
            .add_child_data(self.array(&node.children[0], &Picks::Each(firsts))?))
    }
}

fn fill_views(offsets: &[u32], text: &[u8], out: &mut [u128]) {
    let views = offsets.windows(2).map(|pair| {
        let (rest, len) = (&text[pair[0] as usize..], pair[1] - pair[0]);
        let start = rest
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
        let start = u128::from_le_bytes(start);
        match len {
            ..=12 => (start & !(!0 << (8 * len))) << 32 | u128::from(len),
            _ => ByteView { length: len, prefix: start as u32, buffer_index: 0, offset: pair[0] }
                .as_u128(),
        }
    });
    out.iter_mut().zip(views).for_each(|(place, view)| *place = view);
}

#[allow(unsafe_code)]
fn trust(array: ArrayDataBuilder) -> ArrayData {
    // SAFETY: every length, offset and index was computed here, from streams that `Table::new` checked.
    // Strings come here only on their way to a C host, which gets the bytes that a host wrote.
    unsafe { array.build_unchecked() }
}
