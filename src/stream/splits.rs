//! Cuts a stream into splits of consecutive rows, each of which becomes a map.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::{ForeignBatch, Input};
use crate::error::Result;
use crate::layout::arrow::Shape;

/// Splits of a stream of unknown length start at this many bytes and grow, so that a short stream uses every
/// core too.
const SHORTEST_SPLIT: usize = 4 << 20;
/// The fewest rows to take from a batch at once. A batch that is a slice of a large table is charged the
/// table's buffers, so its rows seem huge, and it would otherwise be cut into tiny splits.
const LEAST_PIECE_ROWS: usize = 8192;
/// The bytes that a batch is charged for each of its buffers, on top of their lengths.
const BUFFER_OVERHEAD: usize = 128;

#[derive(Default)]
pub(super) struct Split {
    /// The number of its first row in the stream.
    pub first_row: u64,
    pub pieces: Vec<(Arc<ForeignBatch>, Range<usize>)>,
    /// About how much memory it keeps alive.
    pub bytes: usize,
}

pub(super) struct Splits<'a, 'i> {
    input: Input<'i>,
    shape: &'a Shape,
    threads: usize,
    longest: usize,
    /// The batch being cut, and its rows that are in no split yet.
    current: Option<(Arc<ForeignBatch>, Range<usize>)>,
    row_bytes: usize,
    /// The lengths of the last batch's buffers, by address.
    buffers: HashMap<usize, usize>,
    rows: u64,
    bytes: usize,
    ended: bool,
}

impl<'a, 'i> Splits<'a, 'i> {
    pub fn new(input: Input<'i>, shape: &'a Shape, threads: usize, longest: usize) -> Self {
        Self {
            input,
            shape,
            threads,
            longest,
            current: None,
            row_bytes: 1,
            buffers: HashMap::new(),
            rows: 0,
            bytes: 0,
            ended: false,
        }
    }

    pub fn next(&mut self, interrupt: &mut dyn FnMut() -> Result<()>) -> Result<Option<Split>> {
        let size = (self.bytes / self.threads).max(SHORTEST_SPLIT).min(self.longest);
        let mut split = Split { first_row: self.rows, ..Split::default() };
        while !self.ended {
            let taken = (self.rows - split.first_row) as usize;
            let wanted = match self.input.rows_in_memory {
                Some(rows) => self.even_share(rows, self.bytes + split.bytes).saturating_sub(taken),
                None => size.saturating_sub(split.bytes).div_ceil(self.row_bytes),
            };
            if wanted == 0 {
                break;
            }
            let Some((batch, rest)) = self.current.as_mut().filter(|(_, rest)| !rest.is_empty())
            else {
                interrupt()?;
                self.pull()?;
                continue;
            };
            let rows = wanted.max(LEAST_PIECE_ROWS).min(rest.len());
            split.pieces.push((Arc::clone(batch), rest.start..rest.start + rows));
            rest.start += rows;
            split.bytes += rows * self.row_bytes;
            self.rows += rows as u64;
        }
        self.bytes += split.bytes;
        Ok((!split.pieces.is_empty()).then_some(split))
    }

    /// How many rows a split of a table of `rows` rows should have, for all threads to get equally many splits.
    /// `bytes` is the size of the rows taken so far, from which a row's size is estimated.
    fn even_share(&self, rows: usize, bytes: usize) -> usize {
        let row_bytes = bytes.checked_div(self.rows as usize).unwrap_or(self.row_bytes).max(1);
        let (share, most) = (rows.div_ceil(self.threads), self.longest / row_bytes);
        let even = share.div_ceil(share.div_ceil(most.max(1)).max(1));
        even.max(SHORTEST_SPLIT / row_bytes).max(1)
    }

    fn pull(&mut self) -> Result<()> {
        let Some(batch) = (self.input.source)()? else {
            (self.ended, self.current) = (true, None);
            return Ok(());
        };
        // Slices of one table, and batches with one dictionary, share buffers. Count only new bytes.
        // The previous batch is still alive, so an equal address is the same buffer.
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
