//! Checking a store: each file by itself, and then what must hold across them.

use super::inventory::{Findings, Inventory, Meter, SourceSegment};
use super::trees::Audit;
use crate::reports::{Progress, Verification};
use crate::storage::catalog::{BuildState, IndexDef};
use crate::storage::config::Config;
use crate::storage::engine::Engine;
use crate::storage::files::FOLDER;
use crate::storage::files::{Directory, FileKind, Reserve};
use crate::storage::ids::{IndexId, Seq};
use crate::storage::read::Reader;
use crate::storage::segment::{Extent, Segment, SegmentFile};
use crate::storage::valid_document::id_of;
use crate::storage::view::Expired;
use crate::{Error, Result};
use ebbdb_wal::Replay;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// In a store that is in use, no further segment is begun after this long without a pause.
const TURN: Duration = Duration::from_millis(100);

pub fn verify(config: Config, progress: &mut dyn FnMut(Progress)) -> Result<Verification> {
    let mut findings = Findings::default();
    let inventory = Inventory::begin(&config, &mut findings)?;
    let sources = inventory.sources(&mut findings);
    let segment_bytes: u64 = sources.iter().map(SourceSegment::bytes).sum();
    // The search for duplicates reads each document once more, which is about a quarter of the work.
    let mut meter = Meter::new(4 * segment_bytes, progress);

    let mut versions = 0;
    for source in &sources {
        inventory.dir.yield_to_writer()?;
        versions += check_segment(&inventory, source, &mut findings)?;
        findings.unhindered()?;
        meter.advance(3 * source.bytes());
    }
    let replay = inventory.read_log(&mut findings);
    let commits = replay.iter().flat_map(Replay::records).count() as u64;
    note_leftovers(&inventory, replay, &mut findings);
    if !findings.has_damage_in(Directory::MANIFEST) {
        check_wiped(&inventory, &mut findings);
        let (engine, faults) = Engine::open_damaged(config)?;
        // After a lost record, others that rest on it fail.
        let log_is_whole = !findings.has_log_damage();
        let faults = faults.into_iter().filter(|fault| log_is_whole || fault.is_hindrance());
        faults.for_each(|fault| findings.add(fault));
        check_collections(&engine, log_is_whole, &mut findings, &mut meter)?;
    }
    meter.finish();
    let (damage, notes) = findings.finish()?;
    Ok(Verification { segments: sources.len() as u64, versions, commits, damage, notes })
}

/// As [`verify`], for a store that is being written to. It checks the segments that there were at first,
/// unless they are replaced before their turn, in which case a rewrite has checked each record.
pub fn verify_open(engine: &Engine, progress: &mut dyn FnMut(Progress)) -> Result<Verification> {
    let (mut findings, view) = (Findings::default(), engine.timeline.view());
    let mut waiting: BTreeSet<_> = view.segments().map(|segment| segment.id).collect();
    let mut meter =
        Meter::new(4 * view.segments().map(|it| it.disk_bytes()).sum::<u64>(), progress);
    drop(view);
    let (mut segments, mut versions) = (0, 0);
    while !waiting.is_empty() {
        // Flushing and erasing wait during a turn, and go on between two.
        let bytes = engine.maintenance.while_idle(|| {
            engine.health.check_open()?;
            let (inventory, began) =
                (Inventory::of_open(&engine.config, &mut findings)?, Instant::now());
            let mut sources = inventory.sources(&mut findings);
            sources.retain(|source| waiting.contains(&source.place.id));
            waiting = sources.iter().map(|source| source.place.id).collect();
            let mut bytes = 0;
            for source in sources.iter().take_while(|_| began.elapsed() < TURN) {
                versions += check_segment(&inventory, source, &mut findings)?;
                (segments, bytes) = (segments + 1, bytes + source.bytes());
                waiting.remove(&source.place.id);
            }
            findings.unhindered().map(|()| bytes)
        })?;
        meter.advance(3 * bytes);
    }
    let commits = engine.maintenance.while_idle(|| {
        engine.health.check_open()?;
        let inventory = Inventory::of_open(&engine.config, &mut findings)?;
        check_wiped(&inventory, &mut findings);
        let replay = engine.committer.while_idle(|| inventory.read_log(&mut findings));
        Ok::<_, Error>(replay.iter().flat_map(Replay::records).count() as u64)
    })?;
    check_collections(engine, true, &mut findings, &mut meter)?;
    meter.finish();
    let (damage, notes) = findings.finish()?;
    Ok(Verification { segments, versions, commits, damage, notes })
}

/// Gives the number of intact records.
fn check_segment(
    inventory: &Inventory,
    source: &SourceSegment<'_>,
    findings: &mut Findings,
) -> Result<u64> {
    let Some(segment) = inventory.open(source, findings) else { return Ok(0) };
    let intact = segment.count_intact(|fault| findings.add(fault))?;
    let mapped = SegmentFile::open(&inventory.dir, source.file).map(Arc::new);
    let file = match mapped.and_then(|file| Extent::open(&file, &source.place)) {
        Ok(extent) => {
            let listed = source.listed.map(|(_, entry)| entry.blanks.clone());
            let blanks = listed.unwrap_or_else(|| extent.blanks_by_bytes());
            Segment::new(extent, blanks)
        }
        Err(error @ Error::Io { .. }) => {
            findings.add(error);
            return Ok(intact);
        }
        // The bytes that keep it from opening have been found above.
        Err(_) => return Ok(intact),
    };
    let audit = Audit::new(&file, |fault| findings.add(fault));

    // Reads go by the manifest's definition. The segment's own knows indexes that came or went.
    let listed = source.listed.zip(inventory.manifest.as_ref());
    let listed = listed.and_then(|((id, _), manifest)| manifest.collection(id));
    for tree in file.trees() {
        let index = listed.into_iter().chain(&segment.def).find_map(|def| def.index(tree.index));
        if tree.index <= IndexId::NATURAL {
            findings.check(audit.check_tree(tree.index, None));
        } else if let Some(index) = index.filter(|index| !index.is_outdated) {
            findings.check(audit.check_tree(tree.index, Some(index)));
        }
    }
    Ok(intact)
}

fn note_leftovers(inventory: &Inventory, replay: Option<Replay>, findings: &mut Findings) {
    let last_log = replay.as_ref().map(Replay::last_file);
    if let Some((log, offset)) = last_log.zip(replay.and_then(|replay| replay.torn_tail())) {
        findings.notes.push(format!(
            "{} has a torn tail from byte {offset}, as a crash leaves one: opening drops it",
            log.file_name()
        ));
    }
    let is_listed =
        |id| inventory.manifest.as_ref().is_none_or(|manifest| manifest.files.contains_key(id));
    let logs = inventory.logs();
    for (name, kind) in &inventory.files {
        let unlisted = "is not in use: opening removes it, unless the store is too damaged to open";
        let note = match kind {
            FileKind::Segment(id) if !is_listed(id) => unlisted,
            FileKind::Log(n) if !logs.contains(n) || Some(*n) > last_log => unlisted,
            FileKind::NextManifest => unlisted,
            FileKind::Foreign if name == FOLDER => continue,
            FileKind::Foreign => "is not one of the store's files",
            FileKind::Reserve if !Reserve::has_header(&inventory.dir) => {
                "lacks its header, which does no harm: it holds no data"
            }
            _ => continue,
        };
        findings.notes.push(format!("{name} {note}"));
    }
}

/// Checks that nothing is left of the segments that were wiped from shared files.
fn check_wiped(inventory: &Inventory, findings: &mut Findings) {
    let Some(manifest) = &inventory.manifest else { return };
    for (id, gaps) in manifest.gaps().into_iter().filter(|(_, gaps)| gaps.are_wiped) {
        let Some(file) = findings.check(SegmentFile::open(&inventory.dir, id)) else { continue };
        for gap in gaps.ranges {
            findings.check(file.check_wiped(gap));
        }
    }
}

/// Checks the store with its log applied. Unless that is whole, a key may seem to be taken twice.
fn check_collections(
    engine: &Engine,
    log_is_whole: bool,
    findings: &mut Findings,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let snapshot = engine.snapshot_ignoring_clock()?;
    for reader in snapshot.all_collections().filter_map(|def| snapshot.table_by_id(def.id)) {
        let indexes = reader.def().indexes.iter().filter(|index| !index.is_outdated);
        engine.files.dir().yield_to_writer()?;
        check_trees_exist(reader, findings);
        for index in indexes.filter(|index| index.unique && index.is_ready() && log_is_whole) {
            let searched = find_duplicates(engine, reader, index, findings);
            findings.check(searched);
        }
        meter.advance(reader.bytes());
    }
    Ok(())
}

fn check_trees_exist(reader: Reader<'_>, findings: &mut Findings) {
    let def = reader.def();
    let built = def.secondary().iter().filter(|index| index.state > BuildState::Building);
    let built: Vec<_> =
        built.map(|index| index.id).chain(def.cap.map(|_| IndexId::NATURAL)).collect();
    for part in reader.table.segments() {
        // A segment in which nothing lives may lack a tree, since a build skips it.
        let not_dead = findings.check(part.count(def, Seq::LATEST, Expired::ByLog));
        if let Some(file) = part.as_segment().filter(|_| not_dead > Some(0)) {
            findings.check(built.iter().try_for_each(|&index| {
                file.tree(index).map(drop).ok_or_else(|| file.lacks_tree())
            }));
        }
    }
}

fn find_duplicates(
    engine: &Engine,
    reader: Reader<'_>,
    index: &IndexDef,
    findings: &mut Findings,
) -> Result<()> {
    reader.each_duplicate(index, |holder, _| {
        let id = id_of(&holder.record.document).to_bson();
        let cause = format!(
            "the document {id} of {} shares its key in the unique index {} with another",
            reader.def().namespace,
            index.name
        );
        findings.add(match holder.part.as_segment() {
            Some(file) => file.damaged_record(holder.position, &cause),
            None => {
                let log = engine.timeline.view().log_start.file;
                engine.files.dir().damaged(&log.file_name(), 0, cause)
            }
        });
        Ok(())
    })
}
