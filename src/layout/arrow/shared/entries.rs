//! A list of byte strings in one buffer.

use std::hash::{Hash, Hasher};

use bytes::Bytes;

use super::Parts;

/// Entries, back to back.
#[derive(Default)]
pub(in crate::layout::arrow) struct Entries {
    buffer: Buffer,
    ends: Vec<usize>,
}

enum Buffer {
    Growing(Vec<u8>),
    /// As a reader was sent them. Batches can share it.
    Received(Bytes),
}

impl Default for Buffer {
    fn default() -> Self {
        Self::Growing(Vec::new())
    }
}

impl Entries {
    /// `ends` are in ascending order, and the last is the length of `bytes`.
    pub fn received(bytes: Bytes, ends: Vec<usize>) -> Self {
        Self { buffer: Buffer::Received(bytes), ends }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn ends(&self) -> &[usize] {
        &self.ends
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        match &self.buffer {
            Buffer::Growing(bytes) => bytes,
            Buffer::Received(bytes) => bytes,
        }
    }

    /// Its bytes, if they can be handed to a host without a copy.
    pub fn shared_bytes(&self) -> Option<&Bytes> {
        if let Buffer::Received(bytes) = &self.buffer { Some(bytes) } else { None }
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> &[u8] {
        &self.bytes()[if at == 0 { 0 } else { self.ends[at - 1] }..self.ends[at]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|at| self.get(at))
    }

    /// Whether entry `at` equals these parts, joined.
    #[inline(always)]
    pub fn holds(&self, at: usize, [head, tail]: Parts) -> bool {
        match head {
            [] => self.get(at) == tail,
            _ => self.get(at).split_at_checked(head.len()) == Some((head, tail)),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, [head, tail]: Parts) {
        let Buffer::Growing(bytes) = &mut self.buffer else {
            unreachable!("received entries are final")
        };
        if !head.is_empty() {
            bytes.extend_from_slice(head);
        }
        bytes.extend_from_slice(tail);
        self.ends.push(bytes.len());
    }

    pub fn truncate(&mut self, len: usize) {
        let Buffer::Growing(bytes) = &mut self.buffer else {
            unreachable!("received entries are final")
        };
        self.ends.truncate(len);
        bytes.truncate(self.ends.last().copied().unwrap_or(0));
        bytes.shrink_to_fit();
    }
}

impl PartialEq for Entries {
    fn eq(&self, other: &Self) -> bool {
        self.ends == other.ends && self.bytes() == other.bytes()
    }
}

impl Hash for Entries {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.ends, self.bytes()).hash(hasher);
    }
}

impl<'a> FromIterator<&'a [u8]> for Entries {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(all: I) -> Self {
        let mut entries = Self::default();
        all.into_iter().for_each(|entry| entries.push([&[], entry]));
        entries
    }
}
