//! Keeping collections and the store to their size limits.
//!
//! A commit that passes a limit deletes other documents at its end, so no reader sees the limit passed. Those
//! nearest their deadline go first, and then those that were written first. What has expired and is not yet
//! erased thereby goes before anything live. The deletes are ordinary effects, so recovery, replicas, erasure
//! and watchers need to know nothing of limits.

use super::batch::Batch;
use crate::storage::ids::{CollectionId, Order};
use crate::storage::read::Reader;
use crate::storage::system_collections::SystemCollection;
use crate::storage::tuning::Tuning;
use crate::storage::view::{Located, Part, Rank, Table, View, excess};
use crate::{Error, Result};
use ebbdb_wal::Access;
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Finding the first document to evict takes a look at every part. So a commit evicts up to a thousandth of
/// the limit ahead of need, and at most this much.
const MAX_AHEAD_BYTES: u64 = 64 << 10;

/// What is kept for eviction from one commit to the next.
#[derive(Default)]
pub struct EvictionState {
    /// The highest insertion number in the store, once it has been looked up.
    pub last_order: Option<Order>,
    /// How much the store may grow before its size must be measured again, in a view of this generation.
    pub headroom: Option<(u64, i64)>,
    /// The collections with a limit of their own that the present commit has written to.
    pub written: SmallVec<[CollectionId; 2]>,
    /// The number of the last version that the present commit has written. That one stays, or a full
    /// cache would forget a short-lived entry before its writer could read it.
    pub spared: Option<Order>,
}

/// The collections that count towards the store's limit.
fn counted(view: &View) -> impl Iterator<Item = &Table> {
    view.tables.values().map(|table| &**table).filter(|table| !SystemCollection::is(&table.def))
}

fn own_excess(table: &Table, tuning: &Tuning) -> i64 {
    table.def.max_bytes.map_or(0, |limit| excess([table].into_iter(), limit, tuning))
}

/// Whether the store or one of its collections is larger than its limit.
pub fn is_over_a_limit(view: &View, tuning: &Tuning) -> bool {
    !view.limits.is_empty()
        && (counted(view).any(|table| own_excess(table, tuning) > 0)
            || view.limits.store.is_some_and(|limit| excess(counted(view), limit, tuning) > 0))
}

impl Batch {
    /// Evicts one commit's worth wherever a limit is exceeded.
    pub(in crate::storage) fn evict_everywhere(&mut self, tuning: &Tuning) -> Result<()> {
        let limited = counted(&self.view).filter(|table| table.def.max_bytes.is_some());
        self.state.eviction.written = limited.map(|table| table.def.id).collect();
        self.state.eviction.headroom = None;
        self.evict_where_needed(tuning)
    }

    /// Comes after the planning of a commit, and before its events are stored.
    #[inline]
    pub(super) fn keep_to_limits(&mut self, tuning: &Tuning) -> Result<()> {
        self.state.eviction.spared.map_or(Ok(()), |_| self.evict_where_needed(tuning))
    }

    fn evict_where_needed(&mut self, tuning: &Tuning) -> Result<()> {
        let own = OwnWork { load: self.state.summary.load, spared: self.state.eviction.spared };
        // An expired document goes to its `expireInto` collection, and that may pass a limit in turn.
        loop {
            self.state.eviction.spared = None;
            self.evict_once(own, tuning)?;
            let is_full = self.fullness_in(tuning) >= 1.0 && self.state.summary.load > 4 * own.load;
            if self.state.eviction.spared.is_none() || is_full {
                return Ok(());
            }
        }
    }

    fn evict_once(&mut self, own: OwnWork, tuning: &Tuning) -> Result<()> {
        // By the witnessed time, so that what only a clock in doubt hides is evicted, and not delivered.
        let snapshot = self.snapshot_at(self.witnessed(), None);
        for id in self.state.eviction.written.clone() {
            if let Some(reader) = snapshot.table_by_id(id)
                && let Some(limit) = reader.def().max_bytes
            {
                let excess = own_excess(reader.table, tuning);
                self.evict(&[reader], Need { limit, excess, own }, tuning)?;
            }
        }
        let Some(limit) = self.view.limits.store else { return Ok(()) };
        let (generation, growth) = (self.view.generation, self.state.summary.growth);
        let is_enough = |(measured_in, headroom)| measured_in == generation && growth <= headroom;
        if self.state.eviction.headroom.is_some_and(is_enough) {
            return Ok(());
        }
        let excess = excess(counted(&self.view), limit, tuning);
        self.state.eviction.headroom = Some((generation, growth - excess));
        if excess <= 0 {
            return Ok(());
        }
        let evictable = snapshot.collections().filter(|def| def.is_evictable);
        let readers: Vec<_> = evictable.filter_map(|def| snapshot.table_by_id(def.id)).collect();
        self.evict(&readers, Need { limit, excess, own }, tuning)
    }

    /// Merges the queues of all parts of these collections, and deletes from the front.
    fn evict(&mut self, from: &[Reader<'_>], need: Need, tuning: &Tuning) -> Result<()> {
        let Ok(excess @ 1..) = u64::try_from(need.excess) else { return Ok(()) };
        let parts = from.iter().flat_map(|it| it.table.parts.iter().map(move |part| (*it, part)));
        let (parts, mut fronts): (Vec<_>, _) = (parts.collect(), BinaryHeap::new());
        let next_of = |at: usize| {
            let (reader, part): (Reader<'_>, &Part) = parts[at];
            let next = unless_damaged(part.eviction_queue.lock().next(part, reader.def()))?;
            let in_turn =
                |Rank { deadline, order, position }| Reverse((deadline, order, at, position));
            Ok::<_, Error>(next.flatten().map(in_turn))
        };
        for (at, (reader, part)) in parts.iter().enumerate() {
            let rewound =
                part.eviction_queue.lock().rewind(part, reader.def(), self.state.committed);
            if unless_damaged(rewound)?.is_some() {
                fronts.extend(next_of(at)?);
            }
        }
        let (most, mut freed) = (excess + MAX_AHEAD_BYTES.min(need.limit / 1024), 0);
        while let Some(Reverse((_, order, at, position))) = fronts.pop() {
            let (reader, part) = parts[at];
            if need.own.spared != Some(order) {
                let version =
                    Located { part, position, record: part.record(position, Access::Lookup)? };
                let bytes = version.record.bytes() as u64;
                // After a limit has been lowered, one commit does only its share.
                let has_done_its_share = freed > need.own.load && self.fullness_in(tuning) >= 1.0;
                if (freed >= excess && freed + bytes > most) || has_done_its_share {
                    break;
                }
                self.evict_version(reader, &version)?;
                freed += bytes;
            }
            fronts.extend(next_of(at)?);
        }
        Ok(())
    }

    fn evict_version(&mut self, reader: Reader<'_>, version: &Located<'_>) -> Result<()> {
        let Some(found) = reader.live(version.borrowed()) else {
            return self.remove_expired(reader, version);
        };
        self.state.summary.evicted += 1;
        self.remove(reader, &found)
    }
}

/// How far one limit is exceeded.
#[derive(Clone, Copy)]
struct Need {
    limit: u64,
    excess: i64,
    own: OwnWork,
}

/// What a commit had done before it began to evict.
#[derive(Clone, Copy)]
struct OwnWork {
    load: u64,
    spared: Option<Order>,
}

/// A damaged segment is passed over, or it would fail every write. Whoever reads it reports it.
fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Damaged { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}
