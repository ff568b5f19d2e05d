//! One sample as some version of cutdeck stored it, in one file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::samples::{Sample, Site, files_under, wire};

/// Stands for the writer's directory in a status and a block list.
pub const LOCATION: &str = "/pinned";
pub const SHUFFLE_ID: u32 = 300;

#[derive(Serialize, Deserialize)]
pub struct Pin {
    pub handle: Vec<u8>,
    pub status: Vec<u8>,
    pub blocks: Vec<u8>,
    /// By their paths in the writer's directory.
    files: BTreeMap<PathBuf, Vec<u8>>,
}

/// A folder for each version that was pinned, and the one that `CUTDECK_PIN_IN` names.
pub fn versions() -> BTreeSet<PathBuf> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/pinned").read_dir().unwrap();
    entries
        .map(|entry| entry.unwrap().path())
        .chain(std::env::var_os("CUTDECK_PIN_IN").map(PathBuf::from))
        .filter(|path| path.join("outputs").exists())
        .map(|path| path.canonicalize().unwrap())
        .collect()
}

/// A message with other bytes in place of `old`, and a new checksum.
pub fn replaced(message: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = message.windows(old.len()).position(|window| window == old).unwrap();
    wire::sealed(&[&message[..at], new, &message[at + old.len()..message.len() - 4]].concat())
}

pub fn moved(message: &[u8], from: &str, to: &str) -> Vec<u8> {
    let [from, to] = [from, to].map(|text| postcard::to_stdvec(text).unwrap());
    replaced(message, &from, &to)
}

impl Pin {
    pub fn make(sample: &Sample) -> Self {
        let site = Site::new(&sample.settings);
        let (handle, status) = site.store(SHUFFLE_ID, &sample.dependency, &sample.content);
        let blocks = site.manager.plan_read(&handle, 0..1, 0..sample.dependency.partitions);
        let entry = |file: PathBuf| {
            (file.strip_prefix(site.path()).unwrap().to_owned(), fs::read(&file).unwrap())
        };
        Self {
            handle: handle.to_bytes(),
            status: moved(&status.to_bytes(), site.path(), LOCATION),
            blocks: moved(&blocks.unwrap().to_bytes(), site.path(), LOCATION),
            files: files_under(site.dir.path()).into_iter().map(entry).collect(),
        }
    }

    fn path(version: &Path, sample: &Sample) -> PathBuf {
        version.join("outputs").join(&sample.name)
    }

    pub fn load(version: &Path, sample: &Sample) -> Option<Self> {
        Some(postcard::from_bytes(&fs::read(Self::path(version, sample)).ok()?).unwrap())
    }

    pub fn save(&self, version: &Path, sample: &Sample) {
        fs::create_dir_all(version.join("outputs")).unwrap();
        fs::write(Self::path(version, sample), postcard::to_stdvec(self).unwrap()).unwrap();
    }

    pub fn unpack(&self, site: &Site) {
        for (path, bytes) in &self.files {
            let path = site.dir.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
    }

    pub fn data(&self) -> &[u8] {
        self.files.iter().find(|(path, _)| path.extension() == Some("data".as_ref())).unwrap().1
    }
}
