//! Typed key values: how they are made, stored, compared and hashed, apart from the library's own code.

use std::cmp::Ordering;

use cutdeck::{KeyField, KeyType};

use crate::support::Random;

pub const FIXED_TYPES: [KeyType; 8] = {
    use KeyType::*;
    [Int8, Int16, Int32, Int64, UInt32, UInt64, Float32, Float64]
};

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Integer(i128),
    Float(f64),
    Text(Vec<u8>),
}

/// The size of a fixed-width type.
pub fn width(kind: KeyType) -> Option<usize> {
    FIXED_TYPES.iter().position(|fixed| *fixed == kind).map(|at| [1, 2, 4, 8, 4, 8, 4, 8][at])
}

impl Value {
    /// One of about `distinct` values, which favour edges and long common prefixes.
    pub fn random(kind: KeyType, distinct: usize, random: &mut Random) -> Self {
        let random = &mut Random(random.below(distinct) as u64);
        match kind {
            KeyType::Bytes => {
                let mut text =
                    vec![random.pick(&[0, b'a', 0xff]); random.pick(&[0, 0, 7, 19, 260])];
                text.extend((0..random.below(12)).map(|_| random.pick(&[0, 1, b'a', 0x80, 0xff])));
                Self::Text(text)
            }
            KeyType::Float32 | KeyType::Float64 => {
                let plain = f64::from(random.bits() as i16) / 8.0;
                let edges = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
                Self::Float(if random.one_in(4) { random.pick(&edges) } else { plain })
            }
            _ => {
                let bits = width(kind).map_or(120, |bytes| 8 * bytes);
                let any = i128::from(random.bits()) << 64 | i128::from(random.bits());
                let signed = random.pick(&[any, any, any >> 100, i128::MIN, i128::MAX]);
                let unsigned = matches!(kind, KeyType::UInt32 | KeyType::UInt64);
                Self::Integer((signed >> (128 - bits)) + (i128::from(unsigned) << (bits - 1)))
            }
        }
    }

    /// Its bytes or, for a wide decimal, perhaps a longer form of the same number.
    pub fn any_form(&self, kind: KeyType, random: &mut Random) -> Vec<u8> {
        let sign = match (self, kind) {
            (Self::Integer(integer), KeyType::WideDecimal) => {
                vec![(integer >> 127) as u8; random.pick(&[0, 0, 1, 20])]
            }
            _ => Vec::new(),
        };
        [sign, self.bytes(kind)].concat()
    }

    pub fn bytes(&self, kind: KeyType) -> Vec<u8> {
        match (self, width(kind)) {
            (Self::Null, _) => Vec::new(),
            (Self::Text(text), _) => text.clone(),
            (Self::Float(float), Some(4)) => (*float as f32).to_le_bytes().to_vec(),
            (Self::Float(float), _) => float.to_le_bytes().to_vec(),
            (Self::Integer(integer), Some(width)) => integer.to_le_bytes()[..width].to_vec(),
            (Self::Integer(integer), None) => {
                let sign_bits = (integer ^ integer >> 127).leading_zeros() as usize;
                integer.to_be_bytes()[(sign_bits - 1) / 8..].to_vec()
            }
        }
    }
}

pub fn compare_floats(left: f64, right: f64) -> Ordering {
    left.partial_cmp(&right).unwrap_or(left.is_nan().cmp(&right.is_nan()))
}

pub fn compare(fields: &[KeyField], left: &[Value], right: &[Value]) -> Ordering {
    let flip = |order: Ordering, flipped| if flipped { order.reverse() } else { order };
    let orders = fields.iter().zip(left.iter().zip(right)).map(|(field, values)| match values {
        (Value::Null, Value::Null) => Ordering::Equal,
        (Value::Null, _) => flip(Ordering::Less, field.nulls_last),
        (_, Value::Null) => flip(Ordering::Greater, field.nulls_last),
        (Value::Integer(left), Value::Integer(right)) => flip(left.cmp(right), field.descending),
        (Value::Text(left), Value::Text(right)) => flip(left.cmp(right), field.descending),
        (Value::Float(left), Value::Float(right)) => {
            flip(compare_floats(*left, *right), field.descending)
        }
        _ => unreachable!("a field has one type"),
    });
    orders.fold(Ordering::Equal, Ordering::then)
}

/// Spark's `hash`.
pub fn hash(fields: &[KeyField], values: &[Value]) -> i32 {
    let hash = fields.iter().zip(values).fold(42, |seed, (field, value)| match value {
        Value::Null => seed,
        Value::Integer(small) if matches!(width(field.kind), Some(1 | 2)) => {
            murmur(&(*small as i32).to_le_bytes(), seed)
        }
        Value::Float(float) => {
            let canonical = if float.is_nan() { f64::NAN } else { float + 0.0 };
            murmur(&Value::Float(canonical).bytes(field.kind), seed)
        }
        _ => murmur(&value.bytes(field.kind), seed),
    });
    hash as i32
}

fn murmur(bytes: &[u8], mut hash: u32) -> u32 {
    let (words, tail) = bytes.as_chunks();
    let words = words.iter().map(|word| u32::from_le_bytes(*word));
    for word in words.chain(tail.iter().map(|byte| *byte as i8 as u32)) {
        hash ^= word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        hash = hash.rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    }
    hash ^= bytes.len() as u32;
    for (shift, factor) in [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35), (16, 1)] {
        hash = (hash ^ hash >> shift).wrapping_mul(factor);
    }
    hash
}
