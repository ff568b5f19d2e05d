//! The `process` source: the host process's CPU time, memory, threads and descriptors.

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use crate::metrics::{Reading, Registry, Value};

pub(crate) fn registry() -> Registry {
    let registry = Registry::new();
    let gauge = |name: &str, read: fn() -> Option<i64>| {
        registry.computed(name, move || Some(Reading::Gauge(Value::Integer(read()?))));
    };
    gauge("cpuTime", || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        Some(time.tv_sec * 1_000_000_000 + time.tv_nsec)
    });
    gauge("memory.resident", || Some(status("VmRSS:")? * 1024));
    gauge("memory.peakResident", || Some(status("VmHWM:")? * 1024));
    gauge("memory.virtual", || Some(status("VmSize:")? * 1024));
    gauge("threads", || status("Threads:"));
    // The listing includes the descriptor that reads it.
    gauge("descriptors.open", || Some(std::fs::read_dir("/proc/self/fd").ok()?.count() as i64 - 1));
    gauge("descriptors.max", || getrlimit(Resource::Nofile).current?.try_into().ok());
    registry
}

/// The number after `label` in the kernel's status of this process. Sizes there are in KiB.
fn status(label: &str) -> Option<i64> {
    let status = std::fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find_map(|line| line.strip_prefix(label))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
