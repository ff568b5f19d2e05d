//! Across machines: the block server, its clients, push-merge and object storage.
//!
//! An output's location is an absolute directory, a block server's URL, or a URL in an object store.

#[cfg(not(feature = "net"))]
mod absent;
#[cfg(feature = "net")]
pub(crate) mod buffers;
#[cfg(feature = "net")]
mod client;
#[cfg(feature = "net")]
pub(crate) mod http;
#[cfg(feature = "net")]
mod leases;
#[cfg(feature = "net")]
mod network;
#[cfg(feature = "net")]
#[cfg_attr(not(feature = "s3"), path = "objects/absent.rs")]
mod objects;
#[cfg(feature = "net")]
mod origin;
#[cfg(feature = "net")]
mod outbound;
#[cfg(feature = "net")]
mod pool;
#[cfg(feature = "net")]
pub(crate) mod protocol;
#[cfg(feature = "net")]
mod push;
#[cfg(feature = "net")]
pub(crate) mod runtime;
#[cfg(feature = "net")]
mod security;
#[cfg(feature = "net")]
mod server;

use std::sync::Arc;

#[cfg(not(feature = "net"))]
pub(crate) use absent::Network;
#[cfg(feature = "net")]
pub(crate) use network::Network;

use crate::error::Result;
use crate::memory::Budget;
use crate::store::{ChecksumAlgorithm, Committed, Disk, NewFile, Place, ShuffleDir};
use crate::tracker::Handle;

pub(crate) fn is_url(location: &str) -> bool {
    !location.starts_with('/')
}

pub(crate) fn is_object_store(location: &str) -> bool {
    location.starts_with("s3://")
}

#[cfg(feature = "net")]
fn is_server(location: &str) -> bool {
    location.starts_with("http://") || location.starts_with("https://")
}

/// What publishing one map attempt needs.
#[cfg_attr(not(feature = "net"), expect(dead_code))]
pub(crate) struct Commit<'a> {
    pub handle: &'a Handle,
    pub map_id: u64,
    pub location: &'a str,
    pub dir: &'a ShuffleDir,
    pub disk: &'a Disk,
    pub place: &'a Place,
    pub checksums: Option<(ChecksumAlgorithm, &'a [u32])>,
    pub budget: &'a Arc<Budget>,
    /// Fails once the task is cancelled.
    pub interrupt: &'a dyn Fn() -> Result<()>,
}

impl Commit<'_> {
    fn locally(&self, data: NewFile, mine: Committed) -> Result<Committed> {
        self.dir.map(self.map_id).commit(self.disk, self.place, data, mine, self.checksums)
    }
}
