//! Which entries each segment needs, and the bytes in which they are sent.

use std::sync::Mutex;

use super::{Entries, Interner, place};
use crate::codec::bytes::write_varint;
use crate::error::Result;
use crate::layout::arrow::Shape;
use crate::lock::lock;

/// With more partitions, a bit for each would take more memory than the entry.
const MOST_PARTITIONS: u32 = 8192;

/// For each field and partition, a bit for each entry that its frames name. Encoders set them, on any thread.
pub(crate) struct Usage {
    partitions: usize,
    bitmaps: Mutex<Vec<Vec<Vec<u64>>>>,
}

impl Usage {
    /// `None` if a writer of this shape keeps no such account.
    pub fn new(shape: &Shape, partitions: u32) -> Option<Self> {
        (shape.has_ids() && partitions <= MOST_PARTITIONS).then(|| Self {
            partitions: partitions as usize,
            bitmaps: Mutex::new(vec![Vec::new(); shape.shared.len()]),
        })
    }

    /// The memory for entry `index` of a field.
    pub(super) fn memory(&self, index: usize) -> usize {
        self.partitions.div_ceil(4) + if index == 0 { 56 * self.partitions } else { 0 }
    }

    pub(in crate::layout::arrow) fn mark(
        &self,
        field: usize,
        partition: u32,
        ids: impl Iterator<Item = u64>,
    ) {
        let mut indexes = ids.filter(|id| *id != 0).map(|id| place(id).1).peekable();
        if indexes.peek().is_none() {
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
    /// Writes what every segment is sent: whole dictionaries, and entries whose use is not recorded.
    pub fn write_common(&self, out: Out) -> Result<()> {
        for (field, entry_set) in self.entry_sets.iter().enumerate() {
            for (number, group) in entry_set.groups.iter().enumerate() {
                if group.whole || self.usage.is_none() {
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
            let Some(group) = entry_set.groups.first().filter(|group| !group.whole) else {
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

/// `whole` is the group's number if it is a whole dictionary. `indexes` rise.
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
    for number in header.into_iter().chain(skips).chain(lengths) {
        let mut room = [0; 10];
        let len = write_varint(&mut room, number as u64);
        out(&room[..len])?;
    }
    indexes.try_for_each(|index| out(entries.get(index)))
}
