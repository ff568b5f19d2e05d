//! The bounds on what servers and readers hold.

use std::io::Write;
use std::net::TcpStream;

use cutdeck::*;
use tempfile::TempDir;

use crate::support::*;

#[test]
fn a_server_option_without_a_server_is_refused() {
    for key in ["spark.cutdeck.server.maxConnections", "spark.cutdeck.server.maxMergedBytes"] {
        let error = Node::try_in(TempDir::new().unwrap(), &[(key, "5")]).err().unwrap().to_string();
        assert!(error.contains(key) && error.contains("server.address"), "{error}");
    }
}

#[test]
fn waiting_pushes_hold_at_most_128_mib_and_keep_no_fetch_out() {
    let (merger, driver) = (Node::new(&[LISTEN]), Node::new(&[]));
    let job = Job::new(&driver, 1, 1, 10);
    job.run_all(&[&merger]);
    let target = "/push?lease=100000";
    let push = |_| {
        let mut stream = TcpStream::connect(merger.address()).unwrap();
        stream.write_all(&job.head(target, 4 << 20)).unwrap();
        stream
    };
    let status = || job.post(merger.address(), target, b"?").0;
    let mut waiting: Vec<_> = (0..31).map(push).collect();
    assert_eq!(status(), 400);
    waiting.extend((0..2).map(push));
    eventually(|| status() == 503);
    job.check_all(&driver);
    drop(waiting);
    eventually(|| status() == 400);
}

#[test]
fn all_readers_together_fetch_ahead_into_a_quarter_of_the_budget() {
    let (budget, worker) = (64 << 20, Node::new(&[LISTEN]));
    let setting = ("spark.cutdeck.memory.budget", "64m");
    let driver = Node::new(&[setting]);
    let job = Job::of(&driver, 1, dependency(1), 2200, 4096);
    job.run_all(&[&worker]);
    let least = job
        .open_all(&Node::new(&[setting, ("spark.reducer.maxReqsInFlight", "1")]))
        .memory_reserved();
    for _ in 0..2 {
        let readers = [(); 8].map(|()| job.open_all(&driver));
        let ahead = driver.memory_reserved() - readers.len() * least;
        assert!((budget / 5..=budget / 4).contains(&ahead), "{ahead}");
    }
    job.check_all(&driver);
}

/// `make soak` takes it past 4 GiB.
#[test]
fn a_block_of_any_size_is_fetched_whole_and_in_order() {
    let mib: u64 = std::env::var("CUTDECK_TEST_BLOCK_MIB").map_or(3, |text| text.parse().unwrap());
    let (worker, driver) = (Node::new(&[LISTEN, ("spark.cutdeck.codec", "none")]), Node::new(&[]));
    let layout = Layout::Bytes { key: Width::Fixed(0), value: Width::Fixed(4096) };
    let handle = driver.register_shuffle(0, 1, Dependency::new(1, layout)).unwrap();
    let task = TaskOptions::default();
    let (mut writer, mut data) = (worker.get_writer(&handle, 0, 0, &task).unwrap(), [7; 4096]);
    for number in 0..256 * mib {
        data[..8].copy_from_slice(&number.to_le_bytes());
        let [keys, values] = [0, 4096].map(|width| Column::Fixed { data: &data[..width], width });
        writer.write(Batch { count: 1, keys, values }, Some(&[0])).unwrap();
    }
    driver.commit_map_status(writer.commit().unwrap()).unwrap();
    let mut reader = driver.open_reader(&handle, 0..1, 0..1, &task).unwrap();
    let mut number = 0u64;
    while let Next::Records(batch) = reader.next_batch().unwrap() {
        for (_, value) in batch.iter() {
            data[..8].copy_from_slice(&number.to_le_bytes());
            assert!(value == data, "record {number}");
            number += 1;
        }
    }
    assert_eq!(number, 256 * mib);
    assert!(reader.figures()[Figure::RemoteBytesRead] > mib << 20);
}

/// The budget holds the manual's eight copies of the record, but not those and a window of replies.
#[test]
fn fetching_ahead_gives_way_to_a_large_record() {
    let (driver, worker) =
        (Node::new(&[("spark.cutdeck.memory.budget", "72m")]), Node::new(&[LISTEN]));
    let sorted = crate::order::tied(1, Some(KeyOrdering::Fields), None);
    let job = Job::of(&driver, 4, sorted, 0, 1);
    let (mut due, mut value) = (Records::new(), vec![0; 8 << 20]);
    fastrand::Rng::with_seed(0).fill(&mut value);
    for map in 0..4 {
        let (mut writer, key) = (job.writer(&worker, map, map.into(), 0), [map as u8; 12]);
        let values = Column::Variable { data: &value, offsets: &[0, value.len() as u32] };
        let keys = Column::Fixed { data: &key, width: 12 };
        writer.write(Batch { count: 1, keys, values }, Some(&[0])).unwrap();
        driver.commit_map_status(writer.commit().unwrap()).unwrap();
        due.push((key.to_vec(), value.clone()));
    }
    check(job.open_all(&driver), &due);
}
