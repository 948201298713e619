//! One connection in exclusive locking mode, which spares each statement its file locks.

use super::{CACHE_BYTES, Deletes, Mode, SWEEP_BATCH, Store, now};
use crate::doc::{self, Doc};
use anyhow::Result;
use parking_lot::FairMutex;
use rusqlite::{Connection, ErrorCode, params};
use std::path::Path;

pub struct Sqlite {
    pub(super) db: FairMutex<Connection>,
    delete: String,
}

impl Sqlite {
    pub fn open(dir: &Path, mode: Mode, layout: &str, secure_delete: bool) -> Result<Self> {
        let db = Connection::open(dir.join("data.sqlite"))?;
        let synchronous = if mode == Mode::Fsync { "FULL" } else { "NORMAL" };
        let cache_kib = CACHE_BYTES / 1024;
        db.execute_batch(&format!(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
             PRAGMA synchronous = {synchronous}; PRAGMA wal_autocheckpoint = 10000;
             PRAGMA cache_size = -{cache_kib}; PRAGMA mmap_size = 2000000000; PRAGMA temp_store = MEMORY;
             PRAGMA secure_delete = {secure_delete};
             CREATE TABLE IF NOT EXISTS docs
                 (id BLOB PRIMARY KEY, expires_at INTEGER NOT NULL, doc BLOB NOT NULL) {layout};
             CREATE INDEX IF NOT EXISTS docs_expiry ON docs (expires_at);"
        ))?;
        let key = if layout.is_empty() { "rowid" } else { "id" };
        let delete = format!(
            "DELETE FROM docs WHERE {key} IN (SELECT {key} FROM docs WHERE expires_at <= ? LIMIT {SWEEP_BATCH})"
        );
        Ok(Self { db: FairMutex::new(db), delete })
    }
}

const SELECT: &str = "SELECT doc FROM docs WHERE id = ? AND expires_at > ?";

pub(super) fn read(db: &Connection, select: &str, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
    let mut select = db.prepare_cached(select)?;
    let mut rows = select.query(params![id, now()])?;
    let Some(row) = rows.next()? else { return Ok(false) };
    out.clear();
    out.extend_from_slice(row.get_ref(0)?.as_blob()?);
    Ok(true)
}

impl Sqlite {
    pub(super) fn insert_with(&self, insert: &str, docs: &[Doc]) -> Result<bool> {
        let mut db = self.db.lock();
        let tx = db.transaction()?;
        {
            let mut insert = tx.prepare_cached(insert)?;
            for Doc(bson) in docs {
                match insert.execute(params![doc::id(bson), doc::expiry(bson), &bson[..]]) {
                    Err(e) if e.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => {
                        return Ok(false);
                    }
                    other => other?,
                };
            }
        }
        tx.commit()?;
        Ok(true)
    }
}

impl Store for Sqlite {
    fn insert(&self, docs: &[Doc]) -> Result<bool> {
        self.insert_with("INSERT OR FAIL INTO docs VALUES (?, ?, ?)", docs)
    }

    fn get(&self, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        read(&self.db.lock(), SELECT, id, out)
    }

    fn touch(&self, id: &[u8], expires: i64) -> Result<bool> {
        let db = self.db.lock(); // the only connection, so the lock makes the two statements atomic
        let mut bson = Vec::new();
        if !read(&db, SELECT, id, &mut bson)? {
            return Ok(false);
        }
        doc::set_expiry(&mut bson, expires);
        db.prepare_cached("UPDATE docs SET expires_at = ?, doc = ? WHERE id = ?")?
            .execute(params![expires, bson, id])?;
        Ok(true)
    }

    fn sweep(&self) -> Result<()> {
        while self.db.lock().prepare_cached(&self.delete)?.execute([now()])? == SWEEP_BATCH {}
        Ok(self.db.lock().execute_batch("PRAGMA wal_checkpoint(FULL)")?)
    }

    fn reclaim(&self) -> Result<()> {
        loop {
            let db = self.db.lock();
            // The pragma frees one page per step, and yields a row for each.
            let mut vacuum = db.prepare("PRAGMA incremental_vacuum(1000)")?;
            if vacuum.query_map([], |_| Ok(()))?.collect::<Result<Vec<()>, _>>()?.is_empty() {
                return Ok(db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?);
            }
        }
    }

    fn count(&self) -> Result<u64> {
        Ok(self.db.lock().query_row("SELECT count(*) FROM docs", [], |row| row.get::<_, i64>(0))?
            as u64)
    }
}

impl Deletes for Sqlite {
    fn delete(&self, id: &[u8]) -> Result<bool> {
        let db = self.db.lock();
        let mut delete = db.prepare_cached("DELETE FROM docs WHERE id = ? AND expires_at > ?")?;
        Ok(delete.execute(params![id, now()])? == 1)
    }

    /// The zeros reach the main file, and the old pages leave the log, only at a checkpoint.
    fn each_minute(&self) -> Result<()> {
        Ok(self.db.lock().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}
