//! One file: what reads see, what is durable, and the changes in between.

use crate::Rng;
use ebbdb_wal::Mapping;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Weak};

const SECTOR_BYTES: usize = 512;
const HOLE_BYTES: usize = 64;

/// Bytes followed by zeros up to `len`. The zeros are not stored, so allocating costs nothing.
#[derive(Clone, Default)]
struct Content {
    bytes: Arc<Vec<u8>>,
    len: usize,
}

impl Content {
    fn write(&mut self, offset: usize, new: &[u8]) {
        let bytes = Arc::make_mut(&mut self.bytes);
        pad(bytes, offset);
        let (inside, beyond) = new.split_at(new.len().min(bytes.len() - offset));
        bytes[offset..offset + inside.len()].copy_from_slice(inside);
        bytes.extend_from_slice(beyond);
        self.len = self.len.max(bytes.len());
    }

    fn resize(&mut self, len: usize) {
        if len < self.bytes.len() {
            Arc::make_mut(&mut self.bytes).truncate(len);
        }
        self.len = len;
    }
}

fn pad(bytes: &mut Vec<u8>, len: usize) {
    if len > bytes.len() {
        // `resize` goes byte by byte in a debug build.
        bytes.extend_from_slice(&vec![0; len - bytes.len()]);
    }
}

/// An unsynced write, or with no bytes a change of length.
#[derive(Clone)]
struct Change {
    number: u64,
    offset: usize,
    bytes: Arc<[u8]>,
    len_after: usize,
}

impl Change {
    fn apply(&self, content: &mut Content) {
        if !self.bytes.is_empty() {
            content.write(self.offset, &self.bytes);
        }
        content.resize(self.len_after);
    }

    /// Keeps, drops or tears each sector on its own.
    fn apply_in_part(&self, content: &mut Content, rng: &mut Rng) {
        if self.bytes.is_empty() && rng.one_in(2) {
            content.resize(self.len_after);
        }
        let (mut offset, mut rest) = (self.offset, &self.bytes[..]);
        while !rest.is_empty() {
            let (sector, later) =
                rest.split_at(rest.len().min(SECTOR_BYTES - offset % SECTOR_BYTES));
            let (a, b) = (rng.below(sector.len() + 1), rng.below(sector.len() + 1));
            let kept = match rng.below(9) {
                0 => 0..a,
                1 => a..sector.len(),
                2 => a.min(b)..a.max(b),
                3 | 4 => 0..0,
                _ => 0..sector.len(),
            };
            content.write(offset + kept.start, &sector[kept]);
            (offset, rest) = (offset + sector.len(), later);
        }
    }
}

/// Marks the changes that a sync covers: those made before it began.
#[derive(Clone, Copy)]
pub struct SyncPoint(u64);

#[derive(Clone, Default)]
pub struct File {
    cached: Content,
    durable: Content,
    unsynced: Vec<Change>,
    changes_made: u64,
    /// Each open handle holds a clone of this, and each mapping one of the next.
    handles: Arc<()>,
    mappings: Arc<()>,
    shown: Vec<Weak<Shown>>,
    /// The numbers of the stretches of `HOLE_BYTES` that take no space.
    holes: BTreeSet<usize>,
}

/// What a mapping shows. Like a real one, it shows each change at once.
struct Shown {
    /// The file's bytes, if they have changed since they were last given out.
    now: Mutex<Option<Arc<Vec<u8>>>>,
    /// All that were given out, since somebody may still be looking at them.
    given: boxcar::Vec<Arc<Vec<u8>>>,
}

struct Mapped {
    shown: Arc<Shown>,
    _counted: Arc<()>,
}

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        let Shown { now, given } = &*self.shown;
        let mut now = now.lock();
        &given[now.take().map_or_else(|| given.count() - 1, |bytes| given.push(bytes))]
    }
}

impl File {
    pub fn len(&self) -> usize {
        self.cached.len
    }

    /// The contents, perhaps without some zeros at the end.
    pub fn written_bytes(&self) -> &[u8] {
        &self.cached.bytes
    }

    pub fn read(&self) -> Vec<u8> {
        let mut bytes = self.cached.bytes.to_vec();
        pad(&mut bytes, self.len());
        bytes
    }

    pub fn map(&mut self) -> Mapping {
        let shown =
            Arc::new(Shown { now: Mutex::new(Some(self.whole())), given: boxcar::Vec::new() });
        self.shown.retain(|other| other.strong_count() > 0);
        self.shown.push(Arc::downgrade(&shown));
        Mapping::in_memory(Mapped { shown, _counted: self.mappings.clone() })
    }

    fn whole(&self) -> Arc<Vec<u8>> {
        let is_whole = self.cached.bytes.len() == self.len();
        if is_whole { self.cached.bytes.clone() } else { Arc::new(self.read()) }
    }

    /// The space that it takes.
    pub fn used_bytes(&self) -> usize {
        self.len() - self.holes.len() * HOLE_BYTES
    }

    pub fn punch_hole(&mut self, range: Range<usize>) {
        self.write(range.start, &vec![0; range.len()]);
        self.holes.extend(range.start.div_ceil(HOLE_BYTES)..range.end / HOLE_BYTES);
    }

    /// The file counts as open until the result is dropped.
    pub fn open(&self) -> Arc<()> {
        self.handles.clone()
    }

    pub fn is_mapped(&self) -> bool {
        Arc::strong_count(&self.mappings) > 1
    }

    pub fn is_in_use(&self) -> bool {
        self.is_mapped() || Arc::strong_count(&self.handles) > 1
    }

    /// Stops counting the handles and mappings that exist.
    pub fn release(&mut self) {
        (self.handles, self.mappings, self.shown) = Default::default();
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.change(offset, bytes, self.len().max(offset + bytes.len()));
        }
    }

    pub fn resize(&mut self, len: usize) {
        if len != self.len() {
            self.change(0, &[], len);
        }
    }

    fn change(&mut self, offset: usize, bytes: &[u8], len_after: usize) {
        let only_blanks = len_after == self.len() && bytes.iter().all(|&byte| byte == 0);
        assert!(
            !self.is_mapped() || only_blanks,
            "a mapped file may only have zeros written over it"
        );
        self.changes_made += 1;
        let change = Change { number: self.changes_made, offset, bytes: bytes.into(), len_after };
        // The maps let go of the bytes first, or each write would copy the file.
        let maps: Vec<_> = self.shown.iter().filter_map(Weak::upgrade).collect();
        let mut locked: Vec<_> = maps.iter().map(|map| map.now.lock()).collect();
        locked.iter_mut().for_each(|now| **now = None);
        change.apply(&mut self.cached);
        locked.iter_mut().for_each(|now| **now = Some(self.whole()));
        self.unsynced.push(change);
    }

    /// Sets the contents, durably.
    pub fn replace(&mut self, bytes: Vec<u8>) {
        self.cached = Content { len: bytes.len(), bytes: Arc::new(bytes) };
        self.durable = self.cached.clone();
        (self.shown, self.holes) = Default::default();
        self.unsynced.clear();
    }

    pub fn sync_point(&self) -> SyncPoint {
        SyncPoint(self.changes_made)
    }

    pub fn sync(&mut self, through: SyncPoint) {
        let covered = self.unsynced.partition_point(|change| change.number <= through.0);
        self.unsynced.drain(..covered).for_each(|change| change.apply(&mut self.durable));
    }

    /// After a failed sync the cache still shows the bytes, but will never write them out.
    pub fn forget_unsynced_bytes(&mut self) {
        self.unsynced.iter_mut().for_each(|change| change.bytes = Arc::default());
    }

    /// Without `rng`, nothing unsynced survives.
    pub fn lose_power(&mut self, rng: Option<&mut Rng>) {
        let unsynced = std::mem::take(&mut self.unsynced);
        if let Some(rng) = rng.filter(|_| !unsynced.is_empty()) {
            persist_some(&unsynced, &mut self.durable, rng);
        }
        self.cached = self.durable.clone();
        let bytes = &self.cached.bytes;
        let is_zeros = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        self.holes.retain(|hole| {
            bytes.get(hole * HOLE_BYTES..(hole + 1) * HOLE_BYTES).is_some_and(is_zeros)
        });
    }
}

/// Sector-by-sector luck alone would almost never leave a long run of writes whole, so the changes
/// fall into three runs: kept, left to luck, and dropped.
fn persist_some(changes: &[Change], content: &mut Content, rng: &mut Rng) {
    let whole = if rng.one_in(3) { 0 } else { rng.below(changes.len() + 1) };
    let (kept, rest) = changes.split_at(whole);
    let chancy = if rng.one_in(2) { rest } else { &rest[..rng.below(rest.len() + 1)] };
    kept.iter().for_each(|change| change.apply(content));
    let old_len = content.len;
    chancy.iter().for_each(|change| change.apply_in_part(content, rng));
    if let Some(last) = chancy.last() {
        let new_len = last.len_after;
        content.resize(match rng.below(5) {
            0 => old_len,
            1 => chancy[rng.below(chancy.len())].len_after,
            2 => old_len.min(new_len) + rng.below(old_len.abs_diff(new_len) + 1),
            _ => new_len,
        });
    }
}
