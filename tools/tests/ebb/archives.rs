//! `ebb restore` of what `mongodump --archive` writes.

use crate::folder::{Folder, finish};
use crate::support::assert_holds;
use bson::{Document, doc};
use std::io::Write;

const PLAIN: &[u8] = include_bytes!("samples/harbour.archive");
const PACKED: &[u8] = include_bytes!("samples/harbour.archive.gz");

fn block(heading: Document, documents: &[Document]) -> Vec<u8> {
    let bytes = [heading].into_iter().chain(documents.to_vec()).flat_map(|it| it.to_vec().unwrap());
    bytes.chain([0xFF; 4]).collect()
}

fn run(db: &str, collection: &str, documents: &[Document]) -> Vec<u8> {
    block(doc! { "db": db, "collection": collection, "EOF": false, "CRC": 0_i64 }, documents)
}

fn end(db: &str, collection: &str, documents: &[Document]) -> Vec<u8> {
    let bytes: Vec<_> = documents.iter().flat_map(|it| it.to_vec().unwrap()).collect();
    let sum = crc::Crc::<u64>::new(&crc::CRC_64_XZ).checksum(&bytes).cast_signed();
    block(doc! { "db": db, "collection": collection, "EOF": true, "CRC": sum }, &[])
}

#[test]
fn an_archive_restores_from_a_file_a_folder_or_a_pipe() {
    let folder = Folder::new();
    folder.write("plain", PLAIN);
    folder.write("folder/archive.gz", PACKED);
    for (number, (dump, piped)) in
        [("plain", &[][..]), ("folder", &[]), ("-", PLAIN), ("-", PACKED)].into_iter().enumerate()
    {
        let dir = format!("data{number}");
        let mut restore = folder.start(&["restore", &dir, dump]);
        restore.stdin.take().unwrap().write_all(piped).unwrap();
        let (status, stdout, stderr) = finish(restore);
        assert_eq!((status, &*stderr), (0, ""));
        assert_holds(stdout, "40 documents stored in 6 collections; 7 had already expired");
        let script = "use harbour; [db.waiting.getIndexes()[1].expireAfterSeconds, \
                      db.recent.findOne()._id, db.tokens.countDocuments()]";
        assert_eq!(folder.output(&["shell", &dir, "--json", "--eval", script]), "[600,70,5]\n");
    }
    let report = folder.json(&["restore", "some", "plain", "--exclude", "harbour.eventlog"]);
    assert_eq!(report["stored"], 26);
}

#[test]
fn collections_may_alternate_with_each_other_and_with_what_is_left_out() {
    let ids = [1, 2, 3].map(|id| doc! { "_id": id });
    let entry =
        |db: &str, name: &str, text: &str| doc! { "db": db, "collection": name, "metadata": text };
    let listed = [
        entry("app", "a", r#"{"options":{"capped":true,"size":4096,"max":1}}"#),
        entry("app", "b", "{}"),
        entry("app", "view", r#"{"options":{"viewOn":"a","pipeline":[]}}"#),
        entry("", "oplog", ""),
    ];
    let archive = [
        PLAIN[..4].to_vec(),
        block(doc! { "version": "0.1" }, &listed),
        run("app", "b", &ids[..1]),
        run("app", "a", &ids[..2]),
        run("", "oplog", &ids),
        run("app", "b", &ids[1..]),
        end("app", "b", &ids),
        run("app", "a", &ids[2..]),
        end("app", "a", &ids),
    ];
    let folder = Folder::new();
    folder.write("all", archive.concat());
    let (status, stdout, stderr) = folder.run(&["restore", "data", "all"]);
    assert_eq!(status, 0, "{stderr}");
    assert_holds(&stderr, "app.view is a view");
    assert_holds(&stderr, "oplog.bson is not replayed");
    assert_holds(stdout, "has evicted its 2 oldest documents");
    assert_eq!(folder.stored("data", "b"), ids.map(|id| id.to_vec().unwrap()).concat());

    // Nothing but the missing end shows that this one is cut.
    folder.write("cut", archive[..8].concat());
    assert_holds(folder.run(&["restore", "new", "cut"]).2, "the archive ends before app.a does");
}

#[test]
fn a_damaged_archive_changes_nothing() {
    let mut altered = PLAIN.to_vec();
    altered[PLAIN.windows(5).position(|part| part == b"otter").unwrap()] = b'u';
    let folder = Folder::with("use harbour; db.tokens.insertOne({ _id: 'kept' })");
    let before = folder.files("data");
    let cuts = (8..PLAIN.len()).step_by(499).map(|len| (&PLAIN[..len], "cut short"));
    let others = [
        (&altered[..], "harbour.tokens does not match its checksum"),
        (&PACKED[..PACKED.len() - 2], "cut short"),
    ];
    for (bytes, cause) in cuts.chain(others) {
        folder.write("all", bytes);
        let (status, _, stderr) = folder.run(&["restore", "data", "all", "--drop"]);
        assert_eq!(status, 1);
        assert_holds(&stderr, cause);
        assert_holds(&stderr, "Nothing was changed");
    }
    assert!(folder.files("data") == before);
}
