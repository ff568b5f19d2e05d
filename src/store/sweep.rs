//! Removes what dead processes left in the local directories. A sweep waits for no lock, and its cost
//! follows the number of shuffles, not of their maps.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::commit_log::CommitLog;
use super::dir::{PREFIX, REMOVED};
use super::served::LEASE;
use super::volume::UNFINISHED;
use super::{Roots, ShuffleDir, Standing, Volume, disk};
use crate::error::Result;

const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// A pause is also this many times the sweep before it.
const PAUSE_PER_SWEEP: u32 = 200;

pub(crate) struct Sweeper {
    roots: Arc<Roots>,
    due: Mutex<Instant>,
}

impl Sweeper {
    pub fn new(roots: Arc<Roots>) -> Self {
        Self { roots, due: Mutex::new(Instant::now()) }
    }

    /// Failures are passed over: a shared directory holds other users' files too.
    pub fn sweep_if_due(&self) {
        let start = Instant::now();
        let Some(mut due) = self.due.try_lock().ok().filter(|due| **due <= start) else { return };
        let pass_over = |cause| log::debug!("a sweep {cause}");
        for (root, volume) in self.roots.iter().map(|root| (root.dir(), root.volume)) {
            for name in disk::list(root, PREFIX).map_err(pass_over).unwrap_or_default() {
                self.sweep(root, volume, &name).unwrap_or_else(pass_over);
            }
        }
        *due = Instant::now() + LEAST_PAUSE.max(start.elapsed() * PAUSE_PER_SWEEP);
    }

    fn sweep(&self, root: &Path, volume: Volume, name: &str) -> Result<()> {
        match ShuffleDir::parse(root, name) {
            None if name.starts_with(UNFINISHED) => volume.sweep(root, name, |_| Ok(true)),
            Some((dir, "")) => dir.sweep(volume),
            Some((dir, REMOVED)) => {
                let doomed = dir.path.with_extension(REMOVED);
                match disk::lock_dir(&doomed) {
                    Ok((_, false)) => Ok(()),
                    _ => disk::remove_tree(&doomed).map(drop),
                }
            }
            Some((dir, LEASE)) => dir.sweep_served(),
            _ => Ok(()),
        }
    }
}

impl ShuffleDir {
    fn sweep(&self, volume: Volume) -> Result<()> {
        if self.standing()? == Standing::RunOut && !self.is_served()? {
            log::info!("sweeping {}, whose lease has run out", self.path.display());
            return self.remove().and_then(|()| self.sweep_served());
        }
        if volume.nameless
            && let Some(log) = CommitLog::try_lock(&self.path)?
        {
            self.mend(&log)?;
        }
        let pending = self.pending();
        let sweep = |name: &String| volume.sweep(&pending, name, |label| self.release(label));
        disk::list(&pending, UNFINISHED)?.iter().map(sweep).fold(Ok(()), Result::and)
    }

    /// A commit renames its index last, so one that died half way still has an unfinished file. That
    /// may go once the files that it did publish have.
    fn release(&self, label: &str) -> Result<bool> {
        let Some(files) = Self::labelled(label).map(|id| self.map(id)) else { return Ok(false) };
        let Some(_turn) = CommitLog::try_lock(&self.path)? else {
            return Ok(!CommitLog::exists(&self.path)?);
        };
        if !files.has_index(false)? {
            files.remove_unindexed()?;
        }
        Ok(true)
    }
}
