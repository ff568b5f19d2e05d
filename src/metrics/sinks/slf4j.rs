//! The Slf4j sink: a message for each metric, to the logger `metrics`.

use super::fields::Field::{self, *};
use super::fields::{PERCENTILES, RATES, figures};
use super::text::{one_line, plain};
use crate::error::Result;
use crate::metrics::config::Section;
use crate::metrics::{Reading, Snapshot};

const TYPES: [&str; 5] = ["GAUGE", "COUNTER", "HISTOGRAM", "METER", "TIMER"];
const ORDER: &[&[Field]] = &[&[Count, Min, Max, Mean, StdDev], PERCENTILES, RATES];

pub(super) fn report(snapshot: &Snapshot) -> Result<()> {
    for (name, reading) in snapshot.readings() {
        log::info!(target: "metrics", "{}", one_line(&message(name, reading)));
    }
    Ok(())
}

/// A warning if `section` is of this sink and its messages would go nowhere.
pub(crate) fn warning(section: &Section) -> Option<String> {
    let is_this_sink = section.get("class") == Some("org.apache.spark.metrics.sink.Slf4jSink");
    let silent = is_this_sink && !log::log_enabled!(target: "metrics", log::Level::Info);
    silent.then(|| section.describe("class", "silent until the host logs at the level INFO"))
}

fn message(name: &str, reading: &Reading) -> String {
    let mut text = format!("type={}, name={name}", TYPES[reading.section()]);
    for (field, value) in figures(reading, ORDER) {
        text += &format!(", {}={}", field.code(), plain(&value));
    }
    match reading {
        Reading::Gauge(value) => format!("{text}, value={}", plain(value)),
        Reading::Meter(_) => text + ", rate_unit=events/second",
        Reading::Timer(..) => text + ", rate_unit=events/second, duration_unit=milliseconds",
        _ => text,
    }
}
