//! The handle to an open store.

use crate::calls::store::{CheckHealth, Maintain, ReadStats};
use crate::calls::{Call, Caller, Listening, Silent, Terms};
use crate::offline::{Backup, Progress, back_up};
use crate::open_store::OpenStore;
use crate::sharing::{Errand, Plan, Seat};
use crate::stats::Stats;
use crate::{Durability, Options, Result};
use bson::DateTime;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// An open store: one directory of databases.
///
/// Clones share the store and may be used from any thread. It is open until it is closed, which
/// dropping the last clone or collection also does.
///
/// Any number of processes may open it. The first is its *owner*, whose background threads sweep, flush
/// and compact. The others are *guests*, whose calls go through a socket in the directory. When the owner
/// closes or dies, a guest takes its place. A child that is forked goes on as a guest.
#[derive(Clone)]
pub struct Store(Arc<Handle>);

/// Closes the store when it is dropped. The seat cannot, since its own threads hold it.
struct Handle(Arc<Seat>);

impl Store {
    /// Opens the store in `dir`, or makes one if `dir` is missing or empty.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options::default())
    }

    /// As [`Store::open`], with other options than the default ones.
    pub fn open_with(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        Self::of(Plan::new(dir.as_ref(), options)?)
    }

    pub(crate) fn of(plan: Plan) -> Result<Self> {
        Ok(Self(Arc::new(Handle(Seat::open(plan)?))))
    }

    /// Whether this is the store's owner at this moment, and not a guest. A read-only one never is.
    pub fn is_owner(&self) -> bool {
        self.seat().is_owner()
    }

    /// For `ebb`: whether a store that was opened [`Options::as_of`] has shown one state all along. It
    /// cannot once a writer has come, or the owner has left.
    #[doc(hidden)]
    pub fn has_kept_its_moment(&self) -> bool {
        self.seat().has_first_role()
    }

    /// Returns when every write that any process has made so far survives power loss, whatever its
    /// [`Durability`].
    pub fn sync(&self) -> Result<()> {
        self.call(Maintain::Sync, &mut Silent)
    }

    /// The time on the store's clock.
    pub fn now(&self) -> DateTime {
        self.0.0.plan.options.clock.now()
    }

    /// Runs one sweep and the reclaiming after it now, instead of within the next second.
    ///
    /// Expired documents are hidden without this. It serves tests that move a
    /// [`ManualClock`](crate::ManualClock) and then look at the files.
    pub fn sweep(&self) -> Result<()> {
        self.call(Maintain::Sweep, &mut Silent)
    }

    /// Erases every expired, deleted and overwritten version now, in place where that writes less. A
    /// segment is copied if that frees a quarter of its space, or removes a dropped index.
    ///
    /// Reads and writes go on meanwhile.
    pub fn compact(&self) -> Result<()> {
        self.compact_with_progress(|_| {})
    }

    /// As [`Store::compact`], calling `progress` after each segment that it rewrites.
    pub fn compact_with_progress(&self, progress: impl FnMut(Progress)) -> Result<()> {
        self.call(Maintain::Compact, &mut Listening(progress))
    }

    /// Believes a clock that is [in doubt](crate::stats::ClockDoubt), which otherwise takes up to a
    /// day. The documents that it hides are then erased, and cannot come back.
    pub fn trust_clock(&self) -> Result<()> {
        self.call(Maintain::TrustClock, &mut Silent)
    }

    /// Fails if the store has been closed, or has [halted](crate::Error::Halted) and takes no more
    /// writes, or if its owner does not answer. It touches no file, so it suits a health check.
    pub fn check_health(&self) -> Result<()> {
        self.call(CheckHealth {}, &mut Silent).map(drop)
    }

    /// Counts what the store holds, how far erasure is behind, and what maintenance has done.
    ///
    /// It works from footers and TTL trees and waits for no writer, so it may be polled.
    pub fn stats(&self) -> Result<Stats> {
        self.call(ReadStats {}, &mut Silent)
    }

    /// Copies the documents that are live now, with their indexes, into a new store in `dir`.
    ///
    /// Reads and writes go on meanwhile, and the copy has each commit in full or not at all. `dir`
    /// must be missing or empty, and outside the store. When this returns the copy is durable; an
    /// interrupted one refuses to open. It holds nothing that was deleted or had expired, unless
    /// `expireInto` had yet to move it. What expires later stays in its files until it is opened
    /// for writing.
    pub fn backup(&self, dir: impl AsRef<Path>) -> Result<Backup> {
        back_up(&self.seat().plan.dir, dir.as_ref(), |_| {}, |call, target| self.call(call, target))
    }

    /// Closes the store for all its clones, and leaves it to a guest if there is one.
    ///
    /// No commit depends on closing. Unlike dropping, it tells of a failure: its own, or one in
    /// the background that is [not over](Stats::failures).
    pub fn close(self) -> Result<()> {
        self.seat().close()
    }

    #[inline]
    pub(crate) fn seat(&self) -> &Arc<Seat> {
        self.0.0.in_this_process()
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(crate) fn durability(&self) -> Durability {
        self.0.0.plan.options.durability
    }

    /// For a store that was opened in a way that makes it the owner.
    pub(crate) fn owned(&self) -> &Arc<OpenStore> {
        self.seat().owned().unwrap_or_else(|| unreachable!("this store is never a guest"))
    }

    /// Makes a call that names no collection.
    pub(crate) fn call<'a, C: Call<'a>>(
        &self,
        call: C,
        caller: &mut dyn Caller,
    ) -> Result<C::Reply> {
        let terms = Terms { collection: None, durability: self.durability() };
        self.seat().call(call, Errand { terms, transaction: None, kept: None, caller })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.in_this_process().close_quietly();
        if self.0.is_inherited() {
            // To drop it would close the parent's store.
            std::mem::forget(Arc::clone(&self.0));
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
