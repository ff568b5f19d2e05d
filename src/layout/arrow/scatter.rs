//! Copies a table's rows to row groups: a stream at a time, with no records in between.

use std::borrow::Cow;
use std::ops::Range;

use rapidhash::v3::{DEFAULT_RAPID_SECRETS, rapidhash_v3};

use super::array::{fill, with_width};
use super::row_group::{mix, mix_items};
use super::shape::Role;
use super::table::Table;
use crate::codec::simd::vectorized;
use crate::error::Result;
use crate::layout::{Columns, Slot};
use crate::memory::prefetch;
use crate::model::packed::copy_short;
use crate::model::{BatchBuf, KeyField};

/// Tails are copied in strides of this size, which overwrites up to as many bytes after each.
pub(crate) const WILD_COPY_BYTES: usize = 64;

/// A table, with where each row starts and ends in every stream.
pub(crate) struct Rows<'a> {
    pub table: &'a Table<'a>,
    /// The size of each row's tail.
    pub tails: Vec<u32>,
    /// For each level but 0: the offsets of the rows' items there, with one more at the end.
    ends: Vec<Cow<'a, [u32]>>,
    /// For a shape with ids: each row's hash, or zero until they are computed.
    hashes: Vec<u64>,
}

impl<'a> Rows<'a> {
    pub fn new(table: &'a Table<'a>) -> Self {
        let shape = table.shape;
        let mut ends = Vec::with_capacity(shape.levels.len());
        ends.push(Cow::Borrowed(&[][..]));
        for (level, offsets) in shape.levels.iter().zip(&table.offsets).skip(1) {
            ends.push(match level.parent {
                0 => Cow::Borrowed(&offsets[..]),
                parent => ends[parent].iter().map(|&end| offsets[end as usize]).collect(),
            });
        }
        let mut tails = vec![0; table.rows];
        for stream in shape.tails.iter().map(|&tail| &shape.streams[tail]) {
            let (ends, width) = (&ends[stream.level][..], stream.width as u32);
            let each = tails.iter_mut().zip(ends).zip(&ends[1..]);
            vectorized!(each.for_each(|((tail, start), end)| *tail += (end - start) * width));
        }
        Self { table, tails, ends, hashes: vec![0; if shape.has_ids() { table.rows } else { 0 }] }
    }

    /// Gives each row of a shape with ids a hash that depends on its values alone.
    pub fn hash(&mut self) {
        let (table, mut entries) = (self.table, Vec::new());
        self.hashes.fill(DEFAULT_RAPID_SECRETS.seed);
        for (at, stream) in table.shape.streams.iter().enumerate() {
            let items = match stream.shared.map(|field| (field, &table.shape.shared[field])) {
                None if stream.role.is_stored() => table.streams[at],
                Some((number, field)) if field.ids == at => {
                    entries.clear();
                    entries.extend(table.ids(number).enumerate().map(|(item, id)| match id {
                        0 => match (table.string(field.level, field.bytes, item), &field.list_view)
                        {
                            ([], Some(node)) => table.hash_value(node, item),
                            (entry, _) => field.hash_inline(entry),
                        },
                        id => table.hash_of_id(number, id),
                    }));
                    bytemuck::cast_slice(&entries)
                }
                _ => continue,
            };
            if stream.level == 0 {
                mix_items(&mut self.hashes, items, stream.width);
                continue;
            }
            for (hash, ends) in self.hashes.iter_mut().zip(self.ends[stream.level].windows(2)) {
                let row = &items[ends[0] as usize * stream.width..ends[1] as usize * stream.width];
                *hash = mix(*hash, rapidhash_v3(row));
            }
        }
    }

    /// The size of the largest row as a record.
    pub fn largest(&self) -> usize {
        self.table.shape.head_bytes
            + vectorized!(self.tails.iter().fold(0, |most, tail| most.max(*tail))) as usize
    }

    /// The size of `rows` as records.
    pub fn bytes(&self, rows: Range<usize>) -> usize {
        let heads = rows.len() * self.table.shape.head_bytes;
        heads + vectorized!(self.tails[rows].iter().map(|&tail| tail as usize).sum::<usize>())
    }

    /// The rows from `first` on that make about `bytes` as records. There is at least one.
    pub fn piece(&self, first: usize, mut bytes: usize) -> Range<usize> {
        let fits = |tail: &&u32| {
            let left = bytes.checked_sub(self.table.shape.head_bytes + **tail as usize);
            left.inspect(|left| bytes = *left).is_some()
        };
        first..first + self.tails[first..].iter().take_while(fits).count().max(1)
    }

    /// The size of the entries that will be copied into a row's key.
    pub fn named_bytes(&self, key: &[KeyField], row: usize) -> usize {
        let Table { shape, entry_sets, .. } = self.table;
        let fields = shape.shared.iter().enumerate().filter(|(at, field)| {
            !entry_sets[*at].ranked && key.iter().any(|key| key.position as usize == field.column)
        });
        let sizes = fields.flat_map(|(at, field)| {
            let items = match shape.streams[field.ids].level {
                0 => row..row + 1,
                level => self.ends[level][row] as usize..self.ends[level][row + 1] as usize,
            };
            let ids = items.map(move |item| self.table.id(at, item)).filter(|id| *id != 0);
            ids.map(move |id| entry_sets[at].entry(id).len())
        });
        sizes.sum()
    }

    /// See [`Columns::copy_to`].
    fn scatter(&self, first: usize, slots: &[Slot], room: usize, out: &mut [u8]) {
        let Table { shape, streams, .. } = self.table;
        if slots.is_empty() {
            return;
        }
        // Tails go first, since copying a record's tail may overwrite the head of the next record.
        self.scatter_tails(first, slots, out);
        let mut counts = Vec::new();
        for &head in &shape.heads {
            let stream = &shape.streams[head];
            let items = if let Role::RowCounts(level) = stream.role {
                let ends = self.ends[level][first..].windows(2);
                counts.resize(4 * slots.len(), 0);
                fill(&mut counts, 4, ends.map(|row| (row[1] - row[0]).into()));
                &counts
            } else if stream.role == Role::RowHash {
                bytemuck::cast_slice(&self.hashes[first..])
            } else {
                &streams[head][first * stream.width..]
            };
            let out = &mut out[stream.place * room..];
            with_width!(stream.width, |W| match slots {
                [slot] => out[slot.offset(W)..][..W].copy_from_slice(&items[..W]),
                _ => scatter_items::<W>(items, slots, out),
            });
        }
    }

    fn scatter_tails(&self, first: usize, slots: &[Slot], out: &mut [u8]) {
        let Table { shape, streams, .. } = self.table;
        let sources = shape.tails.iter().map(|&tail| {
            let stream = &shape.streams[tail];
            (streams[tail], &self.ends[stream.level][first..=first + slots.len()], stream.width)
        });
        if let [slot] = slots {
            let mut to = &mut out[slot.tail as usize..];
            for (bytes, ends, width) in sources {
                let items = &bytes[ends[0] as usize * width..ends[1] as usize * width];
                copy_short(items, to.split_off_mut(..items.len()).expect("the slot has room"));
            }
            return;
        }
        let sources: Vec<_> = sources.collect();
        if sources.is_empty() {
            return;
        }
        vectorized!(for (row, slot) in slots.iter().enumerate() {
            if let Some(later) = slots.get(row + 8) {
                prefetch(out, later.tail as usize + 64);
                prefetch(out, later.tail as usize + 128);
            }
            let mut to = slot.tail as usize;
            for &(bytes, ends, width) in &sources {
                let (from, end) = (ends[row] as usize * width, ends[row + 1] as usize * width);
                match bytes.get(from..from + WILD_COPY_BYTES) {
                    Some(stride) if end - from <= WILD_COPY_BYTES => {
                        out[to..to + WILD_COPY_BYTES].copy_from_slice(stride)
                    }
                    _ => out[to..to + (end - from)].copy_from_slice(&bytes[from..end]),
                }
                to += end - from;
            }
        });
    }

    /// Appends `rows` to the values of `batch`, as records.
    pub fn pack(&self, rows: Range<usize>, batch: &mut BatchBuf) -> Result<()> {
        let (head, values) = (self.table.shape.head_bytes as u32, &mut batch.values);
        let (start, mut end) = (values.len as u32, 0);
        values.room(self.bytes(rows.clone()) + WILD_COPY_BYTES)?;
        let slots = self.tails[rows.clone()].iter().map(|tail| {
            let slot = Slot { row_group: end, row: 0, tail: end + head };
            end += head + tail;
            values.offsets.push(start + end);
            slot
        });
        let slots: Vec<_> = slots.collect();
        self.scatter(rows.start, &slots, 1, &mut values.data[start as usize..]);
        values.len += end as usize;
        batch.count += rows.len();
        Ok(())
    }
}

impl Columns for Rows<'_> {
    fn tails(&self) -> &[u32] {
        &self.tails
    }

    fn copy_to(&self, first: usize, slots: &[Slot], room: usize, out: &mut [u8]) {
        self.scatter(first, slots, room, out);
    }
}

impl Slot {
    /// The offset of its item in a stream of this width, counted from that stream's start in the first bucket.
    #[inline(always)]
    fn offset(&self, width: usize) -> usize {
        self.row_group as usize + self.row as usize * width
    }
}

#[inline(never)]
fn scatter_items<const W: usize>(items: &[u8], slots: &[Slot], out: &mut [u8]) {
    let place = |slot: &Slot| slot.offset(W);
    let (items, later) = (items.as_chunks::<W>().0, slots.get(16..).unwrap_or_default());
    for ((item, slot), later) in items.iter().zip(slots).zip(later) {
        // Writes go to one place for each partition, which is more than hardware prefetchers can follow.
        prefetch(out, place(later) + 64);
        out[place(slot)..][..W].copy_from_slice(item);
    }
    for (item, slot) in items.iter().zip(slots).skip(later.len()) {
        out[place(slot)..][..W].copy_from_slice(item);
    }
}
