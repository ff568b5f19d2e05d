//! The metrics system, and a host's own sources in it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cutdeck::MetricsSystem;
use cutdeck::metrics::{Distribution, Rates, Reading, Registry, Value};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::{call, lock, options};

#[pyclass(frozen, module = "cutdeck._native")]
pub struct Metrics(pub MetricsSystem);

#[pymethods]
impl Metrics {
    #[new]
    fn new(py: Python<'_>, instance: &str, pairs: Vec<(String, String)>) -> PyResult<Self> {
        call(py, |_| MetricsSystem::new(instance, &options(&pairs)?).map(Self))
    }

    fn start(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        call(py, |_| self.0.start())
    }

    fn report(&self, py: Python<'_>) -> PyResult<()> {
        call(py, |_| self.0.report())
    }

    fn stop(&self, py: Python<'_>) -> PyResult<()> {
        call(py, |_| self.0.stop())
    }

    fn address(&self) -> Option<String> {
        self.0.address().map(|address| address.to_string())
    }

    /// `None` if the name is taken.
    fn source(&self, py: Python<'_>, name: &str) -> PyResult<Option<Source>> {
        let registry = Registry::new();
        let added = call(py, |_| self.0.register_source(name, &registry))?;
        Ok(added.then(|| Source { registry, gauges: Mutex::default() }))
    }

    fn snapshot<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let all = PyDict::new(py);
        for (name, reading) in py.detach(|| self.0.snapshot()).readings() {
            match reading {
                Reading::Counter(count) | Reading::Gauge(Value::Integer(count)) => {
                    all.set_item(name, count)
                }
                Reading::Gauge(Value::Float(value)) => all.set_item(name, value),
                Reading::Gauge(Value::Boolean(value)) => all.set_item(name, value),
                Reading::Gauge(Value::Text(value)) => all.set_item(name, value),
                Reading::Histogram(values) => all.set_item(name, statistics(Some(values), None)),
                Reading::Meter(rates) => all.set_item(name, statistics(None, Some(rates))),
                Reading::Timer(values, rates) => {
                    all.set_item(name, statistics(Some(values), Some(rates)))
                }
            }?;
        }
        Ok(all)
    }
}

fn statistics(values: Option<&Distribution>, rates: Option<&Rates>) -> HashMap<&'static str, f64> {
    let mut all = HashMap::new();
    if let Some(&Distribution { count, min, max, mean, std_dev, percentiles, .. }) = values {
        all.extend([("count", count as f64), ("min", min as f64), ("max", max as f64)]);
        all.extend([("mean", mean), ("stddev", std_dev)]);
        all.extend(["p50", "p75", "p95", "p98", "p99", "p999"].into_iter().zip(percentiles));
    }
    if let Some(&Rates { count, mean, moving, .. }) = rates {
        all.extend([("count", count as f64), ("mean_rate", mean)]);
        all.extend(["m1_rate", "m5_rate", "m15_rate"].into_iter().zip(moving));
    }
    all
}

/// A named group of a host's metrics. Each is made when it is first used.
#[pyclass(frozen, module = "cutdeck")]
pub struct Source {
    registry: Registry,
    gauges: Mutex<HashMap<String, Arc<Mutex<f64>>>>,
}

#[pymethods]
impl Source {
    /// Adds to a counter.
    #[pyo3(signature = (name, amount = 1))]
    fn count(&self, py: Python<'_>, name: &str, amount: i64) -> PyResult<()> {
        call(py, |_| self.registry.counter(name).map(|counter| counter.add(amount)))
    }

    /// Notes events in a meter.
    #[pyo3(signature = (name, events = 1))]
    fn mark(&self, py: Python<'_>, name: &str, events: i64) -> PyResult<()> {
        call(py, |_| self.registry.meter(name).map(|meter| meter.mark(events)))
    }

    /// Adds a value to a histogram.
    fn record(&self, py: Python<'_>, name: &str, value: i64) -> PyResult<()> {
        call(py, |_| self.registry.histogram(name).map(|histogram| histogram.record(value)))
    }

    /// Adds a duration to a timer.
    fn time(&self, py: Python<'_>, name: &str, duration: Duration) -> PyResult<()> {
        call(py, |_| self.registry.timer(name).map(|timer| timer.record(duration)))
    }

    /// Sets a gauge.
    fn set(&self, py: Python<'_>, name: &str, value: f64) -> PyResult<()> {
        call(py, |_| {
            let mut gauges = lock(&self.gauges);
            if let Some(gauge) = gauges.get(name) {
                *lock(gauge) = value;
                return Ok(());
            }
            let gauge = Arc::new(Mutex::new(value));
            let shared = Arc::clone(&gauge);
            self.registry.gauge(name, move || Some(Value::Float(*lock(&shared))))?;
            gauges.insert(name.to_owned(), gauge);
            Ok(())
        })
    }
}
