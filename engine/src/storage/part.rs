//! A part of a collection, which is a segment or a memtable, with what has expired in it.
//!
//! A version can be gone in three ways. It is *dead* once deleted or overwritten, *swept* once an
//! `Expire` has marked its date, and *due* when only the clock says so.

use super::bitmap::Bitmap;
use super::catalog::{CollectionDef, IndexDef};
use super::ids::{IndexId, Order, Seq};
use super::memtable::Memtable;
use super::routing::Lane;
use super::segment::{Dead, DeadSet, Record, Segment, Sought};
use super::time::{Lifetime, UnixMillis};
use crate::Result;
use ebbdb_index::Position;
use std::sync::Arc;

#[derive(Clone)]
pub struct Part {
    pub body: Body,
    pub expiry: Expiry,
    /// Nothing here is swept, and nothing is due before this time. Reads of most parts need to
    /// know no more. [`Part::refresh`] works it out.
    pub safe_until: UnixMillis,
    /// Its place in the collection's router, if it has one.
    pub lane: Option<Arc<Lane>>,
    written: UnixMillis,
}

#[derive(Clone)]
pub enum Body {
    Segment { file: Arc<Segment>, dead: Arc<DeadSet> },
    Memory(Arc<Memtable>),
}

/// One version, and where it lies.
#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub part: &'a Part,
    pub position: Position,
    pub record: Record<'a>,
}

/// What `Expire` records have done to a part.
#[derive(Clone, Debug, Default)]
pub struct Expiry {
    pub marks: Vec<Mark>,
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

impl Expiry {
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

    pub fn note_swept(&mut self, deadline: UnixMillis) {
        self.since = Some(self.since.map_or(deadline, |since| since.min(deadline)));
    }
}

impl Part {
    pub fn memory() -> Self {
        Self::new(Body::Memory(Arc::default()), Expiry::default())
    }

    pub fn segment(file: Arc<Segment>, dead: &Dead, expiry: Expiry) -> Self {
        Self::new(Body::Segment { file, dead: Arc::new(DeadSet::new(dead)) }, expiry)
    }

    fn new(body: Body, expiry: Expiry) -> Self {
        Self { body, expiry, safe_until: UnixMillis::DAWN, lane: None, written: UnixMillis::DAWN }
    }

    pub fn written_at(self, written: UnixMillis) -> Self {
        Self { written, ..self }
    }

    /// Since when its documents have waited to be cut finer. `DAWN` if that was before the store
    /// was opened.
    pub fn written(&self) -> UnixMillis {
        match &self.body {
            Body::Segment { .. } => self.written,
            Body::Memory(memtable) => memtable.first_written(),
        }
    }

    pub fn as_segment(&self) -> Option<&Arc<Segment>> {
        match &self.body {
            Body::Segment { file, .. } => Some(file),
            Body::Memory(_) => None,
        }
    }

    /// Whether both are the same segment or memtable, perhaps at different times.
    pub fn is(&self, other: &Self) -> bool {
        match (&self.body, &other.body) {
            (Body::Segment { file: a, .. }, Body::Segment { file: b, .. }) => a.id == b.id,
            (Body::Memory(a), Body::Memory(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    /// The number of versions, gone or not.
    pub fn len(&self) -> u32 {
        match &self.body {
            Body::Segment { file, .. } => file.len(),
            Body::Memory(memtable) => memtable.len(),
        }
    }

    #[inline]
    pub fn record(&self, position: Position) -> Result<Record<'_>> {
        match &self.body {
            Body::Segment { file, .. } => file.record(position),
            Body::Memory(memtable) => Ok(memtable.record(position)),
        }
    }

    #[inline]
    pub fn is_dead(&self, position: Position, seq: Seq) -> bool {
        match &self.body {
            Body::Segment { dead, .. } => dead.is_dead(position, seq),
            Body::Memory(memtable) => memtable.is_dead(position, seq),
        }
    }

    /// The version with this `_id` that is not dead at `seq`.
    #[inline]
    pub fn find(&self, sought: &Sought<'_>, seq: Seq) -> Result<Option<Located<'_>>> {
        let found = match &self.body {
            Body::Segment { file, dead } => {
                file.find(sought, |position| !dead.is_dead(position, seq))?
            }
            Body::Memory(memtable) => (memtable.find(sought.key, &sought.probe, seq))
                .filter(|&position| !memtable.is_dead(position, seq))
                .map(|position| (position, memtable.record(position))),
        };
        Ok(found.map(|(position, record)| Located { part: self, position, record }))
    }

    /// How many documents and bytes are not dead, counting the commit being planned.
    pub fn living(&self) -> (u32, u64) {
        match &self.body {
            Body::Segment { file, dead } => {
                let (count, bytes) = dead.totals(Seq::LATEST);
                (file.len() - count, file.document_bytes().saturating_sub(bytes))
            }
            Body::Memory(memtable) => memtable.living(),
        }
    }

    pub fn last_order(&self) -> Order {
        match &self.body {
            Body::Segment { file, .. } => file.last_order(),
            Body::Memory(memtable) => memtable.last_order(),
        }
    }

    /// Works out [`Part::safe_until`] after a change to the catalog or the marks.
    pub fn refresh(&mut self, def: &CollectionDef) {
        let first_deadline = |(index, ttl): (&IndexDef, Lifetime)| {
            let tree = self.as_segment().and_then(|file| file.tree(index.id));
            let earliest = tree.map(|tree| tree.dates.earliest);
            let unswept =
                |&date: &UnixMillis| Some(date) > self.expiry.through(index.id, Position(0));
            earliest.filter(unswept).map_or(UnixMillis::DAWN, |date| ttl.deadline(date))
        };
        self.safe_until = def.expiring().map(first_deadline).min().unwrap_or(UnixMillis::NEVER);
    }

    /// When a version expires, or `None` if it is swept.
    #[inline]
    pub fn deadline(
        &self,
        def: &CollectionDef,
        position: Position,
        record: Record<'_>,
    ) -> Option<UnixMillis> {
        let mut deadline = UnixMillis::NEVER;
        for (index, ttl) in def.expiring() {
            let Some(date) = index.date(record.document) else { continue };
            if Some(date) <= self.expiry.through(index.id, position) {
                return None;
            }
            deadline = deadline.min(ttl.deadline(date));
        }
        Some(deadline)
    }

    /// When the last version here expires, as far as the footer tells; `DAWN` if all are swept.
    ///
    /// An index counts only if it dates every document, since the others outlive its dates.
    pub fn last_deadline(&self, def: &CollectionDef) -> UnixMillis {
        let deadlines = def.expiring().filter_map(|(index, ttl)| {
            let dates = self.as_segment()?.tree(index.id)?.dates;
            let swept = Some(dates.latest) <= self.expiry.through(index.id, Position(0));
            let deadline = if swept { UnixMillis::DAWN } else { ttl.deadline(dates.latest) };
            (dates.documents == self.len()).then_some(deadline)
        });
        deadlines.min().unwrap_or(UnixMillis::NEVER)
    }

    /// The versions that at commit `seq` are dead, swept, or due at `now`, and how many there are
    /// in all. With `DAWN` for `now`, the clock plays no part.
    pub fn gone(&self, def: &CollectionDef, seq: Seq, now: UnixMillis) -> Result<(Bitmap, u32)> {
        let len = self.len();
        if self.last_deadline(def) <= now {
            return Ok((Bitmap::full(len), len));
        }
        let mut gone = match &self.body {
            Body::Segment { dead, .. } => dead.as_of(seq).positions,
            Body::Memory(memtable) => memtable.dead(len, seq),
        };
        for (index, ttl) in def.expiring() {
            let due = (now > UnixMillis::DAWN).then(|| ttl.due_through(now));
            self.each_expired(index, due, |position| gone.set(position, position.0 < len))?;
        }
        Ok((gone, len))
    }

    /// How many versions are not [`Part::gone`].
    pub fn count(&self, def: &CollectionDef, seq: Seq, now: UnixMillis) -> Result<u32> {
        match &self.body {
            Body::Segment { file, dead } if now < self.safe_until => {
                Ok(file.len() - dead.totals(seq).0)
            }
            _ => self.gone(def, seq, now).map(|(gone, len)| len - gone.count()),
        }
    }

    /// Calls `each`, perhaps more than once, with the versions that `index` has swept or dates no
    /// later than `due`. Dead ones are among them.
    pub fn each_expired(
        &self,
        index: &IndexDef,
        due: Option<UnixMillis>,
        mut each: impl FnMut(Position),
    ) -> Result<()> {
        let through = |position| self.expiry.through(index.id, position).max(due);
        let Some(latest) = through(Position(0)) else { return Ok(()) };
        match &self.body {
            Body::Memory(memtable) => memtable.with_dates(index, |dates| {
                let dated = (0..).map(Position).zip(dates);
                dated
                    .filter(|&(position, &date)| date <= latest && Some(date) <= through(position))
                    .for_each(|(position, _)| each(position));
            }),
            Body::Segment { file, .. } => match file.tree(index.id) {
                Some(tree) if tree.dates.earliest > latest => {}
                Some(tree) => {
                    for rank in file.ranks(tree, &index.date_range(None, latest))? {
                        each(file.entry(tree, rank)?.1);
                    }
                }
                None => {
                    for position in (0..file.len()).map(Position) {
                        if index.date(file.record(position)?.document).is_some_and(|d| d <= latest)
                        {
                            each(position);
                        }
                    }
                }
            },
        }
        Ok(())
    }

    /// If `index` dates some unswept version no later than `through`: a date that is no later than
    /// that of any such version. Dead versions count, since their bytes must go on time as well.
    pub fn first_newly_due(&self, index: &IndexDef, through: UnixMillis) -> Option<UnixMillis> {
        let swept = |position| self.expiry.through(index.id, position);
        match &self.body {
            Body::Memory(memtable) => memtable.with_dates(index, |dates| {
                let dated = (0..).map(Position).zip(dates.iter().copied());
                let due = dated.filter(|&(at, date)| date <= through && Some(date) > swept(at));
                due.map(|(_, date)| date).min()
            }),
            Body::Segment { .. } if swept(Position(0)) >= Some(through) => None,
            Body::Segment { file, .. } => {
                // Without a tree, or with a damaged one, assume that there is one: the record
                // does no harm, and the rewrite that follows reports any damage.
                let Some(tree) = file.tree(index.id) else { return Some(through) };
                let range = || index.date_range(swept(Position(0)), through);
                let any = tree.dates.earliest <= through
                    && !file.ranks(tree, &range()).is_ok_and(|ranks| ranks.is_empty());
                any.then_some(tree.dates.earliest)
            }
        }
    }
}
