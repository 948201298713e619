//! What an operator's function is given.

use super::{Scope, Term};
use crate::query::value::{Datum, elements, whole_number, wrong_type};
use crate::{Code, Error, Result};
use ebbdb_index::{Number, Value};

const ARRANGING_PASSES: usize = 16;

/// One use of an operator. Arguments are evaluated on demand, so `$cond` can skip a branch.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub name: &'static str,
    pub arguments: &'a [Term],
    pub scope: Scope<'a>,
}

impl<'a> Call<'a> {
    pub fn argument(self, index: usize) -> Result<Datum<'a>> {
        self.arguments.get(index).map_or(Ok(Datum::Missing), |term| term.evaluate(self.scope))
    }

    /// Evaluates an argument that sees the operator's own variables.
    pub fn argument_with(self, index: usize, frame: &[Datum]) -> Result<Datum<'static>> {
        let term = self.arguments.get(index);
        term.map_or(Ok(Datum::Missing), |term| term.evaluate_with(frame, self.scope))
    }

    pub fn each(self) -> impl Iterator<Item = Result<Datum<'a>>> {
        self.arguments.iter().map(move |term| term.evaluate(self.scope))
    }

    /// Pays for sorting or hashing the parts of `value`, which takes far longer than walking them.
    pub fn pay_to_arrange(self, value: Value) -> Result<()> {
        self.scope.budget.bytes(ARRANGING_PASSES * value.payload().len())
    }

    pub fn fail(self, code: Code, problem: impl std::fmt::Display) -> Error {
        Error::refused(code, format!("{} {problem}", self.name))
    }

    pub fn wrong_type(self, code: Code, wanted: &str, found: Option<Value>) -> Error {
        wrong_type(code, self.name, wanted, found)
    }

    pub fn number(self, value: Value, code: Code) -> Result<Number> {
        value.as_number().ok_or_else(|| self.wrong_type(code, "a number", Some(value)))
    }

    /// A whole number of 32 bits. MongoDB has one code for another type and one for another number.
    pub fn int(self, value: Value, not_number: Code, not_int: Code) -> Result<i32> {
        self.number(value, not_number)?;
        let int = whole_number(value).and_then(|whole| i32::try_from(whole).ok());
        int.ok_or_else(|| self.fail(not_int, "needs a whole number that fits 32 bits"))
    }

    pub fn array<'v>(
        self,
        value: Value<'v>,
        code: Code,
    ) -> Result<impl Iterator<Item = Value<'v>> + use<'v>> {
        elements(value).ok_or_else(|| self.wrong_type(code, "an array", Some(value)))
    }
}

/// Binds the value of a datum, or returns null from the operator if it is null or missing.
macro_rules! or_return_null {
    ($datum:expr) => {
        match $datum.non_null() {
            Some(value) => value,
            None => return Ok($crate::query::value::Datum::NULL),
        }
    };
}
pub(super) use or_return_null;
