//! The sinks that push reports, a file for each of Spark's.

mod console;
mod csv;
pub(super) mod fields;
mod graphite;
mod remote;
#[cfg(feature = "net")]
pub(super) mod servlets;
pub(super) mod slf4j;
mod statsd;
pub(super) mod text;

use super::config::Section;
use crate::error::Result;
use crate::metrics::Snapshot;

/// Where reports go. `start` runs once, then `report` on the sink's own thread: each period, on
/// request, and once more when the system stops. The sink is then dropped.
pub trait Sink: Send {
    /// Prepares the sink.
    ///
    /// # Errors
    /// Any error stops the metrics system from starting.
    fn start(&mut self) -> Result<()> {
        Ok(())
    }

    /// Sends one report.
    ///
    /// # Errors
    /// An error is logged and counted, and the sink still gets the next report.
    fn report(&mut self, snapshot: &Snapshot) -> Result<()>;
}

impl<F: FnMut(&Snapshot) -> Result<()> + Send> Sink for F {
    fn report(&mut self, snapshot: &Snapshot) -> Result<()> {
        self(snapshot)
    }
}

pub(super) struct BuiltIn {
    /// The class, without Spark's package.
    pub class: &'static str,
    /// The options besides `class`, `period` and `unit`.
    pub options: &'static [&'static str],
    pub make: fn(&Section) -> Result<Box<dyn Sink>>,
}

pub(super) const BUILT_IN: [BuiltIn; 5] = [
    BuiltIn { class: "ConsoleSink", options: &[], make: |_| Ok(Box::new(console::report)) },
    BuiltIn { class: "CsvSink", options: &["directory"], make: csv::make },
    BuiltIn { class: "Slf4jSink", options: &[], make: |_| Ok(Box::new(slf4j::report)) },
    BuiltIn {
        class: "GraphiteSink",
        options: &["host", "port", "prefix", "protocol", "regex"],
        make: graphite::make,
    },
    BuiltIn {
        class: "StatsdSink",
        options: &["host", "port", "prefix", "regex"],
        make: statsd::make,
    },
];
