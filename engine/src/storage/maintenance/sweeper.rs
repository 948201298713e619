//! The sweeper: turns what is due by the clock into `Expire` records, which no clock can undo.
//!
//! `write/expiry.rs` explains why that makes an expiry final. The sweeper erases nothing: the flusher
//! and the compactor do that afterwards.

use super::Dependencies;
use super::clock_keeper::ClockKeeper;
use super::evictor::Evictor;
use super::throttle::Throttle;
use super::watch_keeper::WatchKeeper;
use crate::storage::catalog::Namespace;
use crate::storage::config::Config;
use crate::storage::ids::CollectionId;
use crate::storage::time::UnixMillis;
use crate::storage::view::Timeline;
use crate::storage::write::backlog::{self, Round};
use crate::storage::write::{Committer, clock_step, expiry};
use crate::{Error, Result};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;

/// More would hold up the next sweep.
const EVICTIONS_PER_SWEEP: usize = 16;

/// A sweep that has expired all that it could.
pub struct SweepOutcome {
    /// The failure of a delivery, an eviction or saving the clock's witness. None has held up the rest.
    pub left_undone: Result<()>,
}

pub struct Sweeper {
    config: Arc<Config>,
    timeline: Arc<Timeline>,
    committer: Arc<Committer>,
    clock_keeper: Arc<ClockKeeper>,
    watch_keeper: Arc<WatchKeeper>,
    evictor: Arc<Evictor>,
    throttle: Arc<Throttle>,
    /// The collections whose deliveries have met damage, which has been reported.
    undeliverable: Mutex<BTreeSet<CollectionId>>,
}

impl Sweeper {
    pub fn new(
        below: &Dependencies<'_>,
        clock_keeper: &Arc<ClockKeeper>,
        watch_keeper: &Arc<WatchKeeper>,
        evictor: &Arc<Evictor>,
        throttle: &Arc<Throttle>,
    ) -> Self {
        Self {
            config: Arc::clone(below.config),
            timeline: Arc::clone(below.timeline),
            committer: Arc::clone(below.committer),
            clock_keeper: Arc::clone(clock_keeper),
            watch_keeper: Arc::clone(watch_keeper),
            evictor: Arc::clone(evictor),
            throttle: Arc::clone(throttle),
            undeliverable: Mutex::default(),
        }
    }

    /// Records the expiry of all that is due, and moves what `expireInto` asks for.
    pub fn sweep(&self) -> Result<()> {
        self.sweep_what_can_be()?.left_undone
    }

    pub(super) fn sweep_what_can_be(&self) -> Result<SweepOutcome> {
        let mut left_undone = self.clock_keeper.record();
        // In a replica set, only the primary decides what expires.
        if !self.config.leads() {
            return clock_step::follow_clock(&self.committer)
                .map(|()| SweepOutcome { left_undone });
        }
        left_undone = left_undone.and(self.watch_keeper.tidy());
        let throttle = || self.throttle.wait();
        let began = UnixMillis::from(self.timeline.steady_now());
        let round = Round::throttled(&throttle)
            .telling_until(began.plus(self.config.erase_within.get() / 4));
        loop {
            let mut more = false;
            for collection in backlog::collections(&self.timeline) {
                match backlog::deliver(&self.committer, collection, round) {
                    Ok(unfinished) => more |= unfinished,
                    // Damage stays, and one report of it is enough.
                    Err(Error::Damaged { .. }) if !self.undeliverable.lock().insert(collection) => {
                    }
                    Err(failure) => left_undone = left_undone.and(Err(failure)),
                }
            }
            // Whatever keeps one collection from delivering must not keep others from expiring.
            expiry::expire_in_place(&self.committer)?;
            if !more {
                left_undone = left_undone.and(self.evictor.evict(EVICTIONS_PER_SWEEP).map(drop));
                return Ok(SweepOutcome { left_undone });
            }
        }
    }

    pub fn collections_to_tell_of(&self) -> Vec<CollectionId> {
        let view = self.timeline.view();
        let defs = view.tables.values().map(|table| &table.def);
        defs.filter(|def| view.has_expiry_to_tell_of(def)).map(|def| def.id).collect()
    }

    #[cfg(feature = "simulation")]
    pub fn was_notifier_woken(&self) -> bool {
        self.committer.notify_signal.wait(std::time::Duration::ZERO)
    }

    /// Tells of what has just expired, between two sweeps. A failure is left for the next sweep to meet.
    pub fn tell_of_expiry(&self, collections: &[CollectionId]) {
        let throttle = || self.throttle.wait();
        for &collection in collections.iter().filter(|_| self.config.leads()) {
            let _ = backlog::deliver(&self.committer, collection, Round::prompt(&throttle));
        }
    }

    /// Moves all that is due in one collection, so that a commit which changes its definition has
    /// next to nothing left to move. A failure is left for that commit to meet.
    pub fn deliver_backlog(&self, namespace: &Namespace) {
        let collection = self.timeline.view().names.get(namespace).copied();
        if let Some(collection) = collection {
            let _ = backlog::deliver_all(&self.committer, collection, &|| self.throttle.wait());
        }
    }
}
