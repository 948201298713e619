//! The tools on the directories of running members.

use crate::support::*;
use mongodb::bson::doc;
use std::process::Command;

#[test]
fn a_tool_does_on_a_member_what_its_role_allows() {
    let mut set = TestSet::planned();
    set.as_processes = true;
    let set = set.started();
    items(&set.client()).insert_one(doc! { "_id": 1 }).run().unwrap();
    let (primary, [secondary, _]) = (set.primary(), set.secondaries());
    let ebb = |member: usize, command: &str, rest: &[&str]| {
        let mut ebb = Command::new(env!("CARGO_BIN_EXE_ebb"));
        let output =
            ebb.arg(command).arg(set.nodes[member].dir.path()).args(rest).output().unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    let name = items(&set.client()).namespace();
    let insert = format!("db.getSiblingDB({:?}).{}.insertOne({{_id: 2}})", name.db, name.coll);

    let (is_made, refusal) = ebb(secondary, "shell", &["-e", &insert]);
    assert!(!is_made && refusal.contains("not the primary"), "{refusal}");
    assert!(ebb(primary, "shell", &["-e", &insert]).0);
    assert_eq!(ids(set.agreed(&[0, 1, 2])), [1, 2]);

    for member in [primary, secondary] {
        let copy = tempfile::tempdir().unwrap();
        let backup = ebb(member, "backup", &[copy.path().to_str().unwrap()]);
        assert!(backup.1.contains("copied 2 documents"), "{backup:?}");
        assert!(ebb(member, "export", &[&name.to_string()]).1.contains("exported 2 documents"));
        for command in ["ping", "inspect", "verify", "compact"] {
            let (is_done, output) = ebb(member, command, &[]);
            assert!(is_done, "{command}: {output}");
        }
    }
}

#[test]
fn a_dump_and_a_restore_through_the_primary_keep_documents_and_options() {
    let mut set = TestSet::planned();
    set.as_processes = true;
    let set = set.started();
    let app = set.client().database("app");
    app.run_command(doc! { "create": "items", "requireExpiry": true, "expireInto": "lapsed" })
        .run()
        .unwrap();
    expire_items(&set.client());
    items(&set.client()).insert_one(doc! { "_id": 1, "until": at(10) }).run().unwrap();
    let options = || {
        let list = doc! { "listCollections": 1, "filter": { "name": "items" } };
        let reply = app.run_command(list).run().unwrap();
        let found = &reply.get_document("cursor").unwrap().get_array("firstBatch").unwrap()[0];
        let options = found.as_document().unwrap().get_document("options").unwrap();
        ["requireExpiry", "expireInto"].map(|name| options.get(name).cloned().unwrap())
    };
    let (before, dump) = (options(), tempfile::tempdir().unwrap());
    let ebb = |command| {
        let mut ebb = Command::new(env!("CARGO_BIN_EXE_ebb"));
        let output = ebb
            .arg(command)
            .args([set.nodes[set.primary()].dir.path(), dump.path()])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    };

    ebb("dump");
    app.drop().run().unwrap();
    ebb("restore");

    assert_eq!((ids(set.agreed(&[0, 1, 2])), options()), (vec![1], before));
}

/// The commands are those that mongorestore sends, for a dump of `ebb dump` and for one of mongodump.
#[test]
fn mongorestore_keeps_the_options_and_the_documents_of_a_collection_that_requires_expiry() {
    let set = TestSet::running();
    let own = doc! { "requireExpiry": true, "expireInto": "lapsed" };
    let restorer =
        mongodb::sync::Client::with_uri_str(set.uri() + "&appName=mongorestore").unwrap();
    for options in [options_in_a_dump(&own), own.clone()] {
        let (app, mut create) = (restorer.database("app"), doc! { "create": "items" });
        app.drop().run().unwrap();
        create.extend(options);
        app.run_command(create).run().unwrap();

        assert!(items(&set.client()).insert_one(doc! { "until": at(10) }).run().is_err());
        items(&restorer)
            .insert_many([doc! { "_id": 1, "until": at(10) }, doc! { "_id": 2 }])
            .run()
            .unwrap();
        expire_items(&restorer);

        assert!(items(&restorer).insert_one(doc! {}).run().is_err());
        assert_eq!(ids(set.agreed(&[0, 1, 2])), [1, 2]);
        let listed = app.run_command(doc! { "listCollections": 1 }).run().unwrap().to_string();
        assert!(listed.contains(&own.to_string()), "{listed}");
    }
}

/// What mongorestore finds as the `options` of a collection that has `own`.
fn options_in_a_dump(own: &mongodb::bson::Document) -> mongodb::bson::Document {
    let [store, dump] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    ebbdb::Store::open(&store)
        .unwrap()
        .database("app")
        .create_collection_with("items", own.clone())
        .unwrap();
    let mut ebb = Command::new(env!("CARGO_BIN_EXE_ebb"));
    assert!(ebb.arg("dump").args([store.path(), dump.path()]).output().unwrap().status.success());
    let text = std::fs::read_to_string(dump.path().join("app/items.metadata.json")).unwrap();
    let metadata: serde_json::Value = serde_json::from_str(&text).unwrap();
    let options = mongodb::bson::serialize_to_document(&metadata["options"]).unwrap();
    assert!(options.keys().eq(["comment"]), "MongoDB would refuse {options}");
    options
}
