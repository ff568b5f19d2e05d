//! The figures of a reading. Each sink picks them in Spark's order for it, and labels them.

use crate::metrics::{Reading, Value};

const NANOSECONDS_PER_MILLISECOND: f64 = 1e6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Field {
    Count,
    Min,
    Max,
    Mean,
    StdDev,
    P50,
    P75,
    P95,
    P98,
    P99,
    P999,
    M1,
    M5,
    M15,
    MeanRate,
}

use Field::*;

pub(crate) const PERCENTILES: &[Field] = &[P50, P75, P95, P98, P99, P999];
pub(crate) const RATES: &[Field] = &[M1, M5, M15, MeanRate];

impl Field {
    /// The label in Csv, Slf4j, Graphite, StatsD and JSON.
    pub(crate) fn code(self) -> &'static str {
        const CODES: [&str; 15] = [
            "count",
            "min",
            "max",
            "mean",
            "stddev",
            "p50",
            "p75",
            "p95",
            "p98",
            "p99",
            "p999",
            "m1_rate",
            "m5_rate",
            "m15_rate",
            "mean_rate",
        ];
        CODES[self as usize]
    }

    pub(crate) fn is_rate(self) -> bool {
        RATES.contains(&self)
    }

    /// This figure as the metric keeps it, if the metric has it.
    pub(crate) fn raw(self, reading: &Reading) -> Option<Value> {
        let (values, rates) = match reading {
            Reading::Gauge(_) => return None,
            Reading::Counter(count) => return (self == Count).then_some(Value::Integer(*count)),
            Reading::Histogram(values) => (Some(values), None),
            Reading::Meter(rates) => (None, Some(rates)),
            Reading::Timer(values, rates) => (Some(values), Some(rates)),
        };
        Some(match self {
            Count => Value::Integer(values.map(|v| v.count).or(rates.map(|r| r.count))?),
            Min => Value::Integer(values?.min),
            Max => Value::Integer(values?.max),
            Mean => Value::Float(values?.mean),
            StdDev => Value::Float(values?.std_dev),
            P50 | P75 | P95 | P98 | P99 | P999 => {
                Value::Float(values?.percentiles[self as usize - P50 as usize])
            }
            M1 | M5 | M15 => Value::Float(rates?.moving[self as usize - M1 as usize]),
            MeanRate => Value::Float(rates?.mean),
        })
    }
}

/// Those of `order` that the reading has, with a timer's durations in milliseconds.
pub(crate) fn figures<'a>(
    reading: &'a Reading,
    order: &'a [&[Field]],
) -> impl Iterator<Item = (Field, Value)> + 'a {
    order.iter().copied().flatten().filter_map(move |&field| {
        let is_duration =
            matches!(reading, Reading::Timer(..)) && field != Count && !field.is_rate();
        let value = match field.raw(reading)? {
            Value::Integer(nanoseconds) if is_duration => milliseconds(nanoseconds as f64),
            Value::Float(nanoseconds) if is_duration => milliseconds(nanoseconds),
            value => value,
        };
        Some((field, value))
    })
}

pub(crate) fn milliseconds(nanoseconds: f64) -> Value {
    Value::Float(nanoseconds / NANOSECONDS_PER_MILLISECOND)
}

/// The unit of a reading's rates, if it has any.
pub(crate) fn rate_unit(reading: &Reading) -> Option<&'static str> {
    match reading {
        Reading::Meter(_) => Some("events/second"),
        Reading::Timer(..) => Some("calls/second"),
        _ => None,
    }
}
