//! Faults for tests. Without the `fault-injection` feature, every check compiles to nothing.

/// A kind of place where a fault can strike.
#[derive(Clone, Copy, Debug)]
pub enum Point {
    /// A C function panics.
    Export = 0,
    /// A background thread panics.
    Worker = 1,
    /// A disk operation fails with `ENOSPC`.
    Disk = 2,
}

#[cfg(feature = "fault-injection")]
mod armed {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use super::Point;

    static COUNTDOWNS: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];

    /// Makes the `nth` pass through `point` fail, in any thread; 0 disarms it.
    /// Returns what was left of the last countdown, which is 0 if it struck.
    pub fn arm(point: Point, nth: u64) -> u64 {
        COUNTDOWNS[point as usize].swap(nth, SeqCst)
    }

    pub(crate) fn strikes(point: Point) -> bool {
        COUNTDOWNS[point as usize].fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) == Ok(1)
    }
}

#[cfg(feature = "fault-injection")]
pub use armed::arm;
#[cfg(feature = "fault-injection")]
pub(crate) use armed::strikes;

#[cfg(not(feature = "fault-injection"))]
#[inline(always)]
pub(crate) fn strikes(_: Point) -> bool {
    false
}

#[inline(always)]
pub(crate) fn maybe_panic(point: Point) {
    assert!(!strikes(point), "injected fault");
}
