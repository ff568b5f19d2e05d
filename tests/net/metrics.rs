//! The `executor` source's remote and merged counters, against the files that were read.

use cutdeck::metrics::Reading;
use cutdeck::*;

use crate::support::*;

fn follower(node: &Node) -> MetricsSystem {
    let system = MetricsSystem::new("executor", &Options::new()).unwrap();
    node.report_to(&system).unwrap();
    system
}

#[track_caller]
fn assert_counters(system: &MetricsSystem, expected: &[(&str, u64)]) {
    let snapshot = system.snapshot();
    for &(name, count) in expected {
        let found = snapshot.get(&format!("executor.shuffle{name}"));
        assert_eq!(found, Some(&Reading::Counter(count as i64)), "{name}");
    }
}

fn size(node: &Node, part: &str) -> u64 {
    node.files(part).iter().map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn original_blocks_count_as_local_or_remote() {
    let (driver, worker) = (Node::new(&[]), Node::new(&[LISTEN]));
    let (system, job) = (follower(&driver), Job::new(&driver, 3, 1, 500));
    job.run_all(&[&worker, &driver]);
    let figures = job.check_all(&driver);
    let (local, remote) = (size(&driver, ".data"), size(&worker, ".data"));
    assert!(figures[Figure::RemoteRequestNanos] > 0 && figures[Figure::MergedRequestNanos] == 0);
    assert_counters(
        &system,
        &[
            ("LocalBlocksFetched", 1),
            ("RemoteBlocksFetched", 2),
            ("LocalBytesRead", local),
            ("RemoteBytesRead", remote),
            ("TotalBytesRead", local + remote),
            ("RecordsRead", 1500),
            ("RemoteReqsDuration", figures[Figure::RemoteRequestNanos] / 1_000_000),
            ("FetchWaitTime", figures[Figure::FetchWaitNanos] / 1_000_000),
            ("MergedRemoteChunksFetched", 0),
        ],
    );
}

#[test]
fn merged_blocks_count_with_their_chunks_time_and_damage() {
    let (merger, worker) = (Node::new(&[LISTEN]), Node::new(&[LISTEN]));
    let driver = Node::new(&[("spark.cutdeck.push.mergers", merger.url()), NO_WAIT]);
    let (system, job) = (follower(&driver), Job::new(&driver, 3, 2, 100));
    job.run_all(&[&worker]);
    driver.finalize_merge(&job.handle).unwrap();
    let nanos = job.check_all(&driver)[Figure::RemoteRequestNanos];
    assert!(nanos > 0 && driver.figures()[Figure::MergedRequestNanos] == nanos);
    assert_counters(
        &system,
        &[
            ("MergedRemoteBlocksFetched", 2),
            ("MergedRemoteChunksFetched", 2),
            ("MergedRemoteBytesRead", size(&merger, ".merged/")),
            ("MergedRemoteReqsDuration", nanos / 1_000_000),
            ("RemoteBytesRead", size(&worker, ".data")),
            ("MergedFetchFallbackCount", 0),
        ],
    );

    let file = &merger.files(".merged/")[0];
    let whole = std::fs::read(file).unwrap();
    let mut flipped = whole.clone();
    flipped[50] ^= 1;
    for (damaged, count) in [&flipped[..], &whole[..whole.len() - 1]].into_iter().zip(1..) {
        std::fs::write(file, damaged).unwrap();
        job.check_all(&driver);
        assert_counters(
            &system,
            &[("CorruptMergedBlockChunks", count), ("MergedFetchFallbackCount", count)],
        );
    }
}

#[test]
fn a_manager_that_is_refused_adds_no_source() {
    let system = follower(&Node::new(&[]));
    assert_eq!(
        Node::new(&[LISTEN]).report_to(&system).unwrap_err().kind(),
        ErrorKind::InvalidState
    );
    assert!(!system.remove_source("blockServer"));
}
