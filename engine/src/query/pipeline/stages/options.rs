//! The named options of a stage.

use crate::query::expression::Expression;
use crate::query::value::{Datum, document_for, text, wrong_type};
use crate::query::work::Budget;
use crate::query::{Context, refused};
use crate::{Code, Error, Result};
use bson::{DateTime, RawDocument};
use ebbdb_index::{Value, field, fields};

#[derive(Clone, Copy)]
pub(super) struct Options<'a> {
    stage: &'static str,
    given: &'a RawDocument,
}

impl<'a> Options<'a> {
    /// The codes are those for an operand that is no document, and for a name that is not `known`.
    pub fn read(
        stage: &'static str,
        operand: Value<'a>,
        known: &[&str],
        [not_document, unknown]: [i32; 2],
    ) -> Result<Self> {
        let given = document_for(stage, operand, Code(not_document))?;
        match fields(given).map(|(name, _)| text(name)).find(|name| !known.contains(&&**name)) {
            Some(name) => Err(refused(unknown, format!("{stage} has no option {name:?}"))),
            None => Ok(Self { stage, given }),
        }
    }

    pub fn get(self, name: &str) -> Option<Value<'a>> {
        field(self.given, name)
    }

    pub fn missing(self, name: &str, code: i32) -> Error {
        refused(code, format!("{} needs the option {name:?}", self.stage))
    }

    /// The option as `convert` reads it, or an error with `code` which says that it is not `wanted`.
    pub fn typed<T>(
        self,
        name: &str,
        (wanted, code): (&str, i32),
        convert: impl FnOnce(Value<'a>) -> Option<T>,
    ) -> Result<Option<T>> {
        let mismatch = |value| {
            wrong_type(Code(code), &format!("{}'s {name}", self.stage), wanted, Some(value))
        };
        self.get(name).map(|value| convert(value).ok_or_else(|| mismatch(value))).transpose()
    }

    pub fn string(self, name: &str, code: i32) -> Result<Option<&'a str>> {
        self.typed(name, ("a string", code), Value::as_str)
    }

    pub fn document(self, name: &str, code: i32) -> Result<Option<&'a RawDocument>> {
        self.typed(name, ("a document", code), Value::as_document)
    }
}

/// The value of an expression that depends on no document, and not on the time.
pub(super) fn constant(expression: &Expression) -> Result<Option<Datum<'static>>> {
    let mut reads_document = false;
    expression.visit_paths(&mut |_| reads_document = true);
    if reads_document {
        return Ok(None);
    }
    let at = |millis| {
        let context = Context { now: DateTime::from_millis(millis) };
        expression.evaluate_without_document(&context, &Budget::new())
    };
    let (early, late) = (at(0)?, at(4_000_000_000_123)?);
    Ok(crate::query::value::identical(early.or_null(), late.or_null()).then_some(early))
}
