//! The Console sink: a readable report on standard output.

use std::io::Write;

use chrono::{DateTime, Local};

use super::fields::Field::{self, *};
use super::fields::{PERCENTILES, figures, rate_unit};
use super::text::{one_line, plain, rounded};
use crate::error::{Error, Result};
use crate::metrics::{Reading, Snapshot};

const TITLES: [&str; 5] =
    ["-- Gauges ", "-- Counters ", "-- Histograms ", "-- Meters ", "-- Timers "];
const ORDER: &[&[Field]] = &[&[Count, MeanRate, M1, M5, M15, Min, Max, Mean, StdDev], PERCENTILES];

pub(super) fn report(snapshot: &Snapshot) -> Result<()> {
    let time = DateTime::<Local>::from(snapshot.time()).format("%-m/%-d/%y, %-I:%M:%S %p ");
    let mut text = format!("{:=<80}\n\n", time.to_string());
    for section in snapshot.readings().chunk_by(|(_, a), (_, b)| a.section() == b.section()) {
        text += &format!("{:-<80}\n", TITLES[section[0].1.section()]);
        for (name, reading) in section {
            text += &format!("{}\n", one_line(name));
            if let Reading::Gauge(value) = reading {
                text += &format!("{:>18} = {}\n", "value", one_line(&plain(value)));
            }
            for (field, value) in figures(reading, ORDER) {
                text += &format!(
                    "{:>20} {}{}\n",
                    label(field),
                    rounded(&value, 2),
                    unit(reading, field)
                );
            }
        }
        text.push('\n');
    }
    text.push('\n');
    let mut out = std::io::stdout().lock();
    (out.write_all(text.as_bytes()).and_then(|()| out.flush()))
        .map_err(|cause| Error::io("write to", "standard output".as_ref(), cause))
}

fn label(field: Field) -> &'static str {
    match field {
        Count => "count =",
        Min => "min =",
        Max => "max =",
        Mean => "mean =",
        StdDev => "stddev =",
        P50 => "median =",
        P75 => "75% <=",
        P95 => "95% <=",
        P98 => "98% <=",
        P99 => "99% <=",
        P999 => "99.9% <=",
        M1 => "1-minute rate =",
        M5 => "5-minute rate =",
        M15 => "15-minute rate =",
        MeanRate => "mean rate =",
    }
}

fn unit(reading: &Reading, field: Field) -> String {
    match rate_unit(reading) {
        Some(unit) if field.is_rate() => format!(" {unit}"),
        Some(_) if field != Count => " milliseconds".to_owned(),
        _ => String::new(),
    }
}
