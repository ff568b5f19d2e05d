//! A thread that runs futures, and the way back to their results for callers that are not async.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::error::{Error, ErrorKind, Result};
use crate::thread::{self, Thread};

/// How soon a waiting caller notices that it was cancelled.
const INTERRUPT_PERIOD: Duration = Duration::from_millis(20);

/// Fails once the caller should stop waiting.
pub(crate) type Interrupt<'a> = &'a dyn Fn() -> Result<()>;

/// Dropping it ends its futures, closes their sockets and joins its threads.
pub(crate) struct Runtime {
    handle: tokio::runtime::Handle,
    // Fields drop in order: closing the channel ends the thread, which is then joined.
    _stop: oneshot::Sender<()>,
    _thread: Thread,
}

impl Runtime {
    /// `blocking_threads` is the most that `spawn_blocking` may use.
    pub fn start(role: &str, blocking_threads: usize) -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder
            .enable_all()
            .max_blocking_threads(blocking_threads)
            .thread_name(format!("cutdeck-{role}"))
            .on_thread_start(thread::adopt);
        // The runtime lives and dies on our thread, since a Rust host may call from its own.
        let (stop, stopped) = oneshot::channel();
        let (ready, readiness) = std::sync::mpsc::sync_channel(1);
        let thread = Thread::spawn(role, move || match builder.build() {
            Ok(runtime) => {
                let _ = ready.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
            }
            Err(cause) => drop(ready.send(Err(cause))),
        })?;
        let handle = readiness.recv().map_err(io::Error::other).flatten().map_err(|cause| {
            Error::shortage(format_args!("cannot start the {role} thread: {cause}"))
        })?;
        Ok(Self { handle, _stop: stop, _thread: thread })
    }

    /// Starts `work`, which must not own this runtime.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        Pending(self.handle.spawn(work))
    }
}

/// Work on a runtime. Dropping it abandons the work.
#[must_use]
pub(crate) struct Pending<T>(JoinHandle<Result<T>>);

impl<T> Pending<T> {
    /// Gives the result, once, or arranges for `waker` to be woken when there is one.
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<T>> {
        // A host's own tokio task has a budget of polls, which a wait here would never refill.
        let mut work = tokio::task::unconstrained(&mut self.0);
        Pin::new(&mut work).poll(&mut Context::from_waker(waker)).map(joined)
    }

    /// Blocks until there is a result.
    pub fn wait(&mut self, interrupt: Interrupt<'_>) -> Result<T> {
        let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
        loop {
            if let Poll::Ready(result) = self.poll(&waker) {
                return result;
            }
            interrupt()?;
            std::thread::park_timeout(INTERRUPT_PERIOD);
        }
    }

    /// Blocks until there is a result, for work that has a timeout of its own.
    pub fn finish(mut self) -> Result<T> {
        self.wait(&|| Ok(()))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The result of a tokio task, in which a panic is an error like any other.
pub(crate) fn joined<T>(result: Result<Result<T>, tokio::task::JoinError>) -> Result<T> {
    result.unwrap_or_else(|cause| Err(Error::new(ErrorKind::Panic, cause)))
}

struct Unpark(std::thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
