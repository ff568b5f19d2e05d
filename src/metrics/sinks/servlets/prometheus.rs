//! The page of Spark's `PrometheusServlet`.

use std::collections::HashSet;

use crate::metrics::sinks::fields::Field::{self, *};
use crate::metrics::sinks::text::plain;
use crate::metrics::{Reading, Snapshot, Value};

/// Spark labels meters as counters.
const TYPES: [&str; 5] = ["gauges", "counters", "histograms", "counters", "timers"];
const DISTRIBUTION: [(Field, &str); 11] = [
    (Count, "Count"),
    (Max, "Max"),
    (Mean, "Mean"),
    (Min, "Min"),
    (P50, "50thPercentile"),
    (P75, "75thPercentile"),
    (P95, "95thPercentile"),
    (P98, "98thPercentile"),
    (P99, "99thPercentile"),
    (P999, "999thPercentile"),
    (StdDev, "StdDev"),
];
const RATES: [(Field, &str); 4] = [
    (MeanRate, "MeanRate"),
    (M1, "OneMinuteRate"),
    (M5, "FiveMinuteRate"),
    (M15, "FifteenMinuteRate"),
];

pub(super) fn render(snapshot: &Snapshot) -> String {
    let mut page = String::new();
    let mut taken = HashSet::new();
    for (name, reading) in snapshot.readings() {
        let series = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let kind = TYPES[reading.section()];
        // `a.b` and `a_b` would be one series with two values, so the later gets its real name too.
        let labels = if taken.insert((series.clone(), kind)) {
            format!("type=\"{kind}\"")
        } else {
            let name = name.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("type=\"{kind}\",name=\"{name}\"")
        };
        for (field, value) in samples(reading) {
            page += &format!(
                "metrics_{series}_{field}{{{labels}}} {}\n",
                plain(&value).replace("Infinity", "Inf")
            );
        }
    }
    page
}

fn samples(reading: &Reading) -> Vec<(&'static str, Value)> {
    let gauge = |value: Value| vec![("Number", value.clone()), ("Value", value)];
    let mut rates = RATES;
    match reading {
        Reading::Gauge(Value::Text(_)) => return Vec::new(),
        Reading::Gauge(Value::Boolean(truth)) => return gauge(Value::Integer((*truth).into())),
        Reading::Gauge(value) => return gauge(value.clone()),
        Reading::Timer(..) => rates.reverse(),
        _ => {}
    }
    let fields = DISTRIBUTION.into_iter().chain(rates);
    fields.filter_map(|(field, label)| Some((label, field.raw(reading)?))).collect()
}
