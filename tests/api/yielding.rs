//! Buffers give way to whatever needs their memory, and neither large records nor many spills are a cliff.

use std::cmp::Ordering;
use std::sync::{Arc, Barrier};

use cutdeck::*;

use crate::support::*;

const MIB: usize = 1 << 20;

fn sorted() -> Dependency {
    let mut dependency = Dependency::new(1, BYTES);
    dependency.ordering = Some(KeyOrdering::Fields);
    dependency
}

fn shuffled(seed: u64, count: usize, value_len: usize) -> Vec<Record> {
    let mut input = records(seed, count, value_len, 0..1);
    Random(seed).shuffle(&mut input);
    input
}

/// Reads to the end, and gives the reader's figures too.
fn read_all(mut reader: Reader) -> (Vec<Pair>, Figures) {
    let mut found = Vec::new();
    while let Next::Records(batch) = reader.next_batch().unwrap() {
        found.extend(pairs(batch));
    }
    (found, reader.figures())
}

fn open(site: &Site, handle: &Handle) -> Reader {
    site.open_reader(handle, 0..ALL_MAPS, 0..1, &TaskOptions::default()).unwrap()
}

#[test]
fn a_full_sorter_spills_for_ever_larger_records() {
    let site = Site::new(&[(BUDGET, "64m"), (CODEC, "none")]);
    let large = [records(1, 1, 2 * MIB, 0..1), records(2, 1, 4 * MIB, 0..1)].concat();
    let small = shuffled(0, 344_064, 86);
    for count in [240_000, 290_000, small.len()] {
        let input = [&small[..count], &large].concat();
        let handle = site.register_shuffle(0, 1, sorted()).unwrap();
        site.map(&handle, 0, &input);
        let (found, figures) = read_all(open(&site, &handle));
        assert_same(&found, &expected_whole(&handle, &input));
        assert!(figures[Figure::PeakMemory] <= 64 << 20);
        site.end(&handle);
    }
}

#[test]
fn a_pool_thread_gives_up_its_memory_for_a_large_record() {
    let log = |seed: u64| {
        let mut lines = records(seed, 80_000, 0, 0..8);
        for (number, line) in lines.iter_mut().enumerate() {
            let request = format!("{seed} GET /items/{number}?page={} HTTP/1.1 200", number % 97);
            line.pair.1 = request.repeat(3).into();
        }
        lines
    };
    for dependency in each_writer() {
        let site = Site::new(&[(BUDGET, "48m"), (THREADS, "1"), (SPILL_RECORDS, "30000")]);
        let handle = site.register_shuffle(0, 1, dependency).unwrap();
        // Nearly the largest record that a writer takes before it has a pool thread.
        let sizes = (1..64).rev().map(|steps| records(9, 1, steps << 18, 0..1));
        let large =
            sizes.filter(|one| write(&mut site.writer(&handle, 0, 0), &handle, one).is_ok()).nth(1);
        let (mut writer, input) = (site.writer(&handle, 0, 1), [log(1), large.unwrap(), log(2)]);
        for part in &input {
            write(&mut writer, &handle, part).unwrap();
        }
        site.commit_map_status(writer.commit().unwrap()).unwrap();
        let (roomy, list) = (Site::new(&[]), site.plan_read(&handle, 0..1, 0..8).unwrap());
        let reader = roomy.open_block_reader(&handle, list, &TaskOptions::default()).unwrap();
        assert_same(&read_all(reader).0, &expected_whole(&handle, &input.concat()));
    }
}

#[test]
fn writers_open_beside_a_busy_one_while_their_minimums_fit() {
    for dependency in each_writer() {
        let site = Site::new(&[(BUDGET, "64m"), (THREADS, "0")]);
        let input = records(0, 3500, 10_000, 0..8);
        let handle = site.register_shuffle(0, 1, dependency).unwrap();
        let mut busy = site.writer(&handle, 0, 0);
        let minimum = busy.memory_reserved();
        write(&mut busy, &handle, &input).unwrap();
        assert!(busy.memory_reserved() > 32 * MIB);
        let others: Vec<_> = (1..64 * MIB / minimum)
            .map(|id| site.writer(&handle, 0, id as u64))
            .inspect(|_| assert!(site.memory_reserved() <= 64 * MIB))
            .collect();
        assert_fails(site.attempt(&handle, 0, 99, &[]), ErrorKind::OutOfMemory, BUDGET);
        site.commit_map_status(busy.commit().unwrap()).unwrap();
        drop(others);
        assert_same(&site.read(&handle, 0..8).unwrap(), &expected_whole(&handle, &input));
        site.end(&handle);
    }
}

/// Holds the first comparison until the test has opened its tasks.
struct Held(Barrier, std::sync::Once);

impl Comparator for Held {
    fn compare(&self, left: &[u8], right: &[u8]) -> Result<Ordering> {
        self.1.call_once(|| _ = [self.0.wait(), self.0.wait()]);
        Ok(left.cmp(right))
    }
}

#[test]
fn a_neighbour_inside_a_call_gives_way_by_the_end_of_it() {
    let site = Site::new(&[(BUDGET, "64m"), (THREADS, "0")]);
    let (mut dependency, input) = (sorted(), shuffled(0, 3000, 10_000));
    dependency.ordering = Some(KeyOrdering::Host);
    let (held, mut options) =
        (Held(Barrier::new(2), std::sync::Once::new()), TaskOptions::default());
    let held = Arc::new(held);
    options.callbacks.comparator = Some(held.clone());
    let handle = site.register_shuffle(0, 1, dependency).unwrap();
    let mut writer = site.get_writer(&handle, 0, 0, &options).unwrap();
    write(&mut writer, &handle, &input).unwrap();
    site.commit_map_status(writer.commit().unwrap()).unwrap();
    let mut reader = site.open_reader(&handle, 0..1, 0..1, &options).unwrap();
    let (mut found, mut decoders) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let Next::Records(batch) = reader.next_batch().unwrap() else { panic!("it ended") };
            found.extend(pairs(batch));
        });
        held.0.wait();
        while site.memory_reserved() <= 64 * MIB
            && let Ok(decoder) = site.open_decoder(handle.dependency())
        {
            decoders.push(decoder);
        }
        held.0.wait();
    });
    assert_eq!(reader.figures()[Figure::Spills], 1);
    assert!(site.memory_reserved() <= 64 * MIB);
    found.extend(drain(reader).unwrap());
    assert_same(&found, &expected_whole(&handle, &input));
}

#[test]
fn the_second_sorter_of_a_join_gets_its_share() {
    let site = Site::new(&[(BUDGET, "64m"), (THREADS, "0")]);
    let (handle, input) =
        (site.register_shuffle(0, 1, sorted()).unwrap(), shuffled(0, 3600, 10_000));
    site.map(&handle, 0, &input);
    let mut first = open(&site, &handle);
    let Next::Records(batch) = first.next_batch().unwrap() else { panic!("it ended") };
    let mut found: Vec<_> = pairs(batch).collect();
    assert_eq!(first.figures()[Figure::Spills], 0);
    let (second, figures) = read_all(open(&site, &handle));
    assert!(figures[Figure::Spills] <= 2, "{figures:?}");
    found.extend(drain(first).unwrap());
    assert_same(&found, &expected_whole(&handle, &input));
    assert_same(&second, &found);
}

#[test]
fn one_large_record_adds_few_spills() {
    let small = shuffled(0, 12_000, 10_000);
    for dependency in each_writer() {
        let site = Site::new(&[(BUDGET, "32m"), (CODEC, "none"), (THREADS, "0")]);
        let spills = [0, 3 * MIB].map(|large| {
            let input = [&small[..100], &records(1, 1, large, 0..1), &small[100..]].concat();
            let handle = site.register_shuffle(0, 1, dependency.clone()).unwrap();
            let mut writer = site.writer(&handle, 0, 0);
            input.chunks(50).for_each(|batch| _ = write(&mut writer, &handle, batch).unwrap());
            site.commit_map_status(writer.commit().unwrap()).unwrap();
            let (found, figures) = read_all(open(&site, &handle));
            assert_same(&found, &expected_whole(&handle, &input));
            site.end(&handle);
            [writer.figures(), figures].map(|figures| figures[Figure::Spills])
        });
        let [without, with] = spills;
        assert!(with[0] <= without[0] + 4 && with[1] <= without[1] + 4, "{spills:?}");
    }
}

/// The read system calls of this thread so far.
fn reads() -> u64 {
    let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
    counts.lines().find_map(|line| line.strip_prefix("syscr: ")).unwrap().parse().unwrap()
}

#[test]
fn ten_times_the_spills_take_about_ten_times_the_work() {
    for mut dependency in each_writer().into_iter().skip(1) {
        dependency.partitions = 5000;
        let [few, many] = [1500, 15_000].map(|spills| {
            let site = Site::new(&[(BUDGET, "16m"), (SPILL_RECORDS, "4"), (THREADS, "0")]);
            let mut input = records(0, 4 * spills, 4, 0..5000);
            Random(0).shuffle(&mut input);
            let handle = site.register_shuffle(0, 1, dependency.clone()).unwrap();
            let (mut writer, before) = (site.writer(&handle, 0, 0), reads());
            write(&mut writer, &handle, &input).unwrap();
            assert!(site.open_files().len() <= 3);
            site.commit_map_status(writer.commit().unwrap()).unwrap();
            let (reads, figures) = (reads() - before, writer.figures());
            assert_eq!(figures[Figure::Spills], spills as u64);
            assert_same(&site.read(&handle, 0..5000).unwrap(), &expected_whole(&handle, &input));
            [reads, figures[Figure::DiskBytesSpilled]]
        });
        assert!(many[0] < 13 * few[0] && many[1] < 13 * few[1], "{few:?}, then {many:?}");
    }
}
