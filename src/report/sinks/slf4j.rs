//! The Slf4j sink: a message for each metric, to the logger `metrics`.

use super::fields::Field::{self, *};
use super::fields::{PERCENTILES, RATES, figures};
use super::text::{one_line, plain};
use crate::error::Result;
use crate::metrics::{Reading, Snapshot};

const TYPES: [&str; 5] = ["GAUGE", "COUNTER", "HISTOGRAM", "METER", "TIMER"];
const ORDER: &[&[Field]] = &[&[Count, Min, Max, Mean, StdDev], PERCENTILES, RATES];

pub(super) fn report(snapshot: &Snapshot) -> Result<()> {
    for (name, reading) in snapshot.readings() {
        log::info!(target: "metrics", "{}", one_line(&message(name, reading)));
    }
    Ok(())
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
