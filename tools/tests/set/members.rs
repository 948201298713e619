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
    try_to_reconfigure(set, members, 60_000).unwrap();
}

fn try_to_reconfigure(
    set: &TestSet,
    members: &[usize],
    millis: i32,
) -> mongodb::error::Result<Document> {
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
    admin.run_command(doc! { "replSetReconfig": config, "maxTimeMS": millis }).run()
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
    set.admin(0, doc! { "replSetInitiate": {} }).unwrap();
    assert_eq!(code(set.admin(0, doc! { "replSetInitiate": {} }).unwrap_err()), 23);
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
    (0..3).for_each(|n| set.nodes[n].stop());
    set.nodes[0].dir = tempfile::tempdir().unwrap();
    set.start(0);
    eventually("its wait", || {
        let refusal = set.admin(0, doc! { "replSetGetStatus": 1 }).unwrap_err();
        refusal.to_string().contains("rs.initiate()").then_some(())
    });
    (1..3).for_each(|n| set.start(n));
    assert_eq!(ids(eventually("its data", || set.shown_by(0))), [1]);

    // An operator founds a second set all the same.
    set.await_voters(&[0, 1, 2]);
    (0..3).for_each(|n| set.nodes[n].stop());
    set.nodes[0].dir = tempfile::tempdir().unwrap();
    set.start(0);
    set.admin(0, doc! { "replSetInitiate": 1 }).unwrap();
    set.start(1);
    for n in [0, 1] {
        eventually("the alarm", || set.warnings(n).contains("ANOTHER SET").then_some(()));
    }
}

#[test]
fn no_voter_is_hidden_while_an_added_member_is_not_up_and_ids_stay() {
    let mut set = TestSet::running();
    set.add_node();
    let (primary, [first, second]) = (set.primary(), set.secondaries());
    let listed = |set: &TestSet| {
        let members = set.status(primary).unwrap().into_iter();
        Vec::from_iter(members.map(|it| (it.get_i32("_id").ok(), it.get_i32("votes").unwrap())))
    };
    let [primary_id, second_id] = [primary, second].map(|n| Some(n as i32));

    // In one step the newcomer has not been asked yet.
    assert_eq!(code(try_to_reconfigure(&set, &[primary, second, 3], 100).unwrap_err()), 50);
    assert_eq!(listed(&set), [(primary_id, 1), (second_id, 1), (Some(3), 0), (None, 1)]);
    assert_eq!(set.status(primary).unwrap()[3].get_str("name").unwrap(), set.nodes[first].host());
    assert_eq!(code(try_to_reconfigure(&set, &[primary, 3], 100).unwrap_err()), 109);

    set.start(3);
    set.await_voters(&[primary, second, 3]);
    reconfigure(&set, &[primary, 3]);
    assert_eq!(listed(&set), [(primary_id, 1), (Some(3), 1)]);
}

#[test]
fn no_tool_reads_a_member_that_was_stopped_while_it_installed_a_snapshot() {
    let mut set = TestSet::running();
    set.nodes[0].stop();
    let (dir, copy) = (set.nodes[0].dir.path(), tempfile::tempdir().unwrap());
    std::fs::write(dir.join("raft/snapshot"), "").unwrap();
    let options = || ebbdb::Options::default().read_only(true);
    for refusal in [
        ebbdb::offline::backup(dir, &copy, drop).unwrap_err(),
        ebbdb::offline::verify(dir, options(), drop).unwrap_err(),
        Store::open_with(dir, options()).unwrap_err(),
        Store::open(dir).unwrap_err(),
    ] {
        assert!(refusal.to_string().contains("installed a snapshot"), "{refusal}");
    }
}

#[test]
fn a_member_that_has_not_been_filled_gives_no_empty_backup() {
    let mut set = TestSet::planned();
    set.start(0);
    set.nodes[0].stop();
    let copy = tempfile::tempdir().unwrap();
    let refusal = ebbdb::offline::backup(&set.nodes[0].dir, &copy, drop).unwrap_err();
    assert!(refusal.to_string().contains("not been sent"), "{refusal}");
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
