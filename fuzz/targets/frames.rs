//! Frames, down to their column encodings, in every layout.
//!
//! An input is a byte for the layout, a byte for the door, and parts that each start with their kind.

use std::fs;
use std::path::PathBuf;

use cutdeck::inspect::MapOutput;
use cutdeck::*;

use super::{SEPARATOR, Target, fresh_reader, parts, take};
use crate::samples::wire::{self, Frame};
use crate::samples::{self, ENCRYPTED, Site};

const FRAME: u8 = 0;
const SEGMENT_END: u8 = 1;
/// Any bytes, with a checksum after them. Other kinds get none.
const SEALED: u8 = 2;

const SORTING_READER: u8 = 1;
const INSPECTOR: u8 = 2;
const DECODER_WITH_KEY: u8 = 3;
const DECODER_OF_PIECES: u8 = 4;

pub struct Frames {
    site: Site,
    with_key: Site,
    shuffles: Vec<Shuffle>,
    seeds: Vec<Vec<u8>>,
}

/// One layout, with a committed output that inputs replace.
struct Shuffle {
    plain: Dependency,
    sorting: Handle,
    data: PathBuf,
}

impl Shuffle {
    fn new(site: &Site, id: u32, plain: Dependency) -> Self {
        let mut sorting = plain.clone();
        sorting.ordering = Some(KeyOrdering::Fields);
        let content = match (plain.layout, plain.arrow_schema()) {
            (Layout::Arrow { columns }, Ok(schema)) => {
                sorting.key = (0..columns).map(KeyField::column).collect();
                let same = |sample: &samples::Sample| {
                    sample.dependency.arrow_schema().is_ok_and(|other| other == schema)
                };
                samples::all().into_iter().find(same).unwrap().content
            }
            (Layout::Rows { .. }, _) => {
                sorting.key = vec![KeyField::new(1, KeyType::Bytes)];
                samples::Content::Records(vec![(Vec::new(), vec![0; 32])])
            }
            (layout, _) => {
                if layout.key() == Width::Fixed(0) {
                    sorting.ordering = None;
                }
                let zeros =
                    |width| vec![0; if let Width::Fixed(n) = width { n as usize } else { 0 }];
                samples::Content::Records(vec![(zeros(layout.key()), zeros(layout.value()))])
            }
        };
        let (sorting, _) = site.store(id, &sorting, &content);
        Self { plain, sorting, data: site.file(&format!("shuffle_{id}_0_0.data")) }
    }

    fn replace(&self, block: &[u8]) {
        let index = [0, block.len() as u64].map(u64::to_be_bytes);
        fs::write(self.data.with_extension("index"), index.as_flattened()).unwrap();
        fs::write(&self.data, block).unwrap();
    }
}

fn part(frame: Frame) -> Vec<u8> {
    let (records, size) = ((frame.records as u32).to_le_bytes(), frame.packed_size.to_le_bytes());
    [&[FRAME], &records[..], &size, frame.body].concat()
}

/// The block that an input stands for, and how many records its frames claim, if that is known.
fn block(input: &[u8]) -> (Vec<u8>, Option<u64>) {
    let (mut block, mut open, mut total) = (Vec::new(), 0, Some(0));
    for mut part in parts(input) {
        match take::<1>(&mut part)[0] {
            FRAME => {
                let records = u32::from_le_bytes(take(&mut part)).into();
                let packed_size = u64::from_le_bytes(take(&mut part));
                block.extend(Frame { records, packed_size, body: part }.to_bytes());
                (open, total) = (open + records, total.map(|total| total + records));
            }
            SEGMENT_END => block.extend(wire::segment_end(0, std::mem::take(&mut open))),
            kind => {
                block.extend(if kind == SEALED { wire::sealed(part) } else { part.to_vec() });
                total = None;
            }
        }
    }
    if total.is_some() {
        block.extend(wire::segment_end(0, open));
    }
    (block, total)
}

/// Takes the records that a reader or decoder has, and gives their number.
macro_rules! count_records {
    ($source:expr) => {{
        let mut count = 0;
        if matches!($source.layout(), Layout::Arrow { .. }) {
            while let Next::Records(batch) = $source.next_arrow(500)? {
                batch.validate_full().unwrap();
                count += batch.len();
            }
        } else {
            while let Next::Records(batch) = $source.next_batch()? {
                count += batch.iter().count();
            }
        }
        count as u64
    }};
}

fn decode(site: &Site, dependency: &Dependency, mut block: &[u8], piece: usize) -> Result<u64> {
    let (mut decoder, mut count) = (site.manager.open_decoder(dependency)?, 0);
    decoder.expect(0..dependency.partitions, None)?;
    while !block.is_empty() {
        block = &block[decoder.feed(&block[..piece.min(block.len())])?..];
        count += count_records!(decoder);
    }
    decoder.end_block()?;
    Ok(count + count_records!(decoder))
}

impl Frames {
    pub fn new() -> Self {
        let site = Site::new(&[("spark.shuffle.checksum.enabled", "false")]);
        let (mut shuffles, mut seeds) = (Vec::<Shuffle>::new(), Vec::new());
        for sample in samples::all() {
            let plain = match sample.dependency.arrow_schema() {
                Ok(schema) => Dependency::arrow(1, schema).unwrap(),
                Err(_) => Dependency::new(1, sample.dependency.layout),
            };
            let writing = Site::new(&sample.settings);
            writing.store(0, &plain, &sample.content);
            let data = fs::read(writing.file(".data")).unwrap();
            let layout =
                shuffles.iter().position(|known| known.plain == plain).unwrap_or_else(|| {
                    shuffles.push(Shuffle::new(&site, shuffles.len() as u32, plain));
                    shuffles.len() - 1
                });
            let mut add =
                |door: u8, parts: &[u8]| seeds.push([&[layout as u8, door], parts].concat());
            if sample.settings.contains(&ENCRYPTED) {
                let frame = data.len() - wire::segment_end(0, wire::frames(&data)[0].records).len();
                let end = [SEPARATOR, &[SEALED + 1], &data[frame..]].concat();
                add(DECODER_WITH_KEY, &[&[SEALED], &data[..frame - 4], &end].concat());
                continue;
            }
            let parts: Vec<_> = wire::frames(&data).into_iter().map(part).collect();
            let doors = [0, INSPECTOR, DECODER_OF_PIECES, SORTING_READER];
            // Only these rows have the string that the reader sorts by.
            let sortable = !sample.name.starts_with("rows-");
            for door in &doors[..if parts.len() > 1 { 1 } else { 3 + usize::from(sortable) }] {
                add(*door, &parts.join(SEPARATOR));
            }
            if sample.name == "strings-template" {
                // A template with each kind of node, far smaller than a writer makes. Then two frames
                // that rely on it: one in pieces, and one of a large record.
                let template = b"\x0f\0\x03\x02\0\0\x01\x01\x01=\x01\x01\x01k\x01\0\0";
                let fields = b"\x09\0\0\0\x36\0\0\0\x06\0\x54\0\0\0\0";
                let starts = [
                    [&[0x10, 3, 0x80], &template[..]].concat(),
                    vec![0x10, 3, 0x40, 0, 2],
                    vec![0x20, 0, 0, 0, 0, 6, 0, 0, 0, 7, 3, 0],
                ];
                let small = starts.map(|start| {
                    let body = &[&start, &fields[..]].concat();
                    part(Frame { records: 1, packed_size: 10, body })
                });
                add(0, &small.join(SEPARATOR));
            }
            if sample.name == "strings-symbols" {
                // A symbol table and a frame that relies on it, far smaller than a writer makes.
                let lengths = [0x10, 0, 0, 10];
                let table = [5, 0, 1, 0, 0, 0, 0, 0, 0, b'a', b'b'];
                let small = [&table[..], &[4]].map(|text| {
                    let body = &[&lengths, text, &[3, 1, 0, 255, 0, b'c']].concat();
                    part(Frame { records: 1, packed_size: 9, body })
                });
                add(0, &small.join(SEPARATOR));
            }
        }
        Self { site, with_key: Site::new(&[ENCRYPTED]), shuffles, seeds }
    }

    fn count(&self, shuffle: &Shuffle, door: u8, block: &[u8]) -> Result<u64> {
        match door {
            SORTING_READER => {
                shuffle.replace(block);
                let mut reader = fresh_reader(&self.site, &shuffle.sorting, 0..1);
                Ok(count_records!(reader))
            }
            INSPECTOR => {
                shuffle.replace(block);
                let mut output = MapOutput::open(&shuffle.data)?;
                output.survey_columns(Some(shuffle.plain.layout));
                Ok(output.check(0)?.records)
            }
            DECODER_WITH_KEY => decode(&self.with_key, &shuffle.plain, block, usize::MAX),
            DECODER_OF_PIECES => decode(&self.site, &shuffle.plain, block, 1 + block.len() / 9),
            _ => decode(&self.site, &shuffle.plain, block, usize::MAX),
        }
    }
}

impl Target for Frames {
    fn seeds(&self) -> Vec<Vec<u8>> {
        self.seeds.clone()
    }

    fn run(&mut self, mut input: &[u8]) -> Result<()> {
        let [layout, door] = take(&mut input);
        let (block, claimed) = block(input);
        let count = self.count(&self.shuffles[layout as usize % self.shuffles.len()], door, &block);
        assert_eq!(self.site.manager.memory_reserved(), 0);
        let count = count?;
        assert_eq!(claimed.unwrap_or(count), count);
        Ok(())
    }
}
