//! Which entries each segment needs, and the bytes in which they are sent.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Entries, Interner, place};
use crate::codec::bytes::write_varint;
use crate::error::Result;
use crate::layout::arrow::Shape;
use crate::lock::lock;

/// An unordered dictionary is sent whole while its copies, one for each partition, take at most this many bytes.
/// Past that, a million identifiers in 2,000 partitions would turn 20 MB into 40 GB.
pub(super) const MOST_COPIES: usize = 256 << 20;
/// The same limit for a dictionary that only encodes the map's rows, as those of Parquet files do: its entries
/// are their distinct values, in order of appearance. Other maps will hardly have the same one.
const MOST_COPIES_OF_ENCODING: usize = 32 << 20;
/// So few copies are always sent.
const FEW_PARTITIONS: usize = 16;
/// With more partitions, an entry's use is tracked only if the entry is larger than the bits that this takes.
const MOST_PARTITIONS: usize = 8192;

/// For each field and partition, a bit for each entry that its frames name. Encoders set them, on any thread.
pub(crate) struct Usage {
    pub(super) partitions: usize,
    bitmaps: Mutex<Vec<Vec<Vec<u64>>>>,
    /// For each field: whether its bits are kept.
    tracked: Vec<AtomicBool>,
}

impl Usage {
    /// `None` if the shape has no ids.
    pub fn new(shape: &Shape, partitions: u32) -> Option<Self> {
        shape.has_ids().then(|| Self {
            partitions: partitions as usize,
            bitmaps: Mutex::new(vec![Vec::new(); shape.shared.len()]),
            tracked: shape.shared.iter().map(|_| true.into()).collect(),
        })
    }

    /// The memory needed to track entry `index`, which has `len` bytes, or `None` if it is not worth tracking.
    /// That is a bit for each partition, doubled since bitmaps grow in steps. Entry 0 also pays for the lists.
    pub(super) fn memory(&self, index: usize, len: usize) -> Option<usize> {
        let bits = self.partitions.div_ceil(4);
        let lists = if index == 0 { 56 * self.partitions } else { 0 };
        (self.partitions <= MOST_PARTITIONS || len >= bits).then_some(bits + lists)
    }

    pub(in crate::layout::arrow) fn is_tracked(&self, field: usize) -> bool {
        self.tracked[field].load(Ordering::Relaxed)
    }

    /// Every segment is sent all the entries of a field that is not tracked.
    pub(super) fn set_tracked(&self, field: usize, tracked: bool) {
        self.tracked[field].store(tracked, Ordering::Relaxed);
    }

    /// Records that a frame of `partition` names these ids.
    pub(in crate::layout::arrow) fn mark(
        &self,
        field: usize,
        partition: u32,
        ids: impl Iterator<Item = u64>,
    ) {
        let mut indexes = ids.filter(|id| *id != 0).map(|id| place(id).1).peekable();
        if !self.is_tracked(field) || indexes.peek().is_none() {
            return;
        }
        let bitmaps = &mut lock(&self.bitmaps)[field];
        bitmaps.resize(self.partitions, Vec::new());
        let bitmap = &mut bitmaps[partition as usize];
        for index in indexes {
            if index / 64 >= bitmap.len() {
                bitmap.resize(index / 64 + 1, 0);
            }
            bitmap[index / 64] |= 1 << (index % 64);
        }
    }

    fn take(&self, field: usize, partition: u32) -> Vec<u64> {
        let mut bitmaps = lock(&self.bitmaps);
        bitmaps[field].get_mut(partition as usize).map(std::mem::take).unwrap_or_default()
    }
}

/// For each field, a bit for each entry that one segment has been sent.
#[derive(Default)]
pub(crate) struct Sent(Vec<Vec<u64>>);

type Out<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

impl Interner {
    /// The bytes that count against the limits on copies, if `entries` gain `more` bytes.
    #[inline]
    pub(super) fn copies(&self, entries: &Entries, more: usize) -> usize {
        let (partitions, size) = (self.partitions(), entries.bytes().len() + entries.len() + more);
        if partitions <= FEW_PARTITIONS { 0 } else { size.saturating_mul(partitions) }
    }

    /// Once all rows are in: makes loose each large dictionary that has turned out to be only an encoding.
    pub fn finish(&mut self, shape: &Shape) {
        for (at, _) in shape.shared.iter().enumerate().filter(|(_, field)| !field.ordered) {
            let entries = &self.entry_sets[at].groups[0].entries;
            if self.lookups[at].used_in_order == entries.len()
                && self.copies(entries, 0) > MOST_COPIES_OF_ENCODING
                && self.is_tracked(at)
            {
                self.entry_sets[at].groups[0].whole = false;
            }
        }
    }

    /// Writes what every segment is sent: whole dictionaries, and entries whose use is not recorded.
    pub fn write_common(&self, out: Out) -> Result<()> {
        for (field, entry_set) in self.entry_sets.iter().enumerate() {
            for (number, group) in entry_set.groups.iter().enumerate() {
                if group.whole || !self.is_tracked(field) {
                    let number = group.whole.then_some(number);
                    write_group(field, number, &group.entries, 0..group.entries.len(), out)?;
                }
            }
        }
        Ok(())
    }

    /// Writes the other entries that the partition's frames so far name, unless they have been sent.
    pub fn write_unsent(&self, partition: u32, sent: &mut Sent, out: Out) -> Result<()> {
        let Some(usage) = &self.usage else { return Ok(()) };
        sent.0.resize(self.entry_sets.len(), Vec::new());
        for (field, (entry_set, sent)) in self.entry_sets.iter().zip(&mut sent.0).enumerate() {
            let Some(group) =
                entry_set.groups.first().filter(|group| !group.whole && usage.is_tracked(field))
            else {
                continue;
            };
            let (used, mut indexes) = (usage.take(field, partition), Vec::new());
            sent.resize(sent.len().max(used.len()), 0);
            for (word, (used, sent)) in used.into_iter().zip(sent).enumerate() {
                let mut unsent = used & !*sent;
                *sent |= used;
                while unsent != 0 {
                    indexes.push(64 * word + unsent.trailing_zeros() as usize);
                    unsent &= unsent - 1;
                }
            }
            write_group(field, None, &group.entries, indexes.iter().copied(), out)?;
        }
        Ok(())
    }
}

/// Writes some entries in the form of `docs/format-payload.md`. `whole` is the group's number if it is a
/// whole dictionary. `indexes` are in ascending order.
fn write_group(
    field: usize,
    whole: Option<usize>,
    entries: &Entries,
    mut indexes: impl ExactSizeIterator<Item = usize> + Clone,
    out: Out,
) -> Result<()> {
    if indexes.len() == 0 {
        return Ok(());
    }
    let mut next = 0;
    let header = [field, whole.map_or(0, |number| number + 1), indexes.len()];
    let skips = indexes.clone().filter(|_| whole.is_none());
    let skips = skips.map(|index| index - std::mem::replace(&mut next, index + 1));
    let lengths = indexes.clone().map(|index| entries.get(index).len());
    let (mut room, mut len) = ([0; 1024], 0);
    for number in header.into_iter().chain(skips).chain(lengths) {
        let varint = room[len..].first_chunk_mut::<10>().expect("it is emptied before it is full");
        len += write_varint(varint, number as u64);
        if len + 10 > room.len() {
            out(&room[..std::mem::take(&mut len)])?;
        }
    }
    out(&room[..len])?;
    if indexes.len() == entries.len() {
        return out(entries.bytes());
    }
    indexes.try_for_each(|index| out(entries.get(index)))
}
