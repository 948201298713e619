//! Reading options out of BSON, and turning callers' documents into validated bytes.

use crate::error::{Code, Error, Result};
use crate::query::{Environment, Projection};
use bson::{Bson, Document, RawDocument, RawDocumentBuf};
use ebbdb_index::{
    Collation, MAX_DEPTH, MAX_DOCUMENT_BYTES, Number, Value, check_depth, encode_usual,
    validate_within,
};

/// A command wraps documents in a few levels of its own, and an update or a filter in a few more.
const MAX_REQUEST_DEPTH: usize = MAX_DEPTH + 10;

/// The largest command, and the largest filter, update or pipeline.
const MAX_REQUEST_BYTES: usize = 4 * MAX_DOCUMENT_BYTES;

/// What an array element takes beside its payload: a type, an index of up to 7 digits and a NUL.
pub(crate) const ELEMENT_OVERHEAD_BYTES: usize = 9;

pub(crate) fn check_request(request: &RawDocument) -> Result<()> {
    validate_within(request.as_bytes(), MAX_REQUEST_BYTES, MAX_REQUEST_DEPTH)?;
    Ok(())
}

/// The bytes of `document`, unless it has more than `max_depth` levels.
#[inline]
pub(crate) fn encode_within(document: &Document, max_depth: usize) -> Result<RawDocumentBuf> {
    debug_assert!(max_depth >= MAX_DEPTH, "`encode_usual` takes a few levels unasked");
    if let Some(encoded) = encode_usual(document) {
        return Ok(encoded);
    }
    check_depth(document, max_depth)?;
    Ok(document.try_into()?)
}

/// The validated bytes of a caller's command, filter, update or option.
pub(crate) fn encode_request(request: Document) -> Result<RawDocumentBuf> {
    let encoded = encode_within(&request, MAX_REQUEST_DEPTH).inspect_err(|_| dismantle(request))?;
    // What the encoder writes is well formed, so only its size is left to check.
    if encoded.as_bytes().len() > MAX_REQUEST_BYTES {
        check_request(&encoded)?;
    }
    Ok(encoded)
}

/// Dropping a document recurses, so one that is nested thousands deep would overflow the stack.
fn dismantle(document: Document) {
    let mut parts = vec![Bson::Document(document)];
    while let Some(part) = parts.pop() {
        match part {
            Bson::Document(fields) => parts.extend(fields.into_iter().map(|(_, value)| value)),
            Bson::Array(elements) => parts.extend(elements),
            Bson::JavaScriptCodeWithScope(code) => parts.push(code.scope.into()),
            _ => {}
        }
    }
}

/// A number as MongoDB reads one in an option: doubles are truncated, decimals are rounded to
/// even, and both saturate. `None` for NaN and for anything that is no number.
pub fn integer(value: Value) -> Option<i64> {
    let whole = match value.as_number()? {
        Number::Int(number) => return Some(number.into()),
        Number::Long(number) => return Some(number),
        Number::Double(number) => number,
        Number::Decimal(number) => number.to_string().parse::<f64>().ok()?.round_ties_even(),
    };
    (!whole.is_nan()).then_some(whole as i64)
}

/// A boolean, or a number, of which only zero is false.
pub(crate) fn flag(value: Value) -> Option<bool> {
    let is_zero = || ebbdb_index::compare(value, zero()).is_eq();
    value.as_bool().or_else(|| value.as_number().map(|_| !is_zero()))
}

pub(crate) fn zero() -> Value<'static> {
    Value::new(bson::spec::ElementType::Int32, &[0; 4])
}

/// The smallest BSON integer that holds `number`, as MongoDB writes counts and sizes.
pub(crate) fn narrowest(number: u64) -> Bson {
    i32::try_from(number).map_or(Bson::Int64(number.cast_signed()), Bson::Int32)
}

/// Equality in MongoDB's sense, where field order matters and `1` is `1.0`.
pub(crate) fn same_document(a: &RawDocument, b: &RawDocument) -> bool {
    ebbdb_index::compare(Value::of_document(a), Value::of_document(b)).is_eq()
}

pub(crate) fn wrong_type(name: &str, expected: &str, found: Value) -> Error {
    Error::refused(
        Code::TYPE_MISMATCH,
        format!("`{name}` must be {expected}, not of type {:?}", found.kind()),
    )
}

/// The collation that an operation names. With `{}` it names none.
pub(crate) fn parse_collation(given: Option<&RawDocument>) -> Result<Option<Collation>> {
    given.filter(|given| !given.is_empty()).map(crate::collation::parse).transpose()
}

/// An empty projection is none, and then documents need not be rebuilt.
pub(crate) fn parse_projection(
    given: Option<&RawDocument>,
    environment: &Environment,
) -> Result<Option<Projection>> {
    given
        .filter(|given| !given.is_empty())
        .map(|given| Projection::parse(given, environment))
        .transpose()
}
