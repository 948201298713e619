//! What the language asks of a BSON value: its type's name, its truth, and whether it is there.

use super::number;
use crate::{Code, Error, Result};
use bson::RawDocument;
use bson::spec::ElementType;
use ebbdb_index::{Fields, OwnedValue, Value, fields};
use std::borrow::Cow;

/// The names that `$type` knows.
pub(super) const TYPE_NAMES: [(&str, ElementType); 21] = [
    ("double", ElementType::Double),
    ("string", ElementType::String),
    ("object", ElementType::EmbeddedDocument),
    ("array", ElementType::Array),
    ("binData", ElementType::Binary),
    ("undefined", ElementType::Undefined),
    ("objectId", ElementType::ObjectId),
    ("bool", ElementType::Boolean),
    ("date", ElementType::DateTime),
    ("null", ElementType::Null),
    ("regex", ElementType::RegularExpression),
    ("dbPointer", ElementType::DbPointer),
    ("javascript", ElementType::JavaScriptCode),
    ("symbol", ElementType::Symbol),
    ("javascriptWithScope", ElementType::JavaScriptCodeWithScope),
    ("int", ElementType::Int32),
    ("timestamp", ElementType::Timestamp),
    ("long", ElementType::Int64),
    ("decimal", ElementType::Decimal128),
    ("minKey", ElementType::MinKey),
    ("maxKey", ElementType::MaxKey),
];

/// A value that may be missing, borrowed from a document, or newly computed.
#[derive(Clone, Debug)]
pub(super) enum Datum<'a> {
    Missing,
    Borrowed(Value<'a>),
    Owned(OwnedValue),
}

impl Datum<'_> {
    pub const NULL: Self = Self::Borrowed(Value::NULL);

    #[inline]
    pub fn new(value: impl Into<OwnedValue>) -> Self {
        Self::Owned(value.into())
    }

    pub fn copy_of(value: Option<Value>) -> Self {
        value.map_or(Self::Missing, |value| Self::Owned(value.to_owned()))
    }

    #[inline]
    pub fn value(&self) -> Option<Value<'_>> {
        match self {
            Self::Missing => None,
            Self::Borrowed(value) => Some(*value),
            Self::Owned(value) => Some(value.as_value()),
        }
    }

    /// The value, unless it is missing, null or undefined.
    #[inline]
    pub fn non_null(&self) -> Option<Value<'_>> {
        self.value().filter(|value| !is_null(*value))
    }

    #[inline]
    pub fn or_null(&self) -> Value<'_> {
        self.value().unwrap_or(Value::NULL)
    }

    pub fn is_true(&self) -> bool {
        self.value().is_some_and(is_true)
    }

    pub fn type_name(&self) -> &'static str {
        self.value().map_or("missing", type_name)
    }

    pub fn into_owned(self) -> Datum<'static> {
        match self {
            Self::Owned(value) => Datum::Owned(value),
            borrowed => Datum::copy_of(borrowed.value()),
        }
    }
}

impl<'a> From<Option<Value<'a>>> for Datum<'a> {
    fn from(value: Option<Value<'a>>) -> Self {
        value.map_or(Self::Missing, Self::Borrowed)
    }
}

pub(super) fn type_name(value: Value) -> &'static str {
    TYPE_NAMES.iter().find(|(_, kind)| *kind == value.kind()).map_or("unknown", |(name, _)| name)
}

#[inline]
pub(super) fn is_null(value: Value) -> bool {
    matches!(value.kind(), ElementType::Null | ElementType::Undefined)
}

pub(super) fn is_array(value: Value) -> bool {
    value.kind() == ElementType::Array
}

/// Everything is true but false, zero, null and undefined.
pub(super) fn is_true(value: Value) -> bool {
    match value.as_number() {
        Some(number) => !number::is_zero(number),
        None => value.as_bool().unwrap_or(!is_null(value)),
    }
}

/// The same type and the same bytes: stricter than equal, for which 1 and 1.0 are one value.
pub(super) fn identical(a: Value, b: Value) -> bool {
    a.kind() == b.kind() && a.payload() == b.payload()
}

/// The value as an integer, if it is a number with no fraction that fits.
pub(super) fn whole_number(value: Value) -> Option<i64> {
    value.as_number().and_then(number::exact_integer)
}

/// The fields of a document, or the elements of an array under their positions.
pub(super) fn children(value: Value<'_>) -> Option<Fields<'_>> {
    value.as_document().map(fields).or_else(|| value.as_array())
}

#[inline]
pub(super) fn elements<'a>(value: Value<'a>) -> Option<impl Iterator<Item = Value<'a>>> {
    Some(value.as_array()?.map(|(_, element)| element))
}

/// A field name as text. Validated names are UTF-8, so this borrows.
pub(super) fn text(name: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(name)
}

/// The first field of a document, if its name begins with `$`.
pub(super) fn leading_operator(value: Value<'_>) -> Option<(&[u8], Value<'_>)> {
    fields(value.as_document()?).next().filter(|(name, _)| name.starts_with(b"$"))
}

/// The operand of `operator` as a document, or else an error with this code.
pub(super) fn document_for<'a>(
    operator: &str,
    operand: Value<'a>,
    code: Code,
) -> Result<&'a RawDocument> {
    operand.as_document().ok_or_else(|| wrong_type(code, operator, "a document", Some(operand)))
}

/// The error for an operand of a type that `operator` cannot use.
pub(super) fn wrong_type(code: Code, operator: &str, wanted: &str, found: Option<Value>) -> Error {
    let found = found.map_or("missing", type_name);
    Error::refused(code, format!("{operator} needs {wanted}, but found {found}"))
}

pub(super) fn bad_value(message: impl Into<String>) -> Error {
    Error::refused(Code::BAD_VALUE, message)
}

/// What `$slice` keeps of an array: `count` elements from the position `first`, or with no count,
/// the `first` elements. A negative `first` counts from the end either way.
pub(super) fn slice_of<'a>(
    array: Value<'a>,
    first: i32,
    count: Option<i32>,
) -> impl Iterator<Item = Value<'a>> {
    let all = || elements(array).into_iter().flatten();
    let distance = first.unsigned_abs() as usize;
    let skip = match count {
        _ if first < 0 => all().count().saturating_sub(distance),
        Some(_) => distance,
        None => 0,
    };
    all().skip(skip).take(count.map_or(distance, |count| count.unsigned_abs() as usize))
}

/// The pattern and the flags of a regular expression.
pub(super) fn as_regex(value: Value<'_>) -> Option<(&str, &str)> {
    let payload = (value.kind() == ElementType::RegularExpression).then(|| value.payload())?;
    str::from_utf8(payload).ok()?.strip_suffix('\0')?.split_once('\0')
}
