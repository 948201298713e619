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
