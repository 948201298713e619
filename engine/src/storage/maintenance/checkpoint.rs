//! Writing the manifest, and only then removing the files that it no longer needs.

use crate::Result;
use crate::storage::engine::Engine;
use crate::storage::files::{Digest, Manifest, SegmentEntry};
use crate::storage::ids::{SegmentId, Seq};
use crate::storage::part::{Body, Part};
use crate::storage::segment::Segment;
use crate::storage::time::UnixMillis;
use crate::storage::tuning::Pause;
use crate::storage::view::View;
use ebbdb_wal::LogNumber;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// The files that the store has to remove some day.
pub struct Files {
    /// Every segment that was published and that a manifest on disk may name.
    pub segments: BTreeMap<SegmentId, Arc<Segment>>,
    first_log: LogNumber,
    /// Whether the manifest on disk names other files than the view does.
    stale: bool,
    /// Files that no manifest names.
    obsolete: Vec<String>,
    /// Obsolete segments that a reader still has mapped. Unmapping the last copy frees the file's
    /// pages, which takes long, so that is kept from falling to the reader.
    lingering: Vec<Arc<Segment>>,
    /// The replaced files that hold expired bytes, and since when. Only `stats` asks.
    pub waiting: BTreeMap<String, UnixMillis>,
}

fn segments(view: &View) -> impl Iterator<Item = &Arc<Segment>> {
    view.tables.values().flat_map(|table| table.parts.iter().filter_map(Part::as_segment))
}

impl Files {
    pub fn new(view: &View) -> Self {
        Self {
            segments: segments(view).map(|file| (file.id, Arc::clone(file))).collect(),
            first_log: view.log_start.file,
            stale: false,
            obsolete: Vec::new(),
            lingering: Vec::new(),
            waiting: BTreeMap::new(),
        }
    }

    /// The files that must be kept, up to the log file `last`: their names, and the segments' lengths.
    pub fn needed_through(&self, last: LogNumber) -> BTreeMap<String, Option<u64>> {
        let logs = (self.first_log.0..=last.0).map(|number| (LogNumber(number).file_name(), None));
        let segments =
            self.segments.iter().map(|(id, file)| (id.file_name(), Some(file.file_len())));
        segments.chain(logs).collect()
    }

    /// Gives up `segments` and the logs before `first_log`, which no manifest needs any more.
    fn retire(&mut self, segments: BTreeSet<SegmentId>, first_log: LogNumber) {
        for id in segments {
            self.lingering.extend(self.segments.remove(&id));
            self.obsolete.push(id.file_name());
        }
        let old_logs = self.first_log.0..first_log.0;
        self.obsolete.extend(old_logs.map(|number| LogNumber(number).file_name()));
        self.first_log = first_log;
    }
}

impl Engine {
    /// Takes charge of segments that have just been published.
    pub(super) fn adopt<'a>(&self, published: impl Iterator<Item = &'a Arc<Segment>>) {
        let mut files = self.maintenance.files.lock();
        files.segments.extend(published.map(|file| (file.id, Arc::clone(file))));
        files.stale = true;
    }

    /// Removes segments that were never published. What fails is tried again at the next checkpoint.
    pub(super) fn discard(&self, unpublished: &[SegmentId]) {
        self.maintenance.files.lock().obsolete.extend(unpublished.iter().map(|id| id.file_name()));
        let _ = self.remove_obsolete();
    }

    pub(in crate::storage) fn note_stale_manifest(&self) {
        self.maintenance.files.lock().stale = true;
    }

    /// Brings the directory in line with the view.
    pub(super) fn checkpoint(&self) -> Result<()> {
        let mut checkpointing = self.maintenance.checkpointing.lock();
        if std::mem::take(&mut self.maintenance.files.lock().stale) {
            self.replace_manifest(&mut checkpointing)
                .inspect_err(|_| self.note_stale_manifest())?;
            drop(checkpointing);
            self.config.tuning.at(Pause::Checkpointed);
        }
        // One file that cannot be removed must not hold up the erasure of others. Whoever ends a
        // run of steps tries again and reports it.
        let _ = self.remove_obsolete();
        self.check_log()
    }

    /// Sizes the reserve for rewriting any one segment and recording the result.
    pub(super) fn size_reserve(&self, manifest_bytes: u64) -> Result<()> {
        let largest =
            segments(&self.timeline.view()).map(|file| file.file_len()).max().unwrap_or(0);
        let unflushed = self.maintenance.pace.load();
        self.reserve
            .resize(self.config.tuning.reserve_bytes + 2 * manifest_bytes + largest, unflushed)
    }

    fn replace_manifest(&self, on_disk: &mut Option<Digest>) -> Result<()> {
        self.check_log()?;
        // Before the view is taken, so that a segment which is known and not in it has been replaced.
        let mut replaced = self.maintenance.segment_ids();
        let manifest = self.describe(&self.timeline.view());
        // Its dead sets may hold deaths whose replacements are only in the log.
        self.sync()?;
        // After a failure the file may be either.
        *on_disk = None;
        let written = *on_disk.insert(manifest.write(&self.dir)?);

        for segment in manifest.collections.iter().flat_map(|(_, segments)| segments) {
            replaced.remove(&segment.id);
        }
        self.maintenance.files.lock().retire(replaced, manifest.first_log);
        self.size_reserve(written.len)
    }

    fn describe(&self, view: &View) -> Manifest {
        let seq = view.published.get();
        let collections = view.log_start.catalog.iter().map(|def| {
            let segments = view.tables.get(&def.id).map_or(&[][..], |table| table.segments());
            (Arc::clone(def), segments.iter().filter_map(|part| entry(part, seq)).collect())
        });
        Manifest {
            first_log: view.log_start.file,
            next_segment: SegmentId(self.maintenance.next_segment.load(SeqCst)),
            next_catalog_id: view.next_catalog_id,
            collections: collections.collect(),
        }
    }

    pub(super) fn remove_obsolete(&self) -> Result<()> {
        // Held throughout, so that whoever returns from here knows that the files are gone.
        let _removing = self.maintenance.removing.lock();
        let (obsolete, mut mapped) = {
            let mut files = self.maintenance.files.lock();
            (std::mem::take(&mut files.obsolete), std::mem::take(&mut files.lingering))
        };
        // Unmapping comes first, since some systems refuse to remove a mapped file.
        mapped.retain(|file| Arc::strong_count(file) > 1);
        let (mut left, mut outcome) = (Vec::new(), Ok(()));
        let listed = obsolete.len();
        for name in obsolete {
            if let Err(error) = self.dir.remove(&name) {
                if mapped.iter().all(|file| file.id.file_name() != name) {
                    outcome = Err(error);
                }
                left.push(name);
            } else {
                tracing::trace!(file = name, "removed a file");
                self.maintenance.files.lock().waiting.remove(&name);
            }
        }
        if left.len() < listed {
            // Or power loss would bring the erased bytes back.
            outcome = self.halt_on_failed_sync(self.dir.sync()).and(outcome);
        }
        let mut files = self.maintenance.files.lock();
        files.obsolete.append(&mut left);
        files.lingering.append(&mut mapped);
        outcome
    }
}

fn entry(part: &Part, seq: Seq) -> Option<SegmentEntry> {
    let Body::Segment { file, dead } = &part.body else { return None };
    let (dead, expiry) = (dead.as_of(seq), part.expiry.clone());
    Some(SegmentEntry {
        id: file.id,
        file_len: file.file_len(),
        documents: file.len(),
        dead,
        expiry,
    })
}
