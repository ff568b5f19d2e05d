//! When to compare encodings again. Comparing costs many times what encoding does, so a choice is
//! kept for longer and longer, unless the sizes that it gives show that the data has changed.
//!
//! A *rate* is the bytes written for each unit of input, be that an item or a byte. Each use whose rate
//! is a quarter outside those seen at comparisons cuts the remaining wait to an eighth.

/// The schedule of one choice. The default is due.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backoff {
    /// Uses left until the next comparison.
    wait: u16,
    period: u16,
    /// The lowest and highest rates at the comparisons that the choice won.
    rates: (f32, f32),
}

impl Backoff {
    /// A choice to store bytes as they are always has the same rate, so it cannot notice new data.
    /// Input this long therefore still goes to the general compressor, which is quick on what it
    /// cannot shorten.
    pub const LEAST_RETRIED_BYTES: usize = 4 << 10;
    /// A small task, of fewer frames than this, compares only once.
    const FIRST_PERIOD: u16 = 32;
    const LONGEST_PERIOD: u16 = 1024;
    /// An allowance for headers, whose size does not depend on the input's.
    const HEADER_BYTES: f32 = 24.0;

    #[inline]
    pub fn due(&self) -> bool {
        self.wait == 0
    }

    /// Notes a comparison whose winner turned `units` of input into `size` bytes. `changed` says that
    /// it was not the kept choice.
    pub fn settle(&mut self, changed: bool, size: usize, units: usize) {
        let rate = size as f32 / units.max(1) as f32;
        self.rates = match changed || self.period == 0 {
            true => (rate, rate),
            false => (self.rates.0.min(rate), self.rates.1.max(rate)),
        };
        self.extend();
    }

    /// Puts the next comparison further off, for a choice that won by far.
    pub fn extend(&mut self) {
        self.period = (self.period * 8).clamp(Self::FIRST_PERIOD, Self::LONGEST_PERIOD);
        self.wait = self.period;
    }

    /// The highest rate that the choice has won with.
    pub fn rate(&self) -> f32 {
        self.rates.1
    }

    /// Whether `size` is well above any that the choice has won with.
    #[inline]
    pub fn exceeded(&self, size: usize, units: usize) -> bool {
        size as f32 > self.rates.1 * units as f32 * 1.25 + Self::HEADER_BYTES
    }

    /// Notes a use of the kept choice.
    #[inline]
    pub fn observe(&mut self, size: usize, units: usize) {
        let fell = size as f32 + Self::HEADER_BYTES < self.rates.0 * units as f32 * 0.75;
        let drifted = fell || self.exceeded(size, units);
        self.wait = if drifted { self.wait / 8 } else { self.wait.saturating_sub(1) };
    }
}
