//! The memory of the batches that readers hand out.
//!
//! A host frees a whole batch at once, which makes the allocator return that memory to the system and
//! fault it in again for the next. That costs more than decoding, so the budget keeps a few MiB of it.
//! Pages too large to keep are mappings, which grow without copying and fault in 2 MiB at a time.

use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::{Arc, Weak};

use arrow_buffer::Buffer;

use crate::error::Result;
use crate::memory::{Budget, LARGEST_PAGE, Region, allocate};

const SMALLEST: usize = 64;
/// The allocator is quicker than the budget's spares up to this size.
const LARGEST_OWNED: usize = 1024;

/// A buffer of a batch, aligned for any Arrow type.
#[derive(Clone)]
pub(crate) struct Bytes {
    memory: Memory,
    range: Range<usize>,
}

#[derive(Clone)]
enum Memory {
    Owned(Vec<u128>),
    Shared(Arc<Page>),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let all = match &self.memory {
            Memory::Owned(words) => bytemuck::cast_slice(words),
            Memory::Shared(page) => page.bytes(),
        };
        &all[self.range.clone()]
    }
}

impl From<Bytes> for Buffer {
    #[allow(unsafe_code)]
    fn from(bytes: Bytes) -> Self {
        let (start, len) = (NonNull::from(&bytes[..]).cast(), bytes.len());
        match bytes.memory {
            Memory::Owned(words) => Self::from_vec(words).slice_with_length(0, len),
            // SAFETY: the buffer shares the page, which keeps it alive and keeps everyone from changing it.
            Memory::Shared(page) => unsafe { Self::from_custom_allocation(start, len, page) },
        }
    }
}

/// Where pages come from.
#[derive(Clone)]
pub(super) struct SparePages(pub Arc<Budget>);

/// Bytes that are aligned for any Arrow type. They are junk until they are written.
enum Page {
    Small { words: Vec<u128>, home: Weak<Budget> },
    Large(Region),
}

impl SparePages {
    fn page(&self, least: usize) -> Result<Page> {
        if least > LARGEST_PAGE {
            return Region::for_host(&self.0.recycler, least).map(Page::Large);
        }
        let size = least.max(SMALLEST).next_power_of_two();
        let mut words = self.0.recycler.take_page(size).unwrap_or_default();
        allocate(size, || words.try_reserve_exact(size.div_ceil(16) - words.len()))?;
        words.resize(size.div_ceil(16), 0);
        Ok(Page::Small { words, home: Arc::downgrade(&self.0) })
    }

    /// A buffer of the `len` bytes that `fill` writes.
    #[inline(always)]
    pub fn buffer(&self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<Bytes> {
        if len <= LARGEST_OWNED {
            let mut words = vec![0; len.div_ceil(16)];
            fill(&mut bytemuck::cast_slice_mut(&mut words)[..len]);
            return Ok(Bytes { memory: Memory::Owned(words), range: 0..len });
        }
        let mut page = self.page(len)?;
        fill(&mut page.bytes_mut()[..len]);
        Ok(Bytes { memory: Memory::Shared(Arc::new(page)), range: 0..len })
    }
}

impl Page {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Small { words, .. } => bytemuck::cast_slice(words),
            Self::Large(region) => region,
        }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Small { words, .. } => bytemuck::cast_slice_mut(words),
            Self::Large(region) => region,
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if let Self::Small { words, home } = self
            && let Some(budget) = home.upgrade()
        {
            budget.recycler.keep_page(words);
        }
    }
}

/// A stream that is written at its end and delivered from its start. Batches share its page.
pub(super) struct Queue {
    spares: SparePages,
    page: Option<Arc<Page>>,
    start: usize,
    end: usize,
    /// The size that it is likely to reach.
    expected: usize,
}

impl Queue {
    pub fn new(spares: SparePages) -> Self {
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
            self.make_room(size)?;
        }
        let page = self.page.as_mut().and_then(Arc::get_mut).expect("no batch shares it");
        Ok(&mut page.bytes_mut()[self.end..][..size])
    }

    fn make_room(&mut self, size: usize) -> Result<()> {
        if let (0, Some(Page::Large(region))) =
            (self.start, self.page.as_mut().and_then(Arc::get_mut))
        {
            return region.grow(self.end + size);
        }
        let mut page = self.spares.page((self.len() + size).max(self.expected))?;
        page.bytes_mut()[..self.len()].copy_from_slice(self.bytes());
        (self.page, self.start, self.end) = (Some(Arc::new(page)), 0, self.len());
        Ok(())
    }

    #[inline]
    pub fn advance(&mut self, size: usize) {
        self.end += size;
    }

    /// The content from `start` on, which has been written since the last batch.
    pub fn written_since(&mut self, start: usize) -> &mut [u8] {
        if start == self.len() {
            return &mut [];
        }
        let page = self.page.as_mut().and_then(Arc::get_mut).expect("no batch shares it");
        &mut page.bytes_mut()[self.start + start..self.end]
    }

    /// The first `len` bytes. They are copied if sharing would keep much more alive.
    pub fn front(&self, len: usize) -> Result<Bytes> {
        match &self.page {
            Some(page) if self.start.is_multiple_of(8) && 4 * len > page.bytes().len() => {
                let range = self.start..self.start + len;
                Ok(Bytes { memory: Memory::Shared(Arc::clone(page)), range })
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
