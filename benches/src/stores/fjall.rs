//! Two keyspaces written in one batch. The journal has its smallest allowed cap, which bounds
//! both the replay on open and the expired bytes left in it.

use super::{CACHE_BYTES, Mode, SWEEP_BATCH, Store, copy_if_live, index_cutoff};
use crate::doc::{self, Doc};
use anyhow::Result;
use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode};
use parking_lot::FairMutex;
use std::ops::Bound::Excluded;
use std::path::Path;
use std::time::Duration;

pub struct Fjall {
    docs: Keyspace,
    expiry: Keyspace,
    db: Database,
    /// Makes check-then-write atomic. It is not held during fsync.
    writer: FairMutex<()>,
    mode: Mode,
}

impl Fjall {
    pub fn open(dir: &Path, mode: Mode) -> Result<Self> {
        let db = Database::builder(dir)
            .cache_size(CACHE_BYTES as u64)
            .max_journaling_size(64 << 20)
            .open()?;
        let docs = db.keyspace("docs", KeyspaceCreateOptions::default)?;
        let expiry = db.keyspace("expiry", KeyspaceCreateOptions::default)?;
        Ok(Self { docs, expiry, db, writer: FairMutex::new(()), mode })
    }

    fn acknowledge(&self) -> Result<bool> {
        if self.mode == Mode::Fsync {
            self.db.persist(PersistMode::SyncData)?;
        }
        Ok(true)
    }
}

impl Store for Fjall {
    fn insert(&self, docs: &[Doc]) -> Result<bool> {
        let turn = self.writer.lock();
        let mut batch = self.db.batch();
        for Doc(bson) in docs {
            if self.docs.contains_key(doc::id(bson))? {
                return Ok(false);
            }
            batch.insert(&self.docs, doc::id(bson), &bson[..]);
            batch.insert(&self.expiry, doc::index_key(bson), []);
        }
        batch.commit()?;
        drop(turn);
        self.acknowledge()
    }

    fn get(&self, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        Ok(copy_if_live(self.docs.get(id)?.as_deref(), out))
    }

    fn touch(&self, id: &[u8], expires: i64) -> Result<bool> {
        let turn = self.writer.lock();
        let mut bson = Vec::new();
        if !self.get(id, &mut bson)? {
            return Ok(false);
        }
        let mut batch = self.db.batch();
        if doc::expiry(&bson) != expires {
            batch.remove(&self.expiry, doc::index_key(&bson));
        }
        doc::set_expiry(&mut bson, expires);
        batch.insert(&self.expiry, doc::index_key(&bson), []);
        batch.insert(&self.docs, id, bson);
        batch.commit()?;
        drop(turn);
        self.acknowledge()
    }

    fn sweep(&self) -> Result<()> {
        let cutoff = index_cutoff().to_vec();
        let mut last = vec![0]; // resume past our own tombstones
        loop {
            let _turn = self.writer.lock();
            let mut batch = self.db.batch();
            for entry in self
                .expiry
                .range((Excluded(last.clone()), Excluded(cutoff.clone())))
                .take(SWEEP_BATCH)
            {
                let key = entry.key()?;
                last = key.to_vec();
                batch.remove(&self.docs, &key[8..]);
                batch.remove(&self.expiry, key);
            }
            if batch.is_empty() {
                break;
            }
            batch.commit()?;
        }
        Ok(self.db.persist(PersistMode::SyncData)?)
    }

    /// Uses calls that fjall hides from its documentation; it has no public way to do this.
    fn reclaim(&self) -> Result<()> {
        for keyspace in [&self.docs, &self.expiry] {
            keyspace.rotate_memtable_and_wait()?;
        }
        for keyspace in [&self.docs, &self.expiry] {
            keyspace.major_compact()?;
        }
        // Replaced tables are only unlinked at a later rotation, and an empty memtable won't rotate.
        for _ in 0..2 {
            self.expiry.remove([0])?;
            self.expiry.rotate_memtable_and_wait()?;
        }
        Ok(())
    }

    fn count(&self) -> Result<u64> {
        Ok(self.docs.len()? as u64)
    }

    fn settle(&self) -> Result<()> {
        let mut idle_polls = 0;
        while idle_polls < 5 {
            std::thread::sleep(Duration::from_millis(20));
            let busy = self.db.outstanding_flushes()
                + self.db.active_compactions()
                + self.docs.sealed_memtable_count();
            idle_polls = if busy > 0 { 0 } else { idle_polls + 1 };
        }
        Ok(())
    }
}
