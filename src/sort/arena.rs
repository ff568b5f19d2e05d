//! The memory of a sort: packed records, and an index with room for a sort entry for each.

use std::sync::Arc;

use super::entries::Entry;
use crate::memory::{Region, Spares};
use crate::records::Record;
use crate::records::packed::Packing;

pub(super) struct Arena {
    pub packing: Packing,
    pub records: Region,
    pub used: usize,
    /// Sort entries or, while records are being combined, the hash table.
    pub index: Region,
    pub count: usize,
}

impl Arena {
    pub fn new(packing: Packing, spares: &Arc<Spares>) -> Self {
        Self {
            packing,
            records: Region::new(spares),
            used: 0,
            index: Region::new(spares),
            count: 0,
        }
    }

    /// Copies a record in, `lead` bytes past the last, and returns its offset. If it or one more entry
    /// does not fit, gives the bytes that it needs.
    #[inline(always)]
    pub fn append(&mut self, lead: usize, (key, value): Record<'_>) -> Result<usize, usize> {
        let size = lead + self.packing.header() + key.len() + value.len();
        let has_entry = (self.count + 1) * size_of::<Entry>() <= self.index.len();
        let slot = self
            .records
            .get_mut(self.used + lead..self.used + size)
            .filter(|_| has_entry)
            .ok_or(size)?;
        self.packing.pack(key, value, slot);
        self.used += size;
        Ok(self.used - size + lead)
    }
}
