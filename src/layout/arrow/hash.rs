//! Spark SQL's hash of columns. Each value is hashed by the [`KeyType`] that is nearest to its type.

use rapidhash::RapidHashMap;

use super::array::{sign_extend, unsigned, widen, with_width};
use super::node::{Kind, Node, NumberKind};
use super::shared::{SHORT_ENTRY, SharedField, string_value};
use super::table::Table;
use crate::codec::simd::vectorized;
use crate::model::KeyType::{Bytes, Float32, Float64, Int32, Int64, WideDecimal};
use crate::model::{KeyField, murmur};

/// A cache of the hashes of long entries, by field, id and seed. Each is then hashed once, however many rows name it.
type Known = RapidHashMap<(usize, u64, u32), u32>;

impl Table<'_> {
    /// Fills the empty `out` with the hash of each row's key.
    pub fn hash_keys(&self, key: &[KeyField], out: &mut Vec<u32>) {
        out.resize(self.rows, murmur::SEED);
        let known = &mut Known::default();
        for node in key.iter().map(|field| &self.shape.root.children[field.position as usize]) {
            match node.kind {
                Kind::Number {
                    values,
                    width: 8,
                    sort: NumberKind::Signed | NumberKind::Unsigned,
                } => {
                    let items = self.streams[values].as_chunks::<8>().0;
                    self.hash_unless_null(node, items, out, |item, seed| Int64.hash(item, seed));
                }
                Kind::Number {
                    values,
                    width: 4,
                    sort: NumberKind::Signed | NumberKind::Unsigned,
                } => {
                    let items = self.streams[values].as_chunks::<4>().0;
                    self.hash_unless_null(node, items, out, |item, seed| Int32.hash(item, seed));
                }
                _ => out
                    .iter_mut()
                    .enumerate()
                    .for_each(|(row, hash)| *hash = self.hash(node, row, *hash, known)),
            }
        }
    }

    /// Hashes a whole column of integers in vector code. A null leaves its row's hash as it was.
    #[inline(always)]
    fn hash_unless_null<T>(
        &self,
        node: &Node,
        items: &[T],
        hashes: &mut [u32],
        hash: impl Fn(&T, u32) -> u32,
    ) {
        let (each, bit) = (hashes.iter_mut().zip(items), node.bit);
        if !self.has_nulls(node) {
            return vectorized!(each.for_each(|(seed, item)| *seed = hash(item, *seed)));
        }
        with_width!(self.shape.streams[node.mask].width, |W| {
            let each = each.zip(self.streams[node.mask].as_chunks::<W>().0);
            vectorized!(each.for_each(|((seed, item), mask)| {
                let hashed = hash(item, *seed);
                *seed = if widen(mask) >> bit & 1 == 0 { hashed } else { *seed };
            }))
        })
    }

    #[inline(always)]
    fn hash(&self, node: &Node, at: usize, seed: u32, known: &mut Known) -> u32 {
        let long = |&(field, id): &_| id != 0 && self.entry(field, at).len() > SHORT_ENTRY;
        let Some((field, id)) = node.shared.map(|field| (field, self.id(field, at))).filter(long)
        else {
            return self.hash_afresh(node, at, seed, known);
        };
        if let Some(&hash) = known.get(&(field, id, seed)) {
            return hash;
        }
        let hash = self.hash_afresh(node, at, seed, known);
        known.insert((field, id, seed), hash);
        hash
    }

    fn hash_afresh(&self, node: &Node, at: usize, seed: u32, known: &mut Known) -> u32 {
        if self.is_masked(node, at) {
            return seed;
        }
        match node.kind {
            Kind::Null => seed,
            Kind::Boolean { values } => Int32.hash(&[self.streams[values][at], 0, 0, 0], seed),
            Kind::Number { values, width, sort } => {
                hash_number(unsigned(self.streams[values], width, at), width, sort, seed)
            }
            Kind::Dictionary { .. } | Kind::Interned if let Some(field) = node.shared => {
                hash_entry(&self.shape.shared[field], self.entry(field, at), seed)
            }
            Kind::Wide { first, stored, sort, .. } => {
                let words = self.wide(first, stored, at);
                if sort == NumberKind::MonthDayNano {
                    let micros = Int64.hash(&(words[1] as i64 / 1000).to_le_bytes(), seed);
                    let months_and_days = words[0].to_le_bytes();
                    Int32.hash(&months_and_days, Int32.hash(&months_and_days[4..], micros))
                } else if stored == 1 {
                    Int64.hash(&words[0].to_le_bytes(), seed)
                } else {
                    let big_endian = [3, 2, 1, 0].map(|word| words[word].to_be_bytes());
                    WideDecimal.hash(big_endian.as_flattened(), seed)
                }
            }
            Kind::Text { .. } => Bytes.hash(self.text(node, at), seed),
            Kind::List { .. } if let Some((field, entry)) = self.list_entry(node, at) => {
                hash_entry(field, entry, seed)
            }
            Kind::List { level, .. } => self
                .range(level, at)
                .fold(seed, |seed, item| self.hash(&node.children[0], item, seed, known)),
            Kind::Union { choices, .. } => {
                self.hash(&node.children[self.choice(node, choices, at)], at, seed, known)
            }
            Kind::Struct | Kind::Dictionary { .. } | Kind::Interned | Kind::Runs { .. } => {
                node.children.iter().fold(seed, |seed, child| self.hash(child, at, seed, known))
            }
        }
    }
}

#[inline(always)]
fn hash_number(value: u64, width: usize, sort: NumberKind, seed: u32) -> u32 {
    let (kind, value) = match (sort, width) {
        (NumberKind::Float, 2) => {
            (Float32, half::f16::from_bits(value as u16).to_f32().to_bits().into())
        }
        (NumberKind::Float, 4) => (Float32, value),
        (NumberKind::Float, _) => (Float64, value),
        (NumberKind::Decimal, _) | (_, 8) => (Int64, sign_extend(value, width) as u64),
        (NumberKind::Unsigned, _) => (Int32, value),
        _ => (Int32, sign_extend(value, width) as u64),
    };
    kind.hash(&value.to_le_bytes(), seed)
}

/// Hashes an entry, which is not null.
fn hash_entry(field: &SharedField, entry: &[u8], seed: u32) -> u32 {
    let values = field.entry_shape();
    let node = &values.root.children[0];
    match node.kind {
        _ if field.string_dictionary => Bytes.hash(string_value(entry).unwrap_or_default(), seed),
        Kind::Text { .. } => Bytes.hash(&entry[values.head_bytes..], seed),
        Kind::Number { width, sort, .. } => {
            hash_number(unsigned(&entry[1..], width, 0), width, sort, seed)
        }
        _ => Table::of_record(values, entry).expect("a shredder made it").hash(
            node,
            0,
            seed,
            &mut Known::default(),
        ),
    }
}
