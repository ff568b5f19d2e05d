//! An output's location is an absolute directory, a block server's URL, or a URL in an object store.

use std::sync::Arc;

use crate::error::Result;
use crate::memory::Budget;
use crate::store::{ChecksumAlgorithm, Lease};
use crate::tracker::Handle;

pub(crate) fn is_url(location: &str) -> bool {
    !location.starts_with('/')
}

pub(crate) fn is_object_store(location: &str) -> bool {
    location.starts_with("s3://")
}

/// What uploading or pushing one map attempt needs.
#[cfg_attr(not(feature = "s3"), allow(dead_code))]
pub(crate) struct Commit<'a> {
    pub handle: &'a Handle,
    pub map_id: u64,
    pub location: &'a str,
    /// For an object store. In a directory, the writer took it when it opened.
    pub lease: Option<Lease>,
    pub checksums: Option<(ChecksumAlgorithm, &'a [u32])>,
    pub budget: &'a Arc<Budget>,
    /// Fails once the task is cancelled.
    pub interrupt: &'a dyn Fn() -> Result<()>,
}
