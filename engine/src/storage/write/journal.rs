//! The recent changes of documents, for open transactions to check their reads against.
//!
//! It is kept in memory, and only while a transaction is open. A writer copies the versions that it
//! changes, and never runs another's filter or waits for one.

use crate::storage::ids::{CollectionId, Seq, SharedSeq};
use crate::storage::time::UnixMillis;
use crate::storage::view::Timeline;
use bson::{RawDocument, RawDocumentBuf};
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// Beyond this size the oldest commits are forgotten. A transaction that still needed them fails.
const MAX_JOURNAL_BYTES: usize = 64 << 20;
/// What a commit takes besides its versions.
const COMMIT_BYTES: usize = 128;
/// What a version takes besides its document.
const VERSION_BYTES: usize = 48;

#[derive(Default)]
pub struct Journal {
    is_kept: AtomicBool,
    /// The last commit that was planned while it was not kept.
    unrecorded: SharedSeq,
    state: Mutex<State>,
    /// The memory of all open transactions' writes.
    pub private_bytes: AtomicUsize,
}

#[derive(Default)]
struct State {
    /// How many open transactions began at each commit.
    listeners: BTreeMap<Seq, usize>,
    /// Whether every commit that began before it was kept has ended.
    is_complete: bool,
    commits: VecDeque<Arc<(Seq, Changes)>>,
    bytes: usize,
    /// For each collection, the last commit of which a change has been forgotten.
    forgotten: foldhash::HashMap<CollectionId, Seq>,
}

/// The versions that one commit has added or killed.
#[derive(Default)]
pub struct Changes {
    /// `None` in place of the versions that did not fit, once for each run in one collection.
    versions: Vec<(CollectionId, Option<RawDocumentBuf>)>,
    bytes: usize,
    /// The latest deadline that it has swept. The clock may be earlier again by now.
    pub swept_through: Option<UnixMillis>,
}

/// Has the journal kept for as long as it lasts.
pub struct Listener {
    pub journal: Arc<Journal>,
    /// The journal has all commits after this one.
    pub since: Seq,
}

impl Changes {
    pub fn add(&mut self, collection: CollectionId, version: &RawDocument) {
        if self.bytes < MAX_JOURNAL_BYTES {
            self.bytes += version.as_bytes().len() + VERSION_BYTES;
            self.versions.push((collection, Some(version.to_owned())));
        } else if !matches!(self.versions.last(), Some((last, None)) if *last == collection) {
            self.versions.push((collection, None));
        }
    }

    pub fn len(&self) -> usize {
        self.versions.len()
    }

    pub fn truncate(&mut self, len: usize) {
        let undone = self.versions.drain(len..).filter_map(|(_, version)| version);
        self.bytes -= undone.map(|it| it.as_bytes().len() + VERSION_BYTES).sum::<usize>();
    }

    /// A version is `None` if it is not known.
    pub fn iter(&self) -> impl Iterator<Item = (CollectionId, Option<&RawDocument>)> {
        self.versions.iter().map(|(collection, version)| (*collection, version.as_deref()))
    }
}

impl Journal {
    /// Where a commit that is about to be planned collects its changes, if anybody wants them.
    #[inline]
    pub fn begin(&self) -> Option<Changes> {
        self.is_kept.load(SeqCst).then(Changes::default)
    }

    /// Takes what [`Journal::begin`] gave the commit `seq`, before that is published.
    #[inline]
    pub fn record(&self, seq: Seq, changes: Option<Changes>) {
        let Some(changes) = changes else { return self.unrecorded.set(seq) };
        let mut state = self.state.lock();
        let has_changed = changes.len() > 0 || changes.swept_through.is_some();
        if has_changed && !state.listeners.is_empty() {
            state.bytes += changes.bytes + COMMIT_BYTES;
            state.commits.push_back(Arc::new((seq, changes)));
        }
        while state.bytes > MAX_JOURNAL_BYTES
            && let Some(oldest) = state.pop_oldest()
        {
            state.forgotten.extend(oldest.1.iter().map(|(collection, _)| (collection, oldest.0)));
        }
    }

    /// It may wait for the commits that are under way, as a reader may.
    pub fn listen(self: &Arc<Self>, timeline: &Timeline) -> Listener {
        let mut state = self.state.lock();
        let since = timeline.moment_unsettled().seq;
        *state.listeners.entry(since).or_default() += 1;
        self.is_kept.store(true, SeqCst);
        if !state.is_complete {
            drop(state);
            timeline.await_pending();
            self.state.lock().is_complete = true;
        }
        Listener { journal: Arc::clone(self), since }
    }
}

impl State {
    fn pop_oldest(&mut self) -> Option<Arc<(Seq, Changes)>> {
        self.commits.pop_front().inspect(|oldest| self.bytes -= oldest.1.bytes + COMMIT_BYTES)
    }
}

impl Listener {
    /// The commits after `after`, up to and including `through`. `None` if a change that one of them
    /// made to one of `collections` is not known.
    pub fn between(
        &self,
        after: Seq,
        through: Seq,
        mut collections: impl Iterator<Item = CollectionId>,
    ) -> Option<Vec<Arc<(Seq, Changes)>>> {
        let (state, unrecorded) = (self.journal.state.lock(), self.journal.unrecorded.get());
        let is_unknown = |collection| {
            unrecorded > after || state.forgotten.get(&collection).is_some_and(|last| *last > after)
        };
        if collections.any(is_unknown) {
            return None;
        }
        let place = |seq| state.commits.partition_point(|commit| commit.0 <= seq);
        Some(state.commits.range(place(after)..place(through.max(after))).cloned().collect())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut state = self.journal.state.lock();
        if let Some(count) = state.listeners.get_mut(&self.since) {
            *count -= 1;
            if *count == 0 {
                state.listeners.remove(&self.since);
            }
        }
        // Freeing them takes time, so that is done after the lock is given up.
        let mut unwanted = Vec::new();
        let first = state.listeners.keys().next().copied();
        while state.commits.front().is_some_and(|oldest| first.is_none_or(|it| oldest.0 <= it)) {
            unwanted.extend(state.pop_oldest());
        }
        if first.is_none() {
            self.journal.is_kept.store(false, SeqCst);
            *state = State::default();
        }
        drop(state);
    }
}
