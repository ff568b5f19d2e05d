//! The manager: registers shuffles, tracks their outputs, and opens writers and readers.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::lock::lock;
use crate::metrics::task::Figures;
use crate::net::{is_object_store, is_url};
use crate::options::{ENCRYPTION_KEY, LEASE, Options};
use crate::random::random_bytes;
use crate::read::{Decoder, Reader};
use crate::records::Dependency;
use crate::report::MetricsSystem;
use crate::runs::DigestKind;
use crate::store::{Disk, Place, Quota};
use crate::task::TaskOptions;
use crate::tracker::{
    BlockList, CommitOutcome, Handle, Loss, MapStatus, ShuffleKey, Tracker, WriterKind,
};
use crate::write::{OutputWriter, Target, WritePlan, Writer};

/// How many of the latest unregistered shuffles a manager remembers, to refuse their late maps.
const REMEMBERED: usize = 1024;

/// The files of an [`OutputWriter`]. Each path must name nothing, or an empty file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputFiles {
    /// Receives the output.
    pub data: PathBuf,
    /// Used if the writer spills, and unlinked as soon as it is open.
    pub spill: PathBuf,
    /// The map's place in its stage, on which round-robin placement depends.
    pub map_index: u32,
    /// Whether to compute Spark's order-independent checksum of the values.
    pub row_checksum: bool,
}

impl OutputFiles {
    /// Files for map 0, with no row checksum.
    pub fn new(data: impl Into<PathBuf>, spill: impl Into<PathBuf>) -> Self {
        Self { data: data.into(), spill: spill.into(), map_index: 0, row_checksum: false }
    }
}

/// A process's door to cutdeck, as driver, executor or both. Safe to share between threads.
/// Its writers and readers may outlive it, and so does committed output.
pub struct Manager {
    id: [u8; 8],
    context: Arc<Context>,
    tracker: Tracker,
    lease: Duration,
    quotas: Mutex<HashMap<ShuffleKey, Arc<Quota>>>,
    unregistered: Mutex<VecDeque<ShuffleKey>>,
    /// Its metrics options that no metrics system that follows it has.
    unhonoured: Mutex<BTreeMap<String, String>>,
}

impl Manager {
    /// Creates the local directories if need be, and sweeps what dead processes left in them.
    /// Threads start later, when a task can use one.
    /// With metrics options, it takes no work until it [reports to](Self::report_to) a system that has them.
    pub fn new(options: &Options) -> Result<Self> {
        let context = Arc::new(Context::new(options)?);
        context.sweeper.sweep_if_due();
        Ok(Self {
            id: random_bytes()?,
            context,
            tracker: Tracker::default(),
            lease: options.duration(LEASE),
            quotas: Mutex::default(),
            unregistered: Mutex::default(),
            unhonoured: Mutex::new(options.of_metrics()),
        })
    }

    /// Registers a shuffle of `maps` map tasks, and picks its writer.
    pub fn register_shuffle(
        &self,
        shuffle_id: u32,
        maps: u32,
        dependency: Dependency,
    ) -> Result<Handle> {
        self.check_metrics_options()?;
        let handle = Handle {
            key: ShuffleKey { id: shuffle_id, identity: random_bytes()? },
            driver: self.id,
            maps,
            writer: WriterKind::choose(&dependency, self.context.bypass_threshold),
            encrypted: self.context.cipher.is_some(),
            lease: self.lease,
            mergers: if dependency.barrier { Vec::new() } else { self.context.network.mergers() },
            dependency,
        };
        handle.check()?;
        self.tracker.register(&handle)?;
        handle.mergers.iter().try_for_each(|merger| self.context.network.hold(&handle, merger))?;
        log::info!("registered shuffle {shuffle_id}, for the {:?} writer", handle.writer);
        Ok(handle)
    }

    /// Opens a writer for one attempt of a map. `map_id` must be unique in the shuffle.
    pub fn get_writer(
        &self,
        handle: &Handle,
        map_index: u32,
        map_id: u64,
        options: &TaskOptions,
    ) -> Result<Writer> {
        self.check_usable(handle)?;
        handle.check_map_index(map_index)?;
        if lock(&self.unregistered).contains(&handle.key) {
            let message = format_args!("shuffle {} was unregistered here", handle.key.id);
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        self.context.sweeper.sweep_if_due();
        let disk = self.disk(handle);
        let root = self.context.local_dir(map_id);
        let location = self.context.network.location().unwrap_or(root).to_owned();
        let dir = handle.key.dir(Path::new(root));
        let data_place = if is_object_store(&location) {
            self.context.spill_place()
        } else {
            dir.prepare(&disk, self.context.volume(map_id), map_id)?
        };
        let plan = WritePlan {
            kind: handle.writer,
            map_index,
            digest: (!handle.dependency.deterministic).then_some(DigestKind::Native),
            disk,
            data_place,
            spill_place: self.context.spill_place(),
        };
        let output = OutputWriter::new(&self.context, &handle.dependency, options, plan)?;
        Ok(Writer::new(
            output,
            Target { handle: Box::new(handle.without_bounds()), map_id, location, dir },
        ))
    }

    /// Tells the driver of a committed output. The first for a map index wins until it is reported lost.
    pub fn commit_map_status(&self, status: MapStatus) -> Result<CommitOutcome> {
        self.commit_status(status, true)
    }

    /// `heard` is whether the host will learn the outcome.
    pub(crate) fn commit_status(&self, status: MapStatus, heard: bool) -> Result<CommitOutcome> {
        self.tracker.with(status.shuffle, |outputs| {
            self.context.network.hold(outputs.handle(), &status.location)?;
            outputs.commit(status, heard)
        })
    }

    /// The URL of the block server that serves this manager's output, if there is one.
    pub fn server_url(&self) -> Option<&str> {
        self.context.network.server_url()
    }

    /// Names the block servers that the maps of later registrations push to, as URLs separated by commas.
    pub fn set_mergers(&self, urls: &str) -> Result<()> {
        self.context.network.set_mergers(urls)
    }

    /// On the driver: stops the shuffle's mergers taking pushes, so that later readers use their merged
    /// blocks. Mergers that fail are passed over. Returns how many partitions have a merged block.
    pub fn finalize_merge(&self, handle: &Handle) -> Result<u32> {
        self.tracker.with(handle.key, |_| Ok(()))?;
        let merged = self.context.network.finalize_merge(handle)?;
        self.tracker.with(handle.key, |outputs| Ok(outputs.add_merged(&merged)))
    }

    /// Forgets outputs that cannot be read, and returns how many. A late or repeated report removes none.
    pub fn report_lost(&self, handle: &Handle, loss: Loss<'_>) -> Result<u32> {
        let loss = match loss {
            Loss::Location(location) => Loss::Location(&self.context.network.canonical(location)),
            attempt => attempt,
        };
        self.tracker.with(handle.key, |outputs| Ok(outputs.lose(loss)))
    }

    /// The indexes of the maps that have no output, and so must run.
    pub fn missing_maps(&self, handle: &Handle) -> Result<Vec<u32>> {
        self.tracker.with(handle.key, |outputs| Ok(outputs.missing()))
    }

    /// The stored bytes of each of `partitions`, over `maps`. Sizes are rounded up by about a tenth at most.
    pub fn partition_bytes(
        &self,
        handle: &Handle,
        maps: Range<u32>,
        partitions: Range<u32>,
    ) -> Result<Vec<u64>> {
        self.tracker.with(handle.key, |outputs| outputs.partition_bytes(maps, partitions))
    }

    /// The stored bytes of each of `maps`, over `partitions`, rounded likewise.
    pub fn map_bytes(
        &self,
        handle: &Handle,
        maps: Range<u32>,
        partitions: Range<u32>,
    ) -> Result<Vec<u64>> {
        self.tracker.with(handle.key, |outputs| outputs.map_bytes(maps, partitions))
    }

    /// On the driver: lists the blocks for a reducer in another process.
    /// `maps` may end at [`crate::ALL_MAPS`].
    pub fn plan_read(
        &self,
        handle: &Handle,
        maps: Range<u32>,
        partitions: Range<u32>,
    ) -> Result<BlockList> {
        self.tracker.with(handle.key, |outputs| outputs.plan(maps, partitions))
    }

    /// On the driver: opens a reader. `maps` may end at [`crate::ALL_MAPS`].
    pub fn open_reader(
        &self,
        handle: &Handle,
        maps: Range<u32>,
        partitions: Range<u32>,
        options: &TaskOptions,
    ) -> Result<Reader> {
        self.open_block_reader(handle, self.plan_read(handle, maps, partitions)?, options)
    }

    /// In any process: opens a reader of the blocks that the driver listed.
    pub fn open_block_reader(
        &self,
        handle: &Handle,
        blocks: BlockList,
        options: &TaskOptions,
    ) -> Result<Reader> {
        self.check_usable(handle)?;
        blocks.check(handle)?;
        let spill_place = || (self.disk(handle), self.context.spill_place());
        let on_driver = self.tracker.with(handle.key, |outputs| Ok(outputs.watch(&blocks)));
        let (losses, outdated) = on_driver.ok().unzip();
        let dependency = &handle.dependency;
        let mut reader =
            Reader::new(&self.context, dependency, blocks, losses, options, spill_place)?;
        outdated.flatten().into_iter().for_each(|error| reader.fail(error));
        Ok(reader)
    }

    /// Removes a shuffle's files from this manager's directories. On the driver, also forgets its
    /// statuses and removes the files that they name, where it can reach them. Safe to repeat.
    pub fn unregister_shuffle(&self, handle: &Handle) -> Result<()> {
        lock(&self.quotas).remove(&handle.key);
        let mut unregistered = lock(&self.unregistered);
        unregistered.truncate(REMEMBERED - 1);
        unregistered.push_front(handle.key);
        drop(unregistered);
        self.context.sweeper.sweep_if_due();
        let mut roots = self.tracker.unregister(handle.key);
        let remotely = self.context.network.unregister(handle.key, &roots);
        roots.retain(|root| !is_url(root) && !self.context.local_dirs.contains(root));
        let dir = |root: &String| handle.key.dir(Path::new(root));
        self.context.indexes.forget(&dir(&self.context.local_dirs[0]));
        let dirs = self.context.local_dirs.iter().chain(&roots).map(dir);
        // Every directory is tried, whatever became of the one before.
        dirs.map(|dir| dir.remove()).fold(remotely, Result::and)
    }

    /// Opens a writer of files that the host names and commits. Nothing is registered.
    pub fn open_output_writer(
        &self,
        dependency: &Dependency,
        files: OutputFiles,
        options: &TaskOptions,
    ) -> Result<OutputWriter> {
        self.check_metrics_options()?;
        dependency.check()?;
        if files.data == files.spill {
            return Err(Error::argument("the data file and the spill file need different paths"));
        }
        let plan = WritePlan {
            kind: WriterKind::choose(dependency, self.context.bypass_threshold),
            map_index: files.map_index,
            digest: files.row_checksum.then_some(DigestKind::Spark),
            disk: Disk {
                quota: self.context.disk_limit.map(Quota::new),
                ..self.context.disk.clone()
            },
            data_place: Place::Given(files.data),
            spill_place: Place::GivenSpill(files.spill),
        };
        OutputWriter::new(&self.context, dependency, options, plan)
    }

    /// Opens a decoder of blocks that were written with this dependency.
    pub fn open_decoder(&self, dependency: &Dependency) -> Result<Decoder> {
        self.check_metrics_options()?;
        dependency.check()?;
        Decoder::new(&self.context, dependency)
    }

    /// The sums of the figures of every task so far.
    pub fn figures(&self) -> Figures {
        self.context.totals.read()
    }

    /// Feeds the `executor`, `shuffle` and `blockServer` sources of a metrics system, which follows one manager.
    pub fn report_to(&self, metrics: &MetricsSystem) -> Result<()> {
        metrics.follow(&self.context.totals, &self.context.budget)?;
        if let Some(registry) = self.context.network.server_metrics() {
            metrics.register_source("blockServer", registry)?;
        }
        lock(&self.unhonoured).retain(|key, value| !metrics.honours(key, value));
        Ok(())
    }

    /// The memory budget, in bytes.
    pub fn memory_budget(&self) -> usize {
        self.context.budget.limit()
    }

    /// The part of it that tasks hold now.
    pub fn memory_reserved(&self) -> usize {
        self.context.budget.reserved()
    }

    /// A manager may share its options with a metrics system, so it cannot refuse these when it is made.
    fn check_metrics_options(&self) -> Result<()> {
        let problem = "only a metrics system can honour it: make one with the same options, and have it follow this manager first";
        lock(&self.unhonoured).keys().next().map_or(Ok(()), |key| Err(Error::option(key, problem)))
    }

    fn check_usable(&self, handle: &Handle) -> Result<()> {
        self.check_metrics_options()?;
        if handle.encrypted != self.context.cipher.is_some() {
            let problem = "it must be set on the driver and on every executor, or on none";
            return Err(Error::option(ENCRYPTION_KEY.key, problem));
        }
        // A late task must not bring back the directory of a shuffle that was unregistered here.
        if handle.driver == self.id { self.tracker.with(handle.key, |_| Ok(())) } else { Ok(()) }
    }

    fn disk(&self, handle: &Handle) -> Disk {
        let quota = |limit| {
            Arc::clone(lock(&self.quotas).entry(handle.key).or_insert_with(|| Quota::new(limit)))
        };
        Disk { quota: self.context.disk_limit.map(quota), ..self.context.disk.clone() }
    }
}
