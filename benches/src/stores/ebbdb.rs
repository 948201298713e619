//! EbbDB through its public API, with default options apart from the clock and the durability.

use super::{Deletes, Mode, Queries, Shapes, Store, Tables, now, uses_real_clock};
use crate::doc::{self, Doc};
use anyhow::Result;
use ebbdb::bson::{Bson, DateTime, Document, RawDocumentBuf, doc, oid::ObjectId};
use ebbdb::{Clock, Collection, Cursor, Durability, Error, FindOptions, Index, Options};
use std::path::Path;
use std::time::Duration;

#[derive(Debug)]
struct SharedClock;

impl Clock for SharedClock {
    fn now(&self) -> DateTime {
        DateTime::from_millis(now())
    }
}

type Docs = Collection<RawDocumentBuf>;

pub struct Ebb {
    pub store: ebbdb::Store,
    pub docs: Docs,
    tables: Vec<Docs>,
}

impl Ebb {
    pub fn open(dir: &Path, mode: Mode) -> Result<Self> {
        let durability = if mode == Mode::Fsync { Durability::Sync } else { Durability::Buffered };
        let options = Options::default().durability(durability);
        let options = if uses_real_clock() { options } else { options.clock(SharedClock) };
        let store = ebbdb::Store::open_with(dir, options)?;
        Ok(Self { docs: expiring(&store, "docs")?, store, tables: Vec::new() })
    }

    pub fn with_indexes(self, keys: &[Document]) -> Result<Self> {
        for key in keys {
            self.docs.create_index(Index::new(key.clone()))?;
        }
        Ok(self)
    }

    /// Adds collections until there are `count`.
    pub fn with_tables(mut self, count: usize) -> Result<Self> {
        for n in self.tables.len()..count {
            self.tables.push(expiring(&self.store, &format!("t{n}"))?);
        }
        Ok(self)
    }
}

fn expiring(store: &ebbdb::Store, name: &str) -> Result<Docs> {
    let docs = store.database("bench").collection(name);
    docs.create_index(Index::new(doc! { "expiresAt": 1 }).expire_after(Duration::ZERO))?;
    Ok(docs)
}

fn insert<'a>(into: &Docs, docs: impl Iterator<Item = &'a [u8]>) -> Result<bool> {
    let raw = docs.map(|bson| RawDocumentBuf::from_bytes(bson.to_vec()).expect("BSON"));
    match into.insert_many(raw) {
        Err(Error::DuplicateKey(_)) => Ok(false),
        other => Ok(other.map(|_| true)?),
    }
}

fn get(from: &Docs, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
    let found = match id.try_into() {
        Ok(bytes) => from.get(Bson::ObjectId(ObjectId::from_bytes(bytes)))?,
        Err(_) => from.get(str::from_utf8(id)?)?,
    };
    Ok(found.map(|document| *out = document.into_bytes()).is_some())
}

fn drain(cursor: Cursor<RawDocumentBuf>, out: &mut Vec<Doc>) -> Result<()> {
    for found in cursor {
        out.push(Doc(found?.as_bytes().try_into()?));
    }
    Ok(())
}

impl Store for Ebb {
    fn insert(&self, docs: &[Doc]) -> Result<bool> {
        insert(&self.docs, doc::bytes(docs))
    }

    fn get(&self, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        get(&self.docs, id, out)
    }

    fn touch(&self, id: &[u8], expires: i64) -> Result<bool> {
        let update = doc! { "$set": { "expiresAt": DateTime::from_millis(expires) } };
        Ok(self.docs.update_one(doc! { "_id": str::from_utf8(id)? }, update)?.matched_count == 1)
    }

    fn sweep(&self) -> Result<()> {
        Ok(self.store.sweep()?)
    }

    fn reclaim(&self) -> Result<()> {
        Ok(self.store.compact()?)
    }

    fn count(&self) -> Result<u64> {
        Ok(self.docs.count_documents(doc! {})?)
    }

    fn settle(&self) -> Result<()> {
        self.sweep()
    }

    /// What its own threads would do if the clock ran in real time.
    fn each_second(&self, _second: i64) -> Result<()> {
        self.sweep()
    }

    fn erasure_lag_s(&self) -> Result<f64> {
        Ok(self.store.stats()?.total.erasure_lag.as_secs_f64())
    }
}

impl Deletes for Ebb {
    fn delete(&self, id: &[u8]) -> Result<bool> {
        Ok(self.docs.delete_one(doc! { "_id": str::from_utf8(id)? })?.deleted_count == 1)
    }

    fn each_minute(&self) -> Result<()> {
        Ok(())
    }
}

impl Shapes for Ebb {
    fn load(&self, docs: &[RawDocumentBuf]) -> Result<bool> {
        insert(&self.docs, docs.iter().map(|document| document.as_bytes()))
    }

    fn scan(&self) -> Result<u64> {
        self.docs.find(doc! {})?.map(|found| Ok(found?.as_bytes().len() as u64)).sum()
    }
}

impl Queries for Ebb {
    fn load(&self, docs: &[Doc]) -> Result<bool> {
        insert(&self.docs, doc::bytes(docs))
    }

    fn of_user(&self, user: i64, out: &mut Vec<Doc>) -> Result<()> {
        drain(self.docs.find(doc! { "userId": user })?, out)
    }

    fn newest(&self, from: i64, to: i64, out: &mut Vec<Doc>) -> Result<()> {
        let range = doc! { "$gte": DateTime::from_millis(from), "$lt": DateTime::from_millis(to) };
        let options =
            FindOptions::default().sort(doc! { "expiresAt": -1 }).limit(doc::NEWEST as u64);
        drain(self.docs.find_with(doc! { "expiresAt": range }, options)?, out)
    }

    fn tagged(&self, tag: &str, out: &mut Vec<Doc>) -> Result<()> {
        drain(self.docs.find(doc! { "tag": tag })?, out)
    }
}

impl Tables for Ebb {
    fn insert_into(&self, table: usize, docs: &[Doc]) -> Result<bool> {
        insert(&self.tables[table], doc::bytes(docs))
    }

    fn get_from(&self, table: usize, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        get(&self.tables[table], id, out)
    }
}
