//! Records as plain vectors, and a manager in a directory of its own.

use std::fmt::Debug;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};

use cutdeck::*;
use tempfile::TempDir;

pub const CODEC: &str = "spark.cutdeck.codec";
pub const CODECS: [&str; 5] = ["columnar", "columnar-zstd", "lz4", "zstd", "none"];
pub const BUDGET: &str = "spark.cutdeck.memory.budget";
pub const THREADS: &str = "spark.cutdeck.threads";
pub const BYPASS_THRESHOLD: &str = "spark.shuffle.sort.bypassMergeThreshold";
pub const SPILL_RECORDS: &str = "spark.shuffle.spill.numElementsForceSpillThreshold";
pub const KEY: (&str, &str) = ("spark.cutdeck.encryption.key", "000102030405060708090a0b0c0d0e0f");
pub const BYTES: Layout = Layout::Bytes { key: Width::Variable, value: Width::Variable };

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.bits() as usize % end
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Bytes that do not compress.
    pub fn noise(&mut self, len: usize) -> Vec<u8> {
        let words: Vec<_> = (0..len.div_ceil(8)).map(|_| self.bits().to_le_bytes()).collect();
        words.as_flattened()[..len].to_vec()
    }

    /// Text that seldom repeats as a whole, from words that do. Each `dialect` has its own words.
    pub fn words(&mut self, count: usize, dialect: u64) -> Vec<u8> {
        let mut text = Vec::new();
        for _ in 0..count {
            let word = &mut Random(dialect << 32 | self.below(60) as u64);
            text.extend((0..3 + word.below(6)).map(|_| b'a' + word.below(26) as u8));
            text.push(b' ');
        }
        text
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|at| items.swap(at, self.below(at + 1)));
    }
}

/// A key and a value.
pub type Pair = (Vec<u8>, Vec<u8>);

#[derive(Clone, Debug)]
pub struct Record {
    pub pair: Pair,
    pub partition: u32,
}

/// Records for [`BYTES`], with distinct keys and values of noise, dealt to the partitions in turn.
pub fn records(seed: u64, count: usize, value_len: usize, partitions: Range<u32>) -> Vec<Record> {
    let mut random = Random(seed);
    let record = |(index, partition)| Record {
        pair: (format!("key-{seed}-{index:08}").into_bytes(), random.noise(value_len)),
        partition,
    };
    (0..count).zip(partitions.cycle()).map(record).collect()
}

/// What a plain reader gives of one map: by partition, then in the order written.
pub fn expected(records: &[Record], partitions: Range<u32>) -> Vec<Pair> {
    let mut chosen: Vec<_> =
        records.iter().filter(|record| partitions.contains(&record.partition)).collect();
    chosen.sort_by_key(|record| record.partition);
    chosen.into_iter().map(|record| record.pair.clone()).collect()
}

/// Records laid out as a batch.
pub struct Columns {
    layout: Layout,
    columns: [(Vec<u8>, Vec<u32>); 2],
    pub partitions: Vec<u32>,
}

impl Columns {
    pub fn new(layout: Layout, records: &[Record]) -> Self {
        let mut columns = [(Vec::new(), vec![0]), (Vec::new(), vec![0])];
        for Record { pair: (key, value), .. } in records {
            for ((data, offsets), item) in columns.iter_mut().zip([key, value]) {
                data.extend_from_slice(item);
                offsets.push(data.len() as u32);
            }
        }
        let partitions = records.iter().map(|record| record.partition).collect();
        Self { layout, columns, partitions }
    }

    pub fn batch(&self) -> Batch<'_> {
        let column = |index: usize, width| {
            let (data, offsets) = &self.columns[index];
            match width {
                Width::Fixed(width) => Column::Fixed { data, width: width as usize },
                Width::Variable => Column::Variable { data, offsets },
            }
        };
        let (keys, values) = (column(0, self.layout.key()), column(1, self.layout.value()));
        Batch { count: self.partitions.len(), keys, values }
    }
}

/// Offers `records` in one batch, and returns how many were taken.
pub fn write(writer: &mut Writer, handle: &Handle, records: &[Record]) -> Result<usize> {
    let dependency = handle.dependency();
    let columns = Columns::new(dependency.layout, records);
    let given = dependency.partitioner == Partitioner::Given;
    writer.write(columns.batch(), given.then_some(&columns.partitions))
}

/// Grants every request but the one after `grants`, which gets a spill.
pub fn answer(task: &mut impl TaskControl, grants: &mut isize) {
    *grants -= 1;
    match *grants {
        -1 => _ = task.spill().unwrap(),
        _ => task.grant_memory(task.memory_needed()).unwrap(),
    }
}

pub fn pairs(batch: Batch<'_>) -> impl Iterator<Item = Pair> {
    batch.iter().map(|(key, value)| (key.to_vec(), value.to_vec()))
}

pub fn drain(mut reader: Reader) -> Result<Vec<Pair>> {
    let mut all = Vec::new();
    loop {
        match reader.next_batch()? {
            Next::Records(batch) => all.extend(pairs(batch)),
            Next::End => return Ok(all),
            other => panic!("the reader gave {other:?}"),
        }
    }
}

/// Names the first difference, rather than printing every record.
#[track_caller]
pub fn assert_same(actual: &[Pair], expected: &[Pair]) {
    let shown = |pair: Option<&Pair>| format!("{pair:?}").chars().take(400).collect::<String>();
    let count = actual.len().max(expected.len());
    if let Some(at) = (0..count).find(|at| actual.get(*at) != expected.get(*at)) {
        let (found, due) = (shown(actual.get(at)), shown(expected.get(at)));
        panic!("record {at} of {} is {found}, not {due} of {}", actual.len(), expected.len());
    }
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, kind: ErrorKind, cause: &str) -> Error {
    let Err(error) = result else { panic!("it succeeded, and {kind:?} was due") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(cause), "{error:?} lacks {cause:?}");
    error
}

pub fn options_with(settings: &[(&str, &str)]) -> Options {
    let mut options = Options::new();
    for (key, value) in settings {
        options.set(key, value).unwrap();
    }
    options
}

pub fn files_under(dir: impl AsRef<Path> + Debug) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(path) } else { vec![path] }).collect()
}

/// A manager, and the directory that it works in.
pub struct Site {
    manager: Manager,
    pub dir: TempDir,
}

impl Deref for Site {
    type Target = Manager;

    fn deref(&self) -> &Manager {
        &self.manager
    }
}

impl Site {
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let dir = TempDir::new().unwrap();
        let local = [("spark.local.dir", dir.path().to_str().unwrap())];
        Self { manager: Manager::new(&options_with(&[&local, settings].concat())).unwrap(), dir }
    }

    /// Registers shuffle 0, for [`BYTES`] in given partitions.
    pub fn plain(&self, maps: u32, partitions: u32) -> Handle {
        self.register_shuffle(0, maps, Dependency::new(partitions, BYTES)).unwrap()
    }

    pub fn writer(&self, handle: &Handle, map_index: u32, map_id: u64) -> Writer {
        self.get_writer(handle, map_index, map_id, &TaskOptions::default()).unwrap()
    }

    /// Writes and commits an attempt, without telling the driver.
    pub fn attempt(
        &self,
        handle: &Handle,
        map_index: u32,
        map_id: u64,
        records: &[Record],
    ) -> Result<MapStatus> {
        let mut writer = self.get_writer(handle, map_index, map_id, &TaskOptions::default())?;
        assert_eq!(write(&mut writer, handle, records)?, records.len());
        writer.commit()
    }

    /// Runs a whole map task, whose map id is its index.
    pub fn map(&self, handle: &Handle, map_index: u32, records: &[Record]) {
        let status = self.attempt(handle, map_index, map_index.into(), records).unwrap();
        assert_eq!(self.commit_map_status(status).unwrap(), CommitOutcome::Won);
    }

    pub fn read(&self, handle: &Handle, partitions: Range<u32>) -> Result<Vec<Pair>> {
        drain(self.open_reader(handle, 0..ALL_MAPS, partitions, &TaskOptions::default())?)
    }

    /// The one file whose name ends in `suffix`.
    pub fn file(&self, suffix: &str) -> PathBuf {
        let mut files = files_under(&self.dir);
        files.retain(|path| path.to_str().unwrap().ends_with(suffix));
        assert_eq!(files.len(), 1, "{files:?}");
        files.remove(0)
    }

    /// Files that this process holds open here, nameless ones too, as paths that can be read.
    pub fn open_files(&self) -> Vec<PathBuf> {
        let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        let here = |path: &PathBuf| path.read_link().is_ok_and(|to| to.starts_with(&self.dir));
        descriptors.map(|entry| entry.path()).filter(here).collect()
    }

    /// Unregisters a shuffle, which must leave nothing behind.
    #[track_caller]
    pub fn end(&self, handle: &Handle) {
        self.unregister_shuffle(handle).unwrap();
        assert_eq!(self.memory_reserved(), 0);
        assert_eq!(self.open_files(), [] as [PathBuf; 0]);
        assert_eq!(std::fs::read_dir(&self.dir).unwrap().count(), 0);
    }
}

/// A shuffle for each writer, given a bypass threshold of 200.
pub fn each_writer() -> [Dependency; 3] {
    let mut sorted = Dependency::new(201, BYTES);
    (sorted.relocatable, sorted.ordering) = (false, Some(KeyOrdering::Fields));
    [Dependency::new(8, BYTES), Dependency::new(201, BYTES), sorted]
}

/// What a reader of every partition gives of one map of a shuffle from [`each_writer`].
pub fn expected_whole(handle: &Handle, records: &[Record]) -> Vec<Pair> {
    let mut pairs = expected(records, 0..u32::MAX);
    if handle.dependency().ordering.is_some() {
        pairs.sort_by(|left, right| left.0.cmp(&right.0));
    }
    pairs
}
