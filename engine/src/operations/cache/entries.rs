//! Storing a cache's entries, and counting in them.

use super::{Holds, Until, VALUE, store};
use crate::error::{Code, Error, Result};
use crate::operations::Target;
use crate::storage::{ValidDocument, id_key};
use bson::RawDocument;
use ebbdb_index::{DocumentBuilder, Number, OwnedValue, Value, field, fields};

/// What the deadline adds to an entry.
const DEADLINE_BYTES: usize = 19;

/// Stores `entry`, unless its key is taken and it may not `replace`. Says whether it did.
pub(crate) fn put(
    target: Target,
    entry: &RawDocument,
    until: Until,
    replace: bool,
) -> Result<bool> {
    let mut document = DocumentBuilder::with_capacity(entry.as_bytes().len() + DEADLINE_BYTES);
    fields(entry).for_each(|(name, value)| document.append(name, value));
    let new = until.finish(document, target.access.engine.clock().now().into())?;
    Holds::Entries.write(target, |batch, reader| match reader.get(&id_key(new.id()))? {
        Some(_) if !replace => Ok(false),
        old => store(batch, reader, old, new).map(|()| true),
    })
}

/// Takes a `step` from the value of `key`, and gives the sum. An entry keeps its deadline. A missing one begins
/// at `start` and lasts `until` then, and without a `start` stays missing.
pub(crate) fn increment(
    target: Target,
    key: Value,
    step: Step,
    start: Option<(Value, Until)>,
) -> Result<Option<OwnedValue>> {
    Holds::Entries.write(target, |batch, reader| {
        let (old, mut document) = (reader.get(&id_key(key))?, DocumentBuilder::new());
        let (sum, new) = match (&old, start) {
            (Some(old), _) => {
                let sum = step.add_to(field(&old.document, VALUE).unwrap_or(Value::NULL))?;
                for (name, value) in fields(&old.document) {
                    document.append(
                        name,
                        if name == VALUE.as_bytes() { sum.as_value() } else { value },
                    );
                }
                (sum, ValidDocument::new(document.finish())?)
            }
            (None, Some((start, until))) => {
                let sum = step.add_to(start)?;
                document.append("_id", key);
                document.append(VALUE, sum.as_value());
                (sum, until.finish(document, batch.now())?)
            }
            (None, None) => return Ok(None),
        };
        store(batch, reader, old, new).map(|()| Some(sum))
    })
}

/// What is added to an entry.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub by: Value<'a>,
    /// Whether the sum may be a float.
    pub takes_floats: bool,
}

impl Step<'_> {
    fn add_to(self, value: Value) -> Result<OwnedValue> {
        let widened = |value: Value| match value.as_number()? {
            Number::Int(number) => Some(Number::Long(number.into())),
            Number::Double(_) if !self.takes_floats => None,
            other => Some(other),
        };
        match widened(value).zip(widened(self.by)) {
            Some((Number::Long(a), Number::Long(b))) => {
                a.checked_add(b).map(Into::into).ok_or_else(|| {
                    Error::refused(
                        Code::OVERFLOW,
                        "the sum does not fit into 64 bits, so the entry stays as it is",
                    )
                })
            }
            Some((Number::Double(a), Number::Double(b))) => Ok((a + b).into()),
            Some((Number::Double(a), Number::Long(b)) | (Number::Long(b), Number::Double(a))) => {
                Ok((a + b as f64).into())
            }
            _ => {
                let wanted =
                    if self.takes_floats { "floats or 64-bit integers" } else { "64-bit integers" };
                let message = format!(
                    "the entry and what is added to it must be {wanted}, so it stays as it is"
                );
                Err(Error::refused(Code::TYPE_MISMATCH, message))
            }
        }
    }
}
