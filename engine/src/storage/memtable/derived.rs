//! A memtable's trees and dates, which whoever needs one brings up to date.
//!
//! So a write pays nothing for an index that nobody scans before the next flush, and a new index
//! needs no change to the memtable.

use super::Memtable;
use crate::storage::catalog::IndexDef;
use crate::storage::ids::{IndexId, Seq};
use crate::storage::segment::GoneAsOf;
use crate::storage::time::UnixMillis;
use ebbdb_index::{Entry, Keys, MutableTree, Position};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;

const MOMENT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Derived {
    trees: PerIndex<LazyTree>,
    /// Each version's date, by position; `NEVER` where it has none.
    dates: PerIndex<Vec<UnixMillis>>,
}

/// One lock for each index, so that catching up on one holds up no user of another.
#[derive(Default)]
struct PerIndex<T>(Mutex<Vec<(Identity, Arc<Mutex<T>>)>>);

/// What tells one index from another. Its number alone does not: a commit that is undone gives the
/// number back, and a different index may then take it.
type Identity = (IndexId, Option<u64>);

impl<T: Default> PerIndex<T> {
    fn get(&self, index: Identity) -> Arc<Mutex<T>> {
        let mut all = self.0.lock();
        let known = all.iter().position(|(other, _)| *other == index);
        let at = known.unwrap_or_else(|| {
            all.push((index, Arc::default()));
            all.len() - 1
        });
        Arc::clone(&all[at].1)
    }
}

#[derive(Default)]
struct LazyTree {
    current: TreeAt,
    /// The same, less the entries that scans have found to have expired.
    unexpired: Option<(GoneAsOf, MutableTree)>,
    versions_seen: u32,
    deaths_seen: usize,
    /// The commit of the last death seen.
    pruned_through: Seq,
}

/// An index's entries for at least the versions that are alive at some commit.
#[derive(Clone, Default)]
pub struct TreeAt {
    pub tree: MutableTree,
    pub multikey: bool,
}

impl Memtable {
    /// The tree of index `id` for a snapshot at commit `seq`. `index` is `None` for `NATURAL`.
    ///
    /// Dead versions are taken out of the tree. Otherwise each scan of a key that is often
    /// overwritten would pass over all of its earlier versions.
    ///
    /// With `as_of`, it may also lack versions that have expired by then.
    pub fn tree(
        &self,
        id: IndexId,
        index: Option<&IndexDef>,
        seq: Seq,
        as_of: Option<&GoneAsOf>,
    ) -> TreeAt {
        let shared = self.derived.trees.get((id, index.map(|index| index.shape)));
        let (lazy, keys) = (&mut *shared.lock(), &mut Keys::default());
        while let Some(&(died, position)) = self.deaths.get(lazy.deaths_seen).filter(|d| d.0 <= seq)
        {
            if position.0 < lazy.versions_seen {
                self.entries(index, position, keys, |entry| {
                    lazy.unexpired.iter_mut().for_each(|(_, tree)| tree.remove(&entry));
                    lazy.current.tree.remove(&entry);
                });
            }
            (lazy.deaths_seen, lazy.pruned_through) = (lazy.deaths_seen + 1, died);
        }
        let len = self.len();
        for position in (lazy.versions_seen..len).map(Position) {
            if self.version(position).died.get() > lazy.pruned_through {
                self.entries(index, position, keys, |entry| {
                    lazy.unexpired.iter_mut().for_each(|(_, tree)| tree.insert(entry.clone()));
                    lazy.current.tree.insert(entry);
                });
                lazy.current.multikey |= keys.is_multikey();
            }
        }
        lazy.versions_seen = len;

        let mut at = lazy.current.clone();
        if let Some(((own, tree), as_of)) = lazy.unexpired.as_ref().zip(as_of)
            && own.holds_at(as_of)
        {
            at.tree = tree.clone();
        }
        // Another snapshot may have pruned versions that this older one still sees.
        for position in self.deaths_within(lazy.deaths_seen, seq) {
            self.entries(index, position, keys, |entry| at.tree.insert(entry));
            at.multikey |= keys.is_multikey();
        }
        at
    }

    /// Takes entries that have `expired` out of the tree that later scans get. Otherwise each pop of a
    /// queue would pass over all the jobs that have expired at its head.
    pub fn prune(&self, id: IndexId, index: Option<&IndexDef>, expired: &[Entry], as_of: GoneAsOf) {
        let shared = self.derived.trees.get((id, index.map(|index| index.shape)));
        let lazy = &mut *shared.lock();
        let (as_of, mut tree) = match lazy.unexpired.take() {
            Some((earlier, tree)) if earlier.holds_at(&as_of) => (as_of, tree),
            // A reader that has fallen a moment behind. After a step back of the clock all do.
            Some((later, tree))
                if as_of.holds_at(&later) && later.settled.since(as_of.settled) < MOMENT =>
            {
                (later, tree)
            }
            _ => (as_of, lazy.current.tree.clone()),
        };
        expired.iter().for_each(|entry| tree.remove(entry));
        lazy.unexpired = Some((as_of, tree));
    }

    /// Calls `read` with each version's date under `index`: `NEVER` where it has none.
    pub fn with_dates<T>(&self, index: &IndexDef, read: impl FnOnce(&[UnixMillis]) -> T) -> T {
        let shared = self.derived.dates.get((index.id, Some(index.shape)));
        let mut dates = shared.lock();
        for position in (dates.len() as u32..self.len()).map(Position) {
            dates.push(index.date(&self.record(position).document).unwrap_or(UnixMillis::NEVER));
        }
        read(&dates)
    }

    fn entries(
        &self,
        index: Option<&IndexDef>,
        position: Position,
        keys: &mut Keys,
        mut each: impl FnMut(Entry),
    ) {
        let version = self.version(position);
        let id_key = &version.valid.id_key;
        match index {
            None => each(Entry::new(&version.order.key(), Arc::default(), position)),
            Some(index) if index.id == IndexId::PRIMARY => {
                each(Entry::new(id_key, Arc::default(), position))
            }
            // A version that the index refuses is left out. No query can miss it: if it were live,
            // the build would have failed.
            Some(index) => {
                if index.keys(version.valid.document(), keys).is_ok() {
                    let id: Arc<[u8]> = id_key[..].into();
                    keys.iter().for_each(|key| each(Entry::new(key, Arc::clone(&id), position)));
                }
            }
        }
    }
}
