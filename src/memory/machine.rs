//! How much memory this process may use.

use std::fs;
use std::path::Path;

/// A quarter of the memory that the process may use, which leaves the host the rest.
pub(crate) fn default_budget() -> usize {
    let system = rustix::system::sysinfo();
    let machine = (system.totalram as usize).saturating_mul(system.mem_unit as usize);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit(&groups, Path::new("/sys/fs/cgroup"));
    (limit.unwrap_or(machine).min(machine) / 4).max(16 << 20)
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
