//! Snapshots and configuration sections, laid out for a host's callbacks.

use std::ffi::{CString, c_char};
use std::time::SystemTime;

use crate::error::{Error, Result};
use crate::ffi::args::text;
use crate::ffi::error::c_text;
use crate::metrics::{Reading, Snapshot, Value};

/// Gauge value: there is none, and this report leaves the gauge out.
pub const CUTDECK_VALUE_NONE: u32 = 0;
/// Gauge value: the field `integer` holds it.
pub const CUTDECK_VALUE_INTEGER: u32 = 1;
/// Gauge value: the field `real` holds it.
pub const CUTDECK_VALUE_REAL: u32 = 2;
/// Gauge value: true unless the field `integer` is 0.
pub const CUTDECK_VALUE_BOOLEAN: u32 = 3;
/// Gauge value: the field `text` holds it, in UTF-8.
pub const CUTDECK_VALUE_TEXT: u32 = 4;

/// A gauge's value.
#[repr(C)]
#[derive(Default)]
pub struct cutdeck_value {
    /// The CUTDECK_VALUE_ that says which field holds it.
    pub value_type: u32,
    pub reserved: u32,
    pub integer: i64,
    pub real: f64,
    /// Not NUL-terminated.
    pub text: *const c_char,
    pub text_len: usize,
}

impl cutdeck_value {
    fn new(value: &Value) -> Self {
        let of = |value_type| Self { value_type, ..Self::default() };
        match *value {
            Value::Integer(integer) => Self { integer, ..of(CUTDECK_VALUE_INTEGER) },
            Value::Float(real) => Self { real, ..of(CUTDECK_VALUE_REAL) },
            Value::Boolean(truth) => Self { integer: truth.into(), ..of(CUTDECK_VALUE_BOOLEAN) },
            Value::Text(ref text) => {
                Self { text: text.as_ptr().cast(), text_len: text.len(), ..of(CUTDECK_VALUE_TEXT) }
            }
        }
    }

    /// # Safety
    /// A text keeps the header's rule for pointers and lengths.
    pub(super) unsafe fn parse(&self) -> Result<Option<Value>> {
        Ok(Some(match self.value_type {
            CUTDECK_VALUE_NONE => return Ok(None),
            CUTDECK_VALUE_INTEGER => Value::Integer(self.integer),
            CUTDECK_VALUE_REAL => Value::Float(self.real),
            CUTDECK_VALUE_BOOLEAN => Value::Boolean(self.integer != 0),
            CUTDECK_VALUE_TEXT => {
                // SAFETY: the caller's promise.
                Value::Text(unsafe { text(self.text, self.text_len, "text") }?.to_owned())
            }
            other => {
                return Err(Error::argument(format_args!(
                    "value_type has the unknown value {other}"
                )));
            }
        }))
    }
}

/// One metric in a report. Fields that its type lacks are zero. A timer's durations are in nanoseconds.
#[repr(C)]
#[derive(Default)]
pub struct cutdeck_reading {
    pub struct_size: usize,
    /// The full name. Not NUL-terminated.
    pub name: *const c_char,
    pub name_len: usize,
    /// Its CUTDECK_METRIC_ type.
    pub metric_type: u32,
    pub reserved: u32,
    /// A gauge's value.
    pub value: cutdeck_value,
    pub count: i64,
    pub min: i64,
    pub max: i64,
    pub mean: f64,
    pub std_dev: f64,
    /// The 50th, 75th, 95th, 98th, 99th and 99.9th.
    pub percentiles: [f64; 6],
    /// The sorted sample of recent values that the statistics describe.
    pub sample: *const i64,
    pub sample_len: usize,
    /// Events per second since the metric was made.
    pub mean_rate: f64,
    /// Events per second over the last 1, 5 and 15 minutes.
    pub moving_rates: [f64; 3],
}

impl cutdeck_reading {
    fn new((name, reading): &(String, Reading)) -> Self {
        let mut out = Self {
            struct_size: size_of::<Self>(),
            name: name.as_ptr().cast(),
            name_len: name.len(),
            metric_type: reading.section() as u32,
            ..Self::default()
        };
        if let Reading::Gauge(value) = reading {
            out.value = cutdeck_value::new(value);
        }
        if let Reading::Counter(count) = reading {
            out.count = *count;
        }
        if let Reading::Meter(rates) | Reading::Timer(_, rates) = reading {
            (out.count, out.mean_rate, out.moving_rates) = (rates.count, rates.mean, rates.moving);
        }
        if let Reading::Histogram(values) | Reading::Timer(values, _) = reading {
            (out.count, out.min, out.max) = (values.count, values.min, values.max);
            (out.mean, out.std_dev, out.percentiles) =
                (values.mean, values.std_dev, values.percentiles);
            (out.sample, out.sample_len) = (values.sample.as_ptr(), values.sample.len());
        }
        out
    }
}

/// Every metric at one moment: gauges, counters, histograms, meters and timers, each sorted by name.
#[repr(C)]
pub struct cutdeck_report {
    pub struct_size: usize,
    pub unix_millis: u64,
    pub readings: *const *const cutdeck_reading,
    pub count: usize,
}

/// Lends `snapshot` to `work` as a C struct.
pub(super) fn with_report<T>(snapshot: &Snapshot, work: impl FnOnce(&cutdeck_report) -> T) -> T {
    let readings: Vec<_> = snapshot.readings().iter().map(cutdeck_reading::new).collect();
    let pointers: Vec<_> = readings.iter().map(std::ptr::from_ref).collect();
    let since_epoch = snapshot.time().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    work(&cutdeck_report {
        struct_size: size_of::<cutdeck_report>(),
        unix_millis: since_epoch.as_millis() as u64,
        readings: pointers.as_ptr(),
        count: pointers.len(),
    })
}

/// The keys `INSTANCE.sink.NAME.OPTION` of one sink, or those of one source. All texts are NUL-terminated.
#[repr(C)]
pub struct cutdeck_section {
    pub struct_size: usize,
    pub name: *const c_char,
    /// The options, sorted.
    pub options: *const *const c_char,
    /// The value of each.
    pub values: *const *const c_char,
    pub count: usize,
}

/// Lends a name and its options to `work` as a C struct.
pub(super) fn with_section<'a, T>(
    name: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
    work: impl FnOnce(&cutdeck_section) -> T,
) -> T {
    let name = c_text(name);
    let pairs: Vec<(CString, CString)> =
        options.into_iter().map(|(option, value)| (c_text(option), c_text(value))).collect();
    let (options, values): (Vec<_>, Vec<_>) =
        pairs.iter().map(|(option, value)| (option.as_ptr(), value.as_ptr())).unzip();
    work(&cutdeck_section {
        struct_size: size_of::<cutdeck_section>(),
        name: name.as_ptr(),
        options: options.as_ptr(),
        values: values.as_ptr(),
        count: pairs.len(),
    })
}
