//! EbbDB through its public API, with default options apart from the clock and the durability.

use super::{Mode, Queries, Store, Tables, now};
use crate::doc::{self, Doc};
use anyhow::Result;
use ebbdb::bson::{DateTime, RawDocumentBuf, doc};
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
    store: ebbdb::Store,
    docs: Docs,
    tables: Vec<Docs>,
}

impl Ebb {
    pub fn open(dir: &Path, mode: Mode) -> Result<Self> {
        let durability = if mode == Mode::Fsync { Durability::Sync } else { Durability::Buffered };
        let options = Options::default().clock(SharedClock).durability(durability);
        let store = ebbdb::Store::open_with(dir, options)?;
        Ok(Self { docs: expiring(&store, "docs")?, store, tables: Vec::new() })
    }

    pub fn with_user_index(self) -> Result<Self> {
        self.docs.create_index(Index::new(doc! { "userId": 1 }))?;
        Ok(self)
    }

    pub fn with_tables(mut self, count: usize) -> Result<Self> {
        self.tables =
            (0..count).map(|n| expiring(&self.store, &format!("t{n}"))).collect::<Result<_>>()?;
        Ok(self)
    }
}

fn expiring(store: &ebbdb::Store, name: &str) -> Result<Docs> {
    let docs = store.database("bench").collection(name);
    docs.create_index(Index::new(doc! { "expiresAt": 1 }).expire_after(Duration::ZERO))?;
    Ok(docs)
}

fn insert(into: &Docs, docs: &[Doc]) -> Result<bool> {
    let raw = docs.iter().map(|Doc(bson)| RawDocumentBuf::from_bytes(bson.to_vec()).expect("BSON"));
    match into.insert_many(raw) {
        Err(Error::DuplicateKey(_)) => Ok(false),
        other => Ok(other.map(|_| true)?),
    }
}

fn get(from: &Docs, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
    let found = from.get(str::from_utf8(id)?)?;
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
        insert(&self.docs, docs)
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
}

impl Queries for Ebb {
    fn load(&self, docs: &[Doc]) -> Result<bool> {
        insert(&self.docs, docs)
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
        insert(&self.tables[table], docs)
    }

    fn get_from(&self, table: usize, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        get(&self.tables[table], id, out)
    }
}
