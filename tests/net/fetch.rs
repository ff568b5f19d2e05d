//! The fetching reader.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::Wake;
use std::time::{Duration, Instant};

use cutdeck::Figure::*;
use cutdeck::*;

use crate::proxy::Proxy;
use crate::support::*;

const SECOND: (&str, &str) = ("spark.network.timeout", "1s");

#[test]
fn remote_and_local_blocks_give_the_model_under_every_setting() {
    let key = "000102030405060708090a0b0c0d0e0f";
    for setting in [
        ("spark.cutdeck.codec", "columnar"),
        ("spark.cutdeck.codec", "none"),
        ("spark.cutdeck.encryption.key", key),
        ("spark.reducer.maxSizeInFlight", "16k"),
        ("spark.reducer.maxReqsInFlight", "1"),
        ("spark.reducer.maxBlocksInFlightPerAddress", "2"),
    ] {
        let [driver, shared] = [(); 2].map(|()| Node::new(&[setting]));
        let [near, far] = [(); 2].map(|()| Node::new(&[setting, LISTEN]));
        let job = Job::new(&driver, 9, 7, 3000);
        job.run_all(&[&near, &far, &shared]);
        let figures = job.check_all(&near);
        assert_eq!((figures[LocalBlocksRead], figures[RemoteBlocksRead]), (6, 3), "{setting:?}");
        let stored =
            far.files(".data").iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
        assert_eq!(figures[RemoteBytesRead], stored);
        for (maps, partitions) in
            [(0..1, 0..7), (1..8, 2..6), (0..9, 6..7), (4..4, 0..7), (0..9, 3..3)]
        {
            job.check(&driver, maps, partitions);
        }
        assert_eq!(near.memory_reserved() + driver.memory_reserved(), 0);
    }
}

#[test]
fn a_sorting_reader_fetches_too_and_large_ids_stay_distinct() {
    let (driver, worker) = (Node::new(&[]), Node::new(&[LISTEN]));
    let mut sorting = dependency(3);
    sorting.ordering = Some(KeyOrdering::Fields);
    let job = Job::of(&driver, 3, sorting, 5000, 40);
    let ids = [7, (1 << 32) + 7, i64::MAX as u64];
    (0..).zip(ids).for_each(|(map, id)| _ = job.run(&worker, map, id));
    assert!(drain(&mut job.open_all(&driver)).unwrap() == job.expected(ids, 0..3));
}

#[test]
fn a_block_larger_than_the_budget_is_streamed() {
    let (driver, worker) =
        (Node::new(&[("spark.cutdeck.memory.budget", "8m")]), Node::new(&[LISTEN]));
    let job = Job::of(&driver, 1, dependency(1), 400, 64 << 10);
    job.run_all(&[&worker]);
    let figures = job.check_all(&driver);
    assert!(figures[RemoteBytesRead] > 24 << 20 && figures[PeakMemory] < 5 << 20, "{figures:?}");
}

#[test]
fn a_reader_fetches_no_further_ahead_than_it_may() {
    for (setting, most) in [
        (("spark.reducer.maxSizeInFlight", "1"), 1 << 20),
        (("spark.reducer.maxReqsInFlight", "2"), 2 << 20),
    ] {
        let (driver, worker) = (Node::new(&[setting]), Node::new(&[LISTEN]));
        let job = Job::of(&driver, 1, dependency(1), 2000, 4096);
        job.run_all(&[&worker]);
        let reader = job.open_all(&driver);
        eventually(|| reader.memory_reserved() > 0 && job.driver.memory_reserved() > most / 2);
        std::thread::sleep(Duration::from_millis(500));
        assert!(worker.server_metric("blockTransferRateBytes") <= most as i64);
        check(reader, &job.expected([0], 0..1));
    }
}

#[test]
fn small_blocks_share_requests_and_requests_share_connections() {
    let (worker, proxy) = Proxy::node(&[]);
    let driver = Node::new(&[("spark.shuffle.io.numConnectionsPerPeer", "2")]);
    let job = Job::new(&driver, 500, 4, 40);
    job.run_all(&[&worker]);
    let figures = job.check(&driver, 0..500, 1..2);
    assert!(figures[RemoteBlocksRead] == 500 && figures[RemoteRequests] <= 2, "{figures:?}");
    std::thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| {
                (0..20).for_each(|_| _ = drain(&mut job.open(&driver, 0..500, 1..2)).unwrap())
            });
        }
    });
    assert_eq!(driver.figures()[RemoteBlocksRead], 50_500);
    assert!(proxy.state.connections.load(SeqCst) <= 2);
}

#[test]
fn retries_resume_without_repeating_a_record() {
    let (worker, proxy) = Proxy::node(&[]);
    let driver = Node::new(&[
        NO_WAIT,
        ("spark.reducer.maxSizeInFlight", "64k"),
        ("spark.shuffle.io.maxRetries", "50"),
    ]);
    let job = Job::new(&driver, 3, 2, 8000);
    job.run_all(&[&worker]);
    proxy.state.cut_after.store(40_000, SeqCst);
    job.check_all(&driver);
    assert!(proxy.state.connections.load(SeqCst) > 20);

    // No reply can get through now.
    proxy.state.cut_after.store(5000, SeqCst);
    failure(job.open_all(&driver), "attempt 51 of 51");
}

#[test]
fn a_stalled_server_is_a_fetch_failure_from_which_the_job_recovers() {
    let ((stalling, proxy), healthy) = (Proxy::node(&[]), Node::new(&[LISTEN]));
    let driver = Node::new(&[SECOND, NO_WAIT, ("spark.shuffle.io.maxRetries", "2")]);
    let job = Job::new(&driver, 2, 4, 100);
    job.run(&driver, 0, 0);
    job.run(&stalling, 1, 1 << 40);
    proxy.state.stalled.store(true, SeqCst);
    let start = Instant::now();
    let block = failure(job.open(&driver, 0..2, 2..4), "silent for 1s (attempt 3 of 3)");
    assert!(start.elapsed() >= Duration::from_secs(3));
    let location = stalling.url().to_owned();
    assert_eq!(
        block,
        FailedBlock { location, shuffle_id: 7, map_index: 1, map_id: 1 << 40, partition: 2 }
    );

    assert_eq!(driver.report_lost(&job.handle, Loss::Location(&block.location)).unwrap(), 1);
    job.run(&healthy, 1, 1);
    job.check_all(&Node::new(&[]));
}

#[test]
fn a_consumer_may_pause_for_longer_than_the_timeout() {
    let driver = Node::new(&[SECOND, NO_WAIT, ("spark.reducer.maxSizeInFlight", "64k")]);
    let worker = Node::new(&[SECOND, LISTEN]);
    let job = Job::new(&driver, 2, 1, 10_000);
    job.run_all(&[&worker]);
    let (mut reader, mut records) = (job.open_all(&driver), Vec::new());
    pull(&mut reader, &mut records).unwrap();
    std::thread::sleep(Duration::from_secs(3));
    records.extend(drain(&mut reader).unwrap());
    assert!(sorted(records) == job.expected(0..2, 0..1));
}

#[test]
fn a_bad_block_among_good_ones_is_the_one_named() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [(&str, Damage, &str); 5] = [
        ("data", |bytes| bytes.truncate(bytes.len() / 2), "cut short"),
        ("data", |bytes| bytes[100] ^= 1, "checksum"),
        ("index", |bytes| bytes.clear(), "cut short"),
        ("index", |bytes| bytes.fill(0), "empty"),
        ("index", |bytes| bytes[8] = 0xff, "impossible offsets"),
    ];
    let (driver, worker) = (Node::new(&[]), Node::new(&[LISTEN]));
    let job = Job::new(&driver, 5, 1, 100);
    job.run_all(&[&worker]);
    for (suffix, damage, why) in damages {
        let file = &worker.files(&format!("_3_0.{suffix}"))[0];
        let whole = std::fs::read(file).unwrap();
        let mut bytes = whole.clone();
        damage(&mut bytes);
        std::fs::write(file, bytes).unwrap();
        assert_eq!(failure(job.open_all(&driver), why).map_index, 3);
        std::fs::write(file, whole).unwrap();
    }
    std::fs::remove_file(&worker.files("_3_0.data")[0]).unwrap();
    assert_eq!(failure(job.open_all(&driver), "No such file").map_index, 3);
}

#[test]
fn cancelling_ends_a_wait() {
    let ((worker, proxy), driver) =
        (Proxy::node(&[]), Node::new(&[("spark.network.timeout", "1h")]));
    let job = Job::new(&driver, 1, 1, 10);
    job.run_all(&[&worker]);
    proxy.state.stalled.store(true, SeqCst);
    let mut reader = job.open_all(&driver);
    let canceller = reader.canceller();
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(200));
        canceller.cancel();
    });
    assert_eq!(drain(&mut reader).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(driver.memory_reserved(), 0);
}

struct Enqueue(usize, mpsc::Sender<usize>);

impl Wake for Enqueue {
    fn wake(self: Arc<Self>) {
        let _ = self.1.send(self.0);
    }
}

#[test]
fn one_thread_drives_a_hundred_readers_while_a_server_stalls() {
    let ((stalling, proxy), healthy, driver) =
        (Proxy::node(&[]), Node::new(&[LISTEN]), Node::new(&[]));
    let mut sorting = dependency(50);
    sorting.ordering = Some(KeyOrdering::Fields);
    for dependency in [dependency(50), sorting] {
        let job = Job::of(&driver, 2, dependency, 2000, 40);
        job.run_all(&[&stalling, &healthy]);
        proxy.state.stalled.store(true, SeqCst);
        let (wake, woken) = mpsc::channel();
        let ranges =
            |id: usize| (id as u32 % 2..id as u32 % 2 + 1, id as u32 / 2..id as u32 / 2 + 1);
        let open = |id| {
            let mut reader = job.open(&driver, ranges(id).0, ranges(id).1);
            reader.set_waker(Arc::new(Enqueue(id, wake.clone())).into());
            wake.send(id).unwrap();
            Some((reader, Vec::new()))
        };
        let mut readers: Vec<_> = (0..100).map(open).collect();
        let mut ended = Vec::new();
        while ended.len() < 100 {
            let id = woken.recv_timeout(TIMEOUT).unwrap();
            let Some((reader, records)) = &mut readers[id] else { continue };
            let mut next = Next::Records(());
            while next == Next::Records(()) {
                next = pull(reader, records).unwrap();
            }
            if next == Next::End {
                assert!(
                    sorted(readers[id].take().unwrap().1)
                        == job.expected([id as u64 % 2], ranges(id).1)
                );
                ended.push(id);
                proxy.state.stalled.store(ended.len() < 50, SeqCst);
            }
        }
        assert!(ended[..50].iter().all(|id| id % 2 == 1));
        assert_eq!(driver.figures()[FetchWaitNanos], 0);
        driver.unregister_shuffle(&job.handle).unwrap();
    }
}

#[test]
fn readers_queued_behind_a_stalled_server_fail_together() {
    let (worker, proxy) = Proxy::node(&[]);
    let one = ("spark.shuffle.io.numConnectionsPerPeer", "1");
    let driver = Node::new(&[SECOND, one, ("spark.shuffle.io.maxRetries", "0")]);
    let job = Job::new(&driver, 1, 1, 10);
    job.run_all(&[&worker]);
    proxy.state.stalled.store(true, SeqCst);
    let readers: Vec<_> = (0..100).map(|_| job.open_all(&driver)).collect();
    readers.into_iter().for_each(|reader| _ = failure(reader, "silent"));
    assert!(proxy.state.connections.load(SeqCst) < 50, "each waited for its own turn to time out");
}

#[test]
fn idle_connections_that_a_firewall_forgot_cost_one_retry() {
    let (worker, proxy) = Proxy::node(&[]);
    let driver = Node::new(&[SECOND, NO_WAIT, ("spark.shuffle.io.maxRetries", "1")]);
    let job = Job::new(&driver, 1, 1, 10);
    job.run_all(&[&worker]);
    proxy.state.stalled.store(true, SeqCst);
    let readers = [(); 4].map(|()| job.open_all(&driver));
    eventually(|| proxy.state.connections.load(SeqCst) >= 4);
    proxy.state.stalled.store(false, SeqCst);
    readers.into_iter().for_each(|reader| _ = check(reader, &job.expected([0], 0..1)));
    proxy.state.forgotten.store(proxy.state.connections.load(SeqCst), SeqCst);
    job.check_all(&driver);
}

#[test]
fn a_reply_that_takes_longer_than_the_timeout_is_not_silence() {
    let (worker, proxy) = Proxy::node(&[]);
    let driver = Node::new(&[SECOND, ("spark.shuffle.io.maxRetries", "0")]);
    let job = Job::of(&driver, 1, dependency(1), 600, 4096);
    job.run_all(&[&worker]);
    proxy.state.trickling.store(true, SeqCst);
    job.check_all(&driver);
}
