//! A shuffle for each writer and reader, whose maps spill, and a model of what it gives.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cutdeck::arrow_data::ArrayData;
use cutdeck::arrow_schema::{DataType, Field, Schema};
use cutdeck::*;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    Bypass,
    Serialized,
    Sort,
    Combining,
    Arrow,
    SortedArrow,
}

use Job::*;

pub const JOBS: [Job; 6] = [Bypass, Serialized, Sort, Combining, Arrow, SortedArrow];
/// The settings under which they run.
pub const SETTINGS: [(&str, &str); 3] =
    [(SPILL_RECORDS, "70"), (BYPASS_THRESHOLD, "4"), (THREADS, "0")];

fn schema() -> Schema {
    Schema::new(["key", "value"].map(|name| Field::new(name, DataType::Binary, false)).to_vec())
}

fn arrow_batch(input: &[Record]) -> ArrayData {
    let column = |part: fn(&Pair) -> &Vec<u8>| {
        let (mut offsets, mut bytes) = (vec![0i32], Vec::<u8>::new());
        for record in input {
            bytes.extend(part(&record.pair));
            offsets.push(bytes.len() as i32);
        }
        let column = ArrayData::builder(DataType::Binary).len(input.len());
        column.buffers(vec![offsets.into(), bytes.into()]).build().unwrap()
    };
    let batch = ArrayData::builder(DataType::Struct(schema().fields)).len(input.len());
    batch.child_data(vec![column(|pair| &pair.0), column(|pair| &pair.1)]).build().unwrap()
}

fn arrow_pairs(batch: &ArrayData) -> impl Iterator<Item = Pair> {
    let item = |column: usize, row: usize| {
        let column = &batch.child_data()[column];
        let offsets = column.buffer::<i32>(0);
        column.buffers()[1][offsets[row] as usize..offsets[row + 1] as usize].to_vec()
    };
    (0..batch.len()).map(move |row| (item(0, row), item(1, row)))
}

impl Job {
    fn is_arrow(self) -> bool {
        matches!(self, Arrow | SortedArrow)
    }

    pub fn partitions(self) -> u32 {
        if matches!(self, Bypass | Arrow) { 4 } else { 5 }
    }

    pub fn dependency(self) -> Dependency {
        let mut dependency = match self.is_arrow() {
            true => Dependency::arrow(self.partitions(), &schema()).unwrap(),
            false => Dependency::new(self.partitions(), BYTES),
        };
        dependency.relocatable = self != Sort;
        dependency.ordering = matches!(self, Sort | SortedArrow).then_some(KeyOrdering::Fields);
        dependency.aggregator = (self == Combining).then_some(Aggregator::Count);
        dependency.map_side_combine = self == Combining;
        if self == SortedArrow {
            dependency.key = vec![KeyField::column(0)];
        }
        dependency
    }

    pub fn register(self, driver: &Manager, maps: u32) -> Handle {
        driver.register_shuffle(0, maps, self.dependency()).unwrap()
    }

    /// Each record comes twice, far enough apart to be in two spills.
    pub fn input(self, seed: u64) -> Vec<Record> {
        let once = records(seed, 100, 30, 0..self.partitions());
        [once.clone(), once].concat()
    }

    /// More than a task buffers without asking.
    pub fn large_input(self) -> Vec<Record> {
        let mut input = records(0, 2400, 500, 0..self.partitions());
        // A combining writer keeps only the keys.
        input.iter_mut().for_each(|Record { pair: (key, value), .. }| key.extend(&*value));
        input
    }

    /// In the order of [`Self::drain`].
    pub fn expected(self, input: &[Record]) -> Vec<Pair> {
        let mut pairs = expected(input, 0..u32::MAX);
        pairs.sort();
        if self != Combining {
            return pairs;
        }
        let mut counts = BTreeMap::<_, i64>::new();
        pairs.into_iter().for_each(|(key, _)| *counts.entry(key).or_default() += 1);
        counts.into_iter().map(|(key, count)| (key, count.to_le_bytes().to_vec())).collect()
    }

    pub fn write(self, writer: &mut Writer, input: &[Record]) -> Result<usize> {
        let columns = Columns::new(BYTES, input);
        match self.is_arrow() {
            true => writer.write_arrow(&arrow_batch(input), Some(&columns.partitions)),
            false => writer.write(columns.batch(), Some(&columns.partitions)),
        }
    }

    pub fn attempt(
        self,
        on: &Manager,
        handle: &Handle,
        (map_index, map_id): (u32, u64),
        input: &[Record],
    ) -> Result<MapStatus> {
        let mut writer = on.get_writer(handle, map_index, map_id, &TaskOptions::default())?;
        assert_eq!(self.write(&mut writer, input)?, input.len());
        let committed = writer.commit();
        // Before the writer is dropped: a commit lets go of everything, however it ends.
        assert_eq!(writer.memory_reserved(), 0);
        committed
    }

    /// Runs the attempt whose id is the map's index, and tells the driver.
    pub fn run(self, on: &Manager, driver: &Manager, handle: &Handle, map: u32, input: &[Record]) {
        let status = self.attempt(on, handle, (map, map.into()), input).unwrap();
        driver.commit_map_status(status).unwrap();
    }

    pub fn open(self, on: &Manager, handle: &Handle, maps: std::ops::Range<u32>) -> Result<Reader> {
        on.open_reader(handle, maps, 0..self.partitions(), &TaskOptions::default())
    }

    /// Adds the next batch to `found`, unless the reader has ended.
    pub fn pull(self, reader: &mut Reader, found: &mut Vec<Pair>) -> Result<bool> {
        let before = found.len();
        if self.is_arrow() {
            if let Next::Records(batch) = reader.next_arrow(64)? {
                found.extend(arrow_pairs(&batch));
            }
        } else if let Next::Records(batch) = reader.next_batch()? {
            found.extend(pairs(batch));
        }
        Ok(found.len() > before)
    }

    /// Every record, sorted.
    pub fn drain(self, mut reader: Reader) -> Result<Vec<Pair>> {
        let mut found = Vec::new();
        while self.pull(&mut reader, &mut found)? {}
        found.sort();
        Ok(found)
    }

    pub fn read(self, on: &Manager, handle: &Handle, maps: std::ops::Range<u32>) -> Vec<Pair> {
        self.open(on, handle, maps).and_then(|reader| self.drain(reader)).unwrap()
    }
}

/// A new manager sweeps its directory.
pub fn manager_in(dir: &Path) -> Manager {
    let local = [("spark.local.dir", dir.to_str().unwrap())];
    Manager::new(&options_with(&[&local[..], &SETTINGS].concat())).unwrap()
}

/// The map ids that are committed under `dir`, and the files that belong to none of them.
pub fn survey(dir: &Path) -> (Vec<u64>, Vec<PathBuf>) {
    let (mut committed, mut others) = (Vec::new(), files_under(dir));
    for index in others.clone().iter().filter(|path| path.extension() == Some("index".as_ref())) {
        let name = index.file_name().unwrap().to_str().unwrap();
        committed.push(name.split('_').nth(2).unwrap().parse().unwrap());
        for part in ["index", "data", "checksum.ADLER32"].map(|end| index.with_extension(end)) {
            let at = others.iter().position(|path| *path == part);
            others.swap_remove(at.unwrap_or_else(|| panic!("{part:?} is missing")));
        }
    }
    // FUSE hides a removed file that was open, and drops it a moment after it closes.
    let is_hidden = |path: &Path| path.file_name().unwrap().as_encoded_bytes()[0] == b'.';
    others.retain(|path| !path.ends_with("commits") && !is_hidden(path));
    committed.sort_unstable();
    (committed, others)
}
