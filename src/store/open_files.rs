//! Data files that stay open for a moment between readers.
//!
//! When a shuffle has many small blocks, opening a map's file costs more than reading and decoding its
//! block, and the next reader wants the same files. An open file keeps its disk space after it is
//! removed, so a thread closes them all after [`MAX_AGE`].

use std::ffi::OsString;
use std::fs::Metadata;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rapidhash::RapidHashMap;
use rustix::process::{Resource, getrlimit};

use super::ShuffleDir;
use super::disk::ReadFile;
use super::output::MapFiles;
use crate::error::Result;
use crate::lock::lock;
use crate::thread::Thread;

const MAX_AGE: Duration = Duration::from_secs(1);
/// Files are kept only while the process uses less than one part in this many of its descriptors.
const DESCRIPTOR_PARTS: u64 = 4;

/// By shuffle directory, then by map id.
type Files = RapidHashMap<OsString, RapidHashMap<u64, Arc<ReadFile>>>;

#[derive(Default)]
pub(super) struct OpenFiles {
    /// `None` while no thread is waiting to close them.
    files: Arc<Mutex<Option<Files>>>,
    closer: Mutex<Option<Thread>>,
}

impl OpenFiles {
    /// A map's data file as it is now. One that has been removed or replaced is opened again by name.
    pub fn open(&self, map: MapFiles<'_>, mapped: bool) -> Result<(Arc<ReadFile>, Metadata)> {
        let dir = map.dir.path.as_os_str();
        let kept = || lock(&self.files).as_ref()?.get(dir)?.get(&map.map_id).cloned();
        if let Some(file) = kept()
            && let Ok(metadata) = file.examine()
            && metadata.nlink() > 0
        {
            return Ok((file, metadata));
        }
        let file = Arc::new(ReadFile::open(map.path("data"), mapped)?);
        let metadata = file.examine()?;
        // The system gives out the lowest free number, so a low one shows that few are in use.
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if (file.file.as_raw_fd() as u64) < limit / DESCRIPTOR_PARTS {
            self.keep(map, &file);
        }
        Ok((file, metadata))
    }

    fn keep(&self, map: MapFiles<'_>, file: &Arc<ReadFile>) {
        let mut files = lock(&self.files);
        if files.is_none() {
            let shared = Arc::clone(&self.files);
            let started = Thread::spawn_sleeper("files", move |sleep| {
                sleep(MAX_AGE);
                let closing = lock(&shared).take();
                drop(closing);
            });
            let Ok(closer) = started else { return };
            // The thread before it has taken its files, so joining it needs no lock.
            *lock(&self.closer) = Some(closer);
        }
        let maps = files.get_or_insert_default().entry(map.dir.path.clone().into()).or_default();
        maps.insert(map.map_id, Arc::clone(file));
    }

    /// Closes this shuffle's files under every root.
    pub fn close(&self, dir: &ShuffleDir) {
        if let Some(files) = lock(&self.files).as_mut() {
            files.retain(|path, _| Path::new(path).file_name() != dir.path.file_name());
        }
    }
}
