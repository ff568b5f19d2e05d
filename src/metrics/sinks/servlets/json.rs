//! The document of Spark's `MetricsServlet`. It is laid out here, since numbers have Java's form.

use crate::metrics::sinks::fields::Field::{self, *};
use crate::metrics::sinks::fields::{PERCENTILES, figures, milliseconds};
use crate::metrics::sinks::text::plain;
use crate::metrics::{Reading, Snapshot, Value};

const SECTIONS: [&str; 5] = ["gauges", "counters", "histograms", "meters", "timers"];
const BEFORE_SAMPLE: &[&[Field]] = &[&[Count, Max, Mean, Min], PERCENTILES];
const AFTER_SAMPLE: &[&[Field]] = &[&[StdDev, M15, M1, M5, MeanRate]];

pub(super) fn render(snapshot: &Snapshot, sample: bool) -> String {
    let sections = SECTIONS.into_iter().enumerate().map(|(section, title)| {
        let readings =
            snapshot.readings().iter().filter(|(_, reading)| reading.section() == section);
        (title, object(readings.map(|(name, reading)| (name.as_str(), metric(reading, sample)))))
    });
    object([("version", string("4.0.0"))].into_iter().chain(sections))
}

fn metric(reading: &Reading, sample: bool) -> String {
    let fields =
        |order| figures(reading, order).map(|(field, value)| (field.code(), scalar(&value)));
    let mut members: Vec<_> = fields(BEFORE_SAMPLE).collect();
    match reading {
        Reading::Gauge(value) => members.push(("value", scalar(value))),
        Reading::Histogram(values) if sample => {
            members.push(("values", array(&values.sample, Value::Integer)))
        }
        Reading::Timer(values, _) if sample => {
            members.push(("values", array(&values.sample, |value| milliseconds(value as f64))));
        }
        _ => {}
    }
    members.extend(fields(AFTER_SAMPLE));
    let units: &[_] = match reading {
        Reading::Meter(_) => &[("units", "events/second")],
        Reading::Timer(..) => &[("duration_units", "milliseconds"), ("rate_units", "calls/second")],
        _ => &[],
    };
    object(members.into_iter().chain(units.iter().map(|&(key, unit)| (key, string(unit)))))
}

fn object<'a>(members: impl Iterator<Item = (&'a str, String)>) -> String {
    let members: Vec<_> = members.map(|(key, value)| format!("{}:{value}", string(key))).collect();
    format!("{{{}}}", members.join(","))
}

fn array(sample: &[i64], convert: fn(i64) -> Value) -> String {
    let items: Vec<_> = sample.iter().map(|&value| scalar(&convert(value))).collect();
    format!("[{}]", items.join(","))
}

fn scalar(value: &Value) -> String {
    match value {
        Value::Text(text) => string(text),
        Value::Float(number) if !number.is_finite() => string(&plain(value)),
        _ => plain(value),
    }
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
