//! The winning attempt of each of one shuffle's maps.
//!
//! A map's slot starts empty, takes the first status that is committed, and is empty again once that output is
//! reported lost. The slot remembers the digest of the output that readers were given. If the replacement has
//! another digest, those readers must run again.
//!
//! A host that reports a lost *location* does not say when it was lost, and many readers report one failure,
//! some of them late. A late report must not remove the reruns. So each location has an *epoch*. An output that
//! is committed there after a known loss is tagged with the current epoch, and location reports spare it. Once
//! such an output is itself reported lost, as an attempt, the location has failed again, and its epoch
//! advances:
//!
//! | Event | Effect |
//! |---|---|
//! | Maps 0 and 1 commit at A | Neither is tagged |
//! | A is reported lost | Both outputs are removed |
//! | Both maps rerun at A | Both are tagged with epoch 0 |
//! | A late report of A arrives | Nothing is removed |
//! | Map 0's rerun is reported lost | It is removed, and A enters epoch 1 |
//! | A is reported lost | Map 1's rerun is removed, since its tag is old |
//!
//! If a host reports only locations, no epoch would ever advance. For such a host, an output loses its tag as
//! soon as a reader is given it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::blocks::{ALL_MAPS, Block, BlockList, MergedBlock};
use super::losses::{LossWatch, Losses};
use super::status::BlockSize;
use super::{Handle, MapStatus};
use crate::error::{Error, ErrorKind, Result};
use crate::lock::lock;
use crate::memory::allocate;

/// A read of merged blocks lists every segment. Past this many, it reads each map's range instead.
const MOST_MERGED_SEGMENTS: usize = 1 << 20;

/// What became of a committed map status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitOutcome {
    /// It is the map's output.
    Won,
    /// Another attempt already is. Nothing changed.
    Superseded,
    /// It is the map's output, but its records differ from those of an output that readers were
    /// given. Every reader of the shuffle must run again, finished ones too.
    WonRerunReaders,
}

/// Output that can no longer be read.
#[derive(Clone, Copy, Debug)]
pub enum Loss<'a> {
    /// The attempt with this map id.
    Attempt(u64),
    /// Every output at this location. Reruns that were committed there after an earlier loss are spared, since
    /// this report may be a late one of that loss. They stop being spared once one of them is reported as a
    /// lost [`Attempt`](Self::Attempt) or, if the host has never reported an attempt, once a reader has been
    /// given them.
    Location(&'a str),
}

struct Winner {
    map_id: u64,
    location: u32,
    /// The location's epoch at the commit, if that came after a loss there. Location reports spare the output
    /// while it matches.
    epoch: Option<u32>,
    digest: u64,
    sizes: Box<[BlockSize]>,
}

#[derive(Default)]
struct Slot {
    winner: Option<Winner>,
    /// The digest of the output that readers were last given, unless the shuffle is deterministic.
    digest_read: Option<u64>,
    /// Where its last winner was lost.
    lost_at: Option<u32>,
}

impl Slot {
    fn lose(&mut self, is_lost: impl FnOnce(&mut Winner) -> bool) -> Option<Winner> {
        self.winner.take_if(is_lost).inspect(|lost| self.lost_at = Some(lost.location))
    }
}

#[derive(Default)]
struct History {
    was_reported: bool,
    epoch: u32,
}

pub(crate) struct MapOutputs {
    handle: Handle,
    slots: Vec<Slot>,
    /// The map index of every attempt seen, lost and superseded ones too.
    attempts: HashMap<u64, u32>,
    /// The digest of each map id at each location. Block servers and mergers know an attempt by those two
    /// alone, so a second commit under the same pair must have the same records.
    digests: HashMap<(u64, u32), u64>,
    /// Every location seen, each once.
    locations: indexmap::IndexMap<String, History>,
    /// The location and size of each partition's merged block.
    merged: BTreeMap<u32, (u32, u64)>,
    host_reports_attempts: bool,
    losses: Arc<Mutex<Losses>>,
}

impl MapOutputs {
    pub fn new(handle: Handle) -> Result<Self> {
        let (maps, mut slots) = (handle.maps as usize, Vec::new());
        allocate(maps * size_of::<Slot>(), || slots.try_reserve_exact(maps))?;
        slots.resize_with(maps, Slot::default);
        let (attempts, digests, locations, merged) = Default::default();
        Ok(Self {
            handle,
            slots,
            attempts,
            digests,
            locations,
            merged,
            host_reports_attempts: false,
            losses: Arc::default(),
        })
    }

    fn location_id(&mut self, location: String) -> u32 {
        let entry = self.locations.entry(location);
        let id = entry.index() as u32;
        entry.or_default();
        id
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Notes the partitions and sizes of finalized merged blocks, and returns how many there are in all.
    pub fn add_merged(&mut self, blocks: &[(u32, u64)]) -> u32 {
        for &(partition, bytes) in blocks {
            let merger = self.handle.merger(partition).to_owned();
            lock(&self.losses).mergers.remove(&merger);
            let merger = self.location_id(merger);
            self.merged.insert(partition, (merger, bytes));
        }
        self.merged.len() as u32
    }

    pub fn locations(&self) -> impl Iterator<Item = &str> {
        self.locations.keys().map(String::as_str)
    }

    /// Records a status. If readers would have to run again and the host does not see the outcome, it is
    /// refused.
    pub fn commit(&mut self, status: MapStatus, host_sees_outcome: bool) -> Result<CommitOutcome> {
        let MapStatus { map_index, map_id, location, digest, sizes, .. } = status;
        self.handle.check_map_index(map_index)?;
        if sizes.len() != self.handle.dependency.partitions as usize {
            return Err(Error::argument("the map status has the wrong number of partitions"));
        }
        let owner = *self.attempts.entry(map_id).or_insert(map_index);
        if owner != map_index {
            return Err(Error::map_id_taken(map_id, owner.into()));
        }
        let is_shared = !location.starts_with('/') || !self.handle.mergers.is_empty();
        let location = self.location_id(location);
        if is_shared && *self.digests.entry((map_id, location)).or_insert(digest) != digest {
            return Err(Error::argument(format_args!(
                "map id {map_id} was committed at this location with other records: every attempt needs an id of its own"
            )));
        }
        let slot = &mut self.slots[map_index as usize];
        let won = |slot: &Slot| match slot.digest_read {
            Some(read) if read != digest => CommitOutcome::WonRerunReaders,
            _ => CommitOutcome::Won,
        };
        Ok(match &slot.winner {
            // The same status again, as when the host's own message was retried.
            Some(winner) if (winner.map_id, winner.location) == (map_id, location) => won(slot),
            Some(_) => CommitOutcome::Superseded,
            None if lock(&self.losses).attempts.contains_key(&map_id) => {
                return Err(Error::argument(format_args!(
                    "map id {map_id} was reported lost: run map {map_index} again with a new map id"
                )));
            }
            None if !host_sees_outcome && won(slot) == CommitOutcome::WonRerunReaders => {
                return Err(Error::argument(format_args!(
                    "map {map_index} now has other records than readers were given: commit its status with an outcome, and run every reader again"
                )));
            }
            None => {
                let History { was_reported, epoch } = self.locations[location as usize];
                let epoch = (was_reported || slot.lost_at == Some(location)).then_some(epoch);
                slot.winner = Some(Winner { map_id, location, epoch, digest, sizes: sizes.into() });
                won(slot)
            }
        })
    }

    /// Returns how many outputs this removed.
    pub fn lose(&mut self, loss: Loss<'_>) -> u32 {
        let lost = match loss {
            Loss::Attempt(map_id) => Vec::from_iter(self.lose_attempt(map_id)),
            Loss::Location(location) => self.lose_location(location).unwrap_or_default(),
        };
        let mut losses = lock(&self.losses);
        losses.attempts.extend(lost.iter().map(|winner| (winner.map_id, winner.digest)));
        let waiting = losses.take_wakers();
        drop(losses);
        waiting.into_iter().for_each(std::task::Waker::wake);
        lost.len() as u32
    }

    fn lose_attempt(&mut self, map_id: u64) -> Option<Winner> {
        self.host_reports_attempts = true;
        let slot = &mut self.slots[*self.attempts.get(&map_id)? as usize];
        let lost = slot.lose(|winner| winner.map_id == map_id)?;
        let epoch = &mut self.locations[lost.location as usize].epoch;
        *epoch += u32::from(lost.epoch == Some(*epoch));
        Some(lost)
    }

    fn lose_location(&mut self, location: &str) -> Option<Vec<Winner>> {
        // As paths, so that a slash at the end makes no difference.
        let lost = self.locations.keys().position(|known| Path::new(known) == location)?;
        let (location, History { was_reported, epoch }) = self.locations.get_index_mut(lost)?;
        lock(&self.losses).mergers.insert(location.clone());
        *was_reported = true;
        self.merged.retain(|_, (merger, _)| *merger as usize != lost);
        let is_lost =
            |winner: &mut Winner| winner.location as usize == lost && winner.epoch != Some(*epoch);
        Some(self.slots.iter_mut().filter_map(|slot| slot.lose(is_lost)).collect())
    }

    /// For a reader of `list` on the driver: a watch on later losses, and a fetch failure if the list is out of
    /// date, because one of its outputs has been replaced by a rerun with other records.
    pub fn watch(&self, list: &BlockList) -> (LossWatch, Option<Error>) {
        let (watch, lost) = (LossWatch::new(&self.losses), &lock(&self.losses).attempts);
        let is_outdated = |block: &&Block| {
            let winner = || self.slots.get(block.map_index as usize)?.winner.as_ref();
            lost.get(&block.map_id)
                .is_some_and(|old| winner().is_some_and(|new| new.digest != *old))
        };
        let failure = list.blocks.iter().find(is_outdated).map(|block| {
            let why = "a rerun with other records has replaced it: plan the read again";
            list.to_fetch_failure(block, block.partitions.start, Error::new(ErrorKind::Io, why))
        });
        (watch, failure)
    }

    /// Whether the driver has been told of this attempt, and it is not its map's output.
    pub fn is_superseded(&self, map_index: u32, map_id: u64) -> bool {
        let winner = self.slots[map_index as usize].winner.as_ref();
        self.attempts.contains_key(&map_id) && winner.is_none_or(|winner| winner.map_id != map_id)
    }

    pub fn missing(&self) -> Vec<u32> {
        (0..)
            .zip(&self.slots)
            .filter(|(_, slot)| slot.winner.is_none())
            .map(|(index, _)| index)
            .collect()
    }

    /// Lists the blocks in the ranges, and notes that readers have been given these outputs.
    pub fn plan(&mut self, maps: Range<u32>, partitions: Range<u32>) -> Result<BlockList> {
        let maps = self.check(maps, &partitions)?;
        let mut locations = indexmap::IndexSet::new();
        let mut merged = Vec::new();
        // A merged block mixes all the maps, so a reader of only some would fetch it for little.
        let is_narrow =
            partitions.len() == 1 || maps.len() * partitions.len() <= MOST_MERGED_SEGMENTS;
        if maps.len() == self.slots.len() && is_narrow {
            for (&partition, &(merger, bytes)) in self.merged.range(partitions.clone()) {
                let location = locations.insert_full(merger).0 as u32;
                merged.push(MergedBlock { location, partition, bytes });
            }
        }
        let per_block = if merged.is_empty() { partitions.len().max(1) } else { 1 };
        let mut blocks = Vec::new();
        for (map_index, winner, sizes) in self.winners(maps.clone(), partitions.clone()) {
            for (start, sizes) in partitions.clone().step_by(per_block).zip(sizes.chunks(per_block))
            {
                let Some(first) = sizes.iter().position(|size| !size.is_empty()) else { continue };
                let last = sizes.iter().rposition(|size| !size.is_empty()).unwrap_or(first);
                blocks.push(Block {
                    location: locations.insert_full(winner.location).0 as u32,
                    map_index,
                    map_id: winner.map_id,
                    partitions: start + first as u32..start + last as u32 + 1,
                    segments: sizes.iter().filter(|size| !size.is_empty()).count() as u32,
                    bytes: sizes.iter().map(|size| size.bytes()).sum(),
                });
            }
        }
        for slot in &mut self.slots[maps.start as usize..maps.end as usize] {
            let Some(winner) = &mut slot.winner else { continue };
            slot.digest_read = (!self.handle.dependency.deterministic).then_some(winner.digest);
            winner.epoch = winner.epoch.filter(|_| self.host_reports_attempts);
        }
        let names = self.locations.keys();
        let locations = locations.iter().map(|id| names[*id as usize].clone()).collect();
        Ok(BlockList { shuffle: self.handle.key, locations, blocks, merged, token: None })
    }

    pub fn partition_bytes(&self, maps: Range<u32>, partitions: Range<u32>) -> Result<Vec<u64>> {
        let maps = self.check(maps, &partitions)?;
        let mut totals = vec![0; partitions.len()];
        for (_, _, sizes) in self.winners(maps, partitions) {
            totals.iter_mut().zip(sizes).for_each(|(total, size)| *total += size.bytes());
        }
        Ok(totals)
    }

    pub fn map_bytes(&self, maps: Range<u32>, partitions: Range<u32>) -> Result<Vec<u64>> {
        let winners = self.winners(self.check(maps, &partitions)?, partitions);
        Ok(winners.map(|(_, _, sizes)| sizes.iter().map(|size| size.bytes()).sum()).collect())
    }

    fn winners(
        &self,
        maps: Range<u32>,
        partitions: Range<u32>,
    ) -> impl Iterator<Item = (u32, &Winner, &[BlockSize])> {
        maps.filter_map(move |index| {
            let winner = self.slots[index as usize].winner.as_ref()?;
            Some((index, winner, &winner.sizes[partitions.start as usize..partitions.end as usize]))
        })
    }

    /// Checks that the ranges exist and that every map in them has an output. Resolves [`ALL_MAPS`].
    fn check(&self, mut maps: Range<u32>, partitions: &Range<u32>) -> Result<Range<u32>> {
        let Handle { key, maps: map_count, dependency, .. } = &self.handle;
        if maps.end == ALL_MAPS {
            maps.end = *map_count;
        }
        for (what, range, count) in
            [("map", &maps, *map_count), ("partition", partitions, dependency.partitions)]
        {
            if range.start > range.end || range.end > count {
                let Range { start, end } = range;
                return Err(Error::argument(format_args!(
                    "{what} range [{start}, {end}) is not within the {count} {what}s of shuffle {}",
                    key.id
                )));
            }
        }
        if let Some(missing) =
            maps.clone().find(|index| self.slots[*index as usize].winner.is_none())
        {
            let message = format!("map {missing} of shuffle {} has no committed output", key.id);
            return Err(Error::new(ErrorKind::MissingMapOutput, message));
        }
        Ok(maps)
    }
}
