//! A write command reports every statement that it did not do, or fails.

use bson::{Bson, DateTime, Document, doc};
use ebbdb::simulation::Pause;
use ebbdb::{Code, Result};
use ebbdb_tests::TestStore;
use ebbdb_tests::disk::{Call, Fault, When};

/// More than one commit takes.
const STATEMENTS: i32 = 10_500;

#[derive(Clone, Copy, Debug)]
enum Verb {
    Insert,
    Update,
    Delete,
}

/// Runs one statement for each `_id`, and `mishap` during the first commit. Gives the reply, and
/// the statements that had no effect.
fn run(
    verb: Verb,
    ordered: bool,
    count: i32,
    mishap: fn(&TestStore),
) -> (Result<Document>, Vec<i32>) {
    let db = TestStore::default();
    let each = |statement: fn(i32) -> Document| Vec::from_iter((0..count).map(statement));
    let waiting = if matches!(verb, Verb::Insert) { 0 } else { count };
    db.collection().insert_many((0..waiting).map(|id| doc! { "_id": id })).unwrap();
    let mut command = match verb {
        Verb::Insert => doc! { "insert": "c", "documents": each(|id| doc! { "_id": id }) },
        Verb::Update => {
            let set = |id| doc! { "q": { "_id": id }, "u": { "$set": { "at": DateTime::MAX } } };
            doc! { "update": "c", "updates": each(set) }
        }
        Verb::Delete => {
            doc! { "delete": "c", "deletes": each(|id| doc! { "q": { "_id": id }, "limit": 1 }) }
        }
    };
    command.extend(doc! { "ordered": ordered, "maxTimeMS": 1000 });
    // The mishap waits for the second commit, or for the check of the time before it.
    let (reply, ()) = db.interrupt(|db| db.database().run_command(command), Pause::Planned, mishap);
    db.disk.heal();
    let untouched = db.ids_where(doc! { "at": { "$exists": false } });
    let undone = match verb {
        Verb::Insert => (0..count).filter(|id| untouched.binary_search(id).is_err()).collect(),
        Verb::Update | Verb::Delete => untouched,
    };
    (reply, undone)
}

fn time_runs_out(db: &TestStore) {
    db.set_clock(1001);
}

/// Makes the second commit meet `fault` at its first `call`.
fn at_next_commit(db: &TestStore, fault: Fault, call: Call) {
    db.at_next(Pause::Planned, move |db| db.disk.fail(fault, When::Every(call, "")));
}

fn disk_fills(db: &TestStore) {
    at_next_commit(db, Fault::Full, Call::Write);
}

#[track_caller]
fn assert_reported(verb: Verb, ordered: bool, count: i32, mishap: fn(&TestStore), code: Code) {
    let (reply, undone) = run(verb, ordered, count, mishap);
    let reply = reply.unwrap();
    assert!((1..count as usize).contains(&undone.len()), "{verb:?}: {} are undone", undone.len());
    assert_eq!(reply.get_i32("n").unwrap(), count - undone.len() as i32);
    let failures = reply.get_array("writeErrors").unwrap().iter().filter_map(Bson::as_document);
    let reported: Vec<_> = failures
        .inspect(|failure| assert_eq!(failure.get_i32("code").unwrap(), code.0))
        .map(|failure| failure.get_i32("index").unwrap())
        .collect();
    let expected = if ordered { &undone[..1] } else { &undone[..] };
    assert!(
        reported == expected,
        "{verb:?}: {} of {} are reported",
        reported.len(),
        expected.len()
    );
    assert!(reply.to_vec().unwrap().len() < 16 << 20);
}

#[test]
fn what_the_time_limit_leaves_undone_is_reported() {
    for verb in [Verb::Insert, Verb::Update, Verb::Delete] {
        assert_reported(verb, false, STATEMENTS, time_runs_out, Code::MAX_TIME_MS_EXPIRED);
    }
}

#[test]
fn what_a_full_disk_leaves_undone_is_reported() {
    for verb in [Verb::Insert, Verb::Update, Verb::Delete] {
        assert_reported(verb, false, STATEMENTS, disk_fills, Code::OUT_OF_DISK_SPACE);
    }
}

#[test]
fn an_ordered_command_reports_where_it_stopped() {
    assert_reported(Verb::Insert, true, STATEMENTS, time_runs_out, Code::MAX_TIME_MS_EXPIRED);
    assert_reported(Verb::Insert, true, STATEMENTS, disk_fills, Code::OUT_OF_DISK_SPACE);
}

#[test]
fn the_report_on_the_longest_command_fits_in_a_reply() {
    assert_reported(Verb::Insert, false, 100_000, time_runs_out, Code::MAX_TIME_MS_EXPIRED);
}

#[test]
fn a_failed_sync_fails_the_command_because_nobody_knows_what_was_stored() {
    for ordered in [true, false] {
        let mishap = |db: &TestStore| at_next_commit(db, Fault::Io, Call::Sync);
        let failure = run(Verb::Insert, ordered, STATEMENTS, mishap).0.unwrap_err().to_string();
        assert!(failure.contains("from index 10000 on may have been stored"), "{failure}");
    }
}
