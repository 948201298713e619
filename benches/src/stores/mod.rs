//! The `Store` trait and its adapters. To add a store, implement the trait and name it in `open`.

mod dashboards;
mod ebbdb;
mod fjall;
mod lmdb;
mod redb;
#[cfg(feature = "rocksdb")]
mod rocksdb;
pub mod shared;
mod sqlite;
mod sqlite_tables;

pub use self::ebbdb::Ebb;

use crate::doc::{self, Doc};
use crate::events::{Answer, Event, Question};
use ::ebbdb::bson::{DateTime, Document, RawDocumentBuf, doc as bson_doc};
use anyhow::{Result, bail};
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};

pub const DEFAULT: &[&str] = &[
    "ebbdb",
    "sqlite",
    "sqlite-norowid",
    "redb",
    "fjall",
    "lmdb",
    #[cfg(feature = "rocksdb")]
    "rocksdb",
];
const CACHE_BYTES: usize = 1 << 30;
const SWEEP_BATCH: usize = 1000;

/// The clock that every store must use. Most workloads move it, and so wait for no deadline.
static NOW: AtomicI64 = AtomicI64::new(doc::T0 - 1);
/// The value of `NOW` that stands for the system's clock.
const REAL_CLOCK: i64 = i64::MIN;

pub fn now() -> i64 {
    match NOW.load(Ordering::Relaxed) {
        REAL_CLOCK => DateTime::now().timestamp_millis(),
        millis => millis,
    }
}

pub fn use_real_clock() {
    set_now(REAL_CLOCK);
}

fn uses_real_clock() -> bool {
    NOW.load(Ordering::Relaxed) == REAL_CLOCK
}

pub fn set_now(millis: i64) {
    NOW.store(millis, Ordering::Relaxed);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// A write returns once it would survive a power cut.
    Fsync,
    /// A write should survive the death of the process; the `crash` workload checks that it does.
    NoFsync,
}

/// A document is expired when `expiresAt <= now()`.
pub trait Store: Sync {
    /// Stores all the documents atomically. Stores none and returns false if an `_id` is taken.
    fn insert(&self, docs: &[Doc]) -> Result<bool>;
    /// Copies the document into `out`. Returns false if it is absent or expired.
    fn get(&self, id: &[u8], out: &mut Vec<u8>) -> Result<bool>;
    /// Atomically rewrites `expiresAt`. Returns false if the document is absent or expired.
    fn touch(&self, id: &[u8], expires: i64) -> Result<bool>;
    /// Deletes every expired document, durably, letting other threads work meanwhile.
    fn sweep(&self) -> Result<()>;
    /// Gives back as much disk space as the store can while it stays open.
    fn reclaim(&self) -> Result<()>;
    /// Counts stored documents. For the peers that includes the expired ones not yet swept.
    fn count(&self) -> Result<u64>;
    /// Waits for background work, so that its cost is charged to the workload that caused it.
    fn settle(&self) -> Result<()> {
        Ok(())
    }
    /// Called after each simulated second of steady traffic. A store that does not expire by
    /// itself is swept and reclaimed once a minute, as MongoDB is swept.
    fn each_second(&self, second: i64) -> Result<()> {
        if second % 60 == 59 { self.sweep().and_then(|()| self.reclaim()) } else { Ok(()) }
    }
    /// For how long the oldest document that has ended has been in the files, if the store can tell.
    fn erasure_lag_s(&self) -> Result<f64> {
        Ok(f64::NAN)
    }
}

/// The stores that can erase a deleted document without copying the others.
pub const WITH_DELETES: &[&str] = &["ebbdb", "sqlite-secure"];

pub trait Deletes: Store {
    /// Returns false if the document is absent or expired.
    fn delete(&self, id: &[u8]) -> Result<bool>;
    /// What a user must call once a minute, so that deleted documents leave the files.
    fn each_minute(&self) -> Result<()>;
}

/// The best peers at disk space and at reading.
pub const WITH_SHAPES: &[&str] = &["ebbdb", "lmdb", "rocksdb"];

/// Documents of any length.
pub trait Shapes: Store {
    /// As [`Store::insert`].
    fn load(&self, docs: &[RawDocumentBuf]) -> Result<bool>;
    /// Reads every document, and returns their size.
    fn scan(&self) -> Result<u64>;
}

/// The stores that have secondary indexes and named collections.
pub const WITH_QUERIES: &[&str] = &["ebbdb", "sqlite"];

/// Each query appends the live documents that it finds to `out`.
pub trait Queries {
    fn load(&self, docs: &[Doc]) -> Result<bool>;
    /// Through an index on `userId`.
    fn of_user(&self, user: i64, out: &mut Vec<Doc>) -> Result<()>;
    /// The 20 with the latest `expiresAt` in `from..to`, latest first, through its index.
    fn newest(&self, from: i64, to: i64, out: &mut Vec<Doc>) -> Result<()>;
    /// With no index.
    fn tagged(&self, tag: &str, out: &mut Vec<Doc>) -> Result<()>;
}

/// A log of events, with an index on their time.
pub trait Dashboard {
    fn load(&self, events: &[Event]) -> Result<()>;
    fn index_users(&self) -> Result<()>;
    /// Does the work that writes have left, so that none of it is charged to a question.
    fn settle(&self) -> Result<()>;
    fn ask(&self, question: Question) -> Result<Answer>;
}

/// Many collections, each with its own expiry index.
pub trait Tables {
    fn insert_into(&self, table: usize, docs: &[Doc]) -> Result<bool>;
    fn get_from(&self, table: usize, id: &[u8], out: &mut Vec<u8>) -> Result<bool>;
}

pub fn open_for_queries(name: &str, dir: &Path) -> Result<Box<dyn Queries>> {
    std::fs::create_dir_all(dir)?;
    Ok(match name {
        "ebbdb" => {
            Box::new(Ebb::open(dir, Mode::NoFsync)?.with_indexes(&[bson_doc! { "userId": 1 }])?)
        }
        "sqlite" => Box::new(sqlite_tables::Columns::open(dir)?),
        _ => bail!("{name} has no queries"),
    })
}

pub fn open_for_dashboard(name: &str, dir: &Path) -> Result<Box<dyn Dashboard>> {
    std::fs::create_dir_all(dir)?;
    Ok(match name {
        "ebbdb" => Box::new(dashboards::Pipelines::open(dir)?),
        "sqlite" => Box::new(dashboards::Sql::open(dir)?),
        _ => bail!("{name} has no queries"),
    })
}

pub fn open_for_deletes(name: &str, dir: &Path) -> Result<Box<dyn Deletes>> {
    std::fs::create_dir_all(dir)?;
    Ok(match name {
        "ebbdb" => Box::new(Ebb::open(dir, Mode::Fsync)?),
        "sqlite-secure" => Box::new(sqlite::Sqlite::open(dir, Mode::Fsync, "", true)?),
        _ => bail!("{name} does not erase what it deletes"),
    })
}

/// Only EbbDB keeps the `indexes`.
pub fn open_for_shapes(name: &str, dir: &Path, indexes: &[Document]) -> Result<Box<dyn Shapes>> {
    std::fs::create_dir_all(dir)?;
    Ok(match name {
        "ebbdb" => Box::new(Ebb::open(dir, Mode::NoFsync)?.with_indexes(indexes)?),
        "lmdb" => Box::new(lmdb::Lmdb::open(dir, Mode::NoFsync)?),
        #[cfg(feature = "rocksdb")]
        "rocksdb" => Box::new(rocksdb::Rocks::open(dir, Mode::NoFsync)?),
        _ => bail!("{name} takes only the usual documents"),
    })
}

pub fn open_with_tables(
    name: &str,
    dir: &Path,
    mode: Mode,
    tables: usize,
) -> Result<Box<dyn Tables>> {
    std::fs::create_dir_all(dir)?;
    Ok(match name {
        "ebbdb" => Box::new(Ebb::open(dir, mode)?.with_tables(tables)?),
        "sqlite" => Box::new(sqlite_tables::Many::open(dir, mode, tables)?),
        _ => bail!("{name} has no collections"),
    })
}

pub fn open(name: &str, dir: &Path, mode: Mode) -> Result<Box<dyn Store>> {
    std::fs::create_dir_all(dir)?;
    Ok(match name {
        "ebbdb" => Box::new(Ebb::open(dir, mode)?),
        "sqlite" => Box::new(sqlite::Sqlite::open(dir, mode, "", false)?),
        "sqlite-norowid" => Box::new(sqlite::Sqlite::open(dir, mode, "WITHOUT ROWID", false)?),
        "sqlite-secure" => Box::new(sqlite::Sqlite::open(dir, mode, "", true)?),
        "redb" => Box::new(redb::Redb::open(dir, mode)?),
        "fjall" => Box::new(fjall::Fjall::open(dir, mode)?),
        "lmdb" => Box::new(lmdb::Lmdb::open(dir, mode)?),
        #[cfg(feature = "rocksdb")]
        "rocksdb" => Box::new(rocksdb::Rocks::open(dir, mode)?),
        _ => bail!("unknown store {name}"),
    })
}

fn copy_if_live(bson: Option<&[u8]>, out: &mut Vec<u8>) -> bool {
    let live = bson.filter(|bson| doc::expiry(bson) > now());
    out.clear();
    out.extend_from_slice(live.unwrap_or_default());
    live.is_some()
}

/// Every key of the expiry index below this one is expired.
fn index_cutoff() -> [u8; 8] {
    (now() + 1).to_be_bytes()
}
