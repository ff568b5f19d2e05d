//! The blocks of a read that are on other machines: merged ones first, then the originals that those lack.
//!
//! A merged block holds its segments in the order of their pushes. A reader in map order therefore
//! stashes them, and then takes each block in turn from the stash, a server or its own disk.

mod fetcher;
mod merged;
mod prefetch;
mod stash;

use std::collections::VecDeque;
use std::ops::Range;

use fetcher::{Fetcher, WantedBlock};
use merged::Merged;
use stash::Stash;

use super::block::{BlockDecoder, is_full};
use super::scan::{ScanPlan, Step, local_dir};
use crate::error::Result;
use crate::layout::Output;
use crate::metrics::task::Figure;
use crate::net::is_url;
use crate::task::Task;
use crate::tracker::{Block, BlockList};

pub(super) struct Remote {
    fetcher: Fetcher,
    map_order: bool,
    /// Set while merged blocks are being read. It holds the list's blocks meanwhile, and gives back those still
    /// unread.
    merged: Option<Merged>,
    stash: Option<Stash>,
    /// One for each block in the list.
    sources: Vec<ReadFrom>,
    progress: Progress,
}

#[derive(PartialEq)]
enum ReadFrom {
    /// A file that this machine can open.
    Direct,
    Fetched,
    /// In the stash, where these bytes have yet to be decoded.
    Stashed(Range<u64>),
}

/// How much of the current block the decoder has.
#[derive(PartialEq)]
enum Progress {
    Nothing,
    Some,
    All,
}

impl Remote {
    /// Starts to fetch, if any location is a URL. From then on it decides the order of the list's blocks.
    pub fn start(
        task: &mut Task,
        list: &mut BlockList,
        plan: ScanPlan<'_>,
    ) -> Result<Option<Self>> {
        if !list.locations.iter().any(|location| is_url(location)) {
            return Ok(None);
        }
        let ScanPlan { map_order, losses, spill_target } = plan;
        let mut remote = Self {
            fetcher: Fetcher::new(task, list, losses)?,
            map_order,
            merged: None,
            stash: None,
            sources: Vec::new(),
            progress: Progress::Nothing,
        };
        let blocks = std::mem::take(&mut list.blocks);
        // Without the memory for a stash, the original blocks will do.
        let merges = !list.merged.is_empty()
            && (!map_order || task.memory.require(stash::BUFFER_BYTES, 0, "a stash").is_ok());
        if merges {
            let stash = map_order.then(|| Stash::new(spill_target()));
            remote.merged = Some(Merged::start(task, list, blocks, stash, &mut remote.fetcher)?);
        } else {
            remote.start_originals(task, list, blocks.into_iter().map(|block| (block, None)))?;
        }
        Ok(Some(remote))
    }

    /// Puts the blocks into `list` in the order of reading, and starts to fetch those that need it.
    /// Each comes with its place in the stash, if it has one.
    fn start_originals(
        &mut self,
        task: &mut Task,
        list: &mut BlockList,
        blocks: impl Iterator<Item = (Block, Option<Range<u64>>)>,
    ) -> Result<()> {
        let context = &task.context;
        let is_here = |block: &Block| match list.location(block) {
            // Managers with directories of their own can share a server.
            url if Some(url) == context.network.server_url() => {
                local_dir(context, list, block).map(block.map_id).is_committed()
            }
            location => !is_url(location),
        };
        let (mut ordered, mut later) = (Vec::new(), Vec::new());
        for (block, stashed) in blocks {
            let unstashed = || if is_here(&block) { ReadFrom::Direct } else { ReadFrom::Fetched };
            match stashed.map_or_else(unstashed, ReadFrom::Stashed) {
                ReadFrom::Fetched if !self.map_order => later.push(block),
                source => {
                    ordered.push(block);
                    self.sources.push(source);
                }
            }
        }
        ordered.extend(interleave_locations(
            later,
            list.locations.len(),
            self.fetcher.request_bytes(),
        ));
        self.sources.resize_with(ordered.len(), || ReadFrom::Fetched);
        list.blocks = ordered;
        let want = |(block, source): (&Block, &ReadFrom)| {
            (*source == ReadFrom::Fetched).then(|| WantedBlock {
                location: block.location,
                map_id: Some(block.map_id),
                partitions: block.partitions.clone(),
                bytes: block.bytes,
            })
        };
        let wants = list.blocks.iter().zip(&self.sources).filter_map(want).collect();
        self.fetcher.start(task, list, wants, self.map_order)
    }

    /// Whether the next step of reading is [`Self::step`], and not a local read. `current` is the list's next
    /// block.
    pub fn has(&self, current: usize) -> bool {
        self.merged.is_some()
            || self.sources.get(current).is_some_and(|source| *source != ReadFrom::Direct)
    }

    /// Does a little of the reading.
    pub fn step(
        &mut self,
        task: &mut Task,
        list: &mut BlockList,
        current: usize,
        decoder: &mut BlockDecoder,
        out: &mut dyn Output,
    ) -> Result<Step> {
        if let Some(merged) = &mut self.merged {
            let step = merged.step(task, list, &mut self.fetcher, decoder, out)?;
            let Some(mut merged) = self.merged.take_if(|_| step == Step::Ended) else {
                return Ok(step);
            };
            self.stash = merged.stash.take();
            let owed = merged.finish(task).into_iter();
            return self.start_originals(task, list, owed).map(|()| Step::Advanced);
        }
        let block = &list.blocks[current];
        if self.progress == Progress::Nothing {
            decoder.expect(block.into());
            self.progress = Progress::Some;
        }
        let decoded = decoder.decode_making_room(task, out, &mut |task| self.yield_memory(task));
        let partition = decoder.partition();
        let to_fetch_failure = |error| list.to_fetch_failure(block, partition, error);
        decoded.map_err(to_fetch_failure)?;
        if is_full(out) {
            return Ok(Step::Advanced);
        }
        if self.progress == Progress::All {
            task.figures[Figure::RemoteBytesRead] +=
                decoder.end_block().map_err(to_fetch_failure)?;
            task.figures[Figure::RemoteBlocksRead] += 1;
            self.progress = Progress::Nothing;
            return Ok(Step::Ended);
        }
        if let (ReadFrom::Stashed(unread), Some(stash)) = (&mut self.sources[current], &self.stash)
        {
            // A failure of the reader's own disk is not the map's.
            let read = |room: &mut [u8]| stash.read_at(unread.start, room).map(|()| room.len());
            unread.start += decoder.receive(unread.end - unread.start, read)? as u64;
            if unread.is_empty() {
                self.progress = Progress::All;
            }
            return Ok(Step::Advanced);
        }
        let Some(bytes) =
            self.fetcher.peek(task, list, out.count() == 0).map_err(to_fetch_failure)?
        else {
            return Ok(Step::Blocked);
        };
        let taken = decoder.feed(bytes)?;
        if self.fetcher.consume(taken) {
            self.fetcher.advance();
            self.progress = Progress::All;
        }
        Ok(Step::Advanced)
    }

    /// Returns the memory with which it was fetching ahead, for a large record.
    pub fn yield_memory(&mut self, task: &mut Task) {
        self.fetcher.yield_memory(task);
    }

    /// Gives its memory back to the budget.
    pub fn close(mut self, task: &mut Task) {
        self.fetcher.close(task);
        if self.stash.is_some() {
            task.memory.lower_floor(stash::BUFFER_BYTES);
        }
    }
}

/// Orders blocks so that locations take turns, each with about a request's worth. Readers of
/// different partitions start at different locations, and so do not all fall on one server.
fn interleave_locations(blocks: Vec<Block>, locations: usize, request_bytes: usize) -> Vec<Block> {
    let mut ordered = Vec::with_capacity(blocks.len());
    let first = blocks.first().map_or(0, |block| block.partitions.start as usize);
    let mut queues = VecDeque::from(vec![VecDeque::new(); locations]);
    blocks.into_iter().for_each(|block| queues[block.location as usize].push_back(block));
    queues.rotate_left(first % locations);
    while let Some(mut queue) = queues.pop_front() {
        let (start, mut room) = (ordered.len(), request_bytes as u64);
        let cost = |block: &Block| block.bytes + crate::net::protocol::PIECE_HEADER as u64;
        while let Some(block) =
            queue.pop_front_if(|next| ordered.len() == start || cost(next) <= room)
        {
            room = room.saturating_sub(cost(&block));
            ordered.push(block);
        }
        if !queue.is_empty() {
            queues.push_back(queue);
        }
    }
    ordered
}
