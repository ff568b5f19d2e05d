//! The `blockServer` metrics source. Where Spark's shuffle service has the metric, it has that name.

use crate::error::Result;
use crate::metrics::{Counter, Meter, Registry, Timer, Value};

pub(super) struct Meters {
    pub registry: Registry,
    pub requests: Meter,
    pub blocks: Meter,
    pub bytes: Meter,
    pub fetch_time: Timer,
    pub finalize_time: Timer,
    pub failures: Counter,
    pub unauthorized: Counter,
    pub merged_bytes: Meter,
    pub ignored_bytes: Meter,
    pub late_pushes: Meter,
    pub expired: Counter,
}

impl Meters {
    pub fn new() -> Result<Self> {
        let registry = Registry::new();
        Ok(Self {
            requests: registry.meter("blockTransferMessageRate")?,
            blocks: registry.meter("blockTransferRate")?,
            bytes: registry.meter("blockTransferRateBytes")?,
            fetch_time: registry.timer("openBlockRequestLatencyMillis")?,
            finalize_time: registry.timer("finalizeShuffleMergeLatencyMillis")?,
            failures: registry.counter("numCaughtExceptions")?,
            unauthorized: registry.counter("unauthorizedRequests")?,
            merged_bytes: registry.meter("blockBytesWritten")?,
            ignored_bytes: registry.meter("ignoredBlockBytes")?,
            late_pushes: registry.meter("lateBlockPushes")?,
            expired: registry.counter("expiredShuffles")?,
            registry,
        })
    }

    pub fn count_connections(
        &self,
        open: impl Fn() -> usize + Send + Sync + 'static,
    ) -> Result<()> {
        self.registry.gauge("numActiveConnections", move || Some(Value::Integer(open() as i64)))
    }
}
