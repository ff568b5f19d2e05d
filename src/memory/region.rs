//! Pages that grow, without copying where the system can.
#![allow(unsafe_code)]

use std::fmt::Display;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};

use memmap2::MmapMut;

use super::Recycler;
use crate::error::{Error, ErrorKind, Result};
use crate::faults::{self, Point};
use crate::sys;

/// Every length is a multiple of this, and so of the pages of 4, 16 and 64 KiB that systems have.
const SMALLEST: usize = 64 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// One anonymous mapping, aligned to a page. Untouched pages cost nothing.
#[derive(Default)]
pub(crate) struct Region {
    /// It may be longer than `len`.
    map: Option<MmapMut>,
    len: usize,
    recycler: Weak<Recycler>,
    borrowed: usize,
}

impl Region {
    /// An empty region that takes its pages from `recycler` if it can, and leaves them there. Unlike
    /// those of a default region, they may hold junk.
    pub fn new(recycler: &Arc<Recycler>) -> Self {
        Self { map: None, len: 0, recycler: Arc::downgrade(recycler), borrowed: 0 }
    }

    /// A region of `needed` bytes for a batch that goes to the host. The host may keep it for any time, so it
    /// stops counting against the recycler's limit.
    pub fn for_host(recycler: &Arc<Recycler>, needed: usize) -> Result<Self> {
        let mut region = Self::new(recycler);
        let len = region.len_for(needed);
        region.map = recycler.take_mapping(len);
        if region.map.is_none() {
            region.remap(len)?;
        }
        region.len = len;
        Ok(region)
    }

    /// The length that `grow` would choose.
    pub fn len_for(&self, needed: usize) -> usize {
        match needed {
            _ if needed <= self.len() => self.len(),
            ..=HUGE_PAGE => needed.next_power_of_two().max(SMALLEST),
            _ => needed.max(self.len() + self.len() / 8).next_multiple_of(HUGE_PAGE),
        }
    }

    /// Makes the region at least `needed` bytes long, keeping its content.
    #[inline]
    pub fn grow(&mut self, needed: usize) -> Result<()> {
        if needed > self.len() { self.extend(self.len_for(needed)) } else { Ok(()) }
    }

    /// Returns the pages that the first `needed` bytes do not need.
    pub fn shrink(&mut self, needed: usize) -> Result<()> {
        let len = Self::default().len_for(needed.max(1));
        if len < self.len {
            self.len = len;
            self.remap(len.max(self.borrowed))?;
        }
        Ok(())
    }

    fn mapped(&self) -> usize {
        self.map.as_ref().map_or(0, |map| map.len())
    }

    #[cold]
    fn extend(&mut self, len: usize) -> Result<()> {
        if self.map.is_none()
            && let Some(recycler) = self.recycler.upgrade()
        {
            // A region that starts at its smallest will grow.
            self.map = recycler.borrow(if len == SMALLEST { usize::MAX } else { len });
            self.borrowed = self.mapped();
        }
        if len > self.mapped() {
            self.remap(len)?;
        }
        self.len = len;
        Ok(())
    }

    #[cold]
    fn remap(&mut self, len: usize) -> Result<()> {
        allocate(len, || match &mut self.map {
            Some(map) => sys::resize_mapping(map, len, self.len),
            None => MmapMut::map_anon(len).map(|map| self.map = Some(map)),
        })?;
        if let Some(map) = self.map.as_ref().filter(|_| len >= HUGE_PAGE) {
            sys::prefer_huge_pages(map);
        }
        Ok(())
    }
}

/// Gives `buffer` room for `capacity` bytes in all. A size that the system refuses is an error, not an abort.
#[inline]
pub(crate) fn try_reserve(buffer: &mut Vec<u8>, capacity: usize) -> Result<()> {
    if capacity <= buffer.capacity() {
        return Ok(());
    }
    allocate(capacity, || buffer.try_reserve_exact(capacity - buffer.len()))
}

/// Runs a request for `len` bytes that the system may refuse. Tests can refuse any of them.
#[inline]
pub(crate) fn allocate<E: Display>(
    len: usize,
    request: impl FnOnce() -> Result<(), E>,
) -> Result<()> {
    if faults::fires(Point::Memory) {
        return Err(refused(len, "injected fault"));
    }
    request().map_err(|cause| refused(len, cause))
}

#[cold]
fn refused(len: usize, cause: impl Display) -> Error {
    Error::new(ErrorKind::OutOfMemory, format_args!("cannot get {len} bytes of memory: {cause}"))
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(recycler) = self.recycler.upgrade().filter(|_| self.map.is_some()) {
            self.len = 0;
            let kept = self.mapped().min(recycler.largest() / SMALLEST * SMALLEST);
            let fits = kept == self.mapped() || kept > 0 && self.remap(kept).is_ok();
            recycler.keep_mapping(self.borrowed, self.map.take().filter(|_| fits));
        }
    }
}

impl Deref for Region {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // The empty slice is aligned like a real one, so that casts to wider items hold.
        self.map.as_ref().map_or(bytemuck::cast_slice::<u128, u8>(&[]), |map| &map[..self.len])
    }
}

impl DerefMut for Region {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        let empty = bytemuck::cast_slice_mut::<u128, u8>(&mut []);
        self.map.as_mut().map_or(empty, |map| &mut map[..self.len])
    }
}

/// Starts loading the cache line at `bytes[at]`, which may lie past the end.
#[inline(always)]
pub(crate) fn prefetch(bytes: &[u8], at: usize) {
    prefetch_address(bytes.as_ptr().wrapping_add(at));
}

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch_address(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and every AArch64 processor has it.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts loading the record at `bytes[at]`, guessing that it has about `size` bytes.
#[inline(always)]
pub(crate) fn prefetch_record(bytes: &[u8], at: usize, size: usize) {
    let size = size.min(512);
    (0..size).step_by(64).for_each(|line| prefetch(bytes, at + line));
    prefetch(bytes, at + size);
}
