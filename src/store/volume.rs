//! How a file system keeps unfinished files, so that a dead process's can be told from a live one's.
//!
//! Where it can, such a file has no name, and goes with its process. Elsewhere it has a name, and its
//! writer holds a lock on it. No process id is involved.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::disk::{self, step};
use crate::error::Result;
use crate::faults::{self, Platform};
use crate::random::random_bytes;
use crate::sys;

/// The start of an unfinished file's name. The rest is `<lock scope>-<random part>-<label>`.
pub(super) const UNFINISHED: &str = "cutdeck-temp-";
/// Some mounts do not share their locks with other machines. So an unlocked file from another lock scope counts
/// as abandoned only once it has not been written for this long.
const FOREIGN_IDLE_TIME: Duration = Duration::from_secs(24 * 3600);

/// What the file system under one local directory can do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Volume {
    pub(super) nameless: bool,
    /// Identifies the boot and the mount, or is 0 on a local disk. Processes in one scope see each other's
    /// locks.
    lock_scope: u64,
}

impl Volume {
    /// Probes the file system under `root`. Whatever cannot be found out is taken to be unsupported, which is
    /// always safe.
    pub fn of(root: &Path) -> Result<Self> {
        let is_local = step("examine", root, || sys::is_local_file_system(root)).unwrap_or(false);
        if is_local && faults::platform() != Platform::NetworkDisk {
            let linkable = |file| step("examine", root, || sys::can_link(&file));
            let nameless = create_nameless(root, 0o600).and_then(linkable).unwrap_or(false);
            return Ok(Self { nameless, lock_scope: 0 });
        }
        let mount = step("examine", root, || {
            let boot = sys::boot_id()?;
            Ok(twox_hash::XxHash64::oneshot(root.metadata()?.dev(), &boot))
        });
        let lock_scope = mount.or_else(|_| random_bytes().map(u64::from_le_bytes))?;
        Ok(Self { nameless: false, lock_scope })
    }

    /// Creates a file with a fresh name in `dir`, locked until it closes.
    pub(super) fn create_held(self, dir: &Path, label: &str, mode: u32) -> Result<(File, PathBuf)> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(mode);
        loop {
            let (scope, random) = (self.lock_scope, hex::encode(random_bytes::<12>()?));
            let path = dir.join(format!("{UNFINISHED}{scope:016x}-{random}-{label}"));
            let file = step("create", &path, || options.open(&path))?;
            // Where there are no locks, a sweep cannot take one either.
            let _ = step("lock", &path, || file.lock());
            // A sweep may have come before the lock.
            if disk::exists(&path).inspect_err(|_| _ = disk::remove_file(&path))? {
                return Ok((file, path));
            }
        }
    }

    /// Removes an unfinished file if its writer is dead, and `release`, given its label, agrees.
    pub(super) fn sweep(
        self,
        dir: &Path,
        name: &str,
        release: impl FnOnce(&str) -> Result<bool>,
    ) -> Result<()> {
        let parts: Vec<_> = name[UNFINISHED.len()..].split('-').collect();
        let ([scope, _, label], path) = (parts.try_into().unwrap_or_default(), dir.join(name));
        let Ok(scope) = u64::from_str_radix(scope, 16) else { return Ok(()) };
        let Some(file) = disk::lock_if_free(&path)? else { return Ok(()) };
        let written = step("examine", &path, || file.metadata()?.modified())?;
        let is_idle = written.elapsed().is_ok_and(|idle| idle > FOREIGN_IDLE_TIME);
        if (scope == self.lock_scope || is_idle) && release(label)? {
            log::info!("sweeping {}, whose writer is dead", path.display());
            disk::remove_file(&path)?;
        }
        Ok(())
    }
}

pub(super) fn create_nameless(dir: &Path, mode: u32) -> Result<File> {
    step("create", dir, || sys::create_nameless(dir, mode))
}

/// Gives a nameless file its name, in place of any file that has it.
pub(super) fn link(file: &File, path: &Path) -> io::Result<()> {
    let link = || sys::link_nameless(file, path, faults::platform() != Platform::OldKernel);
    match link() {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            fs::remove_file(path).and_then(|()| link())
        }
        linked => linked,
    }
}
