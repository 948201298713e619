//! BSON as Python's values. `encode` has the form of the types that BSON lacks.

use crate::encode::{TYPE, VALUE};
use crate::error::exception;
use bson::{RawBsonRef, RawDocument};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};

/// The field `name` of an entry, or `None` if it has none. `unpack` is the package's.
pub fn field<'py>(
    unpack: &Bound<'py, PyAny>,
    entry: &RawDocument,
    name: &str,
) -> PyResult<Bound<'py, PyAny>> {
    value(unpack, entry.get(name).map_err(exception)?.unwrap_or(RawBsonRef::Null))
}

fn value<'py>(unpack: &Bound<'py, PyAny>, stored: RawBsonRef<'_>) -> PyResult<Bound<'py, PyAny>> {
    let py = unpack.py();
    match stored {
        RawBsonRef::String(text) => text.into_bound_py_any(py),
        RawBsonRef::Binary(binary) => Ok(PyBytes::new(py, binary.bytes).into_any()),
        RawBsonRef::Int32(number) => number.into_bound_py_any(py),
        RawBsonRef::Int64(number) => number.into_bound_py_any(py),
        RawBsonRef::Double(number) => number.into_bound_py_any(py),
        RawBsonRef::Boolean(flag) => flag.into_bound_py_any(py),
        RawBsonRef::Null => Ok(py.None().into_bound(py)),
        RawBsonRef::Array(items) => {
            let list = PyList::empty(py);
            for item in items {
                list.append(value(unpack, item.map_err(exception)?)?)?;
            }
            Ok(list.into_any())
        }
        RawBsonRef::Document(fields) => document(unpack, fields),
        // Rust and drivers write these two.
        RawBsonRef::DateTime(date) => unpack.call1(("millis", date.timestamp_millis())),
        RawBsonRef::Decimal128(number) => unpack.call1(("Decimal", number.to_string())),
        other => Err(PyTypeError::new_err(format!(
            "the entry holds a BSON {:?}, which a cache does not read: use `ebbdb.MongoClient` for it",
            other.element_type()
        ))),
    }
}

fn document<'py>(unpack: &Bound<'py, PyAny>, fields: &RawDocument) -> PyResult<Bound<'py, PyAny>> {
    let dict = PyDict::new(unpack.py());
    for (place, member) in fields.iter().enumerate() {
        match member.map_err(exception)? {
            (name, RawBsonRef::String(kind)) if place == 0 && name == TYPE => {
                return unpack.call1((kind, field(unpack, fields, VALUE)?));
            }
            (name, member) => dict.set_item(name.as_str(), value(unpack, member)?)?,
        }
    }
    Ok(dict.into_any())
}
