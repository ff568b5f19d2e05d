//! Feeding a writer from foreign batches.

use std::ops::Range;

use crossbeam::channel::{RecvTimeoutError, bounded};

use super::job::spawn;
use super::{ForeignBatch, POLL_INTERVAL};
use crate::error::{Error, Result};
use crate::task::Canceller;
use crate::write::{OutputWriter, Writer};

/// Batches are written in slices of this many rows. A writer needs an extra pass to validate a longer one.
const ROWS_AT_ONCE: usize = 8192;

/// Either kind of writer.
pub enum Destination<'a> {
    /// One that commits a map.
    Map(&'a mut Writer),
    /// One that fills a file.
    File(&'a mut OutputWriter),
}

impl Destination<'_> {
    fn output(&mut self) -> &mut OutputWriter {
        match self {
            Self::Map(writer) => writer.output(),
            Self::File(writer) => writer,
        }
    }

    /// Writes every batch of `source`. `ids` has a partition for each of their rows, if the shuffle needs
    /// them. A failure after the first rows aborts the writer, so that part of a source is never committed.
    pub fn write_all(
        mut self,
        source: &mut dyn FnMut() -> Result<Option<ForeignBatch>>,
        ids: Option<&[u32]>,
        interrupt: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let mut written = 0;
        let mismatch = |rows: &str| {
            let count = ids.map_or(0, <[u32]>::len);
            Error::argument(format_args!("{count} partition ids came with {rows} rows"))
        };
        let mut write_all = || {
            while let Some(batch) = source()? {
                if ids.is_some_and(|ids| ids.len() - written < batch.rows()) {
                    return Err(mismatch("more"));
                }
                for rows in slices(0..batch.rows()) {
                    interrupt()?;
                    let ids = ids.map(|ids| &ids[written..][..rows.len()]);
                    batch.write(self.output(), rows.clone(), ids)?;
                    written += rows.len();
                }
            }
            if ids.is_some_and(|ids| ids.len() > written) { Err(mismatch("fewer")) } else { Ok(()) }
        };
        let outcome = write_all();
        if outcome.is_err() && written > 0 {
            self.output().abort();
        }
        outcome
    }
}

/// Cuts `rows` into slices of at most [`ROWS_AT_ONCE`].
pub(super) fn slices(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(ROWS_AT_ONCE).map(move |start| start..rows.end.min(start + ROWS_AT_ONCE))
}

/// Runs one long call of a task on another thread, and cancels the task if `interrupt` fails meanwhile.
pub fn interruptibly<T: Send>(
    canceller: &Canceller,
    interrupt: &mut dyn FnMut() -> Result<()>,
    call: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let (sender, receiver) = bounded(1);
    std::thread::scope(|scope| {
        spawn(scope, move || drop(sender.send(Error::catch_panic(call))))?;
        loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Err(RecvTimeoutError::Timeout) => {
                    interrupt().inspect_err(|_| canceller.cancel())?
                }
                outcome => return outcome.expect("the thread always answers"),
            }
        }
    })
}
