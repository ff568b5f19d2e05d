//! The sort against the standard library's stable sort of the same values, for keys of every type.

use std::cmp::Ordering;

use cutdeck::*;

use crate::support::*;

#[derive(Clone, Debug)]
enum Value {
    Whole(i128),
    Float(f64),
    Text(Vec<u8>),
}

/// A row's key fields, where `None` is null.
type Fields = Vec<Option<Value>>;

const KINDS: [KeyType; 12] = {
    use KeyType::*;
    [Bytes, Bytes, Bytes, Int8, Int16, Int32, Int64, UInt32, UInt64, Float32, Float64, WideDecimal]
};

/// Draws one of `distinct` values, which differ in the way that `style` picks.
fn value(random: &mut Random, kind: KeyType, distinct: usize, style: u64) -> Value {
    let own = &mut Random(style ^ random.below(distinct) as u64);
    let wide = i128::from(own.bits()) << 64 | i128::from(own.bits());
    let number = match style % 4 {
        0 => wide,
        1 => wide >> 120,
        2 => wide >> own.below(128),
        _ => wide & 0x0f00_00ff_0000_1100,
    };
    let floats = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 5e-324];
    let float = if own.one_in(8) { own.pick(&floats) } else { number as f64 / 100.0 };
    match kind {
        KeyType::Int8 => Value::Whole((number as i8).into()),
        KeyType::Int16 => Value::Whole((number as i16).into()),
        KeyType::Int32 => Value::Whole((number as i32).into()),
        KeyType::Int64 => Value::Whole((number as i64).into()),
        KeyType::UInt32 => Value::Whole((number as u32).into()),
        KeyType::UInt64 => Value::Whole((number as u64).into()),
        KeyType::WideDecimal => Value::Whole(number),
        KeyType::Float32 => Value::Float((float as f32).into()),
        KeyType::Float64 => Value::Float(float),
        _ => {
            let (len, shared) = (own.below(20), [0, 0, 7, 100][style as usize / 4 % 4]);
            let own = match style % 4 {
                0 => own.noise(len),
                1 => (0..len).map(|_| own.pick(&[0, 0, 0, 1, 255])).collect(),
                2 => own.words(len / 4, 0),
                _ => [vec![b'a'; len * len], own.noise(1)].concat(),
            };
            Value::Text([vec![b'/'; shared], own].concat())
        }
    }
}

fn compare(key: &[KeyField], left: &Fields, right: &Fields) -> Ordering {
    let one = |field: &KeyField| {
        let order = match (&left[field.position as usize], &right[field.position as usize]) {
            (Some(Value::Whole(left)), Some(Value::Whole(right))) => left.cmp(right),
            (Some(Value::Text(left)), Some(Value::Text(right))) => left.cmp(right),
            (Some(Value::Float(left)), Some(Value::Float(right))) => {
                left.partial_cmp(right).unwrap_or(left.is_nan().cmp(&right.is_nan()))
            }
            (left, right) if field.nulls_last => return left.is_none().cmp(&right.is_none()),
            (left, right) => return left.is_some().cmp(&right.is_some()),
        };
        if field.descending { order.reverse() } else { order }
    };
    key.iter().map(one).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// An UnsafeRow of the fields, and then `serial`.
fn row(key: &[KeyField], fields: &Fields, serial: usize) -> Vec<u8> {
    let (mut words, mut tail) = (vec![0; fields.len() + 2], Vec::new());
    words[fields.len() + 1] = serial as u64;
    for (at, (field, value)) in key.iter().zip(fields).enumerate() {
        let start = 8 * words.len() + tail.len();
        let mut variable = |bytes: &[u8]| {
            tail.extend(bytes);
            tail.resize(tail.len().next_multiple_of(8), 0);
            (start << 32 | bytes.len()) as u64
        };
        words[0] |= u64::from(value.is_none()) << at;
        words[at + 1] = match (value, field.kind) {
            (None, _) => 0,
            (Some(Value::Text(text)), _) => variable(text),
            (Some(Value::Whole(number)), KeyType::WideDecimal) => {
                let spare = ((number ^ number >> 127).leading_zeros() - 1) / 8;
                variable(&number.to_be_bytes()[spare as usize..])
            }
            (Some(Value::Whole(number)), _) => *number as u64,
            (Some(Value::Float(float)), KeyType::Float32) => (*float as f32).to_bits().into(),
            (Some(Value::Float(float)), _) => float.to_bits(),
        };
    }
    words.iter().flat_map(|word| word.to_le_bytes()).chain(tail).collect()
}

/// A shuffle ordered by random fields, its rows, and the same in order.
pub fn random_rows(random: &mut Random, count: usize) -> (Dependency, Vec<Record>, Vec<Pair>) {
    let field = |position| KeyField {
        position,
        kind: random.pick(&KINDS),
        descending: random.one_in(2),
        nulls_last: random.one_in(2),
    };
    let mut key: Vec<_> = (0..5).map(field).collect();
    key.truncate(1 + random.below(5));
    let mut rows = vec![Fields::new(); count];
    for field in &key {
        let (distinct, style) = (random.pick(&[1, 3, 40, 2000, 1 << 30]), random.bits());
        let nulls = random.pick(&[1, 2, 500, 1 << 40, 1 << 40, 1 << 40]);
        for row in &mut rows {
            row.push((!random.one_in(nulls)).then(|| value(random, field.kind, distinct, style)));
        }
    }
    match random.below(8) {
        0 => rows.sort_by(|left, right| compare(&key, left, right)),
        1 => rows.sort_by(|left, right| compare(&key, right, left)),
        _ => {}
    }
    let record = |(at, fields)| Record { pair: (Vec::new(), row(&key, fields, at)), partition: 0 };
    let input: Vec<_> = rows.iter().enumerate().map(record).collect();
    let mut places: Vec<_> = (0..count).collect();
    places.sort_by(|left, right| compare(&key, &rows[*left], &rows[*right]));
    let in_order = places.iter().map(|at| input[*at].pair.clone()).collect();
    let mut dependency = Dependency::new(1, Layout::Rows { fields: key.len() as u32 + 1 });
    (dependency.key, dependency.ordering) = (key, Some(KeyOrdering::Fields));
    (dependency, input, in_order)
}

#[test]
fn rows_come_in_order_of_all_their_fields_and_ties_in_order_of_arrival() {
    for seed in 0..240 {
        let random = &mut Random(seed);
        let count = if seed % 40 == 0 { 70_000 } else { random.pick(&[0, 1, 7, 30, 500, 6000]) };
        let (dependency, input, in_order) = random_rows(random, count);
        let run = (1 + count / random.pick(&[1, 1, 2, 5, 40])).to_string();
        let site = Site::new(&[(SPILL_RECORDS, &run), (BUDGET, random.pick(&["8m", "256m"]))]);
        println!("seed {seed}: {:?}", dependency.key);
        let handle = site.register_shuffle(0, 1, dependency).unwrap();
        site.map(&handle, 0, &input);
        assert_same(&site.read(&handle, 0..1).unwrap(), &in_order);
    }
}
