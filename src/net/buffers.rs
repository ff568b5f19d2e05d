//! Memory for replies, reused. Fresh pages cost more than filling them does, and the buffer that was
//! returned last is still in cache.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use crate::lock::lock;

/// The most that idle buffers hold.
const SPARE_BYTES: usize = 8 << 20;
/// The allocator reuses smaller ones well enough.
const SMALLEST_KEPT: usize = 32 << 10;

#[derive(Clone, Default)]
pub(super) struct Buffers(Arc<Mutex<Vec<Vec<u8>>>>);

impl Buffers {
    /// An empty buffer with room for `capacity` bytes.
    pub fn take(&self, capacity: usize) -> Buffer {
        let home = (capacity >= SMALLEST_KEPT).then(|| self.clone());
        let spare = home.as_ref().and_then(|home| {
            // Many small replies must not each hold a large buffer.
            let mut spare = lock(&home.0);
            let fitting = spare.iter().rposition(|bytes| bytes.capacity() / 4 <= capacity)?;
            Some(spare.remove(fitting))
        });
        let mut bytes = spare.unwrap_or_default();
        bytes.reserve_exact(capacity.saturating_sub(bytes.len()));
        Buffer { bytes, len: 0, home }
    }
}

/// Goes back to where it was taken when it is dropped.
#[derive(Default)]
pub(crate) struct Buffer {
    /// May be longer than the content, so that reuse need not clear it.
    bytes: Vec<u8>,
    len: usize,
    home: Option<Buffers>,
}

impl Buffer {
    /// Grows by `count` bytes, which the caller must overwrite or cut off.
    pub(super) fn extend(&mut self, count: usize) -> &mut [u8] {
        let start = self.len;
        self.len += count;
        if self.bytes.len() < self.len {
            self.bytes.resize(self.len, 0);
        }
        &mut self.bytes[start..self.len]
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.extend(bytes.len()).copy_from_slice(bytes);
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(home) = &self.home else { return };
        let mut spare = lock(&home.0);
        if spare.iter().chain([&self.bytes]).map(Vec::capacity).sum::<usize>() <= SPARE_BYTES {
            spare.push(std::mem::take(&mut self.bytes));
        }
    }
}
