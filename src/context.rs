//! What a manager's tasks share: its resolved options, memory budget, threads and totals.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::codec::Codec;
use crate::codec::cipher::Cipher;
use crate::error::{Error, ErrorKind, Result};
use crate::lifetime::Lifetimes;
use crate::memory::{Budget, default_budget};
use crate::metrics::task::Totals;
use crate::model::BoundsInUse;
use crate::net::{Network, is_url};
use crate::options::{self, Options};
use crate::store::{ChecksumAlgorithm, Disk, FileTarget, Indexes, Roots, Sweeper};
use crate::thread_pool::ThreadPool;
use crate::tracker::{Access, Handle, ShuffleKey};

pub(crate) struct Context {
    pub roots: Arc<Roots>,
    pub sweeper: Arc<Sweeper>,
    pub indexes: Indexes,
    pub codec: Codec,
    pub zstd_level: i32,
    pub cipher: Option<Arc<Cipher>>,
    pub checksum: Option<ChecksumAlgorithm>,
    pub bypass_threshold: u32,
    pub spill_records: u64,
    pub mapped_reads: bool,
    /// How files are created. It has no quota: each shuffle adds its own to a copy.
    pub disk: Disk,
    pub disk_limit: Option<u64>,
    pub budget: Arc<Budget>,
    pub bounds: BoundsInUse,
    pub pool: ThreadPool,
    pub network: Network,
    /// Declared after `network`, so that the block server has stopped by the time that this field's drop
    /// removes files.
    pub lifetimes: Lifetimes,
    pub totals: Arc<Totals>,
}

impl Context {
    pub fn new(options: &Options) -> Result<Self> {
        let key = options.text(options::ENCRYPTION_KEY).map(hex::decode);
        let algorithm =
            ChecksumAlgorithm::ALL[options.number(options::CHECKSUM_ALGORITHM) as usize];
        let budget = options.optional(options::MEMORY_BUDGET);
        let budget = budget.map_or_else(default_budget, |bytes| bytes as usize);
        let spare_cores =
            || std::thread::available_parallelism().map_or(0, |cores| (cores.get() - 1).min(4));
        let codec = codec(options)?;
        let mode = options.number(options::FILE_MODE) as u32;
        let disk = Disk { mode, sync: options.switch(options::SYNC), quota: None };
        let roots = Arc::new(roots(options, &disk)?);
        let sweeper = Arc::new(Sweeper::new(Arc::clone(&roots), options.duration(options::LEASE)));
        sweeper.sweep_if_due();
        let network = Network::new(options, &roots, &sweeper, &disk)?;
        let temporary = (!options.is_set(options::LOCAL_DIRS)).then(|| roots.first_choice(0).dir());
        Ok(Self {
            lifetimes: Lifetimes::new(options, &roots, &disk, temporary),
            sweeper,
            indexes: Indexes::new(budget),
            network,
            roots,
            codec,
            zstd_level: options.number(options::ZSTD_LEVEL) as i32,
            cipher: key.map(|key| Arc::new(Cipher::new(&key.expect("checked when it was set")))),
            checksum: options.switch(options::CHECKSUMS).then_some(algorithm),
            bypass_threshold: options.number(options::BYPASS_THRESHOLD) as u32,
            spill_records: options.number(options::SPILL_RECORDS) as u64,
            mapped_reads: options.switch(options::MMAP),
            disk,
            disk_limit: options.optional(options::DISK_LIMIT).map(|limit| limit as u64),
            budget: Budget::new(budget, options.switch(options::MEMORY_STRICT)),
            pool: ThreadPool::new(
                options.optional(options::THREADS).map_or_else(spare_cores, |count| count as usize),
            ),
            totals: Arc::default(),
            bounds: BoundsInUse::default(),
        })
    }

    /// The local directory that a map's output goes to, unless that one fails.
    pub fn local_dir(&self, map_id: u64) -> &str {
        &self.roots.first_choice(map_id).path
    }

    pub fn spill_target(&self) -> FileTarget {
        FileTarget::Spill(Arc::clone(&self.roots))
    }

    /// Fails if this manager, or its block server, has been told that the shuffle is over.
    pub fn check_not_unregistered(&self, key: ShuffleKey) -> Result<()> {
        if self.lifetimes.was_unregistered(key) || self.network.has_dropped(key) {
            let message = format_args!("shuffle {} was unregistered here", key.id);
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        Ok(())
    }

    /// Passes on a commit's result, unless the shuffle was unregistered meanwhile. Then it removes the output,
    /// and fails.
    pub fn undo_if_unregistered<T>(&self, handle: &Handle, committed: Result<T>) -> Result<T> {
        let late = self.check_not_unregistered(handle.key);
        late.inspect_err(|_| self.remove_late(handle.access(), &[])).and(committed)
    }

    /// Removes what a map wrote after its shuffle was unregistered. A failure is only logged, since a sweep
    /// removes the files once their lease has run out.
    pub fn remove_late(&self, access: Access, locations: &[String]) {
        self.remove(access, locations).unwrap_or_else(|cause| log::warn!("{cause}"));
    }

    /// Removes a shuffle's files from this manager's directories and from `locations`. Each is tried,
    /// whatever became of the one before.
    pub fn remove(&self, access: Access, locations: &[String]) -> Result<()> {
        let remove = |root: &Path| access.key.dir(root).remove();
        let remotely = self.network.unregister(access, locations);
        self.indexes.forget(&access.key.dir(self.roots.first_choice(0).dir()));
        let here = self.roots.for_all(&self.disk, remove);
        let is_other =
            |dir: &&String| !is_url(dir) && self.roots.iter().all(|root| root.path != **dir);
        let others = locations.iter().filter(is_other).map(|dir| remove(Path::new(dir)));
        others.fold(remotely.and(here), Result::and)
    }
}

fn codec(options: &Options) -> Result<Codec> {
    let choices = [Codec::Columnar, Codec::ColumnarZstd, Codec::Lz4, Codec::Zstd, Codec::None];
    let codec = choices[options.number(options::CODEC) as usize];
    if options.switch(options::COMPRESS) {
        Ok(codec)
    } else if options.is_set(options::CODEC) && codec != Codec::None {
        let problem =
            format_args!("it is false, but {} names a codec that compresses", options::CODEC.key);
        Err(Error::option(options::COMPRESS.key, problem))
    } else {
        Ok(Codec::None)
    }
}

fn roots(options: &Options, disk: &Disk) -> Result<Roots> {
    let invalid = |problem: &dyn std::fmt::Display| Error::option(options::LOCAL_DIRS.key, problem);
    let dirs: Vec<PathBuf> = match options.text(options::LOCAL_DIRS) {
        Some(list) => list
            .split(',')
            .map(str::trim)
            .filter(|dir| !dir.is_empty())
            .map(PathBuf::from)
            .collect(),
        None => vec![std::env::temp_dir()],
    };
    if dirs.is_empty() {
        return Err(invalid(&"it names no directory"));
    }
    let resolve = |dir: PathBuf| {
        // Absolute, since other processes get the path, and the host may change directory.
        let absolute = std::path::absolute(&dir);
        let dir = absolute.map_err(|cause| invalid(&Error::io("find", &dir, cause)))?;
        dir.into_os_string()
            .into_string()
            .map_err(|dir| invalid(&format_args!("{dir:?} is not UTF-8")))
    };
    let paths = dirs.into_iter().map(resolve).collect::<Result<_>>()?;
    Roots::new(paths, disk).map_err(|cause| invalid(&cause))
}
