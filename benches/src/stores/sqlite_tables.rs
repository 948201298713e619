//! SQLite with a column for each field that is queried, and with many tables.

use super::sqlite::Sqlite;
use super::{Mode, Queries, Tables, now};
use crate::doc::{self, Doc, NEWEST};
use anyhow::Result;
use rusqlite::{Params, params};
use std::path::Path;

/// The fields are taken out of the document as it is stored, so that no query has to parse it.
pub struct Columns(Sqlite);

impl Columns {
    pub fn open(dir: &Path) -> Result<Self> {
        let store = Sqlite::open(dir, Mode::NoFsync, "", false)?;
        store.db.lock().execute_batch(
            "CREATE TABLE IF NOT EXISTS wide (id BLOB PRIMARY KEY, expires_at INTEGER NOT NULL,
                 user_id INTEGER NOT NULL, tag TEXT NOT NULL, doc BLOB NOT NULL);
             CREATE INDEX IF NOT EXISTS wide_expiry ON wide (expires_at);
             CREATE INDEX IF NOT EXISTS wide_user ON wide (user_id);",
        )?;
        Ok(Self(store))
    }

    fn select(&self, query: &str, values: impl Params, out: &mut Vec<Doc>) -> Result<()> {
        let db = self.0.db.lock();
        let mut select = db.prepare_cached(query)?;
        let mut rows = select.query(values)?;
        while let Some(row) = rows.next()? {
            out.push(Doc(row.get_ref(0)?.as_blob()?.try_into()?));
        }
        Ok(())
    }
}

impl Queries for Columns {
    fn load(&self, docs: &[Doc]) -> Result<bool> {
        let mut db = self.0.db.lock();
        let tx = db.transaction()?;
        for Doc(bson) in docs {
            let values = params![
                doc::id(bson),
                doc::expiry(bson),
                doc::user(bson),
                doc::tag(bson),
                &bson[..]
            ];
            tx.prepare_cached("INSERT INTO wide VALUES (?, ?, ?, ?, ?)")?.execute(values)?;
        }
        tx.commit()?;
        Ok(true)
    }

    // `+expires_at` keeps the planner off the expiry index, which would be the slower way.
    fn of_user(&self, user: i64, out: &mut Vec<Doc>) -> Result<()> {
        self.select(
            "SELECT doc FROM wide WHERE user_id = ? AND +expires_at > ?",
            [user, now()],
            out,
        )
    }

    fn newest(&self, from: i64, to: i64, out: &mut Vec<Doc>) -> Result<()> {
        let query = "SELECT doc FROM wide WHERE expires_at >= ? AND expires_at < ? ORDER BY expires_at DESC LIMIT 20";
        const { assert!(NEWEST == 20) };
        self.select(query, [from.max(now() + 1), to], out)
    }

    fn tagged(&self, tag: &str, out: &mut Vec<Doc>) -> Result<()> {
        self.select(
            "SELECT doc FROM wide WHERE tag = ? AND +expires_at > ?",
            params![tag, now()],
            out,
        )
    }
}

pub struct Many {
    store: Sqlite,
    /// Each table's insert and select.
    statements: Vec<(String, String)>,
}

impl Many {
    pub fn open(dir: &Path, mode: Mode, tables: usize) -> Result<Self> {
        let store = Sqlite::open(dir, mode, "", false)?;
        let create = (0..tables).map(|n| {
            format!(
                "CREATE TABLE IF NOT EXISTS t{n} (id BLOB PRIMARY KEY, expires_at INTEGER NOT NULL, doc BLOB NOT NULL);
                 CREATE INDEX IF NOT EXISTS t{n}_expiry ON t{n} (expires_at);"
            )
        });
        store.db.lock().execute_batch(&format!("BEGIN; {} COMMIT;", create.collect::<String>()))?;
        store.db.lock().set_prepared_statement_cache_capacity(2 * tables);
        let statements = (0..tables).map(|n| {
            (
                format!("INSERT INTO t{n} VALUES (?, ?, ?)"),
                format!("SELECT doc FROM t{n} WHERE id = ? AND expires_at > ?"),
            )
        });
        Ok(Self { store, statements: statements.collect() })
    }
}

impl Tables for Many {
    fn insert_into(&self, table: usize, docs: &[Doc]) -> Result<bool> {
        self.store.insert_with(&self.statements[table].0, docs)
    }

    fn get_from(&self, table: usize, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        super::sqlite::read(&self.store.db.lock(), &self.statements[table].1, id, out)
    }
}
