//! A transaction that holds no lock and no snapshot, and is checked instead.
//!
//! Each step reads the latest published state, under the transaction's own writes (`private`). Before
//! the step, what it has read so far is checked against the commits since (`journal`), and against
//! the clock. If nothing that it read has changed or expired, all its reads could as well have been
//! made now. So it always sees one consistent state.
//!
//! The commit makes the same check under the writer lock, and then plays the writes. So the whole
//! transaction takes effect at that moment, which makes transactions serializable.

use super::batch::Batch;
use super::commit::Committer;
use super::documents::reader;
use super::journal::{Changes, Listener};
use super::private::{Action, Workspace};
use crate::storage::ids::{CollectionId, Seq};
use crate::storage::read::ReadSet;
use crate::storage::time::UnixMillis;
use crate::storage::view::{Moment, View};
use crate::{Code, Error, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// The memory that the reads and writes of all open transactions may take together.
const MAX_PRIVATE_BYTES: usize = 1 << 30;

/// How often one check may try a search on a version, besides `TRIES_PER_VERSION` for each. A try takes
/// some tens of nanoseconds.
const MAX_TRIES: u64 = 30_000_000;
const MAX_TRIES_UNDER_LOCK: u64 = 300_000;
const TRIES_PER_VERSION: u64 = 16;

pub struct OpenTransaction {
    committer: Arc<Committer>,
    listener: Listener,
    reads: Arc<Mutex<ReadSet>>,
    /// Its writes, or why it cannot go on.
    workspace: Result<Box<Workspace>>,
    /// Its share of `Journal::private_bytes`.
    charged: usize,
}

fn conflict(cause: impl std::fmt::Display) -> Error {
    let message = format!("{cause}, so the transaction has stored nothing: run it again");
    Error::refused(Code::WRITE_CONFLICT, message)
}

fn ended() -> Error {
    Error::refused(Code::NO_SUCH_TRANSACTION, "the transaction has ended: begin another")
}

impl OpenTransaction {
    pub(in crate::storage) fn begin(committer: &Arc<Committer>) -> Self {
        let listener = committer.journal.listen(&committer.timeline);
        let reads = Arc::new(Mutex::new(ReadSet::new(listener.since)));
        let workspace = Ok(Box::new(Workspace::new(Arc::clone(&reads))));
        Self { committer: Arc::clone(committer), listener, reads, workspace, charged: 0 }
    }

    /// Runs `work` on a private batch. All that it does takes effect in the transaction, or none.
    pub fn step<T>(&mut self, work: impl FnOnce(&mut Batch) -> Result<T>) -> Result<T> {
        let Moment { view, seq, now, settled } = self.catch_up()?;
        // If `work` panics, this is what remains.
        let mut workspace = std::mem::replace(&mut self.workspace, Err(ended()))?;
        workspace.base = (seq, settled);
        let view = Arc::new(workspace.lay_over(&view)?);
        let Committer { config, timeline, .. } = &*self.committer;
        let (witness, compile) = (Arc::clone(timeline.witness()), config.compile);
        let (state, private) = (Box::default(), Some(workspace));
        let mut batch = Batch {
            view,
            now,
            durability: config.durability,
            witness,
            tracker: None,
            compile,
            state,
            private,
        };
        let outcome = batch.attempt(work);
        self.workspace = batch.private.ok_or_else(ended);
        self.charge();
        // A failure of `work` may come from a state that never was.
        self.confirm().and(outcome)
    }

    /// Fails unless what the transaction has just read may be shown to its caller.
    pub fn confirm(&mut self) -> Result<()> {
        if std::mem::take(&mut self.reads.lock().is_unsure) {
            // It took a document for expired. If a pending commit extends that, this finds a conflict.
            self.committer.timeline.settle();
            self.catch_up()?;
        }
        self.workspace.as_ref().map(drop).map_err(Error::clone)
    }

    /// Whether its commit has anything to store. If not, it was complete at its last step.
    pub fn has_writes(&self) -> bool {
        self.workspace.as_ref().is_ok_and(|workspace| workspace.len() > 0)
    }

    /// Whether it has refused a write that a commit under the writer lock could make.
    pub fn has_refused(&self) -> bool {
        self.workspace.as_ref().is_ok_and(|workspace| workspace.has_refused)
    }

    /// The earliest deadline of the documents that it has found.
    pub fn earliest_deadline(&self) -> UnixMillis {
        self.reads.lock().earliest
    }

    /// Checks its reads against the present state, and gives that. It is called before
    /// [`Self::commit_into`], so that little is left to check under the writer lock.
    pub fn catch_up(&mut self) -> Result<Moment> {
        self.committer.health.check_open()?;
        self.workspace.as_ref().map_err(Error::clone)?;
        let moment = self.committer.timeline.moment();
        let now = self.committer.timeline.time_to_show(moment.now);
        let checked = self.check(&moment.view, moment.seq, now, None, MAX_TRIES);
        checked.inspect_err(|conflict| self.fail(conflict.clone()))?;
        Ok(Moment { now, settled: moment.settled.min(now), ..moment })
    }

    /// Plays its writes on `batch`, unless what it read has changed. Either way it has ended.
    pub fn commit_into(&mut self, batch: &mut Batch) -> Result<()> {
        let workspace = std::mem::replace(&mut self.workspace, Err(ended()))?;
        let (seq, unlogged) = (batch.state.committed, batch.state.changes.as_ref());
        self.check(&batch.view, seq, batch.now(), unlogged, MAX_TRIES_UNDER_LOCK)?;
        workspace.returned.inspect(|deadline| batch.note_returned(*deadline));
        let mut created = HashMap::new();
        for (collection, action) in workspace.into_writes() {
            play(batch, collection, action, &mut created).map_err(|failure| match failure {
                Error::DuplicateKey(taken) => conflict(format_args!(
                    "another writer has taken a key of the index {} in {}",
                    taken.index, taken.namespace
                )),
                other => other,
            })?;
        }
        Ok(())
    }

    /// `unlogged` is what has been planned so far in the commit after `seq`.
    fn check(
        &self,
        view: &View,
        seq: Seq,
        now: UnixMillis,
        unlogged: Option<&Changes>,
        mut max_tries: u64,
    ) -> Result<()> {
        let mut reads = self.reads.lock();
        // A document that it wrote and then saw expire would come back.
        if now < reads.checked_at {
            return Err(conflict("the clock has stepped back"));
        }
        if let Some(namespace) = reads.redefined(view) {
            return Err(conflict(format_args!("{namespace} has been created, changed or dropped")));
        }
        let too_much = || conflict("too much has been written since its last step to check it");
        let commits = self.listener.between(reads.checked, seq, reads.collections());
        let commits = commits.ok_or_else(too_much)?;
        let changes = commits.iter().map(|commit| &commit.1).chain(unlogged);
        let swept = changes.clone().filter_map(|changes| changes.swept_through);
        if reads.earliest <= swept.fold(now, UnixMillis::max) {
            return Err(conflict("a document that it read has expired"));
        }
        let mut tries = 0;
        for (collection, version) in changes.flat_map(Changes::iter) {
            max_tries += TRIES_PER_VERSION;
            match version {
                _ if tries > max_tries => Err(too_much()),
                None if reads.collections().any(|read| read == collection) => Err(too_much()),
                Some(version) if reads.depends_on(collection, version, &mut tries) => {
                    let name = &view.table(collection)?.def.namespace;
                    Err(conflict(format_args!("another writer has changed what it read in {name}")))
                }
                _ => Ok(()),
            }?;
        }
        (reads.checked, reads.checked_at) = (seq, now);
        Ok(())
    }

    /// Brings its share of the memory up to date, and fails it if that is too much.
    fn charge(&mut self) {
        let bytes = self.workspace.as_ref().map_or(0, |it| it.bytes + self.reads.lock().bytes());
        let (all, before) = (&self.listener.journal.private_bytes, self.charged);
        self.charged = bytes;
        if bytes <= before {
            all.fetch_sub(before - bytes, SeqCst);
        } else if all.fetch_add(bytes - before, SeqCst) + (bytes - before) > MAX_PRIVATE_BYTES {
            let message = "open transactions may take 1 GiB of memory in all, so this \
                           one has ended: split it into several";
            self.fail(Error::refused(Code::EXCEEDED_MEMORY_LIMIT, message));
        }
    }

    fn fail(&mut self, cause: Error) {
        self.workspace = Err(cause);
        *self.reads.lock() = ReadSet::new(self.listener.since);
        self.charge();
    }
}

impl Drop for OpenTransaction {
    fn drop(&mut self) {
        self.listener.journal.private_bytes.fetch_sub(self.charged, SeqCst);
    }
}

/// `created` has the real numbers of the collections that the transaction has created.
fn play(
    batch: &mut Batch,
    collection: CollectionId,
    action: Action,
    created: &mut HashMap<CollectionId, CollectionId>,
) -> Result<()> {
    let collection = created.get(&collection).copied().unwrap_or(collection);
    let snapshot = batch.snapshot();
    let find = |id: &[u8]| {
        let reader = reader(&snapshot, collection)?;
        let found = reader.get(id)?.ok_or_else(|| conflict("a document that it wrote has expired"));
        found.map(|found| (reader, found))
    };
    match action {
        Action::Create(def) => {
            let real = batch.create_collection(def.namespace.clone(), def.options.clone())?;
            created.insert(def.id, real.id);
            Ok(())
        }
        Action::Insert(new) => batch.insert(collection, new),
        Action::Replace(new, description) => {
            let (reader, old) = find(&new.id_key)?;
            batch.overwrite(reader, &old, new, description)
        }
        Action::Delete(id) => find(&id).and_then(|(reader, old)| batch.remove(reader, &old)),
        Action::EndIfHidden(id) => {
            let Some(witnessed) = batch.snapshot_with_hidden() else { return Ok(()) };
            let reader = reader(&witnessed, collection)?;
            reader.get(&id)?.map_or(Ok(()), |found| batch.end_if_hidden(reader, &found))
        }
    }
}
