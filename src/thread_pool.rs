//! Background threads that tasks borrow. A task that finds none idle does the work itself.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crossbeam::channel::{self, Receiver, Sender};

use crate::lock::lock;
use crate::thread::Thread;

type Work = Box<dyn FnOnce() + Send>;

/// Threads start when first needed, and are joined when the pool is dropped.
pub(crate) struct ThreadPool {
    size: usize,
    idle: Arc<AtomicUsize>,
    // Dropped before the threads, which ends their loops.
    queue: (Sender<Work>, Receiver<Work>),
    threads: Mutex<Vec<Thread>>,
}

impl ThreadPool {
    pub fn new(size: usize) -> Self {
        let idle = Arc::new(AtomicUsize::new(size));
        Self { size, idle, queue: channel::bounded(size), threads: Mutex::default() }
    }

    pub fn has_idle_thread(&self) -> bool {
        self.idle.load(Ordering::Relaxed) > 0
    }

    /// Starts `work` on a thread of its own if one is idle. It must catch its own panics, and must
    /// not own the pool.
    pub fn try_start(&self, work: impl FnOnce() + Send + 'static) -> bool {
        let (sender, receiver) = &self.queue;
        let mut threads = lock(&self.threads);
        let idle = self.idle.load(Ordering::Acquire);
        if idle == 0 {
            return false;
        }
        if threads.len() == self.size - idle {
            let (queue, idle) = (receiver.clone(), Arc::clone(&self.idle));
            let spawned = Thread::spawn("pool", move || {
                for work in queue {
                    work();
                    idle.fetch_add(1, Ordering::Release);
                }
            });
            let Ok(thread) = spawned else { return false };
            threads.push(thread);
        }
        self.idle.fetch_sub(1, Ordering::AcqRel);
        sender.send(Box::new(work)).is_ok()
    }
}
