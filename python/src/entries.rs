//! The entries of one cache.

use crate::decode;
use crate::encode::{Encoder, Role, VALUE, id_of};
use crate::error::released;
use crate::lock::Lock;
use crate::store::Store;
use bson::{Bson, RawDocument, RawDocumentBuf, doc};
use ebbdb::{Cache, Collection, Durability, FindOptions, Key};
use parking_lot::Mutex;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::time::Duration;

const TAG: &str = "tag";

type Object<'py> = Bound<'py, PyAny>;
/// An entry's value, its deadline in seconds since 1970, and its tag.
type Details<'py> = (Object<'py>, Option<f64>, Object<'py>);

#[pyclass(frozen, module = "ebbdb._native")]
pub struct Entries {
    cache: Cache<()>,
    documents: Collection<RawDocumentBuf>,
    pack: Py<PyAny>,
    unpack: Py<PyAny>,
    /// Last, so that it is dropped after the handles above.
    #[pyo3(get)]
    store: Py<Store>,
}

/// As in diskcache, a time that is not above zero has passed already.
pub fn lifetime(seconds: Option<f64>) -> PyResult<Option<Duration>> {
    match seconds {
        Some(seconds) if seconds.is_nan() => {
            Err(PyValueError::new_err("`expire` is NaN: give seconds, or None"))
        }
        None | Some(f64::INFINITY) => Ok(None),
        Some(seconds) => {
            Ok(Some(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)))
        }
    }
}

#[pymethods]
impl Entries {
    #[new]
    fn new(
        store: Py<Store>,
        name: &str,
        is_durable: bool,
        pack: Py<PyAny>,
        unpack: Py<PyAny>,
    ) -> Self {
        let durability = if is_durable { Durability::Sync } else { Durability::Buffered };
        let cache = store.get().open().cache(name).with_durability(durability);
        Self { documents: cache.collection(), cache, pack, unpack, store }
    }

    fn get<'py>(&self, key: &Object<'py>, default: Object<'py>) -> PyResult<Object<'py>> {
        let unpack = self.unpack.bind(key.py());
        self.find(key)?.map_or(Ok(default), |entry| decode::field(unpack, &entry, VALUE))
    }

    fn details<'py>(&self, key: &Object<'py>) -> PyResult<Option<Details<'py>>> {
        self.find(key)?.map(|entry| self.details_of(key.py(), &entry)).transpose()
    }

    fn contains(&self, key: &Object<'_>) -> PyResult<bool> {
        let filter = doc! { "_id": id_of(&self.pack, key)? };
        released(key.py(), || Ok(self.documents.count_documents(filter)? > 0))
    }

    fn put(
        &self,
        key: &Object<'_>,
        value: &Object<'_>,
        expire: Option<f64>,
        tag: &Object<'_>,
        replaces: bool,
    ) -> PyResult<bool> {
        let mut entry = Encoder::new(&self.pack);
        entry.key("_id", key)?;
        entry.field(VALUE, value, Role::Value)?;
        if !tag.is_none() {
            entry.key(TAG, tag)?;
        }
        let (entry, lifetime) = (entry.finish()?, lifetime(expire)?);
        released(key.py(), || self.cache.put_entry(&entry, lifetime, replaces))
    }

    fn increment<'py>(
        &self,
        key: &Object<'py>,
        by: &Object<'py>,
        start: Option<&Object<'py>>,
        expire: Option<f64>,
    ) -> PyResult<Option<Object<'py>>> {
        let (py, id, lifetime) =
            (key.py(), Key::of_bson(id_of(&self.pack, key)?), lifetime(expire)?);
        let (by, start) =
            (id_of(&self.pack, by)?, start.map(|it| id_of(&self.pack, it)).transpose()?);
        Ok(match released(py, || self.cache.increment(id, by, start, lifetime))? {
            None => None,
            Some(Bson::Int64(sum)) => Some(sum.into_pyobject(py)?.into_any()),
            Some(Bson::Double(sum)) => Some(sum.into_pyobject(py)?.into_any()),
            Some(_) => return Err(PyTypeError::new_err("the sum is no number")),
        })
    }

    fn touch(&self, key: &Object<'_>, expire: Option<f64>) -> PyResult<bool> {
        let (id, lifetime) = (Key::of_bson(id_of(&self.pack, key)?), lifetime(expire)?);
        released(key.py(), || self.cache.touch(id, lifetime))
    }

    fn pop<'py>(&self, key: &Object<'py>) -> PyResult<Option<Details<'py>>> {
        // It is read first, so that an entry which cannot be read stays.
        let Some(seen) = self.find(key)? else { return Ok(None) };
        let details = self.details_of(key.py(), &seen)?;
        let filter = doc! { "_id": id_of(&self.pack, key)? };
        match released(key.py(), || self.documents.find_one_and_delete(filter))? {
            Some(entry) if entry == seen => Ok(Some(details)),
            other => other.map(|entry| self.details_of(key.py(), &entry)).transpose(),
        }
    }

    fn delete(&self, key: &Object<'_>) -> PyResult<bool> {
        let id = Key::of_bson(id_of(&self.pack, key)?);
        released(key.py(), || self.cache.remove(id))
    }

    fn delete_tagged(&self, tag: &Object<'_>) -> PyResult<u64> {
        let filter = doc! { TAG: { "$eq": id_of(&self.pack, tag)?, "$exists": true } };
        released(tag.py(), || Ok(self.documents.delete_many(filter)?.deleted_count))
    }

    fn clear(&self, py: Python<'_>) -> PyResult<u64> {
        released(py, || self.cache.clear())
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        released(py, || self.documents.count_documents(doc! {}))
    }

    /// Its items are keys, or with `with_values` pairs. One that `is_fixed` meets no key that is added later.
    fn cursor(
        this: Bound<'_, Self>,
        with_values: bool,
        reverse: bool,
        is_fixed: bool,
    ) -> PyResult<Cursor> {
        // No index serves a sort by a field that is missing, so the cursor lists its entries at the start.
        let mut order = if is_fixed {
            doc! { "missing": 1 }
        } else {
            doc! {}
        };
        order.insert("_id", if reverse { -1 } else { 1 });
        let options = FindOptions::default().sort(order);
        let documents = &this.get().documents;
        let cursor = released(this.py(), || documents.find_with(doc! {}, options))?;
        Ok(Cursor { cursor: cursor.into(), with_values, entries: this.unbind() })
    }

    fn size_limit(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        let namespace = format!("cache.{}", self.documents.name());
        let all = released(py, || self.store.get().open().stats())?.collections;
        Ok(all.into_iter().find(|it| it.namespace == namespace).and_then(|own| own.max_bytes))
    }

    fn set_size_limit(&self, py: Python<'_>, max_bytes: Option<u64>) -> PyResult<()> {
        released(py, || self.cache.set_max_bytes(max_bytes))
    }

    fn lock(&self, name: &Object<'_>) -> PyResult<Lock> {
        let lock = self.cache.lock(Key::of_bson(id_of(&self.pack, name)?));
        Ok(Lock::new(lock, self.store.clone_ref(name.py())))
    }

    /// The same bytes for the same `value` in any process.
    fn encode<'py>(&self, value: &Object<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let mut encoder = Encoder::new(&self.pack);
        encoder.field("", value, Role::Key)?;
        Ok(PyBytes::new(value.py(), encoder.finish()?.as_bytes()))
    }
}

impl Entries {
    #[inline]
    fn find(&self, key: &Object<'_>) -> PyResult<Option<RawDocumentBuf>> {
        let id = id_of(&self.pack, key)?;
        released(key.py(), || self.documents.get(id))
    }

    fn details_of<'py>(&self, py: Python<'py>, entry: &RawDocument) -> PyResult<Details<'py>> {
        let unpack = self.unpack.bind(py);
        let deadline =
            entry.get_datetime("expiresAt").ok().map(|it| it.timestamp_millis() as f64 / 1000.0);
        Ok((decode::field(unpack, entry, VALUE)?, deadline, decode::field(unpack, entry, TAG)?))
    }
}

#[pyclass(frozen, module = "ebbdb._native")]
pub struct Cursor {
    /// It is locked only without the GIL.
    cursor: Mutex<ebbdb::Cursor<RawDocumentBuf>>,
    with_values: bool,
    entries: Py<Entries>,
}

#[pymethods]
impl Cursor {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let Some(entry) = released(py, || self.cursor.lock().next().transpose())? else {
            return Ok(None);
        };
        let unpack = self.entries.get().unpack.bind(py);
        let key = decode::field(unpack, &entry, "_id")?;
        if !self.with_values {
            return Ok(Some(key));
        }
        Ok(Some((key, decode::field(unpack, &entry, VALUE)?).into_pyobject(py)?.into_any()))
    }
}
