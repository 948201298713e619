//! What the shell says of the writes of a bulk that failed.

use crate::support::{TestStore, assert_holds};

fn failure(script: &str) -> String {
    let store = TestStore::new();
    store
        .json("db.c.insertMany([{ _id: 1, n: 1 }, { _id: 2, n: 2 }, { _id: 3, n: 'x' }])")
        .unwrap();
    store.json(script).unwrap_err().to_string()
}

#[test]
fn every_failed_write_is_named_under_its_own_cause() {
    let failure = failure(
        "db.c.bulkWrite([
           { insertOne: { document: { _id: 1 } } }, { insertOne: { document: { _id: 2 } } },
           { insertOne: { document: { _id: 4 } } },
           { updateOne: { filter: { _id: 3 }, update: { $inc: { n: 1 } } } },
           { insertOne: { document: { _id: 3 } } }], { ordered: false })",
    );
    assert_holds(failure, "4 failed in all (DuplicateKey: 1 to 2, 5; TypeMismatch: 4): 1 inserted");
}

#[test]
fn a_long_list_of_failures_ends_in_a_count() {
    let pairs: Vec<_> = (10..40).map(|id| format!("{{ _id: 1 }}, {{ _id: {id} }}")).collect();
    let documents = pairs.join(", ");
    for script in [
        format!("db.c.insertMany([{documents}], {{ ordered: false }})"),
        format!("db.runCommand({{ insert: 'c', documents: [{documents}], ordered: false }})"),
    ] {
        let failure = failure(&script);
        assert_holds(&failure, "30 failed in all (DuplicateKey: 1, 3, 5, ");
        assert_holds(&failure, "37, 39 and 10 more)");
    }
}

#[test]
fn a_command_that_fails_as_a_whole_does_not_hide_earlier_failures() {
    let failure = failure(
        "db.c.bulkWrite([
           { insertOne: { document: { _id: 1 } } }, { insertOne: { document: { _id: 4 } } },
           { updateOne: { filter: {}, update: { $set: { a: 1 } }, arrayFilters: [1] } },
           { deleteOne: { filter: {} } }], { ordered: false })",
    );
    assert_holds(&failure, "That was write 3 of 4, and no later one was tried");
    assert_holds(&failure, "1 inserted, 0 modified, 0 deleted, and 1 failed in all");
}

#[test]
fn an_update_of_many_that_fails_halfway_says_how_far_it_came() {
    let failure = failure("db.c.updateMany({}, { $inc: { n: 1 } })");
    assert_holds(failure, "Before that: 0 inserted, 2 modified, 0 deleted");
}
