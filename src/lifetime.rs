//! Keeps a manager's shuffles alive in directories, and no longer than they are wanted. `store/lease.rs` has
//! the rules of leases, and an example.
//!
//! - As a driver, the manager renews the leases of the shuffles that it registered, on one thread. When it is
//!   dropped, it removes those that are in the default temporary directory.
//! - As a worker, it renews a lease in the name of a driver on another machine, until that driver renews one
//!   itself. The driver learns of a directory only from a map status, and a map can run for longer than a
//!   lease.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use indexmap::IndexSet;

use crate::error::{Error, ErrorKind, Result};
use crate::lock::lock;
use crate::options::{KEEP_OUTPUT, LEASE, Options};
use crate::store::{Disk, Holder, Lease, LeaseState, Roots, ShuffleDir};
use crate::thread::{Process, Thread};
use crate::tracker::{Access, Handle, ShuffleKey};

/// How many of the latest unregistered shuffles a manager remembers, to refuse their late maps.
const REMEMBERED: usize = 1024;

pub(crate) struct Lifetimes {
    pub lease: Duration,
    keeps_output: bool,
    /// The local directory, if the host named none.
    temporary: Option<PathBuf>,
    process: Process,
    leases: Arc<Leases>,
    renewer: Mutex<Option<Thread>>,
    /// Latest first, each with whether this manager was its driver.
    unregistered: Mutex<VecDeque<(Access, bool)>>,
}

/// What the manager shares with the thread that renews its leases.
struct Leases {
    own_roots: Arc<Roots>,
    disk: Disk,
    length: Duration,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// The shuffles registered here, each with the directories that it is known to have output under.
    registered: HashMap<ShuffleKey, IndexSet<String>>,
    /// Other drivers' shuffles, each with a directory where that driver may not have renewed yet.
    unclaimed: HashMap<(ShuffleKey, String), Arc<WritersLease>>,
    /// The thread that renews the leases. It ends when it finds none.
    holder: Option<Holder>,
}

/// A lease that a worker renews in its driver's name. Each open writer holds a reference to it.
pub(crate) struct WritersLease {
    lease: Lease,
    /// Whether to go on renewing after the last writer has closed. That is needed for a plain directory, which
    /// the driver may never reach. With a block server, the driver takes over as soon as it has a status.
    outlasts_writers: bool,
}

impl Lifetimes {
    pub fn new(
        options: &Options,
        roots: &Arc<Roots>,
        disk: &Disk,
        temporary: Option<&Path>,
    ) -> Self {
        let (own_roots, disk, length) = (Arc::clone(roots), disk.clone(), options.duration(LEASE));
        Self {
            lease: length,
            keeps_output: options.switch(KEEP_OUTPUT),
            temporary: temporary.map(Path::to_owned),
            process: Process::current(),
            leases: Arc::new(Leases { own_roots, disk, length, held: Mutex::default() }),
            renewer: Mutex::default(),
            unregistered: Mutex::default(),
        }
    }

    /// Starts renewing the shuffle's leases, and returns the thread that does so. With `keepOutput` there is
    /// none.
    pub fn register(&self, key: ShuffleKey) -> Result<Option<Holder>> {
        if self.keeps_output {
            return Ok(None);
        }
        let mut held = lock(&self.leases.held);
        self.start_renewer(&mut held)?;
        held.registered.insert(key, IndexSet::new());
        Ok(held.holder)
    }

    fn start_renewer(&self, held: &mut Held) -> Result<()> {
        if held.holder.is_some() {
            return Ok(());
        }
        let (ready, readiness) = mpsc::channel();
        let leases = Arc::clone(&self.leases);
        let thread = Thread::spawn_sleeper("lease", move |sleep| {
            let _ = ready.send(Holder::current());
            while sleep(leases.length / Lease::RENEWALS) && leases.renew_all() {}
        })?;
        *lock(&self.renewer) = Some(thread);
        held.holder = Some(readiness.recv().map_err(|cause| Error::new(ErrorKind::Panic, cause))?);
        Ok(())
    }

    /// The lease that a writer puts on its output. `None` for a handle from 1.0, whose driver renews no leases.
    pub fn writers_lease(&self, handle: &Handle) -> Option<Lease> {
        match handle.terms.map(|terms| terms.holder) {
            Some(Some(driver)) if !self.keeps_output => Some(Lease::Begun(handle.lease, driver)),
            // A driver of 1.0 would renew none.
            None if !self.keeps_output => None,
            _ => Some(Lease::Kept),
        }
    }

    /// Renews the lease under `root` from now on, if the shuffle is registered here.
    pub fn hold(&self, key: ShuffleKey, root: &str) {
        let mut held = lock(&self.leases.held);
        let roots = held.registered.get_mut(&key).filter(|roots| !roots.contains(root));
        let holder = roots.map(|roots| roots.insert(root.to_owned())).and(held.holder);
        drop(held);
        if let Some(holder) = holder {
            self.leases.renew(key, root, Lease::Renewed(self.lease, holder));
        }
    }

    /// Renews a writer's `lease` under `root` until the driver takes over. That is needless if the driver runs
    /// on this machine, where a sweep can see whether it lives.
    pub fn hold_for_driver(
        &self,
        key: ShuffleKey,
        root: &str,
        lease: Option<Lease>,
        outlasts_writers: bool,
    ) -> Result<Option<Arc<WritersLease>>> {
        let Some(lease @ Lease::Begun(_, driver)) = lease else { return Ok(None) };
        if matches!(driver.is_alive(), Ok(Some(_))) {
            return Ok(None);
        }
        let mut held = lock(&self.leases.held);
        self.start_renewer(&mut held)?;
        let entry = held.unclaimed.entry((key, root.to_owned()));
        let begun = entry.or_insert_with(|| Arc::new(WritersLease { lease, outlasts_writers }));
        Ok(Some(Arc::clone(begun)))
    }

    pub fn unregister(&self, access: Access, is_driver: bool) {
        lock(&self.leases.held).registered.remove(&access.key);
        let mut unregistered = lock(&self.unregistered);
        unregistered.truncate(REMEMBERED - 1);
        unregistered.push_front((access, is_driver));
    }

    pub fn was_unregistered(&self, key: ShuffleKey) -> bool {
        lock(&self.unregistered).iter().any(|(access, _)| access.key == key)
    }

    /// The key and token with which to remove late output, if this manager registered the shuffle and has
    /// unregistered it.
    pub fn unregistered_access(&self, key: ShuffleKey) -> Option<Access> {
        let unregistered = lock(&self.unregistered);
        unregistered.iter().find(|(it, is_driver)| it.key == key && *is_driver).map(|(it, _)| *it)
    }
}

impl Leases {
    fn renew(&self, key: ShuffleKey, root: &str, lease: Lease) {
        if let Err(cause) = key.dir(Path::new(root)).renew(&self.disk, lease) {
            log::warn!("the lease of shuffle {} may run out: {cause}", key.id);
        }
    }

    /// Renews every lease once. Returns false if there is none, and the renewing thread must then end.
    fn renew_all(&self) -> bool {
        let mut held = lock(&self.held);
        let (registered, unclaimed) = (held.registered.clone(), held.unclaimed.clone());
        held.holder = held.holder.filter(|_| !registered.is_empty() || !unclaimed.is_empty());
        let Some(holder) = held.holder else { return false };
        drop(held);
        // Workers that share this manager's directories may have written there before any status came.
        let own: IndexSet<_> = self.own_roots.iter().map(|root| root.path.clone()).collect();
        for (key, named) in &registered {
            for root in named.union(&own) {
                self.renew(*key, root, Lease::Renewed(self.length, holder));
            }
        }
        unclaimed
            .into_iter()
            .for_each(|(key_and_root, begun)| self.renew_unclaimed(key_and_root, begun));
        if !registered.is_empty() {
            for root in registered.values().flatten().chain(&own).collect::<HashSet<_>>() {
                let removed = self.remove_ended(holder, Path::new(root));
                removed.unwrap_or_else(|cause| log::debug!("a sweep {cause}"));
            }
        }
        true
    }

    fn renew_unclaimed(&self, key_and_root: (ShuffleKey, String), begun: Arc<WritersLease>) {
        let is_unclaimed =
            key_and_root.0.dir(Path::new(&key_and_root.1)).is_unclaimed().unwrap_or(true);
        if is_unclaimed {
            self.renew(key_and_root.0, &key_and_root.1, begun.lease);
        }
        let mut held = lock(&self.held);
        // One reference is the table's, and one is this call's.
        let has_writers = Arc::strong_count(&begun) > 2;
        if !(has_writers || is_unclaimed && begun.outlasts_writers) {
            held.unclaimed.remove(&key_and_root);
        }
    }

    /// Removes the directories under `root` that have a lease in the name of `holder`, but belong to no
    /// registered shuffle. A map that outlives its shuffle leaves those, and no sweep removes them while
    /// `holder` lives.
    fn remove_ended(&self, holder: Holder, root: &Path) -> Result<()> {
        // Listed first, so that a shuffle that is registered meanwhile is not taken for one that is over.
        let found = ShuffleDir::held_by(holder, root)?;
        let path_of = |key: &ShuffleKey| key.dir(root).path().to_owned();
        let live: HashSet<_> = lock(&self.held).registered.keys().map(path_of).collect();
        let ended = found.iter().filter(|dir| !live.contains(dir.path()));
        ended.map(ShuffleDir::remove).fold(Ok(()), Result::and)
    }
}

impl Drop for Lifetimes {
    fn drop(&mut self) {
        // A forked child's copy must leave the parent's output alone.
        if self.process.is_ancestor() {
            return;
        }
        let keys: Vec<_> = lock(&self.leases.held).registered.keys().copied().collect();
        for dir in self.temporary.iter().flat_map(|root| keys.iter().map(|key| key.dir(root))) {
            if dir.lease_state().is_ok_and(|standing| standing != LeaseState::Kept) {
                let removed = dir.remove().and_then(|()| dir.remove_served());
                removed.unwrap_or_else(|cause| log::warn!("{cause}"));
            }
        }
        // Readers in other processes get a whole lease in which to finish.
        self.leases.renew_all();
    }
}
