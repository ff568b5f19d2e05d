//! Mappings that grow in place, and how much memory this process may use.

use std::path::Path;
use std::{fs, io};

use memmap2::{Advice, MmapMut, RemapOptions};

/// Makes an anonymous mapping at least `len` bytes long, or cuts it to that. It may move. Its first
/// `_kept` bytes stay as they are, and new ones are zero.
#[allow(unsafe_code)]
pub(crate) fn resize_mapping(map: &mut MmapMut, len: usize, _kept: usize) -> io::Result<()> {
    // SAFETY: the mapping is anonymous, so all of the new length is backed, and `&mut` shows that
    // nothing points into it when it moves.
    unsafe { map.remap(len, RemapOptions::new().may_move(true)) }
}

/// Only a hint: without huge pages a mapping is slower to fill, and just as correct.
pub(crate) fn prefer_huge_pages(map: &MmapMut) {
    let _ = map.advise(Advice::HugePage);
}

/// The machine's memory, or the container's if that is less.
pub(crate) fn memory_limit() -> usize {
    let system = rustix::system::sysinfo();
    let machine = (system.totalram as usize).saturating_mul(system.mem_unit as usize);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit(&groups, Path::new("/sys/fs/cgroup"));
    limit.unwrap_or(machine).min(machine)
}

/// The tightest limit on the process's memory cgroup or any above it, in cgroups v1 or v2.
fn cgroup_limit(groups: &str, root: &Path) -> Option<usize> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let file = match controllers {
            "" => "memory.max",
            "memory" => "memory.limit_in_bytes",
            _ => return None,
        };
        let read = |group| fs::read_to_string(root.join(controllers).join(group).join(file)).ok();
        Path::new(group).ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_ancestor_sets_the_limit() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("pod/task/memory.max", "max\n"),
            ("pod/memory.max", "4096\n"),
            ("memory/memory.limit_in_bytes", "8192\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(cgroup_limit("0::/pod/task\n", root.path()), Some(4096));
        assert_eq!(cgroup_limit("3:cpu:/a\n2:memory:/docker/a\n", root.path()), Some(8192));
        assert_eq!(cgroup_limit("0::/\n", root.path()), None);
    }
}
