//! A cache.

use super::handle::{Handle, forward};
use super::{Collection, Lock};
use crate::api::{NextStep, Pauses};
use crate::{Durability, Error, Key, Result, Ttl};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt;
use std::time::Duration;

/// A [cache](crate::Cache).
pub struct Cache<V: 'static>(pub(super) Handle<crate::Cache<V>>);

impl<V> From<crate::Cache<V>> for Cache<V> {
    fn from(cache: crate::Cache<V>) -> Self {
        Self(Handle::new(cache))
    }
}

impl<V: Serialize + Send> Cache<V> {
    /// See [`crate::Cache::set`].
    pub async fn set(
        &self,
        key: impl Into<Key>,
        value: V,
        lifetime: impl Into<Option<Duration>>,
    ) -> Result<()> {
        let (key, lifetime) = (key.into(), lifetime.into());
        self.0.run(move |cache| cache.set(key, value, lifetime)).await
    }

    /// See [`crate::Cache::add`].
    pub async fn add(
        &self,
        key: impl Into<Key>,
        value: V,
        lifetime: impl Into<Option<Duration>>,
    ) -> Result<bool> {
        let (key, lifetime) = (key.into(), lifetime.into());
        self.0.run(move |cache| cache.add(key, value, lifetime)).await
    }
}

impl<V: DeserializeOwned + Send> Cache<V> {
    /// See [`crate::Cache::get`].
    pub async fn get(&self, key: impl Into<Key>) -> Result<Option<V>> {
        let key = key.into();
        self.0.run(|cache| cache.get(key)).await
    }
}

impl<V: Serialize + DeserializeOwned + Send> Cache<V> {
    /// See [`crate::Cache::get_or_insert_with`]. `compute` is polled only if this caller is the one to make
    /// the value. If the caller is dropped meanwhile, the next who waits takes over.
    pub async fn get_or_insert_with(
        &self,
        key: impl Into<Key>,
        lifetime: impl Into<Option<Duration>>,
        compute: impl Future<Output = V>,
    ) -> Result<V> {
        self.try_get_or_insert_with(key, lifetime, async { Ok(compute.await) }).await
    }

    /// See [`crate::Cache::try_get_or_insert_with`].
    pub async fn try_get_or_insert_with<E: From<Error>>(
        &self,
        key: impl Into<Key>,
        lifetime: impl Into<Option<Duration>>,
        compute: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        let (key, lifetime, mut pauses) = (key.into(), lifetime.into(), Pauses::default());
        let claim = loop {
            let key = key.clone();
            match self.0.run(move |cache| cache.next_step(&key)).await? {
                NextStep::Take(value) => return Ok(value),
                NextStep::Compute(claim) => break claim,
                NextStep::Wait => tokio::time::sleep(pauses.next()).await,
            }
        };
        let value = compute.await?;
        let store = move |cache: &crate::Cache<V>| {
            let stored = cache.offer(&key, value, lifetime);
            claim.release();
            stored
        };
        Ok(self.0.run(store).await?)
    }
}

impl<V> Cache<V> {
    /// See [`crate::Cache::incr`].
    pub async fn incr(
        &self,
        key: impl Into<Key>,
        by: i64,
        lifetime: impl Into<Option<Duration>>,
    ) -> Result<i64> {
        let (key, lifetime) = (key.into(), lifetime.into());
        self.0.run(move |cache| cache.incr(key, by, lifetime)).await
    }

    /// See [`crate::Cache::touch`].
    pub async fn touch(
        &self,
        key: impl Into<Key>,
        lifetime: impl Into<Option<Duration>>,
    ) -> Result<bool> {
        let (key, lifetime) = (key.into(), lifetime.into());
        self.0.run(move |cache| cache.touch(key, lifetime)).await
    }

    /// See [`crate::Cache::ttl`].
    pub async fn ttl(&self, key: impl Into<Key>) -> Result<Option<Ttl>> {
        let key = key.into();
        self.0.run(|cache| cache.ttl(key)).await
    }

    /// See [`crate::Cache::remove`].
    pub async fn remove(&self, key: impl Into<Key>) -> Result<bool> {
        let key = key.into();
        self.0.run(|cache| cache.remove(key)).await
    }

    forward! { "crate::Cache":
        clear() -> u64;
        set_max_bytes(max_bytes: impl Into<Option<u64>> + Send + 'static) -> ();
    }

    /// See [`crate::Cache::with_durability`].
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        self.0.with_durability(durability).into()
    }

    /// See [`crate::Cache::collection`].
    pub fn collection<T>(&self) -> Collection<T> {
        self.0.collection().into()
    }

    /// See [`crate::Cache::lock`].
    pub fn lock(&self, name: impl Into<Key>) -> Lock {
        self.0.lock(name).into()
    }
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V> fmt::Debug for Cache<V> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        crate::Cache::fmt(&self.0, f)
    }
}
