//! The cursors that commands have left open, for `getMore` to find.
//!
//! Their number and their memory are limited for the whole store. At either limit the owner that
//! has the most gives way, so a client that leaks cursors loses only its own.

use super::cursors::Source;
use super::session::TxnId;
use crate::ClientId;
use crate::error::{Code, Error, Result};
use bson::{DateTime, RawDocument, RawDocumentBuf};
use parking_lot::Mutex;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

const MAX_OPEN_CURSORS: usize = 1000;
const MAX_HELD_BYTES: usize = 256 << 20;
const IDLE_TIMEOUT_MS: i64 = 10 * 60 * 1000;
/// What a server's `hello` announces as `logicalSessionTimeoutMinutes`.
const SESSION_TIMEOUT_MS: i64 = 30 * 60 * 1000;
const NEVER: i64 = i64::MAX;

/// Zero is no cursor: it tells a client that the results have ended.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct CursorId(pub i64);

/// The command that left a cursor open.
pub(super) struct Opener {
    pub namespace: String,
    pub client: Option<ClientId>,
    pub session: Option<RawDocumentBuf>,
    /// Only this transaction may read it, since it shows that one's writes.
    pub transaction: Option<TxnId>,
    /// Stands for the parsed filter, projection and pipeline, which the cursor keeps.
    pub command_bytes: usize,
    pub never_times_out: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Owner<'a> {
    Client(ClientId),
    Session(&'a [u8]),
    Nobody,
    /// Of all cursors that only `noCursorTimeout` keeps. If each counted for its own client, those
    /// of clients that have gone would fill the limits for good.
    Overdue,
}

impl Opener {
    /// The client comes first, because drivers give each open cursor a session of its own.
    fn owner(&self) -> Owner<'_> {
        match (self.client, &self.session) {
            (Some(client), _) => Owner::Client(client),
            (None, Some(session)) => Owner::Session(session.as_bytes()),
            (None, None) => Owner::Nobody,
        }
    }

    fn is_of(&self, sessions: &HashSet<&[u8]>) -> bool {
        self.session.as_ref().is_some_and(|id| sessions.contains(id.as_bytes()))
    }
}

#[derive(Clone, Copy)]
struct Use {
    /// Orders uses within a millisecond, and across a change of the clock.
    turn: u64,
    times_out_ms: i64,
}

struct Entry {
    opener: Opener,
    /// Locked apart from the registry, so that a slow `getMore` delays no other cursor.
    results: Arc<Mutex<Source>>,
    results_bytes: usize,
    last_use: Use,
    /// Until when a refresh of its session keeps it.
    refreshed_to_ms: Option<i64>,
}

impl Entry {
    fn idle_at_ms(&self) -> i64 {
        self.last_use.times_out_ms.max(self.refreshed_to_ms.unwrap_or(i64::MIN))
    }

    fn times_out_ms(&self) -> i64 {
        if self.opener.never_times_out { NEVER } else { self.idle_at_ms() }
    }

    fn owner(&self, now: DateTime) -> Owner<'_> {
        let is_overdue = self.idle_at_ms() <= now.timestamp_millis();
        if is_overdue { Owner::Overdue } else { self.opener.owner() }
    }

    fn bytes(&self) -> usize {
        self.opener.command_bytes + self.results_bytes
    }

    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.results) > 1
    }
}

type Entries = HashMap<CursorId, Entry>;

/// Freeing a large sort takes time, so closed entries are dropped after the lock is released.
pub(crate) struct CursorRegistry {
    open: Mutex<Entries>,
    /// No cursor times out before this. It changes only under the lock.
    first_timeout_ms: AtomicI64,
    turns: AtomicU64,
}

impl Default for CursorRegistry {
    fn default() -> Self {
        Self { open: Mutex::default(), first_timeout_ms: NEVER.into(), turns: 0.into() }
    }
}

impl CursorRegistry {
    pub(super) fn add(&self, opener: Opener, results: Source, now: DateTime) -> Result<CursorId> {
        let (results_bytes, results) = (results.held_bytes(), Arc::new(Mutex::new(results)));
        let mut open = self.open.lock();
        // Random, so that an id from before a restart does not find someone else's cursor.
        let id = loop {
            let id = CursorId((RandomState::new().hash_one(()) >> 1).cast_signed());
            if id != CursorId::default() && !open.contains_key(&id) {
                break id;
            }
        };
        let last_use = self.use_at(now);
        open.insert(id, Entry { opener, results, results_bytes, last_use, refreshed_to_ms: None });
        let evicted = make_room(&mut open, now);
        drop(open);
        if evicted.contains_key(&id) {
            let message = format!(
                "open cursors may hold {} MiB in all, and this one would hold the most: add a \
                 limit, sort by an index, or close other cursors",
                MAX_HELD_BYTES >> 20
            );
            return Err(Error::refused(Code::OPERATION_FAILED, message));
        }
        Ok(id)
    }

    pub(super) fn get(
        &self,
        id: CursorId,
        namespace: &str,
        transaction: Option<TxnId>,
        now: DateTime,
    ) -> Result<Arc<Mutex<Source>>> {
        let mut open = self.open.lock();
        let entry = open.get_mut(&id).ok_or_else(|| not_found(id))?;
        if entry.opener.namespace != namespace {
            let message = format!("cursor id {} does not belong to {namespace:?}", id.0);
            return Err(Error::refused(Code::UNAUTHORIZED, message));
        }
        if entry.opener.transaction != transaction {
            let message = "a cursor is read in the transaction that opened it, or outside all";
            return Err(Error::refused(Code(50741), message));
        }
        entry.last_use = self.use_at(now);
        Ok(Arc::clone(&entry.results))
    }

    /// Starts the cursor's idle time again, and records what `results` hold now.
    pub(super) fn touch(&self, id: CursorId, results: &Source, now: DateTime) {
        let results_bytes = results.held_bytes();
        let mut open = self.open.lock();
        let Some(entry) = open.get_mut(&id) else { return };
        (entry.results_bytes, entry.last_use) = (results_bytes, self.use_at(now));
        let _evicted = make_room(&mut open, now);
        drop(open);
    }

    pub(super) fn is_of_database(&self, id: CursorId, database: &str) -> bool {
        let open = self.open.lock();
        open.get(&id).is_some_and(|it| it.opener.namespace.split('.').next() == Some(database))
    }

    /// Whether there was such a cursor.
    pub(super) fn remove(&self, id: CursorId) -> bool {
        let removed = self.open.lock().remove(&id);
        removed.is_some()
    }

    /// Closes the cursors that were opened with one of these `lsid`s.
    pub(super) fn end_sessions(&self, sessions: &[&RawDocument]) {
        let ended: HashSet<_> = sessions.iter().map(|id| id.as_bytes()).collect();
        let _closed: Entries =
            self.open.lock().extract_if(|_, entry| entry.opener.is_of(&ended)).collect();
    }

    pub(super) fn end_transaction(&self, id: TxnId) {
        let _closed: Entries =
            self.open.lock().extract_if(|_, entry| entry.opener.transaction == Some(id)).collect();
    }

    /// Keeps the cursors that were opened with one of these `lsid`s for as long as a session lasts.
    pub(super) fn refresh_sessions(&self, sessions: &[&RawDocument], now: DateTime) {
        let refreshed: HashSet<_> = sessions.iter().map(|id| id.as_bytes()).collect();
        let until_ms = now.timestamp_millis().saturating_add(SESSION_TIMEOUT_MS);
        for entry in self.open.lock().values_mut().filter(|entry| entry.opener.is_of(&refreshed)) {
            entry.refreshed_to_ms = Some(until_ms);
            self.first_timeout_ms.fetch_min(entry.times_out_ms(), Relaxed);
        }
    }

    /// Closes the cursors that have timed out. Unless one is due it takes no lock.
    pub(crate) fn close_idle(&self, now: impl FnOnce() -> DateTime) {
        let due_ms = self.first_timeout_ms.load(Relaxed);
        let now_ms = (due_ms != NEVER).then(|| now().timestamp_millis());
        let Some(now_ms) = now_ms.filter(|now_ms| *now_ms >= due_ms) else { return };
        let mut open = self.open.lock();
        let _closed: Entries = open
            .extract_if(|_, entry| entry.times_out_ms() <= now_ms && !entry.is_in_use())
            .collect();
        let first = open.values().map(Entry::times_out_ms).min();
        self.first_timeout_ms.store(first.unwrap_or(NEVER), Relaxed);
        drop(open);
    }

    pub(super) fn len(&self) -> usize {
        self.open.lock().len()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.open.lock().values().map(Entry::bytes).sum()
    }

    fn use_at(&self, now: DateTime) -> Use {
        let times_out_ms = now.timestamp_millis().saturating_add(IDLE_TIMEOUT_MS);
        self.first_timeout_ms.fetch_min(times_out_ms, Relaxed);
        Use { turn: self.turns.fetch_add(1, Relaxed), times_out_ms }
    }
}

/// Takes out cursors until both limits hold, and returns them.
fn make_room(open: &mut Entries, now: DateTime) -> Entries {
    let mut evicted = Entries::new();
    while let Some(id) = next_to_evict(open, now, MAX_HELD_BYTES, Entry::bytes)
        .or_else(|| next_to_evict(open, now, MAX_OPEN_CURSORS, |_| 1))
    {
        evicted.extend(open.remove_entry(&id));
    }
    evicted
}

/// If the entries weigh more than `limit`: the longest idle one of the heaviest owner, and one
/// with `noCursorTimeout` last.
fn next_to_evict(
    open: &Entries,
    now: DateTime,
    limit: usize,
    weight: fn(&Entry) -> usize,
) -> Option<CursorId> {
    if open.values().map(weight).sum::<usize>() <= limit {
        return None;
    }
    let mut shares = HashMap::<Owner, usize>::new();
    for entry in open.values() {
        *shares.entry(entry.owner(now)).or_default() += weight(entry);
    }
    let rank = |entry: &Entry| {
        (shares[&entry.owner(now)], !entry.opener.never_times_out, Reverse(entry.last_use.turn))
    };
    open.iter().max_by_key(|(_, entry)| rank(entry)).map(|(id, _)| *id)
}

fn not_found(id: CursorId) -> Error {
    let message = format!(
        "cursor id {} not found: it ended, was closed, was idle for {} minutes, was opened with an \
         earlier owner of the store, or made way at the limit of {MAX_OPEN_CURSORS} open cursors or \
         {} MiB. Run the query again, and close the cursors that you do not read to their end",
        id.0,
        IDLE_TIMEOUT_MS / 60_000,
        MAX_HELD_BYTES >> 20
    );
    Error::refused(Code::CURSOR_NOT_FOUND, message)
}

#[cfg(test)]
mod tests {
    use crate::sharing::Plan;
    use crate::{ManualClock, Options, Store};
    use bson::{DateTime, doc};
    use std::time::Duration;

    fn with_a_timed_out_cursor(test: impl FnOnce(&Store)) {
        let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new(DateTime::now()));
        let options = Options::default().clock(clock.clone());
        let plan = Plan { has_threads: false, ..Plan::new(dir.path(), options).unwrap() };
        let store = Store::of(plan).unwrap();
        let db = store.database("app");
        db.run_command(doc! { "insert": "items", "documents": [{}, {}] }).unwrap();
        db.run_command(doc! { "find": "items", "batchSize": 1 }).unwrap();
        clock.advance(Duration::from_secs(600));
        assert_eq!(store.owned().cursors().len(), 1);
        test(&store);
        assert_eq!(store.owned().cursors().len(), 0);
    }

    #[test]
    fn any_command_closes_idle_cursors() {
        with_a_timed_out_cursor(|store| {
            store.database("app").run_command(doc! { "insert": "b", "documents": [{}] }).unwrap();
        });
    }

    #[test]
    fn the_sweeper_closes_idle_cursors_when_no_command_comes() {
        with_a_timed_out_cursor(|store| {
            store.owned().start_threads().unwrap();
            let still_open = |_: &u32| store.owned().cursors().len() > 0;
            (0..6000).take_while(still_open).for_each(|_| {
                std::thread::sleep(Duration::from_millis(10));
            });
        });
    }
}
