//! A backup: the live documents of one moment, written into another directory as a new store.
//!
//! It is a rewrite whose output goes elsewhere. So every document's checksum is verified, the trees
//! are built anew, and no dead or expired byte comes along, which matters because nothing ever
//! sweeps a backup. It holds a view and no lock.

use super::engine::Engine;
use super::files::{Directory, FileKind};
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

/// Copies the store into `target`, which must be missing or empty. A failure leaves it empty.
pub fn backup(
    engine: &Engine,
    target: Arc<dyn Vfs>,
    progress: impl FnMut(Progress),
) -> Result<Backup> {
    engine.health.check_open()?;
    let target = Directory { vfs: target };
    let _lock = target.claim()?;
    let backup = fill(engine, &target, progress).inspect_err(|_| {
        // If clearing fails too, the marker of an unfinished copy stays, and keeps what is left
        // from being opened.
        let _ = clear(&target);
    })?;
    tracing::info!(backup.documents, backup.bytes, "made a backup");
    Ok(backup)
}

fn fill(engine: &Engine, target: &Directory, mut progress: impl FnMut(Progress)) -> Result<Backup> {
    target.begin_copy()?;

    // This waits for pending commits. One of them may extend a document, which would otherwise be
    // left out as expired.
    let moment = engine.timeline.settle();
    // What only a clock in doubt hides comes along.
    let (clock_doubt, now) =
        (inspect::clock_doubt(engine), engine.timeline.witness().confirm(moment.now));
    let view = Guard::from_inner(Guard::into_inner(moment.view));
    let moment = Moment { view, now, ..moment };
    let tables = moment.view.tables.values().filter(|table| !SystemCollection::is(&table.def));
    let tables: Vec<_> = tables.collect();
    let total = tables.iter().flat_map(|table| &table.parts).map(|p| u64::from(p.len())).sum();
    let (mut done, mut last_segment, mut collections) = (0, SegmentId(0), Vec::new());
    let mut new_id = || {
        last_segment.0 += 1;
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
            let job = RewriteJob::new(table, vec![part.clone()], &moment);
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
    target.end_copy()?;

    Ok(Backup {
        as_of: moment.now.into(),
        clock_doubt,
        collections: manifest.collections.len() as u64,
        documents: manifest.segments().map(|segment| u64::from(segment.documents)).sum(),
        expired,
        bytes: manifest_bytes + manifest.files.values().map(|file| file.len as u64).sum::<u64>(),
    })
}

/// Removes what a backup has written: the manifest first, and the marker only when all else is gone.
fn clear(target: &Directory) -> Result<()> {
    target.remove(Directory::MANIFEST)?;
    for (name, kind) in target.list()? {
        if !matches!(kind, FileKind::Foreign | FileKind::Incidental | FileKind::Lock) {
            target.remove(&name)?;
        }
    }
    target.sync()?;
    target.remove(Directory::UNFINISHED)?;
    // The lock file goes last, because a directory whose lock file is gone refuses every change.
    target.remove(Directory::LOCK)
}
