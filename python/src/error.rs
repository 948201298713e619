//! The store's errors as Python's exceptions.

use ebbdb::Code;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::{PyErr, PyResult, Python, import_exception};

import_exception!(ebbdb._errors, Error);
import_exception!(ebbdb._errors, NotPlainError);
import_exception!(ebbdb._errors, TooLargeError);
import_exception!(ebbdb._errors, UnconfirmedError);

/// Runs `call` without the GIL.
#[inline]
pub fn released<T: Send>(
    py: Python<'_>,
    call: impl FnOnce() -> ebbdb::Result<T> + Send,
) -> PyResult<T> {
    py.detach(call).map_err(exception)
}

pub fn exception(error: impl Into<ebbdb::Error>) -> PyErr {
    let error = error.into();
    let (message, code) = (error.to_string(), error.code());
    match code {
        _ if matches!(error, ebbdb::Error::Unconfirmed { .. }) => {
            UnconfirmedError::new_err((message, code.0))
        }
        Code::TYPE_MISMATCH => PyTypeError::new_err(message),
        Code::OVERFLOW => PyOverflowError::new_err(message),
        Code::BSON_OBJECT_TOO_LARGE => TooLargeError::new_err(message),
        Code::BAD_VALUE | Code::INVALID_NAMESPACE => PyValueError::new_err(message),
        _ => Error::new_err((message, code.0)),
    }
}
