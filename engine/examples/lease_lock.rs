//! A lock that frees itself when its holder stops renewing it, used from async code.
//!
//! `cargo run --example lease_lock`
//!
//! A write waits for the disk, so each goes through `spawn_blocking`. Handles are cheap to clone.

use ebbdb::bson::{DateTime, Document, doc};
use ebbdb::{Collection, Error, Index, Store};
use std::time::Duration;
use tokio::task::spawn_blocking;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const LEASE: Duration = Duration::from_secs(30);

struct Lock {
    locks: Collection<Document>,
    /// The lock's name and the holder's.
    held: Document,
}

impl Lock {
    /// The `_id` is free again from the millisecond that the last lease ends.
    async fn acquire(
        locks: &Collection<Document>,
        name: &str,
        holder: &str,
    ) -> Result<Option<Self>> {
        let lock = Self { locks: locks.clone(), held: doc! { "_id": name, "holder": holder } };
        let (locks, mut lease) = (locks.clone(), lock.held.clone());
        lease.insert("renewed", DateTime::now());
        match spawn_blocking(move || locks.insert_one(lease)).await? {
            Ok(_) => Ok(Some(lock)),
            Err(Error::DuplicateKey(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// False if the lease has run out. Then another may hold the lock, and the work must stop.
    async fn renew(&self) -> Result<bool> {
        let (locks, held) = (self.locks.clone(), self.held.clone());
        let renew = move || locks.update_one(held, doc! { "$currentDate": { "renewed": true } });
        Ok(spawn_blocking(renew).await??.matched_count == 1)
    }

    async fn release(self) -> Result<()> {
        spawn_blocking(move || self.locks.delete_one(self.held)).await??;
        Ok(())
    }
}

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let locks = Store::open(&dir)?.database("app").collection("locks");
    locks.create_index(Index::new(doc! { "renewed": 1 }).expire_after(LEASE))?;

    tokio::runtime::Runtime::new()?.block_on(async {
        let lock = Lock::acquire(&locks, "report", "worker-1").await?.ok_or("it was free")?;
        assert!(Lock::acquire(&locks, "report", "worker-2").await?.is_none());
        assert!(lock.renew().await?);
        lock.release().await?;
        assert!(Lock::acquire(&locks, "report", "worker-2").await?.is_some());
        println!("worker-2 got the lock once worker-1 had let go");
        Ok(())
    })
}

#[test]
fn runs() {
    main().unwrap();
}
