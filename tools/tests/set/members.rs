//! Founding a set, and members that come, go, fall behind or lose their files.

use crate::support::*;
use ebbdb::bson::Document;
use ebbdb::{Index, Store};
use mongodb::bson::doc;

fn fill(dir: &tempfile::TempDir) {
    let items = Store::open(dir).unwrap().database("app").collection::<Document>("items");
    items.create_index(Index::new(doc! { "name": 1 }).unique(true)).unwrap();
    items
        .insert_many((0..300).map(|id| doc! { "_id": id, "name": id, "body": "x".repeat(5000) }))
        .unwrap();
}

fn reconfigure(set: &TestSet, members: &[usize]) {
    let admin = set.client().database("admin");
    let mut config = admin
        .run_command(doc! { "replSetGetConfig": 1 })
        .run()
        .unwrap()
        .get_document("config")
        .unwrap()
        .clone();
    config.insert("version", config.get_i32("version").unwrap() + 1);
    config.insert(
        "members",
        members.iter().map(|&n| doc! { "host": set.nodes[n].host() }).collect::<Vec<_>>(),
    );
    admin.run_command(doc! { "replSetReconfig": config }).run().unwrap();
}

#[test]
fn a_single_store_becomes_the_first_member_and_a_wiped_one_is_filled_again() {
    let set = TestSet::planned();
    fill(&set.nodes[1].dir);
    let mut set = set.started();
    assert_eq!(set.agreed(&[0, 1, 2]).len(), 300);

    set.nodes[1].stop();
    set.nodes[1].dir = tempfile::tempdir().unwrap();
    set.start(1);
    assert_eq!(set.agreed(&[1]).len(), 300);
    set.await_voters(&[0, 1, 2]);
    // From here on no write succeeds without it.
    set.nodes[0].stop();
    let duplicate = items(&set.client()).insert_one(doc! { "name": 7 }).run();
    assert!(duplicate.unwrap_err().to_string().contains("E11000"));
    items(&set.client()).insert_one(doc! { "_id": 300, "name": 300 }).run().unwrap();
    assert_eq!(set.agreed(&[1, 2]).len(), 301);
}

#[test]
fn a_collation_reaches_members_through_a_copy_and_through_the_log() {
    let set = TestSet::planned();
    let app = Store::open(&set.nodes[1].dir).unwrap().database("app");
    let any_case = doc! { "locale": "en", "strength": 2 };
    app.create_collection_with("items", doc! { "collation": any_case }).unwrap();
    app.collection::<Document>("items").insert_one(doc! { "_id": "Ada", "name": "a10" }).unwrap();
    drop(app);
    let set = set.started();
    let numeric = doc! { "locale": "en", "numericOrdering": true };
    let index = doc! { "key": { "name": 1 }, "name": "numeric", "collation": &numeric };
    let create = doc! { "createIndexes": "items", "indexes": [index] };
    set.client().database("app").run_command(create).run().unwrap();
    let duplicate = items(&set.client()).insert_one(doc! { "_id": "ADA" }).run();
    assert!(duplicate.unwrap_err().to_string().contains("E11000"));
    items(&set.client()).insert_one(doc! { "_id": "bob", "name": "a2" }).run().unwrap();
    set.agreed(&[0, 1, 2]);
    let by_id = doc! { "count": "items", "query": { "_id": "ada" } };
    let by_name = doc! {
        "count": "items", "query": { "name": { "$gt": "a9" } }, "hint": "numeric", "collation": numeric,
    };
    for (n, count) in (0..3).flat_map(|n| [(n, by_id.clone()), (n, by_name.clone())]) {
        let reply = set.direct(n).database("app").run_command(count).run().unwrap();
        assert_eq!(reply.get_i32("n").unwrap(), 1);
    }
}

#[test]
fn a_member_that_has_missed_purged_entries_catches_up_and_builds_its_indexes() {
    let mut set = TestSet::running();
    let (items, [away, other]) = (items(&set.client()), set.secondaries());
    items.insert_many((0..50).map(|id| doc! { "_id": id, "n": id % 5 })).run().unwrap();
    set.agreed(&[away]);
    set.nodes[away].stop();
    items.delete_many(doc! { "_id": { "$gte": 40 } }).run().unwrap();
    items.insert_one(doc! { "_id": 77, "note": "<in the log>" }).run().unwrap();
    items.delete_one(doc! { "_id": 77 }).run().unwrap();
    [set.primary(), other].into_iter().for_each(|n| set.nodes[n].compact());
    items.create_index(mongodb::IndexModel::builder().keys(doc! { "n": 1 }).build()).run().unwrap();
    eventually("the purge", || {
        [set.primary(), other]
            .iter()
            .all(|&n| !set.nodes[n].files_hold("<in the log>"))
            .then_some(())
    });

    // What is erased stays in memory until a restart.
    for n in (0..3).filter(|&n| n != away) {
        set.nodes[n].stop();
        set.start(n);
    }

    set.start(away);
    assert_eq!(set.agreed(&[away, other]).len(), 40);
    for n in [away, other] {
        let by_index = doc! { "count": "items", "query": { "n": 3 }, "hint": "n_1" };
        assert_eq!(
            set.direct(n)
                .database("app")
                .run_command(by_index)
                .run()
                .unwrap()
                .get_i32("n")
                .unwrap(),
            8
        );
    }
}

#[test]
fn members_are_added_and_removed_the_primary_too() {
    let mut set = TestSet::running();
    items(&set.client()).insert_one(doc! { "_id": 1 }).run().unwrap();
    set.add_node();
    set.start(3);
    reconfigure(&set, &[0, 1, 2, 3]);
    set.await_voters(&[0, 1, 2, 3]);

    let old = set.primary();
    let rest: Vec<_> = (0..4).filter(|&n| n != old).collect();
    reconfigure(&set, &rest);
    eventually("another primary", || (set.primary() != old).then_some(()));
    set.nodes[old].stop();
    // Two of three are a majority, where two of four were not.
    set.nodes[rest[0]].stop();
    items(&set.direct(set.primary())).insert_one(doc! { "_id": 2 }).run().unwrap();
    assert_eq!(ids(set.agreed(&rest[1..])), [1, 2]);
}

#[test]
fn a_store_with_data_of_its_own_is_never_overwritten() {
    let mut set = TestSet::running();
    set.add_node();
    fill(&set.nodes[3].dir);
    reconfigure(&set, &[0, 1, 2, 3]);
    set.start(3);
    eventually("its refusal", || set.nodes[3].has_failed().then_some(()));
    assert!(set.nodes[3].failure().contains("this store has data"));
    let items =
        Store::open(&set.nodes[3].dir).unwrap().database("app").collection::<Document>("items");
    assert_eq!(items.count_documents(doc! {}).unwrap(), 300);
}

#[test]
fn a_backup_of_a_member_is_a_store_of_its_own() {
    let mut set = TestSet::running();
    items(&set.client()).insert_one(doc! { "_id": 1 }).run().unwrap();
    set.agreed(&[0]);
    set.nodes[0].stop();
    let copies = tempfile::tempdir().unwrap();
    let ebb = |arguments: &[&str]| {
        let mut ebb = std::process::Command::new(env!("CARGO_BIN_EXE_ebb"));
        ebb.current_dir(&copies)
            .arg(arguments[0])
            .arg(set.nodes[0].dir.path())
            .args(&arguments[1..])
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(
        ebb(&["verify"])
            && ebb(&["backup", "copy"])
            && ebb(&["repair", "--to", "repaired"])
            && ebb(&["dump", "dumped"])
    );
    assert!(!ebb(&["compact"]) && !copies.path().join("dumped/local").exists());
    for name in ["copy", "repaired"] {
        assert_eq!(
            Store::open(copies.path().join(name)).unwrap().list_database_names().unwrap(),
            ["app"]
        );
    }
}

#[test]
fn a_set_of_one_grows_and_its_wiped_founder_founds_no_other() {
    let mut set = TestSet::planned();
    set.founders = 1;
    set.start(0);
    expire_items(&set.client());
    items(&set.client()).insert_one(doc! { "_id": 1 }).run().unwrap();
    // Longer than a primary may go without hearing from others.
    let applied = || {
        set.admin(0, doc! { "hello": 1 })
            .unwrap()
            .get_document("lastWrite")
            .unwrap()
            .get_datetime("lastWriteDate")
            .unwrap()
            .timestamp_millis()
    };
    let first = applied();
    eventually("time to be marked", || (applied() > first + 2000).then_some(()));

    (1..3).for_each(|n| set.start(n));
    reconfigure(&set, &[0, 1, 2]);
    set.await_voters(&[0, 1, 2]);
    set.nodes[0].stop();
    set.nodes[0].dir = tempfile::tempdir().unwrap();
    set.start(0);
    assert_eq!(ids(eventually("its data", || set.shown_by(0))), [1]);
}

#[test]
fn a_member_stops_when_its_files_or_rafts_are_removed() {
    let mut set = TestSet::running();
    set.await_voters(&[0, 1, 2]);
    let [first, second] = set.secondaries();

    std::fs::remove_file(set.nodes[first].dir.path().join("manifest")).unwrap();
    std::fs::remove_dir_all(set.nodes[second].dir.path().join("raft")).unwrap();

    for member in [first, second] {
        eventually("the member stops", || set.nodes[member].has_failed().then_some(()));
        assert!(set.nodes[member].failure().contains("this member has stopped"));
    }
}
