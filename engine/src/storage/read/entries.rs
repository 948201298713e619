//! Deciding which of an index's entries a scan gives out. All cursors of one scan share this.

use super::{Fate, Found, Reader};
use crate::Result;
use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::IndexDef;
use crate::storage::ids::IndexId;
use crate::storage::segment::{GoneAsOf, Scratch};
use crate::storage::view::Part;
use ebbdb_index::{Direction, KeyRange, Position, is_in_ranges};
use ebbdb_wal::Access;
use std::borrow::Cow;
use std::sync::Arc;

/// A document comes up once for each of its keys, and only the first time counts. One with more keys
/// than this in the scan's ranges is remembered, and not read again.
const MANY_KEYS: usize = 2;

pub struct Entries<'a> {
    pub reader: Reader<'a>,
    pub id: IndexId,
    /// `None` for the insertion order.
    pub index: Option<&'a IndexDef>,
    pub ranges: Cow<'a, [KeyRange]>,
    pub direction: Direction,
    /// How many more documents are likely to be taken, and how many parts will give them.
    pub expected: usize,
    pub parts: usize,
    pub scratch: Scratch,
    /// For each part, by its address, the documents with many keys that have come up.
    met: foldhash::HashMap<usize, Bitmap>,
}

/// What an entry leads to.
pub enum Visit<'a> {
    Live(Found<'a>),
    /// A version that is gone [as of](Entries::as_of) this snapshot, and so for later ones.
    Gone,
    /// Any other that this scan does not give here.
    Passed,
}

impl<'a> Entries<'a> {
    pub fn new(
        reader: Reader<'a>,
        id: IndexId,
        ranges: Cow<'a, [KeyRange]>,
        direction: Direction,
    ) -> Result<Self> {
        let (index, (scratch, met)) = (reader.index(id)?, Default::default());
        Ok(Self { reader, id, index, ranges, direction, expected: 0, parts: 1, scratch, met })
    }

    #[inline]
    pub fn ascends(&self) -> bool {
        self.direction == Direction::Ascending
    }

    /// False for `_id_` and the insertion order.
    #[inline]
    pub fn keys_repeat(&self) -> bool {
        self.id > IndexId::NATURAL
    }

    /// How many documents one part is likely to give.
    #[inline]
    pub fn share_of_expected(&self) -> usize {
        self.expected / self.parts.max(1)
    }

    pub fn as_of(&self) -> GoneAsOf {
        let (snapshot, def) = (self.reader.snapshot, Arc::clone(self.reader.def()));
        GoneAsOf { committed: snapshot.committed, settled: snapshot.settled, def }
    }

    #[inline]
    pub fn visit(&self, part: &'a Part, position: Position, access: Access) -> Result<Visit<'a>> {
        let snapshot = self.reader.snapshot;
        if part.is_dead(position, snapshot.seq) {
            // A memtable takes the dead out of its trees by itself. Here, some are not born yet.
            let is_final =
                part.as_segment().is_some() && part.is_dead(position, snapshot.committed);
            return Ok(if is_final { Visit::Gone } else { Visit::Passed });
        }
        if !self.met.is_empty()
            && self.met.get(&address(part)).is_some_and(|met| met.contains(position))
        {
            return Ok(Visit::Passed);
        }
        Ok(match self.reader.fate(part, position, part.record(position, access)?) {
            Fate::Live(found) => Visit::Live(found),
            Fate::Due(deadline) if deadline > snapshot.settled => Visit::Passed,
            Fate::Shadowed => Visit::Passed,
            Fate::Due(_) | Fate::Swept => Visit::Gone,
        })
    }

    /// Puts the document's keys into `scratch`.
    pub fn load_keys(&mut self, found: &Found<'_>) -> Result<()> {
        self.index.map_or(Ok(()), |index| index.keys(&found.document, &mut self.scratch.keys))
    }

    /// Gives a document, whose keys are in `scratch`, if the scan meets it first at `key`. Deciding that
    /// from its keys needs no memory of what was given, so it also holds for a scan that was resumed.
    pub fn if_first_key(&mut self, part: &'a Part, found: Found<'a>, key: &[u8]) -> Visit<'a> {
        let ranges = &self.ranges;
        let mut scanned = self.scratch.keys.iter().filter(|key| is_in_ranges(ranges, key));
        let first = if self.ascends() { scanned.next() } else { scanned.next_back() };
        if scanned.nth(MANY_KEYS - 1).is_some() {
            let met = self.met.entry(address(part)).or_insert_with(|| Bitmap::empty(part.len()));
            met.set(found.position(), true);
        }
        if first == Some(key) { Visit::Live(found) } else { Visit::Passed }
    }
}

fn address(part: &Part) -> usize {
    std::ptr::from_ref(part).addr()
}
