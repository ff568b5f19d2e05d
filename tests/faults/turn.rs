//! One test at a time, each of which must leave the process's heap and descriptors as it found them.
#![allow(unsafe_code)]

use std::sync::{Mutex, PoisonError};

use cutdeck::faults::{DiskFault, Platform, Point, arm, choose, pretend};

/// For what the allocator and the libraries keep once they have started.
const HEAP_SLACK: usize = 512 << 10;

/// Nameless files where the file system has them, and named ones.
pub const PLATFORMS: [Platform; 2] = [Platform::Actual, Platform::NetworkDisk];

pub const DISK_FAULTS: [DiskFault; 4] = [
    DiskFault::Fails(libc::EIO),
    DiskFault::Fails(libc::EINTR),
    DiskFault::FailsAfterwards,
    DiskFault::Full,
];

fn heap_in_use() -> usize {
    // SAFETY: it only reads the allocator's counts.
    let heap = unsafe { libc::mallinfo2() };
    heap.uordblks + heap.hblkhd
}

pub fn alone(test: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    [Point::Disk, Point::Memory].into_iter().for_each(|point| _ = arm(point, 0));
    pretend(Platform::Actual);
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    let before = (descriptors(), heap_in_use());
    test();
    assert_eq!(descriptors(), before.0);
    let leaked = heap_in_use().saturating_sub(before.1);
    assert!(leaked < HEAP_SLACK, "{leaked} bytes leaked");
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Disk(DiskFault),
    Memory,
}

impl Fault {
    /// Runs `work` with its `nth` step struck. Also says whether it had that many.
    pub fn strike<T>(self, nth: u64, work: impl FnOnce() -> T) -> (T, bool) {
        let point = match self {
            Self::Disk(fault) => {
                choose(fault);
                Point::Disk
            }
            Self::Memory => Point::Memory,
        };
        arm(point, nth);
        (work(), arm(point, 0) == 0)
    }

    /// Whether the library must hide it from its caller.
    pub fn is_harmless(self) -> bool {
        matches!(self, Self::Disk(DiskFault::Fails(libc::EINTR)))
    }
}

pub fn each_fault() -> impl Iterator<Item = Fault> {
    DISK_FAULTS.into_iter().map(Fault::Disk).chain([Fault::Memory])
}
