//! A part's versions in the order in which a size limit takes them: by deadline, and then by age.
//!
//! A segment is written in that order, so its queue is mostly just a position. A memtable's is a heap. Either
//! is made when it is first needed, and is used only under the writer lock.

use super::{Body, Part};
use crate::Result;
use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::CollectionDef;
use crate::storage::ids::{IndexId, Order, Seq};
use crate::storage::time::{Lifetime, UnixMillis};
use ebbdb_index::Position;
use ebbdb_wal::Access;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A version's place in the queue. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    pub deadline: UnixMillis,
    pub order: Order,
    pub position: Position,
}

#[derive(Default)]
pub struct EvictionQueue {
    /// Those that the deadlines were worked out with.
    lifetimes: Vec<(IndexId, Lifetime)>,
    line: Option<Line>,
}

enum Line {
    Segment {
        /// `None` while the positions are in order, as they are until the lifetimes change.
        sorted: Option<Box<[Position]>>,
        /// Those before this place are dead for good.
        start: u32,
        next: u32,
        /// The standing that was last read from a record.
        known: Option<Standing>,
    },
    Memory {
        waiting: BinaryHeap<Reverse<Standing>>,
        /// Those that have left the heap for a commit which may not have been made.
        passed: Vec<Standing>,
        seen: u32,
    },
}

impl EvictionQueue {
    /// Goes back to the first version that is not dead for good. `committed` is the last commit that stands.
    pub fn rewind(&mut self, part: &Part, def: &CollectionDef, committed: Seq) -> Result<()> {
        let line = match &mut self.line {
            Some(line) if def.lifetimes().eq(self.lifetimes.iter().copied()) => line,
            stale => {
                let line = stale.insert(Line::of(part, def)?);
                self.lifetimes = def.lifetimes().collect();
                line
            }
        };
        // In a memtable, a version that is not born yet counts as dead too.
        let has_ended = |at| part.is_dead(at, committed) && part.is_dead(at, Seq::LATEST);
        match line {
            Line::Segment { sorted, start, next, .. } => {
                while *start < part.len() && has_ended(position_at(sorted, *start)) {
                    *start += 1;
                }
                *next = *start;
            }
            Line::Memory { waiting, passed, seen } => {
                waiting.extend(passed.drain(..).filter(|it| !has_ended(it.position)).map(Reverse));
                for position in (*seen..part.len()).map(Position).filter(|&at| !has_ended(at)) {
                    waiting.push(Reverse(standing_of(part, def, position)?));
                }
                *seen = part.len();
            }
        }
        Ok(())
    }

    /// The next version since [`EvictionQueue::rewind`] that is not dead, counting the commit being planned.
    pub fn next(&mut self, part: &Part, def: &CollectionDef) -> Result<Option<Standing>> {
        match &mut self.line {
            Some(Line::Segment { sorted, next, known, .. }) => {
                while *next < part.len() {
                    let position = position_at(sorted, *next);
                    *next += 1;
                    if !part.is_dead(position, Seq::LATEST) {
                        if known.is_none_or(|known| known.position != position) {
                            *known = Some(standing_of(part, def, position)?);
                        }
                        return Ok(*known);
                    }
                }
            }
            Some(Line::Memory { waiting, passed, .. }) => {
                while let Some(Reverse(first)) = waiting.pop() {
                    passed.push(first);
                    if !part.is_dead(first.position, Seq::LATEST) {
                        return Ok(Some(first));
                    }
                }
            }
            None => {}
        }
        Ok(None)
    }
}

impl Line {
    fn of(part: &Part, def: &CollectionDef) -> Result<Self> {
        let Body::Segment { file, .. } = &part.body else {
            return Ok(Self::Memory { waiting: BinaryHeap::new(), passed: Vec::new(), seen: 0 });
        };
        let (mut readable, mut all) = (Bitmap::full(file.len()), Vec::new());
        readable.remove_all(&file.blanks().positions);
        part.each_deadline(def, &readable, |position, deadline| all.push((deadline, position)))?;
        let sorted = (!all.is_sorted()).then(|| {
            all.sort_unstable();
            file.blanks().positions.members().chain(all.iter().map(|(_, at)| *at)).collect()
        });
        Ok(Self::Segment { sorted, start: 0, next: 0, known: None })
    }
}

fn position_at(sorted: &Option<Box<[Position]>>, place: u32) -> Position {
    sorted.as_ref().map_or(Position(place), |sorted| sorted[place as usize])
}

fn standing_of(part: &Part, def: &CollectionDef, position: Position) -> Result<Standing> {
    let record = part.record(position, Access::Lookup)?;
    Ok(Standing { deadline: def.deadline(&record.document), order: record.order, position })
}
