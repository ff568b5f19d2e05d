//! A random shuffle, its input, and the result that it must give.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use cutdeck::*;

use super::keys::{self, FIXED_TYPES, Value};
use crate::support::{Columns, Pair, Random, Record};

/// The host's callbacks. Joining values shows any change in their order.
struct Host;

impl Comparator for Host {
    /// Unlike any built-in order, and many different keys tie.
    fn compare(&self, left: &[u8], right: &[u8]) -> Result<Ordering> {
        Ok(right.last().cmp(&left.last()))
    }
}

impl Combiner for Host {
    fn create(&self, value: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.merge_value(&[], value, out)
    }

    fn merge_value(&self, combined: &[u8], value: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.merge_combined(combined, &[value.len() as u8, *value.first().unwrap_or(&0)], out)
    }

    fn merge_combined(&self, earlier: &[u8], later: &[u8], out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(earlier);
        out.extend_from_slice(later);
        Ok(())
    }
}

/// A record, and the values of its key fields.
type Typed = (Record, Vec<Value>);

pub struct Job {
    pub dependency: Dependency,
    pub callbacks: Callbacks,
    fields: Vec<KeyField>,
    /// One value in so many is large, if values vary in width.
    large_odds: usize,
    maps: Vec<Vec<Typed>>,
}

impl Job {
    pub fn random(random: &mut Random) -> Self {
        let mut job = Self::empty(random);
        let count = random.pick(&[1, 30, 30, 1000, 1000, 5000, 5000, 40_000]);
        let count = count.min(400_000 / (8 + job.row_fields()));
        job.large_odds = random.pick(&[4000, 4000, count + 1]);
        let distinct = random.pick(&[count / 500 + 3, count / 4 + 1, usize::MAX]);
        let partitions = job.dependency.partitions as usize;
        let mut bounds = Vec::new();
        if job.dependency.partitioner == Partitioner::Range(Vec::new()) {
            bounds = (1..partitions.min(50)).map(|_| job.record(distinct, random)).collect();
            let samples: Vec<_> = bounds.iter().map(|(record, _)| record.clone()).collect();
            let samples = Columns::new(job.dependency.layout, &samples);
            job.dependency.sample_ranges(samples.batch(), &job.callbacks).unwrap();
        }
        let used = random.pick(&[partitions, partitions, partitions.min(2)]);
        for _ in 0..1 + random.below(3) {
            let count = if random.one_in(8) { 0 } else { count };
            let mut map: Vec<_> = (0..count).map(|_| job.record(distinct, random)).collect();
            for typed in &mut map {
                typed.0.partition = match job.dependency.partitioner {
                    Partitioner::Given => partitions - 1 - random.below(used),
                    Partitioner::Hash => {
                        keys::hash(&job.fields, &typed.1).rem_euclid(partitions as i32) as usize
                    }
                    _ => bounds.iter().filter(|bound| job.compare(bound, typed).is_lt()).count(),
                } as u32;
            }
            job.maps.push(map);
        }
        job
    }

    fn empty(random: &mut Random) -> Self {
        use {Aggregator::*, Number::*};
        let rows = random.one_in(3);
        let numeric = [Sum, Min, Max].map(|fold| fold(random.pick(&[Int64, Float64])));
        let aggregator = match random.below(8) {
            0 => Some(Group),
            1 | 2 if !rows => Some(random.pick(&[Count, Host, Host])),
            3 if !rows => Some(random.pick(&numeric)),
            _ => None,
        };
        let (layout, fields) = random_layout(rows, aggregator, random);
        let mut dependency = Dependency::new(random.pick(&[1, 2, 7, 200, 201, 5000]), layout);
        let ranges = Partitioner::Range(Vec::new());
        dependency.partitioner = random.pick(&[Partitioner::Given, Partitioner::Hash, ranges]);
        dependency.ordering =
            random.pick(&[None, None, None, Some(KeyOrdering::Fields), Some(KeyOrdering::Host)]);
        dependency.aggregator = aggregator;
        dependency.map_side_combine =
            !matches!(aggregator, None | Some(Group)) && !random.one_in(3);
        dependency.relocatable = !random.one_in(3);
        dependency.deterministic = random.one_in(4);
        let by_host = dependency.ordering == Some(KeyOrdering::Host);
        let ordered = dependency.ordering.is_some()
            || aggregator.is_some()
            || dependency.partitioner != Partitioner::Given;
        if dependency.partitioner == Partitioner::Hash || ordered && !by_host {
            dependency.key = fields.clone();
        }
        let callbacks = Callbacks {
            comparator: by_host.then(|| Arc::new(self::Host) as _),
            combiner: (aggregator == Some(Host)).then(|| Arc::new(self::Host) as _),
        };
        Self { dependency, callbacks, fields, large_odds: usize::MAX, maps: Vec::new() }
    }

    fn row_fields(&self) -> usize {
        if let Layout::Rows { fields } = self.dependency.layout { fields as usize } else { 0 }
    }

    /// The size of the largest record that a task meets, combined ones included.
    pub fn largest_record(&self) -> usize {
        let combined = self.expected(0..self.map_count(), 0..self.dependency.partitions);
        let written = self.maps.iter().flatten().map(|(record, _)| &record.pair);
        written.chain(&combined).map(|(key, value)| key.len() + value.len()).max().unwrap_or(0)
    }

    fn record(&self, distinct: usize, random: &mut Random) -> Typed {
        let Dependency { layout, aggregator, .. } = self.dependency;
        let rows = matches!(layout, Layout::Rows { .. });
        let key_random = &mut Random(random.below(distinct) as u64);
        let value_of = |field: &KeyField| match rows && key_random.one_in(6) {
            true => Value::Null,
            false => Value::random(field.kind, distinct, key_random),
        };
        let values: Vec<_> = self.fields.iter().map(value_of).collect();
        let number = random.bits() as i32;
        let payload = match (aggregator, layout.value()) {
            // Whole numbers, whose sum is exact in any order.
            (Some(aggregator), _) if number_type(aggregator) == Some(Number::Float64) => {
                f64::from(number).to_le_bytes().to_vec()
            }
            (_, Width::Fixed(8)) => i64::from(number).to_le_bytes().to_vec(),
            (_, Width::Fixed(width)) => random.noise(width as usize),
            // On both sides of every frame and buffer size.
            _ if random.one_in(self.large_odds) => {
                let most = random.pick(&[300_000, 300_000, 300_000, 3 << 20]);
                let len = random.below(most);
                random.noise(len)
            }
            _ if !random.one_in(4) => random.words(number as usize % 20, 0),
            _ => random.noise(number as usize % 100),
        };
        let pair = match layout {
            Layout::Rows { .. } => (Vec::new(), self.row(&values, &payload, random)),
            _ => (self.key(&values, random), payload),
        };
        (Record { pair, partition: 0 }, values)
    }

    /// A struct with junk in its padding, or one value of any width.
    fn key(&self, values: &[Value], random: &mut Random) -> Vec<u8> {
        let Width::Fixed(width) = self.dependency.layout.key() else {
            return values[0].any_form(self.fields[0].kind, random);
        };
        let mut key = vec![random.pick(&[0, 0xaa, 0xff]); width as usize];
        for (field, value) in self.fields.iter().zip(values) {
            let bytes = value.bytes(field.kind);
            key[field.position as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        key
    }

    /// An `UnsafeRow` whose last fields are the key. Any others are the payload, then numbers and nulls.
    fn row(&self, values: &[Value], payload: &[u8], random: &mut Random) -> Vec<u8> {
        let fields = self.row_fields();
        let (slots, others) = (fields.div_ceil(64) * 8, fields - values.len());
        let mut row = vec![0; slots + 8 * fields];
        for position in 1..others {
            match random.bits() >> (position % 61) {
                0..2 => row[position / 8] |= 1 << (position % 8),
                number => row[slots + 8 * position..][..8].copy_from_slice(&number.to_le_bytes()),
            }
        }
        let payload = (&KeyField::new(0, KeyType::Bytes), &Value::Text(payload.to_vec()));
        let payload = (others > 0).then_some(payload);
        for (field, value) in payload.into_iter().chain(self.fields.iter().zip(values)) {
            let (position, mut slot) =
                (field.position as usize, value.any_form(field.kind, random));
            if matches!(value, Value::Null) {
                row[position / 8] |= 1 << (position % 8);
            } else if keys::width(field.kind).is_none() {
                let place = (row.len() as u64) << 32 | slot.len() as u64;
                row.extend(std::mem::replace(&mut slot, place.to_le_bytes().to_vec()));
                row.resize(row.len().next_multiple_of(8), 0);
            }
            row[slots + 8 * position..][..slot.len()].copy_from_slice(&slot);
        }
        row
    }

    fn compare(&self, left: &Typed, right: &Typed) -> Ordering {
        if self.dependency.ordering != Some(KeyOrdering::Host) {
            return keys::compare(&self.fields, &left.1, &right.1);
        }
        let rows = matches!(self.dependency.layout, Layout::Rows { .. });
        let [left, right] =
            [&left.0.pair, &right.0.pair].map(|pair| if rows { &pair.1 } else { &pair.0 });
        Host.compare(left, right).unwrap()
    }

    pub fn map_count(&self) -> u32 {
        self.maps.len() as u32
    }

    pub fn input(&self, map: u32) -> Vec<Record> {
        self.maps[map as usize].iter().map(|(record, _)| record.clone()).collect()
    }

    /// Exactly what a reader delivers, in order.
    pub fn expected(&self, maps: Range<u32>, partitions: Range<u32>) -> Vec<Pair> {
        let mut all: Vec<&Typed> = Vec::new();
        for map in maps {
            let start = all.len();
            let map = self.maps[map as usize].iter();
            all.extend(map.filter(|typed| partitions.contains(&typed.0.partition)));
            all[start..].sort_by_key(|typed| typed.0.partition);
        }
        let Dependency { ordering, aggregator, .. } = self.dependency;
        // The host's order ties many keys, so under it only their bytes make them equal.
        let by_bytes = ordering == Some(KeyOrdering::Host);
        if aggregator.is_some() && by_bytes {
            all.sort_by_key(|typed| &typed.0.pair.0);
        }
        if aggregator.is_some() || ordering.is_some() {
            all.sort_by(|left, right| self.compare(left, right));
        }
        let is_equal = |left: &&Typed, right: &&Typed| match by_bytes {
            true => left.0.pair.0 == right.0.pair.0,
            false => self.compare(left, right).is_eq(),
        };
        match aggregator {
            None | Some(Aggregator::Group) => {
                all.iter().map(|typed| typed.0.pair.clone()).collect()
            }
            Some(aggregator) => (all.chunk_by(is_equal))
                .map(|group| (group[0].0.pair.0.clone(), fold(aggregator, group)))
                .collect(),
        }
    }
}

fn number_type(aggregator: Aggregator) -> Option<Number> {
    match aggregator {
        Aggregator::Sum(number) | Aggregator::Min(number) | Aggregator::Max(number) => Some(number),
        _ => None,
    }
}

fn random_layout(
    rows: bool,
    aggregator: Option<Aggregator>,
    random: &mut Random,
) -> (Layout, Vec<KeyField>) {
    let variable = !rows && random.one_in(2);
    let any = 1 + random.below(2000) as u32;
    let row_fields = random.pick(&[1, 2, 4, 9, 9, 64, 65, any, 2000]);
    let key_fields =
        random.pick(&[1, 1, 2, 2, 3, 12]).min(if rows { row_fields } else { u32::MAX });
    let padding = random.pick(&[0, 0, 1, 4]);
    let (mut fields, mut offset) = (Vec::new(), 0);
    for index in 0..if variable { 1 } else { key_fields } {
        let kind = match variable || rows && random.one_in(2) {
            true => random.pick(&[KeyType::Bytes, KeyType::Bytes, KeyType::WideDecimal]),
            false => random.pick(&FIXED_TYPES),
        };
        let position = if rows { row_fields - 1 - index } else { offset };
        offset += keys::width(kind).unwrap_or(0) as u32 + padding;
        let (descending, nulls_last) = (random.one_in(2), random.one_in(2));
        fields.push(KeyField { position, kind, descending, nulls_last });
    }
    let key = if variable { Width::Variable } else { Width::Fixed(offset) };
    let value = match aggregator.and_then(number_type) {
        Some(_) => Width::Fixed(8),
        None if random.one_in(2) => Width::Variable,
        None => Width::Fixed(random.pick(&[0, 1, 8, 90])),
    };
    (if rows { Layout::Rows { fields: row_fields } } else { Layout::Bytes { key, value } }, fields)
}

fn fold(aggregator: Aggregator, group: &[&Typed]) -> Vec<u8> {
    use {Aggregator::*, Number::*};
    let values = || group.iter().map(|(record, _)| record.pair.1.as_slice());
    let integers = || values().map(|value| i64::from_le_bytes(value.try_into().unwrap()));
    let floats = || values().map(|value| f64::from_le_bytes(value.try_into().unwrap()));
    let number = match aggregator {
        Count => (group.len() as i64).to_le_bytes(),
        Sum(Int64) => integers().sum::<i64>().to_le_bytes(),
        Min(Int64) => integers().min().unwrap().to_le_bytes(),
        Max(Int64) => integers().max().unwrap().to_le_bytes(),
        Sum(Float64) => floats().sum::<f64>().to_le_bytes(),
        Min(Float64) => floats().reduce(f64::min).unwrap().to_le_bytes(),
        Max(Float64) => floats().reduce(f64::max).unwrap().to_le_bytes(),
        _ => {
            let summary = |value: &[u8]| [value.len() as u8, *value.first().unwrap_or(&0)];
            return values().flat_map(summary).collect();
        }
    };
    number.to_vec()
}
