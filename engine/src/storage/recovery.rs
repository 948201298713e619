//! Opening a store: the manifest, the segments' footers, and the log since the last flush.
//!
//! Nothing on disk changes until all of that has been read without fault, and a crash at any
//! point leaves the next opening the same work.

use super::config::Config;
use super::counters::Counters;
use super::engine::Engine;
use super::files::{Directory, DirectoryLock, FileKind};
use super::health::Health;
use super::ids::{FIRST_CATALOG_ID, FileId, SegmentId, Seq, SharedSeq};
use super::maintenance::{Dependencies, Maintenance};
use super::manifest::{FileEntry, Manifest, SegmentEntry};
use super::segment::{Extent, Segment, SegmentFile};
use super::store_files::{LiveFiles, StoreFiles, despite_full_disk};
use super::system_collections::SystemCollection;
use super::time::{RisingTime, UnixMillis};
use super::view::{LogStart, Part, Timeline, View};
use super::witness::Witness;
use super::write::backlog::{self, Round};
use super::write::{Committer, Writer};
use crate::{Code, Error, ManualClock, Result};
use bson::DateTime;
use ebbdb_wal::{LockMode, Log, LogNumber, Replay};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// A quarter of the maps that Linux allows a process by default.
const MANY_FILES: usize = 16_000;
const SMALL_FILE_BYTES: usize = 16 << 10;

/// Is told of each file or record that cannot be read. If it returns `Ok`, that one is left out.
pub type OnFault<'a> = &'a mut dyn FnMut(Error) -> Result<()>;

impl Engine {
    /// Opens the store, or creates one. No thread is started.
    pub fn open(config: Config) -> Result<Self> {
        let lock = lock_or_create(&config)?;
        let is_reader = config.read_only && config.consensus.is_none();
        let engine = Self::recover(config, lock, &mut Err)?;
        // A member that has any of its set's state has at least its notes.
        if is_reader && engine.timeline.view().tables.is_empty() {
            engine.files.dir().refuse_unfilled_member()?;
        }
        Ok(engine)
    }

    /// Opens the store read-only, without the segments and log records that cannot be read, and
    /// lists why each was left out. It still needs the manifest.
    pub fn open_damaged(config: Config) -> Result<(Self, Vec<Error>)> {
        let config = Config { read_only: true, ..config };
        let lock = lock_or_create(&config)?;
        let mut faults = Vec::new();
        let engine = Self::recover(config, lock, &mut |error| {
            faults.push(error);
            Ok(())
        })?;
        Ok((engine, faults))
    }

    /// Reads the store in a directory that the caller has locked.
    pub(super) fn recover(config: Config, lock: DirectoryLock, fault: OnFault<'_>) -> Result<Self> {
        let manifest = Manifest::read(&Directory { vfs: Arc::clone(&config.vfs) }, config.compile)?;
        Self::recover_from(config, lock, manifest, fault)
    }

    pub(super) fn recover_from(
        config: Config,
        lock: DirectoryLock,
        manifest: Manifest,
        fault: OnFault<'_>,
    ) -> Result<Self> {
        let dir = Directory { vfs: Arc::clone(&config.vfs) };
        let (first_log, next_segment) = (manifest.first_log, manifest.next_segment);
        let (gaps, files) = (manifest.gaps(), manifest.files.clone());
        let now = config.clock.now().into();
        let view = load(&dir, manifest, now, fault)?;
        let live = LiveFiles::new(view.segments(), first_log, next_segment);
        gaps.into_iter().for_each(|(id, gaps)| live.take_up(id, gaps, now));
        let replay = read_log(&dir, first_log, fault)?;
        let (witness, config) = (Arc::new(Witness::open(&config, &dir)?), Arc::new(config));
        let (view, mut writer) = apply(&dir, &config, &witness, view, &replay, fault)?;
        if writer.hand_over_dropped(&live, replay.last_file(), now) {
            live.note_stale_manifest();
        }

        let log = if config.read_only {
            None
        } else {
            (first_log.0..=replay.last_file().0)
                .try_for_each(|log| dir.make_own(&LogNumber(log).file_name()))?;
            let log = Log::resume(Arc::clone(&dir.vfs), &replay).map_err(|e| dir.explain(e))?;
            remove_leftovers(&dir, &files, first_log..=replay.last_file())?;
            Some(log)
        };
        let files = StoreFiles::new(dir, lock, log, live);
        let timeline = Timeline::new(Arc::clone(&config.clock), witness, view);
        let engine = Self::assemble(config, Default::default(), files, timeline, writer);
        if !engine.is_read_only() {
            prepare_for_writing(&engine)?;
        }
        Ok(engine)
    }

    /// A read-only engine that shows the present state for good, by a clock that stands at `now`. To this
    /// one it is a long reader: it holds up no writer and no erasure. It needs no closing.
    pub fn frozen(&self, now: DateTime) -> Result<Self> {
        self.health.check_open()?;
        let (clock, real) = (Arc::new(ManualClock::new(now)), Config::clone(&self.config));
        let config =
            Arc::new(Config { clock, boot_clock: None, read_only: true, consensus: None, ..real });
        let moment = self.timeline.settle();
        let [highest, settled] = [UnixMillis::MIN; 2].map(RisingTime::new);
        let view = View { highest, settled, ..View::clone(&moment.view) };
        view.published.set(moment.seq);
        let witness = Arc::new(Witness::open(&config, self.files.dir())?);
        let writer = Writer::after(moment.seq, &config, Arc::clone(&witness));
        let timeline = Timeline::new(Arc::clone(&config.clock), witness, view);
        let shared = (Arc::clone(&self.health), Arc::clone(&self.counters));
        Ok(Self::assemble(config, shared, self.files.for_reading(), timeline, writer))
    }

    fn assemble(
        config: Arc<Config>,
        (health, counters): (Arc<Health>, Arc<Counters>),
        files: StoreFiles,
        timeline: Timeline,
        writer: Writer,
    ) -> Self {
        let (files, timeline) = (Arc::new(files), Arc::new(timeline));
        let committer = Arc::new(Committer::new(
            Arc::clone(&config),
            Arc::clone(&health),
            Arc::clone(&files),
            Arc::clone(&timeline),
            Arc::clone(&counters),
            writer,
        ));
        let maintenance = Maintenance::new(&Dependencies {
            config: &config,
            health: &health,
            files: &files,
            timeline: &timeline,
            counters: &counters,
            committer: &committer,
        });
        Self { config, counters, health, files, timeline, committer, maintenance }
    }
}

/// Takes up what the last run left undone, as far as that is quick.
fn prepare_for_writing(engine: &Engine) -> Result<()> {
    let Engine { config, timeline, committer, maintenance, .. } = engine;
    let view = timeline.view();
    let (collections, replayed_commits) = (view.tables.size(), view.published.get().0);
    tracing::info!(dir = %engine.path().display(), collections, replayed_commits, "opened the store");
    maintenance.checkpointer.take_up_manifest()?;
    if config.consensus.is_none() {
        refuse_if_member(engine)?;
    }
    despite_full_disk(maintenance.clock_keeper.record())?;
    // In a replica set the rest takes agreement, so it is for the member that becomes the primary.
    if config.consensus.is_some() {
        return Ok(());
    }
    let builder = &maintenance.index_builder;
    despite_full_disk(builder.abandon(&builder.foreground_builds()))?;
    despite_full_disk(maintenance.watch_keeper.end_entries_from_the_future())?;
    // A program that opens the store to look at its queue should find something there. A failure
    // is ignored, since the sweeper meets it again.
    for from in backlog::collections(timeline) {
        let _ = backlog::deliver(committer, from, Round::ONE_COMMIT);
    }
    Ok(())
}

/// A member that was changed by itself would differ from the others for ever.
fn refuse_if_member(engine: &Engine) -> Result<()> {
    if !engine.timeline.view().names.contains_key(&SystemCollection::Notes.namespace()) {
        return Ok(());
    }
    let message = format!(
        "{} is a member of a replica set that is not running: start it with `ebb serve --replica-set`, \
         open it read-only, or make a store of its own with `ebb backup`",
        engine.path().display()
    );
    Err(Error::refused(Code::NOT_WRITABLE_PRIMARY, message))
}

/// Locks the directory, and makes a store in it if there is none and that is allowed.
fn lock_or_create(config: &Config) -> Result<DirectoryLock> {
    let dir = Directory { vfs: Arc::clone(&config.vfs) };
    let may_create = config.create && !config.read_only;
    if may_create {
        dir.create()?;
    }
    let holds_store = || match dir.holds_store()? {
        false if !may_create => Err(dir.not_a_store("it is empty; check the path")),
        holds_store => Ok(holds_store),
    };
    // Before locking, which would leave a file in a directory that is not ours. One that has a lock file
    // may be in use, and then its names change while they are listed.
    holds_store()
        .map(drop)
        .or_else(|error| dir.vfs.len(Directory::LOCK).map(drop).or(Err(error)))?;
    let lock = dir.lock(if config.read_only { LockMode::Shared } else { LockMode::Exclusive })?;
    if !holds_store()? {
        Witness::begin(config, &dir)?;
        create(&dir)?;
    } else if config.consensus.is_none() {
        dir.refuse_half_installed()?;
    }
    Ok(lock)
}

pub(super) fn create(dir: &Directory) -> Result<()> {
    let first_log = Directory::FIRST_LOG;
    Log::create(Arc::clone(&dir.vfs), first_log).map_err(|error| dir.explain(error))?;
    let (next_segment, next_catalog_id) = (SegmentId(1), FIRST_CATALOG_ID);
    Manifest {
        first_log,
        next_segment,
        next_catalog_id,
        files: BTreeMap::new(),
        collections: Vec::new(),
    }
    .write(dir)
    .map(drop)
}

fn load(dir: &Directory, manifest: Manifest, now: UnixMillis, fault: OnFault<'_>) -> Result<View> {
    let catalog = manifest.collections.iter().map(|(def, _)| Arc::clone(def)).collect();
    let mut view = View {
        tables: Default::default(),
        names: Default::default(),
        next_catalog_id: manifest.next_catalog_id,
        watched: None,
        limits: Default::default(),
        log_start: Arc::new(LogStart { file: manifest.first_log, catalog }),
        frozen: None,
        generation: 0,
        published: SharedSeq::default(),
        highest: RisingTime::new(UnixMillis::MIN),
        settled: RisingTime::new(UnixMillis::MIN),
    };
    let (mut files, are_many) = (BTreeMap::new(), manifest.files.len() > MANY_FILES);
    for (id, FileEntry { len, .. }) in manifest.files {
        let open = if are_many && len < SMALL_FILE_BYTES {
            SegmentFile::open_among_many
        } else {
            SegmentFile::open
        };
        match open(dir, id).and_then(|file| file.check_len(len).map(|()| file)) {
            Ok(file) => drop(files.insert(id, Arc::new(file))),
            Err(error) => fault(error)?,
        }
    }
    for (def, entries) in manifest.collections {
        let mut parts = Vec::new();
        for entry in entries {
            match files.get(&entry.file).map(|file| open_segment(file, entry, now)) {
                Some(Ok(part)) => parts.push(part),
                Some(Err(error)) => fault(error)?,
                None => {}
            }
        }
        parts.push(Part::memory());
        let id = def.id;
        view.define(def)?;
        view.edit(id, |table| table.parts = parts)?;
    }
    view.limits = view.limits.measured(&view);
    Ok(view)
}

fn open_segment(file: &Arc<SegmentFile>, entry: SegmentEntry, now: UnixMillis) -> Result<Part> {
    let extent = Extent::open(file, &entry.place)?;
    if extent.len() != entry.documents {
        return Err(file.damaged(entry.place.range.start, "it is not the manifest's segment"));
    }
    extent.owed.add_all(&entry.owed, entry.owed_since.unwrap_or(now));
    extent.note_freed(entry.freed);
    Ok(Part::segment(Arc::new(Segment::new(extent, entry.blanks)), &entry.dead, entry.expiry))
}

pub(super) fn read_log(dir: &Directory, first: LogNumber, fault: OnFault<'_>) -> Result<Replay> {
    let mut faults = Vec::new();
    let replay = Replay::read_past(&*dir.vfs, first, &mut |error| {
        faults.push(dir.explain(error));
        Ok(())
    });
    faults.into_iter().try_for_each(fault)?;
    replay.map_err(|error| dir.explain(error))
}

fn apply(
    dir: &Directory,
    config: &Arc<Config>,
    witness: &Arc<Witness>,
    view: View,
    replay: &Replay,
    fault: OnFault<'_>,
) -> Result<(View, Writer)> {
    let (mut view, mut writer) =
        (Arc::new(view), Writer::after(Seq::default(), config, Arc::clone(witness)));
    let now = config.clock.now().into();
    // With several log files, a flush was cut off. Only another flush removes the older ones.
    if replay.last_file() > view.log_start.file {
        writer.note_leftover_log();
    }
    for (file, record) in replay.records() {
        match writer.replay(Arc::clone(&view), record.payload, now) {
            Ok(next) => view = next,
            Err(error @ Error::Damaged { .. }) => fault(error)?,
            Err(lack @ Error::Unsupported { .. }) => return Err(lack),
            Err(error) => {
                let cause = format!("a record cannot be applied: {error}");
                fault(dir.damaged(&file.file_name(), record.offset, cause))?;
            }
        }
    }
    Ok((Arc::unwrap_or_clone(view), writer))
}

/// Removes what a crash left unfinished or not yet removed.
fn remove_leftovers(
    dir: &Directory,
    files: &BTreeMap<FileId, FileEntry>,
    logs: RangeInclusive<LogNumber>,
) -> Result<()> {
    // A killed process may have renamed the manifest without syncing. Power loss could then
    // bring back the one before, which needs the files that are about to go.
    dir.sync()?;
    let mut leftovers = dir.list()?;
    leftovers.retain(|(_, kind)| match kind {
        FileKind::Segment(id) => !files.contains_key(id),
        FileKind::Log(number) => !logs.contains(number),
        kind => *kind == FileKind::NextManifest,
    });
    leftovers.iter().try_for_each(|(name, _)| dir.remove(name))?;
    if leftovers.is_empty() { Ok(()) } else { dir.sync() }
}
