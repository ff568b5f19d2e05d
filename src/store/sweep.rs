//! Removes what dead processes left in the local directories. A sweep waits for no lock, and its cost
//! follows the number of shuffles, not of their maps.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::commit_log::CommitLog;
use super::dir::{PREFIX, REMOVED};
use super::served::LEASE;
use super::volume::UNFINISHED;
use super::{LeaseState, Roots, ShuffleDir, Volume, disk};
use crate::error::Result;

const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a sweep is at least this many times as long as the sweep took.
const PAUSE_PER_SWEEP: u32 = 200;
/// The wall clock may gain this much between two sweeps before that counts as a jump.
const MOST_DRIFT: Duration = Duration::from_secs(60);

pub(crate) struct Sweeper {
    roots: Arc<Roots>,
    /// How long drivers get to renew their leases after the clock has jumped.
    grace: Duration,
    schedule: Mutex<Schedule>,
}

struct Schedule {
    due: Instant,
    /// The time of the last sweep, by both clocks.
    last: (Instant, SystemTime),
    leases_count_from: Instant,
}

impl Schedule {
    /// Whether a lease's age can be believed now. After the machine has slept or its clock was set forward,
    /// every lease looks old, so none may expire for the length of `grace`.
    fn trusts_ages(&mut self, now: (Instant, SystemTime), grace: Duration) -> bool {
        let (then, wall_then) = std::mem::replace(&mut self.last, now);
        if now.1.duration_since(wall_then).unwrap_or_default() > now.0 - then + MOST_DRIFT {
            self.leases_count_from = now.0 + grace;
        }
        self.leases_count_from <= now.0
    }
}

impl Sweeper {
    pub fn new(roots: Arc<Roots>, grace: Duration) -> Self {
        let now = Instant::now();
        let schedule =
            Schedule { due: now, last: (now, SystemTime::now()), leases_count_from: now };
        Self { roots, grace, schedule: Mutex::new(schedule) }
    }

    /// Failures are passed over: a shared directory holds other users' files too.
    pub fn sweep_if_due(&self) {
        let start = Instant::now();
        let schedule = self.schedule.try_lock().ok().filter(|schedule| schedule.due <= start);
        let Some(mut schedule) = schedule else { return };
        let ends_leases = schedule.trusts_ages((start, SystemTime::now()), self.grace);
        let pass_over = |cause| log::debug!("a sweep {cause}");
        for (root, volume) in self.roots.iter().map(|root| (root.dir(), root.volume)) {
            for name in disk::list(root, PREFIX).map_err(pass_over).unwrap_or_default() {
                Self::sweep(root, volume, &name, ends_leases).unwrap_or_else(pass_over);
            }
        }
        schedule.due = Instant::now() + LEAST_PAUSE.max(start.elapsed() * PAUSE_PER_SWEEP);
    }

    fn sweep(root: &Path, volume: Volume, name: &str, ends_leases: bool) -> Result<()> {
        match ShuffleDir::parse(root, name) {
            None if name.starts_with(UNFINISHED) => volume.sweep(root, name, |_| Ok(true)),
            Some((dir, "")) => dir.sweep(volume, ends_leases),
            Some((dir, REMOVED)) => {
                let doomed = dir.path.with_extension(REMOVED);
                match disk::lock_dir(&doomed) {
                    Ok((_, false)) => Ok(()),
                    _ => disk::remove_tree(&doomed).map(drop),
                }
            }
            Some((dir, LEASE)) if ends_leases => dir.sweep_served(),
            _ => Ok(()),
        }
    }
}

impl ShuffleDir {
    fn sweep(&self, volume: Volume, ends_leases: bool) -> Result<()> {
        if ends_leases && self.lease_state()? == LeaseState::RunOut && !self.is_served()? {
            log::info!("sweeping {}, whose lease has run out", self.path.display());
            return self.remove().and_then(|()| self.sweep_served());
        }
        if volume.nameless
            && let Some(log) = CommitLog::try_lock(&self.path)?
        {
            self.roll_back(&log)?;
        }
        let pending = self.pending();
        let sweep = |name: &String| volume.sweep(&pending, name, |label| self.release(label));
        disk::list(&pending, UNFINISHED)?.iter().map(sweep).fold(Ok(()), Result::and)
    }

    /// Prepares to remove a dead writer's unfinished file, and returns whether it may go. If that writer died
    /// half way through its commit, the files that it did publish are removed first, since nothing else would
    /// lead to them.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Disk, Holder, Lease};

    #[test]
    fn no_lease_ends_just_after_the_clock_has_jumped() {
        let (root, hour) = (tempfile::tempdir().unwrap(), Duration::from_secs(3600));
        let disk = Disk { mode: 0o600, sync: false, quota: None };
        let roots = Arc::new(Roots::new(vec![root.path().display().to_string()], &disk).unwrap());
        let dir = ShuffleDir::new(root.path(), 0, 0);
        dir.take_lease(&disk, Lease::Renewed(Duration::ZERO, Holder::default())).unwrap();
        std::thread::sleep(Duration::from_millis(20));
        for (grace, stays) in [(hour, true), (Duration::ZERO, false)] {
            let mut sweeper = Sweeper::new(Arc::clone(&roots), grace);
            sweeper.schedule.get_mut().unwrap().last.1 -= 8 * hour;
            for _ in 0..2 {
                sweeper.schedule.get_mut().unwrap().due = Instant::now();
                sweeper.sweep_if_due();
                assert_eq!(dir.path().exists(), stays);
            }
        }
    }
}
