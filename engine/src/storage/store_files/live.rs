//! Which segments and logs the store still needs, and removing the others.
//!
//! A segment goes through these stages:
//!
//! 1. A rewrite takes a number for it from [`LiveFiles::new_segment_id`], and writes it.
//! 2. Once readers see it, [`LiveFiles::adopt`] makes it *live*, and the manifest *stale*.
//! 3. A later rewrite takes it out of the view. It stays live, since the manifest still names it.
//! 4. When a manifest without it is durable, [`LiveFiles::retire`] gives it up.
//! 5. If its file has no other live segment, that is *obsolete*, and [`LiveFiles::remove_obsolete`]
//!    removes it. Otherwise the eraser *wipes* the segment's stretch of the file.

use crate::Result;
use crate::reports::stats::Amount;
use crate::storage::files::Directory;
use crate::storage::ids::{FileId, SegmentId};
use crate::storage::invariant;
use crate::storage::manifest::Gaps;
use crate::storage::segment::{Extent, Segment, SegmentFile};
use crate::storage::time::UnixMillis;
use ebbdb_wal::LogNumber;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub struct LiveFiles {
    next_segment: AtomicU64,
    /// Held while files are being removed, so that whoever gets it next knows that they are gone.
    removing: Mutex<()>,
    lists: Mutex<Lists>,
}

struct Lists {
    /// Every segment that was published and that a manifest on disk may name.
    segments: BTreeMap<SegmentId, Arc<Extent>>,
    files: BTreeMap<FileId, LiveFile>,
    first_log: LogNumber,
    /// Whether the manifest on disk says something else than the view does.
    manifest_is_stale: bool,
    /// Files that no manifest names.
    obsolete: Vec<String>,
    /// Obsolete files that a reader may still have mapped. Whoever drops the last copy frees the
    /// file's pages, which takes long. The copy that is kept here makes sure that no reader does.
    still_mapped: Vec<Arc<SegmentFile>>,
    /// What has been replaced or dropped and holds versions that must be erased: since when, and how
    /// many. It serves only reports.
    unerased: BTreeMap<Holder, (UnixMillis, Amount)>,
}

struct LiveFile {
    file: Arc<SegmentFile>,
    segments: usize,
    wiped: usize,
    /// By where they begin.
    to_wipe: BTreeMap<usize, Wipe>,
    /// Those of `to_wipe` whose records are zeros, and whose trees are still being read.
    blanked: BTreeSet<usize>,
}

/// A stretch of a live file that no manifest names.
#[derive(Clone)]
pub struct Wipe {
    pub range: Range<usize>,
    /// The segment that lay there, if this run has read it.
    pub extent: Option<Arc<Extent>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Log(LogNumber),
    Segment(FileId, SegmentId),
    /// What the last run has left to wipe in a file.
    Gaps(FileId),
}

impl LiveFiles {
    /// `segments` are the manifest's, before the log is applied.
    pub fn new<'a>(
        segments: impl Iterator<Item = &'a Arc<Segment>>,
        first_log: LogNumber,
        next_segment: SegmentId,
    ) -> Self {
        let mut lists = Lists {
            segments: BTreeMap::new(),
            files: BTreeMap::new(),
            first_log,
            manifest_is_stale: false,
            obsolete: Vec::new(),
            still_mapped: Vec::new(),
            unerased: BTreeMap::new(),
        };
        segments.for_each(|segment| lists.add(segment));
        Self {
            next_segment: next_segment.0.into(),
            removing: Mutex::default(),
            lists: lists.into(),
        }
    }

    /// Takes up the gaps in a file. If the last run has left any unwiped, all are wiped again.
    pub fn take_up(&self, id: FileId, Gaps { ranges, are_wiped }: Gaps, now: UnixMillis) {
        let lists = &mut *self.lists.lock();
        let Some(live) = lists.files.get_mut(&id) else { return };
        if are_wiped {
            live.wiped = ranges.iter().map(Range::len).sum();
        } else {
            lists.unerased.insert(Holder::Gaps(id), (now, Amount::default()));
            live.to_wipe.extend(
                ranges.into_iter().map(|range| (range.start, Wipe { range, extent: None })),
            );
        }
    }

    /// A number that no segment has had.
    pub fn new_segment_id(&self) -> SegmentId {
        SegmentId(self.next_segment.fetch_add(1, SeqCst))
    }

    /// What [`LiveFiles::new_segment_id`] will give next.
    pub fn next_segment_id(&self) -> SegmentId {
        SegmentId(self.next_segment.load(SeqCst))
    }

    /// The segments that must be kept.
    pub fn segment_ids(&self) -> BTreeSet<SegmentId> {
        self.lists.lock().segments.keys().copied().collect()
    }

    pub fn has_file(&self, id: FileId) -> bool {
        self.lists.lock().files.contains_key(&id)
    }

    /// Whether this offset of a file is in a live segment, or past the end of a live file.
    pub fn has_segment_at(&self, id: FileId, offset: u64) -> bool {
        let is_there = |it: &Arc<Extent>| {
            let (file, offset) = (it.file(), offset as usize);
            file.id == id && (it.place().range.contains(&offset) || offset >= file.len())
        };
        self.lists.lock().segments.values().any(is_there)
    }

    /// The files that must be kept, up to the log file `last`: their names, and the segment files' lengths.
    pub fn needed_through(&self, last: LogNumber) -> BTreeMap<String, Option<u64>> {
        let Lists { first_log, files, .. } = &*self.lists.lock();
        let logs = (first_log.0..=last.0).map(|number| (LogNumber(number).file_name(), None));
        let files = files.values().map(|live| (live.file.name(), Some(live.file.len() as u64)));
        files.chain(logs).collect()
    }

    /// Takes charge of segments that have just been published.
    pub fn adopt<'a>(&self, published: impl Iterator<Item = &'a Arc<Segment>>) {
        let mut lists = self.lists.lock();
        published.for_each(|segment| lists.add(segment));
        lists.manifest_is_stale = true;
    }

    /// Gives up files that were never published.
    pub fn discard(&self, unpublished: impl Iterator<Item = FileId>) {
        self.lists.lock().obsolete.extend(unpublished.map(FileId::file_name));
    }

    /// Gives up `segments` and the logs before `first_log`, which no manifest needs any more.
    pub fn retire(&self, segments: BTreeSet<SegmentId>, first_log: LogNumber) {
        let lists = &mut *self.lists.lock();
        invariant::check(lists.first_log <= first_log, "the start of the log never moves back");
        for extent in segments.iter().filter_map(|id| lists.segments.remove(id)) {
            let (id, range) = (extent.file().id, extent.place().range);
            let Some(live) = lists.files.get_mut(&id) else {
                invariant::broken("the file of a live segment is live")
            };
            live.segments -= 1;
            live.to_wipe.insert(range.start, Wipe { range, extent: Some(extent) });
            if live.segments == 0 {
                lists.still_mapped.extend(lists.files.remove(&id).map(|live| live.file));
                lists.obsolete.push(id.file_name());
            }
        }
        let old_logs = lists.first_log.0..first_log.0;
        lists.obsolete.extend(old_logs.map(|number| LogNumber(number).file_name()));
        lists.first_log = first_log;
    }

    /// Each live file with the stretches that can be wiped or blanked now, from front to back.
    pub fn wipes(&self) -> Vec<(Arc<SegmentFile>, Vec<Wipe>)> {
        let wipes_of = |live: &LiveFile| {
            let must_wait = |wipe: &&Wipe| {
                live.blanked.contains(&wipe.range.start)
                    && wipe.extent.as_ref().is_some_and(|it| it.is_held())
            };
            let wipes: Vec<_> =
                live.to_wipe.values().filter(|wipe| !must_wait(wipe)).cloned().collect();
            (!wipes.is_empty()).then(|| (Arc::clone(&live.file), wipes))
        };
        self.lists.lock().files.values().filter_map(wipes_of).collect()
    }

    /// Notes that some stretches are durably `wiped`, and that the records in others are `blanked`.
    pub fn note_wiped(&self, id: FileId, wiped: &[Range<usize>], blanked: &[Range<usize>]) {
        let lists = &mut *self.lists.lock();
        let Some(live) = lists.files.get_mut(&id) else { return };
        for extent in wiped
            .iter()
            .chain(blanked)
            .filter_map(|it| live.to_wipe.get(&it.start)?.extent.as_ref())
        {
            lists.unerased.remove(&Holder::Segment(id, extent.id));
        }
        lists.unerased.remove(&Holder::Gaps(id));
        live.blanked.extend(blanked.iter().map(|range| range.start));
        for range in wiped {
            live.to_wipe.remove(&range.start);
            live.blanked.remove(&range.start);
            live.wiped += range.len();
            lists.manifest_is_stale = true;
        }
    }

    /// How much of a file has been wiped.
    pub fn wiped_in(&self, id: FileId) -> usize {
        self.lists.lock().files.get(&id).map_or(0, |live| live.wiped)
    }

    /// Has the next checkpoint write a manifest.
    pub fn note_stale_manifest(&self) {
        self.lists.lock().manifest_is_stale = true;
    }

    /// Whether the manifest is stale. If so, the caller must write one or note that again.
    pub fn take_stale_manifest(&self) -> bool {
        std::mem::take(&mut self.lists.lock().manifest_is_stale)
    }

    /// Notes that `holder` is being replaced, and has held `versions` that must be erased `since` then.
    /// Until it is removed or wiped, they count for the backlog and the erasure lag.
    pub fn note_unerased(&self, holder: Holder, since: UnixMillis, versions: Amount) {
        let unerased = &mut self.lists.lock().unerased;
        let (earliest, all) = unerased.entry(holder).or_insert((since, Amount::default()));
        (*earliest, *all) = (since.min(*earliest), *all + versions);
    }

    /// Since when such versions have waited, and how many they are. `None` if there are none.
    pub fn unerased(&self) -> Option<(UnixMillis, Amount)> {
        self.lists.lock().unerased.values().copied().reduce(|a, b| (a.0.min(b.0), a.1 + b.1))
    }

    /// What cannot be removed is tried again at the next call.
    pub(super) fn remove_obsolete(
        &self,
        dir: &Directory,
        sync_dir: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _removing = self.removing.lock();
        let (obsolete, mut mapped) = {
            let lists = &mut *self.lists.lock();
            let is_needed = |name: &String| lists.needs(name);
            invariant::check(
                !lists.obsolete.iter().any(is_needed),
                "no manifest names an obsolete file",
            );
            (std::mem::take(&mut lists.obsolete), std::mem::take(&mut lists.still_mapped))
        };
        // Unmapping comes first, since some systems refuse to remove a mapped file.
        mapped.retain(|file| Arc::strong_count(file) > 1);
        let (mut left, mut outcome) = (Vec::new(), Ok(()));
        let listed = obsolete.len();
        for name in obsolete {
            if let Err(error) = dir.remove(&name) {
                if mapped.iter().all(|file| file.name() != name) {
                    outcome = Err(error);
                }
                left.push(name);
            } else {
                tracing::trace!(file = name, "removed a file");
                self.lists.lock().forget_unerased_in(&name);
            }
        }
        if left.len() < listed {
            // Until the directory is synced, power loss would bring the erased bytes back.
            outcome = sync_dir().and(outcome);
        }
        let mut lists = self.lists.lock();
        lists.obsolete.append(&mut left);
        lists.still_mapped.append(&mut mapped);
        outcome
    }
}

impl Lists {
    fn add(&mut self, segment: &Segment) {
        let file = segment.file();
        let (to_wipe, blanked) = Default::default();
        let new = LiveFile { file: Arc::clone(file), segments: 0, wiped: 0, to_wipe, blanked };
        self.files.entry(file.id).or_insert(new).segments += 1;
        self.segments.insert(segment.id, Arc::clone(segment.extent()));
    }

    fn needs(&self, name: &str) -> bool {
        FileId::of_file(name).is_some_and(|id| self.files.contains_key(&id))
            || LogNumber::of_file(name).is_some_and(|number| number >= self.first_log)
    }

    fn forget_unerased_in(&mut self, name: &str) {
        let (log, file) = (LogNumber::of_file(name), FileId::of_file(name));
        self.unerased.retain(|holder, _| match *holder {
            Holder::Log(number) => Some(number) != log,
            Holder::Segment(id, _) | Holder::Gaps(id) => Some(id) != file,
        });
    }
}
