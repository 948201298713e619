//! An open store.

use crate::error::released;
use bson::{DateTime, doc};
use ebbdb::{ManualClock, Options};
use pyo3::prelude::*;
use std::path::PathBuf;

/// Whatever uses the store holds this too, so that the close happens here and without the GIL.
#[pyclass(frozen, weakref, module = "ebbdb._native")]
pub struct Store(Option<ebbdb::Store>);

impl Store {
    pub fn open(&self) -> &ebbdb::Store {
        self.0.as_ref().unwrap_or_else(|| unreachable!("only the drop takes the store"))
    }
}

#[pymethods]
impl Store {
    #[new]
    fn new(py: Python<'_>, directory: PathBuf, has_test_clock: bool) -> PyResult<Self> {
        let mut options = Options::default();
        if has_test_clock {
            options = options.clock(ManualClock::new(DateTime::now()));
        }
        released(py, || ebbdb::Store::open_with(directory, options)).map(|store| Self(Some(store)))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        released(py, || self.open().clone().close())
    }

    fn check_health(&self, py: Python<'_>) -> PyResult<()> {
        released(py, || self.open().check_health())
    }

    fn directory_bytes(&self, py: Python<'_>) -> PyResult<u64> {
        released(py, || Ok(self.open().stats()?.directory_bytes))
    }

    fn now_millis(&self) -> i64 {
        self.open().now().timestamp_millis()
    }

    fn set_clock(&self, py: Python<'_>, millis: i64) -> PyResult<()> {
        let command = doc! { "testClock": 1, "set": DateTime::from_millis(millis) };
        released(py, || self.open().database("admin").run_command(command).map(drop))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let store = self.0.take();
        Python::try_attach(|py| py.detach(|| drop(store)));
    }
}
