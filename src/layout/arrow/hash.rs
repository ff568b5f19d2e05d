//! Spark SQL's hash of columns. A type that Spark lacks hashes like the nearest that it has.

use super::array::{sign_extend, unsigned, widen};
use super::shape::{Kind, Node, Sort};
use super::shared::SharedField;
use super::table::Table;
use crate::codec::simd::vectorized;
use crate::model::murmur::{self, hash_bytes, hash_int, hash_long};
use crate::model::{KeyField, KeyType};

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
                        each.for_each(|(hash, item)| *hash = hash_int(widen(item) as u32, *hash));
                    } else {
                        let each = hashes.zip(items.as_chunks::<8>().0);
                        each.for_each(|(hash, item)| *hash = hash_long(widen(item), *hash));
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
            Kind::Boolean { values } => hash_int(self.streams[values][at].into(), seed),
            Kind::Number { values, width, sort } => {
                hash_number(unsigned(self.streams[values], width, at), width, sort, seed)
            }
            Kind::Dictionary { .. } if let Some(field) = node.shared => {
                hash_entry(&self.shape.shared[field], self.entry(field, at), seed)
            }
            Kind::Wide { first, stored, sort, .. } => {
                let words = self.wide(first, stored, at);
                if sort == Sort::MonthDayNano {
                    let micros = hash_long((words[1] as i64 / 1000) as u64, seed);
                    hash_int(words[0] as u32, hash_int((words[0] >> 32) as u32, micros))
                } else if stored == 1 {
                    hash_long(words[0], seed)
                } else {
                    hash_wide_decimal(words, seed)
                }
            }
            Kind::Text { .. } => hash_bytes(self.text(node, at), seed),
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
    match (sort, width) {
        (Sort::Float, 2) => {
            KeyType::Float32.hash(&half::f16::from_bits(value as u16).to_f32().to_le_bytes(), seed)
        }
        (Sort::Float, 4) => KeyType::Float32.hash(&value.to_le_bytes(), seed),
        (Sort::Float, _) => KeyType::Float64.hash(&value.to_le_bytes(), seed),
        (Sort::Decimal, _) | (_, 8) => hash_long(sign_extend(value, width) as u64, seed),
        (Sort::Unsigned, _) => hash_int(value as u32, seed),
        _ => hash_int(sign_extend(value, width) as u32, seed),
    }
}

/// Hashes an entry of a dictionary, which is not null.
fn hash_entry(field: &SharedField, entry: &[u8], seed: u32) -> u32 {
    let values = field.values.as_ref().expect("it is a dictionary");
    let node = &values.root.children[0];
    match node.kind {
        Kind::Text { .. } => hash_bytes(&entry[values.head_bytes..], seed),
        Kind::Number { width, sort, .. } => {
            hash_number(unsigned(&entry[1..], width, 0), width, sort, seed)
        }
        _ => Table::of_record(values, entry).expect("a shredder made it").hash(node, 0, seed),
    }
}

/// Hashes the shortest big-endian two's complement.
fn hash_wide_decimal(mut words: [u64; 4], seed: u32) -> u32 {
    words.reverse();
    let bytes = words.map(u64::to_be_bytes);
    let bytes = bytes.as_flattened();
    let padding = bytes.windows(2).take_while(|pair| pair[0] == (pair[1] as i8 >> 7) as u8).count();
    hash_bytes(&bytes[padding..], seed)
}
