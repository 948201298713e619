//! The cursors that commands have left open, for `getMore` to find.

use crate::error::{Code, Error, Result};
use crate::operations::cursor::Results;
use bson::DateTime;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

const MAX_OPEN_CURSORS: usize = 1000;
const IDLE_TIMEOUT_MS: i64 = 10 * 60 * 1000;
/// At the limit, the cursor that has idled longest makes way if it has idled this long. Otherwise
/// one client that leaks cursors would deny them to all others.
const CROWDED_TIMEOUT_MS: i64 = 10 * 1000;

/// Zero is no cursor: it tells a client that the results have ended.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct CursorId(pub i64);

struct Entry {
    namespace: String,
    /// Locked apart from the registry, so that a slow `getMore` delays no other cursor.
    results: Arc<Mutex<Results>>,
    last_used: DateTime,
}

impl Entry {
    fn is_idle(&self, now: DateTime, for_ms: i64) -> bool {
        let idle_ms = now.timestamp_millis().saturating_sub(self.last_used.timestamp_millis());
        idle_ms >= for_ms && Arc::strong_count(&self.results) == 1
    }
}

#[derive(Default)]
pub(crate) struct CursorRegistry {
    open: Mutex<HashMap<CursorId, Entry>>,
}

impl CursorRegistry {
    pub(super) fn add(&self, namespace: &str, results: Results, now: DateTime) -> Result<CursorId> {
        let mut open = self.open.lock();
        open.retain(|_, entry| !entry.is_idle(now, IDLE_TIMEOUT_MS));
        if open.len() >= MAX_OPEN_CURSORS {
            let idle = open.iter().filter(|(_, entry)| entry.is_idle(now, CROWDED_TIMEOUT_MS));
            if let Some((&longest, _)) = idle.min_by_key(|(_, entry)| entry.last_used) {
                open.remove(&longest);
            }
        }
        if open.len() >= MAX_OPEN_CURSORS {
            return Err(Error::refused(
                Code::OPERATION_FAILED,
                format!(
                    "{MAX_OPEN_CURSORS} cursors are open, which is the limit: read cursors to \
                     their end or close them"
                ),
            ));
        }
        // Random, so that an id from before a restart does not find someone else's cursor.
        let id = loop {
            let id = CursorId((RandomState::new().hash_one(()) >> 1).cast_signed());
            if id != CursorId::default() && !open.contains_key(&id) {
                break id;
            }
        };
        let results = Arc::new(Mutex::new(results));
        open.insert(id, Entry { namespace: namespace.to_owned(), results, last_used: now });
        Ok(id)
    }

    pub(super) fn get(
        &self,
        id: CursorId,
        namespace: &str,
        now: DateTime,
    ) -> Result<Arc<Mutex<Results>>> {
        let mut open = self.open.lock();
        open.retain(|_, entry| !entry.is_idle(now, IDLE_TIMEOUT_MS));
        let entry = open.get(&id).ok_or_else(|| {
            let message = format!(
                "cursor id {} not found: it ended, was closed, or was idle for {} minutes",
                id.0,
                IDLE_TIMEOUT_MS / 60_000
            );
            Error::refused(Code::CURSOR_NOT_FOUND, message)
        })?;
        if entry.namespace != namespace {
            let message = format!("cursor id {} does not belong to {namespace:?}", id.0);
            return Err(Error::refused(Code::UNAUTHORIZED, message));
        }
        Ok(Arc::clone(&entry.results))
    }

    pub(super) fn len(&self) -> usize {
        self.open.lock().len()
    }

    /// Starts the cursor's idle time again.
    pub(super) fn touch(&self, id: CursorId, now: DateTime) {
        self.open.lock().entry(id).and_modify(|entry| entry.last_used = now);
    }

    /// Whether there was such a cursor.
    pub(super) fn remove(&self, id: CursorId) -> bool {
        self.open.lock().remove(&id).is_some()
    }
}
