//! The indexes that readers have used lately, so that a block costs one open, not two.
//!
//! The data file is examined for every block all the same, so an output that is lost or replaced is noticed.

use std::ffi::OsString;
use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rapidhash::RapidHashMap;

use super::ShuffleDir;
use super::disk::ReadFile;
use super::open_files::OpenFiles;
use super::output::MapFiles;
use crate::error::Result;
use crate::lock::lock;

const MOST_BYTES: usize = 16 << 20;
/// The indexes also stay under one part in this many of the memory budget.
const BUDGET_PARTS: usize = 16;
/// Reading a larger index whole, for one block, would cost more than it might save.
const LARGEST_INDEX: usize = 1 << 20;
/// What keeping an index costs beyond its offsets.
const OVERHEAD: usize = 256;
/// Readers cycle through all the maps, so an LRU cache that is too small would never hit. Instead a full cache
/// takes no more, and a miss empties a cache that is older than this.
const MAX_AGE: Duration = Duration::from_secs(10);
/// A read of this many blocks keeps their files open, if they average no more than `SMALL_BLOCK`.
const MANY_BLOCKS: usize = 64;
const SMALL_BLOCK: u64 = 16 << 10;

pub(crate) struct Indexes {
    limit: usize,
    open_files: OpenFiles,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    by_dir: RapidHashMap<OsString, RapidHashMap<u64, Index>>,
    bytes: usize,
    since: Option<Instant>,
}

struct Index {
    data: Stamp,
    /// Empty for an index that is too large or does not fit its data, which is read each time.
    offsets: Box<[u32]>,
}

/// Tells a data file from one that has changed, or has taken its place.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    len: u64,
    written: (i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(file: Metadata) -> Self {
        Self { inode: file.ino(), len: file.len(), written: (file.mtime(), file.mtime_nsec()) }
    }
}

impl Index {
    fn read(files: MapFiles<'_>, data: Stamp, largest: usize) -> Result<Self> {
        let file = ReadFile::open(files.path("index"), false)?;
        let len = Some(file.examine()?.len()).filter(|len| *len <= largest as u64).unwrap_or(0);
        let mut stored = vec![[0; 8]; len as usize / 8];
        file.read_at(0, stored.as_flattened_mut())?;
        let offsets = stored.into_iter().map(u64::from_be_bytes);
        let fits = data.len <= u32::MAX.into()
            && offsets.clone().is_sorted()
            && offsets.clone().next_back() == Some(data.len);
        let offsets = if fits { offsets.map(|at| at as u32).collect() } else { Box::default() };
        Ok(Self { data, offsets })
    }

    fn locate(&self, partitions: &Range<u32>) -> Option<Range<u64>> {
        let offset = |partition: u32| self.offsets.get(partition as usize).copied().map(u64::from);
        Some(offset(partitions.start)?..offset(partitions.end)?)
    }

    fn bytes(&self) -> usize {
        size_of_val(&*self.offsets) + OVERHEAD
    }
}

impl Indexes {
    pub fn new(budget: usize) -> Self {
        let (open_files, kept) = Default::default();
        Self { limit: MOST_BYTES.min(budget / BUDGET_PARTS), open_files, kept }
    }

    /// Whether a read of blocks with these sizes would spend its time opening files.
    pub fn should_keep_open(sizes: impl ExactSizeIterator<Item = u64>) -> bool {
        let count = sizes.len();
        count >= MANY_BLOCKS && sizes.fold(0, u64::saturating_add) / count as u64 <= SMALL_BLOCK
    }

    /// Opens a map's data file, and finds the bytes that hold `partitions`.
    pub fn open(
        &self,
        files: MapFiles<'_>,
        partitions: Range<u32>,
        mapped: bool,
        keep_open: bool,
    ) -> Result<(Arc<ReadFile>, Range<u64>)> {
        let (data, metadata) = if keep_open {
            self.open_files.open(files, mapped)?
        } else {
            let data = ReadFile::open(files.path("data"), mapped)?;
            data.examine().map(|metadata| (Arc::new(data), metadata))?
        };
        let known = self.locate(files, metadata.into(), &partitions)?;
        Ok((data, known.map_or_else(|| files.locate(partitions), Ok)?))
    }

    fn locate(
        &self,
        files: MapFiles<'_>,
        data: Stamp,
        partitions: &Range<u32>,
    ) -> Result<Option<Range<u64>>> {
        let (dir, mut kept) = (files.dir.path.as_os_str(), lock(&self.kept));
        let found = kept.by_dir.get(dir).and_then(|maps| maps.get(&files.map_id));
        if let Some(index) = found.filter(|index| index.data == data) {
            return Ok(index.locate(partitions));
        }
        if kept.since.is_none_or(|since| since.elapsed() > MAX_AGE) {
            *kept = Kept { since: Some(Instant::now()), ..Kept::default() };
        }
        if kept.bytes >= self.limit {
            return Ok(None);
        }
        drop(kept);
        let index = Index::read(files, data, LARGEST_INDEX.min(self.limit))?;
        let (bytes, mut kept) = (index.locate(partitions), lock(&self.kept));
        kept.bytes += index.bytes();
        let replaced = kept.by_dir.entry(dir.to_owned()).or_default().insert(files.map_id, index);
        kept.bytes -= replaced.as_ref().map_or(0, Index::bytes);
        Ok(bytes)
    }

    /// Forgets this shuffle's indexes under every root, since readers use other managers' too.
    pub fn forget(&self, dir: &ShuffleDir) {
        self.open_files.close(dir);
        let Kept { by_dir, bytes, .. } = &mut *lock(&self.kept);
        let same = |path: &OsString| Path::new(path).file_name() == dir.path.file_name();
        for (_, maps) in by_dir.extract_if(|path, _| same(path)) {
            *bytes -= maps.values().map(Index::bytes).sum::<usize>();
        }
    }
}
