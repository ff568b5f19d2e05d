//! Byte buffers for encoders and a checked cursor for decoders.

use crate::error::{Error, Result};

/// The error for bytes that no encoder wrote.
#[cold]
pub(crate) fn malformed(what: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("malformed frame payload: {what}"))
}

/// Fails with [`malformed`] unless `holds`.
#[inline(always)]
pub(crate) fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(malformed(otherwise)) }
}

/// The first `len` items of `buffer`, which grows to hold them. They keep their old values.
#[inline(always)]
pub(crate) fn grown<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    #[cold]
    fn grow<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) {
        let len = grown_size(len);
        buffer.reserve_exact(len - buffer.len());
        buffer.resize(len, T::default());
    }
    if buffer.len() < len {
        grow(buffer, len);
    }
    &mut buffer[..len]
}

/// The most items that a buffer holds, if [`grown`] is never asked for more than `len`.
pub(crate) const fn grown_size(len: usize) -> usize {
    len + len / 16 + 128
}

/// The eight bytes at `at`, little-endian. Those past the end of `data` read as zero.
#[inline(always)]
pub(crate) fn load_word(data: &[u8], at: usize) -> u64 {
    #[cold]
    fn near_end(data: &[u8], at: usize) -> u64 {
        data.get(at..).unwrap_or_default().iter().rfold(0, |word, &byte| word << 8 | byte as u64)
    }
    match data.get(at..at + 8) {
        Some(bytes) => u64::from_le_bytes(bytes.try_into().expect("eight bytes")),
        None => near_end(data, at),
    }
}

/// Writes eight bytes at `at`, little-endian.
#[inline(always)]
pub(crate) fn store_word(data: &mut [u8], at: usize, word: u64) {
    data[at..at + 8].copy_from_slice(&word.to_le_bytes());
}

/// A mask of the low `count` bytes of a word, or of all eight.
#[inline(always)]
pub(crate) fn low_bytes(count: usize) -> u64 {
    const MASKS: [u64; 9] =
        [0, !0 >> 56, !0 >> 48, !0 >> 40, !0 >> 32, !0 >> 24, !0 >> 16, !0 >> 8, !0];
    MASKS[count.min(8)]
}

/// The bytes that a number below `bound` takes in [`OutBuf::patch`] and [`Source::below`].
pub(crate) fn bytes_below(bound: usize) -> usize {
    (usize::BITS - bound.leading_zeros()).div_ceil(8) as usize
}

/// Writes seven bits a byte, lowest first, and says how many bytes that took.
#[inline(always)]
pub(crate) fn write_varint(room: &mut [u8], mut value: u64) -> usize {
    let mut size = 0;
    while value >= 0x80 {
        room[size] = value as u8 | 0x80;
        value >>= 7;
        size += 1;
    }
    room[size] = value as u8;
    size + 1
}

/// Takes a varint off the start of `bytes`. `None` means that they end inside it.
#[inline(always)]
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Result<Option<u64>> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let Some(&byte) = bytes.split_off_first() else { return Ok(None) };
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(Some(value));
        }
    }
    Err(Error::corrupt("a frame holds an overlong number"))
}

/// An output buffer whose spare room stays initialized, so that kernels may write past their end.
#[derive(Default)]
pub(crate) struct OutBuf {
    buffer: Vec<u8>,
    len: usize,
}

impl OutBuf {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The content.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// The content, then whatever lies in the spare room.
    #[inline(always)]
    pub fn with_spare(&self) -> &[u8] {
        &self.buffer
    }

    #[inline(always)]
    pub fn with_spare_mut(&mut self) -> &mut [u8] {
        &mut self.buffer
    }

    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// `size` bytes of junk after the content. [`Self::advance`] keeps what was written there.
    #[inline(always)]
    pub fn room(&mut self, size: usize) -> &mut [u8] {
        &mut grown(&mut self.buffer, self.len + size)[self.len..]
    }

    #[inline(always)]
    pub fn advance(&mut self, size: usize) {
        self.len += size;
    }

    #[inline(always)]
    pub fn put(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.len += bytes.len();
    }

    #[inline(always)]
    pub fn byte(&mut self, byte: u8) {
        self.put(&[byte]);
    }

    #[inline]
    pub fn varint(&mut self, value: u64) {
        let size = write_varint(self.room(10), value);
        self.len += size;
    }

    /// A varint with the sign in its lowest bit.
    #[inline]
    pub fn signed(&mut self, value: u64) {
        self.varint(value << 1 ^ (value as i64 >> 63) as u64);
    }

    /// Leaves a gap for a number below `bound` that is not known yet, and says where.
    pub fn gap(&mut self, bound: usize) -> std::ops::Range<usize> {
        let (start, size) = (self.len, bytes_below(bound));
        self.room(size);
        self.len += size;
        start..self.len
    }

    /// Fills a [`Self::gap`].
    pub fn patch(&mut self, gap: std::ops::Range<usize>, value: usize) {
        for (byte, part) in self.buffer[gap].iter_mut().zip(value.to_le_bytes()) {
            *byte = part;
        }
    }
}

/// The unread part of a payload.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a>(pub &'a [u8]);

impl<'a> Source<'a> {
    #[inline(always)]
    pub fn take(&mut self, size: usize) -> Result<&'a [u8]> {
        self.0.split_off(..size).ok_or_else(|| malformed("it ends early"))
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        take_varint(&mut self.0)?.ok_or_else(|| malformed("it ends early"))
    }

    #[inline]
    pub fn signed(&mut self) -> Result<u64> {
        self.varint().map(|value| value >> 1 ^ (value & 1).wrapping_neg())
    }

    /// A varint that must not exceed `limit`.
    #[inline]
    pub fn size(&mut self, limit: usize) -> Result<usize> {
        let size = self.varint()?;
        require(size <= limit as u64, "a size is out of range")?;
        Ok(size as usize)
    }

    /// A number that filled a [`OutBuf::gap`].
    pub fn below(&mut self, bound: usize) -> Result<usize> {
        let bytes = self.take(bytes_below(bound))?;
        Ok(bytes.iter().rfold(0, |value, &byte| value << 8 | byte as usize))
    }

    /// Fails unless everything was read.
    pub fn finish(self) -> Result<()> {
        require(self.0.is_empty(), "bytes follow its end")
    }
}
