//! The form in which every writer holds records, and in which it hands them to the codec.
//!
//! A packed record is its key's length (if variable), its value's length (if variable), the key and
//! the value. Lengths are native `u32`s. Packed records lie back to back, with no alignment.

use super::{Layout, Width};

/// Packs and unpacks the records of one layout.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packing {
    key: Width,
    value: Width,
}

impl Packing {
    #[inline(always)]
    pub fn new(layout: Layout) -> Self {
        Self { key: layout.key(), value: layout.value() }
    }

    /// The bytes of lengths before each record's key.
    #[inline(always)]
    pub fn header(self) -> usize {
        4 * (usize::from(self.key == Width::Variable) + usize::from(self.value == Width::Variable))
    }

    /// Packs a record into `slot`, which is exactly its packed size.
    #[inline(always)]
    pub fn pack(self, key: &[u8], value: &[u8], slot: &mut [u8]) {
        let (header, body) = slot.split_at_mut(self.header());
        if self.key == Width::Variable {
            header[..4].copy_from_slice(&(key.len() as u32).to_ne_bytes());
        }
        if self.value == Width::Variable {
            header[self.header() - 4..].copy_from_slice(&(value.len() as u32).to_ne_bytes());
        }
        let (key_slot, value_slot) = body.split_at_mut(key.len());
        copy_short(key, key_slot);
        copy_short(value, value_slot);
    }

    /// The key and value lengths of the record at the start of `bytes`.
    #[inline(always)]
    pub fn lengths(self, bytes: &[u8]) -> (usize, usize) {
        let length = |width, at: usize| match width {
            Width::Fixed(width) => width as usize,
            Width::Variable => {
                u32::from_ne_bytes(bytes[at..at + 4].try_into().expect("four bytes")) as usize
            }
        };
        (length(self.key, 0), length(self.value, 4 * usize::from(self.key == Width::Variable)))
    }

    /// The packed size of the record at the start of `bytes`.
    #[inline(always)]
    pub fn size(self, bytes: &[u8]) -> usize {
        let (key, value) = self.lengths(bytes);
        self.header() + key + value
    }

    /// The key and value of the record at the start of `bytes`.
    #[inline(always)]
    pub fn unpack(self, bytes: &[u8]) -> (&[u8], &[u8]) {
        let (key, value) = self.lengths(bytes);
        bytes[self.header()..][..key + value].split_at(key)
    }
}

/// `copy_from_slice`, with the common short lengths as two overlapping moves instead of a call.
#[inline(always)]
pub(crate) fn copy_short(from: &[u8], to: &mut [u8]) {
    #[inline(always)]
    fn ends<const N: usize>(from: &[u8], to: &mut [u8]) {
        let tail = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[tail..].copy_from_slice(&from[tail..]);
    }
    assert_eq!(from.len(), to.len());
    match from.len() {
        0 => {}
        4..8 => ends::<4>(from, to),
        8..16 => ends::<8>(from, to),
        16..32 => ends::<16>(from, to),
        32..=64 => ends::<32>(from, to),
        65..=128 => ends::<64>(from, to),
        _ => to.copy_from_slice(from),
    }
}

/// Runs a per-record loop with the layout's shape known to the compiler, which removes its branches.
macro_rules! with_packing {
    ($layout:expr, $batch:expr, |$packing:ident, $keys:ident, $values:ident| $body:block) => {{
        use $crate::model::packed::Packing;
        use $crate::model::{Column, Layout, Width};
        let layout = $layout;
        let shaped = |key, value| Packing::new(Layout::Bytes { key, value });
        match (layout.key(), layout.value(), $batch.keys, $batch.values) {
            (Width::Fixed(0), Width::Variable, _, $values @ Column::Variable { .. }) => {
                let ($packing, $keys) = (shaped(Width::Fixed(0), Width::Variable), Column::ABSENT);
                $body
            }
            (
                key @ Width::Fixed(_),
                value @ Width::Fixed(_),
                $keys @ Column::Fixed { .. },
                $values @ Column::Fixed { .. },
            ) => {
                let $packing = shaped(key, value);
                $body
            }
            (_, _, $keys, $values) => {
                let $packing = Packing::new(layout);
                $body
            }
        }
    }};
}
pub(crate) use with_packing;
