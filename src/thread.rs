//! The library's own threads: named, deaf to SIGPIPE, and joined when their owner goes.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

use crate::error::{Error, ErrorKind, Result};

thread_local! {
    static OURS: Cell<bool> = const { Cell::new(false) };
}

/// A running thread. Dropping it waits for its end, so tell it to stop first.
pub(crate) struct Thread {
    handle: Option<JoinHandle<()>>,
    process: u32,
}

impl Thread {
    /// Runs `work` on a thread named `cutdeck-<role>`.
    pub(crate) fn spawn(role: &str, work: impl FnOnce() + Send + 'static) -> Result<Self> {
        let started = Builder::new().name(format!("cutdeck-{role}")).spawn(|| {
            adopt();
            work();
        });
        let handle = started.map_err(|cause| {
            Error::new(ErrorKind::Io, format_args!("cannot start the {role} thread: {cause}"))
        })?;
        Ok(Self { handle: Some(handle), process: std::process::id() })
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        let Some(handle) = self.handle.take() else { return };
        if self.process != std::process::id() {
            // A forked child has the handle but not the thread.
            std::mem::forget(handle);
        } else if handle.thread().id() != std::thread::current().id() && handle.join().is_err() {
            log::error!("a cutdeck thread panicked");
        }
    }
}

/// Marks the calling thread as ours. A write to a closed pipe or socket then fails with an error,
/// where it would kill a host that has not ignored SIGPIPE.
pub(crate) fn adopt() {
    OURS.set(true);
    let mut signals = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initializes the set before the other calls read it, and the mask
    // belongs to this thread alone.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), std::ptr::null_mut());
    }
}

/// Whether the caller is on one of our threads, where waiting for our threads could never end.
pub(crate) fn is_ours() -> bool {
    OURS.get()
}
