//! What a server knows of each shuffle: its lease, and the state of its merge.
//!
//! A merge is open until it is finalized, or until the server restarts. A merged block only grows
//! while the merge is open, and is only served once it is not. A dropped shuffle stays dropped, so
//! that a request that was on its way cannot bring files back.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::merge::Merge;
use super::meters::Meters;
use crate::error::{Error, ErrorKind, Result};
use crate::lock::lock;
use crate::net::protocol::SegmentId;
use crate::options::MAX_MERGED_BYTES;
use crate::store::{Disk, ShuffleDir};
use crate::tracker::ShuffleKey;

/// A segment counts as at least this much, which bounds the memory that remembers them.
const LEAST_CHARGE: u64 = 1024;
/// How long a dropped shuffle is remembered. A later request makes files that its lease removes.
const MEMORY_OF_DROPS: Duration = Duration::from_secs(600);

pub(super) struct Shuffles {
    roots: Vec<String>,
    disk: Disk,
    merged_limit: u64,
    merged_bytes: AtomicU64,
    gathered: Arc<AtomicUsize>,
    /// With the time at which each is next looked at. Never held while the disk is waited for.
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
    Open(Merge),
    Finalized,
    Dropped,
}

impl Shuffles {
    /// Takes over the leases that an earlier server left. Each starts anew, as no driver could renew it.
    pub fn recover(roots: &[String], disk: &Disk, merged_limit: u64) -> Result<Self> {
        let (roots, disk, (merged_bytes, gathered, known)) =
            (roots.to_vec(), disk.clone(), Default::default());
        let shuffles = Self { roots, disk, merged_limit, merged_bytes, gathered, known };
        shuffles.adopt().map(|()| shuffles)
    }

    /// Takes over the leases on disk that it does not know of.
    pub fn adopt(&self) -> Result<()> {
        for root in &self.roots {
            let names = ShuffleDir::leased_in(Path::new(root))?;
            let keys = names.iter().filter_map(|name| ShuffleKey::parse(name));
            for key in keys.filter(|key| !lock(&self.known).contains_key(key)) {
                // One that cannot be read is another user's.
                let Ok(Some((lease, _))) = self.written_lease(key) else { continue };
                let (shuffle, dir) = (self.keep(key, lease), self.home(key));
                let mut shuffle = lock(&shuffle);
                if dir.has_merged() && matches!(shuffle.phase, Phase::Unpushed) {
                    let sizes = dir.merged_sizes().unwrap_or_default();
                    let charged = sizes.iter().map(|(_, bytes)| bytes).sum();
                    self.merged_bytes.fetch_add(charged, Relaxed);
                    *shuffle = Shuffle { phase: Phase::Finalized, charged };
                }
            }
        }
        Ok(())
    }

    /// The length and the rest of the lease on disk that lasts longest.
    fn written_lease(&self, key: ShuffleKey) -> Result<Option<(Duration, Duration)>> {
        let leases =
            self.dirs(key).iter().map(ShuffleDir::read_lease).collect::<Result<Vec<_>>>()?;
        Ok(leases.into_iter().flatten().max_by_key(|(_, left)| *left))
    }

    /// Every directory that may hold the shuffle's maps.
    pub fn dirs(&self, key: ShuffleKey) -> Vec<ShuffleDir> {
        self.roots.iter().map(|root| key.dir(Path::new(root))).collect()
    }

    /// The one that its lease and merged blocks go beside.
    fn home(&self, key: ShuffleKey) -> ShuffleDir {
        let mut dirs = self.dirs(key);
        let found = dirs.iter().position(ShuffleDir::has_merged);
        dirs.swap_remove(found.unwrap_or(key.id as usize % self.roots.len()))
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
        let (shuffle, dir) = (self.keep(key, lease), self.home(key));
        let mut shuffle = lock(&shuffle);
        if matches!(shuffle.phase, Phase::Dropped) {
            return Err(Error::state(format_args!("too late: shuffle {} was dropped", key.id)));
        }
        dir.write_lease(&self.disk, lease)?;
        work(&mut shuffle, &dir)
    }

    pub fn renew(&self, key: ShuffleKey, lease: Duration) -> Result<()> {
        self.leased(key, lease, |_, _| Ok(()))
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
                *phase = Phase::Open(Merge::open(dir, &self.disk, &self.gathered)?);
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
            return Ok(self.home(key));
        }
        let message = format_args!("shuffle {} has no finalized merge here", key.id);
        Err(Error::new(ErrorKind::NotFound, message))
    }

    /// Removes the shuffle's files. Safe to repeat.
    pub fn remove(&self, key: ShuffleKey) -> Result<()> {
        let shuffle = self.keep(key, MEMORY_OF_DROPS);
        let mut shuffle = lock(&shuffle);
        shuffle.phase = Phase::Dropped;
        self.merged_bytes.fetch_sub(std::mem::take(&mut shuffle.charged), Relaxed);
        self.dirs(key)
            .iter()
            .map(|dir| dir.remove().and_then(|()| dir.remove_served()))
            .fold(Ok(()), Result::and)
    }

    /// The shuffles that are due for [`Self::expire`]. No renewal could arrive for the time that the
    /// server was `suspended`, so that does not count.
    pub fn overdue(&self, suspended: Duration) -> Vec<ShuffleKey> {
        let (now, mut known) = (Instant::now(), lock(&self.known));
        known.values_mut().for_each(|(due, _)| *due += suspended);
        known.iter().filter(|(_, (due, _))| *due <= now).map(|(key, _)| *key).collect()
    }

    /// Drops an overdue shuffle, unless its lease was renewed after all. Says whether it did.
    pub fn expire(&self, key: ShuffleKey) -> Result<bool> {
        // Servers can share a directory, and the driver may be renewing through another.
        let written =
            self.written_lease(key).inspect_err(|_| _ = self.keep(key, MEMORY_OF_DROPS))?;
        if let Some((_, left)) = written.filter(|(_, left)| !left.is_zero()) {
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
        self.remove(key)?;
        // Its driver may only have been cut off, and may yet rerun maps here.
        lock(&self.known).remove(&key);
        Ok(true)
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
