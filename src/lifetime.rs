//! How long a manager's shuffles stay in directories: it renews their leases while it lives, and takes
//! those in the temporary directory with it.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indexmap::IndexSet;

use crate::error::{Error, ErrorKind, Result};
use crate::lock::lock;
use crate::options::{KEEP_OUTPUT, LEASE, Options};
use crate::store::{Disk, Holder, Lease, Standing};
use crate::thread::{Process, Thread};
use crate::tracker::{Access, Handle, ShuffleKey};

/// How many of the latest unregistered shuffles a manager remembers, to refuse their late maps.
const REMEMBERED: usize = 1024;

pub(crate) struct Lifetimes {
    pub lease: Duration,
    keeps_output: bool,
    disk: Disk,
    /// The local directory, if the host named none.
    temporary: Option<PathBuf>,
    process: Process,
    registered: Arc<Mutex<Registered>>,
    /// Closing the channel ends the thread.
    renewer: Mutex<Option<(mpsc::Sender<()>, Thread)>>,
    /// Latest first, each with whether this manager was its driver.
    unregistered: Mutex<VecDeque<(Access, bool)>>,
}

#[derive(Default)]
struct Registered {
    /// The directories that each shuffle is known to have output under.
    roots: HashMap<ShuffleKey, IndexSet<String>>,
    /// The thread that renews the leases. It ends when it finds no shuffle.
    holder: Option<Holder>,
}

impl Lifetimes {
    pub fn new(options: &Options, disk: &Disk, temporary: Option<&Path>) -> Self {
        Self {
            lease: options.duration(LEASE),
            keeps_output: options.switch(KEEP_OUTPUT),
            disk: disk.clone(),
            temporary: temporary.map(Path::to_owned),
            process: Process::current(),
            registered: Arc::default(),
            renewer: Mutex::default(),
            unregistered: Mutex::default(),
        }
    }

    /// Returns the holder of the shuffle's leases. Output that is kept needs none.
    pub fn register(&self, key: ShuffleKey) -> Result<Option<Holder>> {
        if self.keeps_output {
            return Ok(None);
        }
        let mut registered = lock(&self.registered);
        if registered.holder.is_none() {
            registered.holder = Some(self.start_renewer()?);
        }
        registered.roots.insert(key, IndexSet::new());
        Ok(registered.holder)
    }

    fn start_renewer(&self) -> Result<Holder> {
        let ((stop, stopped), (ready, readiness)) = (mpsc::channel(), mpsc::channel());
        let (registered, disk, length) =
            (Arc::clone(&self.registered), self.disk.clone(), self.lease);
        let thread = Thread::spawn("lease", move || {
            let _ = ready.send(Holder::current());
            while stopped.recv_timeout(length / Lease::RENEWALS) == Err(RecvTimeoutError::Timeout)
                && renew_all(&registered, &disk, length)
            {}
        })?;
        *lock(&self.renewer) = Some((stop, thread));
        readiness.recv().map_err(|cause| Error::new(ErrorKind::Panic, cause))
    }

    /// The lease that a writer begins.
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
        let mut registered = lock(&self.registered);
        let roots = registered.roots.get_mut(&key).filter(|roots| !roots.contains(root));
        let holder = roots.map(|roots| roots.insert(root.to_owned())).and(registered.holder);
        drop(registered);
        if let Some(holder) = holder {
            renew(key, root, &self.disk, Lease::Renewed(self.lease, holder));
        }
    }

    pub fn unregister(&self, access: Access, is_driver: bool) {
        lock(&self.registered).roots.remove(&access.key);
        let mut unregistered = lock(&self.unregistered);
        unregistered.truncate(REMEMBERED - 1);
        unregistered.push_front((access, is_driver));
    }

    pub fn was_unregistered(&self, key: ShuffleKey) -> bool {
        lock(&self.unregistered).iter().any(|(access, _)| access.key == key)
    }

    /// The way to a shuffle that this manager registered, and has unregistered.
    pub fn ended(&self, key: ShuffleKey) -> Option<Access> {
        let unregistered = lock(&self.unregistered);
        unregistered.iter().find(|(it, is_driver)| it.key == key && *is_driver).map(|(it, _)| *it)
    }
}

fn renew(key: ShuffleKey, root: &str, disk: &Disk, lease: Lease) {
    if let Err(cause) = key.dir(Path::new(root)).renew(disk, lease) {
        log::warn!("the lease of shuffle {} may run out: {cause}", key.id);
    }
}

/// Says whether there is any shuffle. If not, the thread that holds the leases must end.
fn renew_all(registered: &Mutex<Registered>, disk: &Disk, length: Duration) -> bool {
    let mut registered = lock(registered);
    let shuffles = registered.roots.clone();
    registered.holder = registered.holder.filter(|_| !shuffles.is_empty());
    let Some(holder) = registered.holder else { return false };
    drop(registered);
    for (key, roots) in shuffles {
        roots.iter().for_each(|root| renew(key, root, disk, Lease::Renewed(length, holder)));
    }
    true
}

impl Drop for Lifetimes {
    fn drop(&mut self) {
        // A forked child's copy must leave the parent's output alone.
        if self.process.is_ancestor() {
            return std::mem::forget(self.renewer.get_mut().map(Option::take));
        }
        let keys: Vec<_> = lock(&self.registered).roots.keys().copied().collect();
        for dir in self.temporary.iter().flat_map(|root| keys.iter().map(|key| key.dir(root))) {
            if dir.standing().is_ok_and(|standing| standing != Standing::Kept) {
                let removed = dir.remove().and_then(|()| dir.remove_served());
                removed.unwrap_or_else(|cause| log::warn!("{cause}"));
            }
        }
        // Readers in other processes get a whole lease in which to finish.
        renew_all(&self.registered, &self.disk, self.lease);
    }
}
