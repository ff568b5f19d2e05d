//! Reads a list of blocks in order. Whatever keeps a block from being read whole is a fetch failure.

use std::ops::Range;
use std::path::Path;

use super::block::{BlockDecoder, Expected, is_full};
use crate::error::{Error, ErrorKind, Result};
use crate::metrics::task::Figure;
use crate::records::{BatchBuf, Layout};
use crate::store::{ReadFile, ShuffleDir};
use crate::task::Task;
use crate::tracker::{Block, BlockList};

pub(super) struct Scan {
    list: BlockList,
    dirs: Vec<ShuffleDir>,
    decoder: BlockDecoder,
    /// The block being read, or the next to open.
    current: usize,
    /// Its file, and the bytes not yet read.
    open: Option<(ReadFile, Range<u64>)>,
}

impl Scan {
    pub fn new(task: &mut Task, layout: Layout, list: BlockList) -> Result<Self> {
        let decoder = BlockDecoder::new(
            task,
            layout,
            Expected { partitions: 0..0, segments: None, len: None },
        )?;
        let dirs = list.locations.iter().map(|root| list.shuffle.dir(Path::new(root))).collect();
        Ok(Self { list, dirs, decoder, current: 0, open: None })
    }

    /// Adds records to `out` until it is full. It stays empty only at the end.
    pub fn read(&mut self, task: &mut Task, out: &mut BatchBuf) -> Result<()> {
        while !is_full(out) && self.current < self.list.blocks.len() {
            task.canceller.check()?;
            self.step(task, out).map_err(|error| match error.kind() {
                ErrorKind::Io | ErrorKind::Corrupt => {
                    let block = &self.list.blocks[self.current];
                    Error::fetch_failed(self.list.failed(block, self.decoder.partition()), error)
                }
                _ => error,
            })?;
        }
        Ok(())
    }

    fn step(&mut self, task: &mut Task, out: &mut BatchBuf) -> Result<()> {
        let Some((file, unread)) = &mut self.open else {
            let Block { location, map_id, partitions, segments, .. } =
                &self.list.blocks[self.current];
            self.decoder.expect(Expected {
                partitions: partitions.clone(),
                segments: Some(*segments),
                len: None,
            });
            let files = self.dirs[*location as usize].map(*map_id);
            self.open = Some(files.open(partitions.clone(), task.context.mapped_reads)?);
            return Ok(());
        };
        self.decoder.decode(task, out)?;
        if is_full(out) {
            return Ok(());
        }
        if unread.is_empty() {
            task.figures[Figure::LocalBytesRead] += self.decoder.end_block()?;
            task.figures[Figure::LocalBlocksRead] += 1;
            (self.open, self.current) = (None, self.current + 1);
        } else {
            let read = |room: &mut [u8]| file.read_at(unread.start, room).map(|()| room.len());
            unread.start += self.decoder.receive(unread.end - unread.start, read)? as u64;
        }
        Ok(())
    }
}
