//! An output's location is an absolute directory, a block server's URL, or a URL in an object store.

use std::sync::Arc;

use crate::error::Result;
use crate::memory::Budget;
use crate::store::{ChecksumAlgorithm, Committed, Disk, FileTarget, Lease, NewFile, ShuffleDir};
use crate::tracker::Handle;

pub(crate) fn is_url(location: &str) -> bool {
    !location.starts_with('/')
}

pub(crate) fn is_object_store(location: &str) -> bool {
    location.starts_with("s3://")
}

/// What publishing one map attempt needs.
#[cfg_attr(not(feature = "net"), expect(dead_code))]
pub(crate) struct Commit<'a> {
    pub handle: &'a Handle,
    pub map_id: u64,
    pub location: &'a str,
    pub dir: &'a ShuffleDir,
    /// For an object store. In a directory, the writer took it when it opened.
    #[cfg_attr(all(feature = "net", not(feature = "s3")), expect(dead_code))]
    pub lease: Option<Lease>,
    pub disk: &'a Disk,
    pub place: &'a FileTarget,
    pub checksums: Option<(ChecksumAlgorithm, &'a [u32])>,
    pub budget: &'a Arc<Budget>,
    /// Fails once the task is cancelled.
    pub interrupt: &'a dyn Fn() -> Result<()>,
}

impl Commit<'_> {
    pub(super) fn locally(&self, data: NewFile, mine: Committed) -> Result<Committed> {
        self.dir.map(self.map_id).commit(
            self.disk,
            self.place,
            data,
            mine,
            self.checksums,
            self.interrupt,
        )
    }
}
