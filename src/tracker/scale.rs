//! The tracker's memory, and the time to plan a read. `make soak-tracker` runs it with 100,000 maps.

use std::time::{Duration, Instant};

use super::*;
use crate::memory::counting::peak;
use crate::model::{Dependency, Layout};

const PARTITIONS: u32 = 10_000;

#[test]
fn the_tracker_holds_a_block_in_about_one_byte() {
    let maps: u32 = std::env::var("CUTDECK_TEST_MAPS").map_or(1000, |maps| maps.parse().unwrap());
    let key = ShuffleKey { id: 0, identity: [1; 16] };
    let handle = Handle {
        key,
        driver: [2; 8],
        maps,
        writer: WriterKind::Serialized,
        encrypted: false,
        dependency: Dependency::new(PARTITIONS, Layout::Rows { fields: 1 }).into(),
        lease: Duration::from_secs(3600),
        mergers: Vec::new(),
        terms: None,
    };
    let mut status = MapStatus {
        shuffle: key,
        map_index: 0,
        map_id: 0,
        location: "/mnt/shuffle".to_owned(),
        bytes: 20 * u64::from(PARTITIONS),
        digest: 0,
        sizes: vec![BlockSize::new(20); PARTITIONS as usize],
    };
    let tracker = Tracker::default();
    let held = peak(|| {
        tracker.register(&handle).unwrap();
        for map in 0..maps {
            (status.map_index, status.map_id) = (map, map.into());
            let received = MapStatus::from_bytes(&status.to_bytes()).unwrap();
            let outcome = tracker.with(key, |outputs| outputs.commit(received, true));
            assert_eq!(outcome.unwrap(), CommitOutcome::Won);
        }
    });
    let per_block = held as f64 / f64::from(maps) / f64::from(PARTITIONS);
    println!("{maps} maps by {PARTITIONS} partitions: {per_block:.4} bytes a block");
    assert!(per_block < 1.05);

    for range in [maps / 100, maps / 10, maps] {
        let start = Instant::now();
        let plan = |id: u32| {
            let list = tracker.with(key, |outputs| outputs.plan(0..range, id * 97..id * 97 + 1));
            list.unwrap().to_bytes().len()
        };
        let bytes = (0..100).map(plan).max().unwrap();
        println!("a plan of {range} blocks takes {:?} and {bytes} bytes", start.elapsed() / 100);
        assert!(bytes < 200 + 20 * range as usize);
    }
}
