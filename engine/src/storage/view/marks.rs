//! What `Expire` records have done to a part.
//!
//! An `Expire` names a TTL index and a date. It does not list the documents, or it would cost work
//! for each. Instead it leaves a mark on every part, and a version is swept if a mark covers its date.
//!
//! For example, the index `seen_1` has a lifetime of 60 s. The sweep at 12:01:00 commits
//! `Expire { index: seen_1, through: 12:00:00 }`. A version with `seen: 11:59:30` is swept from
//! then on, even if the clock goes back or the lifetime becomes an hour.

use crate::storage::ids::IndexId;
use crate::storage::time::UnixMillis;
use ebbdb_index::Position;

/// The marks on one part.
#[derive(Clone, Debug, Default)]
pub struct ExpiryMarks {
    pub marks: Vec<Mark>,
    /// Earlier marks of a segment. What they cover is blank, and so in its dead set.
    pub buried: Vec<Mark>,
    /// The earliest deadline among the swept versions, whose bytes are waiting to be erased.
    pub since: Option<UnixMillis>,
}

/// The versions before a position have expired if `index` dates them no later than `through`.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub index: IndexId,
    pub through: UnixMillis,
    /// Later versions were written after the `Expire`, perhaps under a corrected clock.
    pub before: Position,
}

impl Mark {
    pub fn over_all(index: IndexId, through: UnixMillis) -> Self {
        Self { index, through, before: Position(u32::MAX) }
    }
}

impl ExpiryMarks {
    /// The date through which `index` has expired the version at `position`.
    #[inline]
    pub fn through(&self, index: IndexId, position: Position) -> Option<UnixMillis> {
        let marks = self.marks.iter().filter(|mark| mark.index == index && position < mark.before);
        marks.map(|mark| mark.through).max()
    }

    pub fn add(&mut self, new: Mark) {
        let covers = |a: &Mark, b: &Mark| {
            a.index == b.index && a.through >= b.through && a.before >= b.before
        };
        if !self.marks.iter().any(|old| covers(old, &new)) {
            self.marks.retain(|old| !covers(&new, old));
            self.marks.push(new);
        }
    }

    /// The date through which what `index` has expired is in the segment's dead set.
    #[inline]
    pub fn buried_through(&self, index: IndexId) -> Option<UnixMillis> {
        self.buried.iter().find(|mark| mark.index == index).map(|mark| mark.through)
    }

    /// Notes that all which `marks` cover is blank. They are what the marks were at `then`.
    pub fn bury(&mut self, marks: &[Mark], then: UnixMillis) {
        let is_marked = |old: &&Mark| self.marks.iter().any(|mark| mark.index == old.index);
        self.buried = marks.iter().filter(is_marked).copied().collect();
        let is_buried = |mark: &Mark| self.buried_through(mark.index) >= Some(mark.through);
        self.since = (!self.marks.iter().all(is_buried)).then_some(then);
    }

    /// Forgets an index whose swept versions have all been made dead.
    pub fn forget(&mut self, index: IndexId) {
        self.marks.retain(|mark| mark.index != index);
        self.buried.retain(|mark| mark.index != index);
    }

    pub fn note_swept(&mut self, deadline: UnixMillis) {
        self.since = Some(self.since.map_or(deadline, |since| since.min(deadline)));
    }
}
