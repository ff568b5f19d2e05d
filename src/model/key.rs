//! A shuffle's key: the typed fields by which records are hashed, ranged and ordered.
//!
//! Fields are read from a record's *subject*: its key in the bytes layout, the row itself in the rows layout.

use std::cmp::Ordering;
use std::hash::Hasher;

use serde::{Deserialize, Serialize};

use super::key_type::{first, shortest_decimal};
use super::{Batch, KeyType, Layout, Width, murmur};
use crate::error::{Error, Result};

/// One field of a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyField {
    /// For rows and Arrow, the field's index. For bytes, its offset in the key; a variable-width type takes the rest.
    pub position: u32,
    /// Its type.
    pub kind: KeyType,
    /// Whether larger values come first.
    pub descending: bool,
    /// Whether nulls come after every value, in either direction.
    pub nulls_last: bool,
}

impl KeyField {
    /// An ascending column of the Arrow layout, with nulls first. The schema gives its type.
    pub fn column(position: u32) -> Self {
        Self { position, ..Self::default() }
    }

    /// An ascending field, with nulls first.
    pub fn new(position: u32, kind: KeyType) -> Self {
        Self { position, kind, ..Self::default() }
    }
}

/// Reads the key fields of one layout.
#[derive(Clone, Debug)]
pub(crate) struct Key {
    fields: Vec<KeyField>,
    /// For rows: where the 8-byte field slots start and end, after the null bitmap.
    slots: Option<(usize, usize)>,
    fields_are_whole_key: bool,
}

impl Key {
    /// No fields, in the bytes layout, means the whole key as bytes.
    pub fn new(layout: Layout, fields: &[KeyField]) -> Result<Self> {
        let mut fields = fields.to_vec();
        let slots = match layout {
            Layout::Rows { fields: count } => {
                if let Some(KeyField { position, .. }) =
                    fields.iter().find(|field| field.position >= count)
                {
                    return Err(Error::argument(format_args!(
                        "key field {position} is not among the {count} fields of a row"
                    )));
                }
                let start = count.div_ceil(64) as usize * 8;
                Some((start, start + count as usize * 8))
            }
            Layout::Arrow { columns } => {
                if let Some(KeyField { position, .. }) =
                    fields.iter().find(|field| field.position >= columns)
                {
                    return Err(Error::argument(format_args!(
                        "key field {position} is not among the {columns} columns"
                    )));
                }
                if fields.iter().any(|field| field.kind != KeyType::default()) {
                    return Err(Error::argument(
                        "an Arrow key field takes its type from the schema: leave its kind at the default",
                    ));
                }
                // Its columns become bytes that sort like them.
                fields = vec![KeyField::default()];
                None
            }
            Layout::Bytes { key, .. } => {
                let sure = if let Width::Fixed(width) = key { width as usize } else { 0 };
                let end =
                    |field: &KeyField| field.position as usize + field.kind.width().unwrap_or(0);
                if let Some(end) = fields.iter().map(end).find(|end| *end > sure) {
                    return Err(Error::argument(format_args!(
                        "a key field ends at byte {end}, so keys need a fixed width of at least that"
                    )));
                }
                if fields.is_empty() {
                    fields.push(KeyField::default());
                }
                None
            }
        };
        let fields_are_whole_key = slots.is_none() && tell_all_keys_apart(&fields, layout.key());
        Ok(Self { fields, slots, fields_are_whole_key })
    }

    #[inline(always)]
    pub fn subject<T>(&self, key: T, value: T) -> T {
        if self.slots.is_some() { value } else { key }
    }

    /// Whether records must pass [`Self::check`] before their fields are read.
    fn needs_checks(&self) -> bool {
        self.slots.is_some() && !self.fields.is_empty()
    }

    /// Checks that each row of a host's batch holds its key fields.
    #[inline]
    pub fn check_rows(&self, batch: Batch<'_>) -> Result<()> {
        let Some((_, end)) = self.slots.filter(|_| self.needs_checks()) else { return Ok(()) };
        // Numbers lie in their slots, so a row that is long enough holds them.
        let numbers = self.fields.iter().all(|field| field.kind.width().is_some());
        for at in 0..batch.count {
            let row = batch.values.get(at);
            if !(numbers && row.len() >= end) {
                self.check(row)
                    .map_err(|problem| Error::argument(format_args!("row {at} {problem}")))?;
            }
        }
        Ok(())
    }

    /// Checks that a row holds its key fields.
    #[inline(always)]
    pub fn check(&self, subject: &[u8]) -> Result<(), String> {
        let Some((start, end)) = self.slots.filter(|_| self.needs_checks()) else { return Ok(()) };
        if subject.len() < end {
            return Err(format!("has {} bytes, but its fields take {end}", subject.len()));
        }
        let outside = |field: &&KeyField| {
            let (offset, len) = tail(&subject[start + field.position as usize * 8..]);
            field.kind.width().is_none() && !is_null(subject, field) && offset + len > subject.len()
        };
        match self.fields.iter().find(outside) {
            Some(field) => Err(format!("has field {} pointing outside the row", field.position)),
            None => Ok(()),
        }
    }

    /// The field's bytes, perhaps with more after them if its width is fixed. `None` is null.
    #[inline(always)]
    pub fn value<'a>(&self, field: &KeyField, subject: &'a [u8]) -> Option<&'a [u8]> {
        let Some((start, _)) = self.slots else { return Some(&subject[field.position as usize..]) };
        let slot = &subject[start + field.position as usize * 8..];
        (!is_null(subject, field)).then(|| match field.kind.width() {
            Some(_) => slot,
            None => &subject[tail(slot).0..][..tail(slot).1],
        })
    }

    /// Spark's `hash` of the fields.
    #[inline(always)]
    pub fn hash(&self, subject: &[u8]) -> u32 {
        self.fields.iter().fold(murmur::SEED, |seed, field| {
            self.value(field, subject).map_or(seed, |value| field.kind.hash(value, seed))
        })
    }

    /// A key prefix, from the first field: a subject with a lower prefix sorts first. Equal prefixes decide
    /// nothing.
    #[inline(always)]
    pub fn prefix(&self, subject: &[u8]) -> u64 {
        let field = &self.fields[0];
        let ones_if = |set: bool| if set { u64::MAX } else { 0 };
        match self.value(field, subject) {
            Some(value) => field.kind.rank(value) ^ ones_if(field.descending),
            None => ones_if(field.nulls_last),
        }
    }

    pub fn fields(&self) -> &[KeyField] {
        &self.fields
    }

    /// Whether equal fields mean identical keys. Padding, or -0.0 beside 0.0, breaks that.
    pub fn fields_are_whole_key(&self) -> bool {
        self.fields_are_whole_key
    }

    /// Feeds `hasher` the same for all subjects that compare equal.
    pub fn hash_into(&self, subject: &[u8], hasher: &mut impl Hasher) {
        for field in &self.fields {
            let Some(value) = self.value(field, subject) else { continue };
            match field.kind {
                KeyType::Bytes => hasher.write(value),
                KeyType::WideDecimal => hasher.write(shortest_decimal(value)),
                number => hasher.write_u64(number.rank(value)),
            }
        }
    }

    #[inline]
    pub fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        let compare = |field: &KeyField| {
            let (order, reversed) = match (self.value(field, left), self.value(field, right)) {
                (Some(left), Some(right)) => (field.kind.compare(left, right), field.descending),
                (left, right) => (left.is_some().cmp(&right.is_some()), field.nulls_last),
            };
            if reversed { order.reverse() } else { order }
        };
        self.fields.iter().map(compare).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

/// Whether the fields cover every byte of a key, with types that have one form for each value.
fn tell_all_keys_apart(fields: &[KeyField], width: Width) -> bool {
    let mut spans = Vec::new();
    for &KeyField { position, kind, .. } in fields {
        if matches!(kind, KeyType::Float32 | KeyType::Float64 | KeyType::WideDecimal) {
            return false;
        }
        spans.push((position, kind.width().map_or(u32::MAX, |width| position + width as u32)));
    }
    spans.sort_unstable();
    let extend =
        |covered, (start, end)| if start <= covered { u32::max(covered, end) } else { covered };
    spans.into_iter().fold(0, extend)
        >= if let Width::Fixed(width) = width { width } else { u32::MAX }
}

#[inline(always)]
fn is_null(row: &[u8], field: &KeyField) -> bool {
    row[field.position as usize / 8] >> (field.position % 8) & 1 == 1
}

/// The offset and length in a variable-width field's slot.
#[inline(always)]
fn tail(slot: &[u8]) -> (usize, usize) {
    let slot = u64::from_le_bytes(first(slot));
    ((slot >> 32) as usize, slot as u32 as usize)
}
