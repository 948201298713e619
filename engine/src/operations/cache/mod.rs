//! The writes of a cache and of its locks that take one commit, and go by the owner's clock.
//!
//! An entry is the document `{_id: KEY, value, expiresAt}`, and a lease is `{_id: KEY, token, request, expiresAt}`.
//! Their collections are ordinary ones, so everything else is done with the ordinary operations.

mod entries;
mod leases;

pub(crate) use entries::{Step, increment, put};
pub(crate) use leases::{TOKEN, acquire};

use super::collections::{self, CollectionOptions};
use super::indexes::{self, IndexSpec, UnknownOptions};
use super::no_deadline::path_of;
use super::search::context_at;
use super::write::DateGuard;
use super::{EvictionOptions, Target};
use crate::error::{Code, Error, Result};
use crate::storage::{Batch, CollectionDef, Found, Reader, UnixMillis, ValidDocument};
use bson::{DateTime, rawdoc};
use ebbdb_index::{DocumentBuilder, OwnedValue};
use std::time::Duration;

pub(crate) const VALUE: &str = "value";
pub(crate) const DEADLINE: &str = "expiresAt";

/// A collection is set up again only if somebody has dropped it in between.
const MAX_SETUPS: usize = 10;

/// When an entry or a lease ends.
#[derive(Clone, Copy)]
pub(crate) enum Until {
    Removed,
    After(Duration),
    At(DateTime),
}

impl From<Option<Duration>> for Until {
    fn from(lifetime: Option<Duration>) -> Self {
        lifetime.map_or(Self::Removed, Self::After)
    }
}

/// A lifetime in whole milliseconds. It is rounded up, since nothing may be gone early.
pub(crate) fn whole_millis(lifetime: Duration) -> Duration {
    /// 500 years, which is less than a guest's call can carry.
    const MAX_MILLIS: u128 = 500 * 365 * 86_400_000;
    Duration::from_millis(lifetime.as_nanos().div_ceil(1_000_000).min(MAX_MILLIS) as u64)
}

impl Until {
    /// Ends `document` with its deadline.
    fn finish(self, mut document: DocumentBuilder, now: UnixMillis) -> Result<ValidDocument> {
        let deadline = match self {
            Self::Removed => None,
            Self::After(lifetime) => Some(now.plus(whole_millis(lifetime)).into()),
            Self::At(date) => Some(date),
        };
        if let Some(deadline) = deadline {
            document.append(DEADLINE, OwnedValue::from(deadline).as_value());
        }
        ValidDocument::new(document.finish())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Entries,
    /// An evicted lease would give its lock a second holder.
    Leases,
}

impl Holds {
    fn is_set_up(self, def: &CollectionDef) -> bool {
        let mut lifetimes = def.expiring().filter(|(index, _)| index.partial().is_none());
        lifetimes.any(|(index, ttl)| ttl.0 == 0 && path_of(index) == DEADLINE)
            && (self == Self::Entries || (!def.is_evictable && def.max_bytes.is_none()))
    }

    fn set_up(self, target: Target) -> Result<()> {
        if self == Self::Leases {
            let eviction = EvictionOptions { never_evict: Some(true), ..Default::default() };
            collections::set_options(target, CollectionOptions { eviction, ..Default::default() })?;
        }
        let spec =
            rawdoc! { "key": { "expiresAt": 1 }, "name": "expiresAt_1", "expireAfterSeconds": 0 };
        indexes::create(target, &[IndexSpec::parse(&spec, UnknownOptions::Refuse)?]).map(drop)
    }

    /// Runs `change` in a commit in which the collection has its TTL index.
    fn write<T>(
        self,
        target: Target,
        change: impl FnOnce(&mut Batch, Reader) -> Result<T>,
    ) -> Result<T> {
        let mut change = Some(change);
        for _ in 0..MAX_SETUPS {
            let outcome = target.access.write(|batch| {
                let snapshot = batch.snapshot();
                let reader = snapshot.table(target.namespace).filter(|it| self.is_set_up(it.def()));
                reader.and_then(|reader| Some(change.take()?(batch, reader))).transpose()
            })?;
            match outcome {
                Some(outcome) => return Ok(outcome),
                None => self.set_up(target)?,
            }
        }
        let message = format!(
            "{:?} keeps losing its TTL index on `{DEADLINE}`, which a cache needs: stop whatever drops it",
            target.namespace.to_string()
        );
        Err(Error::refused(Code::OPERATION_FAILED, message))
    }
}

/// Stores `new` in the place of `old`, which is the live document with its `_id`.
fn store(batch: &mut Batch, reader: Reader, old: Option<Found>, new: ValidDocument) -> Result<()> {
    let before = old.as_ref().map(|old| &*old.document);
    DateGuard::default().check(reader.def(), new.document(), before, &context_at(batch.now()))?;
    match old {
        Some(old) => batch.replace(reader, &old, new),
        None => batch.insert(reader.def().id, new),
    }
}
