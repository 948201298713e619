//! What an operator's function is given.

use super::prepared::Prepared;
use super::{Scope, Site, Term};
use crate::query::number;
use crate::query::value::{Datum, elements, whole_number, wrong_type};
use crate::{Code, Error, Result};
use ebbdb_index::{Collated, Collation, Number, Value, compare};
use std::borrow::Cow;
use std::cmp::Ordering;

/// One use of an operator. Arguments are evaluated on demand, so `$cond` can skip a branch.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub name: &'static str,
    pub arguments: &'a [Term],
    pub prepared: Option<&'a Prepared>,
    pub scope: Scope<'a>,
    collation: &'a Collation,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(site: &'a Site, scope: Scope<'a>) -> Self {
        let Site { operator, arguments, prepared, collation } = site;
        Self { name: operator.name, arguments, prepared: prepared.as_deref(), scope, collation }
    }

    /// Whether an optional argument is there, even if its value is missing.
    pub fn has(self, index: usize) -> bool {
        !matches!(self.arguments.get(index), None | Some(Term::Absent))
    }

    /// What `read` gives, if the arguments that it reads are the same for every document.
    pub fn if_constant<T>(
        self,
        indexes: &[usize],
        read: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let is_constant = |index: &usize| self.arguments.get(*index).is_none_or(Term::is_constant);
        if indexes.iter().all(is_constant) { read() } else { Ok(None) }
    }

    /// A part of what was prepared, or else what `read` gives now.
    #[inline]
    pub fn prepared_or<T: Clone>(
        self,
        part: impl FnOnce(&'a Prepared) -> &'a Option<T>,
        read: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<Cow<'a, T>>> {
        match self.prepared.and_then(|prepared| part(prepared).as_ref()) {
            Some(prepared) => Ok(Some(Cow::Borrowed(prepared))),
            None => Ok(read()?.map(Cow::Owned)),
        }
    }

    /// An optional argument that stands in for a result, or null if it was left out.
    pub fn argument_or_null(self, index: usize) -> Result<Datum<'a>> {
        if self.has(index) { self.argument(index) } else { Ok(Datum::NULL) }
    }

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
        self.scope.budget.passes(value.payload().len())
    }

    /// The form in which `value` is compared. That of an array has the forms of its elements.
    #[inline]
    pub fn collated<'v>(self, value: Value<'v>) -> Result<Collated<'v>> {
        if !self.collation.is_simple() {
            self.scope.budget.collate(value)?;
        }
        Ok(self.collation.apply(value))
    }

    #[inline]
    pub fn compare(self, a: Value, b: Value) -> Result<Ordering> {
        if self.collation.is_simple() { Ok(compare(a, b)) } else { self.compare_collated(a, b) }
    }

    #[inline(never)]
    fn compare_collated(self, a: Value, b: Value) -> Result<Ordering> {
        Ok(compare(self.collated(a)?.as_value(), self.collated(b)?.as_value()))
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

    pub fn string<'v>(self, value: Value<'v>, code: Code) -> Result<&'v str> {
        value.as_str().ok_or_else(|| self.wrong_type(code, "a string", Some(value)))
    }

    /// The number without its fraction. A decimal that does not fit is the least long, as in MongoDB.
    pub fn truncated(self, number: Number) -> Result<i64> {
        let whole =
            number::truncate(number).or(matches!(number, Number::Decimal(_)).then_some(i64::MIN));
        whole.ok_or_else(|| self.fail(Code(31109), "needs a number that fits a long"))
    }

    /// A whole number of 32 bits. MongoDB has one code for another type and one for another number.
    pub fn int(self, value: Value, not_number: Code, not_int: Code) -> Result<i32> {
        self.number(value, not_number)?;
        let int = whole_number(value).and_then(|whole| i32::try_from(whole).ok());
        int.ok_or_else(|| self.fail(not_int, "needs a whole number that fits 32 bits"))
    }

    /// The optional start and end of a search, which are the third and fourth arguments.
    pub fn search_bounds(self, not_int: Code, negative: Code) -> Result<(usize, usize)> {
        let bound = |index, default| {
            if !self.has(index) {
                return Ok(default);
            }
            let bound = self.int(self.argument(index)?.or_null(), not_int, not_int)?;
            usize::try_from(bound).map_err(|_| self.fail(negative, "needs positions of 0 or more"))
        };
        Ok((bound(2, 0)?, bound(3, usize::MAX)?))
    }

    pub fn array<'v>(
        self,
        value: Value<'v>,
        code: Code,
    ) -> Result<impl Iterator<Item = Value<'v>> + use<'v>> {
        elements(value).ok_or_else(|| self.wrong_type(code, "an array", Some(value)))
    }
}

/// The position that a search gives, which is -1 if it found nothing.
pub(super) fn position<'a>(found: Option<usize>) -> Datum<'a> {
    Datum::new(found.map_or(-1, |at| at as i32))
}

/// Binds what an option holds, or returns null from the operator.
macro_rules! some_or_return_null {
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return Ok($crate::query::value::Datum::NULL),
        }
    };
}

/// Binds the value of a datum, or returns null from the operator if it is null or missing.
macro_rules! or_return_null {
    ($datum:expr) => {
        $crate::query::expression::call::some_or_return_null!($datum.non_null())
    };
}
pub(super) use {or_return_null, some_or_return_null};
