//! Conversions between types.

use super::call::{Call, or_return_null, some_or_return_null};
use super::shape::Named;
use super::{date, text};
use crate::query::number;
use crate::query::value::{Datum, TYPE_NAMES, is_null, is_true, type_name, whole_number};
use crate::{Code, Error, Result};
use bson::oid::ObjectId;
use bson::spec::ElementType;
use bson::{Bson, DateTime, Timestamp};
use ebbdb_index::{Number, OwnedValue, Value, field};

pub(super) const CONVERT: Named = Named {
    unsupported: &["base", "byteOrder", "format"],
    ..Named::new(9, 9, &[("input", Some(9)), ("to", Some(9)), ("onError", None), ("onNull", None)])
};

/// A type to convert to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Bool,
    Date,
    Decimal,
    Double,
    Int,
    Long,
    ObjectId,
    String,
    Binary,
    /// An array or a document, which MongoDB makes from JSON or from binData.
    Container,
    /// A type that nothing converts to.
    Unreachable,
}

impl Target {
    /// From the argument `to`: a type's name or number, alone or as the field `type`.
    fn read(call: Call) -> Result<Option<Self>> {
        let to = call.argument(1)?;
        let no_type = || call.fail(Code::FAILED_TO_PARSE, "needs a type's name or number");
        let to = to.or_null().as_document().map_or(Some(to.or_null()), |to| field(to, "type"));
        let Some(to) = Some(to.ok_or_else(no_type)?).filter(|to| !is_null(*to)) else {
            return Ok(None);
        };
        let kind = match (to.as_str(), whole_number(to)) {
            (Some("missing"), _) | (_, Some(0 | -1)) => return Ok(Some(Self::Unreachable)),
            (Some(name), _) => {
                let known = TYPE_NAMES.iter().find(|(known, _)| *known == name);
                known
                    .ok_or_else(|| call.fail(Code::BAD_VALUE, format!("knows no type {name:?}")))?
                    .1
            }
            (_, number) => number
                .and_then(|number| ElementType::from(i8::try_from(number).ok()?.try_into().ok()?))
                .ok_or_else(no_type)?,
        };
        Ok(Some(match kind {
            ElementType::Boolean => Self::Bool,
            ElementType::DateTime => Self::Date,
            ElementType::Decimal128 => Self::Decimal,
            ElementType::Double => Self::Double,
            ElementType::Int32 => Self::Int,
            ElementType::Int64 => Self::Long,
            ElementType::ObjectId => Self::ObjectId,
            ElementType::String => Self::String,
            ElementType::Binary => Self::Binary,
            ElementType::Array | ElementType::EmbeddedDocument => Self::Container,
            _ => Self::Unreachable,
        }))
    }

    /// `None` for a value that MongoDB cannot convert either.
    fn convert(self, value: Value) -> Result<Option<OwnedValue>> {
        use ElementType::{Array, Binary, Double, Int32, Int64, String};
        let whole = || number_of(value).and_then(number::truncate);
        Ok(match (self, value.kind()) {
            (Self::Int | Self::Long | Self::Double | Self::Container, Binary)
            | (Self::Container, String) => {
                return Err(Error::unsupported(format!(
                    "this conversion of a {}",
                    type_name(value)
                )));
            }
            (Self::Binary, Array | Binary | Double | Int32 | Int64 | String) => {
                return Err(Error::unsupported("converting to binData"));
            }
            (Self::Binary | Self::Container | Self::Unreachable, _)
            | (Self::Int, ElementType::DateTime) => None,
            (Self::Bool, _) => Some(is_true(value).into()),
            (Self::Date, _) => to_date(value)?.map(|millis| DateTime::from_millis(millis).into()),
            (Self::Decimal, String) => {
                value.as_str().and_then(number::parse_decimal).map(Into::into)
            }
            (Self::Decimal, _) => {
                number_of(value).map(|n| Number::Decimal(number::to_decimal(n).into()).into())
            }
            (Self::Double, String) => value.as_str().and_then(parse_double).map(Into::into),
            (Self::Double, _) => {
                number_of(value).and_then(number::to_double_in_range).map(Into::into)
            }
            (Self::Int, _) => whole().and_then(|whole| i32::try_from(whole).ok()).map(Into::into),
            (Self::Long, _) => whole().map(Into::into),
            (Self::ObjectId, ElementType::ObjectId) => Some(value.to_owned()),
            (Self::ObjectId, _) => {
                value.as_str().and_then(|hex| ObjectId::parse_str(hex).ok()).map(Into::into)
            }
            (Self::String, _) => Some(text::converted(value)?.as_str().into()),
        })
    }
}

fn failure(call: Call, value: Value) -> Error {
    call.fail(Code::CONVERSION_FAILURE, format!("cannot convert this {}", type_name(value)))
}

/// `$toInt` and its kin.
pub(super) fn to(call: Call<'_>, target: Target) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    let operand = or_return_null!(operand);
    target.convert(operand)?.map(Datum::Owned).ok_or_else(|| failure(call, operand))
}

pub(super) fn convert(call: Call<'_>) -> Result<Datum<'_>> {
    let (input, target) = (call.argument(0)?, Target::read(call)?);
    let Some(input) = input.non_null() else { return call.argument_or_null(3) };
    let target = some_or_return_null!(target);
    if (target, input.kind()) == (Target::String, ElementType::Binary) {
        return Err(
            call.fail(Code(4341115), "needs a format for binData: use $toString for a UUID")
        );
    }
    match target.convert(input)? {
        Some(converted) => Ok(Datum::Owned(converted)),
        None if call.has(2) => call.argument(2),
        None => Err(failure(call, input)),
    }
}

/// `$tsSecond` or `$tsIncrement`.
pub(super) fn timestamp_part(
    call: Call<'_>,
    code: Code,
    part: fn(Timestamp) -> u32,
) -> Result<Datum<'_>> {
    let operand = call.argument(0)?;
    let operand = or_return_null!(operand);
    let stamp = (operand.kind() == ElementType::Timestamp).then(|| operand.to_bson());
    let stamp = stamp.as_ref().and_then(Bson::as_timestamp);
    let stamp = stamp.ok_or_else(|| call.wrong_type(code, "a timestamp", Some(operand)))?;
    Ok(Datum::new(i64::from(part(stamp))))
}

/// `None` also for digits that overflow or vanish.
fn parse_double(text: &str) -> Option<f64> {
    let digits = text.split(['e', 'E']).next()?;
    let is_finite_and_not_zero = digits.contains(|digit| matches!(digit, '1'..='9'));
    text.parse()
        .ok()
        .filter(|double: &f64| !is_finite_and_not_zero || (double.is_finite() && *double != 0.0))
}

fn to_date(value: Value) -> Result<Option<i64>> {
    Ok(match (value.as_str(), value.as_number()) {
        (Some(text), _) => date::from_text(text)?,
        (_, Some(Number::Int(_))) => None,
        (_, Some(number)) => number::truncate(number),
        _ => date::instant_of(value),
    })
}

fn number_of(value: Value) -> Option<Number> {
    match value.kind() {
        ElementType::Boolean => Some(Number::Int(is_true(value).into())),
        ElementType::DateTime => value.as_date().map(Number::Long),
        ElementType::String => value.as_str().and_then(|text| text.parse().ok()).map(Number::Long),
        _ => value.as_number(),
    }
}
