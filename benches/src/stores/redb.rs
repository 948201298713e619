//! redb has no process-crash-safe mode short of fsync: `Mode::NoFsync` is its `Durability::None`.

use super::{CACHE_BYTES, Mode, SWEEP_BATCH, Store, copy_if_live, index_cutoff};
use crate::doc::{self, Doc};
use anyhow::Result;
use parking_lot::{FairMutex, RwLock};
use redb::{
    CompactionMode, Database, Durability, ReadableDatabase, ReadableTable, ReadableTableMetadata,
    Table, TableDefinition,
};
use std::path::Path;

const DOCS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("docs");
const EXPIRY: TableDefinition<&[u8], ()> = TableDefinition::new("expiry");

pub struct Redb {
    /// Locked for writing only by `compact`, which needs the database to itself.
    db: RwLock<Database>,
    /// Keeps a sweep from starving other writers.
    writer: FairMutex<()>,
    mode: Mode,
}

impl Redb {
    pub fn open(dir: &Path, mode: Mode) -> Result<Self> {
        let path = dir.join("data.redb");
        let new = !path.exists();
        let db = Database::builder().set_cache_size(CACHE_BYTES).create(path)?;
        let store = Self { db: RwLock::new(db), writer: FairMutex::new(()), mode };
        if new {
            store.write(Mode::Fsync, |_, _| Ok(true))?;
        }
        Ok(store)
    }

    /// Commits if `change` returns true.
    fn write(
        &self,
        mode: Mode,
        change: impl FnOnce(&mut Table<&[u8], &[u8]>, &mut Table<&[u8], ()>) -> Result<bool>,
    ) -> Result<bool> {
        let _turn = self.writer.lock();
        let db = self.db.read();
        let mut tx = db.begin_write()?;
        tx.set_durability(if mode == Mode::Fsync {
            Durability::Immediate
        } else {
            Durability::None
        })?;
        let commit = change(&mut tx.open_table(DOCS)?, &mut tx.open_table(EXPIRY)?)?;
        if commit {
            tx.commit()?;
        }
        Ok(commit)
    }
}

impl Store for Redb {
    fn insert(&self, batch: &[Doc]) -> Result<bool> {
        self.write(self.mode, |docs, expiry| {
            for Doc(bson) in batch {
                if docs.insert(doc::id(bson), &bson[..])?.is_some() {
                    return Ok(false);
                }
                expiry.insert(&doc::index_key(bson)[..], ())?;
            }
            Ok(true)
        })
    }

    fn get(&self, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        let db = self.db.read();
        let docs = db.begin_read()?.open_table(DOCS)?;
        Ok(copy_if_live(docs.get(id)?.as_ref().map(|guard| guard.value()), out))
    }

    fn touch(&self, id: &[u8], expires: i64) -> Result<bool> {
        self.write(self.mode, |docs, expiry| {
            let mut bson = Vec::new();
            if !copy_if_live(docs.get(id)?.as_ref().map(|guard| guard.value()), &mut bson) {
                return Ok(false);
            }
            expiry.remove(&doc::index_key(&bson)[..])?;
            doc::set_expiry(&mut bson, expires);
            expiry.insert(&doc::index_key(&bson)[..], ())?;
            docs.insert(id, &bson[..])?;
            Ok(true)
        })
    }

    fn sweep(&self) -> Result<()> {
        let cutoff = index_cutoff();
        while self.write(self.mode, |docs, expiry| {
            let mut any = false;
            for entry in expiry.extract_if(..&cutoff[..], |_, _| true)?.take(SWEEP_BATCH) {
                docs.remove(&entry?.0.value()[8..])?;
                any = true;
            }
            Ok(any)
        })? {}
        self.write(Mode::Fsync, |_, _| Ok(true)).map(drop)
    }

    fn reclaim(&self) -> Result<()> {
        self.db.write().compact(CompactionMode::Balanced)?;
        Ok(())
    }

    fn count(&self) -> Result<u64> {
        Ok(self.db.read().begin_read()?.open_table(DOCS)?.len()?)
    }
}
