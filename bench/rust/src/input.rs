//! A `load` request, and the table that it names.

use std::collections::HashMap;
use std::ops::Range;

use cutdeck::{Batch, Column, Width};

use crate::Result;

pub struct Request<'a>(pub HashMap<&'a str, &'a str>);

impl Request<'_> {
    pub fn number(&self, key: &str) -> usize {
        self.0[key].parse().expect("the runner sends a number")
    }

    pub fn width(&self, key: &str) -> Width {
        self.0[key].parse().map_or(Width::Variable, Width::Fixed)
    }
}

/// The keys or the values.
struct Part {
    width: Width,
    data: Vec<u8>,
    offsets: Vec<u32>,
}

impl Part {
    fn push(&mut self, item: &[u8]) {
        self.data.extend(item);
        self.offsets.push(self.data.len() as u32);
    }

    fn column(&self, records: &Range<usize>) -> Column<'_> {
        let offsets = &self.offsets[records.start..=records.end];
        match self.width {
            Width::Variable => Column::Variable { data: &self.data, offsets },
            Width::Fixed(width) => {
                Column::Fixed { data: &self.data[offsets[0] as usize..], width: width as usize }
            }
        }
    }
}

pub struct Table {
    keys: Part,
    values: Part,
    pub partitions: Vec<u32>,
}

impl Table {
    pub fn load(load: &Request) -> Result<Self> {
        let read = |suffix| std::fs::read(format!("{}.{suffix}", load.0["table"]));
        let (rows, hashes) = (read("rows")?, read("hashes")?);
        let [mut keys, mut values] = ["key", "value"].map(|part| Part {
            width: load.width(part),
            data: Vec::new(),
            offsets: vec![0],
        });
        let (mut rest, count) = (rows.as_slice(), load.number("partitions") as i32);
        let mut partitions = Vec::new();
        for hash in &hashes.as_chunks().0[..load.number("records")] {
            let (size, after) = rest.split_first_chunk().ok_or("the table is cut short")?;
            let record;
            (record, rest) = after.split_at(u32::from_be_bytes(*size) as usize);
            let (key, value) = record.split_at(match (keys.width, values.width) {
                (Width::Fixed(width), _) => width as usize,
                (_, Width::Fixed(width)) => record.len() - width as usize,
                _ => return Err("the key or the value needs a fixed width".into()),
            });
            keys.push(key);
            values.push(value);
            partitions.push(i32::from_le_bytes(*hash).rem_euclid(count) as u32);
        }
        Ok(Self { keys, values, partitions })
    }

    pub fn batch(&self, records: Range<usize>) -> Batch<'_> {
        let (keys, values) = (self.keys.column(&records), self.values.column(&records));
        Batch { count: records.len(), keys, values }
    }

    pub fn bytes(&self) -> usize {
        self.keys.data.len() + self.values.data.len() + 12 * self.partitions.len()
    }
}
