//! Runs a reader, either on the consumer's thread or on a thread that reads ahead.

use crossbeam::channel::{Receiver, RecvTimeoutError, bounded};

use super::POLL_INTERVAL;
use crate::error::{Error, Result};
use crate::layout::arrow::Built;
use crate::metrics::task::Figures;
use crate::read::check_rows;
use crate::read::{Next, Reader};
use crate::task::{Canceller, TaskControl};
use crate::thread::{Process, Thread};

pub(super) enum Feed {
    Inline { reader: Box<Reader>, rows: usize },
    Ahead(ReadAhead),
}

pub(super) struct ReadAhead {
    // Dropped before `_thread`, so that the thread's next send fails and joining it cannot hang.
    batches: Receiver<(Result<Next<Built>>, Figures)>,
    _thread: Thread,
    canceller: Canceller,
    process: Process,
}

impl Feed {
    /// Starts a thread that reads batches of `rows` rows, and queues up to `ahead` of them.
    pub fn start(mut reader: Reader, rows: usize, ahead: usize) -> Result<Self> {
        check_rows(rows)?;
        let ((sender, batches), canceller) = (bounded(ahead), reader.canceller());
        let _thread = Thread::spawn("read", move || {
            loop {
                let next = reader.next_for_export(rows);
                let last = !matches!(next, Ok(Next::Records(_)));
                if sender.send((next, reader.figures())).is_err() || last {
                    return;
                }
            }
        })?;
        Ok(Self::Ahead(ReadAhead { batches, _thread, canceller, process: Process::current() }))
    }

    /// The next batch, or [`Next::WouldBlock`] if the thread has none within [`POLL_INTERVAL`].
    pub fn poll(&mut self, figures: &mut Figures) -> Result<Next<Built>> {
        match self {
            Self::Ahead(thread) => thread.poll(figures),
            Self::Inline { reader, rows } => {
                reader.next_for_export(*rows).inspect(|_| *figures = reader.figures())
            }
        }
    }
}

impl ReadAhead {
    fn poll(&self, figures: &mut Figures) -> Result<Next<Built>> {
        if self.process.is_known_ancestor() {
            return Err(Error::state("a forked process cannot use its parent's reader"));
        }
        match self.batches.recv_timeout(POLL_INTERVAL) {
            Ok((next, latest)) => {
                *figures = latest;
                next
            }
            Err(RecvTimeoutError::Timeout) => Ok(Next::WouldBlock),
            Err(RecvTimeoutError::Disconnected) => Err(Error::state("the reader has ended")),
        }
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.canceller.cancel();
    }
}
