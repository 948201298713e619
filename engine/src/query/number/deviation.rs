//! The running standard deviation behind `$stdDevPop` and `$stdDevSamp`.

use super::to_double;
use ebbdb_index::Number;

/// Whether the numbers are all that there are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::query) enum Population {
    Whole,
    Sample,
}

/// By Welford's method, which does not lose the spread of large numbers that lie close together.
#[derive(Clone, Default)]
pub(in crate::query) struct Deviation {
    count: u64,
    mean: f64,
    squares: f64,
}

impl Deviation {
    pub fn add(&mut self, number: Number) {
        let number = to_double(number);
        let distance = number - self.mean;
        self.count += 1;
        self.mean += distance / self.count as f64;
        self.squares += distance * (number - self.mean);
    }

    /// `None` if there are too few numbers.
    pub fn of(&self, population: Population) -> Option<f64> {
        let freedom = self.count.saturating_sub(u64::from(population == Population::Sample));
        (freedom > 0).then(|| (self.squares / freedom as f64).sqrt())
    }
}
