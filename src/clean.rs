//! Finds the shuffles in some directories, and removes the abandoned ones. `cutdeck clean` is built on this.
//!
//! Managers remove a shuffle whose lease has run out. What 1.0 wrote has no lease, so only its age tells.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::error::{Error, Result};
use crate::store::{LeaseState, ShuffleDir};

/// Whether a shuffle's output is still wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum State {
    /// Its lease has run out, or it has none and is old.
    Abandoned,
    /// It has no lease, and was written too lately to tell.
    Recent,
    /// Its lease is running.
    Leased,
    /// Its host asked for it to be kept.
    Kept,
}

/// One shuffle, in every directory that has some of it.
pub struct StoredShuffle(Vec<ShuffleDir>);

impl StoredShuffle {
    /// The shuffles directly in `roots`. Give all of a job's directories, as its lease may be in only one.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if a directory cannot be listed.
    pub fn find(roots: &[PathBuf]) -> Result<Vec<Self>> {
        let mut found = BTreeMap::<_, BTreeMap<_, _>>::new();
        for root in roots {
            let names = fs::read_dir(root).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            for entry in names.map_err(|cause| Error::io("list", root, cause))? {
                let name = entry.file_name();
                let Some((dir, _)) = name.to_str().and_then(|name| ShuffleDir::parse(root, name))
                else {
                    continue;
                };
                if dir.parts().contains(&entry.path()) {
                    let name = dir.path().file_name().map(ToOwned::to_owned);
                    found.entry(name).or_default().insert(root, dir);
                }
            }
        }
        Ok(found.into_values().map(|dirs| Self(dirs.into_values().collect())).collect())
    }

    /// Its directory under each root that has some of it.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(ShuffleDir::path)
    }

    /// Its state and its size. With no lease, it is old once nothing has been written for `idle`.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if its files cannot be listed or read.
    pub fn examine(&self, idle: Duration) -> Result<(State, u64)> {
        let (mut state, mut total) = (State::Abandoned, 0);
        for dir in &self.0 {
            let mut extent = Extent { bytes: 0, written: SystemTime::UNIX_EPOCH };
            dir.parts().iter().try_for_each(|part| extent.add(part))?;
            let is_old = extent.written.elapsed().unwrap_or_default() >= idle;
            total += extent.bytes;
            state = state.max(match dir.lease_state()? {
                LeaseState::Kept => State::Kept,
                LeaseState::Running => State::Leased,
                _ if dir.is_served()? => State::Leased,
                LeaseState::Unleased if !is_old && dir.path().exists() => State::Recent,
                LeaseState::Unleased | LeaseState::RunOut => State::Abandoned,
            });
        }
        Ok((state, total))
    }

    /// Removes it, whatever its state.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if a file cannot be removed.
    pub fn remove(&self) -> Result<()> {
        let remove = |dir: &ShuffleDir| dir.remove().and_then(|()| dir.remove_served());
        self.0.iter().map(remove).fold(Ok(()), Result::and)
    }
}

struct Extent {
    bytes: u64,
    written: SystemTime,
}

impl Extent {
    /// Adds a file or a tree, which may go meanwhile. It follows no link.
    fn add(&mut self, path: &Path) -> Result<()> {
        let mut look = || {
            let found = path.symlink_metadata()?;
            self.written = self.written.max(found.modified()?);
            if found.is_dir() {
                return fs::read_dir(path)?.collect();
            }
            self.bytes += found.len();
            Ok::<Vec<_>, std::io::Error>(Vec::new())
        };
        match look() {
            Ok(entries) => entries.iter().try_for_each(|entry| self.add(&entry.path())),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(()),
            Err(cause) => Err(Error::io("examine", path, cause)),
        }
    }
}
