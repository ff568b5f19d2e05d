//! What the host has reported lost, shared with the driver's own readers so that they do not wait for it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::task::Waker;

use crate::lock::lock;

type WakerSlot = Mutex<Option<Waker>>;

/// One shuffle's losses.
#[derive(Default)]
pub(super) struct Losses {
    /// The digest of each attempt that won and was then lost, by map id.
    pub attempts: HashMap<u64, u64>,
    /// The locations whose merged blocks were lost.
    pub mergers: HashSet<String>,
    readers: Vec<Weak<WakerSlot>>,
}

impl Losses {
    /// The wakers of the readers that are waiting, to be woken once the lock is free.
    pub fn take_wakers(&self) -> Vec<Waker> {
        self.readers.iter().filter_map(|slot| lock(&*slot.upgrade()?).take()).collect()
    }
}

/// One reader's view of its shuffle's losses.
pub(crate) struct LossWatch {
    losses: Arc<Mutex<Losses>>,
    waker: Arc<WakerSlot>,
}

impl LossWatch {
    pub(super) fn new(losses: &Arc<Mutex<Losses>>) -> Self {
        let (waker, readers) = (Arc::default(), &mut lock(losses).readers);
        readers.retain(|slot| slot.strong_count() > 0);
        readers.push(Arc::downgrade(&waker));
        Self { losses: Arc::clone(losses), waker }
    }

    /// Whether this attempt is lost or, with no map id, the merged blocks at `location`.
    /// A later report wakes `waker`.
    pub fn is_lost(&self, map_id: Option<u64>, location: &str, waker: Option<&Waker>) -> bool {
        let losses = lock(&self.losses);
        *lock(&self.waker) = waker.cloned();
        map_id.map_or_else(
            || losses.mergers.contains(location),
            |id| losses.attempts.contains_key(&id),
        )
    }
}
