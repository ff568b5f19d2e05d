//! The output of a shuffle whose maps are counted only when its input ends. Dropping it removes the files.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::lock::lock;
use crate::manager::Manager;
use crate::model::{Dependency, MAX_MAPS};
use crate::read::Reader;
use crate::task::TaskOptions;
use crate::thread::Process;
use crate::tracker::{ALL_MAPS, Handle, MapStatus, Tracker};
use crate::write::Writer;

pub(super) struct Outputs {
    pub manager: Arc<Manager>,
    /// Allows any map index, since the number of maps is not known yet.
    pub handle: Handle,
    statuses: Mutex<Vec<MapStatus>>,
    /// Used instead of the manager's tracker, which needs the number of maps at registration. `seal` fills it.
    tracker: Tracker,
    /// The same shuffle with no ordering, for reading rows as they were stored.
    unsorted: Handle,
    process: Process,
}

impl Outputs {
    pub fn register(manager: &Arc<Manager>, id: u32, mut dependency: Dependency) -> Result<Self> {
        // No map runs twice, so none needs a digest.
        dependency.deterministic = true;
        let mut unsorted = dependency.clone();
        unsorted.ordering = None;
        let handle = Handle { maps: MAX_MAPS, ..manager.register_shuffle(id, 0, dependency)? };
        Ok(Self {
            unsorted: Handle { dependency: Arc::new(unsorted), ..handle.clone() },
            handle,
            manager: Arc::clone(manager),
            statuses: Mutex::default(),
            tracker: Tracker::default(),
            process: Process::current(),
        })
    }

    pub fn write_map(&self, map: u32, fill: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
        let options = TaskOptions::default();
        let mut writer = self.manager.get_writer(&self.handle, map, map.into(), &options)?;
        fill(&mut writer)?;
        let status = writer.commit()?;
        lock(&self.statuses).push(status);
        Ok(())
    }

    /// How many maps have been written.
    pub fn maps(&self) -> u32 {
        lock(&self.statuses).len() as u32
    }

    /// Ends writing and allows reading, now that the number of maps is known.
    pub fn seal(&self, maps: u32) -> Result<()> {
        self.tracker.register(&Handle { maps, ..self.handle.clone() })?;
        self.tracker.with(self.handle.key, |outputs| {
            lock(&self.statuses)
                .drain(..)
                .try_for_each(|status| outputs.commit(status, true).map(drop))
        })
    }

    pub fn read_partition(&self, partition: u32) -> Result<Reader> {
        self.read(&self.handle, 0..ALL_MAPS, partition..partition + 1)
    }

    /// All rows of one map, partition after partition, and not sorted.
    pub fn read_map(&self, map: u32) -> Result<Reader> {
        self.read(&self.unsorted, map..map + 1, 0..self.handle.dependency.partitions)
    }

    fn read(&self, handle: &Handle, maps: Range<u32>, partitions: Range<u32>) -> Result<Reader> {
        let blocks = self.tracker.with(self.handle.key, |all| all.plan(maps, partitions))?;
        let options = TaskOptions { map_order: true, ..TaskOptions::default() };
        self.manager.open_block_reader(handle, blocks, &options)
    }

    /// Removes the files, unless they belong to the process from which this one was forked.
    pub fn remove(&self) -> Result<()> {
        if self.process.is_ancestor() {
            return Ok(());
        }
        self.manager.unregister_shuffle(&self.handle)
    }
}

impl Drop for Outputs {
    fn drop(&mut self) {
        self.remove().unwrap_or_else(|error| log::warn!("a shuffle's files remain: {error}"));
    }
}
