//! Sessions for tower-sessions, and so for axum.

use super::{Cache, Store};
use crate::Error;
use crate::operations::cache::Until;
use async_trait::async_trait;
use bson::DateTime;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use tower_sessions_core::session::{Id, Record};
use tower_sessions_core::session_store::{self, Result};

/// Keeps the sessions of tower-sessions in a [`Cache`], with the feature `tower-sessions`.
///
/// A session is gone at the millisecond of its expiry, and is erased soon after, so no task has to delete
/// old ones. `engine/examples/axum_sessions.rs` has a whole application.
#[derive(Clone, Debug)]
pub struct SessionStore(Cache<Stored>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    /// As JSON text, since BSON lacks some of JSON's numbers and names.
    data: String,
    /// The expiry exactly, as seconds since 1970 and nanoseconds.
    expiry: (i64, u32),
}

impl SessionStore {
    /// The sessions in the cache of this `name`.
    pub fn new(store: &Store, name: &str) -> Self {
        Self(store.cache(name))
    }

    async fn put(&self, record: &Record, replaces: bool) -> Result<bool> {
        let data = serde_json::to_string(&record.data);
        let data = data.map_err(|cause| session_store::Error::Encode(cause.to_string()))?;
        let (seconds, nanos) =
            (record.expiry_date.unix_timestamp(), record.expiry_date.nanosecond());
        let deadline = DateTime::from_millis(seconds * 1000 + i64::from(nanos.div_ceil(1_000_000)));
        let (key, stored) =
            (record.id.to_string().into(), Stored { data, expiry: (seconds, nanos) });
        let put =
            self.0.0.run(move |cache| cache.put(&key, &stored, Until::At(deadline), replaces));
        put.await.map_err(failure)
    }
}

/// The message goes to the application's log, so it must not quote a session.
fn failure(error: Error) -> session_store::Error {
    session_store::Error::Backend(error.for_log())
}

#[async_trait]
impl tower_sessions_core::SessionStore for SessionStore {
    async fn create(&self, record: &mut Record) -> Result<()> {
        while !self.put(record, false).await? {
            record.id = Id::default();
        }
        Ok(())
    }

    async fn save(&self, record: &Record) -> Result<()> {
        self.put(record, true).await.map(drop)
    }

    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let Some(Stored { data, expiry: (seconds, nanos) }) =
            self.0.get(id.to_string()).await.map_err(failure)?
        else {
            return Ok(None);
        };
        let unreadable =
            |cause: &dyn std::error::Error| session_store::Error::Decode(cause.to_string());
        let expiry_date = OffsetDateTime::from_unix_timestamp(seconds)
            .and_then(|it| it.replace_nanosecond(nanos));
        Ok(Some(Record {
            id: *id,
            data: serde_json::from_str(&data).map_err(|cause| unreadable(&cause))?,
            expiry_date: expiry_date.map_err(|cause| unreadable(&cause))?,
        }))
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        self.0.remove(id.to_string()).await.map(drop).map_err(failure)
    }
}
