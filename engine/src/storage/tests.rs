//! What no public call shows: what follows a broken invariant, that a forged file breaks none, whose
//! writers are slowed, and what an election at an awkward moment does.

use super::manifest::Manifest;
use super::tuning::Pause;
use super::{
    Batch, Consensus, Directory, Engine, Namespace, StateVersion, Tuning, ValidDocument, Watch,
    id_key,
};
use crate::{Code, Error, Options, Result};
use bson::{Document, rawdoc};
use ebbdb_index::OwnedValue;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

fn namespace() -> Namespace {
    Namespace::new("app", "tokens")
}

fn open(dir: &Path) -> Engine {
    let mut config = Options::default().on_disk(dir).unwrap();
    config.tuning = Tuning::TINY;
    Engine::open(config).unwrap()
}

fn insert(engine: &Engine, id: i32) -> Result<()> {
    engine.write(|batch| {
        let collection = match batch.collection(&namespace()) {
            Some(collection) => collection,
            None => batch.create_collection(namespace(), Document::new())?,
        };
        batch.insert(collection.id, ValidDocument::new(rawdoc! { "_id": id })?)
    })
}

/// The bug of a caller that deletes what it has found twice.
fn delete_twice(batch: &mut Batch) -> Result<()> {
    let snapshot = batch.snapshot();
    let reader = snapshot.table(&namespace()).unwrap();
    let found = reader.get(&id_key(OwnedValue::from(1).as_value()))?.unwrap();
    batch.remove(reader, &found)?;
    batch.remove(reader, &found)
}

fn assert_halts_and_keeps_its_files(flushes_first: bool, bug: impl FnOnce(&Engine)) {
    let dir = tempfile::tempdir().unwrap();
    let engine = open(dir.path());
    insert(&engine, 1).unwrap();
    if flushes_first {
        engine.maintenance.flusher.flush().unwrap();
    }
    let manifest = std::fs::read(dir.path().join("manifest")).unwrap();

    let _ = catch_unwind(AssertUnwindSafe(|| bug(&engine)));
    assert!(matches!(insert(&engine, 2), Err(Error::Halted { .. })));
    assert!(matches!(engine.maintenance.flusher.flush(), Err(Error::Halted { .. })));
    assert!(engine.close(|| ()).is_err());
    assert_eq!(std::fs::read(dir.path().join("manifest")).unwrap(), manifest);

    let count = open(dir.path()).read(|snapshot| snapshot.table(&namespace()).unwrap().count());
    assert_eq!(count.unwrap(), 1);
}

#[test]
fn a_broken_invariant_halts_the_store_before_it_reaches_a_file() {
    for flushes_first in [false, true] {
        assert_halts_and_keeps_its_files(flushes_first, |engine| drop(engine.write(delete_twice)));
    }
}

#[test]
fn it_does_so_even_if_a_transaction_catches_the_panic_and_commits() {
    assert_halts_and_keeps_its_files(false, |engine| {
        let catching = |batch: &mut Batch| {
            assert!(catch_unwind(AssertUnwindSafe(|| delete_twice(batch))).is_err());
            Result::<()>::Ok(())
        };
        drop(engine.transact(catching));
    });
}

/// A set of one that notes what is proposed to it, and applies nothing.
#[derive(Default)]
struct Proposals {
    count: AtomicUsize,
    is_secondary: AtomicBool,
}

impl Consensus for Proposals {
    fn filling(&self) -> Option<u64> {
        Some(0)
    }

    fn leads(&self) -> bool {
        !self.is_secondary.load(SeqCst)
    }

    fn confirm(&self) -> bool {
        true
    }

    fn version(&self) -> StateVersion {
        StateVersion::default()
    }

    fn commit(&self, _: StateVersion, _: Vec<u8>) -> Result<()> {
        self.count.fetch_add(1, SeqCst);
        Ok(())
    }
}

#[test]
fn a_primary_that_has_halted_proposes_nothing_more() {
    let (dir, proposals) = (tempfile::tempdir().unwrap(), Arc::new(Proposals::default()));
    insert(&open(dir.path()), 1).unwrap();
    let mut config = Options::default().on_disk(dir.path()).unwrap();
    config.consensus = Some(proposals.clone());
    let engine = Engine::open(config).unwrap();
    insert(&engine, 2).unwrap();

    assert!(catch_unwind(AssertUnwindSafe(|| engine.write(delete_twice))).is_err());
    assert!(matches!(insert(&engine, 3), Err(Error::Halted { .. })));
    assert_eq!(proposals.count.load(SeqCst), 1);
}

/// A secondary may lag. A stream that began where it stands would give events from before it was asked for.
#[test]
fn a_stream_asked_of_a_secondary_is_refused_even_if_that_is_about_to_be_elected() {
    let (dir, set) = (tempfile::tempdir().unwrap(), Arc::new(Proposals::default()));
    set.is_secondary.store(true, SeqCst);
    let mut config = Options::default().on_disk(dir.path()).unwrap();
    config.consensus = Some(set.clone());
    config.tuning.pause = Some(Arc::new(move |point| {
        if point == Pause::StreamAsked {
            set.is_secondary.store(false, SeqCst);
        }
    }));
    let engine = Engine::open(config).unwrap();

    let refusal = engine.maintenance.watch_keeper.follow(Watch::of_store(), None).err();
    assert_eq!(refusal.map(|error| error.code()), Some(Code::NOT_WRITABLE_PRIMARY));
}

#[test]
fn a_manifest_that_overstates_what_is_dead_breaks_no_invariant() {
    let dir = tempfile::tempdir().unwrap();
    let engine = open(dir.path());
    (1..=3).for_each(|id| insert(&engine, id).unwrap());
    engine.close(|| ()).unwrap();
    let mut manifest = Manifest::read(engine.files.dir(), engine.config.compile).unwrap();
    let entry = &mut manifest.collections[0].1[0];
    entry.dead.bytes = u64::MAX;
    manifest
        .write(&Directory { vfs: Options::default().on_disk(dir.path()).unwrap().vfs })
        .unwrap();

    let engine = open(dir.path());
    let id = OwnedValue::from(1);
    let delete = |batch: &mut Batch| batch.delete(manifest.collections[0].0.id, id.as_value());
    assert!(engine.write(delete).unwrap());
    engine.maintenance.flusher.flush().unwrap();
    engine.release();
    let count = open(dir.path()).read(|snapshot| snapshot.table(&namespace()).unwrap().count());
    assert_eq!(count.unwrap(), 2);
}

#[test]
fn another_store_on_the_same_thread_goes_on() {
    let dir = tempfile::tempdir().unwrap();
    let bystander = open(dir.path());
    assert_halts_and_keeps_its_files(false, |engine| drop(engine.write(delete_twice)));
    insert(&bystander, 1).unwrap();
}

#[test]
fn only_the_collection_that_outruns_the_compactor_is_under_pressure() {
    let dir = tempfile::tempdir().unwrap();
    let engine = open(dir.path());
    let create =
        |batch: &mut Batch| batch.create_collection(Namespace::new("app", "calm"), Document::new());
    let calm = engine.write(create).unwrap().id;
    engine.write(|batch| batch.insert(calm, ValidDocument::new(rawdoc! { "_id": 0 })?)).unwrap();
    for id in 0..16 {
        insert(&engine, id).unwrap();
        engine.maintenance.flusher.flush().unwrap();
    }
    let busy = engine.timeline.view().names[&namespace()];
    let pressures = || [busy, calm].map(|id| engine.maintenance.throttle.pressure_on(id));

    assert!(engine.maintenance.compactor.compact_once().unwrap());
    assert_eq!(pressures(), [0.5, 0.0]);
    engine.maintenance.reclaim().unwrap();
    assert_eq!(pressures(), [0.0, 0.0]);
}
