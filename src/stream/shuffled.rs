//! The partitions of a shuffled stream.
//!
//! Readers do the sorting, and a consumer usually takes partitions one after another. So opening one also
//! starts the next few, which keeps every core busy.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::feed::Feed;
use super::outputs::Outputs;
use super::{Batches, ForeignSchema};
use crate::error::{Error, Result};
use crate::lock::lock;
use crate::metrics::task::{Figure, Figures};
use crate::read::Next;
use crate::read::check_rows;

/// The most batches that a reader queues. A longer queue gains nothing.
const MOST_AHEAD: usize = 64;
/// Less than this is read on the consumer's thread, since starting another takes as long as reading it.
const SMALL_BYTES: u64 = 256 << 10;

/// What [`super::shuffle`] gives. Its files are removed when it is closed, or when it and all its streams
/// have been dropped.
pub struct Shuffled {
    outputs: Outputs,
    rows: u64,
    threads: usize,
    /// The memory for batches that have been read ahead.
    memory: usize,
    reading: Mutex<Reading>,
    failure: OnceLock<Error>,
}

#[derive(Default)]
struct Reading {
    /// Readers that were started ahead of the consumer, by partition and rows in a batch.
    early: BTreeMap<(u32, usize), Feed>,
    /// The partition after the last one opened. Reading ahead goes on only while the consumer keeps this order.
    expected: u32,
    streams: Vec<Weak<Batches>>,
    closed: bool,
}

impl Shuffled {
    pub(super) fn new(outputs: Outputs, rows: u64, threads: usize, memory: usize) -> Arc<Self> {
        let (reading, failure) = Default::default();
        Arc::new(Self { outputs, rows, threads, memory, reading, failure })
    }

    /// The number of rows in all partitions.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Their schema.
    pub fn schema(&self) -> Result<ForeignSchema> {
        Ok(ForeignSchema::of(self.outputs.handle.dependency.shape()?))
    }

    /// The sums of the figures of its maps and readers.
    pub fn figures(&self) -> Figures {
        self.outputs.manager.figures()
    }

    /// The first error that any of its streams met.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// Some partitions, one after another, in batches of up to `rows`. Work starts with the first batch.
    pub fn read(self: &Arc<Self>, mut partitions: Range<u32>, rows: usize) -> Result<Arc<Batches>> {
        check_rows(rows)?;
        let (shuffled, mut current) = (Arc::clone(self), None::<Feed>);
        let mut poll = move |figures: &mut Figures| loop {
            match current.as_mut().map_or(Ok(Next::End), |feed| feed.poll(figures))? {
                Next::End => current = None,
                next => return Ok(next),
            }
            let Some(partition) = partitions.next() else { return Ok(Next::End) };
            current = Some(shuffled.open(partition, rows)?);
        };
        let shuffled = Arc::clone(self);
        let noting_failure = move |figures: &mut Figures| {
            poll(figures).inspect_err(|error: &Error| drop(shuffled.failure.set(error.clone())))
        };
        let batches = Batches::new(&self.outputs.handle.dependency, Box::new(noting_failure))?;
        let mut reading = lock(&self.reading);
        reading.check_open()?;
        reading.streams.retain(|stream| stream.strong_count() > 0);
        reading.streams.push(Arc::downgrade(&batches));
        Ok(batches)
    }

    /// Stops its readers and removes its files. Safe to repeat.
    pub fn close(&self) -> Result<()> {
        let closed = Reading { closed: true, ..Reading::default() };
        let Reading { early, streams, .. } = std::mem::replace(&mut *lock(&self.reading), closed);
        drop(early);
        streams.iter().filter_map(Weak::upgrade).for_each(|stream| stream.close());
        self.outputs.remove()
    }

    fn open(&self, partition: u32, rows: usize) -> Result<Feed> {
        let mut reading = lock(&self.reading);
        reading.check_open()?;
        let early = reading.early.remove(&(partition, rows));
        let feed = early.map_or_else(|| self.start(partition, rows), Ok)?;
        let in_order = partition == 0 || partition == reading.expected;
        reading.expected = partition + 1;
        // One reader for each thread, counting this one. Sorting readers get one extra, since a reader that
        // has finished its sort mostly waits for the consumer.
        let dependency = &self.outputs.handle.dependency;
        let count = self.threads - usize::from(dependency.ordering.is_none() || self.threads == 1);
        let upcoming = partition + 1..dependency.partitions.min(partition + 1 + count as u32);
        reading.early.retain(|(partition, size), _| upcoming.contains(partition) && *size == rows);
        for partition in upcoming.filter(|_| in_order) {
            // A partition that cannot be started now reports that when it is asked for.
            if !reading.early.contains_key(&(partition, rows))
                && let Ok(feed) = self.start(partition, rows)
            {
                reading.early.insert((partition, rows), feed);
            }
        }
        Ok(feed)
    }

    fn start(&self, partition: u32, rows: usize) -> Result<Feed> {
        let figures = self.figures();
        let row_bytes = figures[Figure::BytesTaken] / figures[Figure::RecordsTaken].max(1);
        let batch_bytes = rows.saturating_mul(row_bytes as usize).max(1);
        let ahead = (self.memory / (self.threads + 1) / batch_bytes).saturating_sub(1);
        let reader = self.outputs.read_partition(partition)?;
        let (dependency, bytes) = (&self.outputs.handle.dependency, figures[Figure::BytesTaken]);
        let inline = match dependency.ordering {
            None => self.threads == 1 || bytes / u64::from(dependency.partitions) < SMALL_BYTES,
            // A large sort can take minutes to give its first batch, and must stay interruptible meanwhile.
            Some(_) => bytes < SMALL_BYTES,
        };
        if inline {
            return Ok(Feed::Inline { reader: Box::new(reader), rows });
        }
        Feed::start(reader, rows, ahead.min(MOST_AHEAD))
    }
}

impl Reading {
    fn check_open(&self) -> Result<()> {
        if self.closed { Err(Error::state("the shuffle has been closed")) } else { Ok(()) }
    }
}

impl Drop for Shuffled {
    fn drop(&mut self) {
        // Stop the readers before dropping `outputs` removes their files.
        lock(&self.reading).early.clear();
    }
}
