//! The `process` source: the host process's CPU time, memory, threads and descriptors.

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use crate::metrics::{Reading, Registry, Value};
use crate::sys::{ProcessFigure, process_figure};

pub(crate) fn registry() -> Registry {
    let registry = Registry::new();
    let gauge = |name: &str, read: fn() -> Option<i64>| {
        registry.computed(name, move || Some(Reading::Gauge(Value::Integer(read()?))));
    };
    gauge("cpuTime", || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        Some(time.tv_sec * 1_000_000_000 + time.tv_nsec)
    });
    gauge("memory.resident", || process_figure(ProcessFigure::Resident));
    gauge("memory.peakResident", || process_figure(ProcessFigure::PeakResident));
    gauge("memory.virtual", || process_figure(ProcessFigure::Virtual));
    gauge("threads", || process_figure(ProcessFigure::Threads));
    gauge("descriptors.open", || process_figure(ProcessFigure::OpenDescriptors));
    gauge("descriptors.max", || getrlimit(Resource::Nofile).current?.try_into().ok());
    registry
}
