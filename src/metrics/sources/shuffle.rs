//! The `shuffle` source: what only cutdeck knows about a manager's tasks.

use std::sync::Arc;

use crate::memory::Budget;
use crate::metrics::task::Figure::{self, *};
use crate::metrics::task::Totals;
use crate::metrics::{Histogram, Reading, Registry, Value};

/// Each counter is the sum of some figures. Times are in nanoseconds.
const COUNTERS: &[(&str, &[Figure])] = &[
    ("write.recordsTaken", &[RecordsTaken]),
    ("write.recordsStored", &[RecordsWritten]),
    ("write.bytesBeforeEncoding", &[BytesTaken]),
    ("write.bytesAfterEncoding", &[BytesWritten]),
    ("write.time", &[WriteNanos]),
    ("write.commitTime", &[CommitNanos]),
    ("spill.spills", &[Spills]),
    ("spill.memoryBytes", &[MemoryBytesSpilled]),
    ("spill.diskBytes", &[DiskBytesSpilled]),
    ("spill.time", &[SpillNanos]),
    ("read.records", &[RecordsRead]),
    ("read.blocks", &[LocalBlocksRead, RemoteBlocksRead]),
    ("read.bytesBeforeDecoding", &[LocalBytesRead, RemoteBytesRead]),
    ("read.bytesAfterDecoding", &[BytesDecoded]),
    ("read.time", &[ReadNanos]),
];

pub(crate) fn registry(totals: &Arc<Totals>, budget: &Arc<Budget>) -> Registry {
    let registry = Registry::new();
    for &(name, figures) in COUNTERS {
        let totals = totals.clone();
        registry.computed(name, move || Some(Reading::Counter(totals.sum(figures) as i64)));
    }
    let gauge = |name: &str, read: fn(&Budget) -> usize| {
        let budget = budget.clone();
        registry.computed(name, move || Some(Reading::Gauge(Value::Integer(read(&budget) as i64))));
    };
    gauge("memory.budget", Budget::limit);
    gauge("memory.reserved", Budget::reserved);
    let histogram = |name: &str, histogram: &Histogram| {
        let histogram = histogram.clone();
        registry.computed(name, move || Some(Reading::Histogram(histogram.distribution())));
    };
    histogram("memory.taskPeak", &totals.task_peaks);
    histogram("write.largestPartitionBytes", &totals.largest_partitions);
    histogram("write.skewPercent", &totals.skews);
    registry
}
