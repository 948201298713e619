//! Python's values as BSON.
//!
//! Only the exact types that BSON has are written as they are. For any other the package's `pack` gives a name
//! and a simpler value, which are stored as `{__type__: NAME, value: VALUE}`. Or else it refuses.

use crate::error::{NotPlainError, TooLargeError, exception};
use bson::spec::ElementType;
use bson::{Bson, RawDocumentBuf};
use ebbdb_index::{MAX_DEPTH, MAX_DOCUMENT_BYTES};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};
use std::io::Write;

pub const TYPE: &str = "__type__";
pub const VALUE: &str = "value";

/// A key may be a tuple, and a value may not.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Key,
    Value,
}

/// A document that is being written.
pub struct Encoder<'a> {
    pack: &'a Py<PyAny>,
    bytes: Vec<u8>,
    depth: usize,
}

impl<'a> Encoder<'a> {
    pub fn new(pack: &'a Py<PyAny>) -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.extend([0; 4]);
        Self { pack, bytes, depth: 1 }
    }

    pub fn finish(mut self) -> PyResult<RawDocumentBuf> {
        self.close(0);
        RawDocumentBuf::from_bytes(self.bytes).map_err(exception)
    }

    /// Writes a key or a tag.
    pub fn key(&mut self, name: &str, key: &Bound<'_, PyAny>) -> PyResult<()> {
        if key.is_instance_of::<PyList>() || key.is_instance_of::<PyDict>() {
            return Err(PyTypeError::new_err(
                "a list or a dict cannot be a key or a tag: use a string or a tuple",
            ));
        }
        self.field(name, key, Role::Key)
    }

    pub fn field(&mut self, name: &str, value: &Bound<'_, PyAny>, role: Role) -> PyResult<()> {
        if let Ok(text) = value.cast_exact::<PyString>()
            && let Ok(text) = text.to_str()
        {
            self.text(name, text)
        } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
            let bytes = bytes.as_bytes();
            self.element(
                ElementType::Binary,
                name,
                &[&(bytes.len() as u32).to_le_bytes(), &[0], bytes],
            )
        } else if let Ok(number) = value.cast_exact::<PyInt>()
            && let Ok(number) = number.extract::<i64>()
        {
            match i32::try_from(number) {
                Ok(small) => self.element(ElementType::Int32, name, &[&small.to_le_bytes()]),
                Err(_) => self.element(ElementType::Int64, name, &[&number.to_le_bytes()]),
            }
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            self.element(ElementType::Double, name, &[&number.value().to_le_bytes()])
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.element(ElementType::Boolean, name, &[&[flag.is_true().into()]])
        } else if value.is_none() {
            self.element(ElementType::Null, name, &[])
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            self.nested(ElementType::Array, name, |encoder| encoder.items(list, role))
        } else if let Some(fields) = value.cast_exact::<PyDict>().ok().and_then(as_fields) {
            self.nested(ElementType::EmbeddedDocument, name, |encoder| {
                fields
                    .iter()
                    .try_for_each(|(name, value)| encoder.field(name.to_str()?, value, role))
            })
        } else {
            let packed = self.pack.bind(value.py()).call1((value, role == Role::Key))?;
            let (kind, simpler): (String, Bound<'_, PyAny>) = packed.extract()?;
            self.nested(ElementType::EmbeddedDocument, name, |encoder| {
                encoder.text(TYPE, &kind).and_then(|()| encoder.field(VALUE, &simpler, role))
            })
        }
    }

    fn items(&mut self, list: &Bound<'_, PyList>, role: Role) -> PyResult<()> {
        let mut digits = Vec::new();
        for (index, item) in list.iter().enumerate() {
            digits.clear();
            write!(digits, "{index}")?;
            self.field(str::from_utf8(&digits).unwrap_or_default(), &item, role)?;
        }
        Ok(())
    }

    fn text(&mut self, name: &str, text: &str) -> PyResult<()> {
        self.element(
            ElementType::String,
            name,
            &[&(text.len() as u32).wrapping_add(1).to_le_bytes(), text.as_bytes(), &[0]],
        )
    }

    fn nested(
        &mut self,
        kind: ElementType,
        name: &str,
        fill: impl FnOnce(&mut Self) -> PyResult<()>,
    ) -> PyResult<()> {
        if self.depth == MAX_DEPTH {
            let message = format!(
                "the value contains itself, or would be stored with more than {MAX_DEPTH} levels: flatten it, or give the cache a `serializer`"
            );
            return Err(NotPlainError::new_err(message));
        }
        self.element(kind, name, &[&[0; 4]])?;
        let start = self.bytes.len() - 4;
        self.depth += 1;
        fill(self)?;
        self.depth -= 1;
        self.close(start);
        Ok(())
    }

    /// The size is checked at each step, since a small value can hold one list a billion times.
    fn element(&mut self, kind: ElementType, name: &str, payload: &[&[u8]]) -> PyResult<()> {
        let size = name.len() + 2 + payload.iter().map(|piece| piece.len()).sum::<usize>();
        if self.bytes.len() + size > MAX_DOCUMENT_BYTES {
            return Err(TooLargeError::new_err(
                "an entry may take 16 MiB with its key: store this one in parts",
            ));
        }
        // With room for the ends of the documents, so that a large value is not moved for them.
        self.bytes.reserve(size + self.depth);
        self.bytes.push(kind as u8);
        [name.as_bytes(), &[0]]
            .iter()
            .chain(payload)
            .for_each(|piece| self.bytes.extend_from_slice(piece));
        Ok(())
    }

    /// Ends the document that begins at `start`.
    fn close(&mut self, start: usize) {
        self.bytes.push(0);
        let len = (self.bytes.len() - start) as u32;
        self.bytes[start..start + 4].copy_from_slice(&len.to_le_bytes());
    }
}

/// A dict's items, if its keys can be the names of fields. It is a copy, since `pack` lets other threads run.
fn as_fields<'py>(
    dict: &Bound<'py, PyDict>,
) -> Option<Vec<(Bound<'py, PyString>, Bound<'py, PyAny>)>> {
    let as_field = |(key, value): (Bound<'py, PyAny>, _)| {
        let name = key.cast_into_exact::<PyString>().ok()?;
        // To MongoDB's tools, a name with a `$` is an operator or a type.
        let is_plain = |name: &str| name != TYPE && !name.starts_with('$') && !name.contains('\0');
        name.to_str().is_ok_and(is_plain).then_some((name, value))
    };
    dict.iter().map(as_field).collect()
}

/// A key as the `_id` of its entry, or a tag as the field that has it.
pub fn id_of(pack: &Py<PyAny>, key: &Bound<'_, PyAny>) -> PyResult<Bson> {
    if let Ok(text) = key.cast_exact::<PyString>()
        && let Ok(text) = text.to_str()
        && text.len() < MAX_DOCUMENT_BYTES
    {
        return Ok(text.into());
    }
    let mut encoder = Encoder::new(pack);
    encoder.key("_id", key)?;
    Ok(ebbdb_index::field(&encoder.finish()?, "_id").map_or(Bson::Null, |id| id.to_bson()))
}
