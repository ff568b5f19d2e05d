//! Every option, with its default and meaning. A test checks `docs/options.md` against it.

use super::Kind;
use super::value::DAY;

/// In milliseconds.
pub(crate) const MAX_LEASE: i64 = 30 * DAY;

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
        "Directories for map output and spills, separated by commas. One that fails is skipped. Default: the system's temporary directory, where a shuffle is deleted when the manager that registered it is freed.";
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
        "The algorithm of Spark's checksums: `ADLER32`, `CRC32` or `CRC32C`.";
    SYNC: "spark.shuffle.sync", Kind::Switch, Some("false"),
        "Whether a commit waits until its files are on the disk.";
    DISK_LIMIT: "spark.cutdeck.disk.limitPerShuffle", Kind::Size(1), None,
        "The most bytes of output and spills that one shuffle may hold through one manager. Only the largest attempt of each map counts. The driver deletes attempts that it wrote itself once they are lost or superseded. An output writer counts only its own files. Default: no limit.";
    LEASE: "spark.cutdeck.lease", Kind::Time(1000, MAX_LEASE), Some("1h"),
        "On the driver: how long a shuffle's output stays, in directories and on block servers, after the driver was last heard from.";
    KEEP_OUTPUT: "spark.cutdeck.keepOutput", Kind::Switch, Some("false"),
        "`true` keeps map output until it is unregistered, even after its driver has gone. On the driver it covers every map, and on a worker those that it writes.";
    FILE_MODE: "spark.cutdeck.file.mode", Kind::Mode, Some("600"),
        "Permissions of new files, before the umask. Directories get the same, with search permission for whoever may read.";
    MMAP: "spark.cutdeck.read.mmap", Kind::Switch, Some("false"),
        "Read local blocks through memory maps. A file that is cut while mapped then kills the process.";
    ENCRYPTION_KEY: "spark.cutdeck.encryption.key", Kind::Key, None,
        "A key of 16, 24 or 32 bytes, in hexadecimal, that encrypts output and spills. Default: no encryption.";
    SERVER_ADDRESS: "spark.cutdeck.server.address", Kind::Text, None,
        "Starts a block server inside the manager, on `host:port` or on a port of loopback. Port 0 picks a free one. Any address but loopback needs a secret. Default: no server.";
    SERVER_URL: "spark.cutdeck.server.url", Kind::Text, None,
        "The URL at which others fetch this manager's output: that of a `cutdeck serve` of its directories, or of its own server, whose port may be left out. Default: from the server's address.";
    PORT_RETRIES: "spark.port.maxRetries", Kind::Integer(0, 65535), Some("16"),
        "How many of the following ports the block server tries if its own is taken.";
    MAX_CONNECTIONS: "spark.cutdeck.server.maxConnections", Kind::Integer(1, 1 << 20), None,
        "The most connections that the block server holds. Further clients wait. Default: half of the process's descriptors, at most 4,096.";
    SERVER_THREADS: "spark.shuffle.io.serverThreads", Kind::Integer(1, 1024), Some("16"),
        "The most threads on which the block server uses the disk.";
    MAX_MERGED_BYTES: "spark.cutdeck.server.maxMergedBytes", Kind::Size(0), Some("64g"),
        "The most bytes of merged blocks that the block server keeps. Further pushes are refused.";
    SECRET: "spark.authenticate.secret", Kind::Text, None,
        "The secret with which clients sign requests, and without which the block server answers none. Default: none.";
    SECRET_FILE: "spark.authenticate.secret.file", Kind::Text, None,
        "A file that holds the secret. White space around it is ignored.";
    TLS_CERT_CHAIN: "spark.cutdeck.tls.certChain", Kind::Text, None,
        "A PEM file of the block server's certificates, which turns TLS on. Default: no TLS.";
    TLS_PRIVATE_KEY: "spark.cutdeck.tls.privateKey", Kind::Text, None,
        "A PEM file of the first certificate's private key.";
    TLS_TRUSTED: "spark.cutdeck.tls.trustedCerts", Kind::Text, None,
        "A PEM file of the authorities that clients trust, for block servers and object stores. Default: the system's.";
    NETWORK_TIMEOUT: "spark.network.timeout", Kind::Time(1, 24 * DAY), Some("120s"),
        "How long a peer may stay silent before a request fails.";
    MAX_RETRIES: "spark.shuffle.io.maxRetries", Kind::Integer(0, i32::MAX as i64), Some("3"),
        "How often a failed request is repeated before the fetch fails.";
    RETRY_WAIT: "spark.shuffle.io.retryWait", Kind::Time(0, 24 * DAY), Some("5s"),
        "The wait before each retry of a request.";
    CONNECTIONS_PER_PEER: "spark.shuffle.io.numConnectionsPerPeer", Kind::Integer(1, 1024), Some("4"),
        "The most connections from one manager to one block server.";
    BYTES_IN_FLIGHT: "spark.reducer.maxSizeInFlight", Kind::Mebibytes(16 << 10), Some("48m"),
        "The most bytes that a reader fetches ahead. An eighth of the memory budget applies if that is less.";
    REQUESTS_IN_FLIGHT: "spark.reducer.maxReqsInFlight", Kind::Integer(1, i32::MAX as i64), Some("2147483647"),
        "The most requests that a reader has made and not yet consumed.";
    BLOCKS_IN_FLIGHT: "spark.reducer.maxBlocksInFlightPerAddress",
        Kind::Integer(1, i32::MAX as i64), Some("2147483647"),
        "The most blocks that a reader has requested from one location and not yet consumed.";
    MERGERS: "spark.cutdeck.push.mergers", Kind::AnyText, None,
        "On the driver: the URLs of the block servers that maps push to, separated by commas. Default: no push-merge.";
    MAX_PUSHED_BLOCK: "spark.shuffle.push.maxBlockSizeToPush", Kind::Size(1), Some("1m"),
        "A larger block is not pushed, and is read from its map's output. At most `2m`.";
    BRIEF_TIMEOUT: "spark.shuffle.push.results.timeout", Kind::Time(1, 24 * DAY), Some("10s"),
        "The timeout of requests whose failure does not fail a job: pushing, finalizing a merge, renewing a lease and deleting a shuffle.";
    S3_URL: "spark.cutdeck.s3.url", Kind::Text, None,
        "Where map output goes in an object store, as `s3://BUCKET/PREFIX`. Default: it stays on local disk.";
    S3_ENDPOINT: "spark.cutdeck.s3.endpoint", Kind::Text, None,
        "The URL of an S3-compatible server. Default: Amazon S3.";
    S3_REGION: "spark.cutdeck.s3.region", Kind::Text, None,
        "The bucket's region. Default: `us-east-1`.";
    S3_ACCESS_KEY: "spark.cutdeck.s3.accessKey", Kind::Text, None,
        "The access key's id. Default: the `AWS_` environment variables, and then the machine's role.";
    S3_SECRET_KEY: "spark.cutdeck.s3.secretKey", Kind::Text, None,
        "The secret access key.";
    S3_SESSION_TOKEN: "spark.cutdeck.s3.sessionToken", Kind::Text, None,
        "The session token of temporary keys.";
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

/// What a build without the `net` feature refuses.
#[cfg(not(feature = "net"))]
pub(crate) const NETWORK_SETTINGS: &[&Setting] = &[
    SERVER_ADDRESS,
    SERVER_URL,
    PORT_RETRIES,
    MAX_CONNECTIONS,
    SERVER_THREADS,
    MAX_MERGED_BYTES,
    SECRET,
    SECRET_FILE,
    TLS_CERT_CHAIN,
    TLS_PRIVATE_KEY,
    TLS_TRUSTED,
    NETWORK_TIMEOUT,
    MAX_RETRIES,
    RETRY_WAIT,
    CONNECTIONS_PER_PEER,
    BYTES_IN_FLIGHT,
    REQUESTS_IN_FLIGHT,
    BLOCKS_IN_FLIGHT,
    MERGERS,
    MAX_PUSHED_BLOCK,
    BRIEF_TIMEOUT,
];

/// What a metrics system refuses in such a build.
#[cfg(not(feature = "net"))]
pub(crate) const SERVLET_SETTINGS: &[&Setting] = &[METRICS_ADDRESS, METRICS_TOKEN];

/// What a build without the `s3` feature refuses.
#[cfg(not(feature = "s3"))]
pub(crate) const S3_SETTINGS: &[&Setting] =
    &[S3_URL, S3_ENDPOINT, S3_REGION, S3_ACCESS_KEY, S3_SECRET_KEY, S3_SESSION_TOKEN];
