//! The dead versions of a segment that must be erased now, and since when.
//!
//! Not every dead version is *owed*. One whose successor has a later deadline may *linger* until its
//! own, which is what makes extending a deadline cheap.
//!
//! A position counts only if it is also dead. So a commit that is undone need not take it back.

use crate::storage::bitmap::Bitmap;
use crate::storage::time::UnixMillis;
use ebbdb_index::Position;
use parking_lot::Mutex;
use std::time::Duration;

pub struct Owed {
    state: Mutex<State>,
}

struct State {
    /// A position stays here until its zeros are durable.
    positions: Bitmap,
    since: Option<UnixMillis>,
    /// The same, for those that were added after the last [`Owed::begin_blanking`].
    later_since: Option<UnixMillis>,
}

impl State {
    fn note(&mut self, since: UnixMillis) {
        for earliest in [&mut self.since, &mut self.later_since] {
            *earliest = Some(earliest.map_or(since, |other| other.min(since)));
        }
    }
}

impl Owed {
    pub(super) fn none(len: u32) -> Self {
        let state = State { positions: Bitmap::empty(len), since: None, later_since: None };
        Self { state: state.into() }
    }

    pub fn add(&self, position: Position, since: UnixMillis) {
        let mut state = self.state.lock();
        state.positions.set(position, true);
        state.note(since);
    }

    pub fn add_all(&self, positions: &Bitmap, since: UnixMillis) {
        if !positions.is_empty() {
            let mut state = self.state.lock();
            state.positions.add_all(positions);
            state.note(since);
        }
    }

    pub fn contains(&self, position: Position) -> bool {
        self.state.lock().positions.contains(position)
    }

    /// Those that are `dead`.
    pub fn among(&self, dead: &Bitmap) -> Bitmap {
        let mut positions = self.state.lock().positions.clone();
        positions.keep_only(dead);
        positions
    }

    /// At least as many as there are.
    pub fn count(&self) -> u32 {
        self.state.lock().positions.count()
    }

    /// When the first of them ended.
    pub fn since(&self) -> Option<UnixMillis> {
        self.state.lock().since
    }

    /// Gives those that are `dead`, which are about to be blanked.
    pub fn begin_blanking(&self, dead: &Bitmap) -> Bitmap {
        self.state.lock().later_since = None;
        self.among(dead)
    }

    /// Adds the swept versions that are blanked with them. The caller holds the writer lock, so a
    /// position that is not `dead` by now was owed by a commit that has been undone.
    pub fn join_blanking(&self, positions: &Bitmap, since: UnixMillis, dead: &Bitmap) {
        let mut state = self.state.lock();
        state.positions.add_all(positions);
        state.positions.keep_only(dead);
        state.since = Some(state.since.map_or(since, |other| other.min(since)));
    }

    /// Notes that the zeros are durable. What is left has ended since the blanking `began`, or about then.
    pub fn end_blanking(&self, blanked: &Bitmap, began: UnixMillis) {
        let state = &mut *self.state.lock();
        state.positions.remove_all(blanked);
        state.since = (!state.positions.is_empty()).then(|| state.later_since.unwrap_or(began));
    }

    pub fn move_back(&self, step: Duration) {
        let State { since, later_since, .. } = &mut *self.state.lock();
        [since, later_since].into_iter().flatten().for_each(|time| *time = time.minus(step));
    }
}
