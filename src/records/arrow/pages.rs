//! The memory of the batches that readers hand out.
//!
//! A host frees a whole batch at once, which makes the allocator return that memory to the system and
//! fault it in again for the next. That took longer than decoding, so a manager keeps a few MiB of it.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex, Weak};

use arrow_buffer::Buffer;

use crate::error::Result;
use crate::memory::allocate;

/// Pages up to this size are powers of two, and are kept when they come back.
const LARGEST_KEPT: usize = 1 << 20;
const MOST_KEPT_BYTES: usize = 6 << 20;
const SMALLEST: usize = 64;

/// Pages that no batch uses any more.
#[derive(Default)]
pub(crate) struct SparePages(Mutex<Shelves>);

#[derive(Default)]
struct Shelves {
    by_size: [Vec<Vec<u128>>; LARGEST_KEPT.ilog2() as usize + 1],
    bytes: usize,
}

/// Bytes that are aligned for any Arrow type. They are junk until they are written.
pub(super) struct Page {
    words: Vec<u128>,
    home: Weak<SparePages>,
}

impl SparePages {
    pub(super) fn page(self: &Arc<Self>, least: usize) -> Result<Page> {
        let (mut size, mut words) = (least + least / 4, Vec::new());
        if least <= LARGEST_KEPT {
            size = least.max(SMALLEST).next_power_of_two();
            // Never waits: the lock's holder may be a thread that a fork left behind.
            if let Ok(mut shelves) = self.0.try_lock()
                && let Some(spare) = shelves.by_size[size.ilog2() as usize].pop()
            {
                (words, shelves.bytes) = (spare, shelves.bytes - size);
            }
        }
        allocate(size, || words.try_reserve_exact(size.div_ceil(16) - words.len()))?;
        words.resize(size.div_ceil(16), 0);
        Ok(Page { words, home: Arc::downgrade(self) })
    }

    /// A buffer of the `len` bytes that `fill` writes.
    #[inline(always)]
    pub(super) fn buffer(
        self: &Arc<Self>,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Buffer> {
        let mut page = self.page(len)?;
        fill(&mut page.bytes_mut()[..len]);
        Ok(Page::lend(&Arc::new(page), 0, len))
    }
}

impl Page {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.words)
    }

    #[allow(unsafe_code)]
    fn lend(page: &Arc<Self>, start: usize, len: usize) -> Buffer {
        let bytes = NonNull::from(&page.bytes()[start..][..len]).cast();
        // SAFETY: the buffer shares the page, which keeps it alive and keeps everyone from changing it.
        unsafe { Buffer::from_custom_allocation(bytes, len, Arc::clone(page) as _) }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let size = self.bytes().len();
        if let Some(home) = self.home.upgrade().filter(|_| size <= LARGEST_KEPT)
            && let Ok(mut shelves) = home.0.try_lock()
            && shelves.bytes + size <= MOST_KEPT_BYTES
        {
            shelves.bytes += size;
            shelves.by_size[size.ilog2() as usize].push(std::mem::take(&mut self.words));
        }
    }
}

/// A stream that is written at its end and delivered from its start. Batches share its page.
pub(super) struct Queue {
    spares: Arc<SparePages>,
    page: Option<Arc<Page>>,
    start: usize,
    end: usize,
    /// The size that it is likely to reach.
    expected: usize,
}

impl Queue {
    pub fn new(spares: Arc<SparePages>) -> Self {
        Self { spares, page: None, start: 0, end: 0, expected: 0 }
    }

    /// Says how many bytes are likely to come, unless that is known from an earlier batch.
    pub fn expect(&mut self, bytes: usize) {
        if self.page.is_none() {
            self.expected = bytes;
        }
    }

    pub fn len(&self) -> usize {
        self.end - self.start
    }

    pub fn bytes(&self) -> &[u8] {
        self.page.as_ref().map_or(&[], |page| &page.bytes()[self.start..self.end])
    }

    /// `size` bytes of junk after the content. [`Self::advance`] keeps what was written there.
    #[inline]
    pub fn room(&mut self, size: usize) -> Result<&mut [u8]> {
        // A short rest moves to the start of a page, where it can be shared again.
        let usable = |page: &Arc<Page>| {
            Arc::strong_count(page) == 1
                && self.start <= self.len()
                && self.end + size <= page.bytes().len()
        };
        if !self.page.as_ref().is_some_and(usable) {
            let mut page =
                self.spares.page((self.len() + size).max(self.expected.min(LARGEST_KEPT)))?;
            page.bytes_mut()[..self.len()].copy_from_slice(self.bytes());
            (self.page, self.start, self.end) = (Some(Arc::new(page)), 0, self.len());
        }
        let page = self.page.as_mut().and_then(Arc::get_mut).expect("no batch shares it");
        Ok(&mut page.bytes_mut()[self.end..][..size])
    }

    #[inline]
    pub fn advance(&mut self, size: usize) {
        self.end += size;
    }

    /// The first `len` bytes. They are copied if sharing would keep much more alive.
    pub fn front(&self, len: usize) -> Result<Buffer> {
        match &self.page {
            Some(page) if self.start.is_multiple_of(8) && 4 * len > page.bytes().len() => {
                Ok(Page::lend(page, self.start, len))
            }
            _ => self.spares.buffer(len, |copy| copy.copy_from_slice(&self.bytes()[..len])),
        }
    }

    /// Drops the first `len` bytes.
    pub fn consume(&mut self, len: usize) {
        self.expected = self.len();
        self.start += len;
    }
}
