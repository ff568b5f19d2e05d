//! Finds the fields that own the tails of rows. Every guess is checked against every row.

use super::{Head, kind, padded};
use crate::codec::bytes::load_word;
use crate::codec::column::{Matrix, span, span_len, span_start};
use crate::codec::simd::vectorized;

/// The bytes that wide decimals and intervals take up, whatever their length.
const RESERVED: u64 = 16;

/// The tails of a group's rows, which fields claim in order.
pub(super) struct Tails<'a> {
    pub packed: &'a [u8],
    pub head: Head,
    pub rows: &'a [u64],
    pub heads: &'a Matrix,
    /// Where each row's unclaimed bytes start.
    pub cursors: &'a mut [u64],
    /// The spans last claimed.
    pub claimed: &'a mut [u64],
}

impl Tails<'_> {
    /// Claims the bytes of `field` if its slots point at them, and gives its kind.
    pub fn claim(&mut self, field: usize) -> u8 {
        let slots = self.heads.lane(self.head.slot(field));
        let sample = slots.iter().position(|&slot| slot != 0);
        if sample.is_none_or(|row| span_start(slots[row]) != self.cursors[row]) {
            return kind::END;
        }
        let reserved = self.is_reserved(field, slots);
        let extent =
            move |slot: u64| if reserved & (slot != 0) { RESERVED } else { padded(span_len(slot)) };
        let each = slots.iter().zip(&*self.cursors).zip(self.rows).zip(&mut *self.claimed);
        let strays = vectorized!(each.fold(0, |strays, (((&slot, &cursor), &row), claimed)| {
            *claimed = span(span_start(row) + cursor, span_len(slot));
            let elsewhere = if slot == 0 { 0 } else { span_start(slot) ^ cursor };
            strays | elsewhere | span_len(row).wrapping_sub(cursor + extent(slot)) >> 63
        }));
        if strays != 0 {
            return kind::END;
        }
        let plain = !reserved && self.is_plain(field, slots);
        vectorized!({
            if !plain {
                for (claimed, &slot) in self.claimed.iter_mut().zip(slots) {
                    *claimed = span(span_start(*claimed), extent(slot));
                }
            }
            self.cursors.iter_mut().zip(slots).for_each(|(cursor, &slot)| *cursor += extent(slot));
        });
        if plain { kind::VALUES } else { kind::EXTENTS }
    }

    /// Guesses whether a field always takes [`RESERVED`] bytes. The sign is a value of at most eight
    /// bytes, after which neither the row ends nor another field starts.
    fn is_reserved(&self, field: usize, slots: &[u64]) -> bool {
        let short =
            slots.iter().position(|&slot| slot != 0 && !(9..=RESERVED).contains(&span_len(slot)));
        let followed_by_gap = |row: usize| {
            let end = self.cursors[row] + padded(span_len(slots[row]));
            let mut later = (self.head.slot(field + 1)..self.head.words())
                .map(|word| self.heads.lane(word)[row]);
            end != span_len(self.rows[row]) && !later.any(|slot| span_start(slot) == end)
        };
        short.is_some_and(|row| span_len(slots[row]) <= 8 && followed_by_gap(row))
            && slots.iter().all(|&slot| span_len(slot) <= RESERVED)
    }

    /// Whether a decoder could rebuild the field from its strings and null bits alone. The padding must be
    /// zeros, and an empty value must have a slot of zero exactly if it is null.
    fn is_plain(&self, field: usize, slots: &[u64]) -> bool {
        let each = slots.iter().zip(self.heads.lane(field / 64));
        let mislabelled = vectorized!(each.fold(0, |any, (&slot, nulls)| {
            let differs = u64::from(slot == 0) ^ nulls >> (field % 64) & 1;
            any | if span_len(slot) == 0 { differs } else { 0 }
        }));
        let padding = self.claimed.iter().fold(0, |any, &claimed| {
            const PADDING: [u64; 8] =
                [0, !0 << 8, !0 << 16, !0 << 24, !0 << 32, !0 << 40, !0 << 48, !0 << 56];
            let last = span_start(claimed) + (span_len(claimed) & !7);
            any | load_word(self.packed, last as usize) & PADDING[claimed as usize % 8]
        });
        mislabelled | padding == 0
    }

    /// Claims all that is left, and says whether there was any.
    pub fn claim_rest(&mut self) -> bool {
        let each = self.rows.iter().zip(&*self.cursors).zip(&mut *self.claimed);
        let left = vectorized!(each.fold(0, |any, ((&row, &cursor), rest)| {
            *rest = span(span_start(row) + cursor, span_len(row) - cursor);
            any | span_len(*rest)
        }));
        left != 0
    }
}
