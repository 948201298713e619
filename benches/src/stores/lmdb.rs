//! LMDB reuses freed pages but never shrinks an open file, so `reclaim` does nothing.

use super::{Mode, SWEEP_BATCH, Shapes, Store, copy_if_live, index_cutoff};
use crate::doc::{self, Doc};
use anyhow::Result;
use ebbdb::bson::RawDocumentBuf;
use heed::types::{Bytes, Unit};
use heed::{CommitOrAbort, Database, Env, EnvFlags, EnvOpenOptions, MdbError, PutFlags};
use parking_lot::FairMutex;
use std::path::Path;

pub struct Lmdb {
    env: Env,
    docs: Database<'static, Bytes, Bytes>,
    expiry: Database<'static, Bytes, Unit>,
    /// Keeps a sweep from starving other writers.
    writer: FairMutex<()>,
}

impl Lmdb {
    pub fn open(dir: &Path, mode: Mode) -> Result<Self> {
        let flags = if mode == Mode::Fsync { EnvFlags::empty() } else { EnvFlags::NO_SYNC };
        // SAFETY: nothing else opens or changes these files while they are mapped.
        let env =
            unsafe { EnvOpenOptions::new().map_size(64 << 30).max_dbs(2).flags(flags).open(dir)? };
        let (docs, expiry) = env
            .create_databases_and_commit(env.write_txn()?, |opener, tx| -> Result<_> {
                let docs = opener.create_database(tx, Some("docs"))?;
                Ok(CommitOrAbort::<_, ()>::Commit((
                    docs,
                    opener.create_database(tx, Some("expiry"))?,
                )))
            })?
            .unwrap_commit();
        Ok(Self { env, docs, expiry, writer: FairMutex::new(()) })
    }

    fn insert_all<'a>(&self, docs: impl Iterator<Item = &'a [u8]>) -> Result<bool> {
        let _turn = self.writer.lock();
        let mut tx = self.env.write_txn()?;
        for bson in docs {
            match self.docs.put_with_flags(&mut tx, PutFlags::NO_OVERWRITE, doc::id(bson), bson) {
                Err(heed::Error::Mdb(MdbError::KeyExist)) => return Ok(false),
                other => other?,
            }
            self.expiry.put(&mut tx, &doc::index_key(bson), &())?;
        }
        tx.commit()?;
        Ok(true)
    }
}

impl Shapes for Lmdb {
    fn load(&self, docs: &[RawDocumentBuf]) -> Result<bool> {
        self.insert_all(docs.iter().map(|document| document.as_bytes()))
    }

    fn scan(&self) -> Result<u64> {
        let (tx, mut out) = (self.env.read_txn()?, Vec::new());
        let copy = |entry: heed::Result<(_, _)>| {
            copy_if_live(Some(entry?.1), &mut out);
            Ok(out.len() as u64)
        };
        self.docs.iter(&tx)?.map(copy).sum()
    }
}

impl Store for Lmdb {
    fn insert(&self, docs: &[Doc]) -> Result<bool> {
        self.insert_all(doc::bytes(docs))
    }

    fn get(&self, id: &[u8], out: &mut Vec<u8>) -> Result<bool> {
        let tx = self.env.read_txn()?;
        Ok(copy_if_live(self.docs.get(&tx, id)?, out))
    }

    fn touch(&self, id: &[u8], expires: i64) -> Result<bool> {
        let _turn = self.writer.lock();
        let mut tx = self.env.write_txn()?;
        let mut bson = Vec::new();
        if !copy_if_live(self.docs.get(&tx, id)?, &mut bson) {
            return Ok(false);
        }
        self.expiry.delete(&mut tx, &doc::index_key(&bson))?;
        doc::set_expiry(&mut bson, expires);
        self.expiry.put(&mut tx, &doc::index_key(&bson), &())?;
        self.docs.put(&mut tx, id, &bson)?;
        tx.commit()?;
        Ok(true)
    }

    fn sweep(&self) -> Result<()> {
        let cutoff = index_cutoff();
        loop {
            let _turn = self.writer.lock();
            let mut tx = self.env.write_txn()?;
            let mut keys = Vec::new();
            for entry in self.expiry.iter(&tx)?.take(SWEEP_BATCH) {
                keys.push(entry?.0.to_vec());
            }
            keys.retain(|key| key[..] < cutoff[..]);
            if keys.is_empty() {
                break;
            }
            for key in &keys {
                self.expiry.delete(&mut tx, key)?;
                self.docs.delete(&mut tx, &key[8..])?;
            }
            tx.commit()?;
        }
        Ok(self.env.force_sync()?)
    }

    fn reclaim(&self) -> Result<()> {
        Ok(())
    }

    fn count(&self) -> Result<u64> {
        let tx = self.env.read_txn()?;
        Ok(self.docs.len(&tx)?)
    }
}
