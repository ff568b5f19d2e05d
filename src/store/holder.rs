//! Identifies the thread that renews a lease, so that other processes on the machine can check whether it
//! exists. If it does, an old lease only means that its process was stopped or the machine asleep, and the
//! output stays.
//!
//! It names a thread and not a process, because that thread also ends when its manager is dropped, and a forked
//! child does not inherit it.

use std::path::Path;
use std::{fmt, io};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use super::disk::unless_absent;
use crate::error::{Error, Result};
use crate::sys;

/// The default is a thread that nobody can look up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Holder {
    /// Identifies the boot and the mount of `/proc`. A thread id can be looked up only within the same scope.
    scope: u64,
    thread: u64,
    /// The thread's start time, which tells it from a later thread with the same id.
    started: u64,
}

impl Holder {
    /// The calling thread.
    pub fn current() -> Self {
        read(None).ok().flatten().unwrap_or_default()
    }

    /// `None` if it is in another container, on another machine, from another boot, or hidden.
    pub fn is_alive(self) -> Result<Option<bool>> {
        if self == Self::default() {
            return Ok(None);
        }
        let look_up = || match unless_absent(sys::thread_id_scope().map(Some))? == Some(self.scope)
        {
            true => Ok(match unless_absent(read(Some(self.thread)))? {
                None if self.is_another_accounts() => None,
                found => Some(found == Some(self)),
            }),
            false => Ok(None),
        };
        look_up().map_err(|cause| {
            Error::io("look up thread", Path::new(&self.thread.to_string()), cause)
        })
    }

    /// Whether another account has a thread with this id. `/proc` may hide such a thread.
    fn is_another_accounts(self) -> bool {
        let id = i32::try_from(self.thread).ok().and_then(Pid::from_raw);
        id.is_some_and(|id| test_kill_process(id) == Err(Errno::PERM))
    }

    /// Reads what `Display` gives.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('.').map(|part| u64::from_str_radix(part, 16).ok());
        Some(Self { scope: parts.next()??, thread: parts.next()??, started: parts.next()?? })
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:x}.{:x}.{:x}", self.scope, self.thread, self.started)
    }
}

/// The thread with this id, or else the calling one.
fn read(id: Option<u64>) -> io::Result<Option<Holder>> {
    let (found, scope) = (sys::thread_start(id)?, sys::thread_id_scope()?);
    Ok(found.map(|(thread, started)| Holder { scope, thread, started }))
}
