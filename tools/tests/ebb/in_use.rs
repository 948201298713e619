//! The tools on a store that a program has open, and a program that starts while a tool runs.

use crate::folder::{Folder, finish};
use crate::support::assert_holds;
use bson::{Document, doc};
use ebbdb::Store;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};

const LOGINS: &str = "db.logins.createIndex({at: 1}, {expireAfterSeconds: 3600});
    db.logins.insertMany([{_id: 1, at: new Date()}, {_id: 2, at: new Date()}, {_id: 3}])";

fn open(folder: &Folder) -> Store {
    Store::open(folder.0.path().join("data")).unwrap()
}

#[test]
fn every_tool_works_on_a_store_that_a_program_has_open() {
    let folder = Folder::with(LOGINS);
    let program = open(&folder);
    let owner = format!("process {}", std::process::id());
    std::fs::write(folder.0.path().join("more.jsonl"), "{\"_id\": 4}\n").unwrap();
    for (arguments, expected) in [
        ("ping data", &*owner),
        ("inspect data", &owner),
        ("inspect data ttl", "never"),
        ("inspect data segments", "app.logins"),
        ("inspect data wal", ".log"),
        ("why data app.logins 1 --now +2h", "expired"),
        ("verify data", "o damage"),
        ("backup data copy", "copied 3 documents"),
        ("dump data dumped", "dumped 3 documents"),
        ("export data app.logins --now +2h", "exported 1 document "),
        ("import data app.more more.jsonl", "1 document"),
        ("compact data", "compacted"),
        ("shell data --read-only -e db.getSiblingDB('app').more.find()", "_id: 4"),
        ("shell data -e db.getSiblingDB('app').dropDatabase()", "ok"),
        ("restore data dumped", "3 documents"),
        ("top data -n 1 --interval 10ms", "app.logins"),
    ] {
        let (status, stdout, stderr) = folder.run(&Vec::from_iter(arguments.split(' ')));
        assert_eq!(status, 0, "{arguments}: {stderr}");
        assert_holds(stdout + &stderr, expected);
    }
    assert!(program.is_owner());
}

#[test]
fn ping_fails_unless_a_process_has_the_store_open() {
    let folder = Folder::with(LOGINS);
    for (dir, cause) in [("data", "no process has the store open"), ("none", "not an EbbDB store")]
    {
        let (status, stdout, stderr) = folder.run(&["ping", dir]);
        assert_eq!((status, &*stdout), (1, ""));
        assert_holds(stderr, cause);
    }
}

#[test]
fn top_shows_the_operations_and_escapes_names() {
    let folder = Folder::new();
    let program = open(&folder);
    let hostile = program.database("app").collection::<Document>("a\u{1b}[2J");
    (0..1234).for_each(|id| _ = hostile.get(id));
    hostile.insert_one(doc! {}).unwrap();
    let shown = folder.output(&["top", "data", "-n", "2", "--interval", "10ms"]);
    assert_eq!(
        shown.lines().filter(|it| it.starts_with("find") && it.ends_with("1,234")).count(),
        2
    );
    assert!(shown.contains(r"app.a\u001b[2J") && !shown.contains('\u{1b}'), "{shown}");
    assert_holds(&shown, "with 0 guests");
    let stats = folder.json(&["top", "data", "-n", "1", "--interval", "10ms"]);
    assert_eq!(stats["operations"][0]["count"], 1234);
}

#[test]
fn a_program_starts_beside_an_export_that_is_held_up_and_the_export_is_whole() {
    let folder = Folder::new();
    // The first line is longer than a pipe holds, so the export is held up from its first byte on.
    let document = |id| doc! { "_id": id, "text": "x".repeat(if id == 0 { 2 << 20 } else { 100 }) };
    let items = open(&folder).database("app").collection::<Document>("items");
    items.insert_many((0..5000).map(document)).unwrap();
    drop(items);
    let mut export = folder.start(&["export", "data", "app.items"]);
    let mut output = BufReader::new(export.stdout.take().unwrap());
    assert!(!output.fill_buf().unwrap().is_empty());

    let program = open(&folder);
    assert!(program.is_owner());
    let items = program.database("app").collection::<Document>("items");
    items.delete_many(doc! { "_id": { "$gte": 4000 } }).unwrap();
    program.compact().unwrap();

    let all = Vec::from_iter(output.lines().map(Result::unwrap));
    let (status, _, stderr) = finish(export);
    assert_eq!((all.len(), BTreeSet::from_iter(&all).len(), status), (4000, 4000, 0));
    assert_holds(stderr, "later lines may show later writes");
}

#[test]
fn a_dump_is_of_one_moment_and_an_export_ends_while_short_programs_come_and_go() {
    let folder = Folder::new();
    let add_to_both = |count: i32| {
        let store = open(&folder);
        let both = ["a", "b"].map(|name| store.database("app").collection::<Document>(name));
        let add = |tx: ebbdb::Transaction, to| {
            tx.collection(to).insert_many((0..count).map(|_| doc! {})).map(drop)
        };
        store.transaction(|tx| both.iter().try_for_each(|to| add(tx, to))).unwrap();
    };
    add_to_both(20_000);
    for arguments in [["dump", "data", "dumped"], ["export", "data", "app.a"]] {
        let tool = folder.start(&arguments);
        let tool = std::thread::spawn(|| finish(tool));
        for runs in (0..).take_while(|_| !tool.is_finished()) {
            assert!(runs < 20_000, "{arguments:?} never ends");
            add_to_both(1);
        }
        let (status, _, stderr) = tool.join().unwrap();
        assert_eq!(status, 0, "{stderr}");
    }
    let bytes = |name| folder.0.path().join("dumped/app").join(name).metadata().unwrap().len();
    assert_eq!(bytes("a.bson"), bytes("b.bson"));
}

#[test]
fn a_shell_makes_way_even_for_an_exclusive_program_and_goes_on_afterwards() {
    let folder = Folder::new();
    let mut shell = folder.start(&["shell", "data", "--log-level", "error"]);
    let mut lines = BufReader::new(shell.stdout.take().unwrap()).lines();
    let mut ask = |statement: &str| {
        writeln!(shell.stdin.as_mut().unwrap(), "{statement};").unwrap();
        lines.next().unwrap().unwrap()
    };
    assert_eq!(ask("db.c.insertOne({}).acknowledged"), "true");

    let options = ebbdb::Options::default().exclusive(true);
    let program = Store::open_with(folder.0.path().join("data"), options).unwrap();
    program.database("test").collection::<Document>("c").insert_one(doc! {}).unwrap();
    program.close().unwrap();

    assert_eq!(ask("db.c.countDocuments()"), "2");
    assert_eq!(finish(shell).0, 0);
}
