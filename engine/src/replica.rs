//! The seam for keeping several stores the same. `ebb serve --replica-set` is built on it.
//!
//! A store that has a [`Consensus`] changes nothing of its own accord. It plans each commit, takes
//! the plan back, and hands over its effects. What the members agree on comes back to each of them
//! through [`Replica::apply`], in one order. Nothing here knows how they agree.

use crate::error::Result;
use crate::open_store::{OpenStore, Operation};
use crate::operations::{Access, cursor, refuse_inside_transaction, values::check_request};
use crate::sharing::Plan;
pub use crate::storage::{
    Consensus, FOLDER, MAX_AGREED_BYTES, NOTICEABLE_SKEW, SNAPSHOT, StateVersion,
};

use crate::storage::{
    Batch, Build, Engine, Snapshot, SystemCollection, ValidDocument, replication,
};
use crate::{Options, Store, commands};
use bson::{DateTime, RawDocument, RawDocumentBuf};
use std::path::Path;
use std::sync::Arc;

/// The database that a member keeps its own records in.
pub const LOCAL_DATABASE: &str = crate::storage::LOCAL_DATABASE;

/// A store that is one member of a set.
#[derive(Clone)]
pub struct Replica {
    store: Store,
    owned: Arc<OpenStore>,
}

impl Replica {
    /// Opens or makes the store in `dir`. From its first [`apply`](Self::apply) on it can be opened
    /// for writing only in this way.
    pub fn open(dir: &Path, options: Options, consensus: Arc<dyn Consensus>) -> Result<Self> {
        Self::of(Plan { consensus: Some(consensus), ..Plan::new(dir, options)? })
    }

    pub(crate) fn of(plan: Plan) -> Result<Self> {
        let store = Store::of(plan)?;
        Ok(Self { owned: Arc::clone(store.owned()), store })
    }

    /// For reading, and for writing while it [leads](Consensus::leads).
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Counts and times `work` in `stats`, as the command `name`.
    pub fn counted<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        let _timing = self.owned.traffic().count(Operation::of_command(name));
        work()
    }

    /// Commits `effects` and `notes` as one. A note replaces any other with its `_id`.
    pub fn apply(&self, effects: &[u8], notes: Vec<RawDocumentBuf>) -> Result<()> {
        replication::apply(
            self.engine(),
            effects,
            notes.into_iter().map(ValidDocument::new).collect::<Result<_>>()?,
        )
    }

    /// Makes all that has been applied durable.
    pub fn sync(&self) -> Result<()> {
        self.engine().files.sync()
    }

    /// The present state, which later commits leave as it is.
    pub fn export(&self) -> Result<Export> {
        self.engine().snapshot_ignoring_clock().map(Export)
    }

    /// Removes everything, notes included, to make way for another member's [`Export`].
    pub fn clear(&self) -> Result<()> {
        replication::clear(self.engine())
    }

    /// What the last primary has left undone, for a member that is about to lead.
    pub fn inherit(&self) -> Duties {
        Duties {
            engine: Arc::clone(self.engine()),
            abandoned: self.engine().maintenance.index_builder.foreground_builds(),
        }
    }

    /// Does one step of an index build that the primary has begun, and says whether there was one.
    /// What is left when the primary finishes is done by [`apply`](Self::apply), which then takes long.
    pub fn build_ahead(&self) -> Result<bool> {
        replication::build_ahead(self.engine())
    }

    /// Runs `work`, and again with the store's reserve given up if that gives [`DiskFull`](crate::Error::DiskFull).
    pub fn with_reserve<T>(&self, work: impl FnMut() -> Result<T>) -> Result<T> {
        self.engine().files.reserve().lend(work)
    }

    /// Records the passing of time in every TTL index. The primary must call it at each eighth of
    /// `erase_within`, because others may still hold old versions of which it has none left.
    pub fn mark_time(&self) -> Result<()> {
        replication::mark_time(self.engine())
    }

    /// Takes the members as witnesses of the clock. At the moment `at`, a majority of theirs had reached
    /// `reached`, and a majority was not past `not_past`. If this store's is more than [`NOTICEABLE_SKEW`]
    /// ahead, documents expire for good only by theirs. If it is behind, receipts last by theirs.
    pub fn hear_members(&self, reached: DateTime, not_past: DateTime, at: std::time::Instant) {
        self.engine().timeline.witness().hear_members(reached.into(), not_past.into(), at);
    }

    /// Makes one commit of all that `body` does, so that many clients' writes share one agreement.
    /// Even if that is nothing, it succeeds only if `body` saw the set's latest state.
    pub fn together<T>(&self, body: impl FnOnce(SharedCommit<'_>) -> Result<T>) -> Result<T> {
        refuse_inside_transaction(self.engine())?;
        self.engine().write(|batch| {
            batch.require_consensus();
            body(SharedCommit { store: &self.owned, batch })
        })
    }

    fn engine(&self) -> &Arc<Engine> {
        self.owned.engine()
    }
}

/// See [`Replica::inherit`].
pub struct Duties {
    engine: Arc<Engine>,
    abandoned: Vec<Build>,
}

impl Duties {
    /// Expires what is due, and ends the index builds and `$out`s that were under way. It may take
    /// long, and may be tried again.
    pub fn carry_out(&self) -> Result<()> {
        replication::take_over(&self.engine, &self.abandoned)?;
        cursor::drop_abandoned(Access::direct(&self.engine))
    }
}

/// One state of a store. It keeps that state's segments mapped, and copies nothing.
pub struct Export(Snapshot);

impl Export {
    /// The note with this `_id`.
    pub fn note(&self, id: &str) -> Result<Option<RawDocumentBuf>> {
        SystemCollection::Notes.get(&self.0, ebbdb_index::OwnedValue::from(id).as_value())
    }

    /// Whether there is no collection.
    pub fn is_empty(&self) -> bool {
        self.0.all_collections().next().is_none()
    }

    /// Gives `each` the effects, about a megabyte at a time, that bring an empty store to this state.
    pub fn stream<E: From<crate::Error>>(
        &self,
        each: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        replication::export(&self.0, each)
    }
}

/// The commit that [`Replica::together`] is planning.
pub struct SharedCommit<'a> {
    store: &'a OpenStore,
    batch: &'a mut Batch,
}

impl SharedCommit<'_> {
    /// Runs a command that writes documents, with the reply that it would have alone. If it fails,
    /// the commit goes on without it. `None` if it would take long, and so must be run by itself.
    pub fn run(&mut self, database: &str, command: &RawDocument) -> Result<Option<RawDocumentBuf>> {
        check_request(command)?;
        match commands::run_in_shared_commit(self.store, self.batch, database, command) {
            Err(failure) if failure.is_long_write() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// The size of the commit so far.
    pub fn bytes(&self) -> usize {
        self.batch.bytes()
    }
}
