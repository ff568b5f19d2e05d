//! Push-merge: whatever becomes of the pushes, each record is read exactly once.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::Ordering::SeqCst;

use cutdeck::Figure::*;
use cutdeck::*;

use crate::proxy::Proxy;
use crate::support::*;

/// A driver that pushes to a merger, and a worker.
fn cluster(merger: Settings) -> [Node; 3] {
    let merger = Node::new(&[merger, &[LISTEN]].concat());
    let small = ("spark.reducer.maxSizeInFlight", "16k");
    let driver = Node::new(&[("spark.cutdeck.push.mergers", merger.url()), small, NO_WAIT]);
    [driver, merger, Node::new(&[LISTEN])]
}

/// The entries of a merged block, with their map ids.
fn entries(mut block: &[u8]) -> Vec<(u64, Vec<u8>)> {
    let mut entries = Vec::new();
    while !block.is_empty() {
        let len = 24 + u32::from_be_bytes(block[20..24].try_into().unwrap()) as usize;
        let entry = block.split_off(..len).unwrap();
        entries.push((u64::from_be_bytes(entry[4..12].try_into().unwrap()), entry.to_vec()));
    }
    entries
}

fn merged_block(merger: &Node) -> Vec<u8> {
    std::fs::read(&merger.files(".merged/")[0]).unwrap()
}

fn map_ids(merger: &Node) -> Vec<u64> {
    entries(&merged_block(merger)).into_iter().map(|(id, _)| id).collect()
}

#[test]
fn merged_blocks_alone_give_every_record() {
    let [driver, first, worker] = cluster(&[]);
    let second = Node::new(&[LISTEN]);
    driver.set_mergers(&format!("{}, {}/,{}", first.url(), second.url(), first.url())).unwrap();
    let job = Job::new(&driver, 6, 5, 2000);
    job.run_all(&[&worker]);
    assert_eq!(driver.finalize_merge(&job.handle).unwrap(), 5);
    assert_eq!([first.files(".merged/").len(), second.files(".merged/").len()], [3, 2]);
    drop(worker);
    let figures = job.check_all(&driver);
    assert_eq!(
        [MergedBlocksRead, RemoteBlocksRead, MergedFallbacks].map(|id| figures[id]),
        [5, 30, 0]
    );
    job.check(&first, 0..6, 2..4);
    assert_eq!(driver.memory_reserved(), 0);
}

#[test]
fn a_merger_takes_more_than_it_can_hold_in_memory() {
    let ([_, merger, worker], driver) = (cluster(&[]), Node::new(&[]));
    driver.set_mergers(merger.url()).unwrap();
    // First each partition's entries grow large, and then only their sum does.
    for (maps, partitions, records) in [(1, 4, 1000), (8, 400, 3000)] {
        let job = Job::of(&driver, maps, dependency(partitions), records, 2000);
        job.run_all(&[&worker]);
        assert!(!merger.files(".merged/").is_empty());
        driver.finalize_merge(&job.handle).unwrap();
        job.check_all(&driver);
        driver.unregister_shuffle(&job.handle).unwrap();
    }
    assert_eq!(worker.server_metric("blockTransferRate"), 0);
}

#[test]
fn a_partial_map_range_gets_no_merged_block() {
    let [driver, _merger, worker] = cluster(&[]);
    let job = Job::new(&driver, 4, 1, 10);
    job.run_all(&[&worker]);
    driver.finalize_merge(&job.handle).unwrap();
    for (maps, records, merged) in [(0..1, 10, 0), (1..3, 20, 0), (3..4, 10, 0), (0..4, 40, 1)] {
        let figures = job.check(&driver, maps, 0..1);
        assert_eq!((figures[RecordsRead], figures[MergedBlocksRead]), (records, merged));
    }
}

#[test]
fn broken_and_duplicate_pushes_leave_each_map_once() {
    let [driver, merger, worker] = cluster(&[]);
    let job = Job::new(&driver, 5, 1, 300);
    job.run_all(&[&worker]);
    driver.finalize_merge(&job.handle).unwrap();
    let pushed = entries(&merged_block(&merger));
    // A merger that has seen none of them takes the first one's place.
    let (address, path) = (merger.address().to_owned(), "/push?lease=60000");
    drop(merger);
    let merger =
        Node::new(&[("spark.cutdeck.server.address", &address), ("spark.port.maxRetries", "0")]);

    let (three, four) = (&pushed[3].1, &pushed[4].1);
    let mut broken = TcpStream::connect(&address).unwrap();
    broken.write_all(&[&job.head(path, three.len()), &three[..three.len() / 2]].concat()).unwrap();
    std::thread::scope(|scope| {
        for entry in [three, four, three] {
            scope.spawn(|| assert_eq!(job.post(&address, path, entry).0, 200));
        }
        drop(broken);
    });
    let mut damaged = pushed[2].1.clone();
    damaged[50] ^= 1;
    assert_eq!(job.post(&address, path, &damaged).0, 400);
    assert_eq!(job.post(&address, path, &pushed[1].1[..100]).0, 400);

    driver.finalize_merge(&job.handle).unwrap();
    let mut held = entries(&merged_block(&merger));
    held.sort();
    assert!(held == pushed[3..]);
    assert_eq!(job.check_all(&driver)[MergedBlocksRead], 1);
}

#[test]
fn a_late_push_changes_nothing() {
    let [driver, merger, worker] = cluster(&[]);
    let job = Job::new(&driver, 3, 1, 100);
    job.run(&worker, 0, 0);
    job.run(&worker, 1, 1);
    assert_eq!(job.post(merger.address(), "/merged", &piece(0, 0..1, 0, 9)).0, 404);
    assert_eq!(driver.finalize_merge(&job.handle).unwrap(), 1);
    let before = merged_block(&merger);
    job.run(&worker, 2, 2);
    assert_eq!(merger.server_metric("lateBlockPushes"), 1);
    let (status, why) = job.post(merger.address(), "/push?lease=60000", &before);
    assert!(status == 409 && why.starts_with(b"too late"));
    assert_eq!(driver.finalize_merge(&job.handle).unwrap(), 1);
    assert!(merged_block(&merger) == before);
    job.check_all(&driver);
    assert_eq!(worker.server_metric("blockTransferRate"), 1);
}

#[test]
fn finalizing_succeeds_with_no_pushes_no_mergers_or_a_barrier() {
    let [driver, merger, worker] = cluster(&[]);
    let mut barrier = dependency(2);
    barrier.barrier = true;
    for (dependency, finalize_first) in [(dependency(2), true), (barrier, false)] {
        let job = Job::of(&driver, 2, dependency, 100, 40);
        if finalize_first {
            assert_eq!(driver.finalize_merge(&job.handle).unwrap(), 0);
        }
        job.run_all(&[&worker]);
        assert_eq!(driver.finalize_merge(&job.handle).unwrap(), 0);
        assert!(merger.files(".merged/").is_empty());
        job.check_all(&driver);
        driver.unregister_shuffle(&job.handle).unwrap();
        assert_eq!(driver.finalize_merge(&job.handle).unwrap_err().kind(), ErrorKind::NotFound);
    }
}

#[test]
fn attempts_that_lost_are_skipped() {
    let [driver, merger, worker] = cluster(&[]);
    let (job, elsewhere) = (Job::new(&driver, 3, 1, 500), Node::new(&[LISTEN]));
    job.writer(&worker, 0, 10, 10).commit().unwrap();
    job.run(&worker, 0, 0);
    // The same map id, with other records, on another machine.
    job.writer(&elsewhere, 1, 1, 11).commit().unwrap();
    job.run(&worker, 1, 1);
    job.run(&worker, 2, 12);
    driver.finalize_merge(&job.handle).unwrap();
    driver.report_lost(&job.handle, Loss::Attempt(12)).unwrap();
    job.run(&worker, 2, 2);
    assert_eq!(map_ids(&merger), [10, 0, 1, 1, 12]);
    assert_eq!(job.check_all(&driver)[MergedBlocksRead], 1);
}

#[test]
fn any_damage_to_a_merged_block_falls_back_to_what_is_still_owed() {
    let [driver, merger, worker] = cluster(&[]);
    let job = Job::new(&driver, 3, 3, 9);
    job.run_all(&[&worker]);
    driver.finalize_merge(&job.handle).unwrap();
    let file = &merger.files(".merged/")[1];
    let whole = std::fs::read(file).unwrap();
    let flipped = (0..whole.len()).map(|at| {
        let mut bytes = whole.clone();
        bytes[at] ^= 1;
        bytes
    });
    let cut = (0..whole.len()).step_by(3).map(|len| whole[..len].to_vec());
    let first = entries(&whole).remove(0).1;
    let doubled = [&first[..], &whole].concat()[..whole.len()].to_vec();
    for bytes in flipped.chain(cut).chain([doubled, whole.repeat(2)]) {
        std::fs::write(file, bytes).unwrap();
        job.check_all(&driver);
    }
    std::fs::write(file, []).unwrap();
    assert_eq!(job.check_all(&driver)[MergedFallbacks], 1);
    std::fs::remove_file(file).unwrap();
    job.check_all(&driver);
    assert!(driver.figures()[MergedCorruptions] > 0);
}

#[test]
fn a_merger_that_dies_in_mid_read_costs_no_record() {
    let [driver, merger, worker] = cluster(&[]);
    let job = Job::new(&driver, 20, 4, 2000);
    job.run_all(&[&worker, &driver]);
    driver.finalize_merge(&job.handle).unwrap();
    let (mut reader, mut records) = (job.open_all(&driver), Vec::new());
    while records.len() < 15_000 {
        pull(&mut reader, &mut records).unwrap();
    }
    let url = merger.url().to_owned();
    drop(merger);
    records.extend(drain(&mut reader).unwrap());
    assert!(sorted(records) == job.expected(0..20, 0..4));
    assert_eq!((reader.figures()[MergedBlocksRead], reader.figures()[MergedFallbacks]), (1, 3));
    driver.report_lost(&job.handle, Loss::Location(&url)).unwrap();
    assert_eq!(job.check_all(&driver)[MergedFallbacks], 0);
}

#[test]
fn a_stalled_merger_fails_no_map_and_delays_only_one() {
    let (merger, proxy) = Proxy::node(&[]);
    proxy.state.stalled.store(true, SeqCst);
    let brief = ("spark.shuffle.push.results.timeout", "1s");
    let driver = Node::new(&[("spark.cutdeck.push.mergers", merger.url()), brief]);
    let job = Job::new(&driver, 10, 2, 100);
    job.run_all(&[&driver]);
    assert_eq!(driver.finalize_merge(&job.handle).unwrap(), 0);
    job.check_all(&driver);
    let heard = String::from_utf8_lossy(&proxy.state.heard.lock().unwrap()).into_owned();
    assert!(heard.matches("/push?").count() <= 1);
}

#[test]
fn large_blocks_and_pushes_past_the_limit_are_read_from_their_maps() {
    let [driver, merger, worker] = cluster(&[("spark.cutdeck.server.maxMergedBytes", "15k")]);
    let sparing = Node::new(&[LISTEN, ("spark.shuffle.push.maxBlockSizeToPush", "1k")]);
    for _ in 0..2 {
        let job = Job::new(&driver, 8, 1, 140);
        job.run_all(&[&sparing, &worker]);
        driver.finalize_merge(&job.handle).unwrap();
        assert_eq!(map_ids(&merger), [1, 3]);
        job.check_all(&driver);
        // The room comes free again.
        driver.unregister_shuffle(&job.handle).unwrap();
    }
}

#[test]
fn a_restarted_merger_serves_what_it_had() {
    let [driver, merger, worker] = cluster(&[]);
    let job = Job::new(&driver, 3, 2, 100);
    job.run(&worker, 0, 0);
    driver.finalize_merge(&job.handle).unwrap();
    let address = merger.address().to_owned();
    let Node { manager, dir } = merger;
    drop(manager);
    let merger = Node::try_in(dir, &[("spark.cutdeck.server.address", &address)]).unwrap();
    job.run(&worker, 1, 1);
    job.run(&worker, 2, 2);
    assert_eq!(driver.finalize_merge(&job.handle).unwrap(), 2);
    assert_eq!((job.check_all(&driver)[MergedBlocksRead], map_ids(&merger)), (2, vec![0]));
}
