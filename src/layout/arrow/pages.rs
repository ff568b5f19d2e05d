//! The memory of the batches that readers hand out. All of it is aligned for any Arrow type.
//!
//! A host frees a whole batch at once, which makes malloc return that memory to the system and
//! fault it in again for the next. That costs more than decoding, so released pages are recycled.
//! Large pages are mappings, which grow without copying and fault in 2 MiB at a time. Small buffers,
//! of which a wide table has thousands, are cut from a *slab* that they share.

use std::sync::{Arc, Mutex, Weak};

use bytes::{Buf, Bytes, BytesMut};

use crate::error::Result;
use crate::lock::lock;
use crate::memory::{Budget, LARGEST_PAGE, Region, allocate};

const ALIGNMENT: usize = 16;
/// A buffer of up to this size is cut from a slab.
const LARGEST_CUT: usize = 2048;
/// Slabs double from the first size to the second, so that a small batch keeps little memory alive.
const SMALLEST_SLAB: usize = 1024;
const LARGEST_SLAB: usize = 32 << 10;
/// The largest factor by which a queue's page grows at once.
const LARGEST_STEP: usize = 64;

/// Where one reader's buffers come from.
pub(super) struct Allocator {
    pub budget: Arc<Budget>,
    /// What is left of the current slab, and the size that it had.
    slab: Mutex<(BytesMut, usize)>,
}

/// Its bytes are junk until they are written.
enum Page {
    Small { words: Vec<u128>, home: Weak<Budget> },
    Large(Region),
}

impl Allocator {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { budget: Arc::clone(budget), slab: Mutex::default() }
    }

    /// At least `len` bytes of a slab.
    #[inline]
    fn cut(&self, len: usize) -> BytesMut {
        let ((rest, size), len) = (&mut *lock(&self.slab), len.max(1).next_multiple_of(ALIGNMENT));
        if rest.len() < len {
            *size = (2 * *size).clamp(SMALLEST_SLAB, LARGEST_SLAB).max(len);
            *rest = BytesMut::zeroed(*size + ALIGNMENT);
            rest.advance(rest.as_ptr().addr().wrapping_neg() % ALIGNMENT);
        }
        rest.split_to(len)
    }

    fn page(&self, least: usize) -> Result<Page> {
        if least > LARGEST_PAGE {
            return Region::for_host(&self.budget.recycler, least).map(Page::Large);
        }
        let size = least.next_power_of_two();
        let mut words = self.budget.recycler.take_page(size).unwrap_or_default();
        allocate(size, || words.try_reserve_exact(size.div_ceil(16) - words.len()))?;
        words.resize(size.div_ceil(16), 0);
        Ok(Page::Small { words, home: Arc::downgrade(&self.budget) })
    }

    /// A buffer of the `len` bytes that `fill` writes.
    #[inline(always)]
    pub fn buffer(&self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<Bytes> {
        if len <= LARGEST_CUT {
            let mut buffer = self.cut(len);
            buffer.truncate(len);
            fill(&mut buffer);
            return Ok(buffer.freeze());
        }
        let mut page = self.page(len)?;
        fill(&mut page.bytes_mut()[..len]);
        Ok(Bytes::from_owner(Part { page: Arc::new(page), start: 0, len }))
    }
}

/// The part of a page that a batch has.
struct Part {
    page: Arc<Page>,
    start: usize,
    len: usize,
}

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        &self.page.bytes()[self.start..][..self.len]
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

/// A stream that is written at its end and delivered from its start. A batch gets a slice of its page without
/// a copy. If the host still holds that batch when more bytes come, the queue moves to a new page.
#[derive(Default)]
pub(super) struct Queue {
    storage: Storage,
    start: usize,
    end: usize,
    /// The size that it is likely to reach.
    expected: usize,
    /// The size that it will reach if the input is long enough to fill a batch, or 0 if that is not known.
    full: usize,
}

enum Storage {
    Cut(BytesMut),
    Page(Arc<Page>),
}

impl Default for Storage {
    fn default() -> Self {
        Self::Cut(BytesMut::new())
    }
}

impl Queue {
    /// Gives two hints: how many bytes are `likely` to come, which counts only for the first batch, and how
    /// many make a `full` batch.
    pub fn expect(&mut self, likely: usize, full: usize) {
        self.full = full;
        if self.end == 0 {
            self.expected = likely;
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Cut(bytes) => &bytes[self.start..self.end],
            Storage::Page(page) => &page.bytes()[self.start..self.end],
        }
    }

    /// All of the storage, for writing. No batch may share it.
    #[inline]
    fn storage_mut(&mut self) -> &mut [u8] {
        match &mut self.storage {
            Storage::Cut(bytes) => bytes,
            Storage::Page(page) => Arc::get_mut(page).expect("no batch shares it").bytes_mut(),
        }
    }

    /// `size` bytes of junk after the content. [`Self::advance`] keeps what was written there.
    #[inline]
    pub fn room(&mut self, size: usize, allocator: &Allocator) -> Result<&mut [u8]> {
        let usable = match &self.storage {
            Storage::Cut(bytes) => self.end + size <= bytes.len(),
            // Once most of the page has been delivered, the rest moves to a page's start. The next batch
            // then fills most of its page, and so can share it.
            Storage::Page(page) => {
                Arc::strong_count(page) == 1
                    && self.start <= self.len()
                    && self.end + size <= page.bytes().len()
            }
        };
        if !usable {
            self.make_room(size, allocator)?;
        }
        let end = self.end;
        Ok(&mut self.storage_mut()[end..][..size])
    }

    fn make_room(&mut self, size: usize, allocator: &Allocator) -> Result<()> {
        let (len, needed) = (self.len(), self.len() + size);
        if let (0, Storage::Page(page)) = (self.start, &mut self.storage)
            && let Some(Page::Large(region)) = Arc::get_mut(page)
        {
            return region.grow(needed);
        }
        let mut wanted = needed.max(self.expected);
        if len > 0 && needed > self.expected {
            // The input is long, so one large step saves copying it again and again.
            wanted = wanted.max(self.full.min(LARGEST_STEP * needed));
        }
        if let Storage::Page(page) = &mut self.storage
            && let Some(page) = Arc::get_mut(page).map(Page::bytes_mut)
            && self.start >= len
            && (needed..=4 * wanted).contains(&page.len())
        {
            // No batch has the page any more.
            page.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, len);
            return Ok(());
        }
        self.storage = if wanted <= LARGEST_CUT {
            let mut bytes = allocator.cut(2 * needed);
            bytes[..len].copy_from_slice(self.bytes());
            Storage::Cut(bytes)
        } else {
            let mut page = allocator.page(wanted)?;
            page.bytes_mut()[..len].copy_from_slice(self.bytes());
            Storage::Page(Arc::new(page))
        };
        (self.start, self.end) = (0, len);
        Ok(())
    }

    #[inline]
    pub fn advance(&mut self, size: usize) {
        self.end += size;
    }

    pub fn extend(&mut self, bytes: &[u8], allocator: &Allocator) -> Result<()> {
        self.room(bytes.len(), allocator)?.copy_from_slice(bytes);
        self.advance(bytes.len());
        Ok(())
    }

    /// The content from `start` on, for changing. It must have been written since the last batch.
    pub fn written_since(&mut self, start: usize) -> &mut [u8] {
        let written = self.start + start..self.end;
        if written.is_empty() { &mut [] } else { &mut self.storage_mut()[written] }
    }

    /// The first `len` bytes. They are copied if sharing would keep much more alive.
    #[inline]
    pub fn front(&self, len: usize, allocator: &Allocator) -> Result<Bytes> {
        match &self.storage {
            Storage::Page(page) if self.start.is_multiple_of(8) && 4 * len > page.bytes().len() => {
                Ok(Bytes::from_owner(Part { page: Arc::clone(page), start: self.start, len }))
            }
            _ => allocator.buffer(len, |copy| copy.copy_from_slice(&self.bytes()[..len])),
        }
    }

    /// Drops the first `len` bytes.
    pub fn consume(&mut self, len: usize) {
        self.expected = self.len();
        self.start += len;
    }
}
