//! A part of a collection, which is a segment or a memtable, with what has expired in it.
//!
//! A version can be gone in three ways. It is *dead* once deleted or overwritten, *swept* once an
//! `Expire` has marked its date, and *due* when only the clock says so.

use super::id_map::SegmentSlot;
use super::marks::ExpiryMarks;
use crate::Result;
use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::{CollectionDef, IndexDef};
use crate::storage::ids::{Order, Seq};
use crate::storage::memtable::Memtable;
use crate::storage::record::{HashedKey, Record};
use crate::storage::segment::{Dead, DeadSet, Segment};
use crate::storage::time::{Lifetime, UnixMillis};
use ebbdb_index::Position;
use std::sync::Arc;

#[derive(Clone)]
pub struct Part {
    pub body: Body,
    pub expiry: ExpiryMarks,
    /// At any earlier time, no version here is swept or due, so a read need not work out deadlines.
    /// If some version is swept, or the part is a memtable with a TTL index, there is no such time,
    /// and this is `MIN`. [`Part::refresh`] works it out.
    pub safe_until: UnixMillis,
    /// Its place in the collection's id map, if it has one.
    pub slot: Option<Arc<SegmentSlot>>,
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

/// Which versions count as expired.
#[derive(Clone, Copy)]
pub enum Expired {
    /// Only those that are swept. The clock plays no part, so the answer is final.
    ByLog,
    /// Those that are swept, and those that are due at this time.
    ByClock(UnixMillis),
}

impl Expired {
    /// The time at which versions are due, if any can be. No deadline is as early as `MIN`.
    fn due_at(self) -> Option<UnixMillis> {
        match self {
            Self::ByClock(now) if now > UnixMillis::MIN => Some(now),
            Self::ByClock(_) | Self::ByLog => None,
        }
    }
}

impl Part {
    pub fn memory() -> Self {
        Self::new(Body::Memory(Arc::default()), ExpiryMarks::default())
    }

    pub fn segment(file: Arc<Segment>, dead: &Dead, expiry: ExpiryMarks) -> Self {
        Self::new(Body::Segment { file, dead: Arc::new(DeadSet::new(dead)) }, expiry)
    }

    fn new(body: Body, expiry: ExpiryMarks) -> Self {
        Self { body, expiry, safe_until: UnixMillis::MIN, slot: None, written: UnixMillis::MIN }
    }

    pub fn written_at(self, written: UnixMillis) -> Self {
        Self { written, ..self }
    }

    /// A time no later than the one at which it was written, from which its documents have waited
    /// to be split more finely. No file records it, so it is `MIN` for what an earlier run wrote.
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
    pub fn find(&self, sought: &HashedKey<'_>, seq: Seq) -> Result<Option<Located<'_>>> {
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
    pub fn not_dead(&self) -> (u32, u64) {
        match &self.body {
            Body::Segment { file, dead } => {
                let (count, bytes) = dead.totals(Seq::LATEST);
                (file.len() - count, file.document_bytes().saturating_sub(bytes))
            }
            Body::Memory(memtable) => memtable.not_dead(),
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
            earliest.filter(unswept).map_or(UnixMillis::MIN, |date| ttl.deadline(date))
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

    /// When the last version here expires, as far as the footer tells. `None` if all are swept.
    ///
    /// An index counts only if it dates every document, since the others outlive its dates.
    pub fn last_deadline(&self, def: &CollectionDef) -> Option<UnixMillis> {
        let mut last = UnixMillis::NEVER;
        for (index, ttl) in def.expiring() {
            let tree = self.as_segment().and_then(|file| file.tree(index.id));
            let Some(tree) = tree.filter(|tree| tree.dates.documents == self.len()) else {
                continue;
            };
            if Some(tree.dates.latest) <= self.expiry.through(index.id, Position(0)) {
                return None;
            }
            last = last.min(ttl.deadline(tree.dates.latest));
        }
        Some(last)
    }

    /// Whether the footer shows that every version here is swept, or due at `now`.
    pub fn is_over_by(&self, def: &CollectionDef, now: UnixMillis) -> bool {
        self.last_deadline(def).is_none_or(|last| last <= now)
    }

    /// The versions that at commit `seq` are dead or `expired`, and how many there are in all.
    pub fn gone(&self, def: &CollectionDef, seq: Seq, expired: Expired) -> Result<(Bitmap, u32)> {
        let (len, now) = (self.len(), expired.due_at());
        if self.last_deadline(def) <= now {
            return Ok((Bitmap::full(len), len));
        }
        let mut gone = match &self.body {
            Body::Segment { dead, .. } => dead.as_of(seq).positions,
            Body::Memory(memtable) => memtable.dead(len, seq),
        };
        for (index, ttl) in def.expiring() {
            self.each_expired(index, now.map(|now| ttl.due_through(now)), |position| {
                // A memtable may have grown since its length was taken.
                if position.0 < len {
                    gone.set(position, true);
                }
            })?;
        }
        Ok((gone, len))
    }

    /// How many versions are not [`Part::gone`].
    pub fn count(&self, def: &CollectionDef, seq: Seq, expired: Expired) -> Result<u32> {
        match &self.body {
            Body::Segment { file, dead }
                if expired.due_at().unwrap_or(UnixMillis::MIN) < self.safe_until =>
            {
                Ok(file.len() - dead.totals(seq).0)
            }
            _ => self.gone(def, seq, expired).map(|(gone, len)| len - gone.count()),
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
                        // A damaged tree can name any position. Reading that one reports it.
                        let (_, position) = file.entry(tree, rank)?;
                        if position.0 < file.len() {
                            each(position);
                        }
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
