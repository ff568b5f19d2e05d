//! The driver's record of shuffles and their map outputs, and the messages that carry it to tasks.

mod blocks;
mod handle;
mod losses;
mod outputs;
#[cfg(test)]
mod scale;
mod status;
mod token;
mod wire;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

pub(crate) use blocks::Block;
pub(crate) use blocks::MergedBlock;
pub use blocks::{ALL_MAPS, BlockList};
pub use handle::{Handle, WriterKind};
pub(crate) use handle::{ShuffleKey, Terms};
pub(crate) use losses::LossWatch;
pub(crate) use outputs::MapOutputs;
pub use outputs::{CommitOutcome, Loss};
pub(crate) use status::BlockSize;
pub use status::MapStatus;
pub(crate) use token::{Access, Token};

use crate::error::{Error, ErrorKind, Result};
use crate::lock::lock;

type Shuffles = HashMap<u32, (ShuffleKey, Arc<Mutex<MapOutputs>>)>;

/// The shuffles that one manager registered. Each has a lock of its own.
#[derive(Default)]
pub(crate) struct Tracker(Mutex<Shuffles>);

impl Tracker {
    pub fn register(&self, handle: &Handle) -> Result<()> {
        let outputs = Arc::new(Mutex::new(MapOutputs::new(handle.without_bounds())?));
        match lock(&self.0).entry(handle.key.id) {
            Entry::Vacant(entry) => entry.insert((handle.key, outputs)),
            Entry::Occupied(entry) => {
                return Err(Error::state(format_args!(
                    "shuffle {} is already registered",
                    entry.key()
                )));
            }
        };
        Ok(())
    }

    /// Forgets a shuffle, and returns the locations of its outputs.
    pub fn unregister(&self, key: ShuffleKey) -> Vec<String> {
        let removed = match lock(&self.0).entry(key.id) {
            Entry::Occupied(entry) if entry.get().0 == key => entry.remove().1,
            _ => return Vec::new(),
        };
        lock(&removed).locations().map(str::to_owned).collect()
    }

    pub fn with<T>(
        &self,
        key: ShuffleKey,
        work: impl FnOnce(&mut MapOutputs) -> Result<T>,
    ) -> Result<T> {
        let found = lock(&self.0).get(&key.id).cloned();
        let why = match found {
            Some((registered, outputs)) if registered == key => {
                return work(&mut lock(&outputs));
            }
            Some(_) => {
                "is registered with this manager, but this is another registration of that id"
            }
            None => "is not registered with this manager",
        };
        Err(Error::new(ErrorKind::NotFound, format_args!("shuffle {} {why}", key.id)))
    }
}
