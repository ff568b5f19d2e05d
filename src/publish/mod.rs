//! Commits a map's finished data file, and describes it for the driver.
//!
//! | The location is | The output goes |
//! |---|---|
//! | A directory | Into the shuffle's directory there, with its index |
//! | A block server's URL | Likewise, since that server serves this manager's directories |
//! | An object store's URL | To that store, and the local file is dropped |
//!
//! The first commit of a map id stands. With push-merge, its small segments then go to the mergers too.

use std::sync::Arc;

use crate::context::Context;
use crate::error::Result;
use crate::lifetime::WritersLease;
use crate::net::{Commit, is_object_store};
use crate::store::{Committed, Disk, FileTarget, NewFile, ShuffleDir};
use crate::tracker::{BlockSize, Handle, MapStatus};

/// Where a map attempt is committed.
pub(crate) struct Target {
    pub handle: Box<Handle>,
    pub map_id: u64,
    pub location: String,
    pub dir: ShuffleDir,
    pub _lease: Option<Arc<WritersLease>>,
}

/// A map attempt's data file, which nobody else can see yet.
pub(crate) struct Finished<'a> {
    pub file: NewFile,
    pub content: Committed,
    pub checksums: &'a [u32],
    /// How and where the file was made, and so where its index is made.
    pub disk: &'a Disk,
    pub made_at: &'a FileTarget,
}

impl Target {
    /// Returns the status of the output that stands. `interrupt` fails once the task is cancelled.
    pub fn commit(
        &self,
        context: &Context,
        Finished { file, content, checksums, disk, made_at }: Finished<'_>,
        interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<MapStatus> {
        let (Self { handle, location, .. }, map_id) = (self, self.map_id);
        let (network, budget) = (&context.network, &context.budget);
        let checksums = context.checksum.map(|algorithm| (algorithm, checksums));
        let lease = context.lifetimes.writers_lease(handle);
        let commit = Commit { handle, map_id, location, lease, checksums, budget, interrupt };
        // Readers fall back on the output itself, so a failed push fails nothing.
        let warn = |cause| log::warn!("cannot push map id {map_id}: {cause}");
        let pushes = network.pushes(handle)?;
        let committed = if is_object_store(location) {
            let earlier = network.upload(&commit, file.reader(), &content)?;
            if pushes && earlier.is_none() {
                network.push(&commit, file.reader(), &content.lengths).unwrap_or_else(warn);
            }
            earlier.unwrap_or(content)
        } else {
            let files = self.dir.map(map_id);
            let committed = files.commit(disk, made_at, file, content, checksums, interrupt)?;
            if pushes {
                let opened = files.open(0..handle.dependency.partitions, false);
                let push = |(data, _)| network.push(&commit, &data, &committed.lengths);
                opened.and_then(push).unwrap_or_else(warn);
            }
            committed
        };
        Ok(self.status(committed))
    }

    fn status(&self, Committed { map_index, digest, lengths }: Committed) -> MapStatus {
        let (shuffle, map_id, location) = (self.handle.key, self.map_id, self.location.clone());
        let (id, bytes) = (shuffle.id, lengths.iter().sum());
        log::debug!("committed map {map_index} (map id {map_id}) of shuffle {id}: {bytes} bytes");
        let sizes = lengths.into_iter().map(BlockSize::new).collect();
        MapStatus { shuffle, map_index, map_id, location, bytes, digest, sizes }
    }
}
