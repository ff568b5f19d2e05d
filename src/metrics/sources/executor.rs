//! The `executor` source, under Spark's names and in its units. A manager's totals give the shuffle
//! and spill figures, and the host reports the rest.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use crate::error::{Error, Result};
use crate::lock::lock;
use crate::metrics::task::Figure::{self, *};
use crate::metrics::task::Totals;
use crate::metrics::{Reading, Registry, Value};
use crate::options::{FILE_SYSTEM_SCHEMES, Options};

/// What only the host knows about a task that has ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct TaskReport {
    /// Whether it failed or was killed. As in Spark, its other figures then do not count.
    pub failed: bool,
    /// The time that it ran.
    pub run_nanos: u64,
    /// The CPU time of that.
    pub cpu_nanos: u64,
    /// The time in garbage collection.
    pub gc_nanos: u64,
    /// The time to unpack the task.
    pub deserialize_nanos: u64,
    /// The CPU time of that.
    pub deserialize_cpu_nanos: u64,
    /// The time to pack its result.
    pub result_serialization_nanos: u64,
    /// The size of its result.
    pub result_bytes: u64,
    /// Bytes read from its input, which is not a shuffle.
    pub input_bytes: u64,
    /// Records read from its input.
    pub input_records: u64,
    /// Bytes written to its output, which is not a shuffle.
    pub output_bytes: u64,
    /// Records written to its output.
    pub output_records: u64,
    /// The size in memory of what the host's own operators spilled.
    pub memory_bytes_spilled: u64,
    /// The size on disk of that.
    pub disk_bytes_spilled: u64,
    /// The time that it waited for blocks that the host fetched itself.
    pub fetch_wait_nanos: u64,
}

/// What the host has done on one file system since its last report of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileSystemReport {
    /// Bytes read.
    pub read_bytes: u64,
    /// Bytes written.
    pub write_bytes: u64,
    /// Reading operations.
    pub read_ops: u64,
    /// Large ones, such as listing a big directory.
    pub large_read_ops: u64,
    /// Writing operations.
    pub write_ops: u64,
}

const MILLISECOND: u64 = 1_000_000;
type Part<T> = fn(&T) -> u64;

/// For each counter: its name, the manager's figures that it sums, the part that the host reports, and the
/// divisor that gives Spark's unit. Dividing last keeps many short tasks from rounding to nothing.
const COUNTERS: &[(&str, &[Figure], Part<TaskReport>, u64)] = &[
    ("shuffleBytesWritten", &[BytesWritten], |_| 0, 1),
    ("shuffleRecordsWritten", &[RecordsWritten], |_| 0, 1),
    ("shuffleWriteTime", &[WriteNanos], |_| 0, 1),
    ("shuffleTotalBytesRead", &[LocalBytesRead, RemoteBytesRead], |_| 0, 1),
    ("shuffleLocalBytesRead", &[LocalBytesRead], |_| 0, 1),
    ("shuffleRemoteBytesRead", &[RemoteBytesRead], |_| 0, 1),
    ("shuffleRemoteBytesReadToDisk", &[], |_| 0, 1),
    ("shuffleRecordsRead", &[RecordsRead], |_| 0, 1),
    ("shuffleLocalBlocksFetched", &[LocalBlocksRead], |_| 0, 1),
    ("shuffleRemoteBlocksFetched", &[RemoteBlocksRead], |_| 0, 1),
    ("shuffleFetchWaitTime", &[FetchWaitNanos], |task| task.fetch_wait_nanos, MILLISECOND),
    ("shuffleRemoteReqsDuration", &[RemoteRequestNanos], |_| 0, MILLISECOND),
    ("shuffleCorruptMergedBlockChunks", &[MergedCorruptions], |_| 0, 1),
    ("shuffleMergedFetchFallbackCount", &[MergedFallbacks], |_| 0, 1),
    ("shuffleMergedLocalBlocksFetched", &[], |_| 0, 1),
    ("shuffleMergedRemoteBlocksFetched", &[MergedBlocksRead], |_| 0, 1),
    ("shuffleMergedLocalChunksFetched", &[], |_| 0, 1),
    ("shuffleMergedRemoteChunksFetched", &[MergedChunksRead], |_| 0, 1),
    ("shuffleMergedLocalBytesRead", &[], |_| 0, 1),
    ("shuffleMergedRemoteBytesRead", &[MergedBytesRead], |_| 0, 1),
    ("shuffleMergedRemoteReqsDuration", &[MergedRequestNanos], |_| 0, MILLISECOND),
    ("memoryBytesSpilled", &[MemoryBytesSpilled], |task| task.memory_bytes_spilled, 1),
    ("diskBytesSpilled", &[DiskBytesSpilled], |task| task.disk_bytes_spilled, 1),
    ("cpuTime", &[], |task| task.cpu_nanos, 1),
    ("deserializeCpuTime", &[], |task| task.deserialize_cpu_nanos, 1),
    ("runTime", &[], |task| task.run_nanos, MILLISECOND),
    ("jvmGCTime", &[], |task| task.gc_nanos, MILLISECOND),
    ("deserializeTime", &[], |task| task.deserialize_nanos, MILLISECOND),
    ("resultSerializationTime", &[], |task| task.result_serialization_nanos, MILLISECOND),
    ("succeededTasks", &[], |_| 1, 1),
    ("bytesRead", &[], |task| task.input_bytes, 1),
    ("recordsRead", &[], |task| task.input_records, 1),
    ("bytesWritten", &[], |task| task.output_bytes, 1),
    ("recordsWritten", &[], |task| task.output_records, 1),
    ("resultSize", &[], |task| task.result_bytes, 1),
];

const POOL_GAUGES: [(&str, Part<ThreadPoolCounts>); 5] = [
    ("activeTasks", |pool| pool.started - pool.ended),
    ("completeTasks", |pool| pool.ended),
    ("startedTasks", |pool| pool.started),
    ("currentPool_size", |pool| pool.size),
    ("maxPool_size", |pool| pool.max_size),
];

const FILE_SYSTEM_GAUGES: [(&str, Part<FileSystemReport>); 5] = [
    ("read_bytes", |report| report.read_bytes),
    ("write_bytes", |report| report.write_bytes),
    ("read_ops", |report| report.read_ops),
    ("largeRead_ops", |report| report.large_read_ops),
    ("write_ops", |report| report.write_ops),
];

#[derive(Default)]
struct ThreadPoolCounts {
    started: u64,
    ended: u64,
    size: u64,
    max_size: u64,
}

struct Reported {
    pool: ThreadPoolCounts,
    /// In the order of `COUNTERS`.
    tasks: [u64; COUNTERS.len()],
    /// By scheme, in the order of `FILE_SYSTEM_GAUGES`.
    file_systems: BTreeMap<String, [u64; FILE_SYSTEM_GAUGES.len()]>,
}

/// Takes the host's reports for the `executor` source. Safe to use from any thread.
pub struct ExecutorSource {
    reported: Mutex<Reported>,
    totals: OnceLock<Arc<Totals>>,
}

impl ExecutorSource {
    /// A task has started.
    pub fn task_started(&self) {
        lock(&self.reported).pool.started += 1;
    }

    /// A task has ended. If no task is running, this one also counts as started.
    pub fn task_ended(&self, report: &TaskReport) {
        let Reported { pool, tasks, .. } = &mut *lock(&self.reported);
        pool.ended += 1;
        pool.started = pool.started.max(pool.ended);
        if !report.failed {
            for (sum, (_, _, part, _)) in tasks.iter_mut().zip(COUNTERS) {
                *sum = sum.saturating_add(part(report));
            }
        }
    }

    /// The host's pool of task threads has `size` threads now, and may have `max_size`.
    pub fn set_pool_size(&self, size: u64, max_size: u64) {
        let pool = &mut lock(&self.reported).pool;
        (pool.size, pool.max_size) = (size, max_size);
    }

    /// Adds to a file system's gauges, if `spark.executor.metrics.fileSystemSchemes` lists it.
    pub fn file_system_used(&self, scheme: &str, report: &FileSystemReport) {
        if let Some(sums) = lock(&self.reported).file_systems.get_mut(&scheme.to_lowercase()) {
            for (sum, (_, part)) in sums.iter_mut().zip(FILE_SYSTEM_GAUGES) {
                *sum = sum.saturating_add(part(report));
            }
        }
    }

    pub(crate) fn new(options: &Options) -> Arc<Self> {
        let schemes =
            options.text(FILE_SYSTEM_SCHEMES).unwrap_or_default().split(',').map(str::trim);
        let file_systems = schemes
            .filter(|scheme| !scheme.is_empty())
            .map(|scheme| (scheme.to_lowercase(), Default::default()));
        let reported = Reported {
            pool: ThreadPoolCounts::default(),
            tasks: [0; COUNTERS.len()],
            file_systems: file_systems.collect(),
        };
        Arc::new(Self { reported: Mutex::new(reported), totals: OnceLock::new() })
    }

    pub(crate) fn follow(&self, totals: &Arc<Totals>) -> Result<()> {
        self.totals
            .set(totals.clone())
            .map_err(|_| Error::state("this metrics system already reports on a manager"))
    }

    pub(crate) fn registry(self: &Arc<Self>) -> Registry {
        let registry = Registry::new();
        let signed = |value: u64| value.try_into().unwrap_or(i64::MAX);
        for (index, &(name, figures, _, unit)) in COUNTERS.iter().enumerate() {
            let source = self.clone();
            registry.computed(name, move || {
                let ours = source.totals.get().map_or(0, |totals| totals.sum(figures));
                let hosts = lock(&source.reported).tasks[index];
                Some(Reading::Counter(signed(ours.saturating_add(hosts) / unit)))
            });
        }
        let gauge = |name: String, read: Box<dyn Fn(&Reported) -> u64 + Send + Sync>| {
            let source = self.clone();
            registry.computed(&name, move || {
                Some(Reading::Gauge(Value::Integer(signed(read(&lock(&source.reported))))))
            });
        };
        for (name, part) in POOL_GAUGES {
            gauge(format!("threadpool.{name}"), Box::new(move |reported| part(&reported.pool)));
        }
        let schemes: Vec<String> = lock(&self.reported).file_systems.keys().cloned().collect();
        for scheme in schemes {
            for (index, (name, _)) in FILE_SYSTEM_GAUGES.into_iter().enumerate() {
                let key = scheme.clone();
                gauge(
                    format!("filesystem.{scheme}.{name}"),
                    Box::new(move |reported| reported.file_systems[&key][index]),
                );
            }
        }
        registry
    }
}
