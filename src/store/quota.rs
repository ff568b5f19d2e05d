//! The bytes that one shuffle holds on disk through one manager, and the most that it may.
//!
//! Only one attempt of a map can win. So of a map's committed outputs only the largest counts, and a new
//! attempt of that map is not charged for it: a rerun can always replace an output that fitted.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::{ShuffleDir, disk};
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::options::DISK_LIMIT;

#[derive(Clone)]
pub(crate) struct Quota {
    limit: u64,
    /// The map whose attempt this is, if any.
    map_index: Option<u32>,
    usage: Arc<Mutex<Usage>>,
}

#[derive(Default)]
struct Usage {
    /// Of unfinished files, and of the outputs that count.
    bytes: u64,
    by_map: HashMap<u32, Vec<Output>>,
}

#[derive(Clone)]
struct Output {
    dir: ShuffleDir,
    map_id: u64,
    bytes: u64,
}

impl Usage {
    fn counted(&self, map_index: u32) -> u64 {
        let outputs = self.by_map.get(&map_index).into_iter().flatten();
        outputs.map(|output| output.bytes).max().unwrap_or(0)
    }

    fn change(&mut self, map_index: u32, change: impl FnOnce(&mut Vec<Output>)) {
        self.bytes -= self.counted(map_index);
        change(self.by_map.entry(map_index).or_default());
        self.bytes += self.counted(map_index);
    }

    /// Stops counting those outputs of `maps` for which `is_gone(map index, output)` holds, and returns them.
    fn forget(&mut self, maps: Vec<u32>, is_gone: impl Fn(u32, &Output) -> bool) -> Vec<Output> {
        let mut gone = Vec::new();
        for map in maps {
            self.change(map, |all| gone.extend(all.extract_if(.., |output| is_gone(map, output))));
        }
        gone
    }

    fn maps(&self) -> Vec<u32> {
        self.by_map.keys().copied().collect()
    }
}

impl Quota {
    pub fn new(limit: u64) -> Self {
        Self { limit, map_index: None, usage: Arc::default() }
    }

    /// The same quota, for an attempt of a map or for a reader.
    pub fn for_task(&self, map_index: Option<u32>) -> Self {
        Self { map_index, ..self.clone() }
    }

    pub(super) fn charge(&self, bytes: u64, path: &Path) -> Result<()> {
        let fits = |usage: &Usage| {
            usage.bytes - self.map_index.map_or(0, |map| usage.counted(map)) + bytes <= self.limit
        };
        let usage = &mut *lock(&self.usage);
        if !fits(usage) {
            usage.forget(usage.maps(), |_, Output { dir, map_id, .. }| {
                disk::exists(&dir.map(*map_id).path("data")).is_ok_and(|exists| !exists)
            });
        }
        if !fits(usage) {
            let (path, key, limit) = (path.display(), DISK_LIMIT.key, self.limit);
            let message = format_args!("writing {path} would pass {key}, which is {limit} bytes");
            return Err(Error::limit(message));
        }
        usage.bytes += bytes;
        Ok(())
    }

    pub(super) fn refund(&self, bytes: u64) {
        lock(&self.usage).bytes -= bytes;
    }

    /// Notes that `bytes`, which were charged, are now a committed output.
    pub(super) fn commit(&self, dir: &ShuffleDir, map_index: u32, map_id: u64, bytes: u64) {
        let mut usage = lock(&self.usage);
        usage.bytes -= bytes;
        usage.change(map_index, |all| all.push(Output { dir: dir.clone(), map_id, bytes }));
    }

    /// Deletes the outputs, of one map or of all, for which `is_unwanted(map index, map id)` holds.
    pub fn discard(&self, map_index: Option<u32>, is_unwanted: impl Fn(u32, u64) -> bool) {
        let mut usage = lock(&self.usage);
        let maps = map_index.map_or_else(|| usage.maps(), |map| vec![map]);
        let unwanted = usage.forget(maps, |map, output| is_unwanted(map, output.map_id));
        drop(usage);
        unwanted.iter().for_each(|output| output.dir.map(output.map_id).retract());
    }
}
