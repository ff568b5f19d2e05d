//! A shuffle's directory: its name, its making and its removal.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{self, step, unless_absent};
use super::{Disk, FileTarget, Lease, Root};
use crate::error::Result;

pub(super) const PREFIX: &str = "cutdeck-";
/// The extension of a directory on its way out.
pub(super) const REMOVED: &str = "removed";

/// One shuffle's directory under one root.
#[derive(Clone, Debug)]
pub(crate) struct ShuffleDir {
    pub(super) path: PathBuf,
    pub(super) shuffle_id: u32,
}

impl ShuffleDir {
    pub fn new(root: &Path, shuffle_id: u32, identity: u128) -> Self {
        Self { path: root.join(format!("{PREFIX}{shuffle_id}-{identity:032x}")), shuffle_id }
    }

    /// Parses `cutdeck-<id>-<identity>[.<extension>]` into that shuffle's directory under `root`, and the
    /// extension.
    pub fn parse<'a>(root: &Path, name: &'a str) -> Option<(Self, &'a str)> {
        let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
        let (id, identity) = stem.strip_prefix(PREFIX)?.split_once('-')?;
        let dir = Self::new(root, id.parse().ok()?, u128::from_str_radix(identity, 16).ok()?);
        dir.path.ends_with(stem).then_some((dir, extension))
    }

    /// Unfinished files that have names are kept apart, so that a sweep need not list the outputs.
    pub(super) fn pending(&self) -> PathBuf {
        self.path.join("pending")
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the directory under `root` if need be, and says where a map's files go until their commit.
    pub fn prepare(
        &self,
        disk: &Disk,
        root: &Arc<Root>,
        map_id: u64,
        lease: Option<Lease>,
    ) -> Result<FileTarget> {
        lease.map_or_else(|| disk.create_dir(&self.path), |lease| self.take_lease(disk, lease))?;
        let dir = if root.volume.nameless { self.path.clone() } else { self.pending() };
        // Other file systems may show any owner for our own files.
        if root.volume.nameless { disk.check_owner(&dir) } else { disk.create_dir(&dir) }?;
        let target =
            FileTarget::Unfinished { root: Arc::clone(root), dir, label: format!("map_{map_id}") };
        root.probe(disk, &target).map(|()| target)
    }

    /// The map id in a label that [`Self::prepare`] gave.
    pub(super) fn labelled(label: &str) -> Option<u64> {
        label.strip_prefix("map_")?.parse().ok()
    }

    pub fn remove(&self) -> Result<()> {
        // The directory is renamed first, so that a running task adds no file meanwhile, and a sweep can finish
        // the removal. The rename may fail on overlayfs and mounted object stores, or if an earlier removal
        // left the new name behind. The lock only tells a sweep that somebody is at work here.
        let _in_hand = disk::lock_dir(&self.path);
        let doomed = self.path.with_extension(REMOVED);
        let renamed = step("remove", &self.path, || unless_absent(fs::rename(&self.path, &doomed)));
        disk::remove_tree(&doomed)?;
        renamed.or_else(|cause| disk::remove_tree(&self.path)?.then_some(()).ok_or(cause))
    }
}
