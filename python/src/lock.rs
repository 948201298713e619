//! A lock. Its leases are known by their tokens, since Python must not release one by collecting garbage.

use crate::entries::lifetime;
use crate::error::released;
use crate::store::Store;
use ebbdb::FencingToken;
use pyo3::prelude::*;

#[pyclass(frozen, module = "ebbdb._native")]
pub struct Lock {
    lock: ebbdb::Lock,
    _store: Py<Store>,
}

impl Lock {
    pub fn new(lock: ebbdb::Lock, store: Py<Store>) -> Self {
        Self { lock, _store: store }
    }
}

#[pymethods]
impl Lock {
    fn try_acquire(&self, py: Python<'_>, expire: Option<f64>) -> PyResult<Option<u64>> {
        let lifetime = lifetime(expire)?;
        let lease = released(py, || self.lock.try_acquire(lifetime))?;
        // A Ctrl-C during the call would be raised before the caller has the token to release it with.
        if let Err(interruption) = py.check_signals() {
            py.detach(|| drop(lease));
            return Err(interruption);
        }
        Ok(lease.map(|lease| lease.detach().0))
    }

    fn holder(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        released(py, || Ok(self.lock.holder()?.map(|token| token.0)))
    }

    fn renew(&self, py: Python<'_>, token: u64, expire: Option<f64>) -> PyResult<bool> {
        let lifetime = lifetime(expire)?;
        released(py, || self.lock.renew(FencingToken(token), lifetime))
    }

    fn release(&self, py: Python<'_>, token: u64) -> PyResult<bool> {
        released(py, || self.lock.release(FencingToken(token)))
    }
}
