//! Reads a list of blocks. Unless map order is asked for, the blocks on this machine come first, while the
//! others are being fetched. Whatever keeps a block from being read whole is a fetch failure.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::block::{BlockDecoder, Expected, is_full};
use super::remote::Remote;
use crate::context::Context;
use crate::error::Result;
use crate::layout::Output;
use crate::metrics::task::Figure;
use crate::model::Layout;
use crate::net::is_url;
use crate::store::{Disk, FileTarget, Indexes, ReadFile, ShuffleDir};
use crate::task::Task;
use crate::tracker::{Block, BlockList, LossWatch};

pub(super) struct ScanPlan<'a> {
    pub map_order: bool,
    /// Only the driver's readers hear of losses.
    pub losses: Option<LossWatch>,
    /// Called only if the scan may need a file of its own.
    pub spill_target: &'a dyn Fn() -> (Disk, FileTarget),
}

pub(crate) struct Scan {
    /// Its blocks are in the order of reading.
    list: BlockList,
    /// For each location that is a directory.
    dirs: Vec<Option<ShuffleDir>>,
    decoder: BlockDecoder,
    /// The block being read, or the next to open.
    current: usize,
    /// Its file, and the bytes not yet read.
    open: Option<(Arc<ReadFile>, Range<u64>)>,
    keeps_files_open: bool,
    remote: Option<Remote>,
}

/// What came of a step of reading.
#[derive(PartialEq)]
pub(super) enum Step {
    Advanced,
    /// The next bytes have not arrived.
    Blocked,
    /// The block has been read.
    Ended,
}

impl From<&Block> for Expected {
    fn from(block: &Block) -> Self {
        Self { partitions: block.partitions.clone(), segments: Some(block.segments), len: None }
    }
}

/// Where this manager would have written `block`.
pub(super) fn local_dir(context: &Context, list: &BlockList, block: &Block) -> ShuffleDir {
    list.shuffle.dir(Path::new(context.local_dir(block.map_id)))
}

impl Scan {
    pub fn new(task: &mut Task, layout: Layout, list: BlockList) -> Result<Self> {
        let nothing = Expected { partitions: 0..0, segments: None, len: None };
        let decoder = BlockDecoder::new(task, layout, nothing)?;
        let dir = |root: &String| (!is_url(root)).then(|| list.shuffle.dir(Path::new(root)));
        let dirs = list.locations.iter().map(dir).collect();
        let keeps_files_open = Indexes::should_keep_open(list.blocks.iter().map(|it| it.bytes));
        Ok(Self { list, dirs, decoder, current: 0, open: None, keeps_files_open, remote: None })
    }

    /// Starts to fetch. It may take memory that it can do without, so the task must have its minimum by now.
    pub(super) fn start(&mut self, task: &mut Task, plan: ScanPlan<'_>) -> Result<()> {
        Remote::start(task, &mut self.list, plan).map(|remote| self.remote = remote)
    }

    /// Adds records to `out` until it is full, or until more would mean a wait. It stays empty only at
    /// the end, or for a task with a waker.
    pub fn read(&mut self, task: &mut Task, out: &mut dyn Output) -> Result<()> {
        while !is_full(out) {
            task.canceller.check()?;
            let step = match &mut self.remote {
                Some(remote) if remote.has(self.current) => {
                    remote.step(task, &mut self.list, self.current, &mut self.decoder, out)?
                }
                _ if self.current < self.list.blocks.len() => {
                    self.step(task, out).map_err(|error| {
                        let block = &self.list.blocks[self.current];
                        self.list.to_fetch_failure(block, self.decoder.partition(), error)
                    })?
                }
                _ => {
                    self.remote.take().into_iter().for_each(|remote| remote.close(task));
                    break;
                }
            };
            match step {
                Step::Advanced => {}
                Step::Blocked => break,
                Step::Ended => self.current += 1,
            }
        }
        Ok(())
    }

    /// After a read that gave nothing: whether it would have blocked, or has reached the end.
    pub fn is_blocked(&self) -> bool {
        self.remote.is_some()
    }

    /// Returns the memory with which it was fetching ahead, for a large record.
    pub fn yield_memory(&mut self, task: &mut Task) {
        self.remote.iter_mut().for_each(|remote| remote.yield_memory(task));
    }

    fn step(&mut self, task: &mut Task, out: &mut dyn Output) -> Result<Step> {
        let Some((file, unread)) = &mut self.open else {
            let (block, context) = (&self.list.blocks[self.current], &task.context);
            self.decoder.expect(block.into());
            let dir = match &self.dirs[block.location as usize] {
                Some(dir) => dir,
                None => &local_dir(context, &self.list, block),
            };
            let files = dir.map(block.map_id);
            let (partitions, mapped) = (block.partitions.clone(), context.mapped_reads);
            self.open =
                Some(context.indexes.open(files, partitions, mapped, self.keeps_files_open)?);
            return Ok(Step::Advanced);
        };
        self.decoder.decode_making_room(task, out, &mut |task| {
            self.remote.iter_mut().for_each(|remote| remote.yield_memory(task));
        })?;
        if is_full(out) {
            return Ok(Step::Advanced);
        }
        if unread.is_empty() {
            task.figures[Figure::LocalBytesRead] += self.decoder.end_block()?;
            task.figures[Figure::LocalBlocksRead] += 1;
            self.open = None;
            return Ok(Step::Ended);
        }
        let read = |room: &mut [u8]| file.read_at(unread.start, room).map(|()| room.len());
        unread.start += self.decoder.receive(unread.end - unread.start, read)? as u64;
        Ok(Step::Advanced)
    }
}
