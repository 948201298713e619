//! The running total behind `$sum` and `$avg`.

use super::{as_integer, decimal, divide, from_decimal, integer};
use ebbdb_index::{Decimal, Number};

/// A total that keeps each numeric type apart until the end, so integers stay exact and the
/// rounding errors of doubles do not build up.
#[derive(Clone, Default)]
pub(in crate::query) struct Sum {
    count: i64,
    integers: i128,
    has_long: bool,
    doubles: Option<Compensated>,
    decimals: Option<Decimal>,
}

/// A sum of doubles, and what rounding has taken from it.
#[derive(Clone, Copy, Default)]
struct Compensated {
    sum: f64,
    lost: f64,
}

impl Compensated {
    fn add(&mut self, term: f64) {
        let sum = self.sum + term;
        if sum.is_finite() {
            let added = sum - self.sum;
            self.lost += (self.sum - (sum - added)) + (term - added);
        }
        self.sum = sum;
    }
}

impl Sum {
    pub fn add(&mut self, number: Number) {
        self.count += 1;
        self.has_long |= matches!(number, Number::Long(_));
        match number {
            Number::Double(double) => self.doubles.get_or_insert_default().add(double),
            Number::Decimal(value) => {
                let so_far = self.decimals.unwrap_or_else(|| decimal::from_integer(0));
                self.decimals = Some(decimal::add(so_far, value.into()));
            }
            _ => self.integers += i128::from(as_integer(number).unwrap_or(0)),
        }
    }

    pub fn total(&self) -> Number {
        let whole = i64::try_from(self.integers).ok().filter(|_| self.doubles.is_none());
        if let (Some(total), None) = (whole, self.decimals) {
            return integer(total, !self.has_long);
        }
        let mut binary = self.doubles.unwrap_or_default();
        let nearest = self.integers as f64;
        binary.add(nearest);
        binary.add((self.integers - nearest as i128) as f64);
        let Some(decimals) = self.decimals else { return Number::Double(binary.sum + binary.lost) };
        let [sum, lost] = [binary.sum, binary.lost].map(decimal::from_double_exactly);
        from_decimal(decimal::add(decimals, decimal::add(sum, lost)))
    }

    /// `None` if nothing was added.
    pub fn average(&self) -> Option<Number> {
        (self.count > 0).then(|| divide(self.total(), Number::Long(self.count)))
    }
}
