//! The positions of a segment whose documents were deleted or overwritten.
//!
//! A bit says that a version is dead. For deaths since the last flush the commit is kept as well,
//! so that a snapshot taken before it still sees the version.
//!
//! For example, commit 9 deletes the version at position 4. Its bit is set while that commit is
//! being planned. A snapshot at commit 8 finds the bit, sees that there has been a death after 8,
//! and looks in the list of recent deaths, which tells it that the version still counts.

use crate::storage::bitmap::Bitmap;
use crate::storage::ids::{Seq, SharedSeq};
use crate::storage::invariant;
use ebbdb_index::Position;
use parking_lot::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Up to this many are searched one by one.
const FEW_DEATHS: usize = 32;

/// A dead set at one moment.
pub struct Dead {
    pub positions: Bitmap,
    /// The size of those documents.
    pub bytes: u64,
}

impl Dead {
    pub fn none(len: u32) -> Self {
        Self { positions: Bitmap::empty(len), bytes: 0 }
    }
}

pub struct DeadSet {
    /// Changed only under the lock on `state`. They are not made until some version is dead.
    bits: OnceLock<Box<[AtomicU64]>>,
    /// How many words they take.
    room: usize,
    /// No death is later than this.
    latest: SharedSeq,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    count: u32,
    bytes: u64,
    /// The deaths since the last flush, in the order of their commits.
    recent: Vec<Death>,
    /// The commits of the first of those, entered only when an old snapshot asks.
    by_position: foldhash::HashMap<Position, Seq>,
}

struct Death {
    position: Position,
    bytes: u32,
    seq: Seq,
}

impl State {
    fn deaths_after(&self, seq: Seq) -> &[Death] {
        &self.recent[self.recent.partition_point(|death| death.seq <= seq)..]
    }

    fn died_after(&mut self, position: Position, seq: Seq) -> bool {
        let later = self.deaths_after(seq);
        if later.len() <= FEW_DEATHS {
            return later.iter().any(|death| death.position == position);
        }
        let unentered = &self.recent[self.by_position.len()..];
        self.by_position.extend(unentered.iter().map(|death| (death.position, death.seq)));
        self.by_position.get(&position).is_some_and(|died| *died > seq)
    }
}

impl DeadSet {
    pub fn new(dead: &Dead) -> Self {
        let state = State { count: dead.positions.count(), bytes: dead.bytes, ..State::default() };
        let (words, bits) = (dead.positions.words(), OnceLock::new());
        let room = words.len();
        if state.count > 0 {
            bits.get_or_init(|| words.map(AtomicU64::new).collect());
        }
        Self { bits, room, latest: SharedSeq::default(), state: state.into() }
    }

    #[inline]
    pub fn is_dead(&self, position: Position, seq: Seq) -> bool {
        self.bit(position) && (self.latest.get() <= seq || self.died_by(position, seq))
    }

    fn died_by(&self, position: Position, seq: Seq) -> bool {
        let mut state = self.state.lock();
        // The bit is read again because its commit may have been undone since.
        self.bit(position) && !state.died_after(position, seq)
    }

    #[inline]
    fn bit(&self, position: Position) -> bool {
        let word = self.bits.get().and_then(|bits| bits.get(position.index() / 64));
        word.is_some_and(|word| word.load(SeqCst) >> (position.0 % 64) & 1 == 1)
    }

    fn word_to_change(&self, position: Position) -> &AtomicU64 {
        let none_dead = || (0..self.room).map(|_| AtomicU64::new(0)).collect();
        &self.bits.get_or_init(none_dead)[position.index() / 64]
    }

    /// Marks a living version of `bytes` bytes dead from commit `seq` on.
    pub fn kill(&self, position: Position, bytes: u32, seq: Seq) {
        let mut state = self.state.lock();
        invariant::check(!self.bit(position), "a version dies once");
        state.recent.push(Death { position, bytes, seq });
        state.count += 1;
        state.bytes += u64::from(bytes);
        self.latest.set(seq);
        self.word_to_change(position).fetch_or(1 << (position.0 % 64), SeqCst);
    }

    /// Undoes the last [`DeadSet::kill`] that still stands, whose commit is not made after all.
    pub fn revive(&self) {
        let mut state = self.state.lock();
        let Some(Death { position, bytes, .. }) = state.recent.pop() else {
            return invariant::check(false, "only a dead version is revived");
        };
        state.by_position.remove(&position);
        state.count -= 1;
        state.bytes -= u64::from(bytes);
        self.word_to_change(position).fetch_and(!(1 << (position.0 % 64)), SeqCst);
    }

    /// How many documents and bytes are dead as of commit `seq`.
    pub fn totals(&self, seq: Seq) -> (u32, u64) {
        let state = self.state.lock();
        let later = state.deaths_after(seq);
        let bytes: u64 = later.iter().map(|death| u64::from(death.bytes)).sum();
        (state.count - later.len() as u32, state.bytes - bytes)
    }

    pub fn as_of(&self, seq: Seq) -> Dead {
        let state = self.state.lock();
        let positions = match self.bits.get() {
            Some(bits) => Bitmap::from_words(bits.iter().map(|word| word.load(SeqCst)).collect()),
            None => Bitmap::with_room(self.room),
        };
        let mut dead = Dead { positions, bytes: state.bytes };
        for death in state.deaths_after(seq) {
            dead.positions.set(death.position, false);
            dead.bytes -= u64::from(death.bytes);
        }
        dead
    }

    /// A copy without the commits of its deaths, for snapshots that come after them all. `None`
    /// if there is nothing to forget.
    pub fn renewed(&self) -> Option<Self> {
        let changed = !self.state.lock().recent.is_empty();
        changed.then(|| Self::new(&self.as_of(Seq::LATEST)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_snapshot_sees_past_any_number_of_later_deaths() {
        let set = DeadSet::new(&Dead::none(200));
        (1..=100).for_each(|n| set.kill(Position(n), 10, Seq(n.into())));
        let dead_at = |seq| (0..200).filter(|&n| set.is_dead(Position(n), Seq(seq))).count();
        assert_eq!([0, 10, 90, 100].map(dead_at), [0, 10, 90, 100]);

        set.revive();
        set.kill(Position(150), 10, Seq(100));
        assert!(!set.is_dead(Position(100), Seq::LATEST) && !set.is_dead(Position(150), Seq(10)));
        assert_eq!([10, 99, 100].map(dead_at), [10, 99, 100]);
        assert_eq!(set.totals(Seq(10)), (10, 100));
    }
}
