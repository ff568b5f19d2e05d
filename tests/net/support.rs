//! Managers that stand for machines, and a model of the records that their maps write.
#![allow(dead_code, reason = "several test programs each use a part")]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cutdeck::metrics::Reading;
use cutdeck::*;
use tempfile::TempDir;

pub type Settings<'a> = &'a [(&'a str, &'a str)];
pub type Records = Vec<(Vec<u8>, Vec<u8>)>;

pub const LISTEN: (&str, &str) = ("spark.cutdeck.server.address", "0");
pub const KEEP: (&str, &str) = ("spark.cutdeck.keepOutput", "true");
pub const HOUR: Duration = Duration::from_secs(3600);
pub const NO_WAIT: (&str, &str) = ("spark.shuffle.io.retryWait", "10ms");
pub const TIMEOUT: Duration = Duration::from_secs(120);

pub fn options(settings: Settings) -> Result<Options> {
    let mut options = Options::new();
    settings.iter().try_for_each(|(key, value)| options.set(key, value).map(drop))?;
    Ok(options)
}

/// A manager with a directory of its own.
pub struct Node {
    pub manager: Manager,
    pub dir: TempDir,
}

impl Deref for Node {
    type Target = Manager;

    fn deref(&self) -> &Manager {
        &self.manager
    }
}

impl Node {
    pub fn new(settings: Settings) -> Self {
        Self::try_in(TempDir::new().unwrap(), settings).unwrap()
    }

    pub fn try_in(dir: TempDir, settings: Settings) -> Result<Self> {
        let base =
            [("spark.local.dir", dir.path().to_str().unwrap()), ("spark.cutdeck.threads", "0")];
        Ok(Self { manager: Manager::new(&options(&[&base, settings].concat())?)?, dir })
    }

    pub fn path(&self) -> &str {
        self.dir.path().to_str().unwrap()
    }

    pub fn url(&self) -> &str {
        self.server_url().unwrap()
    }

    pub fn address(&self) -> &str {
        self.url().split_once("://").unwrap().1
    }

    /// The files whose paths contain `part`.
    pub fn files(&self, part: &str) -> Vec<PathBuf> {
        let mut files = files_under(self.dir.path());
        files.retain(|file| {
            file.strip_prefix(self.dir.path()).unwrap().to_str().unwrap().contains(part)
        });
        files
    }

    pub fn server_metric(&self, name: &str) -> i64 {
        let metrics = MetricsSystem::new("shuffleService", &Options::new()).unwrap();
        self.report_to(&metrics).unwrap();
        match metrics.snapshot().get(&format!("blockServer.{name}")).unwrap() {
            Reading::Counter(count) | Reading::Gauge(metrics::Value::Integer(count)) => *count,
            Reading::Meter(rates) | Reading::Timer(_, rates) => rates.count,
            other => panic!("{other:?}"),
        }
    }
}

/// The names directly in `dir`.
pub fn entries_of(dir: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(dir).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Moves the times of everything under `path` into the past.
pub fn set_age(path: &Path, age: Duration) {
    std::fs::read_dir(path).into_iter().flatten().for_each(|it| set_age(&it.unwrap().path(), age));
    let then = std::time::SystemTime::now() - age;
    // Some FUSE file systems set both times or neither.
    let times = std::fs::FileTimes::new().set_accessed(then).set_modified(then);
    std::fs::File::open(path).unwrap().set_times(times).unwrap();
}

pub fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = entries
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .collect();
    files.sort();
    files
}

/// A shuffle in which each map writes `records` records that do not compress. Map m's first attempt has id m.
pub struct Job<'a> {
    pub driver: &'a Manager,
    pub handle: Handle,
    records: u32,
    value_len: usize,
}

pub fn dependency(partitions: u32) -> Dependency {
    Dependency::new(partitions, Layout::Bytes { key: Width::Fixed(12), value: Width::Variable })
}

impl<'a> Job<'a> {
    pub fn new(driver: &'a Manager, maps: u32, partitions: u32, records: u32) -> Self {
        Self::of(driver, maps, dependency(partitions), records, 40)
    }

    pub fn of(
        driver: &'a Manager,
        maps: u32,
        dependency: Dependency,
        records: u32,
        value_len: usize,
    ) -> Self {
        let handle = driver.register_shuffle(7, maps, dependency).unwrap();
        Self { driver, handle: Handle::from_bytes(&handle.to_bytes()).unwrap(), records, value_len }
    }

    /// The shuffle's path in the HTTP API.
    pub fn path(&self) -> String {
        format!("/v1/shuffles/7-{}", hex(&self.handle.to_bytes()[5..21]))
    }

    /// The header that proves a request to be this job's, taken from the handle as the manual says.
    pub fn token(&self) -> String {
        let handle = self.handle.to_bytes();
        format!("cutdeck-token: {}\r\n", hex(&handle[handle.len() - 20..][..16]))
    }

    /// The head of a POST by this job, to what follows its path.
    pub fn head(&self, rest: &str, len: usize) -> Vec<u8> {
        head_with("POST", &(self.path() + rest), &self.token(), len)
    }

    pub fn post(&self, address: &str, rest: &str, body: &[u8]) -> (u16, Vec<u8>) {
        exchange(address, &[&self.head(rest, body.len()), body].concat())
    }

    /// What `seed` writes: each record's partition, key and value.
    fn model(&self, seed: u64) -> impl Iterator<Item = (u32, Vec<u8>, Vec<u8>)> {
        let mut state = seed;
        let mut random = move || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 32) as u32
        };
        (0..self.records).map(move |index| {
            let mut value = vec![0; self.value_len / 2 + random() as usize % self.value_len];
            value.as_chunks_mut().0.iter_mut().for_each(|word| *word = random().to_le_bytes());
            let key = [&index.to_be_bytes()[..], &seed.to_be_bytes()].concat();
            (random() % self.handle.dependency().partitions, key, value)
        })
    }

    pub fn writer(&self, on: &Manager, map: u32, map_id: u64, seed: u64) -> Writer {
        let mut writer = on.get_writer(&self.handle, map, map_id, &TaskOptions::default()).unwrap();
        let (mut keys, mut values, mut offsets, mut partitions) = (vec![], vec![], vec![0], vec![]);
        for (partition, key, value) in self.model(seed) {
            keys.extend(key);
            values.extend(value);
            offsets.push(values.len() as u32);
            partitions.push(partition);
        }
        let keys = Column::Fixed { data: &keys, width: 12 };
        let values = Column::Variable { data: &values, offsets: &offsets };
        writer.write(Batch { count: partitions.len(), keys, values }, Some(&partitions)).unwrap();
        writer
    }

    /// Runs an attempt whose seed is its id, and tells the driver.
    pub fn run(&self, on: &Manager, map: u32, map_id: u64) -> CommitOutcome {
        let status = self.writer(on, map, map_id, map_id).commit().unwrap();
        self.driver.commit_map_status(MapStatus::from_bytes(&status.to_bytes()).unwrap()).unwrap()
    }

    /// Runs every map, dealing them to `nodes`.
    pub fn run_all(&self, nodes: &[&Node]) {
        for (map, node) in (0..self.handle.maps()).zip(nodes.iter().cycle()) {
            self.run(node, map, map.into());
        }
    }

    pub fn expected(
        &self,
        seeds: impl IntoIterator<Item = u64>,
        partitions: Range<u32>,
    ) -> Records {
        let all = seeds.into_iter().flat_map(|seed| self.model(seed));
        sorted(
            all.filter(|(id, ..)| partitions.contains(id))
                .map(|(_, key, value)| (key, value))
                .collect(),
        )
    }

    pub fn open(&self, on: &Manager, maps: Range<u32>, partitions: Range<u32>) -> Reader {
        let list = self.driver.plan_read(&self.handle, maps, partitions).unwrap().to_bytes();
        let list = BlockList::from_bytes(&list).unwrap();
        on.open_block_reader(&self.handle, list, &TaskOptions::default()).unwrap()
    }

    pub fn open_all(&self, on: &Manager) -> Reader {
        self.open(on, 0..ALL_MAPS, 0..self.handle.dependency().partitions)
    }

    /// Reads the ranges, which must hold the first attempts' records.
    #[track_caller]
    pub fn check(&self, on: &Manager, maps: Range<u32>, partitions: Range<u32>) -> Figures {
        let expected = self.expected(maps.clone().map(u64::from), partitions.clone());
        check(self.open(on, maps, partitions), &expected)
    }

    #[track_caller]
    pub fn check_all(&self, on: &Manager) -> Figures {
        self.check(on, 0..self.handle.maps(), 0..self.handle.dependency().partitions)
    }
}

pub fn sorted(mut records: Records) -> Records {
    records.sort();
    records
}

/// Adds the next batch to `records`, and says what came.
pub fn pull(reader: &mut Reader, records: &mut Records) -> Result<Next<()>> {
    Ok(match reader.next_batch()? {
        Next::Records(batch) => {
            records.extend(batch.iter().map(|(key, value)| (key.to_vec(), value.to_vec())));
            Next::Records(())
        }
        Next::End => Next::End,
        Next::WouldBlock => Next::WouldBlock,
        other => panic!("{other:?}"),
    })
}

pub fn drain(reader: &mut Reader) -> Result<Records> {
    let mut records = Vec::new();
    while pull(reader, &mut records)? != Next::End {}
    Ok(records)
}

#[track_caller]
pub fn check(mut reader: Reader, expected: &Records) -> Figures {
    let found = sorted(drain(&mut reader).unwrap());
    assert!(found == *expected, "read {} records for {}", found.len(), expected.len());
    reader.figures()
}

/// The block that a reader fails on, for a cause that mentions `why`.
#[track_caller]
pub fn failure(mut reader: Reader, why: &str) -> FailedBlock {
    let error = drain(&mut reader).map(|records| records.len()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::FetchFailed, "{error}");
    assert!(error.to_string().contains(why), "{error}");
    error.failed_block().unwrap().clone()
}

/// The reader must fail for `why`, and blame its settings and not the output.
#[track_caller]
pub fn misconfigured(mut reader: Reader, why: &str) {
    let error = drain(&mut reader).map(|records| records.len()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidOption, "{error}");
    assert!(error.to_string().contains(why), "{error}");
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIMEOUT, "it never happened");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// The head of a request with a body of `len` bytes.
pub fn head(method: &str, target: &str, len: usize) -> Vec<u8> {
    head_with(method, target, "", len)
}

pub fn head_with(method: &str, target: &str, more: &str, len: usize) -> Vec<u8> {
    let fields = format!("{more}connection: close\r\ncontent-length: {len}\r\n");
    format!("{method} {target} HTTP/1.1\r\n{fields}\r\n").into()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Sends a request, and returns the status and body of the response.
pub fn exchange(address: &str, request: &[u8]) -> (u16, Vec<u8>) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream.write_all(request).unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    let body = response.split_off(find(&response, b"\r\n\r\n").unwrap() + 4);
    (str::from_utf8(&response[9..12]).unwrap().parse().unwrap(), body)
}

pub fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}

/// One piece of a fetch, as the manual gives it.
pub fn piece(map_id: u64, partitions: Range<u32>, offset: u64, limit: u64) -> Vec<u8> {
    let range = u64::from(partitions.start) << 32 | u64::from(partitions.end);
    [map_id, range, offset, limit].into_iter().flat_map(u64::to_be_bytes).collect()
}
