//! A counter that many threads can change without slowing each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use thread_local::ThreadLocal;

/// One thread's share of a count, on a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Share(AtomicI64);

#[derive(Default)]
struct Shares {
    by_thread: ThreadLocal<Share>,
    /// For a thread that is ending and has given its share back, yet still runs a host's destructors.
    late: AtomicI64,
}

/// Has a destructor, so that using it fails once its thread is ending.
struct Alive;

impl Drop for Alive {
    fn drop(&mut self) {}
}

thread_local! {
    static ALIVE: Alive = const { Alive };
}

/// A signed count that goes up or down. Clones share the count.
#[derive(Clone, Default)]
pub struct Counter(Arc<Shares>);

impl Counter {
    /// Adds `amount`, which may be negative. The count wraps on overflow.
    #[inline]
    pub fn add(&self, amount: i64) {
        if ALIVE.try_with(|_| ()).is_err() {
            self.0.late.fetch_add(amount, Relaxed);
            return;
        }
        // Only this thread writes its share, so no locked instruction is needed. A share outlives
        // its thread and passes to a later one.
        let Share(share) = self.0.by_thread.get_or_default();
        share.store(share.load(Relaxed).wrapping_add(amount), Relaxed);
    }

    /// The sum of everything added.
    pub fn count(&self) -> i64 {
        let shares = self.0.by_thread.iter().map(|Share(share)| share.load(Relaxed));
        shares.fold(self.0.late.load(Relaxed), i64::wrapping_add)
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
