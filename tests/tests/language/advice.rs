//! Doing what a refusal advises destroys nothing that was not asked for.

use bson::{Document, doc};
use ebbdb::{Code, Error, Index, Store, offline};
use ebbdb_tests::{TestStore, at};
use std::time::Duration;

const HOUR_MS: i64 = 3_600_000;

/// Two hours ago, users 1 and 2 signed up. Only user 1 is verified.
fn users() -> TestStore {
    let db = TestStore::default();
    db.insert(doc! { "_id": 1, "verified": true, "t": at(-2 * HOUR_MS) });
    db.insert(doc! { "_id": 2, "verified": false, "t": at(-2 * HOUR_MS) });
    db
}

fn unverified_for_an_hour() -> Document {
    doc! { "expireAfterSeconds": 3600, "partialFilterExpression": { "verified": false } }
}

fn create(db: &TestStore, name: &str, direction: i32, options: &Document) -> ebbdb::Result<()> {
    let mut spec = doc! { "key": { "t": direction }, "name": name };
    spec.extend(options.clone());
    db.database().run_command(doc! { "createIndexes": "c", "indexes": [spec] }).map(drop)
}

/// Runs the `collMod` that the refusal spells out, if it has one.
fn follow(db: &TestStore, refusal: &Error) -> bool {
    let message = refusal.to_string();
    let Some((_, call)) = message.split_once("db.runCommand(") else { return false };
    let json = ["collMod", "index", "name", "expireAfterSeconds", "hidden"]
        .iter()
        .fold(call.trim_end_matches(')').to_owned(), |text, key| {
            text.replace(&format!("{key}:"), &format!("{key:?}:"))
        });
    db.run(serde_json::from_str(&json).unwrap());
    true
}

#[test]
fn a_ttl_for_some_documents_never_expires_others_whatever_index_is_there() {
    let filters =
        [None, Some(doc! {}), Some(doc! { "verified": true }), Some(doc! { "verified": false })];
    let others =
        [doc! {}, doc! { "expireAfterSeconds": 86_400 }, doc! { "unique": false, "hidden": true }];
    let mut followed = 0;
    for (filter, other) in filters.iter().flat_map(|f| others.iter().map(move |o| (f, o))) {
        for (name, direction) in [("old", 1), ("old", -1), ("new", 1), ("new", -1)] {
            let (db, mut present) = (users(), other.clone());
            present.extend(filter.iter().map(|f| ("partialFilterExpression".to_owned(), f.into())));
            create(&db, "old", 1, &present).unwrap();
            if let Err(refusal) = create(&db, name, direction, &unverified_for_an_hour()) {
                assert_eq!(db.ids_where(doc! {}), [1, 2]);
                if refusal.code() == Code::INDEX_KEY_SPECS_CONFLICT {
                    assert!(refusal.to_string().contains("another `name`"), "{refusal}");
                    let again = create(&db, "new", direction, &unverified_for_an_hour());
                    assert!(again.err().is_none_or(|refusal| follow(&db, &refusal)));
                } else {
                    assert!(follow(&db, &refusal), "{refusal}");
                    followed += 1;
                }
            }
            assert_eq!(db.ids_where(doc! {}), [1], "{name} {direction} beside {present}");
        }
    }
    assert!(followed > 0);
}

#[test]
fn a_shorter_ttl_comes_with_a_warning_and_names_its_database() {
    let db = users();
    create(&db, "t", 1, &doc! { "expireAfterSeconds": 86_400 }).unwrap();
    let refusal = |seconds: i32| {
        create(&db, "t", 1, &doc! { "expireAfterSeconds": seconds }).unwrap_err().to_string()
    };
    assert!(refusal(60).contains("at once expires") && refusal(60).contains("database \"test\""));
    assert!(!refusal(100_000).contains("at once expires"));
}

#[test]
fn dropping_a_unique_index_is_advised_with_its_cost() {
    let db = TestStore::default();
    create(&db, "t", 1, &doc! { "unique": true }).unwrap();
    let refusal = create(&db, "t", -1, &doc! {}).unwrap_err().to_string();
    assert!(refusal.contains("duplicates can then be written"), "{refusal}");
}

#[test]
fn no_refusal_advises_dropping_a_collection_that_is_in_the_way() {
    let db = users();
    db.run(doc! { "create": "other" });
    let capped = db.database().run_command(doc! { "create": "c", "capped": true, "size": 1 });
    let renamed = db.database().collection::<Document>("other").rename("c");
    for refusal in [capped.unwrap_err(), renamed.unwrap_err()] {
        assert_eq!(refusal.code(), Code::NAMESPACE_EXISTS);
        assert!(!refusal.to_string().contains("drop"), "{refusal}");
    }
}

#[test]
fn an_update_that_forgot_set_is_not_told_to_replace_the_document() {
    let db = users();
    let refusal = db.collection().update_one(doc! { "_id": 1 }, doc! { "verified": false });
    assert!(refusal.unwrap_err().to_string().contains("put the fields into `$set`"));
}

#[test]
fn the_fix_for_a_partial_index_leaves_other_documents_alone() {
    let dir = tempfile::tempdir().unwrap();
    let open = || Store::open(dir.path()).unwrap().database("test").collection::<Document>("c");
    let user = |id: i32| doc! { "_id": id, "verified": id == 1, "t": "2020-01-01T00:00:00Z" };
    let index = Index::new(doc! { "t": 1 }).partial_filter(doc! { "verified": false });
    open().create_index(index.expire_after(Duration::ZERO)).unwrap();
    open().insert_many([user(1), user(2)]).unwrap();

    let why = offline::why(dir.path(), "test.c", &[2.into()], at(0)).unwrap();
    let obstacle = why.found.documents[0].verdicts[0].obstacle.clone();
    let (fix, users) = (obstacle.unwrap().fix.unwrap(), open());
    let pipeline: Vec<Document> = bson::deserialize_from_bson(fix.update).unwrap();
    users.update_many(fix.filter, pipeline).unwrap();
    assert_eq!(users.find(doc! {}).unwrap().map(Result::unwrap).collect::<Vec<_>>(), [user(1)]);
}
