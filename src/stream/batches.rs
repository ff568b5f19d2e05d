//! Batches on their way to a consumer of Arrow streams.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::feed::Feed;
use super::{ForeignSchema, ForeignStream, POLL_INTERVAL};
use crate::error::{Error, Result};
use crate::ffi::arrow::producer::{Producer, export};
use crate::layout::arrow::{Built, Shape};
use crate::lock::lock;
use crate::metrics::task::Figures;
use crate::model::Dependency;
use crate::read::{Next, Reader};

/// Gives a batch, the end, or [`Next::WouldBlock`] after a short wait.
type Poll = Box<dyn FnMut(&mut Figures) -> Result<Next<Built>> + Send>;

/// Rows that can be read once, as an Arrow stream. A stream passes only an error's text to its consumer, so
/// the host keeps this object to get the whole error, and to close the stream early.
pub struct Batches {
    shape: Arc<Shape>,
    /// `None` after the last batch, a failure or `close`.
    poll: Mutex<Option<Poll>>,
    figures: Mutex<Figures>,
    /// How reading ended. It stays unset if `close` came first.
    outcome: OnceLock<Result<()>>,
    /// Whether some stream has asked for a batch. Exporting alone claims nothing, since a consumer may
    /// export a stream just to see its schema.
    claimed: AtomicBool,
}

impl Batches {
    pub(super) fn new(dependency: &Dependency, poll: Poll) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            shape: Arc::clone(dependency.shape()?),
            poll: Mutex::new(Some(poll)),
            figures: Mutex::default(),
            outcome: OnceLock::new(),
            claimed: AtomicBool::new(false),
        }))
    }

    /// The batches of a reader of this dependency, each of up to `rows` rows.
    pub fn of_reader(dependency: &Dependency, reader: Reader, rows: usize) -> Result<Arc<Self>> {
        let mut feed = Feed::start(reader, rows, 1)?;
        Self::new(dependency, Box::new(move |figures| feed.poll(figures)))
    }

    /// Their schema.
    pub fn schema(&self) -> ForeignSchema {
        ForeignSchema::of(&self.shape)
    }

    /// An Arrow stream of them. Of several, only the first to be read works.
    /// `interrupt` runs on its consumer's threads.
    pub fn export(
        self: &Arc<Self>,
        interrupt: impl FnMut() -> Result<()> + Send + 'static,
    ) -> ForeignStream {
        export(Stream { batches: Arc::clone(self), interrupt, asked: Instant::now(), owner: false })
    }

    /// The figures of the task that reads them.
    pub fn figures(&self) -> Figures {
        *lock(&self.figures)
    }

    /// The error that ended them, if one did.
    pub fn failure(&self) -> Option<&Error> {
        self.outcome.get()?.as_ref().err()
    }

    /// Frees the reader. A stream that has not reached its end fails from now on.
    pub fn close(&self) {
        *lock(&self.poll) = None;
    }

    fn poll(&self) -> Result<Next<Built>> {
        let mut poll = lock(&self.poll);
        let Some(live) = poll.as_mut() else {
            let closed = || Err(Error::state("the shuffle or reader has been closed"));
            return self.outcome.get().cloned().unwrap_or_else(closed).map(|()| Next::End);
        };
        let mut figures = self.figures();
        let next = live(&mut figures);
        *lock(&self.figures) = figures;
        if let Ok(Next::End) | Err(_) = &next {
            self.outcome.get_or_init(|| next.as_ref().map(drop).map_err(Error::clone));
            *poll = None;
        }
        next
    }
}

struct Stream<F> {
    batches: Arc<Batches>,
    interrupt: F,
    /// When the interrupt was last consulted.
    asked: Instant,
    /// Whether this is the stream that claimed the batches.
    owner: bool,
}

impl<F: FnMut() -> Result<()> + Send + 'static> Producer for Stream<F> {
    fn schema(&self) -> Result<ForeignSchema> {
        Ok(self.batches.schema())
    }

    fn next(&mut self) -> Result<Next<Built>> {
        if !self.owner && self.batches.claimed.swap(true, Ordering::Relaxed) {
            return Err(Error::state("a reader's rows can be read once: open another reader"));
        }
        self.owner = true;
        loop {
            if self.asked.elapsed() >= POLL_INTERVAL {
                (self.interrupt)()?;
                self.asked = Instant::now();
            }
            match self.batches.poll()? {
                Next::WouldBlock => {}
                next => return Ok(next),
            }
        }
    }
}
