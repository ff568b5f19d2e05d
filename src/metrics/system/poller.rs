//! Runs one sink on its own thread: a report each period, on request, and a last one at the end.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::metrics::sinks::Sink;
use crate::metrics::sources::Sources;
use crate::metrics::{Counter, Registry};
use crate::thread::Thread;

/// Asks for a report now, and carries its outcome back. `None` asks for the last.
type Request = Option<Sender<Result<()>>>;

pub(super) struct Poller {
    requests: Sender<Request>,
    thread: Thread,
}

impl Poller {
    pub fn ask(&self, outcome: Sender<Result<()>>) {
        let _ = self.requests.send(Some(outcome));
    }

    /// Asks for the last report. Closing the channel alone would not make the caller's last updates visible to it.
    pub fn stop(self) -> Thread {
        let _ = self.requests.send(None);
        self.thread
    }
}

/// A sink and the count of how it has fared.
pub(super) struct WatchedSink {
    name: String,
    sink: Box<dyn Sink>,
    period: Duration,
    failures: Counter,
    failing: bool,
}

impl WatchedSink {
    /// Opens `sink`, and adds its count of failed reports to `health`.
    pub(super) fn open(
        name: &str,
        mut sink: Box<dyn Sink>,
        period: Duration,
        health: &Registry,
    ) -> Result<Self> {
        sink.start()?;
        let failures = health.counter(&format!("{name}.failedReports"))?;
        Ok(Self { name: name.to_owned(), sink, period, failures, failing: false })
    }

    pub(super) fn spawn(self, sources: Sources) -> Result<Poller> {
        let (requests, received) = channel();
        let thread = Thread::spawn("sink", move || self.run(&received, &sources))?;
        Ok(Poller { requests, thread })
    }

    fn run(mut self, requests: &Receiver<Request>, sources: &Sources) {
        let mut due = Instant::now() + self.period;
        loop {
            let woken = requests.recv_timeout(due.saturating_duration_since(Instant::now()));
            let outcome = self.report(sources);
            match woken {
                Ok(Some(request)) => drop(request.send(outcome)),
                Ok(None) | Err(RecvTimeoutError::Disconnected) => return,
                // Periods that a slow report overran are skipped, not made up for.
                Err(RecvTimeoutError::Timeout) => {
                    while due <= Instant::now() {
                        due += self.period;
                    }
                }
            }
        }
    }

    fn report(&mut self, sources: &Sources) -> Result<()> {
        let outcome =
            Error::catch_panic(|| self.sink.report(&sources.snapshot())).map_err(|cause| {
                Error::new(
                    cause.kind(),
                    format_args!("the metrics sink {:?} failed: {cause}", self.name),
                )
            });
        // A dead sink is logged when it dies and when it recovers, not every period.
        match &outcome {
            Err(error) if !self.failing => log::warn!("{error}"),
            Ok(()) if self.failing => log::info!("the metrics sink {:?} works again", self.name),
            _ => {}
        }
        self.failing = outcome.is_err();
        self.failures.add(self.failing.into());
        outcome
    }
}
