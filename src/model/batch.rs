//! Batches: how records enter and leave the library.

use super::packed::copy_short;
use super::{Layout, Width};
use crate::error::{Error, Result};
use crate::memory::allocate;

/// The keys, or the values, of a batch.
#[derive(Clone, Copy, Debug)]
pub enum Column<'a> {
    /// Item `i` is `data[i * width..][..width]`.
    Fixed {
        /// The items, back to back.
        data: &'a [u8],
        /// The size of each.
        width: usize,
    },
    /// Item `i` is `data[offsets[i]..offsets[i + 1]]`.
    Variable {
        /// The items, back to back.
        data: &'a [u8],
        /// One more offset than there are items.
        offsets: &'a [u32],
    },
}

impl<'a> Column<'a> {
    /// The column of a part that records do not have, such as the keys of rows.
    pub const ABSENT: Self = Self::Fixed { data: &[], width: 0 };

    /// Item `index`. Panics if there is none.
    #[inline(always)]
    pub fn get(&self, index: usize) -> &'a [u8] {
        match *self {
            Self::Fixed { data, width } => &data[index * width..][..width],
            Self::Variable { data, offsets } => {
                &data[offsets[index] as usize..offsets[index + 1] as usize]
            }
        }
    }
}

/// Some records, borrowed from whoever made them.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    /// The number of records.
    pub count: usize,
    /// Their keys.
    pub keys: Column<'a>,
    /// Their values.
    pub values: Column<'a>,
}

impl<'a> Batch<'a> {
    /// Each record's key and value.
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        (0..self.count).map(
            #[inline(always)]
            move |index| (self.keys.get(index), self.values.get(index)),
        )
    }
}

/// A reusable column that decoders append to.
pub(crate) struct ColumnBuf {
    pub width: Width,
    /// Only `data[..len]` is content. The rest stays initialized, so that reuse costs no zeroing.
    pub data: Vec<u8>,
    pub len: usize,
    /// For a variable width: 0, then where each item ends.
    pub offsets: Vec<u32>,
}

impl ColumnBuf {
    fn new(width: Width) -> Self {
        Self { width, data: Vec::new(), len: 0, offsets: vec![0] }
    }

    #[inline(always)]
    pub fn push(&mut self, item: &[u8]) -> Result<()> {
        copy_short(item, self.room(item.len())?);
        self.len += item.len();
        if self.width == Width::Variable {
            self.offsets.push(self.len as u32);
        }
        Ok(())
    }

    #[inline(always)]
    fn extend<'a>(&mut self, items: impl Iterator<Item = &'a [u8]> + Clone) -> Result<()> {
        if self.width == Width::Fixed(0) {
            return Ok(());
        }
        let (size, mut end) = (items.clone().map(<[u8]>::len).sum(), self.len);
        let mut room = self.room(size)?;
        for item in items.clone() {
            let slot;
            (slot, room) = room.split_at_mut(item.len());
            copy_short(item, slot);
        }
        if self.width == Width::Variable {
            self.offsets.extend(items.map(|item| {
                end += item.len();
                end as u32
            }));
        }
        self.len += size;
        Ok(())
    }

    /// Allocates for `size` more bytes without touching them, or fails.
    pub fn reserve(&mut self, size: usize) -> Result<()> {
        let end = self.len + size;
        if end > u32::MAX as usize {
            return Err(Error::limit("a batch cannot hold more than 4 GiB of keys or of values"));
        }
        allocate(end, || self.data.try_reserve(end.saturating_sub(self.data.len())))
    }

    /// `size` bytes of junk after the content. Adding to `len` keeps what was written there.
    #[inline(always)]
    pub fn room(&mut self, size: usize) -> Result<&mut [u8]> {
        let end = self.len + size;
        if self.data.len() < end || end > u32::MAX as usize {
            self.grow(size)?;
        }
        Ok(&mut self.data[self.len..end])
    }

    /// Initializes a little more than is asked for, so that short items seldom come here.
    #[cold]
    fn grow(&mut self, size: usize) -> Result<()> {
        self.reserve(size)?;
        self.data.resize(self.data.capacity().min(self.len + size + 1024), 0);
        Ok(())
    }

    /// Item `index`, which must be there.
    #[inline(always)]
    pub fn get(&self, index: usize) -> &[u8] {
        match self.width {
            Width::Fixed(width) => &self.data[index * width as usize..][..width as usize],
            Width::Variable => {
                &self.data[self.offsets[index] as usize..self.offsets[index + 1] as usize]
            }
        }
    }

    fn remove_first(&mut self, count: usize) {
        let bytes = match self.width {
            Width::Fixed(width) => count * width as usize,
            Width::Variable => {
                self.offsets.drain(..count);
                let first = self.offsets[0];
                self.offsets.iter_mut().for_each(|offset| *offset -= first);
                first as usize
            }
        };
        self.data.copy_within(bytes..self.len, 0);
        self.len -= bytes;
    }

    fn clear(&mut self) {
        self.len = 0;
        self.offsets.truncate(1);
    }

    fn view(&self) -> Column<'_> {
        let data = &self.data[..self.len];
        match self.width {
            Width::Fixed(width) => Column::Fixed { data, width: width as usize },
            Width::Variable => Column::Variable { data, offsets: &self.offsets },
        }
    }
}

/// A reusable batch that decoders append to.
pub(crate) struct BatchBuf {
    pub count: usize,
    pub keys: ColumnBuf,
    pub values: ColumnBuf,
}

impl BatchBuf {
    pub fn new(layout: Layout) -> Self {
        let (keys, values) = (ColumnBuf::new(layout.key()), ColumnBuf::new(layout.value()));
        Self { count: 0, keys, values }
    }

    #[inline(always)]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.keys.push(key)?;
        self.values.push(value)?;
        self.count += 1;
        Ok(())
    }

    pub fn clear(&mut self) {
        self.count = 0;
        self.keys.clear();
        self.values.clear();
    }

    /// Appends records. If its layout has no keys, theirs are left out.
    #[inline(always)]
    pub fn extend(&mut self, records: &[(&[u8], &[u8])]) -> Result<()> {
        self.keys.extend(records.iter().map(|record| record.0))?;
        self.values.extend(records.iter().map(|record| record.1))?;
        self.count += records.len();
        Ok(())
    }

    pub fn remove_first(&mut self, count: usize) {
        if count > 0 {
            self.keys.remove_first(count);
            self.values.remove_first(count);
            self.count -= count;
        }
    }

    /// The bytes of the keys and values held.
    pub fn bytes(&self) -> usize {
        self.keys.len + self.values.len
    }

    pub fn view(&self) -> Batch<'_> {
        Batch { count: self.count, keys: self.keys.view(), values: self.values.view() }
    }
}
