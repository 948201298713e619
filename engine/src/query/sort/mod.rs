//! Sort orders, as keys that compare byte by byte.

mod merge;
mod sorter;

pub(crate) use merge::{Keyed, Sorted, SpillingSorter};
use sorter::Sorter;

use super::limits::MAX_SORT_FIELDS;
use super::number;
use super::path::Path;
use super::value::{bad_value, is_array, text};
use crate::{Code, Error, Result};
use bson::RawDocument;
use ebbdb_index::{Collation, Direction, KeyError, KeyPattern, Keys, Value, field, fields};

/// A parsed sort order. With no fields, every document has the same key.
#[derive(Clone, Debug)]
pub(crate) struct Sort {
    pattern: KeyPattern,
    /// The fields' paths, split once. Empty if none has a dot.
    split: Vec<Path>,
}

impl Sort {
    pub(crate) fn parse(order: &RawDocument, collation: &Collation) -> Result<Self> {
        let mut named = Vec::new();
        for (name, value) in fields(order) {
            if named.len() == MAX_SORT_FIELDS {
                let message = format!("a sort may have at most {MAX_SORT_FIELDS} fields");
                return Err(Error::refused(Code(13103), message));
            }
            let name = text(name);
            named.push((name.to_string(), direction(&name, value)?));
            Path::check_strict(&name)?;
        }
        let pattern = KeyPattern::new(named).under(collation.clone());
        let split = if pattern.is_top_level() {
            Vec::new()
        } else {
            pattern.fields().iter().map(|(path, _)| Path::new(path)).collect::<Result<_>>()?
        };
        Ok(Self { pattern, split })
    }

    pub(crate) fn fields(&self) -> &[(String, Direction)] {
        self.pattern.fields()
    }

    #[inline]
    pub(crate) fn collation(&self) -> &Collation {
        self.pattern.collation()
    }

    /// Appends the document's key: the first that an index of this order would hold for it.
    pub(crate) fn key(&self, document: &RawDocument, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        for (at, (name, direction)) in self.fields().iter().enumerate() {
            let parts = self.split.get(at).map_or(std::slice::from_ref(name), Path::parts);
            let Some(value) = without_arrays(document, parts) else {
                out.truncate(start);
                return self.key_through_arrays(document, out);
            };
            self.collation().encode_key(value, *direction, out);
        }
        Ok(())
    }

    fn key_through_arrays(&self, document: &RawDocument, out: &mut Vec<u8>) -> Result<()> {
        let mut keys = Keys::default();
        self.pattern.keys(document, false, &mut keys).map_err(|error| match error {
            KeyError::ParallelArrays { first, second } => bad_value(format!(
                "cannot sort by both {first:?} and {second:?}, which are arrays in one document"
            )),
            KeyError::AmbiguousPath { .. } => Error::refused(Code(16746), error.to_string()),
            KeyError::TooLarge { .. } => {
                Error::refused(Code::EXCEEDED_MEMORY_LIMIT, error.to_string())
            }
        })?;
        out.extend_from_slice(keys.iter().next().unwrap_or_default());
        Ok(())
    }
}

/// The value at the path, null if there is none, or `None` if the path meets an array.
fn without_arrays<'a>(document: &'a RawDocument, path: &[String]) -> Option<Value<'a>> {
    path.iter().try_fold(Value::of_document(document), |value, part| {
        let child = value.as_document().and_then(|document| field(document, part));
        Some(child.unwrap_or(Value::NULL)).filter(|child| !is_array(*child))
    })
}

fn direction(name: &str, value: Value) -> Result<Direction> {
    let code = match (value.as_number().map(number::truncate), value.as_document()) {
        (Some(Some(1)), _) => return Ok(Direction::Ascending),
        (Some(Some(-1)), _) => return Ok(Direction::Descending),
        (Some(_), _) => 15975,
        (_, Some(order)) if field(order, "$meta").is_some() => {
            return Err(Error::unsupported("sorting by $meta"));
        }
        (_, Some(_)) => 17312,
        _ => 15974,
    };
    Err(Error::refused(Code(code), format!("sort {name:?} by 1 (ascending) or -1 (descending)")))
}
