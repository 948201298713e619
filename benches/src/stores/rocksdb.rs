//! RocksDB through its C API. As its users do, this keeps no expiry index: a compaction filter
//! drops expired documents, and a forced full compaction is the sweep.
//!
//! SAFETY, throughout: every pointer comes from the matching C constructor, the database may be
//! shared between threads, and the small option objects are leaked so that they outlive it.

use super::{CACHE_BYTES, Mode, Shapes, Store, copy_if_live, now};
use crate::doc::{self, Doc};
use anyhow::{Result, bail};
use ebbdb::bson::RawDocumentBuf;
use parking_lot::{Mutex, MutexGuard};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::slice::from_raw_parts;

type Ptr = *mut c_void;
type Error = *mut *mut c_char;
type Filter =
    unsafe extern "C" fn(Ptr, c_int, *const u8, usize, *const u8, usize, Ptr, Ptr, Ptr) -> u8;

#[link(name = "rocksdb")]
unsafe extern "C" {
    fn rocksdb_options_create() -> Ptr;
    fn rocksdb_get_options_from_string(base: Ptr, text: *const c_char, out: Ptr, error: Error);
    fn rocksdb_compactionfilter_create(
        state: Ptr,
        destroy: extern "C" fn(Ptr),
        filter: Filter,
        name: extern "C" fn(Ptr) -> *const c_char,
    ) -> Ptr;
    fn rocksdb_options_set_compaction_filter(options: Ptr, filter: Ptr);
    fn rocksdb_open(options: Ptr, path: *const c_char, error: Error) -> Ptr;
    fn rocksdb_close(db: Ptr);
    fn rocksdb_readoptions_create() -> Ptr;
    fn rocksdb_writeoptions_create() -> Ptr;
    fn rocksdb_writeoptions_set_sync(options: Ptr, sync: u8);
    fn rocksdb_get_pinned(db: Ptr, options: Ptr, key: *const u8, len: usize, error: Error) -> Ptr;
    fn rocksdb_pinnableslice_value(slice: Ptr, len: *mut usize) -> *const u8;
    fn rocksdb_pinnableslice_destroy(slice: Ptr);
    fn rocksdb_writebatch_create() -> Ptr;
    fn rocksdb_writebatch_put(
        batch: Ptr,
        key: *const u8,
        key_len: usize,
        value: *const u8,
        value_len: usize,
    );
    fn rocksdb_writebatch_destroy(batch: Ptr);
    fn rocksdb_write(db: Ptr, options: Ptr, batch: Ptr, error: Error);
    fn rocksdb_compactoptions_create() -> Ptr;
    fn rocksdb_compactoptions_set_bottommost_level_compaction(options: Ptr, mode: u8);
    fn rocksdb_compact_range_opt(
        db: Ptr,
        options: Ptr,
        from: *const u8,
        len: usize,
        to: *const u8,
        to_len: usize,
    );
    fn rocksdb_wait_for_compact_options_create() -> Ptr;
    fn rocksdb_wait_for_compact(db: Ptr, options: Ptr, error: Error);
    fn rocksdb_create_iterator(db: Ptr, options: Ptr) -> Ptr;
    fn rocksdb_iter_seek_to_first(iter: Ptr);
    fn rocksdb_iter_valid(iter: Ptr) -> u8;
    fn rocksdb_iter_value(iter: Ptr, len: *mut usize) -> *const u8;
    fn rocksdb_iter_next(iter: Ptr);
    fn rocksdb_iter_destroy(iter: Ptr);
}

const BOTTOMMOST_FORCE_OPTIMIZED: u8 = 3;

unsafe extern "C" fn expired(
    _: Ptr,
    _: c_int,
    _: *const u8,
    _: usize,
    bson: *const u8,
    len: usize,
    _: Ptr,
    _: Ptr,
    _: Ptr,
) -> u8 {
    u8::from(doc::expiry(unsafe { from_raw_parts(bson, len) }) <= now())
}

extern "C" fn filter_name(_: Ptr) -> *const c_char {
    c"expiresAt".as_ptr()
}

extern "C" fn destroy_nothing(_: Ptr) {}

fn checked<T>(call: impl FnOnce(Error) -> T) -> Result<T> {
    let mut error = null_mut();
    let value = call(&mut error);
    if !error.is_null() {
        bail!("{}", unsafe { CStr::from_ptr(error) }.to_string_lossy());
    }
    Ok(value)
}

pub struct Rocks {
    db: Ptr,
    read: Ptr,
    write: Ptr,
    /// Striped by key: check-then-write is atomic, and concurrent writers still share an fsync.
    locks: [Mutex<()>; 256],
}

unsafe impl Sync for Rocks {}

impl Rocks {
    pub fn open(dir: &Path, mode: Mode) -> Result<Self> {
        let path = CString::new(dir.as_os_str().as_encoded_bytes())?;
        let text = CString::new(format!(
            "create_if_missing=true;max_background_jobs=2;compression=kLZ4Compression;\
             memtable_whole_key_filtering=true;memtable_prefix_bloom_size_ratio=0.02;\
             block_based_table_factory={{block_cache={CACHE_BYTES};filter_policy=bloomfilter:10:false;\
             data_block_index_type=kDataBlockBinaryAndHash}}"
        ))?;
        unsafe {
            let options = rocksdb_options_create();
            checked(|e| {
                rocksdb_get_options_from_string(rocksdb_options_create(), text.as_ptr(), options, e)
            })?;
            let filter =
                rocksdb_compactionfilter_create(null_mut(), destroy_nothing, expired, filter_name);
            rocksdb_options_set_compaction_filter(options, filter);
            let write = rocksdb_writeoptions_create();
            rocksdb_writeoptions_set_sync(write, u8::from(mode == Mode::Fsync));
            let db = checked(|e| rocksdb_open(options, path.as_ptr(), e))?;
            Ok(Self {
                db,
                read: rocksdb_readoptions_create(),
                write,
                locks: [const { Mutex::new(()) }; 256],
            })
        }
    }

    fn lock<'a>(&self, ids: impl Iterator<Item = &'a [u8]>) -> Vec<MutexGuard<'_, ()>> {
        let stripe =
            |id: &[u8]| id.iter().fold(0u8, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte));
        let mut stripes: Vec<u8> = ids.map(stripe).collect();
        stripes.sort_unstable();
        stripes.dedup();
        stripes.into_iter().map(|s| self.locks[usize::from(s)].lock()).collect()
    }

    fn with_value<T>(&self, id: &[u8], look: impl FnOnce(Option<&[u8]>) -> T) -> Result<T> {
        unsafe {
            let slice =
                checked(|e| rocksdb_get_pinned(self.db, self.read, id.as_ptr(), id.len(), e))?;
            if slice.is_null() {
                return Ok(look(None));
            }
            let mut len = 0;
            let data = rocksdb_pinnableslice_value(slice, &mut len);
            let seen = look(Some(from_raw_parts(data, len)));
            rocksdb_pinnableslice_destroy(slice);
            Ok(seen)
        }
    }

    fn put<'a>(&self, docs: impl Iterator<Item = &'a [u8]>) -> Result<bool> {
        unsafe {
            let batch = rocksdb_writebatch_create();
            for bson in docs {
                let id = doc::id(bson);
                rocksdb_writebatch_put(batch, id.as_ptr(), id.len(), bson.as_ptr(), bson.len());
            }
            let written = checked(|e| rocksdb_write(self.db, self.write, batch, e));
            rocksdb_writebatch_destroy(batch);
            written.map(|()| true)
        }
    }

    fn insert_all<'a>(&self, docs: impl Iterator<Item = &'a [u8]> + Clone) -> Result<bool> {
        let _locks = self.lock(docs.clone().map(doc::id));
        for bson in docs.clone() {
            if self.with_value(doc::id(bson), |value| value.is_some())? {
                return Ok(false);
            }
        }
        self.put(docs)
    }

    fn each_value(&self, mut look: impl FnMut(&[u8])) {
        unsafe {
            let (iter, mut len) = (rocksdb_create_iterator(self.db, self.read), 0);
            rocksdb_iter_seek_to_first(iter);
            while rocksdb_iter_valid(iter) != 0 {
                let data = rocksdb_iter_value(iter, &mut len);
                look(from_raw_parts(data, len));
                rocksdb_iter_next(iter);
            }
            rocksdb_iter_destroy(iter);
        }
    }
}

impl Drop for Rocks {
    fn drop(&mut self) {
        unsafe { rocksdb_close(self.db) }
    }
}

impl Shapes for Rocks {
    fn load(&self, docs: &[RawDocumentBuf]) -> Result<bool> {
        self.insert_all(docs.iter().map(|document| document.as_bytes()))
    }

    fn scan(&self) -> Result<u64> {
        let (mut bytes, mut out) = (0, Vec::new());
        self.each_value(|bson| {
            copy_if_live(Some(bson), &mut out);
            bytes += out.len() as u64;
        });
        Ok(bytes)
    }
}

impl Store for Rocks {
    fn insert(&self, docs: &[Doc]) -> Result<bool> {
        self.insert_all(doc::bytes(docs))
    }

    fn get(&self, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        self.with_value(id, |bson| copy_if_live(bson, out))
    }

    fn touch(&self, id: &[u8], expires: i64) -> Result<bool> {
        let _locks = self.lock([id].into_iter());
        let mut bson = Vec::new();
        if !self.get(id, &mut bson)? {
            return Ok(false);
        }
        doc::set_expiry(&mut bson, expires);
        self.put([&bson[..]].into_iter())
    }

    fn sweep(&self) -> Result<()> {
        unsafe {
            let options = rocksdb_compactoptions_create();
            rocksdb_compactoptions_set_bottommost_level_compaction(
                options,
                BOTTOMMOST_FORCE_OPTIMIZED,
            );
            rocksdb_compact_range_opt(self.db, options, null(), 0, null(), 0);
        }
        Ok(())
    }

    fn reclaim(&self) -> Result<()> {
        self.settle()
    }

    fn count(&self) -> Result<u64> {
        let mut count = 0;
        self.each_value(|_| count += 1);
        Ok(count)
    }

    fn settle(&self) -> Result<()> {
        checked(|e| unsafe {
            rocksdb_wait_for_compact(self.db, rocksdb_wait_for_compact_options_create(), e)
        })
    }
}
