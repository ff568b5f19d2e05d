//! Meters, which give the rate of events, and timers, which also give their durations.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Distribution, Histogram};
use crate::lock::lock;

const TICK_SECONDS: u64 = 5;
const WINDOW_SECONDS: [f64; 3] = [60.0, 300.0, 900.0];

/// The rates of a meter or timer, in events per second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates {
    /// How many events there ever were.
    pub count: i64,
    /// The rate since the metric was made.
    pub mean: f64,
    /// The moving averages over 1, 5 and 15 minutes. They change every 5 seconds.
    pub moving: [f64; 3],
}

/// The rate of events. Clones share the events.
#[derive(Clone)]
pub struct Meter(Arc<(Instant, Mutex<Averages>)>);

impl Default for Meter {
    fn default() -> Self {
        Self(Arc::new((Instant::now(), Mutex::default())))
    }
}

impl Meter {
    /// Records that `events` things happened now.
    pub fn mark(&self, events: i64) {
        let (created, averages) = &*self.0;
        let age = created.elapsed();
        lock(averages).mark(events, age);
    }

    /// The rates at this moment.
    pub fn rates(&self) -> Rates {
        let (created, averages) = &*self.0;
        lock(averages).rates(created.elapsed())
    }
}

#[derive(Default)]
struct Averages {
    count: i64,
    count_at_tick: i64,
    ticks: u64,
    moving: [f64; 3],
}

impl Averages {
    fn mark(&mut self, events: i64, age: Duration) {
        self.catch_up(age);
        self.count = self.count.wrapping_add(events);
    }

    fn rates(&mut self, age: Duration) -> Rates {
        self.catch_up(age);
        let mean = if age.is_zero() { 0.0 } else { self.count as f64 / age.as_secs_f64() };
        Rates { count: self.count, mean, moving: self.moving }
    }

    /// Applies the ticks that are due: the first sees the new events, the others see none.
    fn catch_up(&mut self, age: Duration) {
        let ticks = age.as_secs() / TICK_SECONDS;
        if ticks <= self.ticks {
            return;
        }
        let latest = self.count.wrapping_sub(self.count_at_tick) as f64 / TICK_SECONDS as f64;
        for (average, window) in self.moving.iter_mut().zip(WINDOW_SECONDS) {
            let kept = (-(TICK_SECONDS as f64) / window).exp();
            let first = if self.ticks == 0 { latest } else { latest + kept * (*average - latest) };
            *average = first * kept.powf((ticks - self.ticks - 1) as f64);
        }
        (self.ticks, self.count_at_tick) = (ticks, self.count);
    }
}

/// The rate and the durations of something that happens often. Clones share them.
#[derive(Clone, Default)]
pub struct Timer {
    meter: Meter,
    nanoseconds: Histogram,
}

impl Timer {
    /// Records one event that took `duration`.
    pub fn record(&self, duration: Duration) {
        self.nanoseconds.record(duration.as_nanos().try_into().unwrap_or(i64::MAX));
        self.meter.mark(1);
    }

    /// The durations, in nanoseconds.
    pub fn distribution(&self) -> Distribution {
        self.nanoseconds.distribution()
    }

    /// The rates at this moment.
    pub fn rates(&self) -> Rates {
        self.meter.rates()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn averages_start_at_the_first_tick_and_then_decay() {
        let at = Duration::from_secs;
        let mut averages = Averages::default();
        averages.mark(3, at(1));
        assert_eq!(averages.rates(at(4)), Rates { count: 3, mean: 0.75, moving: [0.0; 3] });
        assert_eq!(averages.rates(at(5)).moving, [0.6; 3]);
        // One idle minute leaves 1/e of the one-minute rate.
        let expected = [0.22072766, 0.49123845, 0.56130419];
        for (found, expected) in averages.rates(at(65)).moving.into_iter().zip(expected) {
            assert!((found - expected).abs() < 1e-8, "{found} {expected}");
        }
    }

    #[test]
    fn averages_follow_a_new_steady_rate() {
        let mut averages = Averages::default();
        for second in 0..1200 {
            averages.mark(if second < 600 { 10 } else { 2 }, Duration::from_secs(second));
        }
        let [one, five, _] = averages.rates(Duration::from_secs(1200)).moving;
        assert!((one - 2.0).abs() < 1e-3 && (five - (2.0 + 8.0 * (-2f64).exp())).abs() < 1e-9);
    }
}
