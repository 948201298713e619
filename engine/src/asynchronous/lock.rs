//! A lock and its lease.

use super::handle::{Handle, forward};
use crate::api::Pauses;
use crate::{FencingToken, Result};
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// A lease until it is released, which happens under this lock.
type Held = Mutex<Option<crate::Lease>>;

/// The leases of any store that have been dropped, and whose release may still be on its way.
static DROPPED: Mutex<Vec<Weak<Held>>> = Mutex::new(Vec::new());

/// Returns when every lease that has been dropped is released. A store's close would otherwise overtake that.
pub(super) fn release_dropped() {
    let dropped = DROPPED.lock().clone();
    dropped.iter().filter_map(Weak::upgrade).for_each(|held| *held.lock() = None);
}

/// A [lock](crate::Lock).
#[derive(Clone, Debug)]
pub struct Lock(Handle<crate::Lock>);

/// A [lease](crate::Lease). Dropping it releases the lock, a moment later.
#[derive(Debug)]
#[must_use = "the lock is released when this is dropped"]
pub struct Lease {
    lock: Lock,
    token: FencingToken,
    held: Handle<Releasing>,
}

#[derive(Debug)]
struct Releasing(Arc<Held>);

impl Drop for Releasing {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut dropped = DROPPED.lock();
        if dropped.len() == dropped.capacity() {
            dropped.retain(|held| held.strong_count() > 0);
        }
        dropped.push(Arc::downgrade(&self.held.0));
    }
}

impl From<crate::Lock> for Lock {
    fn from(lock: crate::Lock) -> Self {
        Self(Handle::new(lock))
    }
}

impl Lock {
    /// See [`crate::Lock::try_acquire`].
    pub async fn try_acquire(
        &self,
        lifetime: impl Into<Option<Duration>>,
    ) -> Result<Option<Lease>> {
        let (lock, lifetime) = (self.clone(), lifetime.into());
        // It is wrapped at once, so that it is released aside too if this future has been dropped.
        let wrap = |lease: crate::Lease| Lease {
            lock,
            token: lease.token(),
            held: Handle::new(Releasing(Arc::new(Some(lease).into()))),
        };
        self.0.run(move |lock| Ok(lock.try_acquire(lifetime)?.map(wrap))).await
    }

    /// See [`crate::Lock::acquire`]. It holds no thread while it waits, and may be given up at any time.
    pub async fn acquire(&self, lifetime: impl Into<Option<Duration>>) -> Result<Lease> {
        let (lifetime, mut pauses) = (lifetime.into(), Pauses::default());
        loop {
            match self.try_acquire(lifetime).await? {
                Some(lease) => return Ok(lease),
                None => tokio::time::sleep(pauses.next()).await,
            }
        }
    }

    forward! { "crate::Lock":
        holder() -> Option<FencingToken>;
        renew(token: FencingToken, lifetime: impl Into<Option<Duration>> + Send + 'static) -> bool;
        release(token: FencingToken) -> bool;
    }
}

impl Lease {
    /// See [`crate::Lease::token`].
    pub fn token(&self) -> FencingToken {
        self.token
    }

    /// See [`crate::Lease::renew`].
    pub async fn renew(&self, lifetime: impl Into<Option<Duration>>) -> Result<bool> {
        self.lock.renew(self.token, lifetime.into()).await
    }

    /// See [`crate::Lease::release`].
    pub async fn release(self) -> Result<bool> {
        self.held.run(|held| held.0.lock().take().map_or(Ok(false), crate::Lease::release)).await
    }

    /// See [`crate::Lease::detach`].
    pub fn detach(self) -> FencingToken {
        // `lock` still keeps the store open, so this blocks on nothing.
        self.held.0.lock().take().map_or(self.token, crate::Lease::detach)
    }
}
