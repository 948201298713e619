//! Which versions of a part are gone.
//!
//! A version can be gone in three ways. It is *dead* once deleted or overwritten, *swept* once an
//! `Expire` has marked its date, and *due* when only the clock says so. One that has been blanked is in
//! the dead set, whichever way it went.

use super::{Body, Part};
use crate::Result;
use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::{CollectionDef, IndexDef};
use crate::storage::ids::Seq;
use crate::storage::segment::{Dated, Segment};
use crate::storage::time::{Lifetime, UnixMillis};
use bson::RawDocument;
use ebbdb_index::Position;
use ebbdb_wal::Access;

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
    /// Works out [`Part::safe_until`] after a change to the catalog or the marks.
    pub fn refresh(&mut self, def: &CollectionDef) {
        let first_deadline = |(index, ttl): (&IndexDef, Lifetime)| {
            let Some(dates) = self.as_segment().and_then(|file| file.dates(index.id)) else {
                return UnixMillis::MIN;
            };
            match self.expiry.through(index.id, Position(0)) {
                through if through < Some(dates.earliest) => ttl.deadline(dates.earliest),
                through if through > self.expiry.buried_through(index.id) => UnixMillis::MIN,
                through if through >= Some(dates.latest) => UnixMillis::NEVER,
                through => through.map_or(UnixMillis::MIN, |date| ttl.deadline(date)),
            }
        };
        self.safe_until = def.expiring().map(first_deadline).min().unwrap_or(UnixMillis::NEVER);
    }

    /// When a version expires, or `None` if it is swept.
    #[inline]
    pub fn deadline(
        &self,
        def: &CollectionDef,
        position: Position,
        document: &RawDocument,
    ) -> Option<UnixMillis> {
        let mut deadline = UnixMillis::NEVER;
        for (index, ttl) in def.expiring() {
            let Some(date) = index.date(document) else { continue };
            if Some(date) <= self.expiry.through(index.id, position) {
                return None;
            }
            deadline = deadline.min(ttl.deadline(date));
        }
        Some(deadline)
    }

    /// Calls `each` with the deadline of each of `positions`, in their order. None of them is blank.
    pub fn each_deadline(
        &self,
        def: &CollectionDef,
        positions: &Bitmap,
        mut each: impl FnMut(Position, UnixMillis),
    ) -> Result<()> {
        if let Some(file) = self.as_segment().filter(|_| !positions.is_empty()) {
            let (mut deadlines, mut has_trees) =
                (vec![UnixMillis::NEVER; file.len() as usize], true);
            for (index, ttl) in def.expiring() {
                has_trees &= file.each_date(index, |position, date| {
                    let deadline = &mut deadlines[position.index()];
                    *deadline = ttl.deadline(date).min(*deadline);
                })?;
            }
            if has_trees {
                positions
                    .members()
                    .for_each(|position| each(position, deadlines[position.index()]));
                return Ok(());
            }
        }
        let buffer = &mut Vec::new();
        for position in positions.members() {
            each(position, def.deadline(&self.record_in(position, Access::Scan, buffer)?.document));
        }
        Ok(())
    }

    /// When the last version here expires, as far as the footer tells. `None` if all are swept.
    ///
    /// An index counts only if it dates every document, since the others outlive its dates.
    pub fn last_deadline(&self, def: &CollectionDef) -> Option<UnixMillis> {
        let mut last = UnixMillis::NEVER;
        for (index, ttl) in def.expiring() {
            let dates = self.as_segment().and_then(|file| file.dates(index.id));
            let Some(dates) = dates.filter(|dates| dates.documents == self.len()) else { continue };
            if Some(dates.latest) <= self.expiry.through(index.id, Position(0)) {
                return None;
            }
            last = last.min(ttl.deadline(dates.latest));
        }
        Some(last)
    }

    /// Whether the footer shows that every version here is swept, or due at `now`.
    pub fn is_over_by(&self, def: &CollectionDef, now: UnixMillis) -> bool {
        self.last_deadline(def).is_none_or(|last| last <= now && last != UnixMillis::NEVER)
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
    /// later than `due`. Dead ones are among them, and blank ones may be.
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
                Ok(())
            }),
            Body::Segment { file, .. } => {
                self.unburied(file, index, due)?.map_or(Ok(()), |dated| dated.for_each(each))
            }
        }
    }

    /// The versions of this part's segment that [`Part::each_expired`] gives.
    pub fn unburied<'a>(
        &self,
        file: &'a Segment,
        index: &'a IndexDef,
        due: Option<UnixMillis>,
    ) -> Result<Option<Dated<'a>>> {
        let latest = self.expiry.through(index.id, Position(0)).max(due);
        latest
            .map(|latest| file.dated(index, self.expiry.buried_through(index.id), latest))
            .transpose()
    }

    /// Whether `index` dates some unswept version no later than `through`. Dead versions count, since
    /// their bytes must go on time as well.
    pub fn has_newly_due(&self, index: &IndexDef, through: UnixMillis) -> bool {
        let Some(file) = self.as_segment() else {
            return self.first_newly_due(index, through).is_some();
        };
        // Without a tree, or with a damaged one, assume that there is one: the record does no harm,
        // and the erasure that follows reports any damage.
        let dated = file.dated(index, self.expiry.through(index.id, Position(0)), through);
        !dated.is_ok_and(|dated| dated.at_most() == 0)
    }

    /// No version that `index` has not swept has a later date than this.
    pub fn last_unswept_date(&self, index: &IndexDef) -> Option<UnixMillis> {
        let is_unswept = |&(at, date): &_| Some(date) > self.expiry.through(index.id, at);
        let last = match &self.body {
            Body::Segment { file, .. } => Some((Position(0), file.dates(index.id)?.latest)),
            Body::Memory(memtable) => memtable.with_dates(index, |dates| {
                let dated = (0..).map(Position).zip(dates.iter().copied());
                dated.filter(is_unswept).max_by_key(|(_, date)| *date)
            }),
        };
        last.filter(is_unswept).map(|(_, date)| date)
    }

    /// The earliest date of those that are not blank, as far as it can be told quickly.
    pub fn first_newly_due(&self, index: &IndexDef, through: UnixMillis) -> Option<UnixMillis> {
        let swept = |position| self.expiry.through(index.id, position);
        match &self.body {
            Body::Memory(memtable) => memtable.with_dates(index, |dates| {
                let dated = (0..).map(Position).zip(dates.iter().copied());
                let due = dated.filter(|&(at, date)| date <= through && Some(date) > swept(at));
                due.map(|(_, date)| date).min()
            }),
            Body::Segment { file, .. } => match file.dated(index, swept(Position(0)), through) {
                Ok(dated) if !dated.is_costly() => {
                    dated.earliest(|_| true).unwrap_or(Some(through))
                }
                _ => Some(through),
            },
        }
    }
}
