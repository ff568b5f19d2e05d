//! What a server knows of each shuffle: its lease, and the state of its merge.
//!
//! A merge is open until it is finalized, or until the server restarts. A merged block only grows
//! while the merge is open, and is only served once it is not. A dropped shuffle stays dropped, so
//! that a request that was on its way cannot bring files back.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::merge::OpenMerge;
use super::meters::Meters;
use crate::error::{Error, ErrorKind, Result};
use crate::lock::lock;
use crate::net::protocol::SegmentId;
use crate::options::MAX_MERGED_BYTES;
use crate::store::{Disk, Holder, Indexes, Lease, LeaseState, Roots, ShuffleDir};
use crate::tracker::ShuffleKey;

/// A pushed segment counts as at least this many bytes against the limit on merged blocks, which bounds the set
/// of their ids in memory.
const LEAST_CHARGE: u64 = 1024;
/// How long a dropped shuffle is remembered. A request after that can make files again, which go when its lease
/// runs out.
const TOMBSTONE_TIME: Duration = Duration::from_secs(600);

pub(super) struct Shuffles {
    /// The server's thread, once it runs.
    pub holder: OnceLock<Holder>,
    pub indexes: Indexes,
    roots: Arc<Roots>,
    disk: Disk,
    merged_limit: u64,
    merged_bytes: AtomicU64,
    gathered: Arc<AtomicUsize>,
    /// Each shuffle, and when its lease is next checked. This lock is never held during disk operations.
    known: Mutex<HashMap<ShuffleKey, (Instant, Shared)>>,
}

type Shared = Arc<Mutex<Shuffle>>;

#[derive(Default)]
struct Shuffle {
    phase: Phase,
    /// Its part of `merged_bytes`.
    charged: u64,
}

#[derive(Default)]
enum Phase {
    #[default]
    Unpushed,
    Open(OpenMerge),
    Finalized,
    /// Its lease has run out, and it is being removed.
    Expired,
    Dropped,
}

impl Shuffles {
    /// Takes over what is left of the leases of an earlier server.
    pub fn recover(roots: &Arc<Roots>, disk: &Disk, merged_limit: u64) -> Self {
        let (roots, disk, (holder, merged_bytes, gathered, known)) =
            (Arc::clone(roots), disk.clone(), Default::default());
        let indexes = Indexes::new(usize::MAX);
        let shuffles =
            Self { holder, indexes, roots, disk, merged_limit, merged_bytes, gathered, known };
        shuffles.adopt();
        shuffles
    }

    /// Takes over the leases on disk that it does not know of.
    pub fn adopt(&self) {
        for root in self.roots.iter() {
            let names = ShuffleDir::leased_in(root.dir());
            let names = names.inspect_err(|cause| log::warn!("cannot look for leases: {cause}"));
            let keys = names.iter().flatten().filter_map(|name| ShuffleKey::parse(name));
            for key in keys.filter(|key| !lock(&self.known).contains_key(key)) {
                // One that cannot be read is another user's.
                let Ok(Some(left)) = self.written_lease(key) else { continue };
                let shuffle = self.keep(key, left);
                let mut shuffle = lock(&shuffle);
                if let (Some(dir), Phase::Unpushed) = (self.merged_in(key), &shuffle.phase) {
                    let sizes = dir.merged_sizes().unwrap_or_default();
                    let charged = sizes.iter().map(|(_, bytes)| bytes).sum();
                    self.merged_bytes.fetch_add(charged, Relaxed);
                    *shuffle = Shuffle { phase: Phase::Finalized, charged };
                }
            }
        }
    }

    fn holder(&self) -> Holder {
        self.holder.get().copied().unwrap_or_default()
    }

    fn in_each_dir(
        &self,
        key: ShuffleKey,
        mut work: impl FnMut(ShuffleDir) -> Result<()>,
    ) -> Result<()> {
        self.roots.for_all(&self.disk, |root| work(key.dir(root)))
    }

    /// The rest of the lease on disk that lasts longest.
    fn written_lease(&self, key: ShuffleKey) -> Result<Option<Duration>> {
        let mut longest = None;
        self.in_each_dir(key, |dir| {
            dir.read_lease().map(|lease| longest = longest.max(lease.map(|(left, _)| left)))
        })?;
        Ok(longest)
    }

    /// Every directory that may hold the shuffle's maps.
    pub fn dirs(&self, key: ShuffleKey) -> Vec<ShuffleDir> {
        self.roots.iter().map(|root| key.dir(root.dir())).collect()
    }

    /// The shuffle's directory under the root that has its merged blocks.
    fn merged_in(&self, key: ShuffleKey) -> Option<ShuffleDir> {
        self.dirs(key).into_iter().find(ShuffleDir::has_merged)
    }

    /// Renews the lease on disk, and returns the directory that merged blocks go beside.
    fn write_lease(&self, key: ShuffleKey, lease: Duration) -> Result<ShuffleDir> {
        let write =
            |dir: ShuffleDir| dir.write_lease(&self.disk, lease, self.holder()).map(|()| dir);
        match self.merged_in(key) {
            Some(dir) => write(dir),
            None => self.roots.try_each(key.id.into(), |root| write(key.dir(root.dir()))),
        }
    }

    fn keep(&self, key: ShuffleKey, time: Duration) -> Shared {
        let mut known = lock(&self.known);
        let (due, shuffle) = known.entry(key).or_insert_with(|| (Instant::now(), Arc::default()));
        *due = Instant::now() + time;
        Arc::clone(shuffle)
    }

    /// Renews the lease, and then runs `work` while no other request changes the shuffle.
    fn leased<T>(
        &self,
        key: ShuffleKey,
        lease: Duration,
        work: impl FnOnce(&mut Shuffle, &ShuffleDir) -> Result<T>,
    ) -> Result<T> {
        let shuffle = self.keep(key, lease);
        let mut shuffle = lock(&shuffle);
        if matches!(shuffle.phase, Phase::Expired | Phase::Dropped) {
            return Err(Error::state(format_args!("too late: shuffle {} was dropped", key.id)));
        }
        work(&mut shuffle, &self.write_lease(key, lease)?)
    }

    pub fn renew(&self, key: ShuffleKey, lease: Duration) -> Result<()> {
        let renewed = Lease::Renewed(lease, self.holder());
        let outputs = self.in_each_dir(key, |dir| dir.renew(&self.disk, renewed));
        self.leased(key, lease, |_, _| outputs)
    }

    /// Appends each of the entries in `body` that is new to its partition's merged block.
    pub fn push(
        &self,
        key: ShuffleKey,
        lease: Duration,
        body: &[u8],
        meters: &Meters,
    ) -> Result<()> {
        let entries = entries(body)?;
        self.leased(key, lease, |Shuffle { phase, charged }, dir| {
            if matches!(phase, Phase::Unpushed) {
                *phase = Phase::Open(OpenMerge::open(dir, &self.disk, &self.gathered)?);
            }
            let Phase::Open(merge) = phase else {
                meters.late_pushes.mark(entries.len() as i64);
                meters.ignored_bytes.mark(body.len() as i64);
                return Err(Error::state(format_args!(
                    "too late: shuffle {} is finalized",
                    key.id
                )));
            };
            for (id, entry) in entries {
                if merge.has_taken(id) {
                    meters.ignored_bytes.mark(entry.len() as i64);
                    continue;
                }
                *charged += self.charge(entry)?;
                merge.take(id, entry)?;
                meters.merged_bytes.mark(entry.len() as i64);
            }
            Ok(())
        })
    }

    fn charge(&self, entry: &[u8]) -> Result<u64> {
        let (cost, limit) = (LEAST_CHARGE.max(entry.len() as u64), self.merged_limit);
        let within = |used: u64| Some(used + cost).filter(|used| *used <= limit);
        self.merged_bytes.fetch_update(Relaxed, Relaxed, within).map(|_| cost).map_err(|_| {
            let key = MAX_MERGED_BYTES.key;
            Error::limit(format_args!("the push would pass {key}, which is {limit} bytes"))
        })
    }

    /// Takes no more pushes, and returns the partition and size of each merged block.
    pub fn finalize(
        &self,
        key: ShuffleKey,
        lease: Duration,
        meters: &Meters,
    ) -> Result<Vec<(u32, u64)>> {
        self.leased(key, lease, |shuffle, dir| {
            if let Phase::Open(merge) = std::mem::replace(&mut shuffle.phase, Phase::Finalized)
                && let Err(cause) = merge.finish()
            {
                log::warn!("the merged blocks of shuffle {} lack some pushes: {cause}", key.id);
                meters.failures.add(1);
            }
            let mut sizes = dir.merged_sizes()?;
            sizes.retain(|(_, bytes)| *bytes > 0);
            sizes.sort_unstable();
            Ok(sizes)
        })
    }

    /// Where the shuffle's merged blocks are, once they are final.
    pub fn finalized(&self, key: ShuffleKey) -> Result<ShuffleDir> {
        let shuffle = lock(&self.known).get(&key).map(|(_, shuffle)| Arc::clone(shuffle));
        if shuffle.is_some_and(|shuffle| matches!(lock(&shuffle).phase, Phase::Finalized)) {
            return Ok(self.merged_in(key).unwrap_or_else(|| self.dirs(key).swap_remove(0)));
        }
        let message = format_args!("shuffle {} has no finalized merge here", key.id);
        Err(Error::new(ErrorKind::NotFound, message))
    }

    pub fn has_dropped(&self, key: ShuffleKey) -> bool {
        let shuffle = lock(&self.known).get(&key).map(|(_, shuffle)| Arc::clone(shuffle));
        shuffle.is_some_and(|shuffle| matches!(lock(&shuffle).phase, Phase::Dropped))
    }

    /// Removes the shuffle's files. Safe to repeat.
    pub fn remove(&self, key: ShuffleKey) -> Result<()> {
        self.remove_with(key, Phase::Dropped, ShuffleDir::remove)
    }

    fn remove_with(
        &self,
        key: ShuffleKey,
        phase: Phase,
        remove_outputs: impl Fn(&ShuffleDir) -> Result<()>,
    ) -> Result<()> {
        let shuffle = self.keep(key, TOMBSTONE_TIME);
        let mut shuffle = lock(&shuffle);
        shuffle.phase = phase;
        self.indexes.forget(&key.dir(self.roots.first_choice(0).dir()));
        self.merged_bytes.fetch_sub(std::mem::take(&mut shuffle.charged), Relaxed);
        self.in_each_dir(key, |dir| remove_outputs(&dir).and_then(|()| dir.remove_served()))
    }

    /// The shuffles that are due for [`Self::expire`]. Every lease is first extended by the time that the
    /// server was `suspended`, since no renewal could arrive then.
    pub fn overdue(&self, suspended: Duration) -> Vec<ShuffleKey> {
        let (now, mut known) = (Instant::now(), lock(&self.known));
        known.values_mut().for_each(|(due, _)| *due += suspended);
        known.iter().filter(|(_, (due, _))| *due <= now).map(|(key, _)| *key).collect()
    }

    /// Drops an overdue shuffle, unless its lease was renewed after all. Says whether it did.
    pub fn expire(&self, key: ShuffleKey) -> Result<bool> {
        // Servers can share a directory, and the driver may be renewing through another.
        let written =
            self.written_lease(key).inspect_err(|_| _ = self.keep(key, TOMBSTONE_TIME))?;
        if let Some(left) = written.filter(|left| !left.is_zero()) {
            self.keep(key, left);
            return Ok(false);
        }
        let found = lock(&self.known).get(&key).filter(|(due, _)| *due <= Instant::now()).cloned();
        let Some((_, shuffle)) = found else { return Ok(false) };
        if written.is_none() && matches!(lock(&shuffle).phase, Phase::Dropped) {
            lock(&self.known).remove(&key);
            return Ok(false);
        }
        log::info!("dropping shuffle {}, whose lease has run out", key.id);
        // Output that is kept, or that the driver holds in another way, has leases of its own.
        let removed = self.remove_with(key, Phase::Expired, |dir| {
            dir.give_up_leases(self.holder())?;
            match dir.lease_state()? {
                LeaseState::RunOut => dir.remove(),
                LeaseState::Unleased if !key.has_token() => dir.remove(),
                _ => Ok(()),
            }
        });
        // Its driver may only have been cut off, and may yet rerun maps here.
        lock(&self.known).remove(&key);
        removed.map(|()| true)
    }
}

fn entries(mut body: &[u8]) -> Result<Vec<(SegmentId, &[u8])>> {
    let mut entries = Vec::new();
    while !body.is_empty() {
        let entry = SegmentId::peek(body).and_then(|(id, len)| Some((id, body.split_off(..len)?)));
        let entry = entry.filter(|(_, entry)| SegmentId::is_intact(entry));
        entries.push(entry.ok_or_else(|| Error::argument("a pushed segment is cut or damaged"))?);
    }
    Ok(entries)
}
