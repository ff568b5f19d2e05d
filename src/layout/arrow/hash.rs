//! Spark SQL's hash of columns. Each value is hashed by the [`KeyType`] that is nearest to its type.

use super::array::{sign_extend, unsigned};
use super::shape::{Kind, Node, Sort};
use super::shared::SharedField;
use super::table::Table;
use crate::codec::simd::vectorized;
use crate::model::KeyType::{Bytes, Float32, Float64, Int32, Int64, WideDecimal};
use crate::model::{KeyField, murmur};

impl Table<'_> {
    /// Fills the empty `out` with the hash of each row's key.
    pub fn hash_keys(&self, key: &[KeyField], out: &mut Vec<u32>) {
        out.resize(self.rows, murmur::SEED);
        for node in key.iter().map(|field| &self.shape.root.children[field.position as usize]) {
            match node.kind {
                Kind::Number {
                    values,
                    width: width @ (4 | 8),
                    sort: Sort::Signed | Sort::Unsigned,
                } if !self.has_nulls(node) => {
                    let (items, hashes) = (self.streams[values], out.iter_mut());
                    vectorized!(if width == 4 {
                        let each = hashes.zip(items.as_chunks::<4>().0);
                        each.for_each(|(hash, item)| *hash = Int32.hash(item, *hash));
                    } else {
                        let each = hashes.zip(items.as_chunks::<8>().0);
                        each.for_each(|(hash, item)| *hash = Int64.hash(item, *hash));
                    });
                }
                _ => out
                    .iter_mut()
                    .enumerate()
                    .for_each(|(row, hash)| *hash = self.hash(node, row, *hash)),
            }
        }
    }

    fn hash(&self, node: &Node, at: usize, seed: u32) -> u32 {
        if self.is_masked(node, at) {
            return seed;
        }
        match node.kind {
            Kind::Null => seed,
            Kind::Boolean { values } => Int32.hash(&[self.streams[values][at], 0, 0, 0], seed),
            Kind::Number { values, width, sort } => {
                hash_number(unsigned(self.streams[values], width, at), width, sort, seed)
            }
            Kind::Dictionary { .. } if let Some(field) = node.shared => {
                hash_entry(&self.shape.shared[field], self.entry(field, at), seed)
            }
            Kind::Wide { first, stored, sort, .. } => {
                let words = self.wide(first, stored, at);
                if sort == Sort::MonthDayNano {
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
            Kind::List { level, .. } => self
                .range(level, at)
                .fold(seed, |seed, item| self.hash(&node.children[0], item, seed)),
            Kind::Union { choices, .. } => {
                self.hash(&node.children[self.choice(node, choices, at)], at, seed)
            }
            Kind::Struct | Kind::Dictionary { .. } | Kind::Runs { .. } => {
                node.children.iter().fold(seed, |seed, child| self.hash(child, at, seed))
            }
        }
    }
}

#[inline(always)]
fn hash_number(value: u64, width: usize, sort: Sort, seed: u32) -> u32 {
    let (kind, value) = match (sort, width) {
        (Sort::Float, 2) => (Float32, half::f16::from_bits(value as u16).to_f32().to_bits().into()),
        (Sort::Float, 4) => (Float32, value),
        (Sort::Float, _) => (Float64, value),
        (Sort::Decimal, _) | (_, 8) => (Int64, sign_extend(value, width) as u64),
        (Sort::Unsigned, _) => (Int32, value),
        _ => (Int32, sign_extend(value, width) as u64),
    };
    kind.hash(&value.to_le_bytes(), seed)
}

/// Hashes an entry of a dictionary, which is not null.
fn hash_entry(field: &SharedField, entry: &[u8], seed: u32) -> u32 {
    let values = field.values.as_ref().expect("it is a dictionary");
    let node = &values.root.children[0];
    match node.kind {
        Kind::Text { .. } => Bytes.hash(&entry[values.head_bytes..], seed),
        Kind::Number { width, sort, .. } => {
            hash_number(unsigned(&entry[1..], width, 0), width, sort, seed)
        }
        _ => Table::of_record(values, entry).expect("a shredder made it").hash(node, 0, seed),
    }
}
