//! Every option, with its default and meaning. A test checks `docs/options.md` against it.

use super::Kind;

/// One option.
#[derive(Debug)]
pub struct Setting {
    /// Its key.
    pub key: &'static str,
    /// Its default, unless the meaning describes it.
    pub default: Option<&'static str>,
    /// What it does.
    pub meaning: &'static str,
    pub(crate) kind: Kind,
}

macro_rules! settings {
    ($($name:ident: $key:literal, $kind:expr, $default:expr, $meaning:literal;)*) => {
        $(pub(crate) const $name: &Setting =
            &Setting { key: $key, default: $default, meaning: $meaning, kind: $kind };)*
        pub(super) const SETTINGS: &[&Setting] = &[$($name),*];
    };
}

settings! {
    LOCAL_DIRS: "spark.local.dir", Kind::Text, None,
        "Directories for map output and spills, separated by commas. Default: the system's temporary directory.";
    MEMORY_BUDGET: "spark.cutdeck.memory.budget", Kind::Size(4 << 20), None,
        "Memory for all of a manager's writers and readers. Default: a quarter of the cgroup's limit, or of the machine's memory.";
    MEMORY_STRICT: "spark.cutdeck.memory.strict", Kind::Switch, Some("true"),
        "`false` lets a task pass the budget by the minimum that it needs to open, or to hold a large record, instead of failing.";
    THREADS: "spark.cutdeck.threads", Kind::Integer(0, 256), None,
        "Background threads that encode beside the host's. Use 0 if the host fills every core. Default: one less than the usable cores, at most 4.";
    CODEC: "spark.cutdeck.codec",
        Kind::Choice(&["columnar", "columnar-zstd", "lz4", "zstd", "none"]), Some("columnar"),
        "How frames are compressed: `columnar`, `columnar-zstd` (for slow disks and networks), `lz4`, `zstd` or `none`.";
    COMPRESS: "spark.shuffle.compress", Kind::Switch, Some("true"),
        "`false` chooses the codec `none`.";
    ZSTD_LEVEL: "spark.io.compression.zstd.level", Kind::Integer(-7, 22), Some("1"),
        "The level of the two zstd codecs.";
    BYPASS_THRESHOLD: "spark.shuffle.sort.bypassMergeThreshold",
        Kind::Integer(0, i32::MAX as i64), Some("200"),
        "The most partitions for which registration picks the bypass writer.";
    SPILL_RECORDS: "spark.shuffle.spill.numElementsForceSpillThreshold",
        Kind::Integer(1, i64::MAX), Some("2147483647"),
        "A writer or sorting reader spills after taking this many records.";
    CHECKSUMS: "spark.shuffle.checksum.enabled", Kind::Switch, Some("true"),
        "Whether to compute Spark's checksum for each partition. Frames carry their own either way.";
    CHECKSUM_ALGORITHM: "spark.shuffle.checksum.algorithm",
        Kind::Choice(&["ADLER32", "CRC32", "CRC32C"]), Some("ADLER32"),
        "That checksum: `ADLER32`, `CRC32` or `CRC32C`.";
    SYNC: "spark.shuffle.sync", Kind::Switch, Some("false"),
        "Whether a commit waits until its files are on the disk.";
    DISK_LIMIT: "spark.cutdeck.disk.limitPerShuffle", Kind::Size(1), None,
        "The most bytes of output and spills that one shuffle may hold through one manager. Default: no limit.";
    FILE_MODE: "spark.cutdeck.file.mode", Kind::Mode, Some("600"),
        "Permissions of new files, before the umask. Directories follow.";
    MMAP: "spark.cutdeck.read.mmap", Kind::Switch, Some("false"),
        "Read local blocks through memory maps. A file that is cut while mapped then kills the process.";
    ENCRYPTION_KEY: "spark.cutdeck.encryption.key", Kind::Key, None,
        "A key of 16, 24 or 32 bytes, in hexadecimal, that encrypts output and spills. Default: no encryption.";
    METRICS_FILE: "spark.metrics.conf", Kind::Text, None,
        "A `metrics.properties` file for a metrics system. `spark.metrics.conf.KEY` sets one of its keys.";
    METRICS_NAMESPACE: "spark.metrics.namespace", Kind::AnyText, None,
        "The first part of a metric's name. It may refer to `${spark.app.name}` or `${env:NAME}`. Default: `spark.app.id`.";
    APP_ID: "spark.app.id", Kind::Text, None,
        "The application's id, for metric names.";
    APP_NAME: "spark.app.name", Kind::AnyText, None,
        "The application's name, for the metrics namespace to refer to.";
    EXECUTOR_ID: "spark.executor.id", Kind::Text, None,
        "The second part of a metric's name. Default: `driver` for that instance.";
    FILE_SYSTEM_SCHEMES: "spark.executor.metrics.fileSystemSchemes", Kind::AnyText, Some("file,hdfs"),
        "The file systems that the `executor` source has gauges for.";
    METRICS_ADDRESS: "spark.cutdeck.metrics.address", Kind::Text, None,
        "Where the metrics servlets listen: `host:port`, or a port on loopback. Port 0 picks a free one. Default: nothing listens.";
    METRICS_TOKEN: "spark.cutdeck.metrics.token", Kind::Text, None,
        "A bearer token that the metrics servlets require. Default: none.";
}
