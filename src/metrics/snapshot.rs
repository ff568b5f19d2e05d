//! What the metrics read at one moment: the input of every sink.

use std::time::SystemTime;

use super::{Distribution, Rates};

/// A gauge's value.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A whole number.
    Integer(i64),
    /// Any other number.
    Float(f64),
    /// True or false. Sinks that carry only numbers give 1 or 0.
    Boolean(bool),
    /// Text. Sinks that carry only numbers leave it out.
    Text(String),
}

/// The state of one metric.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// A gauge's value.
    Gauge(Value),
    /// A counter's count.
    Counter(i64),
    /// A histogram's statistics.
    Histogram(Distribution),
    /// A meter's rates.
    Meter(Rates),
    /// A timer's durations, in nanoseconds, and its rates.
    Timer(Distribution, Rates),
}

impl Reading {
    /// The place of this type of metric in a report.
    pub(crate) fn section(&self) -> usize {
        match self {
            Self::Gauge(_) => 0,
            Self::Counter(_) => 1,
            Self::Histogram(_) => 2,
            Self::Meter(_) => 3,
            Self::Timer(..) => 4,
        }
    }
}

/// Named readings: gauges, counters, histograms, meters and timers, each sorted by name.
#[derive(Clone, Debug)]
pub struct Snapshot {
    time: SystemTime,
    readings: Vec<(String, Reading)>,
}

impl Snapshot {
    pub(crate) fn new(mut readings: Vec<(String, Reading)>) -> Self {
        readings.sort_by(|(a, x), (b, y)| (x.section(), a).cmp(&(y.section(), b)));
        Self { time: SystemTime::now(), readings }
    }

    /// When the metrics were read.
    pub fn time(&self) -> SystemTime {
        self.time
    }

    /// Each metric's full name and reading.
    pub fn readings(&self) -> &[(String, Reading)] {
        &self.readings
    }

    /// The reading of the metric with this full name.
    pub fn get(&self, name: &str) -> Option<&Reading> {
        self.readings.iter().find(|(found, _)| found == name).map(|(_, reading)| reading)
    }

    pub(crate) fn unix_seconds(&self) -> u64 {
        self.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
    }
}
