//! A histogram over a sample that favours recent values, as Spark's do.
//!
//! This is forward-decay priority sampling: a value seen at second `t` has the weight
//! `exp(DECAY * t)` and the priority `weight / random`, and the highest priorities stay.
//! Priorities are kept as logarithms, so they never overflow and need no rescaling.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::lock::lock;

const SAMPLE_SIZE: usize = 1028;
const DECAY: f64 = 0.015;
const QUANTILES: [f64; 6] = [0.5, 0.75, 0.95, 0.98, 0.99, 0.999];

/// Statistics of a histogram or timer. All but `count` describe a sample of recent values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Distribution {
    /// How many values were ever recorded.
    pub count: i64,
    /// The smallest value.
    pub min: i64,
    /// The largest value.
    pub max: i64,
    /// The weighted mean.
    pub mean: f64,
    /// The weighted standard deviation of the population.
    pub std_dev: f64,
    /// The 50th, 75th, 95th, 98th, 99th and 99.9th percentiles.
    pub percentiles: [f64; 6],
    /// The sample, sorted.
    pub sample: Vec<i64>,
}

/// The distribution of a series of values. Clones share the series.
#[derive(Clone)]
pub struct Histogram(Arc<(Instant, Mutex<Reservoir>)>);

impl Default for Histogram {
    fn default() -> Self {
        Self(Arc::new((Instant::now(), Mutex::default())))
    }
}

impl Histogram {
    /// Records one value.
    pub fn record(&self, value: i64) {
        let (created, reservoir) = &*self.0;
        let second = created.elapsed().as_secs();
        lock(reservoir).record(value, second);
    }

    /// The statistics at this moment.
    pub fn distribution(&self) -> Distribution {
        let (created, reservoir) = &*self.0;
        // A copy, so that sorting it delays no `record`.
        let reservoir = lock(reservoir).clone();
        reservoir.distribution(created.elapsed().as_secs())
    }
}

#[derive(Clone, Copy)]
struct Sample {
    priority: f64,
    second: u64,
    value: i64,
}

impl Ord for Sample {
    fn cmp(&self, other: &Self) -> Ordering {
        self.priority.total_cmp(&other.priority)
    }
}

impl PartialOrd for Sample {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Sample {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Sample {}

#[derive(Clone, Default)]
struct Reservoir {
    count: i64,
    samples: BinaryHeap<Reverse<Sample>>,
    random: fastrand::Rng,
}

impl Reservoir {
    fn record(&mut self, value: i64, second: u64) {
        self.count += 1;
        let priority = DECAY * second as f64 - (1.0 - self.random.f64()).ln();
        let sample = Reverse(Sample { priority, second, value });
        if self.samples.len() < SAMPLE_SIZE {
            self.samples.push(sample);
        } else if let Some(mut lowest) = self.samples.peek_mut()
            && lowest.0 < sample.0
        {
            *lowest = sample;
        }
    }

    fn distribution(self, now: u64) -> Distribution {
        // After about 13 hours a value's weight is too small for a double, and it leaves.
        let mut weighted: Vec<(i64, f64)> = (self.samples.iter())
            .map(|Reverse(s)| (s.value, (-DECAY * now.saturating_sub(s.second) as f64).exp()))
            .filter(|(_, weight)| weight.is_normal())
            .collect();
        weighted.sort_unstable_by_key(|&(value, _)| value);
        let (Some(&(min, _)), Some(&(max, _))) = (weighted.first(), weighted.last()) else {
            return Distribution { count: self.count, ..Distribution::default() };
        };

        // With the heaviest at exactly 1, equal weights give the same percentiles at any age.
        let heaviest = weighted.iter().map(|&(_, weight)| weight).fold(0.0, f64::max);
        let total: f64 = weighted.iter().map(|(_, weight)| weight / heaviest).sum();
        let shares = || weighted.iter().map(|&(v, weight)| (v as f64, weight / heaviest / total));

        let mean: f64 = shares().map(|(value, share)| value * share).sum();
        let variance: f64 =
            shares().map(|(value, share)| share * (value - mean) * (value - mean)).sum();
        let mut percentiles = [0.0; 6];
        let mut below = 0.0;
        for (value, share) in shares() {
            for (percentile, quantile) in percentiles.iter_mut().zip(QUANTILES) {
                if below <= quantile {
                    *percentile = value;
                }
            }
            below += share;
        }
        let sample = weighted.iter().map(|&(value, _)| value).collect();
        let std_dev = variance.sqrt();
        Distribution { count: self.count, min, max, mean, std_dev, percentiles, sample }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeded() -> Reservoir {
        Reservoir { random: fastrand::Rng::with_seed(1), ..Reservoir::default() }
    }

    #[test]
    fn one_to_ten_gives_sparks_figures_at_any_age() {
        let mut reservoir = seeded();
        (1..=10).for_each(|value| reservoir.record(value, 0));
        for now in [0, 1, 7, 3600] {
            let found = reservoir.clone().distribution(now);
            assert_eq!((found.count, found.min, found.max), (10, 1, 10));
            assert_eq!(found.percentiles, [6.0, 8.0, 10.0, 10.0, 10.0, 10.0]);
            assert!((found.mean - 5.5).abs() < 1e-9 && (found.std_dev - 2.872281).abs() < 1e-6);
        }
    }

    #[test]
    fn recent_values_displace_old_ones_even_after_a_year() {
        let mut reservoir = seeded();
        let year = 365 * 86_400;
        (0..5000).for_each(|_| reservoir.record(1, year));
        (0..5000).for_each(|_| reservoir.record(9, year + 600));
        let found = reservoir.distribution(year + 600);
        assert_eq!((found.count, found.sample.len()), (10_000, SAMPLE_SIZE));
        assert!(found.sample.iter().filter(|&&value| value == 1).count() < 5);
        assert_eq!(found.percentiles, [9.0; 6]);
    }

    #[test]
    fn the_sample_of_one_moment_is_uniform() {
        let mut reservoir = seeded();
        (0..100_000).for_each(|value| reservoir.record(value, 0));
        let median = reservoir.distribution(0).percentiles[0];
        assert!((45_000.0..55_000.0).contains(&median), "{median}");
    }

    #[test]
    fn a_day_of_silence_leaves_only_the_count() {
        let mut reservoir = seeded();
        reservoir.record(5, 0);
        let expected = Distribution { count: 1, ..Distribution::default() };
        assert_eq!(reservoir.distribution(86_400), expected);
    }
}
