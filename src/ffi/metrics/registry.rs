//! Registries, and the metrics in them.

use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use super::callbacks::{UserData, cutdeck_gauge_callback, cutdeck_release_callback, read_gauge};
use crate::error::{Error, Result};
use crate::ffi::args::{Out, required, text};
use crate::ffi::error::{CUTDECK_OK, cutdeck_error};
use crate::ffi::guard::{Shared, call, call_on, free, object, or};
use crate::metrics::{Counter, Histogram, Meter, Registry, Timer, Value};

/// Metric type: a value. An update sets it.
pub const CUTDECK_METRIC_GAUGE: u32 = 0;
/// Metric type: a count. An update, which may be negative, is added to it.
pub const CUTDECK_METRIC_COUNTER: u32 = 1;
/// Metric type: a distribution. An update is one of its values.
pub const CUTDECK_METRIC_HISTOGRAM: u32 = 2;
/// Metric type: a rate. An update is a number of events.
pub const CUTDECK_METRIC_METER: u32 = 3;
/// Metric type: a rate and a distribution. An update is one event's duration in nanoseconds.
pub const CUTDECK_METRIC_TIMER: u32 = 4;

/// The metrics of one source, by name. Any number of threads may call it at once.
pub struct cutdeck_registry(pub(super) Shared<Registry>);
object!(cutdeck_registry, "registry", Registry);

/// A handle through which the host updates one metric. Any number of threads may call it at once.
pub struct cutdeck_metric(Target);

/// The types that take a lock are `Shared`, which refuses a forked child.
enum Target {
    Gauge(Arc<AtomicI64>),
    Counter(Counter),
    Histogram(Shared<Histogram>),
    Meter(Shared<Meter>),
    Timer(Shared<Timer>),
}

impl Target {
    fn new(registry: &Registry, metric_type: u32, name: &str) -> Result<Self> {
        Ok(match metric_type {
            CUTDECK_METRIC_GAUGE => {
                let value = Arc::new(AtomicI64::new(0));
                let shared = value.clone();
                registry.gauge(name, move || Some(Value::Integer(shared.load(Relaxed))))?;
                Self::Gauge(value)
            }
            CUTDECK_METRIC_COUNTER => Self::Counter(registry.counter(name)?),
            CUTDECK_METRIC_HISTOGRAM => Self::Histogram(Shared::new(registry.histogram(name)?)),
            CUTDECK_METRIC_METER => Self::Meter(Shared::new(registry.meter(name)?)),
            CUTDECK_METRIC_TIMER => Self::Timer(Shared::new(registry.timer(name)?)),
            _ => {
                return Err(Error::argument(format_args!(
                    "metric_type has the unknown value {metric_type}"
                )));
            }
        })
    }

    fn update(&self, value: i64) -> Result<()> {
        match self {
            Self::Gauge(gauge) => gauge.store(value, Relaxed),
            Self::Counter(counter) => counter.add(value),
            Self::Histogram(histogram) => histogram.get()?.record(value),
            Self::Meter(meter) => meter.get()?.mark(value),
            Self::Timer(timer) => {
                let nanoseconds =
                    value.try_into().map_err(|_| Error::argument("a duration is negative"))?;
                timer.get()?.record(Duration::from_nanos(nanoseconds));
            }
        }
        Ok(())
    }
}

/// Makes an empty registry, for cutdeck_metrics_register_source.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_registry_new(
    registry: Option<&mut *mut cutdeck_registry>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(registry, "registry");
    call(error, || out.create(|| Ok(cutdeck_registry(Shared::new(Registry::new())))))
}

/// Gives a handle to the metric with this name and CUTDECK_METRIC_ type, which is made if it is new. It fails if a
/// metric of another type has the name. Gauges are never shared: if the name is taken, that is logged, and updates
/// through the handle are not reported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_registry_metric(
    registry: Option<&cutdeck_registry>,
    metric_type: u32,
    name: *const c_char,
    name_len: usize,
    metric: Option<&mut *mut cutdeck_metric>,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let out = Out::new(metric, "metric");
    call_on(registry, error, |registry| {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, name_len, "name") }?;
        out.create(|| Target::new(registry, metric_type, name).map(cutdeck_metric))
    })
}

/// Adds a gauge that `read` gives for each report. If the name is taken, the gauge is logged and ignored.
/// `user_data` is kept until `release`, which may be NULL, and which runs even if this call fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_registry_gauge(
    registry: Option<&cutdeck_registry>,
    name: *const c_char,
    name_len: usize,
    read: cutdeck_gauge_callback,
    user_data: *mut c_void,
    release: cutdeck_release_callback,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    let data = UserData { pointer: user_data, release };
    call_on(registry, error, |registry| {
        // SAFETY: the header's rule for text.
        let name = unsafe { text(name, name_len, "name") }?;
        required(read, "read")?;
        registry.gauge(name, move || read_gauge(read, &data))
    })
}

/// Removes a metric from later reports. If there is none of that name, nothing happens.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutdeck_registry_remove(
    registry: Option<&cutdeck_registry>,
    name: *const c_char,
    name_len: usize,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call_on(registry, error, |registry| {
        // SAFETY: the header's rule for text.
        registry.remove(unsafe { text(name, name_len, "name") }?);
        Ok(())
    })
}

/// Frees a registry. A metrics system that has it as a source goes on reporting its metrics.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_registry_free(registry: Option<Box<cutdeck_registry>>) {
    free(registry);
}

/// Updates a metric as its CUTDECK_METRIC_ type says. Counters and gauges take no lock.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_metric_update(
    metric: Option<&cutdeck_metric>,
    value: i64,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    // The guard would cost more than the addition, which cannot panic.
    if let Some(cutdeck_metric(Target::Counter(counter))) = metric
        && counter.add_to_own_share(value)
    {
        Out::new(error, "error");
        return CUTDECK_OK;
    }
    update_guarded(metric, value, error)
}

#[inline(never)]
fn update_guarded(
    metric: Option<&cutdeck_metric>,
    value: i64,
    error: Option<&mut *mut cutdeck_error>,
) -> i32 {
    call(error, || required(metric, "metric")?.0.update(value))
}

/// Frees the handle. The metric stays in its registry.
#[unsafe(no_mangle)]
pub extern "C" fn cutdeck_metric_free(metric: Option<Box<cutdeck_metric>>) {
    or((), move || drop(metric));
}
