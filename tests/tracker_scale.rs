//! The tracker's memory, counted by the allocator. `make soak-tracker` runs it with 100,000 maps.

use std::alloc::{GlobalAlloc, Layout as Allocation, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use cutdeck::*;

const PARTITIONS: u32 = 10_000;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code)]
// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Allocation) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Allocation) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The status of map 0 of shuffle 0, as if it came from `map`.
fn renumbered(status: &[u8], map: u32) -> MapStatus {
    // The envelope, the shuffle's id and its identity come before the map's index and id.
    let (head, rest) = status[..status.len() - 4].split_at(4 + 1 + 16);
    let mut bytes = postcard::to_extend(&(map, u64::from(map)), head.to_vec()).unwrap();
    bytes.extend(&rest[2..]);
    bytes.extend(crc_fast::crc32_iscsi(&bytes).to_le_bytes());
    MapStatus::from_bytes(&bytes).unwrap()
}

#[test]
fn the_tracker_holds_a_block_in_about_one_byte() {
    let maps: u32 = std::env::var("CUTDECK_TEST_MAPS").map_or(1000, |maps| maps.parse().unwrap());
    let dir = tempfile::tempdir().unwrap();
    let manager =
        Manager::new(Options::new().set("spark.local.dir", dir.path().to_str().unwrap()).unwrap())
            .unwrap();
    let before = LIVE_BYTES.load(Relaxed);
    let layout = Layout::Bytes { key: Width::Fixed(0), value: Width::Fixed(4) };
    let handle = manager.register_shuffle(0, maps, Dependency::new(PARTITIONS, layout)).unwrap();

    let ids: Vec<u32> = (0..PARTITIONS).collect();
    let values = Column::Fixed { data: bytemuck::cast_slice(&ids), width: 4 };
    let mut writer = manager.get_writer(&handle, 0, 0, &TaskOptions::default()).unwrap();
    writer.write(Batch { count: ids.len(), keys: Column::ABSENT, values }, Some(&ids)).unwrap();
    let status = writer.commit().unwrap().to_bytes();
    drop((writer, ids));
    for map in 0..maps {
        assert_eq!(
            manager.commit_map_status(renumbered(&status, map)).unwrap(),
            CommitOutcome::Won
        );
    }
    let per_block =
        (LIVE_BYTES.load(Relaxed) - before) as f64 / f64::from(maps) / f64::from(PARTITIONS);
    println!("{maps} maps by {PARTITIONS} partitions: {per_block:.4} bytes a block");
    assert!(per_block < 1.05);

    for range in [maps / 100, maps / 10, maps] {
        let start = Instant::now();
        let plan = |id: u32| {
            manager.plan_read(&handle, 0..range, id * 97..id * 97 + 1).unwrap().to_bytes().len()
        };
        let bytes = (0..100).map(plan).max().unwrap();
        println!("a plan of {range} blocks takes {:?} and {bytes} bytes", start.elapsed() / 100);
        assert!(bytes < 200 + 20 * range as usize);
    }
}
