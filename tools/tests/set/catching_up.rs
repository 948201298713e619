//! Members that have missed more writes than the primary keeps in memory, or have lost some.

use crate::support::*;
use mongodb::bson::doc;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

fn write_megabytes(set: &TestSet, ids: Range<i32>) {
    let (items, body) = (items(&set.direct(set.primary())), "x".repeat(1 << 20));
    ids.for_each(|id| drop(items.insert_one(doc! { "_id": id, "body": &body }).run().unwrap()));
}

fn await_count(set: &TestSet, n: usize, count: u64) {
    let counted = || items(&set.direct(n)).estimated_document_count().run().ok();
    eventually("all documents", || (counted()? == count).then_some(()));
}

fn snapshots_sent(set: &TestSet, n: usize) -> i32 {
    eventually("its status", || set.status(set.primary())?[n].get_i32("snapshotsSent").ok())
}

#[test]
fn after_a_short_absence_a_member_catches_up_from_the_log() {
    let mut set = TestSet::planned();
    set.erase_within = Duration::from_secs(600);
    let mut set = set.started();
    let [away, _] = set.secondaries();
    let before = snapshots_sent(&set, away);
    set.nodes[away].stop();

    write_megabytes(&set, 0..70);
    set.start(away);

    await_count(&set, away, 70);
    assert_eq!(snapshots_sent(&set, away), before);
}

#[test]
fn one_snapshot_is_enough_though_its_receiver_pauses_and_the_primary_writes_on() {
    let mut set = TestSet::planned();
    set.as_processes = true;
    let mut set = set.started();
    let [new, _] = set.secondaries();
    set.nodes[new].stop();
    write_megabytes(&set, 0..4);
    set.nodes[new].dir = tempfile::tempdir().unwrap();
    set.nodes[new].proxy.hold_up();
    set.start(new);
    eventually("the transfer", || set.nodes[new].proxy.has_held_up().then_some(()));

    set.nodes[new].signal("STOP");
    write_megabytes(&set, 4..54);
    set.nodes[new].signal("CONT");
    set.nodes[new].proxy.mend();

    await_count(&set, new, 54);
    assert_eq!(snapshots_sent(&set, new), 1);
}

fn copy_files(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_files(&entry.path(), &to.join(entry.file_name()));
        } else if entry.path().is_file() {
            std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

#[test]
fn a_member_that_is_put_back_from_an_old_copy_stops_and_the_primary_goes_on() {
    let mut set = TestSet::running();
    let (primary, [restored, other], copy) =
        (set.primary(), set.secondaries(), tempfile::tempdir().unwrap());
    set.nodes[restored].stop();
    copy_files(set.nodes[restored].dir.path(), copy.path());
    set.start(restored);
    for id in [1, 2] {
        items(&set.client()).insert_one(doc! { "_id": id }).run().unwrap();
        set.agreed(&[restored]);
    }

    set.nodes[restored].stop();
    set.nodes[restored].dir = copy;
    set.start(restored);

    eventually("its stop", || set.nodes[restored].has_failed().then_some(()));
    assert!(set.nodes[restored].failure().contains("an old copy"));
    items(&set.direct(primary)).insert_one(doc! { "_id": 3 }).run().unwrap();
    assert_eq!(ids(set.agreed(&[other])), [1, 2, 3]);
}
