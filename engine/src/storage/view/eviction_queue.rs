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
pub struct Rank {
    pub deadline: UnixMillis,
    pub order: Order,
    pub position: Position,
}

#[derive(Default)]
pub struct EvictionQueue {
    /// Those that the deadlines were worked out with.
    lifetimes: Vec<(IndexId, Lifetime)>,
    versions: Option<Versions>,
}

enum Versions {
    Segment {
        /// `None` while the positions are in order, as they are until the lifetimes change.
        sorted: Option<Box<[Position]>>,
        /// Those before this place are dead for good.
        start: u32,
        next: u32,
        /// The rank that was last read from a record.
        known: Option<Rank>,
    },
    Memory {
        waiting: BinaryHeap<Reverse<Rank>>,
        /// Those that have left the heap for a commit which may not have been made.
        passed: Vec<Rank>,
        seen: u32,
    },
}

impl EvictionQueue {
    /// Goes back to the first version that is not dead for good. `committed` is the last commit that stands.
    pub fn rewind(&mut self, part: &Part, def: &CollectionDef, committed: Seq) -> Result<()> {
        let versions = match &mut self.versions {
            Some(versions) if def.lifetimes().eq(self.lifetimes.iter().copied()) => versions,
            stale => {
                let versions = stale.insert(Versions::of(part, def)?);
                self.lifetimes = def.lifetimes().collect();
                versions
            }
        };
        // In a memtable, a version that is not born yet counts as dead too.
        let has_ended = |at| part.is_dead(at, committed) && part.is_dead(at, Seq::LATEST);
        match versions {
            Versions::Segment { sorted, start, next, .. } => {
                while *start < part.len() && has_ended(position_at(sorted, *start)) {
                    *start += 1;
                }
                *next = *start;
            }
            Versions::Memory { waiting, passed, seen } => {
                waiting.extend(passed.drain(..).filter(|it| !has_ended(it.position)).map(Reverse));
                for position in (*seen..part.len()).map(Position).filter(|&at| !has_ended(at)) {
                    waiting.push(Reverse(rank_of(part, def, position)?));
                }
                *seen = part.len();
            }
        }
        Ok(())
    }

    /// The next version since [`EvictionQueue::rewind`] that is not dead, counting the commit being planned.
    pub fn next(&mut self, part: &Part, def: &CollectionDef) -> Result<Option<Rank>> {
        match &mut self.versions {
            Some(Versions::Segment { sorted, next, known, .. }) => {
                while *next < part.len() {
                    let position = position_at(sorted, *next);
                    *next += 1;
                    if !part.is_dead(position, Seq::LATEST) {
                        if known.is_none_or(|known| known.position != position) {
                            *known = Some(rank_of(part, def, position)?);
                        }
                        return Ok(*known);
                    }
                }
            }
            Some(Versions::Memory { waiting, passed, .. }) => {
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

impl Versions {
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

fn rank_of(part: &Part, def: &CollectionDef, position: Position) -> Result<Rank> {
    let record = part.record(position, Access::Lookup)?;
    Ok(Rank { deadline: def.deadline(&record.document), order: record.order, position })
}
