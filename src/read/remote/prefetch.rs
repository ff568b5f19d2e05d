//! Counts the buffers that a reader may fill with replies. One or two are part of its floor, and more are
//! borrowed from the budget while memory is plentiful.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::Result;
use crate::net::is_object_store;
use crate::net::protocol::PIECE_HEADER;
use crate::task::Task;
use crate::tracker::BlockList;

/// Large enough to hide a round trip, and small enough to be decoded from cache.
pub(super) const REQUEST_BYTES: usize = 1 << 20;
/// An object store takes longer to answer, and charges by the request.
const STORE_REQUEST_BYTES: usize = 8 << 20;
/// A small read is still split into a few requests of this size, to overlap disk, network and decoding.
const SMALL_REQUEST_BYTES: usize = 256 << 10;

/// A number of buffers of one size.
pub(super) struct PrefetchBuffers {
    pub size: usize,
    /// What each takes from the budget.
    cost: usize,
    /// How many are part of the floor.
    pub own: usize,
    borrowed: usize,
    most: usize,
    /// The bytes that all of the manager's readers have borrowed.
    all_borrowed: Arc<AtomicUsize>,
}

impl PrefetchBuffers {
    /// Reserves the least memory with which any of the blocks in `list` can be fetched.
    pub fn new(task: &mut Task, list: &BlockList) -> Result<Self> {
        let (limits, budget) = (task.context.network.in_flight, task.context.budget.limit());
        let ahead = limits.bytes.min(budget / 8);
        let total: u64 = list.blocks.iter().map(|block| block.bytes + PIECE_HEADER as u64).sum();
        let total = total as usize;
        // An object's bytes are held twice, while they are gathered into a reply.
        let (usual, copies) = match list.locations.iter().any(|url| is_object_store(url)) {
            true => (STORE_REQUEST_BYTES, 2),
            false => ((total / 4).clamp(SMALL_REQUEST_BYTES, REQUEST_BYTES), 1),
        };
        let size = usual.min(ahead / 4).min(budget / 64).min(total.max(4096));
        let (cost, most) = (size * copies, (ahead / size).min(limits.requests));
        // A host that grants memory is not asked for buffers that the reader can do without.
        let (own, most) =
            if task.memory.asks_host() { (most.min(2), most.min(2)) } else { (1, most) };
        task.memory.require(own * cost, 0, "fetching")?;
        let all_borrowed = Arc::clone(&task.context.network.borrowed);
        Ok(Self { size, cost, own, borrowed: 0, most, all_borrowed })
    }

    /// Gives every buffer back to the budget.
    pub fn close(&mut self, task: &mut Task) {
        self.shrink(task, 0);
        task.memory.lower_floor(std::mem::take(&mut self.own) * self.cost);
    }

    /// Whether `count` may be in use at once.
    pub fn admit(&mut self, task: &mut Task, count: usize) -> bool {
        if count > self.own + self.borrowed && count <= self.most {
            // Borrowed memory cannot be spilled, so most of the budget is left for tasks to open in.
            let all = self.all_borrowed.load(Relaxed) + self.cost;
            if all <= task.context.budget.limit() / 4 && task.memory.require_if_plentiful(self.cost)
            {
                self.all_borrowed.fetch_add(self.cost, Relaxed);
                self.borrowed += 1;
            }
        }
        count <= self.own + self.borrowed
    }

    /// Returns what `count` buffers do not need.
    pub fn shrink(&mut self, task: &mut Task, count: usize) {
        let unused = self.borrowed.saturating_sub(count.saturating_sub(self.own));
        self.borrowed -= unused;
        self.all_borrowed.fetch_sub(unused * self.cost, Relaxed);
        task.memory.lower_floor(unused * self.cost);
    }
}

impl Drop for PrefetchBuffers {
    fn drop(&mut self) {
        self.all_borrowed.fetch_sub(self.borrowed * self.cost, Relaxed);
    }
}
