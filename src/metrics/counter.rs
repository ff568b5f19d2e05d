//! A counter that many threads can change without slowing each other.
//!
//! A counter is a sum of cells, as in Java's `LongAdder`. A thread takes a *stripe*, which is an index that no
//! other live thread has, and in every counter it alone writes the cell, or *share*, at that index. So it needs
//! no locked instruction. When the thread ends, its stripe passes to a later thread, and the shares keep their
//! values.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, OnceLock};

const STRIPES: usize = 256;
/// Shares are allocated a row at a time, when a thread in that row first counts.
const STRIPES_PER_ROW: usize = 8;
const NO_STRIPE: usize = usize::MAX;

static TAKEN: [AtomicBool; STRIPES] = [const { AtomicBool::new(false) }; STRIPES];

thread_local! {
    // Apart from `GUARD`, since a value with no destructor is quicker to reach.
    static STRIPE: Cell<usize> = const { Cell::new(NO_STRIPE) };
    static GUARD: StripeGuard = StripeGuard::take();
}

/// Holds the thread's stripe, if one was free.
struct StripeGuard;

impl StripeGuard {
    fn take() -> Self {
        STRIPE.set(TAKEN.iter().position(|taken| !taken.swap(true, Acquire)).unwrap_or(NO_STRIPE));
        Self
    }
}

impl Drop for StripeGuard {
    fn drop(&mut self) {
        if let Some(taken) = TAKEN.get(STRIPE.replace(NO_STRIPE)) {
            taken.store(false, Release);
        }
    }
}

/// One stripe's part of a count, on a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Share(AtomicI64);

#[derive(Default)]
struct Shares {
    rows: [OnceLock<Box<[Share; STRIPES_PER_ROW]>>; STRIPES / STRIPES_PER_ROW],
    /// Takes a thread's first addition, and all of those from a thread with no stripe.
    common: AtomicI64,
}

/// A signed count that goes up or down. Clones share the count.
#[derive(Clone, Default)]
pub struct Counter(Arc<Shares>);

impl Counter {
    /// Adds `amount`, which may be negative. The count wraps on overflow.
    #[inline]
    pub fn add(&self, amount: i64) {
        if !self.add_to_own_share(amount) {
            self.add_to_common(amount);
        }
    }

    /// The sum of everything added.
    pub fn count(&self) -> i64 {
        let shares = self.0.rows.iter().filter_map(OnceLock::get).flat_map(|row| row.iter());
        let parts = shares.map(|Share(share)| share.load(Relaxed));
        parts.fold(self.0.common.load(Relaxed), i64::wrapping_add)
    }

    /// Adds `amount` if the thread has a share. It cannot panic, block or allocate.
    #[inline]
    pub(crate) fn add_to_own_share(&self, amount: i64) -> bool {
        let stripe = STRIPE.get();
        let Some(row) = self.0.rows.get(stripe / STRIPES_PER_ROW).and_then(OnceLock::get) else {
            return false;
        };
        let Share(share) = &row[stripe % STRIPES_PER_ROW];
        share.store(share.load(Relaxed).wrapping_add(amount), Relaxed);
        true
    }

    /// Adds `amount` the slow way, and tries to get the thread a share for the next time.
    #[cold]
    fn add_to_common(&self, amount: i64) {
        self.0.common.fetch_add(amount, Relaxed);
        // This fails in a host's destructor that runs after the thread has given its stripe back.
        let _ = GUARD.try_with(|_| ());
        if let Some(row) = self.0.rows.get(STRIPE.get() / STRIPES_PER_ROW) {
            row.get_or_init(Box::default);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_come_and_go_lose_no_increment() {
        let counter = Counter::default();
        for _ in 0..20 {
            std::thread::scope(|scope| {
                for _ in 0..8 {
                    scope.spawn(|| (0..10_000).for_each(|_| counter.add(3)));
                }
            });
        }
        counter.add(-1);
        assert_eq!(counter.count(), 20 * 8 * 30_000 - 1);
    }

    #[test]
    fn more_threads_than_stripes_all_count() {
        let (counter, all_started) = (Counter::default(), std::sync::Barrier::new(STRIPES + 20));
        std::thread::scope(|scope| {
            for _ in 0..STRIPES + 20 {
                scope.spawn(|| {
                    counter.add(1);
                    all_started.wait();
                    (0..999).for_each(|_| counter.add(1));
                });
            }
        });
        assert_eq!(counter.count(), (STRIPES as i64 + 20) * 1000);
    }

    #[test]
    fn a_destructor_may_count_as_its_thread_ends() {
        struct Flush(Counter);
        impl Drop for Flush {
            fn drop(&mut self) {
                self.0.add(10);
            }
        }
        thread_local!(static FLUSH: std::cell::Cell<Option<Flush>> = const { std::cell::Cell::new(None) });

        let counter = Counter::default();
        let shared = counter.clone();
        let work = move || {
            FLUSH.set(Some(Flush(shared.clone())));
            shared.add(1);
        };
        std::thread::spawn(work).join().unwrap();
        assert_eq!(counter.count(), 11);
    }
}
