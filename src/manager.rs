//! The manager: registers shuffles, tracks their outputs, and opens writers and readers.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use crate::context::Context;
use crate::error::{Error, Result};
use crate::frames::DigestKind;
use crate::lifetime::WritersLease;
use crate::lock::lock;
use crate::metrics::system::MetricsSystem;
use crate::metrics::task::Figures;
use crate::model::Dependency;
use crate::net::{is_object_store, is_url};
use crate::options::{ENCRYPTION_KEY, Options};
use crate::publish::Target;
use crate::random::random_bytes;
use crate::read::{Decoder, Reader, Sorter};
use crate::store::{Disk, FileTarget, Lease, Quota};
use crate::task::TaskOptions;
use crate::tracker::{
    BlockList, CommitOutcome, Handle, Loss, MapStatus, ShuffleKey, Terms, Token, Tracker,
    WriterKind,
};
use crate::write::{OutputWriter, WritePlan, Writer};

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

/// The entry point of cutdeck in a process, whether that is a driver, an executor or both. Safe to share
/// between threads.
///
/// Its writers and readers may outlive it. Once they too are gone, so is the output of the shuffles that it
/// registered: at once in the default temporary directory, and elsewhere after `spark.cutdeck.lease`.
/// `spark.cutdeck.keepOutput` keeps it.
pub struct Manager {
    id: [u8; 8],
    context: Arc<Context>,
    tracker: Tracker,
    quotas: Mutex<HashMap<ShuffleKey, Quota>>,
    /// The metrics options that this manager was given, less those that its metrics system was given too. Only
    /// a metrics system can act on them, so the manager refuses work while any are left.
    unclaimed_metrics_options: Mutex<BTreeMap<String, String>>,
}

impl Manager {
    /// Creates the local directories if need be, and removes what dead processes left in them. Threads start
    /// later, when a task can use one.
    ///
    /// If `options` has metrics options, such as `spark.metrics.conf`, make a [`MetricsSystem`] with the same
    /// options and pass it to [`Self::report_to`]. Until then the manager refuses work, so that they are not
    /// silently ignored.
    ///
    /// # Errors
    /// If options conflict, no local directory can be used, or the block server cannot listen.
    pub fn new(options: &Options) -> Result<Self> {
        let context = Arc::new(Context::new(options)?);
        Ok(Self {
            id: random_bytes()?,
            context,
            tracker: Tracker::default(),
            quotas: Mutex::default(),
            unclaimed_metrics_options: Mutex::new(options.of_metrics()),
        })
    }

    /// Registers a shuffle of `maps` map tasks, and picks its writer.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a dependency whose parts conflict,
    /// [`InvalidState`](crate::ErrorKind::InvalidState) for an id that is in use, and
    /// [`LimitExceeded`](crate::ErrorKind::LimitExceeded) for too many maps, partitions or fields.
    pub fn register_shuffle(
        &self,
        shuffle_id: u32,
        maps: u32,
        dependency: Dependency,
    ) -> Result<Handle> {
        self.check_metrics_options()?;
        let (token, lifetimes) = (Token(random_bytes()?), &self.context.lifetimes);
        let key = ShuffleKey { id: shuffle_id, identity: token.identity() };
        let handle = Handle {
            key,
            terms: Some(Terms { holder: lifetimes.register(key)?, token }),
            driver: self.id,
            maps,
            writer: WriterKind::choose(&dependency, self.context.bypass_threshold),
            encrypted: self.context.cipher.is_some(),
            lease: lifetimes.lease,
            mergers: if dependency.barrier { Vec::new() } else { self.context.network.mergers() },
            dependency: Arc::new(dependency),
        };
        let network = &self.context.network;
        let registered = (handle.check().and_then(|()| self.tracker.register(&handle)))
            .and_then(|()| handle.mergers.iter().try_for_each(|url| network.hold(&handle, url)))
            .and_then(|()| network.check_secret(key, &handle.mergers));
        registered.inspect_err(|_| _ = self.unregister_shuffle(&handle))?;
        log::info!("registered shuffle {shuffle_id}, for the {:?} writer", handle.writer);
        Ok(handle)
    }

    /// Opens a writer for one attempt of a map. `map_id` must be unique in the shuffle.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a map index that the shuffle lacks or callbacks
    /// that do not match it, and [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the budget cannot hold the task.
    pub fn get_writer(
        &self,
        handle: &Handle,
        map_index: u32,
        map_id: u64,
        options: &TaskOptions,
    ) -> Result<Writer> {
        self.check_usable(handle)?;
        handle.check_map_index(map_index)?;
        self.context.check_not_unregistered(handle.key)?;
        self.context.sweeper.sweep_if_due();
        let disk = self.disk(handle, Some(map_index));
        let (root, data_target, lease) = self.prepare_map_dir(handle, map_id, &disk)?;
        let dir = handle.key.dir(Path::new(&root));
        let location = self.context.network.location().map_or(root, str::to_owned);
        let plan = WritePlan {
            kind: handle.writer,
            map_index,
            digest: (!handle.dependency.deterministic).then_some(DigestKind::Native),
            disk,
            data_target,
            spill_target: self.context.spill_target(),
            registered: Arc::downgrade(&handle.dependency),
        };
        let output = OutputWriter::new(&self.context, &handle.dependency, options, plan)?;
        let handle = Box::new(handle.without_bounds());
        Ok(Writer::new(output, Target { handle, map_id, location, dir, _lease: lease }))
    }

    /// Chooses and prepares the local directory for a map's output. Returns that directory, where the map's
    /// files go until their commit, and the lease that this worker renews for the driver, if any.
    fn prepare_map_dir(
        &self,
        handle: &Handle,
        map_id: u64,
        disk: &Disk,
    ) -> Result<(String, FileTarget, Option<Arc<WritersLease>>)> {
        let Context { network, roots, lifetimes, .. } = &*self.context;
        if network.location().is_some_and(is_object_store) {
            return Ok((
                self.context.local_dir(map_id).to_owned(),
                self.context.spill_target(),
                None,
            ));
        }
        let lease = lifetimes.writers_lease(handle).map(|lease| match lease {
            Lease::Begun(length, own) if handle.driver == self.id => Lease::Renewed(length, own),
            other => other,
        });
        let dir_in = |root: &Path| handle.key.dir(root);
        roots.prepare_map_dir(map_id, dir_in, |root| {
            let target = dir_in(root.dir()).prepare(disk, root, map_id, lease)?;
            lifetimes.hold(handle.key, &root.path);
            let is_unserved = network.location().is_none();
            let held = lifetimes.hold_for_driver(handle.key, &root.path, lease, is_unserved)?;
            Ok((root.path.clone(), target, held))
        })
    }

    /// Tells the driver of a committed output. The first for a map index wins until it is reported lost.
    ///
    /// # Errors
    /// [`NotFound`](crate::ErrorKind::NotFound) if the shuffle is not registered with this manager, and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a map id that was reported lost.
    pub fn commit_map_status(&self, status: MapStatus) -> Result<CommitOutcome> {
        self.commit_status(status, true)
    }

    /// As [`Self::commit_map_status`]. A C host may pass no pointer for the outcome, so `host_sees_outcome` can
    /// be false.
    pub(crate) fn commit_status(
        &self,
        status: MapStatus,
        host_sees_outcome: bool,
    ) -> Result<CommitOutcome> {
        let Context { network, lifetimes, .. } = &*self.context;
        let (key, map_index, location) =
            (status.shuffle, status.map_index, [status.location.clone()]);
        let commit = || {
            self.tracker.with(key, |outputs| network.hold(outputs.handle(), &location[0]))?;
            network.check_secret(key, &location)?;
            self.tracker.with(key, |outputs| outputs.commit(status, host_sees_outcome))
        };
        let outcome = commit().inspect_err(|_| {
            if let Some(access) = lifetimes.unregistered_access(key) {
                self.context.remove_late(access, &location);
            }
        })?;
        if !is_url(&location[0]) {
            lifetimes.hold(key, &location[0]);
        }
        self.discard_superseded(key, Some(map_index));
        Ok(outcome)
    }

    /// Under a disk limit, makes room by removing this manager's outputs that were lost or did not win.
    fn discard_superseded(&self, key: ShuffleKey, map_index: Option<u32>) {
        let Some(quota) = lock(&self.quotas).get(&key).cloned() else { return };
        let _ = self.tracker.with(key, |outputs| {
            quota.discard(map_index, |map_index, map_id| outputs.is_superseded(map_index, map_id));
            Ok(())
        });
    }

    /// The URL of the block server that serves this manager's output, if there is one.
    pub fn server_url(&self) -> Option<&str> {
        self.context.network.server_url()
    }

    /// Names the block servers that the maps of later registrations push to, as URLs separated by commas.
    ///
    /// # Errors
    /// If a URL is malformed, or the build lacks the `net` feature.
    pub fn set_mergers(&self, urls: &str) -> Result<()> {
        self.context.network.set_mergers(urls)
    }

    /// On the driver: stops the shuffle's mergers taking pushes, so that later readers use their merged
    /// blocks. Mergers that fail are passed over. Returns how many partitions have a merged block.
    ///
    /// # Errors
    /// [`NotFound`](crate::ErrorKind::NotFound) if the shuffle is not registered with this manager.
    pub fn finalize_merge(&self, handle: &Handle) -> Result<u32> {
        self.tracker.with(handle.key, |_| Ok(()))?;
        let merged = self.context.network.finalize_merge(handle)?;
        self.tracker.with(handle.key, |outputs| Ok(outputs.add_merged(&merged)))
    }

    /// Forgets outputs that cannot be read, and returns how many. A late or repeated report removes none.
    ///
    /// # Errors
    /// [`NotFound`](crate::ErrorKind::NotFound) if the shuffle is not registered with this manager.
    pub fn report_lost(&self, handle: &Handle, loss: Loss<'_>) -> Result<u32> {
        let loss = match loss {
            Loss::Location(location) => Loss::Location(&self.context.network.canonical(location)),
            attempt => attempt,
        };
        let lost = self.tracker.with(handle.key, |outputs| Ok(outputs.lose(loss)))?;
        if lost > 0 {
            self.discard_superseded(handle.key, None);
        }
        Ok(lost)
    }

    /// The indexes of the maps that have no output, and so must run.
    ///
    /// # Errors
    /// [`NotFound`](crate::ErrorKind::NotFound) if the shuffle is not registered with this manager.
    pub fn missing_maps(&self, handle: &Handle) -> Result<Vec<u32>> {
        self.tracker.with(handle.key, |outputs| Ok(outputs.missing()))
    }

    /// The stored bytes of each of `partitions`, over `maps`. Sizes are rounded up by about a tenth at most.
    ///
    /// # Errors
    /// [`NotFound`](crate::ErrorKind::NotFound) if the shuffle is not registered with this manager, and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a range that it lacks.
    /// [`MissingMapOutput`](crate::ErrorKind::MissingMapOutput) if one of the maps has no output.
    pub fn partition_bytes(
        &self,
        handle: &Handle,
        maps: Range<u32>,
        partitions: Range<u32>,
    ) -> Result<Vec<u64>> {
        self.tracker.with(handle.key, |outputs| outputs.partition_bytes(maps, partitions))
    }

    /// The stored bytes of each of `maps`, over `partitions`, rounded likewise.
    ///
    /// # Errors
    /// [`NotFound`](crate::ErrorKind::NotFound) if the shuffle is not registered with this manager, and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a range that it lacks.
    /// [`MissingMapOutput`](crate::ErrorKind::MissingMapOutput) if one of the maps has no output.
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
    ///
    /// # Errors
    /// [`NotFound`](crate::ErrorKind::NotFound) if the shuffle is not registered with this manager, and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a range that it lacks.
    /// [`MissingMapOutput`](crate::ErrorKind::MissingMapOutput) if one of the maps has no output.
    pub fn plan_read(
        &self,
        handle: &Handle,
        maps: Range<u32>,
        partitions: Range<u32>,
    ) -> Result<BlockList> {
        let list = self.tracker.with(handle.key, |outputs| outputs.plan(maps, partitions))?;
        self.context.network.check_secret(handle.key, &list.locations).map(|()| list)
    }

    /// On the driver: opens a reader. `maps` may end at [`crate::ALL_MAPS`].
    ///
    /// # Errors
    /// Those of [`Self::plan_read`] and [`Self::open_block_reader`].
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
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for another shuffle's blocks or callbacks that do not
    /// match, and [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the budget cannot hold the task. A missing block
    /// is reported only when it is read.
    pub fn open_block_reader(
        &self,
        handle: &Handle,
        mut blocks: BlockList,
        options: &TaskOptions,
    ) -> Result<Reader> {
        self.check_usable(handle)?;
        blocks.check(handle)?;
        blocks.token = handle.access().token;
        let spill_target = || (self.disk(handle, None), self.context.spill_target());
        let on_driver = self.tracker.with(handle.key, |outputs| Ok(outputs.watch(&blocks)));
        let (losses, outdated) = on_driver.ok().unzip();
        let dependency = &handle.dependency;
        let mut reader =
            Reader::new(&self.context, dependency, blocks, losses, options, spill_target)?;
        outdated.flatten().into_iter().for_each(|error| reader.fail(error));
        Ok(reader)
    }

    /// Removes a shuffle's files from this manager's directories. On the driver, also forgets its
    /// statuses and removes the files that they name, where it can reach them. Safe to repeat.
    ///
    /// # Errors
    /// If a file cannot be removed, or a block server refuses the secret. A server that does not answer is no error.
    pub fn unregister_shuffle(&self, handle: &Handle) -> Result<()> {
        lock(&self.quotas).remove(&handle.key);
        self.context.lifetimes.unregister(handle.access(), handle.driver == self.id);
        self.context.sweeper.sweep_if_due();
        self.context.remove(handle.access(), &self.tracker.unregister(handle.key))
    }

    /// Opens a writer of files that the host names and commits. Nothing is registered.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a dependency whose parts conflict or callbacks that
    /// do not match it, and [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the budget cannot hold the task.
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
            data_target: FileTarget::Given(files.data),
            spill_target: FileTarget::GivenSpill(files.spill),
            registered: Weak::new(),
        };
        OutputWriter::new(&self.context, dependency, options, plan)
    }

    /// Opens a decoder of blocks that were written with this dependency.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a dependency whose parts conflict, and
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the budget cannot hold the task.
    pub fn open_decoder(&self, dependency: &Dependency) -> Result<Decoder> {
        self.check_metrics_options()?;
        dependency.check()?;
        Decoder::new(&self.context, dependency)
    }

    /// Opens a sorter, for a dependency with an ordering or an aggregator. If it spills, it uses `spill`,
    /// which names nothing or an empty file and is unlinked at once, or else a local directory.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for a dependency that it cannot sort by, and
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the budget cannot hold the task.
    pub fn open_sorter(
        &self,
        dependency: &Dependency,
        spill: Option<&Path>,
        options: &TaskOptions,
    ) -> Result<Sorter> {
        self.check_metrics_options()?;
        dependency.check()?;
        let quota = self.context.disk_limit.map(Quota::new);
        let given = spill.map(|path| FileTarget::GivenSpill(path.to_owned()));
        let target = given.unwrap_or_else(|| self.context.spill_target());
        let disk = Disk { quota, ..self.context.disk.clone() };
        Sorter::new(&self.context, dependency, options, (disk, target))
    }

    /// The sums of the figures of every task so far.
    pub fn figures(&self) -> Figures {
        self.context.totals.read()
    }

    /// Reports this manager's figures through `metrics`, as its `executor`, `shuffle` and `blockServer`
    /// sources.
    ///
    /// # Errors
    /// If the metrics system already reports on a manager.
    pub fn report_to(&self, metrics: &MetricsSystem) -> Result<()> {
        metrics.follow(&self.context.totals, &self.context.budget)?;
        if let Some(registry) = self.context.network.server_metrics() {
            metrics.register_source("blockServer", registry)?;
        }
        lock(&self.unclaimed_metrics_options).retain(|key, value| !metrics.honours(key, value));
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

    /// Fails while a metrics option has no metrics system. This cannot be checked in `new`, since the host may
    /// make the metrics system afterwards.
    fn check_metrics_options(&self) -> Result<()> {
        let problem = "only a metrics system can honour it: make one with the same options, and have it follow this manager first";
        lock(&self.unclaimed_metrics_options)
            .keys()
            .next()
            .map_or(Ok(()), |key| Err(Error::option(key, problem)))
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

    fn disk(&self, handle: &Handle, map_index: Option<u32>) -> Disk {
        let quota = |limit| {
            let mut quotas = lock(&self.quotas);
            quotas.entry(handle.key).or_insert_with(|| Quota::new(limit)).for_task(map_index)
        };
        Disk { quota: self.context.disk_limit.map(quota), ..self.context.disk.clone() }
    }
}
