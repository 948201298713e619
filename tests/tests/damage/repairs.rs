//! What `repair` keeps, leaves out and reports.

use crate::answers::{answers, are_same, documents};
use crate::sample::{NOW, Sample, files, open, repair, repair_at, spoil, try_repair};
use bson::spec::BinarySubtype;
use bson::{Binary, doc};
use ebbdb::offline::{Repair, RepairedCollection};
use ebbdb::simulation::Pause;
use ebbdb::simulation::Steps;
use ebbdb::{Code, Error, Options};
use ebbdb_tests::disk::{Fault, SimDisk, When};
use ebbdb_tests::{TestStore, at};

#[track_caller]
pub fn of<'a>(report: &'a Repair, namespace: &str) -> &'a RepairedCollection {
    report.collections.iter().find(|collection| collection.namespace == namespace).unwrap()
}

pub fn without_manifest(db: &TestStore) -> SimDisk {
    let disk = db.disk.fork();
    disk.delete("manifest");
    disk
}

fn numbered(count: i32) -> TestStore {
    let db = TestStore::default();
    (0..count).for_each(|id| db.insert(doc! { "_id": id, "text": format!("text {id}.") }));
    db
}

fn lose_footer(disk: &SimDisk, name: &str) {
    disk.truncate(name, disk.contents(name).len() - 1);
}

#[test]
fn a_sound_store_is_copied_as_it_is() {
    let disk = Sample::closed().db.disk;

    let (new, report) = repair(&disk);

    assert!(are_same(&answers(&new.disk), &answers(&disk)));
    assert!(report.damage.is_empty() && report.notes.is_empty(), "{report:?}");
    assert!(report.collections.iter().all(|c| c.lost == Some(0) && !c.may_have_come_back));
}

#[test]
fn what_was_swept_stays_gone_under_an_earlier_clock_and_without_its_index() {
    for db in TestStore::in_each_place(|db| {
        db.expire_at_t();
        (0..9).for_each(|id| db.insert(doc! { "_id": id, "t": at(100 + 900 * i64::from(id)) }));
    }) {
        db.set_clock(100);
        db.expire();
        db.set_clock(0);
        db.insert(doc! { "_id": 9, "t": at(50) });
        assert_eq!(repair_at(&db.disk.fork(), 0).0.ids(), Vec::from_iter(1..10));

        db.drop_index("t");
        assert_eq!(repair(&db.disk.fork()).0.ids(), Vec::from_iter(1..10));
    }
}

#[test]
fn a_unique_index_does_not_judge_the_history_before_it() {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "u": 1 });
    db.insert(doc! { "_id": 2, "u": 1 });
    db.delete(2);
    let build = |db: &TestStore| db.index("u", doc! { "unique": true });
    let (_, mid_build) = db.interrupt(build, Pause::Frozen, |db| db.disk.fork());

    let (new, report) = repair(&mid_build);

    assert_eq!((new.ids(), new.index_names()), (vec![1], vec!["_id_".into()]));
    assert!(report.notes[0].contains("create it again"), "{report:?}");
}

#[test]
fn records_beyond_a_damaged_one_are_kept_without_header_or_footer() {
    let db = numbered(9);
    db.flush();
    db.delete(7);
    db.close();
    let (name, _) = spoil(&db.disk, "text 2.");
    db.disk.edit(&name, |bytes| bytes[..32].fill(0));
    lose_footer(&db.disk, &name);

    let (new, report) = repair(&db.disk);

    assert_eq!(new.ids(), [0, 1, 3, 4, 5, 6, 8]);
    assert_eq!(
        (of(&report, "test.c").lost, of(&report, "test.c").may_have_come_back),
        (Some(1), false)
    );
}

#[test]
fn when_positions_are_lost_too_the_report_says_that_deletes_may_be_undone() {
    let db = numbered(9);
    db.flush();
    db.delete(7);
    db.flush();
    db.store().abandon();
    let (name, offset) = spoil(&db.disk, "text 2.");
    db.disk.edit(&name, |bytes| bytes[offset as usize..][..16].fill(0));
    assert_eq!(repair(&db.disk).0.ids(), [0, 1, 4, 5, 6, 8]);
    lose_footer(&db.disk, &name);

    let (new, report) = repair(&db.disk);

    assert_eq!(new.ids(), [0, 1, 4, 5, 6, 7, 8]);
    assert!(of(&report, "test.c").may_have_come_back && of(&report, "test.c").lost > Some(0));
}

#[test]
fn a_segment_that_is_stored_inside_a_document_is_not_taken_for_records() {
    let inner = numbered(3);
    inner.close();
    let bytes = inner.disk.contents(&files(&inner.disk, ".seg")[0]);
    let db = TestStore::default();
    db.insert(doc! { "_id": 10 });
    db.insert(
        doc! { "_id": 11, "file": Binary { subtype: BinarySubtype::Generic, bytes }, "z": "end." },
    );
    db.close();
    let (name, offset) = spoil(&db.disk, "end.");
    assert_eq!(repair(&db.disk).0.ids(), [10]);

    lose_footer(&db.disk, &name);
    assert_eq!(repair(&db.disk).0.ids(), [10]);
    db.disk.truncate(&name, offset as usize);
    assert_eq!(repair(&db.disk).0.ids(), [10]);
}

#[test]
fn commits_after_a_damaged_one_are_kept() {
    let db = numbered(4);
    db.delete(0);
    let disk = db.disk.fork();
    spoil(&disk, "text 2.");

    let (new, report) = repair(&disk);

    assert_eq!(new.ids(), [1, 3]);
    assert!(of(&report, "test.c").may_have_come_back && report.damage.len() == 1, "{report:?}");
}

#[test]
fn documents_whose_collection_lost_its_name_are_kept() {
    let db = numbered(3);
    let in_log = db.disk.fork();
    spoil(&in_log, "database");
    db.close();
    let in_segment = without_manifest(&db);
    spoil(&in_segment, "database");

    for (disk, name) in [(in_log, "salvaged.collection_2"), (in_segment, "salvaged.segment_1")] {
        let (new, report) = repair(&disk);
        assert!(
            documents(&new)[name].iter().any(|document| document.get("_id") == Some(&2.into()))
        );
        assert!(report.notes.iter().any(|note| note.contains(name)), "{report:?}");
    }
}

#[test]
fn without_the_manifest_zeros_are_called_erased_or_lost() {
    let db = numbered(40);
    db.flush();
    db.delete(7);
    db.close();

    let (new, report) = repair(&without_manifest(&db));

    assert_eq!(new.ids(), Vec::from_iter((0..40).filter(|&id| id != 7)));
    assert_eq!(report.lost_at_least, 0);
    assert!(report.notes.iter().any(|note| note.contains("erased or are lost")), "{report:?}");
}

#[test]
fn zeros_that_the_manifest_does_not_know_of_are_a_loss() {
    let [whole, blanked] = [(); 2].map(|()| numbered(40));
    blanked.flush();
    blanked.delete(7);
    [&whole, &blanked].into_iter().for_each(TestStore::close);
    let name = files(&whole.disk, ".seg").remove(0);
    whole.disk.put(&name, &blanked.disk.contents(&name));

    assert_eq!(repair(&whole.disk).1.lost, Some(1));
}

#[test]
fn without_the_manifest_the_newest_versions_win_and_definitions_last() {
    // Closing would erase what has ended, and then nothing could come back.
    let db = Sample::flushed().db;
    let before = open(&db.disk).unwrap();

    let (new, report) = repair(&without_manifest(&db));

    let mut salvaged = documents(&new);
    let deleted = doc! { "_id": 4, "t": at(1_000_000), "u": 4 };
    assert_eq!(salvaged.remove("test.c.conflicts"), Some(vec![deleted]));
    assert_eq!(salvaged.remove("test.ring.overflow"), Some(vec![doc! { "_id": 9 }]));
    assert_eq!(salvaged.remove("test.c.overdue").unwrap().len(), 2);
    assert_eq!(salvaged, documents(&before));
    for command in
        [doc! { "listIndexes": "c" }, doc! { "listCollections": 1, "filter": { "name": "ring" } }]
    {
        assert_eq!(new.first_batch(command.clone()), before.first_batch(command));
    }
    assert_eq!(of(&report, "test.c").set_aside[0].namespace, "test.c.conflicts");
    assert_eq!(of(&report, "test.c").expired, 0);
    assert!(report.collections.iter().all(|collection| collection.may_have_come_back));

    new.set_clock(1_000_000);
    assert_eq!(documents(&new)["test.c.conflicts"], []);
}

#[test]
fn without_the_manifest_an_expired_overwrite_does_not_reveal_the_older_version() {
    let db = numbered(9);
    db.expire_at_t();
    db.update(1, doc! { "t": at(NOW) });
    db.close();

    let (new, _) = repair(&without_manifest(&db));

    assert_eq!((new.get(1), new.index_names()), (None, vec!["_id_".into(), "t".into()]));
    assert_eq!(new.disk.files_holding("text 1."), [""; 0]);
}

#[test]
fn a_document_that_was_set_aside_returns_with_its_next_version() {
    let db = TestStore::default();
    db.index("u", doc! { "unique": true });
    (0..9).for_each(|id| db.insert(doc! { "_id": id, "u": id }));
    db.flush();
    db.delete(1);
    db.insert(doc! { "_id": 9, "u": 1 });
    db.flush();
    db.insert(doc! { "_id": 1, "u": 10 });
    db.flush();

    let (new, report) = repair(&without_manifest(&db));

    assert_eq!(new.ids(), Vec::from_iter(0..10));
    assert!(of(&report, "test.c").set_aside.is_empty());
}

#[test]
fn a_document_that_a_failed_index_refused_stays() {
    let db = numbered(2);
    db.insert(doc! { "_id": 2, "a": [1], "b": [2] });
    let index = doc! { "key": { "a": 1, "b": 1 }, "name": "ab" };
    db.database().run_command(doc! { "createIndexes": "c", "indexes": [index] }).unwrap_err();
    db.flush();

    let (new, _) = repair(&without_manifest(&db));

    assert_eq!((new.ids(), new.index_names()), (vec![0, 1, 2], vec!["_id_".into()]));
}

#[test]
fn a_dropped_collection_stays_dropped_if_the_log_tells_and_else_yields_its_name() {
    let db = numbered(3);
    db.flush();
    let (name, old) = files(&db.disk, ".seg")
        .into_iter()
        .map(|n| (n.clone(), db.disk.contents(&n)))
        .next()
        .unwrap();
    db.run(doc! { "drop": "c" });
    db.insert(doc! { "_id": 7 });
    assert_eq!(
        Vec::from_iter(documents(&repair(&without_manifest(&db)).0).into_keys()),
        ["test.c"]
    );

    db.close();
    db.disk.put(&name, &old);
    let (new, _) = repair(&without_manifest(&db));

    assert_eq!((new.ids(), documents(&new)["test.c.older"].len()), (vec![7], 3));
}

#[test]
fn segments_that_an_outdated_manifest_does_not_know_are_salvaged() {
    let db = numbered(3);
    db.flush();
    let outdated = db.disk.contents("manifest");
    db.insert(doc! { "_id": 3 });
    db.flush();
    db.insert(doc! { "_id": 4 });
    let disk = db.disk.fork();
    disk.put("manifest", &outdated);

    assert_eq!(repair(&disk).0.ids(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_store_of_many_commits_and_segments_is_repaired() {
    let db = TestStore::default();
    db.run(doc! { "create": "c", "capped": true, "size": 1 << 30, "max": 20 });
    let text = "x".repeat(50_000);
    for id in (0..70).rev() {
        db.insert(doc! { "_id": id, "text": &text });
        db.flush();
    }

    let (new, report) = repair(&without_manifest(&db));

    assert!(documents(&new)["test.c"] == documents(&db)["test.c"]);
    assert_eq!(of(&report, "test.c").set_aside[0].documents, 50);
}

#[test]
fn a_capped_collection_that_is_over_a_lowered_cap_loses_nothing() {
    let db = TestStore::default();
    db.run(doc! { "create": "c", "capped": true, "size": 4096, "max": 5 });
    (0..4).for_each(|id| db.insert(doc! { "_id": id }));
    db.run(doc! { "collMod": "c", "cappedMax": 1 });
    db.run(doc! { "insert": "other", "documents": [{ "text": "the last commit" }] });
    let torn = db.disk.fork();
    spoil(&torn, "the last commit");

    assert_eq!(repair(&torn).0.ids(), [0, 1, 2, 3]);
    let salvaged = documents(&repair(&without_manifest(&db)).0);
    assert_eq!(salvaged["test.c"].len(), 4);
    db.close();
    let salvaged = documents(&repair(&without_manifest(&db)).0);
    assert_eq!((salvaged["test.c"].len(), salvaged["test.c.overflow"].len()), (1, 3));
}

#[test]
fn a_directory_that_is_not_empty_is_refused_and_left_alone() {
    let (disk, new) = (Sample::closed().db.disk, SimDisk::new(0));
    new.put("notes.txt", b"mine");

    assert_eq!(try_repair(&disk, &new, NOW).unwrap_err().code(), Code::INVALID_PATH);
    assert_eq!(new.names(), ["notes.txt"]);
}

#[test]
fn a_repair_that_is_cut_short_at_any_call_does_not_pass_for_a_finished_one() {
    let disk = Sample::closed().db.disk;
    let right = documents(&open(&disk).unwrap());
    let mut refused = 0;
    for calls in 0.. {
        let new = SimDisk::new(calls);
        new.fail(Fault::Crash, When::After(calls));
        let finished = try_repair(&disk, &new, NOW).is_ok();
        new.heal();
        new.power_loss(calls);
        match TestStore::open(new, Options::default().create(false), NOW) {
            Ok(db) => assert_eq!(documents(&db), right, "after {calls} calls"),
            Err(Error::NotAStore { .. }) if !finished => refused += 1,
            Err(error) => panic!("after {calls} calls: {error}"),
        }
        if finished {
            break;
        }
    }
    assert!(refused > 20);
}
