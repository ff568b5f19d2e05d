//! Reads merged blocks, and keeps track of the segments that they did not deliver.
//!
//! A merged block is a sequence of *merge entries*, each a header and one pushed segment. It may lack a
//! segment, hold one twice, or hold one from an attempt that lost. So an entry is decoded only if the driver
//! listed its attempt, it has not been delivered before, and all of it has arrived and matches its checksum.
//! Whatever goes wrong, each segment is either delivered whole or read later from its map's own output.
//! `net/push.rs` has an example.

use std::ops::Range;

use rapidhash::{HashMapExt, RapidHashMap as HashMap};

use super::fetcher::{Fetcher, WantedBlock};
use super::stash::Stash;
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Output;
use crate::metrics::task::Figure;
use crate::net::protocol::{ENTRY_HEADER, SegmentId};
use crate::read::block::{BlockDecoder, is_full};
use crate::read::scan::Step;
use crate::task::Task;
use crate::tracker::{Block, BlockList, BlockSize, MergedBlock};

pub(super) struct Merged {
    /// One for each segment, in map order. A delivered one has its count of segments set to 0.
    blocks: Vec<Block>,
    index_of: HashMap<SegmentId, usize>,
    /// For a reader in map order: where the segments go instead of being decoded at once.
    pub stash: Option<Stash>,
    /// Where each block is in the stash, by its index in `blocks`.
    stashed: HashMap<usize, Range<u64>>,
    /// As much of one entry as has arrived. Its capacity is reserved in the budget.
    entry: Vec<u8>,
    reserved: usize,
    phase: Phase,
    /// How much of the current merged block has been taken, and whether that is all of it.
    received: u64,
    drained: bool,
}

enum Phase {
    Header,
    /// Receiving an entry: the index of its block, and the entry's size.
    Gathering(usize, usize),
    /// Decoding an entry: the index of its block, and the bytes that have yet to be fed to the decoder.
    Decoding(usize, Range<usize>),
    /// This many bytes are left of an entry that is not wanted.
    Skipping(usize),
}

impl Merged {
    pub fn start(
        task: &mut Task,
        list: &BlockList,
        blocks: Vec<Block>,
        stash: Option<Stash>,
        fetcher: &mut Fetcher,
    ) -> Result<Self> {
        let origins: Vec<_> = list.locations.iter().map(|url| SegmentId::origin(url)).collect();
        let context = &task.context;
        let pushed = context.network.largest_push().min(context.budget.limit() as u64 / 16);
        let (pushed, mut largest) = (BlockSize::new(pushed).bytes(), 0);
        let mut index_of = HashMap::with_capacity(blocks.len());
        for (index, block) in blocks.iter().enumerate().filter(|(_, block)| block.bytes <= pushed) {
            let (origin, partition) = (origins[block.location as usize], block.partitions.start);
            index_of.insert(SegmentId { map_id: block.map_id, origin, partition }, index);
            largest = largest.max(block.bytes as usize);
        }
        // Without the memory for an entry, the original blocks will do.
        let fits = task.memory.require(ENTRY_HEADER + largest, 0, "a merged block").is_ok();
        let (reserved, merged) =
            if fits { (ENTRY_HEADER + largest, &list.merged[..]) } else { (0, &[][..]) };
        let want = |&MergedBlock { location, partition, bytes }| WantedBlock {
            location,
            map_id: None,
            partitions: partition..partition + 1,
            bytes,
        };
        fetcher.start(task, list, merged.iter().map(want).collect(), false)?;
        let entry = Vec::with_capacity(reserved);
        Ok(Self {
            blocks,
            index_of,
            stash,
            stashed: HashMap::new(),
            entry,
            reserved,
            phase: Phase::Header,
            received: 0,
            drained: false,
        })
    }

    pub fn step(
        &mut self,
        task: &mut Task,
        list: &BlockList,
        fetcher: &mut Fetcher,
        decoder: &mut BlockDecoder,
        out: &mut dyn Output,
    ) -> Result<Step> {
        if let (&Phase::Decoding(index, _), Some(stash)) = (&self.phase, &mut self.stash) {
            match stash.put(&self.entry[ENTRY_HEADER..]) {
                Ok(bytes) => self.stashed.insert(index, bytes),
                Err(cause) => {
                    log::warn!("reading original blocks in place of merged blocks: {cause}");
                    task.figures[Figure::MergedFallbacks] += 1;
                    return Ok(Step::Ended);
                }
            };
            self.entry.clear();
            self.phase = Phase::Header;
        }
        if let Phase::Decoding(index, _) = self.phase {
            // The entry is as its map pushed it, so the original would fail in the same way.
            let decoded = self.decode(task, fetcher, decoder, out);
            let to_fetch_failure =
                |error| list.to_fetch_failure(&self.blocks[index], decoder.partition(), error);
            return decoded.map(|()| Step::Advanced).map_err(to_fetch_failure);
        }
        let Some((_, &WantedBlock { location, bytes: size, .. })) = fetcher.current() else {
            return Ok(Step::Ended);
        };
        let fall_back = |task: &mut Task, cause: Error| {
            let url = &list.locations[location as usize];
            log::warn!("reading original blocks in place of a merged block at {url}: {cause}");
            task.figures[Figure::MergedFallbacks] += 1;
            task.figures[Figure::MergedCorruptions] +=
                u64::from(cause.kind() == ErrorKind::Corrupt);
        };
        if self.drained {
            if self.received == size && self.entry.is_empty() && matches!(self.phase, Phase::Header)
            {
                task.figures[Figure::MergedBlocksRead] += 1;
            } else {
                fall_back(task, Error::corrupt("it is cut short"));
            }
            self.advance(fetcher);
            return Ok(Step::Advanced);
        }
        match fetcher.peek(task, list, out.count() == 0) {
            Ok(None) => return Ok(Step::Blocked),
            Ok(Some(bytes)) => match self.gather(bytes, decoder) {
                Ok(taken) => {
                    self.received += taken as u64;
                    self.drained = fetcher.consume(taken);
                    task.figures[Figure::MergedBytesRead] += taken as u64;
                }
                Err(cause) => {
                    fall_back(task, cause);
                    self.advance(fetcher);
                }
            },
            // Its other blocks go too, so that a dead merger is waited for only once.
            Err(cause) if matches!(cause.kind(), ErrorKind::Io | ErrorKind::Corrupt) => {
                fall_back(task, cause);
                self.advance(fetcher);
                while fetcher.current().is_some_and(|(_, next)| next.location == location) {
                    task.figures[Figure::MergedFallbacks] += 1;
                    fetcher.advance();
                }
            }
            Err(other) => return Err(other),
        }
        Ok(Step::Advanced)
    }

    fn advance(&mut self, fetcher: &mut Fetcher) {
        fetcher.advance();
        self.entry.clear();
        (self.phase, self.received, self.drained) = (Phase::Header, 0, false);
    }

    /// Takes what the current phase needs from `bytes`, and returns how much.
    fn gather(&mut self, bytes: &[u8], decoder: &mut BlockDecoder) -> Result<usize> {
        let due = match self.phase {
            Phase::Skipping(left) => {
                let taken = left.min(bytes.len());
                self.phase =
                    if taken == left { Phase::Header } else { Phase::Skipping(left - taken) };
                return Ok(taken);
            }
            Phase::Gathering(_, len) => len,
            Phase::Header | Phase::Decoding(..) => ENTRY_HEADER,
        };
        let taken = (due - self.entry.len()).min(bytes.len());
        self.entry.extend_from_slice(&bytes[..taken]);
        let Some((id, len)) = SegmentId::peek(&self.entry).filter(|_| self.entry.len() == due)
        else {
            return Ok(taken);
        };
        let damaged = || Error::corrupt("one of its entries is damaged");
        self.phase = if let Phase::Gathering(index, _) = self.phase {
            SegmentId::is_intact(&self.entry).then_some(()).ok_or_else(damaged)?;
            decoder.expect((&self.blocks[index]).into());
            Phase::Decoding(index, ENTRY_HEADER..len)
        } else if let Some(index) = self.index_of.remove(&id) {
            (len <= self.reserved).then_some(Phase::Gathering(index, len)).ok_or_else(damaged)?
        } else {
            self.entry.clear();
            Phase::Skipping(len - ENTRY_HEADER)
        };
        Ok(taken)
    }

    fn decode(
        &mut self,
        task: &mut Task,
        fetcher: &mut Fetcher,
        decoder: &mut BlockDecoder,
        out: &mut dyn Output,
    ) -> Result<()> {
        while let Phase::Decoding(index, unfed) = &mut self.phase {
            unfed.start += decoder.feed(&self.entry[unfed.clone()])?;
            decoder.decode_making_room(task, out, &mut |task| fetcher.yield_memory(task))?;
            if is_full(out) {
                break;
            }
            if Range::is_empty(unfed) {
                task.figures[Figure::RemoteBytesRead] += decoder.end_block()?;
                task.figures[Figure::RemoteBlocksRead] += 1;
                self.blocks[*index].segments = 0;
                self.entry.clear();
                self.phase = Phase::Header;
            }
        }
        Ok(())
    }

    /// The blocks that have not been delivered, each with its bytes in the stash if it is there. Adjacent
    /// segments of one map that must be fetched are joined into one block.
    pub fn finish(mut self, task: &mut Task) -> Vec<(Block, Option<Range<u64>>)> {
        task.memory.lower_floor(self.reserved);
        let with_bytes = |(index, block)| (block, self.stashed.remove(&index));
        let mut blocks: Vec<_> = self.blocks.into_iter().enumerate().map(with_bytes).collect();
        let is_lacking =
            |(block, stashed): &(Block, Option<_>)| block.segments > 0 && stashed.is_none();
        blocks.dedup_by(|next, last| {
            // The list leaves out only empty partitions, so a range may span them.
            let joins = next.0.map_id == last.0.map_id && is_lacking(next) && is_lacking(last);
            if joins {
                let ((next, _), (last, _)) = (next, last);
                last.partitions.end = next.partitions.end;
                last.segments = last.segments.saturating_add(next.segments);
                last.bytes += next.bytes;
            }
            joins
        });
        blocks.retain(|(block, _)| block.segments > 0);
        blocks
    }
}
