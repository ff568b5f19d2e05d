//! Random shuffles under random settings and interruptions. The model knows of neither, so the
//! records and their order must not depend on them. Any error fails it, since the manual predicts none.
//! `CUTDECK_MODEL_SEEDS=5..6` runs other seeds.

mod cluster;
mod job;
mod keys;

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::task::Wake;
use std::time::Duration;

use cutdeck::*;

use crate::support::*;
use cluster::Cluster;
use job::Job;

/// How the host treats one task.
struct Host {
    options: TaskOptions,
    /// It asks for a spill at one in this many chances.
    spill_odds: usize,
}

impl Host {
    fn random(job: &Job, random: &mut Random) -> Self {
        let mut options = TaskOptions::default();
        (options.callbacks, options.host_memory) = (job.callbacks.clone(), random.one_in(3));
        options.map_order = random.one_in(2);
        Self { options, spill_odds: random.pick(&[3, 20, usize::MAX, usize::MAX]) }
    }

    /// Answers a request for memory, if there is one, and perhaps asks for a spill.
    fn meddle(&self, task: &mut impl TaskControl, random: &mut Random) {
        let needed = task.memory_needed();
        if needed > 0 && !random.one_in(4) {
            task.grant_memory(random.pick(&[needed, needed / 2, 4 * needed])).unwrap();
        } else if needed > 0 || random.one_in(self.spill_odds) {
            task.spill().unwrap();
        }
    }
}

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

fn run_map(site: &Site, handle: &Handle, job: &Job, map: u32, random: &mut Random) -> MapStatus {
    let host = Host::random(job, random);
    let mut writer = site.get_writer(handle, map, random.bits(), &host.options).unwrap();
    let input = job.input(map);
    let mut rest = &input[..];
    while !rest.is_empty() {
        let count = random.pick(&[0, 1, 300, 2000, 9000]).min(rest.len());
        let taken = write(&mut writer, handle, &rest[..count]).unwrap();
        assert_eq!(taken < count, writer.memory_needed() > 0);
        assert!(site.memory_reserved() <= site.memory_budget());
        if taken < count {
            assert_fails(writer.commit(), ErrorKind::InvalidState, "never written");
        }
        rest = &rest[taken..];
        host.meddle(&mut writer, random);
    }
    let status = MapStatus::from_bytes(&writer.commit().unwrap().to_bytes()).unwrap();
    assert_eq!(writer.figures()[Figure::RecordsTaken], input.len() as u64);
    status
}

/// Mixes lent batches with copies into buffers that start too small.
fn read(mut reader: Reader, host: &Host, random: &mut Random) -> Vec<Pair> {
    let (layout, mut all) = (reader.layout(), Vec::new());
    let (mut keys, mut values) = (vec![0; random.below(3000)], vec![0; random.below(50_000)]);
    let (mut key_offsets, mut value_offsets) = ([0; 1001], [0; 1001]);
    let (wake, woken) = mpsc::channel();
    if random.one_in(2) {
        reader.set_waker(Arc::new(Signal(wake)).into());
    }
    // The network's timing decides how many calls there are, and must not change later choices.
    let random = &mut Random(random.bits());
    loop {
        let mut buffers = BatchBuffers {
            max_records: 1 + random.below(1000),
            keys: ColumnBuffer { data: &mut keys, offsets: &mut key_offsets },
            values: ColumnBuffer { data: &mut values, offsets: &mut value_offsets },
        };
        let next = match random.one_in(2) {
            true => reader.next_batch().unwrap(),
            false => match reader.fill(&mut buffers).unwrap() {
                Next::Records(count) => Next::Records(buffers.view(layout, count)),
                Next::NeedRoom { key, value } => {
                    assert!(key > keys.len() || value > values.len());
                    keys.resize(key.max(keys.len()), 0);
                    values.resize(value.max(values.len()), 0);
                    continue;
                }
                Next::End => Next::End,
                Next::WouldBlock => Next::WouldBlock,
                _ => Next::NeedMemory,
            },
        };
        match next {
            Next::Records(batch) => all.extend(pairs(batch)),
            Next::End => return all,
            Next::WouldBlock => woken.recv_timeout(Duration::from_secs(120)).unwrap(),
            _ => assert!(reader.memory_needed() > 0),
        }
        host.meddle(&mut reader, random);
    }
}

fn random_range(count: u32, random: &mut Random) -> Range<u32> {
    let ends = [0, 1].map(|_| random.below(count as usize + 1) as u32);
    ends[0].min(ends[1])..ends[0].max(ends[1])
}

fn check_seed(seed: u64) -> Vec<Figures> {
    println!("seed {seed}");
    let random = &mut Random(seed);
    let job = Job::random(random);
    let cluster = Cluster::random(&job, random);
    let (driver, maps, partitions) = (cluster.driver(), job.map_count(), job.dependency.partitions);
    let handle = driver.register_shuffle(0, maps, job.dependency.clone()).unwrap();
    let handle = Handle::from_bytes(&handle.to_bytes()).unwrap();
    for map in (0..maps).rev() {
        let status = run_map(cluster.any(random), &handle, &job, map, random);
        assert_eq!(driver.commit_map_status(status).unwrap(), CommitOutcome::Won);
    }
    if cluster.merges {
        driver.finalize_merge(&handle).unwrap();
    }
    let some = (random_range(maps, random), random_range(partitions, random));
    // With few records or few used partitions, the first is empty.
    for (maps, partitions) in
        [(0..maps, 0..partitions), (0..maps, partitions - 1..partitions), (0..maps, 0..1), some]
    {
        let host = Host::random(&job, random);
        let list = driver.plan_read(&handle, maps.clone(), partitions.clone()).unwrap();
        let reader = cluster.any(random).open_block_reader(&handle, list, &host.options).unwrap();
        let mut both = [read(reader, &host, random), job.expected(maps, partitions)];
        let sorts = job.dependency.ordering.is_some() || job.dependency.aggregator.is_some();
        if cluster.sites.len() > 1 && !sorts && !host.options.map_order {
            both.iter_mut().for_each(|pairs| pairs.sort());
        }
        assert_same(&both[0], &both[1]);
    }
    cluster.end(&handle)
}

fn check_seeds(parity: u64) {
    let seeds = std::env::var("CUTDECK_MODEL_SEEDS").unwrap_or("0..160".into());
    let (start, end) = seeds.split_once("..").expect("a range such as 0..100");
    let seeds = start.parse::<u64>().unwrap()..end.parse().unwrap();
    let figures: Vec<_> = seeds.filter(|seed| seed % 2 == parity).map(check_seed).collect();
    for figure in [Figure::Spills, Figure::RemoteBlocksRead, Figure::MergedBlocksRead] {
        let reached =
            figures.iter().filter(|sites| sites.iter().any(|site| site[figure] > 0)).count();
        assert!(figures.len() < 50 || (3..figures.len() - 10).contains(&reached), "{figure:?}");
    }
}

#[test]
fn even_seeds_match_the_model() {
    check_seeds(0);
}

#[test]
fn odd_seeds_match_the_model() {
    check_seeds(1);
}

#[test]
fn round_robin_is_even_and_ignores_the_order_of_input() {
    let mut input = records(1, 1000, 20, 0..1);
    input.extend_from_within(..234);
    let place = |input: &[Record], spill_records| {
        let site = Site::new(&[(SPILL_RECORDS, spill_records)]);
        let mut dependency = Dependency::new(7, BYTES);
        dependency.partitioner = Partitioner::RoundRobin;
        let handle = site.register_shuffle(0, 1, dependency).unwrap();
        site.map(&handle, 0, input);
        (0..7).map(|id| site.read(&handle, id..id + 1).unwrap()).collect::<Vec<_>>()
    };
    let first = place(&input, "100000");
    assert!(first.iter().all(|partition| matches!(partition.len(), 176 | 177)));
    Random(2).shuffle(&mut input);
    assert!(first == place(&input, "100"));
    let mut both = [first.concat(), expected(&input, 0..1)];
    both.iter_mut().for_each(|pairs| pairs.sort());
    assert_same(&both[0], &both[1]);
}

#[test]
fn many_samples_split_keys_evenly_into_ranges() {
    let (site, mut input) = (Site::new(&[]), records(1, 1000, 0, 0..1));
    let in_order = expected(&input, 0..1);
    Random(2).shuffle(&mut input);
    let mut dependency = Dependency::new(10, BYTES);
    dependency.ordering = Some(KeyOrdering::Fields);
    dependency.sample_ranges(Columns::new(BYTES, &input).batch(), &Callbacks::default()).unwrap();
    let handle = site.register_shuffle(0, 1, dependency).unwrap();
    site.map(&handle, 0, &input);
    for (id, due) in (0..).zip(in_order.chunks(100)) {
        assert_same(&site.read(&handle, id..id + 1).unwrap(), due);
    }
}

/// A partition's frames share a table of symbols, which must survive spills, a pool thread taking
/// over, and text that changes as the map goes on.
#[test]
fn long_changing_text_survives_spills_and_the_pool() {
    let mut random = Random(0);
    let mut input = records(0, 90_000, 0, 0..5);
    for (at, record) in input.iter_mut().enumerate() {
        record.pair.1 = random.words(16, at as u64 / 25_000);
    }
    for (dependency, spill_records) in each_writer().into_iter().zip(["70000", "20000", "30000"]) {
        let site = Site::new(&[(THREADS, "1"), (BUDGET, "256m"), (SPILL_RECORDS, spill_records)]);
        let handle = site.register_shuffle(0, 1, dependency).unwrap();
        site.map(&handle, 0, &input);
        assert_same(&site.read(&handle, 0..5).unwrap(), &expected_whole(&handle, &input));
    }
}

#[test]
fn a_comparator_that_is_no_order_loses_no_record() {
    struct Fickle(std::sync::Mutex<Random>);
    impl Comparator for Fickle {
        fn compare(&self, _: &[u8], _: &[u8]) -> Result<std::cmp::Ordering> {
            Ok(self.0.lock().unwrap().below(3).cmp(&1))
        }
    }
    let mut options = TaskOptions::default();
    options.callbacks.comparator = Some(Arc::new(Fickle(Random(0).into())));
    let input = records(0, 2000, 4, 0..1);
    for spill_records in ["1", "7", "100000"] {
        let site = Site::new(&[(SPILL_RECORDS, spill_records)]);
        let mut dependency = Dependency::new(1, BYTES);
        dependency.ordering = Some(KeyOrdering::Host);
        let handle = site.register_shuffle(0, 1, dependency).unwrap();
        site.map(&handle, 0, &input);
        let mut found = drain(site.open_reader(&handle, 0..1, 0..1, &options).unwrap()).unwrap();
        found.sort();
        assert_same(&found, &expected(&input, 0..1));
    }
}
