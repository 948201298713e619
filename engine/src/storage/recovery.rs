//! Opening a store: the manifest, the segments' footers, and the log since the last flush.
//!
//! Nothing on disk changes until all of that has been read without fault, and a crash at any
//! point leaves the next opening the same work.

use super::engine::{Config, Engine, Health};
use super::files::{Directory, FileKind, Manifest, Reserve};
use super::ids::{FIRST_CATALOG_ID, SegmentId, SharedSeq};
use super::maintenance::Maintenance;
use super::part::Part;
use super::segment::Segment;
use super::time::{RisingTime, UnixMillis};
use super::timeline::Timeline;
use super::view::{LogStart, View};
use super::write::Writer;
use crate::{Error, Result};
use ebbdb_wal::{LockMode, Log, LogNumber, Replay};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

impl Engine {
    /// Opens the store, or creates one. No thread is started.
    pub fn open(config: Config) -> Result<Self> {
        let dir = Directory { vfs: Arc::clone(&config.vfs) };
        let may_create = config.create && !config.read_only;
        if may_create {
            dir.create()?;
        }
        // Before locking, which would leave a file in a directory that is not ours.
        if !dir.holds_store()? && !may_create {
            return Err(dir.not_a_store("it is empty; check the path"));
        }
        let lock =
            dir.lock(if config.read_only { LockMode::Shared } else { LockMode::Exclusive })?;
        if may_create && !dir.holds_store()? {
            create(&dir)?;
        }

        let manifest = Manifest::read(&dir, config.compile)?;
        let (first_log, next_segment) = (manifest.first_log, manifest.next_segment);
        let view = load(&dir, manifest)?;
        let maintenance = Maintenance::new(&view, next_segment, config.erase_within);
        let replay = Replay::read(&*dir.vfs, first_log).map_err(|error| dir.explain(error))?;
        let (view, writer) = apply(&dir, &config, view, &replay)?;

        let log = if config.read_only {
            None
        } else {
            let log = Log::resume(Arc::clone(&dir.vfs), &replay).map_err(|e| dir.explain(e))?;
            remove_leftovers(&dir, &maintenance.segment_ids(), first_log..=replay.last_file())?;
            Some(log)
        };
        let engine = Self {
            timeline: Timeline::new(Arc::clone(&config.clock), view),
            writer: writer.into(),
            reserve: Reserve::new(dir.clone()),
            health: Health::default(),
            lock: Some(lock).into(),
            maintenance,
            config,
            dir,
            log,
        };
        if engine.log.is_some() {
            engine.after_recovery()?;
        }
        Ok(engine)
    }
}

fn create(dir: &Directory) -> Result<()> {
    let first_log = Directory::FIRST_LOG;
    Log::create(Arc::clone(&dir.vfs), first_log).map_err(|error| dir.explain(error))?;
    let (next_segment, next_catalog_id) = (SegmentId(1), FIRST_CATALOG_ID);
    Manifest { first_log, next_segment, next_catalog_id, collections: Vec::new() }
        .write(dir)
        .map(drop)
}

fn load(dir: &Directory, manifest: Manifest) -> Result<View> {
    let catalog = manifest.collections.iter().map(|(def, _)| Arc::clone(def)).collect();
    let mut view = View {
        tables: Default::default(),
        names: Arc::default(),
        next_catalog_id: manifest.next_catalog_id,
        log_start: Arc::new(LogStart { file: manifest.first_log, catalog }),
        frozen: None,
        generation: 0,
        published: SharedSeq::default(),
        highest: RisingTime::new(UnixMillis::DAWN),
        settled: RisingTime::new(UnixMillis::DAWN),
    };
    for (def, entries) in manifest.collections {
        let mut parts = Vec::new();
        for entry in entries {
            let file = Segment::open(dir, entry.id, entry.file_len)?;
            if file.len() != entry.documents {
                return Err(dir.damaged(
                    &entry.id.file_name(),
                    0,
                    "it is not the manifest's segment",
                ));
            }
            parts.push(Part::segment(Arc::new(file), &entry.dead, entry.expiry));
        }
        parts.push(Part::memory());
        let id = def.id;
        view.define(def)?;
        view.edit(id, |table| table.parts = parts)?;
    }
    Ok(view)
}

fn apply(dir: &Directory, config: &Config, view: View, replay: &Replay) -> Result<(View, Writer)> {
    let (mut view, mut writer) = (Arc::new(view), Writer::default());
    let now = config.clock.now().into();
    for (file, record) in replay.records() {
        view = writer.replay(view, record.payload, now, config.compile).map_err(
            |error| match error {
                Error::Damaged { .. } => error,
                _ => dir.damaged(
                    &file.file_name(),
                    record.offset,
                    format!("a record cannot be applied: {error}"),
                ),
            },
        )?;
    }
    Ok((Arc::unwrap_or_clone(view), writer))
}

/// Removes what a crash left unfinished or not yet removed.
fn remove_leftovers(
    dir: &Directory,
    segments: &BTreeSet<SegmentId>,
    logs: RangeInclusive<LogNumber>,
) -> Result<()> {
    // A killed process may have renamed the manifest without syncing. Power loss could then
    // bring back the one before, which needs the files that are about to go.
    dir.sync()?;
    let mut leftovers = dir.list()?;
    leftovers.retain(|(_, kind)| match kind {
        FileKind::Segment(id) => !segments.contains(id),
        FileKind::Log(number) => !logs.contains(number),
        kind => *kind == FileKind::NextManifest,
    });
    leftovers.iter().try_for_each(|(name, _)| dir.remove(name))?;
    if leftovers.is_empty() { Ok(()) } else { dir.sync() }
}
