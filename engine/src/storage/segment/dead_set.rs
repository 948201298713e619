//! The positions of a segment whose documents were deleted or overwritten.
//!
//! A bit says that a version is dead. For deaths since the last flush the commit is kept as well,
//! so that a snapshot taken before it still sees the version.

use crate::storage::bitmap::Bitmap;
use crate::storage::ids::{IndexId, Seq, SharedSeq};
use ebbdb_index::Position;
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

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
    /// Changed only under the lock on `state`.
    bits: Box<[AtomicU64]>,
    /// No death is later than this.
    latest: SharedSeq,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    count: u32,
    bytes: u64,
    /// The commit and the size of each recent death.
    recent: foldhash::HashMap<Position, (Seq, u32)>,
    /// For each index, some ranks of its tree that are all dead from that commit on. Without this,
    /// taking documents from the front of a queue would pass over all those taken before.
    dead_runs: Vec<(IndexId, Range<usize>, Seq)>,
}

impl DeadSet {
    pub fn new(dead: &Dead) -> Self {
        let bits = dead.positions.words().iter().map(|&word| word.into()).collect();
        let state = State { count: dead.positions.count(), bytes: dead.bytes, ..State::default() };
        Self { bits, latest: SharedSeq::default(), state: state.into() }
    }

    #[inline]
    pub fn is_dead(&self, position: Position, seq: Seq) -> bool {
        self.bit(position) && (self.latest.get() <= seq || self.died_by(position, seq))
    }

    fn died_by(&self, position: Position, seq: Seq) -> bool {
        let state = self.state.lock();
        // The bit is read again because its commit may have been undone since.
        self.bit(position) && state.recent.get(&position).is_none_or(|(died, _)| *died <= seq)
    }

    #[inline]
    fn bit(&self, position: Position) -> bool {
        let word = self.bits.get(position.index() / 64);
        word.is_some_and(|word| word.load(SeqCst) >> (position.0 % 64) & 1 == 1)
    }

    /// Marks a living version of `bytes` bytes dead from commit `seq` on.
    pub fn kill(&self, position: Position, bytes: u32, seq: Seq) {
        let mut state = self.state.lock();
        state.recent.insert(position, (seq, bytes));
        state.count += 1;
        state.bytes += u64::from(bytes);
        self.latest.set(seq);
        self.bits[position.index() / 64].fetch_or(1 << (position.0 % 64), SeqCst);
    }

    /// Undoes a [`DeadSet::kill`] whose commit is not made after all.
    pub fn revive(&self, position: Position) {
        let mut state = self.state.lock();
        if let Some((_, bytes)) = state.recent.remove(&position) {
            state.count -= 1;
            state.bytes -= u64::from(bytes);
            self.bits[position.index() / 64].fetch_and(!(1 << (position.0 % 64)), SeqCst);
        }
    }

    /// How many documents and bytes are dead as of commit `seq`.
    pub fn totals(&self, seq: Seq) -> (u32, u64) {
        let state = self.state.lock();
        self.later_deaths(&state, seq)
            .fold((state.count, state.bytes), |(count, bytes), (_, len)| {
                (count - 1, bytes - u64::from(len))
            })
    }

    pub fn as_of(&self, seq: Seq) -> Dead {
        let state = self.state.lock();
        let words = self.bits.iter().map(|word| word.load(SeqCst)).collect();
        let mut dead = Dead { positions: Bitmap::from_words(words), bytes: state.bytes };
        for (position, bytes) in self.later_deaths(&state, seq) {
            dead.positions.set(position, false);
            dead.bytes -= u64::from(bytes);
        }
        dead
    }

    /// A copy without the commits of its deaths, for snapshots that come after them all. `None`
    /// if there is nothing to forget.
    pub fn renewed(&self) -> Option<Self> {
        let changed = !self.state.lock().recent.is_empty();
        changed.then(|| Self::new(&self.as_of(Seq::LATEST)))
    }

    /// The ranks around `rank` in `index`'s tree that are known to be dead as of commit `seq`.
    pub fn dead_run(&self, index: IndexId, rank: usize, seq: Seq) -> Option<Range<usize>> {
        let state = self.state.lock();
        let (_, run, since) = state.dead_runs.iter().find(|(other, ..)| *other == index)?;
        (run.contains(&rank) && *since <= seq).then(|| run.clone())
    }

    /// Remembers that these ranks are dead as of `seq`, a commit that can no longer be undone.
    pub fn note_dead_run(&self, index: IndexId, run: Range<usize>, seq: Seq) {
        let runs = &mut self.state.lock().dead_runs;
        runs.retain(|(other, ..)| *other != index);
        runs.push((index, run, seq));
    }

    fn later_deaths<'a>(
        &self,
        state: &'a State,
        seq: Seq,
    ) -> impl Iterator<Item = (Position, u32)> + 'a {
        let recent = (self.latest.get() > seq).then_some(&state.recent).into_iter().flatten();
        recent
            .filter(move |(_, (died, _))| *died > seq)
            .map(|(position, (_, len))| (*position, *len))
    }
}
