//! The leases in a shuffle's directory, which tell any process that finds it whether its driver still wants it.
//!
//! A lease is an empty directory. Its name gives its kind, its length and its [`Holder`], and its modification
//! time is its last renewal. So it is made and renewed in one step, holders never overwrite each other, and no
//! other account can forge one. A sweep removes a shuffle once all of its leases have run out.
//!
//! For example, with a lease of an hour, and a driver on another machine that shares the directory:
//!
//! | Time | Event | In `leases/` |
//! |---|---|---|
//! | 0:00 | A writer opens | `begun-3600000-<driver>`, which the worker renews |
//! | 0:05 | The driver gets the map's status | Also `renewed-3600000-<driver>`, which it renews every 12 minutes |
//! | 2:00 | The driver dies | Nothing is renewed any more |
//! | 3:00 | Both leases are over an hour old | The next sweep removes the shuffle |
//!
//! Two rules extend a lease. It never runs out while its holder is a live thread on this machine. And a shuffle
//! is *unclaimed* while it has only `begun` leases: if its driver cannot be looked up, it then stays for a
//! week.

use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use super::dir::PREFIX;
use super::disk::{self, step, unless_absent};
use super::{Disk, Holder, ShuffleDir};
use crate::error::Result;

/// How long an unclaimed shuffle stays, if its driver cannot be looked up.
const UNCLAIMED_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lease {
    /// Taken by a writer, in the name of the driver's thread.
    Begun(Duration, Holder),
    /// Renewed by the driver's thread, or by the thread of a block server that hears from the driver.
    Renewed(Duration, Holder),
    /// The host wants the output until it unregisters the shuffle.
    Kept,
}

/// What the leases in a directory add up to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LeaseState {
    /// There are none, as in what 1.0 wrote.
    Unleased,
    Kept,
    Running,
    RunOut,
}

impl Lease {
    /// How often a lease is renewed within its length, so that it survives three failed renewals in a row.
    pub const RENEWALS: u32 = 5;

    pub fn name(self) -> String {
        match self {
            Self::Begun(length, holder) => format!("begun-{}-{holder}", length.as_millis()),
            Self::Renewed(length, holder) => format!("renewed-{}-{holder}", length.as_millis()),
            Self::Kept => "kept".to_owned(),
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        let length = |millis: &str| millis.parse().ok().map(Duration::from_millis);
        match name.split('-').collect::<Vec<_>>()[..] {
            ["begun", millis, by] => Some(Self::Begun(length(millis)?, Holder::parse(by)?)),
            ["renewed", millis, by] => Some(Self::Renewed(length(millis)?, Holder::parse(by)?)),
            ["kept"] => Some(Self::Kept),
            _ => None,
        }
    }

    fn holder(self) -> Option<Holder> {
        match self {
            Self::Begun(_, holder) | Self::Renewed(_, holder) => Some(holder),
            Self::Kept => None,
        }
    }

    fn is_running(self, age: Duration, is_claimed: bool) -> Result<bool> {
        Ok(match self {
            Self::Kept => true,
            Self::Renewed(length, holder) => age <= length || holder.is_alive()? == Some(true),
            Self::Begun(length, driver) => {
                age <= length || driver.is_alive()?.unwrap_or(!is_claimed && age <= UNCLAIMED_TIME)
            }
        })
    }
}

impl LeaseState {
    /// The state, given each lease and its age. `None` is a lease that a later version wrote, and counts as
    /// running.
    pub fn of(leases: &[(Option<Lease>, Duration)]) -> Result<Self> {
        if leases.iter().any(|(lease, _)| *lease == Some(Lease::Kept)) {
            return Ok(Self::Kept);
        }
        let is_claimed = leases.iter().any(|(lease, _)| matches!(lease, Some(Lease::Renewed(..))));
        for (lease, age) in leases {
            if lease.map_or(Ok(true), |lease| lease.is_running(*age, is_claimed))? {
                return Ok(Self::Running);
            }
        }
        Ok(if leases.is_empty() { Self::Unleased } else { Self::RunOut })
    }
}

impl ShuffleDir {
    fn leases_dir(&self) -> PathBuf {
        self.path.join("leases")
    }

    /// Starts `lease` anew, and makes the shuffle's directory if need be.
    pub(super) fn take_lease(&self, disk: &Disk, lease: Lease) -> Result<()> {
        let path = self.leases_dir().join(lease.name());
        step("create", &path, || touch_dir(disk, &path, true))
    }

    /// Starts `lease` anew, but only if the shuffle has leases here. It never creates the shuffle's directory.
    pub fn renew(&self, disk: &Disk, lease: Lease) -> Result<()> {
        let path = self.leases_dir().join(lease.name());
        step("renew", &path, || unless_absent(touch_dir(disk, &path, false)))
    }

    /// Lets the leases of `holder` run out although it lives.
    pub fn give_up_leases(&self, holder: Holder) -> Result<()> {
        for (path, lease) in self.leases()? {
            if let Some(Lease::Renewed(length, by)) = lease
                && by == holder
            {
                let unheld = path.with_file_name(Lease::Renewed(length, Holder::default()).name());
                step("renew", &path, || unless_absent(std::fs::rename(&path, &unheld)))?;
            }
        }
        Ok(())
    }

    /// The shuffles under `root` that have a lease in the name of `holder`.
    pub fn held_by(holder: Holder, root: &Path) -> Result<Vec<Self>> {
        // Threads that cannot be looked up all have the same name.
        let is_held = |lease: Lease| holder != Holder::default() && lease.holder() == Some(holder);
        let held = |name: &String| {
            let (dir, _) = Self::parse(root, name).filter(|(_, extension)| extension.is_empty())?;
            // One that cannot be listed is another user's.
            let leases = dir.leases().ok()?;
            leases.into_iter().any(|(_, lease)| lease.is_some_and(is_held)).then_some(dir)
        };
        Ok(disk::list(root, PREFIX)?.iter().filter_map(held).collect())
    }

    /// Whether it has leases, but only from writers.
    pub fn is_unclaimed(&self) -> Result<bool> {
        let leases = self.leases()?;
        let is_begun = |(_, lease): &(_, Option<Lease>)| matches!(lease, Some(Lease::Begun(..)));
        Ok(!leases.is_empty() && leases.iter().all(is_begun))
    }

    pub fn lease_state(&self) -> Result<LeaseState> {
        let mut leases = Vec::new();
        for (path, lease) in self.leases()? {
            // One that is gone has just been renamed.
            leases.push((lease, disk::examine(&path)?.as_ref().map_or(Duration::ZERO, disk::age)));
        }
        LeaseState::of(&leases)
    }

    fn leases(&self) -> Result<Vec<(PathBuf, Option<Lease>)>> {
        let dir = self.leases_dir();
        Ok(disk::list(&dir, "")?.iter().map(|name| (dir.join(name), Lease::parse(name))).collect())
    }
}

/// Sets a directory's time to that of its file system's clock, or makes it.
fn touch_dir(disk: &Disk, path: &Path, with_parents: bool) -> std::io::Result<()> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let times = Timestamps { last_access: now, last_modification: now };
    match utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).map_err(std::io::Error::from) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let made = DirBuilder::new().recursive(with_parents).mode(disk.dir_mode()).create(path);
            disk::except(&[ErrorKind::AlreadyExists], made)
        }
        touched => touched,
    }
}
