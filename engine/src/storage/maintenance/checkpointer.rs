//! Writing the manifest, and only then removing the files that it no longer needs.

use super::Dependencies;
use crate::Result;
use crate::storage::config::Config;
use crate::storage::files::Directory;
use crate::storage::manifest::{Digest, FileEntry, Manifest, SegmentEntry};
use crate::storage::store_files::StoreFiles;
use crate::storage::tuning::Pause;
use crate::storage::view::{Timeline, View};
use crate::storage::write::Committer;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub struct Checkpointer {
    config: Arc<Config>,
    files: Arc<StoreFiles>,
    timeline: Arc<Timeline>,
    committer: Arc<Committer>,
    /// Held while a manifest is written. It holds what the manifest on disk should be, if that is known.
    checkpointing: Mutex<Option<Digest>>,
}

impl Checkpointer {
    pub fn new(below: &Dependencies<'_>) -> Self {
        Self {
            config: Arc::clone(below.config),
            files: Arc::clone(below.files),
            timeline: Arc::clone(below.timeline),
            committer: Arc::clone(below.committer),
            checkpointing: Mutex::default(),
        }
    }

    /// For a store that has just been opened for writing.
    pub fn take_up_manifest(&self) -> Result<()> {
        let dir = self.files.dir();
        let manifest =
            dir.vfs.read(Directory::MANIFEST).map_err(dir.reading(Directory::MANIFEST))?;
        let manifest = *self.checkpointing.lock().insert(Digest::of(&manifest));
        self.size_reserve(manifest.len)
    }

    /// Brings the directory in line with the view.
    pub(super) fn checkpoint(&self) -> Result<()> {
        let (mut checkpointing, live) = (self.checkpointing.lock(), self.files.live());
        let is_stale = live.take_stale_manifest();
        if is_stale {
            self.replace_manifest(&mut checkpointing)
                .inspect_err(|_| live.note_stale_manifest())?;
        }
        drop(checkpointing);
        if is_stale {
            self.config.tuning.pause_at(Pause::Checkpointed);
        }
        // One file that cannot be removed must not hold up the erasure of others. So the failure is
        // left for whoever ends a run of steps, who tries again and reports it.
        let _ = self.files.remove_obsolete();
        self.files.check_writable()
    }

    /// Calls `look` with what the manifest on disk should be, and keeps it so meanwhile. Gives `None`
    /// if a new manifest is still being written after `wait`.
    pub(super) fn unless_busy<T>(
        &self,
        wait: Duration,
        look: impl FnOnce(Option<Digest>) -> T,
    ) -> Option<T> {
        self.checkpointing.try_lock_for(wait).map(|expected| look(*expected))
    }

    fn replace_manifest(&self, on_disk: &mut Option<Digest>) -> Result<()> {
        self.files.check_writable()?;
        // Listed before the view is taken. A segment that is on this list and not in the view has
        // then been replaced, and cannot be one that was published a moment later.
        let mut replaced = self.files.live().segment_ids();
        let manifest = self.describe(&self.timeline.view());
        // A dead set may mark a version whose successor is only in the log. If power failed after
        // the manifest was durable and before the log was, both versions would be lost.
        self.files.sync()?;
        // If writing fails, the file may be the old manifest or the new one.
        *on_disk = None;
        let written = *on_disk.insert(manifest.write(self.files.dir())?);

        for segment in manifest.collections.iter().flat_map(|(_, segments)| segments) {
            replaced.remove(&segment.place.id);
        }
        self.files.live().retire(replaced, manifest.first_log);
        self.size_reserve(written.len)
    }

    fn describe(&self, view: &View) -> Manifest {
        let (seq, live) = (view.published.get(), self.files.live());
        let collections = view.log_start.catalog.iter().map(|def| {
            let segments = view.tables.get(&def.id).map_or(&[][..], |table| table.segments());
            (
                Arc::clone(def),
                segments.iter().filter_map(|part| SegmentEntry::of(part, seq)).collect(),
            )
        });
        let files: BTreeMap<_, _> =
            view.segments().map(|it| (it.file().id, it.file().len())).collect();
        let files =
            files.into_iter().map(|(id, len)| (id, FileEntry { len, wiped: live.wiped_in(id) }));
        Manifest {
            first_log: view.log_start.file,
            next_segment: self.files.live().next_segment_id(),
            next_catalog_id: view.next_catalog_id,
            files: files.collect(),
            collections: collections.collect(),
        }
    }

    /// Sizes the reserve for rewriting any one segment and recording the result.
    fn size_reserve(&self, manifest_bytes: u64) -> Result<()> {
        let largest =
            self.timeline.view().segments().map(|file| file.disk_bytes()).max().unwrap_or(0);
        let base = self.config.tuning.reserve_bytes + 2 * manifest_bytes + largest;
        self.files.reserve().resize(base, self.committer.load())
    }
}
