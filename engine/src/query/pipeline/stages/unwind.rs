//! `$unwind`: one document for each element of an array.

use crate::query::output::with_field;
use crate::query::path::Path;
use crate::query::pipeline::Stages;
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::row::{Element, Row, Step};
use crate::query::pipeline::stage::{Place, Redo, Role, Stage, Surroundings, Worker};
use crate::query::refused;
use crate::query::value::{elements, is_null, text, wrong_type};
use crate::{Code, Result};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{OwnedValue, Value, field, fields};
use std::borrow::Cow;
use std::sync::Arc;

#[derive(Clone)]
pub(in crate::query::pipeline) struct Unwind {
    path: Path,
    index_path: Option<Path>,
    keeps_empty: bool,
}

struct Unwinding {
    unwind: Arc<Unwind>,
    stage: usize,
    /// A row whose array is part way through, with the elements and the position of the next.
    current: Option<(Row<'static>, Vec<OwnedValue>, usize)>,
    bytes: usize,
}

pub(in crate::query::pipeline) fn parse(operand: Value, _: &Scope) -> Result<Stages> {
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
    one(Unwind { path: Path::strict(path)?, index_path, keeps_empty })
}

impl Unwind {
    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn keeps_empty(&self) -> bool {
        self.keeps_empty
    }

    /// The document with the element of this position in place of its array, or with nothing.
    pub(super) fn with_element(
        &self,
        document: &RawDocument,
        element: Option<(Value, usize)>,
    ) -> Result<RawDocumentBuf> {
        let unwound = with_path(document, self.path.parts(), element.map(|(value, _)| value))?;
        let index = element.map(|(_, position)| OwnedValue::from(position as i64));
        self.indexed(unwound, index.as_ref().map_or(Value::NULL, OwnedValue::as_value))
    }

    fn indexed(&self, document: RawDocumentBuf, index: Value) -> Result<RawDocumentBuf> {
        match &self.index_path {
            Some(path) => with_path(&document, path.parts(), Some(index)),
            None => Ok(document),
        }
    }

    fn find<'a>(&self, document: &'a RawDocument) -> Option<Value<'a>> {
        let step = |value: Value<'a>, part| field(value.as_document()?, part);
        self.path.parts().iter().try_fold(Value::of_document(document), step)
    }

    fn elements(&self, document: &RawDocument) -> Vec<OwnedValue> {
        self.find(document).and_then(elements).into_iter().flatten().map(Value::to_owned).collect()
    }

    /// What becomes of a row that has no element to unwind.
    fn without_elements(&self, row: Row) -> Result<Option<Row<'static>>> {
        let found = self.find(&row.document);
        let document = match found.and_then(elements) {
            Some(_) if self.keeps_empty => self.with_element(&row.document, None)?,
            None if self.keeps_empty || found.is_some_and(|found| !is_null(found)) => {
                self.indexed(RawDocument::to_owned(&row.document), Value::NULL)?
            }
            _ => return Ok(None),
        };
        Ok(Some(Row { document: Cow::Owned(document), trace: row.trace.clone() }))
    }

    fn row(
        &self,
        row: &Row,
        stage: usize,
        all: &[OwnedValue],
        position: usize,
    ) -> Result<Row<'static>> {
        let value = all[position].as_value();
        let document = Cow::Owned(self.with_element(&row.document, Some((value, position)))?);
        let mut unwound = Row { document, trace: row.trace.clone() };
        // Only a join's row is ever taken through this stage again.
        if row.steps().iter().any(|step| !matches!(step, Step::Read(_))) {
            let element = Element { position, array_len: all.len(), checksum: checksum(value) };
            unwound.note(|| Step::Unwound { stage, element });
        }
        Ok(unwound)
    }
}

fn checksum(element: Value) -> u32 {
    crc32fast::hash(element.payload())
}

/// Where the element `old` is now, in an array whose elements have these checksums. If none is the
/// same but the length is, it has been changed in its place.
pub(super) fn choose(old: Element, checksums: &[u32]) -> Option<usize> {
    let same = (0..checksums.len()).filter(|&at| checksums[at] == old.checksum);
    let in_place = (checksums.len() == old.array_len || old.array_len == 0).then_some(old.position);
    same.min_by_key(|at| at.abs_diff(old.position)).or(in_place)
}

impl Stage for Unwind {
    fn role(&self) -> Role {
        Role::Multiplies
    }

    fn apply<'a>(&self, row: Row<'a>, redo: Redo, _: &Surroundings) -> Result<Option<Row<'a>>> {
        let (old, all) = (redo.element(), self.elements(&row.document));
        if all.is_empty() {
            return if old.position == 0 { self.without_elements(row) } else { Ok(None) };
        }
        let checksums: Vec<_> = all.iter().map(|element| checksum(element.as_value())).collect();
        choose(old, &checksums)
            .map(|position| self.row(&row, redo.stage, &all, position))
            .transpose()
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        Box::new(Unwinding { unwind: self, stage: place.stage, current: None, bytes: 0 })
    }
}

impl Worker for Unwinding {
    fn take<'a>(&mut self, row: Row<'a>, _: &Surroundings) -> Result<Option<Row<'a>>> {
        let all = self.unwind.elements(&row.document);
        if all.is_empty() {
            return self.unwind.without_elements(row);
        }
        let copies = all.iter().map(|copy| size_of_val(copy) + copy.as_value().payload().len());
        self.bytes = row.document.as_bytes().len() + copies.sum::<usize>();
        self.current = Some((row.into_owned(), all, 0));
        Ok(None)
    }

    fn next(&mut self, _: &Surroundings) -> Result<Option<Row<'static>>> {
        if let Some((row, all, position)) = &mut self.current
            && *position < all.len()
        {
            *position += 1;
            return self.unwind.row(row, self.stage, all, *position - 1).map(Some);
        }
        (self.current, self.bytes) = (None, 0);
        Ok(None)
    }

    fn held_bytes(&self) -> usize {
        self.bytes
    }
}

/// A copy with the value at a path set or removed. What is in the way becomes a document.
pub(super) fn with_path(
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
