//! A lock that frees itself when its holder's lease lapses.

use super::extend;
use crate::api::Collection;
use crate::api::codec::encode_value;
use crate::calls::cache::Acquire;
use crate::error::{Error, Result};
use crate::operations::cache::TOKEN;
use bson::{Bson, Document, RawDocumentBuf, doc};
use std::fmt;
use std::time::Duration;

/// A lock among all threads and processes that use a store, from [`Cache::lock`](super::Cache::lock).
///
/// Its holder has a [`Lease`], which lapses unless it is renewed. So a holder that dies keeps nobody out for
/// long. One that is only slow may go on working after its lease has lapsed. To be safe from that, pass
/// the lease's [`FencingToken`] to whatever the lock protects, and have that refuse any lower than it has seen.
///
/// A lease is always synced, and no size limit evicts it.
///
/// ```
/// # use std::time::Duration;
/// # let dir = tempfile::tempdir()?;
/// let lock = ebbdb::Store::open(&dir)?.cache::<()>("jobs").lock("nightly report");
/// let lease = lock.acquire(Duration::from_secs(30))?;
/// assert!(lock.try_acquire(Duration::from_secs(30))?.is_none());
///
/// let first = lease.token();
/// assert!(lease.release()?);
/// assert!(lock.acquire(Duration::from_secs(30))?.token() > first);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Lock {
    leases: Collection<RawDocumentBuf>,
    name: Bson,
}

/// A lease's number. Each is higher than that of every earlier lease of the lock, whether that was released
/// or lapsed, and across crashes. They are not consecutive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FencingToken(pub u64);

/// The hold on a [`Lock`]. Dropping it releases the lock.
#[derive(Debug)]
#[must_use = "the lock is released when this is dropped"]
pub struct Lease {
    lock: Lock,
    token: FencingToken,
    /// The process in which dropping it releases the lock. A forked child must not.
    releases_in: Option<u32>,
}

impl Lock {
    pub(super) fn new(leases: Collection<RawDocumentBuf>, name: Bson) -> Self {
        Self { leases, name }
    }

    /// Takes the lock for `lifetime`, unless it is held. With `None` the lease never lapses, not even if
    /// its holder dies.
    pub fn try_acquire(&self, lifetime: impl Into<Option<Duration>>) -> Result<Option<Lease>> {
        let (key, until) = (encode_value(self.name.clone())?, lifetime.into().into());
        // A forked child has a copy of its parent's generator, so the process's id goes in too.
        let request = rand::random::<i64>() ^ i64::from(std::process::id());
        let call = Acquire { key, until, request };
        Ok(confirmed(|| self.leases.call(call.clone()))?.map(|token| Lease {
            lock: self.clone(),
            token: FencingToken(token.cast_unsigned()),
            releases_in: Some(std::process::id()),
        }))
    }

    /// As [`try_acquire`](Self::try_acquire), and waits while the lock is held. Those who wait are not
    /// served in any order, and a holder that asks again waits too.
    pub fn acquire(&self, lifetime: impl Into<Option<Duration>>) -> Result<Lease> {
        let (lifetime, mut pauses) = (lifetime.into(), Pauses::default());
        loop {
            match self.try_acquire(lifetime)? {
                Some(lease) => return Ok(lease),
                None => std::thread::sleep(pauses.next()),
            }
        }
    }

    /// The token of the present lease, if the lock is held.
    pub fn holder(&self) -> Result<Option<FencingToken>> {
        let lease = self.leases.get(self.name.clone())?;
        Ok(lease
            .map(|lease| lease.get_i64(TOKEN))
            .transpose()?
            .map(|it| FencingToken(it.cast_unsigned())))
    }

    /// [`Lease::renew`], for a lease that was [detached](Lease::detach).
    pub fn renew(
        &self,
        token: FencingToken,
        lifetime: impl Into<Option<Duration>>,
    ) -> Result<bool> {
        let lifetime = lifetime.into();
        confirmed(|| extend(&self.leases, self.held_with(token), lifetime))
    }

    /// [`Lease::release`], for a lease that was [detached](Lease::detach) or whose holder has died.
    pub fn release(&self, token: FencingToken) -> Result<bool> {
        Ok(confirmed(|| self.leases.delete_one(self.held_with(token)))?.deleted_count > 0)
    }

    fn held_with(&self, token: FencingToken) -> Document {
        doc! { "_id": &self.name, TOKEN: token.0.cast_signed() }
    }
}

/// Repeats a call under which the store's owner has died, or the lock could stay held by nobody. To make any of
/// a lock's calls twice is the same as once.
fn confirmed<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    match call() {
        Err(first @ Error::Unconfirmed { .. }) => call().map_err(|_| first),
        outcome => outcome,
    }
}

impl Lease {
    /// Its fencing token.
    pub fn token(&self) -> FencingToken {
        self.token
    }

    /// Makes it last for `lifetime` from now on. False if it has lapsed: another may then hold the
    /// lock, and the work must stop.
    pub fn renew(&self, lifetime: impl Into<Option<Duration>>) -> Result<bool> {
        self.lock.renew(self.token, lifetime)
    }

    /// Frees the lock. False if the lease had lapsed, which leaves a later holder's alone.
    pub fn release(mut self) -> Result<bool> {
        self.releases_in = None;
        self.lock.release(self.token)
    }

    /// Leaves the lock held, for any process that has the token to renew or release it.
    pub fn detach(mut self) -> FencingToken {
        self.releases_in = None;
        self.token
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.releases_in == Some(std::process::id())
            && let Err(error) = self.lock.release(self.token)
        {
            tracing::warn!(error = error.for_log(), "a lock stays held until its lease lapses");
        }
    }
}

impl fmt::Display for FencingToken {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The waits between looks at something that another process holds. They grow, and vary so that those who wait
/// do not look all at once.
#[derive(Default)]
pub(crate) struct Pauses(Duration);

impl Pauses {
    pub fn next(&mut self) -> Duration {
        self.0 = (2 * self.0).clamp(Duration::from_micros(200), Duration::from_millis(20));
        self.0.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}
