//! Cuts a stream into splits of consecutive rows, each of which becomes a map.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::ForeignBatch;
use crate::error::Result;
use crate::layout::arrow::Shape;

/// The first splits are short, so that a small input keeps every core busy too.
const SHORTEST_SPLIT: usize = 4 << 20;
/// A batch is not cut into smaller pieces, whatever its buffers suggest: it may be a slice of larger ones.
const LEAST_PIECE_ROWS: usize = 8192;
/// What a batch costs for each of its buffers, however short they are.
const BUFFER_OVERHEAD: usize = 128;

#[derive(Default)]
pub(super) struct Split {
    /// The number of its first row in the stream.
    pub first_row: u64,
    pub pieces: Vec<(Arc<ForeignBatch>, Range<usize>)>,
    /// About how much memory it keeps alive.
    pub bytes: usize,
}

pub(super) struct Splits<'a> {
    source: &'a mut dyn FnMut() -> Result<Option<ForeignBatch>>,
    shape: &'a Shape,
    threads: usize,
    longest: usize,
    /// The batch being cut, and its rows that are in no split yet.
    current: Option<(Arc<ForeignBatch>, Range<usize>)>,
    row_bytes: usize,
    buffers: HashMap<usize, usize>,
    rows: u64,
    bytes: usize,
    ended: bool,
}

impl<'a> Splits<'a> {
    pub fn new(
        source: &'a mut dyn FnMut() -> Result<Option<ForeignBatch>>,
        shape: &'a Shape,
        threads: usize,
        longest: usize,
    ) -> Self {
        let (current, buffers, ended) = (None, HashMap::new(), false);
        let (row_bytes, rows, bytes) = (1, 0, 0);
        Self { source, shape, threads, longest, current, row_bytes, buffers, rows, bytes, ended }
    }

    pub fn next(&mut self, interrupt: &mut dyn FnMut() -> Result<()>) -> Result<Option<Split>> {
        let size = (self.bytes / self.threads).max(SHORTEST_SPLIT).min(self.longest);
        let mut split = Split { first_row: self.rows, ..Split::default() };
        while split.bytes < size && !self.ended {
            let Some((batch, rest)) = self.current.as_mut().filter(|(_, rest)| !rest.is_empty())
            else {
                interrupt()?;
                self.pull()?;
                continue;
            };
            let rows =
                ((size - split.bytes) / self.row_bytes).max(LEAST_PIECE_ROWS).min(rest.len());
            split.pieces.push((Arc::clone(batch), rest.start..rest.start + rows));
            rest.start += rows;
            split.bytes += rows * self.row_bytes;
            self.rows += rows as u64;
        }
        self.bytes += split.bytes;
        Ok((!split.pieces.is_empty()).then_some(split))
    }

    fn pull(&mut self) -> Result<()> {
        let Some(batch) = (self.source)()? else {
            (self.ended, self.current) = (true, None);
            return Ok(());
        };
        // Slices of one table, and batches with one dictionary, share buffers. Only what is new counts.
        // The batch before is still alive, so an equal address is the same buffer.
        let buffers = batch.buffers(self.shape)?;
        let added = |(address, len): (&usize, &usize)| {
            len.saturating_sub(self.buffers.get(address).copied().unwrap_or(0)) + BUFFER_OVERHEAD
        };
        let rows = batch.rows();
        self.row_bytes = buffers.iter().map(added).sum::<usize>().div_ceil(rows.max(1)).max(1);
        (self.buffers, self.current) = (buffers, Some((Arc::new(batch), 0..rows)));
        Ok(())
    }
}
