//! The parts that a scan of one range has yet to open, in the order in which they are due.
//!
//! Opening a cursor reads documents, and where keys ascend with time, a short scan needs few of the
//! parts. A part is placed by the head of its first key.

use crate::storage::record::key_head;
use crate::storage::segment::TreeReader;
use crate::storage::view::Part;
use ebbdb_index::{Direction, MutableTree};
use std::cmp::Reverse;
use std::ops::RangeInclusive;

/// A key's head as a number that rises as the scan goes on, whatever its direction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Progress(u128);

pub struct WaitingParts<'a> {
    direction: Direction,
    /// Each with the first head that it may have. The one that is due first comes last.
    parts: Vec<(Progress, Waiting<'a>)>,
}

#[derive(Clone, Copy)]
pub enum Waiting<'a> {
    Segment(WaitingSegment<'a>),
    /// Which of the scan's memtables it is.
    Memtable(usize),
}

#[derive(Clone, Copy)]
pub struct WaitingSegment<'a> {
    pub part: &'a Part,
    pub tree: TreeReader<'a>,
    last: Progress,
}

impl<'a> WaitingParts<'a> {
    pub fn new(direction: Direction) -> Self {
        Self { direction, parts: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.parts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn clear(&mut self) {
        self.parts.clear();
    }

    /// `heads` are those of the tree's keys. [`WaitingParts::sort`] must follow the last segment.
    #[inline]
    pub fn add_segment(
        &mut self,
        part: &'a Part,
        tree: TreeReader<'a>,
        heads: &RangeInclusive<u128>,
    ) {
        let (first, last) = self.ends(heads);
        self.parts.push((first, Waiting::Segment(WaitingSegment { part, tree, last })));
    }

    #[inline]
    pub fn sort(&mut self) {
        self.parts.sort_unstable_by_key(|(first, _)| Reverse(*first));
    }

    /// Takes over a memtable whose keys all come later in the `sought` heads than another part's
    /// first, or after them. False if the scan must open it now.
    #[inline]
    pub fn put_off_memtable(
        &mut self,
        number: usize,
        tree: &MutableTree,
        sought: &RangeInclusive<u128>,
    ) -> bool {
        let Some(&(soonest, _)) = self.parts.last() else { return false };
        let Some(entry) = tree.first(self.direction) else { return true };
        let (first, (start, end)) = (self.progress(key_head(entry.key())), self.ends(sought));
        if first <= soonest.max(start) {
            return false;
        }
        // One that begins past the range would wait in vain, and be checked at each document.
        if first <= end {
            let place = self.parts.partition_point(|(other, _)| *other > first);
            self.parts.insert(place, (first, Waiting::Memtable(number)));
        }
        true
    }

    /// Whether some part may have a key that comes no later than `key`.
    #[inline]
    pub fn is_due_at(&self, key: &[u8]) -> bool {
        self.parts.last().is_some_and(|(first, _)| *first <= self.progress(key_head(key)))
    }

    /// Takes out the part that is due first.
    #[inline]
    pub fn pop(&mut self) -> Option<Waiting<'a>> {
        self.parts.pop().map(|(_, part)| part)
    }

    /// Whether parts are waiting, and all their keys come after all of `segment`'s.
    #[inline]
    pub fn come_after(&self, segment: &WaitingSegment) -> bool {
        self.parts.last().is_some_and(|(first, _)| segment.last < *first)
    }

    #[inline]
    fn progress(&self, head: u128) -> Progress {
        Progress(if self.direction == Direction::Ascending { head } else { !head })
    }

    /// The end of `heads` that the scan meets first, and the other.
    #[inline]
    fn ends(&self, heads: &RangeInclusive<u128>) -> (Progress, Progress) {
        let (low, high) = (self.progress(*heads.start()), self.progress(*heads.end()));
        if self.direction == Direction::Ascending { (low, high) } else { (high, low) }
    }
}
