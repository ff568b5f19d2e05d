//! What a manager's tasks share: its resolved options, memory budget, threads and totals.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::codec::Codec;
use crate::codec::cipher::Cipher;
use crate::error::{Error, Result};
use crate::memory::{Budget, Spares, default_budget};
use crate::metrics::task::Totals;
use crate::net::Network;
use crate::options::{self, Options};
use crate::pool::Pool;
use crate::records::BoundsInUse;
use crate::store::{ChecksumAlgorithm, Disk, Indexes, Place, Sweeper, Volume};

pub(crate) struct Context {
    /// Absolute, and never empty.
    pub local_dirs: Vec<String>,
    /// One for each local directory.
    volumes: Vec<Volume>,
    pub sweeper: Sweeper,
    pub indexes: Indexes,
    pub codec: Codec,
    pub zstd_level: i32,
    pub cipher: Option<Arc<Cipher>>,
    pub checksum: Option<ChecksumAlgorithm>,
    pub bypass_threshold: u32,
    pub spill_records: u64,
    pub mapped_reads: bool,
    /// With no quota: each shuffle gets its own.
    pub disk: Disk,
    pub disk_limit: Option<u64>,
    pub budget: Arc<Budget>,
    pub spares: Arc<Spares>,
    pub bounds: BoundsInUse,
    pub pool: Pool,
    pub network: Network,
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
        let (local_dirs, codec) = (local_dirs(options)?, codec(options)?);
        let mode = options.number(options::FILE_MODE) as u32;
        let disk = Disk { mode, sync: options.switch(options::SYNC), quota: None };
        let network = Network::new(options, &local_dirs, &disk)?;
        let roots = local_dirs.iter().map(PathBuf::from);
        let volumes = roots.clone().map(|root| Volume::of(&root)).collect::<Result<Vec<_>>>()?;
        let served = network.server_url().is_some();
        Ok(Self {
            sweeper: Sweeper::new(roots.zip(volumes.clone()).collect(), served),
            indexes: Indexes::new(budget),
            volumes,
            network,
            local_dirs,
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
            spares: Arc::new(Spares::for_budget(budget)),
            pool: Pool::new(
                options.optional(options::THREADS).map_or_else(spare_cores, |count| count as usize),
            ),
            totals: Arc::default(),
            bounds: BoundsInUse::default(),
        })
    }

    /// The local directory for `number`. The choice is fixed, so that attempts with one map id meet.
    pub fn local_dir(&self, number: u64) -> &str {
        &self.local_dirs[(number % self.local_dirs.len() as u64) as usize]
    }

    /// The file system under [`Self::local_dir`].
    pub fn volume(&self, number: u64) -> Volume {
        self.volumes[(number % self.volumes.len() as u64) as usize]
    }

    /// In a random local directory, which spreads spills over the disks.
    pub fn spill_place(&self) -> Place {
        let number = fastrand::u64(..);
        Place::spill(self.volume(number), Path::new(self.local_dir(number)))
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

fn local_dirs(options: &Options) -> Result<Vec<String>> {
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
        let made = std::fs::create_dir_all(&dir).and_then(|()| std::path::absolute(&dir));
        let dir = made.map_err(|cause| invalid(&Error::io("create", &dir, cause)))?;
        dir.into_os_string()
            .into_string()
            .map_err(|dir| invalid(&format_args!("{dir:?} is not UTF-8")))
    };
    dirs.into_iter().map(resolve).collect()
}
