//! The blocks of a read that are on other machines: merged ones first, then the originals that those lack.

mod fetcher;
mod merged;

use std::collections::VecDeque;

use fetcher::{Fetcher, Want};
use merged::Merged;

use super::block::{BlockDecoder, is_full};
use super::scan::{Step, local_dir};
use crate::error::Result;
use crate::metrics::task::Figure;
use crate::net::is_url;
use crate::records::BatchBuf;
use crate::task::Task;
use crate::tracker::{Block, BlockList};

pub(super) struct Remote {
    fetcher: Fetcher,
    merged: Option<Merged>,
    /// The original blocks, in the order of the fetcher's wants.
    blocks: Vec<Block>,
    progress: Progress,
}

/// How much of the current block the decoder has.
#[derive(PartialEq)]
enum Progress {
    Nothing,
    Some,
    All,
}

impl Remote {
    /// Takes the blocks that cannot be read directly out of `list`, and starts to fetch.
    pub fn take_from(task: &mut Task, list: &mut BlockList) -> Result<Option<Self>> {
        if !list.locations.iter().any(|location| is_url(location)) {
            return Ok(None);
        }
        let fetcher = Fetcher::new(task, list)?;
        let mut remote =
            Self { fetcher, merged: None, blocks: Vec::new(), progress: Progress::Nothing };
        let blocks = std::mem::take(&mut list.blocks);
        if list.merged.is_empty() {
            remote.start_originals(task, list, blocks)?;
        } else {
            remote.merged = Some(Merged::start(task, list, blocks, &mut remote.fetcher)?);
        }
        Ok(Some(remote))
    }

    /// Gives `list` those of `blocks` that are on this machine, and starts to fetch the others.
    fn start_originals(
        &mut self,
        task: &mut Task,
        list: &mut BlockList,
        blocks: Vec<Block>,
    ) -> Result<()> {
        let context = &task.context;
        let is_here = |block: &Block| match list.location(block) {
            // Managers with directories of their own can share a server.
            url if Some(url) == context.network.server_url() => {
                local_dir(context, list, block).map(block.map_id).is_committed()
            }
            location => !is_url(location),
        };
        let (here, elsewhere) = blocks.into_iter().partition(is_here);
        list.blocks = here;
        self.blocks = take_turns(elsewhere, list.locations.len(), self.fetcher.request_bytes());
        let want = |block: &Block| Want {
            location: block.location,
            map_id: Some(block.map_id),
            partitions: block.partitions.clone(),
            bytes: block.bytes,
        };
        self.fetcher.start(task, list, self.blocks.iter().map(want).collect())
    }

    /// Does a little of the reading. Called only once the blocks in `list` have been read.
    pub fn step(
        &mut self,
        task: &mut Task,
        list: &mut BlockList,
        decoder: &mut BlockDecoder,
        out: &mut BatchBuf,
    ) -> Result<Step> {
        if let Some(merged) = &mut self.merged {
            let step = merged.step(task, list, &mut self.fetcher, decoder, out)?;
            let Some(merged) = self.merged.take_if(|_| step == Step::Ended) else {
                return Ok(step);
            };
            let lacking = merged.finish(task);
            return self.start_originals(task, list, lacking).map(|()| Step::Restocked);
        }
        let Some((current, _)) = self.fetcher.current() else {
            self.fetcher.close(task);
            return Ok(Step::Ended);
        };
        if self.progress == Progress::Nothing {
            decoder.expect((&self.blocks[current]).into());
            self.progress = Progress::Some;
        }
        let step = self.read_original(task, list, decoder, out);
        step.map_err(|error| list.blame(&self.blocks[current], decoder.partition(), error))
    }

    fn read_original(
        &mut self,
        task: &mut Task,
        list: &BlockList,
        decoder: &mut BlockDecoder,
        out: &mut BatchBuf,
    ) -> Result<Step> {
        decoder.decode(task, out)?;
        if is_full(out) {
            return Ok(Step::Advanced);
        }
        if self.progress == Progress::All {
            task.figures[Figure::RemoteBytesRead] += decoder.end_block()?;
            task.figures[Figure::RemoteBlocksRead] += 1;
            self.fetcher.advance();
            self.progress = Progress::Nothing;
            return Ok(Step::Advanced);
        }
        let Some(bytes) = self.fetcher.peek(task, list, out.count == 0)? else {
            return Ok(Step::Blocked);
        };
        let taken = decoder.feed(bytes)?;
        if self.fetcher.consume(taken) {
            self.progress = Progress::All;
        }
        Ok(Step::Advanced)
    }
}

/// Orders blocks so that locations take turns, each with about a request's worth. Readers of
/// different partitions start at different locations, and so do not all fall on one server.
fn take_turns(blocks: Vec<Block>, locations: usize, request_bytes: usize) -> Vec<Block> {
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
