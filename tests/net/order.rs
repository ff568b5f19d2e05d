//! Map order: the same records in the same order, whoever reads them and wherever they are.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};

use cutdeck::Figure::*;
use cutdeck::*;

use crate::proxy::Proxy;
use crate::support::*;

/// Keys start with a record's place in its map, so every map has a record that ties with it.
pub fn tied(
    partitions: u32,
    ordering: Option<KeyOrdering>,
    group: Option<Aggregator>,
) -> Dependency {
    let mut dependency = dependency(partitions);
    (dependency.ordering, dependency.aggregator) = (ordering, group);
    if ordering.is_some() || group.is_some() {
        dependency.key = vec![KeyField::new(3, KeyType::Int8)];
    }
    dependency
}

/// Runs the last map first, so that pushes and commits are against map order.
pub fn run_backwards(job: &Job, nodes: &[&Node]) {
    for (map, node) in (0..job.handle.maps()).rev().zip(nodes.iter().cycle()) {
        job.run(node, map, map.into());
    }
}

#[track_caller]
pub fn check_order(job: &Job, on: &Manager, partitions: Range<u32>) -> Figures {
    let (dependency, mut options) = (job.handle.dependency(), TaskOptions::default());
    let blocks = (0..job.handle.maps()).flat_map(|map| partitions.clone().map(move |id| (map, id)));
    // Within a block, keys rise in the order of writing.
    let mut due: Records =
        blocks.flat_map(|(map, id)| job.expected([map.into()], id..id + 1)).collect();
    if dependency.key.is_empty() {
        options.map_order = true;
    } else {
        due.sort_by_key(|(key, _)| key[3] as i8);
    }
    let list = job.driver.plan_read(&job.handle, 0..ALL_MAPS, partitions).unwrap();
    let mut reader = on.open_block_reader(&job.handle, list, &options).unwrap();
    assert!(drain(&mut reader).unwrap() == due, "the order is wrong");
    assert_eq!(on.memory_reserved(), 0);
    reader.figures()
}

#[test]
fn every_worker_reads_the_same_order_with_and_without_merged_blocks() {
    let tight = [("spark.reducer.maxSizeInFlight", "16k"), ("spark.reducer.maxReqsInFlight", "2")];
    let one_each = ("spark.reducer.maxBlocksInFlightPerAddress", "1");
    let (driver, on_disk) = (Node::new(&tight), Node::new(&[]));
    let (first, second) = (Node::new(&[LISTEN]), Node::new(&[LISTEN, one_each]));
    let sparing = Node::new(&[LISTEN, ("spark.shuffle.push.maxBlockSizeToPush", "1k")]);
    driver.set_mergers(&format!("{},{}", first.url(), second.url())).unwrap();
    let sorted = tied(3, Some(KeyOrdering::Fields), None);
    for dependency in [tied(3, None, None), sorted] {
        let job = Job::of(&driver, 9, dependency, 300, 200);
        run_backwards(&job, &[&first, &second, &on_disk, &sparing]);
        for merged in [0, 1] {
            for node in [&driver, &first, &second, &sparing] {
                assert_eq!(check_order(&job, node, 0..3)[MergedBlocksRead], 3 * merged);
                assert_eq!(check_order(&job, node, 1..2)[MergedBlocksRead], merged);
            }
            driver.finalize_merge(&job.handle).unwrap();
        }
        driver.unregister_shuffle(&job.handle).unwrap();
    }
}

#[test]
fn small_blocks_share_requests_though_their_servers_alternate() {
    let (driver, workers) = (Node::new(&[]), [(); 3].map(|()| Node::new(&[LISTEN])));
    let job = Job::new(&driver, 60, 1, 10);
    run_backwards(&job, &workers.each_ref());
    assert_eq!(check_order(&job, &driver, 0..1)[RemoteRequests], 3);
}

#[test]
fn merged_blocks_serve_map_order_alone_or_give_way_to_a_full_disk() {
    let (merger, worker) = (Node::new(&[LISTEN]), Node::new(&[LISTEN]));
    let driver = Node::new(&[("spark.cutdeck.push.mergers", merger.url()), NO_WAIT]);
    let job = Job::of(&driver, 12, dependency(2), 500, 200);
    run_backwards(&job, &[&worker]);
    driver.finalize_merge(&job.handle).unwrap();
    let cramped = Node::new(&[("spark.cutdeck.disk.limitPerShuffle", "400k")]);
    assert_eq!(check_order(&job, &cramped, 0..2)[MergedFallbacks], 1);
    drop(worker);
    assert_eq!(check_order(&job, &driver, 0..2)[MergedFallbacks], 0);
}

struct Signal(mpsc::Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// With these settings, a reader that missed the report would wait for a day.
#[test]
fn the_drivers_readers_do_not_wait_for_what_was_reported_lost() {
    let driver = Node::new(&[("spark.network.timeout", "24h")]);
    for by_location in [true, false] {
        let (worker, proxy) = Proxy::node(&[]);
        let job = Job::new(&driver, 1, 1, 10);
        job.run(&worker, 0, 5);
        proxy.state.stalled.store(true, SeqCst);
        let late = driver.plan_read(&job.handle, 0..1, 0..1).unwrap();
        let (blocking, mut polled) = (job.open_all(&driver), job.open_all(&driver));
        let (wake, woken) = mpsc::channel();
        polled.set_waker(Waker::from(Arc::new(Signal(wake))));
        assert_eq!(pull(&mut polled, &mut Vec::new()).unwrap(), Next::WouldBlock);
        let waiting = std::thread::spawn(|| failure(blocking, "reported lost"));
        let loss = if by_location { Loss::Location(worker.url()) } else { Loss::Attempt(5) };
        assert_eq!(driver.report_lost(&job.handle, loss).unwrap(), 1);
        woken.recv_timeout(TIMEOUT).unwrap();
        eventually(|| waiting.is_finished());
        let late = driver.open_block_reader(&job.handle, late, &TaskOptions::default()).unwrap();
        let others = [polled, late].map(|reader| failure(reader, "reported lost").map_id);
        assert_eq!((waiting.join().unwrap().map_id, others), (5, [5, 5]));
        proxy.state.stalled.store(false, SeqCst);
        driver.unregister_shuffle(&job.handle).unwrap();
    }
}

#[test]
fn the_drivers_readers_do_not_wait_for_a_lost_merger() {
    let ((merger, proxy), worker) = (Proxy::node(&[]), Node::new(&[LISTEN]));
    let long_timeout = ("spark.network.timeout", "24h");
    let driver = Node::new(&[("spark.cutdeck.push.mergers", merger.url()), long_timeout]);
    let job = Job::new(&driver, 2, 1, 10);
    job.run_all(&[&worker]);
    assert_eq!(driver.finalize_merge(&job.handle).unwrap(), 1);
    proxy.state.stalled.store(true, SeqCst);
    let reader = job.open_all(&driver);
    driver.report_lost(&job.handle, Loss::Location(merger.url())).unwrap();
    assert_eq!(check(reader, &job.expected(0..2, 0..1))[MergedFallbacks], 1);
}
