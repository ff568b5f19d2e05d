//! The library's own threads. They are named, block `SIGPIPE` and `SIGXFSZ`, and are joined when their owner is
//! dropped. A forked child has none of them, so whatever holds one remembers its [`Process`].

#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use crate::error::{Error, Result};

thread_local! {
    static OURS: Cell<bool> = const { Cell::new(false) };
}

/// How many forks led to this process, since cutdeck first asked.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Tells a process from its forked children.
#[derive(Clone, Copy)]
pub(crate) struct Process {
    id: u32,
    forks: u32,
}

impl Process {
    pub(crate) fn current() -> Self {
        extern "C" fn forked() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        // Not a `Once`, which a child could inherit half done. Counting a fork twice is harmless.
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handler only adds to an atomic, which a forked child may do.
            let status = unsafe { libc::pthread_atfork(None, None, Some(forked)) };
            WATCHING.fetch_or(status == 0, Ordering::Release);
        }
        Self { id: std::process::id(), forks: FORKS.load(Ordering::Relaxed) }
    }

    /// Whether the caller is in a process that was forked from this one.
    pub(crate) fn is_ancestor(self) -> bool {
        self.id != std::process::id()
    }

    /// The same with no system call, for hot paths. It misses a fork until our handler has run.
    #[inline]
    pub(crate) fn is_known_ancestor(self) -> bool {
        self.forks != FORKS.load(Ordering::Relaxed) && self.is_ancestor()
    }
}

/// A running thread. Dropping it waits for its end, so tell it to stop first.
pub(crate) struct Thread {
    handle: Option<JoinHandle<()>>,
    process: Process,
    /// Closing this channel wakes a thread from [`Self::spawn_sleeper`].
    stop: Option<mpsc::Sender<()>>,
}

impl Thread {
    /// Runs `work` on a thread named `cutdeck-<role>`.
    pub(crate) fn spawn(role: &str, work: impl FnOnce() + Send + 'static) -> Result<Self> {
        let started = Builder::new().name(format!("cutdeck-{role}")).spawn(|| {
            adopt();
            work();
        });
        let handle = started.map_err(|cause| {
            Error::shortage(format_args!("cannot start the {role} thread: {cause}"))
        })?;
        Ok(Self { handle: Some(handle), process: Process::current(), stop: None })
    }

    /// Runs `work` with a function that sleeps. A drop of the thread cuts the sleep short, and it then returns false.
    pub(crate) fn spawn_sleeper(
        role: &str,
        work: impl FnOnce(&dyn Fn(Duration) -> bool) + Send + 'static,
    ) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let sleep = move |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        let mut thread = Self::spawn(role, move || work(&sleep))?;
        thread.stop = Some(stop);
        Ok(thread)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        let Some(handle) = self.handle.take() else { return };
        if self.process.is_ancestor() {
            // A forked child has the handle but not the thread.
            return std::mem::forget((handle, self.stop.take()));
        }
        self.stop = None;
        if handle.thread().id() != std::thread::current().id() && handle.join().is_err() {
            log::error!("a cutdeck thread panicked");
        }
    }
}

/// Marks the calling thread as ours. A write to a closed pipe or socket, or past the limit on a file's
/// size, then fails with an error, where its signal would kill the host.
pub(crate) fn adopt() {
    OURS.set(true);
    let mut signals = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initializes the set before the other calls read it, and the mask
    // belongs to this thread alone.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGPIPE);
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), std::ptr::null_mut());
    }
}

/// Whether the caller is on one of our threads, where waiting for our threads could never end.
pub(crate) fn is_ours() -> bool {
    OURS.get()
}
