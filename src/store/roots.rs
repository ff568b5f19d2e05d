//! A manager's local directories. One that fails is passed over for as long as another serves.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Disk, FileTarget, ShuffleDir, Volume};
use crate::error::{Error, ErrorKind, Result};
use crate::lock::lock;

/// For this long after a failure, a directory is tried only after the others.
const BACKOFF: Duration = Duration::from_secs(600);

pub(crate) struct Root {
    /// Absolute.
    pub path: String,
    pub(super) volume: Volume,
    has_others: bool,
    failed: Mutex<Option<Instant>>,
}

impl Root {
    pub fn dir(&self) -> &Path {
        Path::new(&self.path)
    }

    /// When it last failed, if that was lately.
    fn recent_failure(&self) -> Option<Instant> {
        lock(&self.failed).filter(|failed| failed.elapsed() < BACKOFF)
    }

    /// Records a failure if this directory may be to blame, and returns whether another is worth trying.
    pub(super) fn record_failure(&self, cause: &Error) -> bool {
        let is_to_blame = self.has_others && cause.kind() == ErrorKind::Io && !cause.is_shortage();
        if is_to_blame {
            if self.recent_failure().is_none() {
                log::warn!("using other local directories before {}: {cause}", self.path);
            }
            *lock(&self.failed) = Some(Instant::now());
        }
        is_to_blame
    }

    /// Writes a byte to a new file at `target`, to find a bad disk before a task relies on it. With only one
    /// directory there is no other to turn to, so it does nothing.
    pub(super) fn probe(&self, disk: &Disk, target: &FileTarget) -> Result<()> {
        if !self.has_others {
            return Ok(());
        }
        let file = Disk { sync: false, quota: None, ..*disk }.create(target)?;
        file.append(&[0]).and_then(|()| file.finish())
    }

    /// Where a spill goes. A cleaner of temporary files may have removed the directory while it was empty.
    pub(super) fn prepare_spill(self: &Arc<Self>, disk: &Disk) -> Result<FileTarget> {
        let (root, dir, label) = (Arc::clone(self), self.dir().to_owned(), "spill".to_owned());
        let target = FileTarget::Unfinished { root, dir, label };
        disk.create_dir(self.dir()).and_then(|()| self.probe(disk, &target)).map(|()| target)
    }
}

/// Never empty.
pub(crate) struct Roots(Vec<Arc<Root>>);

impl Roots {
    /// Makes the directories, and fails only if none can be made.
    pub fn new(paths: Vec<String>, disk: &Disk) -> Result<Self> {
        let has_others = paths.len() > 1;
        let (mut roots, mut failures) = (Vec::new(), Vec::new());
        for path in paths {
            let dir = PathBuf::from(&path);
            let made =
                std::fs::create_dir_all(&dir).map_err(|cause| Error::io("create", &dir, cause));
            let (volume, failed) = (Volume::of(&dir)?, Mutex::default());
            let root = Arc::new(Root { path, volume, has_others, failed });
            failures.extend(made.clone().err());
            if has_others && let Err(cause) = made.and_then(|()| root.prepare_spill(disk)) {
                root.record_failure(&cause);
            }
            roots.push(root);
        }
        if failures.len() == roots.len() { Err(failures.remove(0)) } else { Ok(Self(roots)) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Root>> {
        self.0.iter()
    }

    /// The directory to try first for `number`, such as a map id. It never changes, so two attempts with one
    /// map id reach the same commit log.
    pub fn first_choice(&self, number: u64) -> &Root {
        &self.0[(number % self.0.len() as u64) as usize]
    }

    /// Tries `work` in each directory from the first choice on, until one serves.
    pub fn try_each<T>(
        &self,
        number: u64,
        mut work: impl FnMut(&Arc<Root>) -> Result<T>,
    ) -> Result<T> {
        let mut order: Vec<_> = self.0.iter().collect();
        order.rotate_left((number % self.0.len() as u64) as usize);
        order.sort_by_cached_key(|root| root.recent_failure());
        let mut first_failure = None;
        for root in order {
            match work(root) {
                Err(cause) if root.record_failure(&cause) => _ = first_failure.get_or_insert(cause),
                outcome => return outcome,
            }
        }
        Err(first_failure.expect("there is a directory"))
    }

    /// Runs `prepare` in the directory for a map's output: the one where its map id is already committed, or
    /// else the first that works.
    pub fn prepare_map_dir<T>(
        &self,
        map_id: u64,
        dir_in: impl Fn(&Path) -> ShuffleDir,
        mut prepare: impl FnMut(&Arc<Root>) -> Result<T>,
    ) -> Result<T> {
        let has_it =
            |root: &&Arc<Root>| root.has_others && dir_in(root.dir()).map(map_id).is_committed();
        match self.iter().find(has_it) {
            Some(root) => prepare(root),
            None => self.try_each(map_id, prepare),
        }
    }

    /// Runs `work` in every directory. A failure in one that cannot be written either is only a warning.
    pub fn for_all(&self, disk: &Disk, mut work: impl FnMut(&Path) -> Result<()>) -> Result<()> {
        let excused = |root: &Arc<Root>| match work(root.dir()) {
            Err(cause) if root.has_others && root.prepare_spill(disk).is_err() => {
                root.record_failure(&cause).then_some(()).ok_or(cause)
            }
            outcome => outcome,
        };
        self.iter().map(excused).fold(Ok(()), Result::and)
    }
}
