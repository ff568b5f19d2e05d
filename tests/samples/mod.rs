//! Small shuffles that between them use every layout, codec and encoding.
//!
//! They are the known records of the pinned outputs, so add samples but never change one. They also
//! seed the fuzzers, whose findings name a layout by its place: a new one goes last.
#![allow(dead_code, reason = "several programs each use a part")]

mod arrow;
pub mod records;
pub mod wire;

use std::path::{Path, PathBuf};

use cutdeck::arrow_data::ArrayData;
use cutdeck::*;
use tempfile::TempDir;

pub type Record = (Vec<u8>, Vec<u8>);
pub type Settings = Vec<(&'static str, &'static str)>;

pub const ENCRYPTED: (&str, &str) =
    ("spark.cutdeck.encryption.key", "000102030405060708090a0b0c0d0e0f");

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Records(Vec<Record>),
    Batch(ArrayData),
}

#[derive(Clone)]
pub struct Sample {
    pub name: String,
    pub dependency: Dependency,
    pub settings: Settings,
    /// What its one map writes, to partition 0 if the host gives the ids.
    pub content: Content,
}

pub fn all() -> Vec<Sample> {
    [records::samples(), arrow::samples()].concat()
}

impl Sample {
    /// The same records under another codec.
    fn in_codec(&self, codec: &'static str) -> Self {
        self.with(codec, ("spark.cutdeck.codec", codec))
    }

    fn with(&self, suffix: &str, setting: (&'static str, &'static str)) -> Self {
        let settings = [&self.settings[..], &[setting]].concat();
        Self { name: format!("{}-{suffix}", self.name), settings, ..self.clone() }
    }

    /// Itself, under each other codec, and encrypted.
    fn in_every_form(self) -> Vec<Self> {
        let others = ["columnar-zstd", "lz4", "zstd", "none"].map(|codec| self.in_codec(codec));
        [&others[..], &[self.with("encrypted", ENCRYPTED), self]].concat()
    }
}

/// SplitMix64, which no new release of a crate can change.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.next() as u8).collect()
    }
}

/// A manager with a directory of its own.
pub struct Site {
    pub manager: Manager,
    options: Options,
    pub dir: TempDir,
}

impl Site {
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let (dir, mut options) = (TempDir::new().unwrap(), Options::new());
        let base = [
            ("spark.local.dir", dir.path().to_str().unwrap()),
            ("spark.cutdeck.threads", "0"),
            ("spark.cutdeck.memory.budget", "64m"),
        ];
        for (key, value) in base.iter().chain(settings) {
            options.set(key, value).unwrap();
        }
        Self { manager: Manager::new(&options).unwrap(), options, dir }
    }

    /// Another manager of the same directory.
    pub fn neighbour(&self) -> Manager {
        Manager::new(&self.options).unwrap()
    }

    pub fn path(&self) -> &str {
        self.dir.path().to_str().unwrap()
    }

    /// Registers a shuffle of one map, and runs it.
    pub fn store(
        &self,
        id: u32,
        dependency: &Dependency,
        content: &Content,
    ) -> (Handle, MapStatus) {
        let handle = self.manager.register_shuffle(id, 1, dependency.clone()).unwrap();
        let status = self.run_map(&handle, 0, content, |_| 0).unwrap();
        self.manager.commit_map_status(status.clone()).unwrap();
        (handle, status)
    }

    /// Writes and commits a map, whose id is its index. `place` gives a record's partition from its place.
    pub fn run_map(
        &self,
        handle: &Handle,
        map: u32,
        content: &Content,
        place: impl Fn(u32) -> u32,
    ) -> Result<MapStatus> {
        let mut writer = self.manager.get_writer(handle, map, map.into(), &Default::default())?;
        write(&mut writer, handle.dependency(), content, place)?;
        writer.commit()
    }

    /// The one file whose path ends so.
    pub fn file(&self, end: &str) -> PathBuf {
        let mut files = files_under(self.dir.path());
        files.retain(|file| file.to_str().unwrap().ends_with(end));
        assert_eq!(files.len(), 1, "files that end in {end}");
        files.remove(0)
    }
}

pub fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

pub fn write(
    writer: &mut Writer,
    dependency: &Dependency,
    content: &Content,
    place: impl Fn(u32) -> u32,
) -> Result<usize> {
    let ids = |count: usize| -> Option<Vec<u32>> {
        (dependency.partitioner == Partitioner::Given)
            .then(|| (0..count as u32).map(&place).collect())
    };
    let records = match content {
        Content::Batch(batch) => return writer.write_arrow(batch, ids(batch.len()).as_deref()),
        Content::Records(records) => records,
    };
    let (keys, values) =
        (join(records.iter().map(|(key, _)| key)), join(records.iter().map(|(_, value)| value)));
    let batch = Batch {
        count: records.len(),
        keys: column(&keys, dependency.layout.key()),
        values: column(&values, dependency.layout.value()),
    };
    writer.write(batch, ids(records.len()).as_deref())
}

fn join<'a>(items: impl Iterator<Item = &'a Vec<u8>>) -> (Vec<u8>, Vec<u32>) {
    let (mut data, mut offsets) = (Vec::new(), vec![0]);
    for item in items {
        data.extend(item);
        offsets.push(data.len() as u32);
    }
    (data, offsets)
}

fn column((data, offsets): &(Vec<u8>, Vec<u32>), width: Width) -> Column<'_> {
    match width {
        Width::Fixed(width) => Column::Fixed { data, width: width as usize },
        Width::Variable => Column::Variable { data, offsets },
    }
}

/// Every record of a reader that is not of the Arrow layout.
pub fn drain(mut reader: Reader) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    while let Next::Records(batch) = reader.next_batch()? {
        records.extend(batch.iter().map(|(key, value)| (key.to_vec(), value.to_vec())));
    }
    Ok(records)
}
