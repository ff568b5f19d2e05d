//! Faults for tests. Without the `fault-injection` feature, every check compiles to nothing.
#![cfg_attr(not(feature = "fault-injection"), allow(dead_code))]

/// A kind of place where a fault can strike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    /// A C function panics.
    Export,
    /// A background thread panics.
    Worker,
    /// A disk operation meets the chosen fault. Meanwhile every write is short, so that faults tear it.
    Disk,
    /// The budget or the system refuses memory.
    Memory,
}

/// A system for tests to simulate. It applies to the managers that are made while it is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    /// This system as it is.
    Actual,
    /// Linux before 6.10, which lets only root link a file by its descriptor.
    OldKernel,
    /// Local directories on NFS, SMB or FUSE.
    NetworkDisk,
}

#[cfg(feature = "fault-injection")]
mod armed {
    use std::io;
    use std::sync::Mutex;
    use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

    use super::{Platform, Point};

    /// What happens to the disk operation that is struck.
    #[derive(Clone, Copy, Debug)]
    pub enum DiskFault {
        /// It fails with this error number.
        Fails(i32),
        /// It takes effect and fails all the same, as when an NFS reply is lost.
        FailsAfterwards,
        /// It fails with `ENOSPC`, and so does every later one that needs room.
        Full,
        /// It waits for this function.
        Waits(fn()),
    }

    static COUNTDOWNS: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];
    static DISK_FAULT: Mutex<DiskFault> = Mutex::new(DiskFault::Fails(libc::ENOSPC));
    static IS_FULL: AtomicBool = AtomicBool::new(false);
    static PLATFORM: Mutex<Platform> = Mutex::new(Platform::Actual);

    /// Makes the `nth` pass through `point` fail, in any thread; 0 disarms it.
    /// Returns what was left of the last countdown, which is 0 if it struck.
    pub fn arm(point: Point, nth: u64) -> u64 {
        let left = COUNTDOWNS[point as usize].swap(nth, SeqCst);
        IS_FULL.store(false, SeqCst);
        left
    }

    /// Chooses what happens at [`Point::Disk`].
    pub fn choose(fault: DiskFault) {
        *DISK_FAULT.lock().unwrap() = fault;
    }

    /// Chooses the platform.
    pub fn pretend(platform: Platform) {
        *PLATFORM.lock().unwrap() = platform;
    }

    pub(crate) fn platform() -> Platform {
        *PLATFORM.lock().unwrap()
    }

    pub(crate) fn is_armed(point: Point) -> bool {
        COUNTDOWNS[point as usize].load(SeqCst) > 0
    }

    pub(crate) fn fires(point: Point) -> bool {
        COUNTDOWNS[point as usize].fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) == Ok(1)
    }

    pub(crate) fn disk<T>(action: &str, run: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let fail = |number| Err(io::Error::from_raw_os_error(number));
        if IS_FULL.load(SeqCst) && ["create", "write", "sync", "publish"].contains(&action) {
            return fail(libc::ENOSPC);
        }
        match fires(Point::Disk).then(|| *DISK_FAULT.lock().unwrap()) {
            None => run(),
            Some(DiskFault::Fails(number)) => fail(number),
            Some(DiskFault::FailsAfterwards) => run().and(fail(libc::EIO)),
            Some(DiskFault::Full) => {
                IS_FULL.store(true, SeqCst);
                fail(libc::ENOSPC)
            }
            Some(DiskFault::Waits(wait)) => {
                wait();
                run()
            }
        }
    }
}

#[cfg(not(feature = "fault-injection"))]
mod armed {
    use super::{Platform, Point};

    pub(crate) fn platform() -> Platform {
        Platform::Actual
    }

    pub(crate) fn is_armed(_: Point) -> bool {
        false
    }

    #[inline(always)]
    pub(crate) fn fires(_: Point) -> bool {
        false
    }

    pub(crate) fn disk<T>(_: &str, run: impl FnOnce() -> T) -> T {
        run()
    }
}

#[cfg(feature = "fault-injection")]
pub use armed::{DiskFault, arm, choose, pretend};
pub(crate) use armed::{disk, fires, is_armed, platform};

#[inline(always)]
pub(crate) fn maybe_panic(point: Point) {
    assert!(!fires(point), "injected fault");
}
