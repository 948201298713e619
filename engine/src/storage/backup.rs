//! A backup: the live documents of one moment, written into another directory as a new store.
//!
//! It is a rewrite whose output goes elsewhere. So every document's checksum is verified, the trees
//! are built anew, and no dead or expired byte comes along, which matters because nothing ever
//! sweeps a backup. It holds a view and no lock.

use super::engine::Engine;
use super::files::{Directory, DirectoryLock, FileKind};
use super::ids::SegmentId;
use super::maintenance::{Destination, RewriteJob};
use super::manifest::{FileEntry, Manifest, SegmentEntry};
use super::system_collections::SystemCollection;
use super::view::{Expired, Moment};
use crate::Result;
use crate::reports::{Backup, Progress};
use crate::storage::inspect;
use arc_swap::Guard;
use ebbdb_wal::{Log, Vfs};
use std::sync::Arc;

/// The directory that a backup goes to. It is locked, and does not open until it is finished.
pub struct BackupDirectory {
    dir: Directory,
    _lock: DirectoryLock,
}

impl BackupDirectory {
    /// Has `fill` write the copy into `target`, which must be missing or empty. A failure leaves it empty.
    pub fn fill_with(
        target: Arc<dyn Vfs>,
        fill: impl FnOnce(&Self) -> Result<Backup>,
    ) -> Result<Backup> {
        let dir = Directory { vfs: target };
        let target = Self { _lock: dir.claim()?, dir };
        let filled = target.dir.begin_copy().and_then(|()| fill(&target));
        let backup = filled.and_then(|backup| target.dir.end_copy().map(|()| backup));
        // If clearing fails too, the marker of an unfinished copy stays, and keeps what is left from
        // being opened.
        let backup = backup.inspect_err(|_| drop(target.clear()))?;
        tracing::info!(backup.documents, backup.bytes, "made a backup");
        Ok(backup)
    }

    pub fn vfs(&self) -> Arc<dyn Vfs> {
        Arc::clone(&self.dir.vfs)
    }

    /// Removes what has been copied so far, the manifest first.
    pub fn start_over(&self) -> Result<()> {
        self.dir.remove(Directory::MANIFEST)?;
        for (name, kind) in self.dir.list()? {
            if !matches!(kind, FileKind::Foreign | FileKind::Incidental | FileKind::Lock) {
                self.dir.remove(&name)?;
            }
        }
        self.dir.sync()
    }

    /// The marker goes only when all else is gone.
    fn clear(&self) -> Result<()> {
        self.start_over()?;
        self.dir.remove(Directory::UNFINISHED)?;
        // The lock file goes last, because a directory whose lock file is gone refuses every change.
        self.dir.remove(Directory::LOCK)
    }
}

/// Writes the files of a backup. `target` stands for a [`BackupDirectory`], and is only written to.
pub fn fill_backup(
    engine: &Engine,
    target: Arc<dyn Vfs>,
    mut progress: impl FnMut(Progress),
) -> Result<Backup> {
    engine.health.check_open()?;
    let target = &Directory { vfs: target };
    // This waits for pending commits. One of them may extend a document, which would otherwise be
    // left out as expired.
    let moment = engine.timeline.settle();
    // What only a clock in doubt hides comes along.
    let (clock_doubt, now) =
        (inspect::clock_doubt(engine), engine.timeline.witness().confirm(moment.now));
    let view = Guard::from_inner(Guard::into_inner(moment.view));
    let moment = Moment { view, now, ..moment };
    let tables =
        moment.view.tables.values().filter(|table| SystemCollection::is_copied(&table.def));
    let tables: Vec<_> = tables.collect();
    let total = tables.iter().flat_map(|table| &table.parts).map(|p| u64::from(p.len())).sum();
    let (mut done, mut last_segment, mut collections) = (0, SegmentId(0), Vec::new());
    let mut new_id = || {
        last_segment.0 += 1;
        engine.files.dir().yield_to_writer()?;
        engine.health.check_open().map(|()| last_segment)
    };
    let (mut destination, mut expired) = (Destination::new(target, &engine.config, &mut new_id), 0);
    for table in tables {
        let mut segments = Vec::new();
        // What has yet to be delivered comes along, and is delivered when the copy is opened.
        let left_out = if table.def.expire_into.is_some() {
            Expired::ByLog
        } else {
            Expired::ByClock(moment.now)
        };
        for part in &table.parts {
            let job = RewriteJob::new(table, vec![part.clone()], &moment, &engine.config.tuning);
            // Only an unfinished index can refuse a document, and its build meets that again.
            let copied = job.copy(left_out, &mut destination, &mut Vec::new())?;
            segments.extend(
                copied
                    .outputs
                    .into_iter()
                    .map(|it| SegmentEntry::fresh(it.file, it.place, it.documents)),
            );
            // A damaged tree spoils only this count, since the copy has new ones.
            let kept = |expired| part.count(&table.def, moment.seq, expired).ok();
            let live = kept(Expired::ByLog).zip(kept(left_out));
            expired += live.map_or(0, |(before, now)| u64::from(before.saturating_sub(now)));
            done = u64::min(done + u64::from(part.len()), total);
            progress(Progress { done, total });
        }
        collections.push((Arc::clone(&table.def), segments));
    }

    destination.finish()?;
    let files =
        destination.files.into_iter().map(|(id, len)| (id, FileEntry { len, wiped: 0 })).collect();
    let (first_log, next_catalog_id) = (Directory::FIRST_LOG, moment.view.next_catalog_id);
    Log::create(Arc::clone(&target.vfs), first_log).map_err(|error| target.explain(error))?;
    let next_segment = SegmentId(last_segment.0 + 1);
    let manifest = Manifest { first_log, next_segment, next_catalog_id, files, collections };
    let manifest_bytes = manifest.write(target)?.len;
    engine.timeline.witness().copy_to(target)?;

    Ok(Backup {
        as_of: moment.now.into(),
        clock_doubt,
        collections: manifest
            .collections
            .iter()
            .filter(|(def, _)| !SystemCollection::is(def))
            .count() as u64,
        documents: manifest.segments().map(|segment| u64::from(segment.documents)).sum(),
        expired,
        bytes: manifest_bytes + manifest.files.values().map(|file| file.len as u64).sum::<u64>(),
    })
}
