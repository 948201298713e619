//! The numbers behind `$percentile` and `$median`. All are kept, so the answer is exact.

use super::to_double;
use crate::query::output::Output;
use crate::query::refused;
use crate::query::value::{bad_value, elements, is_null, wrong_type};
use crate::{Code, Result};
use ebbdb_index::{Number, OwnedValue, Value};

/// Which percentiles are wanted.
#[derive(Clone, Debug)]
pub(in crate::query) enum Ranks {
    Median,
    /// Each is from 0 to 1.
    Fractions(Vec<f64>),
}

impl Ranks {
    /// From `p`, which is `None` if it is not a constant.
    pub fn parse(fractions: Option<Value>) -> Result<Self> {
        let fail =
            |code| refused(code, "$percentile needs as p a constant array of numbers from 0 to 1");
        let fractions = elements(fractions.ok_or_else(|| fail(7750300))?).into_iter().flatten();
        let fractions = fractions.map(|fraction| {
            let fraction = to_double(fraction.as_number().ok_or_else(|| fail(7750302))?);
            (0.0..=1.0).contains(&fraction).then_some(fraction).ok_or_else(|| fail(7750303))
        });
        let fractions: Vec<_> = fractions.collect::<Result<_>>()?;
        if fractions.is_empty() { Err(fail(7750301)) } else { Ok(Self::Fractions(fractions)) }
    }

    pub fn check_method(operator: &str, method: Value) -> Result<()> {
        let wanted = "the method \"approximate\"";
        match method.as_str() {
            Some("approximate") => Ok(()),
            Some(_) => Err(bad_value(format!("{operator} needs {wanted}"))),
            None if is_null(method) => {
                Err(wrong_type(Code::IDL_FAILED_TO_PARSE, operator, wanted, Some(method)))
            }
            None => Err(wrong_type(Code::TYPE_MISMATCH, operator, wanted, Some(method))),
        }
    }
}

#[derive(Default)]
pub(in crate::query) struct Samples(Vec<f64>);

impl Samples {
    /// The number alone, even if it is NaN.
    pub fn only(number: Number) -> Self {
        Self(vec![to_double(number)])
    }

    /// NaN has no rank, and is passed over.
    pub fn add(&mut self, number: Number) {
        self.0.extend(Some(to_double(number)).filter(|number| !number.is_nan()));
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }

    /// For each rank, the least number that so large a fraction of all do not exceed.
    pub fn at(mut self, ranks: &Ranks) -> Result<OwnedValue> {
        self.0.sort_unstable_by(f64::total_cmp);
        let at = |fraction: f64| {
            let index = ((self.0.len() as f64 * fraction).ceil() as usize).saturating_sub(1);
            self.0.get(index).map_or(Value::NULL.to_owned(), |number| (*number).into())
        };
        let Ranks::Fractions(fractions) = ranks else { return Ok(at(0.5)) };
        let mut array = Output::new();
        fractions.iter().try_for_each(|fraction| array.push(at(*fraction).as_value()))?;
        Ok(array.into_array())
    }
}
