//! `$unwind`: one document for each element of an array.

use super::{Origin, Row, Rows};
use crate::query::held::{Charge, Held};
use crate::query::output::with_field;
use crate::query::path::Path;
use crate::query::refused;
use crate::query::value::{elements, is_null, text, wrong_type};
use crate::{Code, Result};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{OwnedValue, Value, field, fields};
use std::{iter, vec};

#[derive(Clone, Debug)]
pub(super) struct Unwind {
    path: Path,
    index_path: Option<Path>,
    keeps_empty: bool,
}

/// A document whose array is part way through.
struct Unwinding<O> {
    row: Row<O>,
    left: iter::Enumerate<vec::IntoIter<OwnedValue>>,
    _charge: Charge,
}

impl Unwind {
    pub fn parse(operand: Value) -> Result<Self> {
        let options = match (operand.as_str(), operand.as_document()) {
            (_, Some(options)) => fields(options).collect(),
            (Some(_), _) => vec![(b"path".as_slice(), operand)],
            _ => {
                return Err(wrong_type(Code(15981), "$unwind", "a path or options", Some(operand)));
            }
        };
        let (mut path, mut index_path, mut keeps_empty) = ("", None, false);
        for (name, value) in options {
            let name = text(name);
            let needs = |code, wanted| wrong_type(Code(code), &name, wanted, Some(value));
            match &*name {
                "path" => path = value.as_str().ok_or_else(|| needs(28808, "a string"))?,
                "preserveNullAndEmptyArrays" => {
                    keeps_empty = value.as_bool().ok_or_else(|| needs(28809, "a boolean"))?;
                }
                "includeArrayIndex" => match value.as_str() {
                    None | Some("") => return Err(needs(28810, "a field name")),
                    Some(name) if name.starts_with('$') => {
                        return Err(needs(28822, "a name without $"));
                    }
                    Some(name) => index_path = Some(Path::strict(name)?),
                },
                _ => return Err(refused(28811, format!("$unwind has no option {name:?}"))),
            }
        }
        let Some(path) = path.strip_prefix('$') else {
            let code = if path.is_empty() { 28812 } else { 28818 };
            return Err(refused(code, "$unwind needs a path that begins with $"));
        };
        Ok(Self { path: Path::strict(path)?, index_path, keeps_empty })
    }

    pub fn run<O: Origin>(self, mut input: Rows<O>, held: Held) -> Rows<O> {
        let mut current = None;
        Box::new(iter::from_fn(move || self.next(&mut input, &mut current, &held).transpose()))
    }

    /// What one row becomes. It is used up within the call, so its memory is not counted as held.
    pub fn rows_of<O: Origin>(&self, row: Row<O>) -> impl Iterator<Item = Result<Row<O>>> {
        let (mut input, mut current, held) = (iter::once(Ok(row)), None, Held::default());
        iter::from_fn(move || self.next(&mut input, &mut current, &held).transpose())
    }

    fn next<O: Origin>(
        &self,
        input: &mut impl Iterator<Item = Result<Row<O>>>,
        current: &mut Option<Unwinding<O>>,
        held: &Held,
    ) -> Result<Option<Row<O>>> {
        loop {
            if let Some(Unwinding { row: Row { document, origin }, left, .. }) = current
                && let Some((index, element)) = left.next()
            {
                let unwound = with_path(document, self.path.parts(), Some(element.as_value()))?;
                let index = OwnedValue::from(index as i64);
                return self.indexed(unwound, index.as_value(), origin.clone()).map(Some);
            }
            let Some(Row { document, origin }) = input.next().transpose()? else { return Ok(None) };
            let found =
                self.path.parts().iter().try_fold(Value::of_document(&document), |value, part| {
                    field(value.as_document()?, part)
                });
            let left =
                found.and_then(elements).map(|all| all.map(Value::to_owned).collect::<Vec<_>>());
            match left {
                None if self.keeps_empty || found.is_some_and(|found| !is_null(found)) => {
                    return self.indexed(document, Value::NULL, origin).map(Some);
                }
                Some(left) if left.is_empty() && self.keeps_empty => {
                    let emptied = with_path(&document, self.path.parts(), None)?;
                    return self.indexed(emptied, Value::NULL, origin).map(Some);
                }
                left => {
                    let left = left.unwrap_or_default().into_iter().enumerate();
                    let array_bytes = found.map_or(0, |array| array.payload().len());
                    let copy_bytes = array_bytes + left.len() * size_of::<OwnedValue>();
                    let _charge = held.charge(document.as_bytes().len() + copy_bytes);
                    *current = Some(Unwinding { row: Row { document, origin }, left, _charge });
                }
            }
        }
    }

    fn indexed<O>(
        &self,
        document: RawDocumentBuf,
        index: Value,
        origin: Option<O>,
    ) -> Result<Row<O>> {
        let document = match &self.index_path {
            Some(path) => with_path(&document, path.parts(), Some(index))?,
            None => document,
        };
        Ok(Row { document, origin })
    }
}

/// A copy with the value at a path set or removed. What is in the way becomes a document.
fn with_path(
    document: &RawDocument,
    parts: &[String],
    value: Option<Value>,
) -> Result<RawDocumentBuf> {
    match parts {
        [] => Ok(document.to_owned()),
        [last] => with_field(document, last, value),
        [part, rest @ ..] => {
            let empty = RawDocumentBuf::new();
            let nested = field(document, part).and_then(Value::as_document).unwrap_or(&empty);
            with_field(document, part, Some(Value::of_document(&with_path(nested, rest, value)?)))
        }
    }
}
