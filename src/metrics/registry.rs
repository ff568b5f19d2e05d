//! A named set of metrics. No lock is held while a host's gauge runs or is dropped.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Counter, Histogram, Meter, Reading, Timer, Value};
use crate::error::{Error, Result};
use crate::lock::lock;

/// Longer names are refused, so that any line about a metric fits in a datagram.
const MAX_NAME_BYTES: usize = 4096;

#[derive(Clone)]
enum Metric {
    Counter(Counter),
    Histogram(Histogram),
    Meter(Meter),
    Timer(Timer),
    /// Read at report time: a gauge, or a figure that is kept elsewhere.
    Computed(Arc<dyn Fn() -> Option<Reading> + Send + Sync>),
}

/// The metrics of one source. Clones share them, and a metric added later appears in reports.
#[derive(Clone, Default)]
pub struct Registry(Arc<Mutex<BTreeMap<String, Metric>>>);

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// The counter with this name, made on first use.
    ///
    /// # Errors
    /// If the name is empty or too long, or a metric of another type has it.
    pub fn counter(&self, name: &str) -> Result<Counter> {
        match self.get_or_add(name, || Metric::Counter(Counter::default()))? {
            Metric::Counter(counter) => Ok(counter),
            _ => Err(taken(name, "counter")),
        }
    }

    /// The histogram with this name, made on first use.
    ///
    /// # Errors
    /// If the name is empty or too long, or a metric of another type has it.
    pub fn histogram(&self, name: &str) -> Result<Histogram> {
        match self.get_or_add(name, || Metric::Histogram(Histogram::default()))? {
            Metric::Histogram(histogram) => Ok(histogram),
            _ => Err(taken(name, "histogram")),
        }
    }

    /// The meter with this name, made on first use.
    ///
    /// # Errors
    /// If the name is empty or too long, or a metric of another type has it.
    pub fn meter(&self, name: &str) -> Result<Meter> {
        match self.get_or_add(name, || Metric::Meter(Meter::default()))? {
            Metric::Meter(meter) => Ok(meter),
            _ => Err(taken(name, "meter")),
        }
    }

    /// The timer with this name, made on first use.
    ///
    /// # Errors
    /// If the name is empty or too long, or a metric of another type has it.
    pub fn timer(&self, name: &str) -> Result<Timer> {
        match self.get_or_add(name, || Metric::Timer(Timer::default()))? {
            Metric::Timer(timer) => Ok(timer),
            _ => Err(taken(name, "timer")),
        }
    }

    /// Adds a gauge. `read` runs for each report, on any thread; `None` leaves the gauge out of
    /// that report. If the name is taken, the new gauge is logged and ignored.
    ///
    /// # Errors
    /// If the name is empty or too long.
    pub fn gauge(
        &self,
        name: &str,
        read: impl Fn() -> Option<Value> + Send + Sync + 'static,
    ) -> Result<()> {
        check_name("metric", name)?;
        if !self.computed(name, move || read().map(Reading::Gauge)) {
            log::warn!("the metric {name:?} is already registered; the new gauge is ignored");
        }
        Ok(())
    }

    /// Removes a metric from later reports, and says whether it was there.
    pub fn remove(&self, name: &str) -> bool {
        let removed = lock(&self.0).remove(name);
        removed.is_some()
    }

    /// Adds a metric of any type that `read` gives at report time, unless the name is taken.
    pub(crate) fn computed(
        &self,
        name: &str,
        read: impl Fn() -> Option<Reading> + Send + Sync + 'static,
    ) -> bool {
        let mut metrics = lock(&self.0);
        let vacant = !metrics.contains_key(name);
        if vacant {
            metrics.insert(name.to_owned(), Metric::Computed(Arc::new(read)));
        }
        vacant
    }

    /// Reads every metric.
    pub(crate) fn read(&self) -> impl Iterator<Item = (String, Reading)> + use<> {
        let metrics = lock(&self.0).clone();
        metrics.into_iter().filter_map(|(name, metric)| {
            let reading = match metric {
                Metric::Counter(counter) => Reading::Counter(counter.count()),
                Metric::Histogram(histogram) => Reading::Histogram(histogram.distribution()),
                Metric::Meter(meter) => Reading::Meter(meter.rates()),
                Metric::Timer(timer) => Reading::Timer(timer.distribution(), timer.rates()),
                Metric::Computed(read) => Error::catch_panic(|| Ok(read()))
                    .inspect_err(|error| log::warn!("cannot read the gauge {name:?}: {error}"))
                    .ok()??,
            };
            Some((name, reading))
        })
    }

    fn get_or_add(&self, name: &str, make: fn() -> Metric) -> Result<Metric> {
        check_name("metric", name)?;
        Ok(lock(&self.0).entry(name.to_owned()).or_insert_with(make).clone())
    }
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    match name.len() {
        0 => Err(Error::argument(format_args!("a {what}'s name must not be empty"))),
        1..=MAX_NAME_BYTES => Ok(()),
        length => Err(Error::limit(format_args!(
            "a {what}'s name has {length} bytes, and the limit is {MAX_NAME_BYTES}"
        ))),
    }
}

fn taken(name: &str, wanted: &str) -> Error {
    Error::argument(format_args!("the metric {name:?} exists and is not a {wanted}"))
}
