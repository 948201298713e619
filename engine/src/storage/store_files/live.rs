//! Which segments and logs the store still needs, and removing the others.
//!
//! A segment's file goes through these stages:
//!
//! 1. A rewrite takes a number for it from [`LiveFiles::new_segment_id`], and writes it.
//! 2. Once readers see it, [`LiveFiles::adopt`] makes it *live*, and the manifest *stale*.
//! 3. A later rewrite takes it out of the view. It stays live, since the manifest still names it.
//! 4. When a manifest without it is durable, [`LiveFiles::retire`] makes it *obsolete*.
//! 5. [`LiveFiles::remove_obsolete`] removes it.

use crate::Result;
use crate::storage::files::Directory;
use crate::storage::ids::SegmentId;
use crate::storage::invariant;
use crate::storage::segment::Segment;
use crate::storage::time::UnixMillis;
use crate::storage::view::View;
use ebbdb_wal::LogNumber;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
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
    segments: BTreeMap<SegmentId, Arc<Segment>>,
    first_log: LogNumber,
    /// Whether the manifest on disk names other files than the view does.
    manifest_is_stale: bool,
    /// Files that no manifest names.
    obsolete: Vec<String>,
    /// Obsolete segments that a reader may still have mapped. Whoever drops the last copy frees the
    /// file's pages, which takes long. The copy that is kept here makes sure that no reader does.
    still_mapped: Vec<Arc<Segment>>,
    /// The replaced files that hold expired bytes, and since when. It serves only `stats`.
    holding_expired: BTreeMap<String, UnixMillis>,
}

impl LiveFiles {
    /// `view` is the manifest's, before the log is applied.
    pub fn new(view: &View, next_segment: SegmentId) -> Self {
        let lists = Lists {
            segments: view.segments().map(|file| (file.id, Arc::clone(file))).collect(),
            first_log: view.log_start.file,
            manifest_is_stale: false,
            obsolete: Vec::new(),
            still_mapped: Vec::new(),
            holding_expired: BTreeMap::new(),
        };
        Self {
            next_segment: next_segment.0.into(),
            removing: Mutex::default(),
            lists: lists.into(),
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

    /// The segments whose files must be kept.
    pub fn segment_ids(&self) -> BTreeSet<SegmentId> {
        self.lists.lock().segments.keys().copied().collect()
    }

    pub fn has_segment(&self, id: SegmentId) -> bool {
        self.lists.lock().segments.contains_key(&id)
    }

    /// The files that must be kept, up to the log file `last`: their names, and the segments' lengths.
    pub fn needed_through(&self, last: LogNumber) -> BTreeMap<String, Option<u64>> {
        let Lists { first_log, segments, .. } = &*self.lists.lock();
        let logs = (first_log.0..=last.0).map(|number| (LogNumber(number).file_name(), None));
        let segments = segments.iter().map(|(id, file)| (id.file_name(), Some(file.file_len())));
        segments.chain(logs).collect()
    }

    /// Takes charge of segments that have just been published.
    pub fn adopt<'a>(&self, published: impl Iterator<Item = &'a Arc<Segment>>) {
        let mut lists = self.lists.lock();
        lists.segments.extend(published.map(|file| (file.id, Arc::clone(file))));
        lists.manifest_is_stale = true;
    }

    /// Gives up segments that were never published.
    pub fn discard(&self, unpublished: &[SegmentId]) {
        self.lists.lock().obsolete.extend(unpublished.iter().map(|id| id.file_name()));
    }

    /// Gives up `segments` and the logs before `first_log`, which no manifest needs any more.
    pub fn retire(&self, segments: BTreeSet<SegmentId>, first_log: LogNumber) {
        let lists = &mut *self.lists.lock();
        invariant::check(lists.first_log <= first_log, "the start of the log never moves back");
        for id in segments {
            lists.still_mapped.extend(lists.segments.remove(&id));
            lists.obsolete.push(id.file_name());
        }
        let old_logs = lists.first_log.0..first_log.0;
        lists.obsolete.extend(old_logs.map(|number| LogNumber(number).file_name()));
        lists.first_log = first_log;
    }

    /// Has the next checkpoint write a manifest.
    pub fn note_stale_manifest(&self) {
        self.lists.lock().manifest_is_stale = true;
    }

    /// Whether the manifest is stale. If so, the caller must write one or note that again.
    pub fn take_stale_manifest(&self) -> bool {
        std::mem::take(&mut self.lists.lock().manifest_is_stale)
    }

    /// Notes that the file `name` is being replaced, and has held expired bytes `since` then. They
    /// count for the erasure lag until it is removed.
    pub fn note_holding_expired(&self, name: String, since: UnixMillis) {
        let files = &mut self.lists.lock().holding_expired;
        files.entry(name).and_modify(|other| *other = since.min(*other)).or_insert(since);
    }

    /// Since when expired bytes have waited in files that are out of use and not yet removed.
    pub fn oldest_unremoved(&self) -> UnixMillis {
        self.lists.lock().holding_expired.values().copied().min().unwrap_or(UnixMillis::NEVER)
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
                if mapped.iter().all(|file| file.id.file_name() != name) {
                    outcome = Err(error);
                }
                left.push(name);
            } else {
                tracing::trace!(file = name, "removed a file");
                self.lists.lock().holding_expired.remove(&name);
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
    fn needs(&self, name: &str) -> bool {
        SegmentId::of_file(name).is_some_and(|id| self.segments.contains_key(&id))
            || LogNumber::of_file(name).is_some_and(|number| number >= self.first_log)
    }
}
