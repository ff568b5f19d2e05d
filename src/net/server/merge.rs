//! A merge that is taking pushes. It gathers each partition's entries into large writes, which cost
//! fewer system calls and leave a file that reads back faster.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::Result;
use crate::net::protocol::SegmentId;
use crate::store::{Disk, ShuffleDir};

const WRITE_BYTES: usize = 256 << 10;
/// While all of a server's merges hold more than this, entries are written as they come.
const MOST_GATHERED: usize = 32 << 20;

pub(super) struct OpenMerge {
    dir: ShuffleDir,
    disk: Disk,
    taken: HashSet<SegmentId>,
    unwritten: HashMap<u32, Vec<u8>>,
    /// The unwritten bytes of all of the server's merges.
    gathered: Arc<AtomicUsize>,
}

impl OpenMerge {
    pub fn open(dir: &ShuffleDir, disk: &Disk, gathered: &Arc<AtomicUsize>) -> Result<Self> {
        dir.create_merged(disk)?;
        let (dir, disk, gathered) = (dir.clone(), disk.clone(), Arc::clone(gathered));
        Ok(Self { dir, disk, taken: HashSet::new(), unwritten: HashMap::new(), gathered })
    }

    pub fn has_taken(&self, id: SegmentId) -> bool {
        self.taken.contains(&id)
    }

    /// A failure loses whole entries, which readers then take from the original blocks.
    pub fn take(&mut self, id: SegmentId, entry: &[u8]) -> Result<()> {
        self.taken.insert(id);
        let unwritten = self.unwritten.entry(id.partition).or_default();
        unwritten.extend_from_slice(entry);
        let gathered = self.gathered.fetch_add(entry.len(), Relaxed) + entry.len();
        if unwritten.len() < WRITE_BYTES && gathered <= MOST_GATHERED {
            return Ok(());
        }
        self.write(id.partition)
    }

    /// Writes what is left, of every partition that can be written.
    pub fn finish(mut self) -> Result<()> {
        let partitions: Vec<_> = self.unwritten.keys().copied().collect();
        let outcomes: Vec<_> = partitions.into_iter().map(|id| self.write(id)).collect();
        outcomes.into_iter().collect()
    }

    fn write(&mut self, partition: u32) -> Result<()> {
        let bytes = self.unwritten.remove(&partition).unwrap_or_default();
        self.gathered.fetch_sub(bytes.len(), Relaxed);
        self.dir.append_merged(&self.disk, partition, &bytes)
    }
}

impl Drop for OpenMerge {
    fn drop(&mut self) {
        self.gathered.fetch_sub(self.unwritten.values().map(Vec::len).sum(), Relaxed);
    }
}
