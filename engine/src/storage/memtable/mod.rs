//! The versions that one collection has gained since the last flush.
//!
//! Versions are only appended, and each knows the commits of its birth and death, so readers need
//! no writer lock and a commit appears to them all at once. Only the holder of the writer lock changes a
//! memtable. All that it keeps up is a hash table of `_id`s; see [`derived`] for the rest.
//!
//! For example, commit 3 inserts `{_id: 1}`, commit 5 updates it and commit 8 deletes it:
//!
//! | Position | Born | Died | Seen by snapshots at |
//! | --- | --- | --- | --- |
//! | 0 | 3 | 5 | 3 and 4 |
//! | 1 | 5 | 8 | 5, 6 and 7 |

mod derived;

pub use derived::TreeAt;

use super::bitmap::Bitmap;
use super::ids::{Order, Seq, SharedSeq};
use super::invariant;
use super::record::{HashedKey, Record};
use super::time::{FallingTime, UnixMillis};
use super::valid_document::ValidDocument;
use ebbdb_index::{Key, Position, Probe};
use parking_lot::RwLock;
use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

#[derive(Default)]
pub struct Memtable {
    versions: boxcar::Vec<Version>,
    /// The deaths that can no longer be undone, in the order of their commits.
    deaths: boxcar::Vec<(Seq, Position)>,
    revocations: boxcar::Vec<(Key, Seq, UnixMillis)>,
    /// How many of those `stats` has looked up.
    pub revocations_seen: AtomicUsize,
    /// When its part of the log first came to hold an owed version or a deleted `_id`.
    first_end: FallingTime,
    /// How far the clock has stepped back, in milliseconds. The times of ends are kept as if it had not.
    stepped_back: AtomicU64,
    latest: RwLock<Latest>,
    derived: derived::Derived,
}

/// A document that was deleted or had its deadline brought forward. See `view/revoked.rs`.
#[derive(Clone, Copy)]
pub struct Revocation<'a> {
    pub id: &'a [u8],
    pub seq: Seq,
    pub since: UnixMillis,
}

/// The state that includes the commit being planned.
#[derive(Default)]
struct Latest {
    /// The newest version for each hash of an `_id`. Half the hash keeps the table in the cache.
    by_id: foldhash::HashMap<u32, Position>,
    not_dead: u32,
    not_dead_bytes: u64,
    document_bytes: u64,
    last_order: Order,
    load: u64,
}

struct Version {
    valid: ValidDocument,
    order: Order,
    born: Seq,
    written: UnixMillis,
    died: SharedSeq,
    /// Since when it must be erased. It counts only if the version is dead.
    owed_since: FallingTime,
    /// The version before it whose `_id` has the same hash.
    older: Option<Position>,
}

impl Version {
    fn bytes(&self) -> u64 {
        self.valid.document().as_bytes().len() as u64
    }
}

impl Memtable {
    /// The memory that a version takes besides its document.
    pub const OVERHEAD_BYTES: u64 = size_of::<Version>() as u64 + 40;

    /// The memory that a revocation takes besides its `_id`.
    pub const REVOCATION_BYTES: u64 = size_of::<(Key, Seq, UnixMillis)>() as u64;

    /// The number of versions, dead and unpublished ones included.
    pub fn len(&self) -> u32 {
        self.versions.count() as u32
    }

    #[inline]
    pub fn record(&self, position: Position) -> Record<'_> {
        let version = self.version(position);
        Record { document: Cow::Borrowed(version.valid.document()), order: version.order }
    }

    /// Whether the version is dead, or not yet born, as of commit `seq`.
    #[inline]
    pub fn is_dead(&self, position: Position, seq: Seq) -> bool {
        let version = self.version(position);
        seq < version.born || version.died.get() <= seq
    }

    /// Whether the version is an open transaction's. No commit tells when such a one was written.
    #[inline]
    pub fn is_private(&self, position: Position) -> bool {
        self.version(position).born == Seq::ALWAYS
    }

    /// When the version was written, if it is in the log as of commit `seq`.
    pub fn written(&self, position: Position, seq: Seq) -> Option<UnixMillis> {
        let version = self.version(position);
        // One that was retracted died before it was born.
        (version.born <= seq.min(version.died.get())).then_some(version.written)
    }

    /// Whether it has nothing for a flush to do.
    pub fn is_untouched(&self) -> bool {
        self.versions.is_empty() && self.first_end().is_none()
    }

    /// The size of all its versions, dead or not.
    pub fn document_bytes(&self) -> u64 {
        self.latest.read().document_bytes
    }

    /// The memory of its versions and their keys.
    pub fn load(&self) -> u64 {
        self.latest.read().load
    }

    pub fn first_end(&self) -> Option<UnixMillis> {
        self.first_end.get().map(|time| time.minus(self.step()))
    }

    pub fn note_end(&self, since: UnixMillis) {
        self.first_end.lower(since.plus(self.step()));
    }

    pub fn move_back(&self, step: Duration) {
        self.stepped_back.fetch_add(step.as_millis() as u64, SeqCst);
    }

    #[inline]
    fn step(&self) -> Duration {
        Duration::from_millis(self.stepped_back.load(SeqCst))
    }

    /// Since when a dead version must be erased. `None` if it may linger.
    pub fn owed_since(&self, position: Position) -> Option<UnixMillis> {
        self.version(position).owed_since.get().map(|time| time.minus(self.step()))
    }

    pub fn owe(&self, position: Position, since: UnixMillis) {
        self.version(position).owed_since.lower(since.plus(self.step()));
    }

    /// Makes the versions owed that a revocation has left dead here.
    pub fn owe_dead_versions(&self, sought: &HashedKey<'_>, revocation: Revocation<'_>) {
        let dead =
            self.versions_of(sought).filter(|&at| self.version(at).died.get() <= revocation.seq);
        dead.for_each(|position| self.owe(position, revocation.since));
    }

    /// Every version with this `_id`, newest first.
    pub fn versions_of(&self, sought: &HashedKey<'_>) -> impl Iterator<Item = Position> {
        let newest = self.latest.read().by_id.get(&(sought.probe.hash() as u32)).copied();
        std::iter::successors(newest, |&position| self.version(position).older)
            .filter(|&position| *self.version(position).valid.id_key == *sought.key)
    }

    /// In the order of their commits.
    pub fn revocations(&self, skipped: usize) -> impl Iterator<Item = Revocation<'_>> {
        let all = (skipped..self.revocations.count()).map(|index| &self.revocations[index]);
        all.map(|(id, seq, since)| Revocation { id, seq: *seq, since: since.minus(self.step()) })
    }

    /// Notes a revocation whose commit `seq` stands.
    pub fn add_revocation(&self, id: Key, seq: Seq, since: UnixMillis) {
        self.revocations.push((id, seq, since.plus(self.step())));
    }

    /// Those of the first `len` versions for which [`Memtable::is_dead`] holds.
    pub fn dead(&self, len: u32, seq: Seq) -> Bitmap {
        let mut dead = Bitmap::empty(len);
        (0..len).map(Position).for_each(|position| dead.set(position, self.is_dead(position, seq)));
        dead
    }

    /// The deaths that commits after `seq` caused, latest first.
    pub fn deaths_after(&self, seq: Seq) -> impl Iterator<Item = Position> {
        self.deaths_within(self.deaths.count(), seq)
    }

    /// The newest version with this `_id` as of commit `seq`, dead or not.
    #[inline]
    pub fn find(&self, id_key: &[u8], probe: &Probe, seq: Seq) -> Option<Position> {
        if self.versions.is_empty() {
            return None;
        }
        let newest = self.latest.read().by_id.get(&(probe.hash() as u32)).copied();
        std::iter::successors(newest, |&position| self.version(position).older).find(|&position| {
            let version = self.version(position);
            version.born <= seq && *version.valid.id_key == *id_key
        })
    }

    /// How many documents and bytes are not dead, counting the commit being planned.
    pub fn not_dead(&self) -> (u32, u64) {
        let latest = self.latest.read();
        (latest.not_dead, latest.not_dead_bytes)
    }

    pub fn last_order(&self) -> Order {
        self.latest.read().last_order
    }

    /// Appends a version that commit `born` is about to create.
    pub fn add(
        &self,
        valid: ValidDocument,
        order: Order,
        born: Seq,
        written: UnixMillis,
        load: u64,
    ) -> Position {
        let position = Position(self.len());
        let mut latest = self.latest.write();
        let older = latest.by_id.insert(valid.id_hash as u32, position);
        let died = SharedSeq::new(Seq::NEVER);
        let version = Version {
            valid,
            order,
            born,
            written,
            died,
            owed_since: FallingTime::default(),
            older,
        };
        latest.load += load;
        latest.document_bytes += version.bytes();
        latest.count(&version, true);
        latest.last_order = latest.last_order.max(order);
        self.versions.push(version);
        position
    }

    /// Undoes the last [`Memtable::add`] that still stands. `committed` is the last real commit.
    pub fn retract(&self, position: Position, committed: Seq) {
        let version = self.version(position);
        let (mut latest, hash) = (self.latest.write(), version.valid.id_hash as u32);
        let is_newest = latest.by_id.get(&hash) == Some(&position);
        invariant::check(is_newest, "versions are retracted newest first");
        match version.older {
            Some(older) => latest.by_id.insert(hash, older),
            None => latest.by_id.remove(&hash),
        };
        latest.count(version, false);
        version.died.set(Seq::default());
        self.confirm_death(position, committed);
    }

    /// Marks a living version dead from commit `seq` on.
    pub fn kill(&self, position: Position, seq: Seq) {
        invariant::check(self.version(position).died.get() == Seq::NEVER, "a version dies once");
        self.version(position).died.set(seq);
        self.latest.write().count(self.version(position), false);
    }

    /// Undoes a [`Memtable::kill`] whose commit is not made after all.
    pub fn revive(&self, position: Position) {
        let is_dead = self.version(position).died.get() != Seq::NEVER;
        invariant::check(is_dead, "only a dead version is revived");
        self.version(position).died.set(Seq::NEVER);
        self.version(position).owed_since.reset();
        self.latest.write().count(self.version(position), true);
    }

    /// Notes that a [`Memtable::kill`] stands. This must come before its commit is published.
    pub fn confirm_death(&self, position: Position, seq: Seq) {
        self.deaths.push((seq, position));
    }

    /// Those of the first `count` deaths that came after `seq`, latest first.
    fn deaths_within(&self, count: usize, seq: Seq) -> impl Iterator<Item = Position> {
        let deaths = (0..count).rev().map(|index| self.deaths[index]);
        deaths.take_while(move |(died, _)| *died > seq).map(|(_, position)| position)
    }

    #[inline]
    fn version(&self, position: Position) -> &Version {
        &self.versions[position.index()]
    }
}

impl Latest {
    fn count(&mut self, version: &Version, not_dead: bool) {
        if not_dead {
            (self.not_dead, self.not_dead_bytes) =
                (self.not_dead + 1, self.not_dead_bytes + version.bytes());
        } else {
            (self.not_dead, self.not_dead_bytes) =
                (self.not_dead - 1, self.not_dead_bytes - version.bytes());
        }
    }
}
