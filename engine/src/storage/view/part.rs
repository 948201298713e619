//! A part of a collection, which is a segment or a memtable, with what has expired in it.

use super::eviction_queue::EvictionQueue;
use super::id_map::SegmentSlot;
use super::marks::ExpiryMarks;
use crate::Result;
use crate::reports::stats::Amount;
use crate::storage::bitmap::Bitmap;
use crate::storage::ids::{Order, Seq};
use crate::storage::memtable::Memtable;
use crate::storage::record::{HashedKey, Record};
use crate::storage::segment::{Dead, DeadSet, Segment};
use crate::storage::time::UnixMillis;
use ebbdb_index::Position;
use ebbdb_wal::Access;
use parking_lot::Mutex;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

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
    pub eviction_queue: Arc<Mutex<EvictionQueue>>,
    /// For a segment that this run has made, see [`Part::first_write`]. Otherwise it is `MIN`.
    first_write: UnixMillis,
}

#[derive(Clone)]
pub enum Body {
    Segment { file: Arc<Segment>, dead: Arc<DeadSet> },
    Memory(Arc<Memtable>),
}

/// One version, and where it lies.
pub struct Located<'a> {
    pub part: &'a Part,
    pub position: Position,
    pub record: Record<'a>,
}

impl Located<'_> {
    #[inline]
    pub fn borrowed(&self) -> Located<'_> {
        let record =
            Record { document: Cow::Borrowed(&self.record.document), order: self.record.order };
        Located { part: self.part, position: self.position, record }
    }
}

impl Part {
    /// All its versions that are not blank.
    pub fn stored(&self) -> Amount {
        let all = |count: u32, bytes| Amount { count: count.into(), bytes };
        match &self.body {
            Body::Segment { file, .. } => {
                let blanks = file.blanks();
                all(file.len(), file.document_bytes()) - all(blanks.positions.count(), blanks.bytes)
            }
            Body::Memory(memtable) => all(memtable.len(), memtable.document_bytes()),
        }
    }

    pub fn memory() -> Self {
        Self::new(Body::Memory(Arc::default()), ExpiryMarks::default())
    }

    pub fn segment(file: Arc<Segment>, dead: &Dead, expiry: ExpiryMarks) -> Self {
        Self::new(Body::Segment { file, dead: Arc::new(DeadSet::new(dead)) }, expiry)
    }

    fn new(body: Body, expiry: ExpiryMarks) -> Self {
        let (safe_until, first_write) = (UnixMillis::MIN, UnixMillis::MIN);
        Self { body, expiry, safe_until, slot: None, eviction_queue: Arc::default(), first_write }
    }

    /// Says that this segment's versions were copied from `inputs` at the time `began`.
    pub fn copied_from(self, inputs: &[Part], began: UnixMillis) -> Self {
        // A memtable's times lie ahead if the clock has stepped back.
        let first_write = inputs.iter().map(Self::first_write).fold(began, UnixMillis::min);
        Self { first_write, ..self }
    }

    /// None of its versions was written earlier, so none has waited longer for erasure, whatever its
    /// deadline. It serves only reports.
    pub fn first_write(&self) -> UnixMillis {
        let Body::Memory(memtable) = &self.body else { return self.first_write };
        let mut positions = (0..memtable.len()).map(Position);
        positions.find_map(|at| memtable.written(at, Seq::LATEST)).unwrap_or(UnixMillis::MIN)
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

    /// The version at a position that is not blank.
    #[inline(always)]
    pub fn record(&self, position: Position, access: Access) -> Result<Record<'_>> {
        match &self.body {
            Body::Segment { file, .. } => file.record(position, access),
            Body::Memory(memtable) => Ok(memtable.record(position)),
        }
    }

    /// As [`Part::record`], with a `buffer` that the caller uses again.
    #[inline]
    pub fn record_in<'b>(
        &'b self,
        position: Position,
        access: Access,
        buffer: &'b mut Vec<u8>,
    ) -> Result<Record<'b>> {
        match &self.body {
            Body::Segment { file, .. } => file.record_in(position, access, buffer),
            Body::Memory(memtable) => Ok(memtable.record(position)),
        }
    }

    /// The versions that are dead at commit `seq`.
    pub fn dead(&self, seq: Seq) -> Bitmap {
        match &self.body {
            Body::Segment { dead, .. } => dead.as_of(seq).positions,
            Body::Memory(memtable) => memtable.dead(memtable.len(), seq),
        }
    }

    /// Those of the versions that are `gone` at commit `seq` which are owed or swept. So that no length
    /// is read, their size is taken from the part's average.
    pub fn backlog_among(&self, gone: &Bitmap, seq: Seq) -> Amount {
        if gone.is_empty() {
            return Amount::default();
        }
        let dead = self.dead(seq);
        let (owed, bytes) = match &self.body {
            Body::Segment { file, .. } => (file.owed.among(&dead).count(), file.document_bytes()),
            Body::Memory(memtable) => {
                let owed = dead.members().filter(|&at| memtable.owed_since(at).is_some());
                (owed.count() as u32, memtable.document_bytes())
            }
        };
        let count = u64::from(gone.count().saturating_sub(dead.count()) + owed);
        Amount { count, bytes: count * (bytes / u64::from(self.len())) }
    }

    /// Since when a segment has held a version that is owed or swept, and not erased.
    pub fn unerased_since(&self) -> Option<UnixMillis> {
        self.expiry.since.into_iter().chain(self.as_segment()?.owed.since()).min()
    }

    /// Moves the times since when its versions have waited for erasure, as the clock has stepped back.
    pub fn move_back(&mut self, step: Duration) {
        self.expiry.since = self.expiry.since.map(|since| since.minus(step));
        self.first_write = self.first_write.minus(step);
        match &self.body {
            Body::Segment { file, .. } => file.owed.move_back(step),
            Body::Memory(memtable) => memtable.move_back(step),
        }
    }

    /// Lets no version linger that is dead at commit `seq`.
    pub fn owe_all_dead(&self, seq: Seq, since: UnixMillis) {
        let mut dead = self.dead(seq);
        match &self.body {
            Body::Segment { file, .. } => {
                dead.remove_all(&file.blanks().positions);
                file.owed.add_all(&dead, since);
            }
            Body::Memory(memtable) => {
                dead.members().for_each(|position| memtable.owe(position, since))
            }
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

    /// About the length that a segment would have with only `count` of its documents, which take `bytes` as
    /// BSON. For a memtable it is those bytes.
    pub fn share_of_disk(&self, count: u32, bytes: u64) -> u64 {
        let Some(file) = self.as_segment() else { return bytes };
        let (records, index) = file.record_and_index_bytes();
        let share_of_records = bytes as f64 / file.document_bytes().max(1) as f64;
        let share_of_index = f64::from(count) / f64::from(file.len().max(1));
        (records as f64 * share_of_records + index as f64 * share_of_index) as u64
    }

    /// The insertion number of the version at a position that is not blank. It is not checked, so it
    /// serves only to choose an order of work.
    pub fn order_at(&self, position: Position) -> Order {
        match &self.body {
            Body::Segment { file, .. } => file.unchecked_order(position).unwrap_or_default(),
            Body::Memory(memtable) => memtable.record(position).order,
        }
    }

    pub fn last_order(&self) -> Order {
        match &self.body {
            Body::Segment { file, .. } => file.last_order(),
            Body::Memory(memtable) => memtable.last_order(),
        }
    }
}
