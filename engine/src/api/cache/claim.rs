//! Computing a missing value once, among all threads and processes.
//!
//! Whoever is to compute it holds a *claim*: a short lease, which a thread renews for as long as the
//! computation takes. If that process dies, the claim lapses and one of those who wait takes over.

use super::{Cache, Key, Lease, Lock, Pauses};
use crate::Durability;
use crate::error::{Error, Result};
use bson::doc;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::convert::Infallible;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const CLAIM_LIFETIME: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_secs(1);

/// What a caller is to do about a key.
pub(crate) enum NextStep<V> {
    Take(V),
    Compute(Claim),
    Wait,
}

/// Its thread releases it once it is dropped, so dropping it never blocks.
pub(crate) struct Claim {
    held: Sender<Infallible>,
    renewer: JoinHandle<()>,
}

impl Claim {
    fn keep_up(lease: Lease) -> Result<Self> {
        let (held, dropped) = mpsc::channel();
        let renew = move || {
            // A failure may pass before the lease lapses.
            while dropped.recv_timeout(RENEW_EVERY) == Err(RecvTimeoutError::Timeout)
                && lease.renew(CLAIM_LIFETIME).unwrap_or(true)
            {}
        };
        let renewer =
            thread::Builder::new().name("ebbdb-claim".into()).spawn(renew).map_err(|cause| {
                Error::refused(
                    crate::Code::INTERNAL_ERROR,
                    format!("cannot start a thread to renew a claim: {cause}"),
                )
            })?;
        Ok(Self { held, renewer })
    }

    /// Returns when it has been released.
    pub fn release(self) {
        drop(self.held);
        // Its thread has nothing to tell, and a panic there has been reported.
        let _ = self.renewer.join();
    }
}

impl<V: Serialize + DeserializeOwned + Send + 'static> Cache<V> {
    /// The value of `key`. If there is none, `compute` makes it, and it is stored for `lifetime`.
    ///
    /// Of all threads and processes that ask at once, one computes and the others wait for its value. If that
    /// one panics, the next takes over. If its process dies or is stopped, the next does so within 5 s.
    /// A value that is set meanwhile wins over the computed one. `compute` may use the cache, but must not ask for
    /// the same key in this way.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let dir = tempfile::tempdir()?;
    /// let rates = ebbdb::Store::open(&dir)?.cache::<f64>("rates");
    /// let hour = Duration::from_secs(3600);
    /// assert_eq!(rates.get_or_insert_with("EUR", hour, || 1.08)?, 1.08);
    /// assert_eq!(rates.get_or_insert_with("EUR", hour, || unreachable!())?, 1.08);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn get_or_insert_with(
        &self,
        key: impl Into<Key>,
        lifetime: impl Into<Option<Duration>>,
        compute: impl FnOnce() -> V,
    ) -> Result<V> {
        self.try_get_or_insert_with(key, lifetime, || Ok(compute()))
    }

    /// As [`get_or_insert_with`](Self::get_or_insert_with), for a computation that can fail. Its error goes
    /// to this caller alone. Nothing is stored, and the next who waits computes.
    pub fn try_get_or_insert_with<E: From<Error>>(
        &self,
        key: impl Into<Key>,
        lifetime: impl Into<Option<Duration>>,
        compute: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E> {
        let (key, mut pauses) = (key.into(), Pauses::default());
        let claim = loop {
            match self.next_step(&key)? {
                NextStep::Take(value) => return Ok(value),
                NextStep::Compute(claim) => break claim,
                NextStep::Wait => thread::sleep(pauses.next()),
            }
        };
        let outcome = compute().and_then(|value| Ok(self.offer(&key, value, lifetime.into())?));
        claim.release();
        outcome
    }

    /// Stores a computed value, and gives it. One that was written meanwhile is newer, so it stays and is given.
    pub(crate) fn offer(&self, key: &Key, value: V, lifetime: Option<Duration>) -> Result<V> {
        while !self.add(key, &value, lifetime)? {
            if let Some(newer) = self.get(key)? {
                return Ok(newer);
            }
        }
        Ok(value)
    }

    pub(crate) fn next_step(&self, key: &Key) -> Result<NextStep<V>> {
        if let Some(value) = self.get(key)? {
            return Ok(NextStep::Take(value));
        }
        // After a power cut nobody is computing, so a claim need not survive one.
        let leases = self.leases.with_durability(Durability::Buffered);
        let lock = Lock::new(leases, doc! { "computing": &key.0 }.into());
        let Some(lease) = lock.try_acquire(CLAIM_LIFETIME)? else { return Ok(NextStep::Wait) };
        // Another may have stored the value, and released its claim, since the look above.
        self.get(key)?.map_or_else(
            || Claim::keep_up(lease).map(NextStep::Compute),
            |value| Ok(NextStep::Take(value)),
        )
    }
}
