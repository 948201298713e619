//! Whole scripts, run in this process on a manual clock.

use crate::support::{START, TestStore, assert_holds};
use ebbdb::Code;
use ebbdb_tools::Position;
use ebbdb_tools::shell::Format;
use std::io::{self, Read};
use std::time::Duration;

#[test]
fn the_example_shows_documents_there_and_then_gone_each_time_it_runs() {
    let store = TestStore::new();
    for run in 1..=2 {
        store.shell().run(&include_bytes!("../../../examples/expiry.js")[..]).unwrap();
        let printed = store.printed.take();
        let (before, after) = printed.split_once("Waiting").unwrap();
        for there in ["count: 1", "count: 2", "cache warmed", "disk replaced"] {
            assert_holds(before, there);
        }
        assert_holds(after, "download again:\n[]\n");
        assert!(after.ends_with(":\n[\n  { _id: 2, text: 'disk replaced' }\n]\n"), "{after}");
        assert_eq!(store.clock.now(), START.saturating_add_millis(run * 2000));
    }
}

#[test]
fn javascript_is_refused_as_such_with_its_place() {
    let store = TestStore::new();
    for (statement, column) in [
        ("var x = 1", 1),
        ("  const x = 1", 3),
        ("for (;;) {}", 1),
        ("function f() {}", 1),
        ("if (true) print(1)", 1),
        ("x = 5", 3),
        ("i++", 2),
        ("print(`a`)", 7),
        ("print(1 < 2)", 9),
        ("print(Math.random())", 7),
        ("load('other.js')", 1),
        ("db.c.insertOne({ ...other })", 18),
        ("db.c.find().forEach(d => print(d))", 23),
        ("db.c.find().map(() => 1)", 18),
        ("db.c.find().forEach(function (d) { print(d) })", 21),
    ] {
        let error = store.json(format!("// first\r\n\n{statement}\n")).expect_err(statement);
        assert_holds(&error, "not JavaScript");
        assert_eq!(error.position(), Some(Position { line: 3, column }), "{statement}");
    }
}

#[test]
fn a_script_runs_up_to_its_first_error() {
    for fault in [&b"db.c.insertOne({_id: 1})"[..], b"}", b"/* open", b"\xFF"] {
        let store = TestStore::new();
        let script = [b"db.c.insertOne({_id: 1})\n", fault, b"\ndb.c.insertOne({_id: 2})"].concat();
        assert_eq!(store.json(script).unwrap_err().position().unwrap().line, 2);
        store.printed.take();
        assert_eq!(store.json("db.c.find()").unwrap(), "{\"_id\":1}\n");
    }
}

/// Gives one byte for each read, as a slow pipe may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Read::take(&mut self.0, 1).read(buffer)
    }
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn a_script_means_the_same_however_it_is_saved() {
    let script = "#!/usr/bin/env ebb\nuse app\n// é\ndb.c\n.save({_id: 'żó🌊'}).acknowledged\ndb.c.find()\n.limit(1)";
    let store = TestStore::new();
    for saved in [
        script.into(),
        format!("\u{FEFF}{script}").into(),
        script.replace('\n', "\r\n").into(),
        script.replace('\n', "\r").into(),
        script.replace('\n', " \t\n\n").into(),
        utf16(script, u16::to_le_bytes),
        utf16(script, u16::to_be_bytes),
    ] {
        assert_eq!(store.json(&saved).unwrap(), "true\n{\"_id\":\"żó🌊\"}\n");
        store.shell().format(Format::Json).run(Trickle(&saved)).unwrap();
        assert_eq!(store.printed.take(), "true\n{\"_id\":\"żó🌊\"}\n");
    }
}

#[test]
fn invalid_text_is_an_error_and_never_replaced() {
    let store = TestStore::new();
    let lone_surrogate = [utf16("'caf", u16::to_le_bytes), vec![0, 0xD8, b'\'', 0]].concat();
    for (script, message) in [
        (&b"'caf\xE9'"[..], "line 1, column 5: byte 0xE9 is not valid UTF-8"),
        (b"\xEF\xBB\xBF'caf\xE9 noir'", "line 1, column 5: byte 0xE9 is not valid UTF-8"),
        (b"1 // \xC3", "line 1, column 6: byte 0xC3"),
        (&lone_surrogate, "line 1, column 5: the text is damaged"),
        (&utf16("db", u16::to_le_bytes)[2..], "without a byte-order mark"),
    ] {
        assert_holds(store.json(script).unwrap_err(), message);
        assert_eq!(store.printed.take(), "");
    }
}

fn insert_numbered(store: &TestStore, count: usize) {
    let documents: String =
        (0..count).map(|id| format!("{{ _id: {id}, at: new Date() }},\n")).collect();
    store.json(format!("db.c.insertMany([\n{documents}])")).unwrap();
}

#[test]
fn a_script_prints_a_whole_cursor() {
    let store = TestStore::new();
    insert_numbered(&store, 2500);
    let expected: String = (0..2500).map(|id| format!("{{\"_id\":{id}}}\n")).collect();
    assert_eq!(store.json("db.c.find({}, { at: 0 })").unwrap(), expected);
    assert_eq!(store.json("db.c.aggregate([]).toArray().length").unwrap(), "2500\n");
}

#[test]
fn writes_keep_their_numbers_across_commands() {
    let store = TestStore::new();
    let large = |id| format!("{{ _id: {id}, text: '{}' }}", "x".repeat(9 << 20));
    let script = format!("db.c.insertMany([{}, {}, {{ _id: 1 }}])", large(1), large(2));
    let message = "write 3 of 3, and none after it was tried: 2 inserted";
    assert_holds(store.json(script).unwrap_err(), message);
}

#[test]
fn a_later_page_never_shows_what_has_expired_since_the_first() {
    let store = TestStore::new();
    insert_numbered(&store, 5);
    store
        .json("db.c.createIndex({ at: 1 }, { expireAfterSeconds: 9 }); db.c.insertOne({ _id: 5 })")
        .unwrap();
    let mut shell = store.shell().page_size(2);

    shell.run(&b"db.c.find({}, { at: 0 }); it"[..]).unwrap();
    let page = |a, b| format!("[\n  {{ _id: {a} }},\n  {{ _id: {b} }}\n]\nType \"it\" for more\n");
    assert_eq!(store.printed.take(), page(0, 1) + &page(2, 3));

    store.clock.advance(Duration::from_secs(9));
    shell.run(&b"it"[..]).unwrap();
    assert_eq!(store.printed.take(), "[\n  { _id: 5 }\n]\n");
}

#[test]
fn documents_may_have_100_levels_and_no_more() {
    let store = TestStore::new();
    let nested = |levels| format!("{}1{}", "{\"a\":".repeat(levels), "}".repeat(levels));
    store.json(format!("db.c.insertOne({})", nested(100))).unwrap();
    assert_eq!(store.json("db.c.findOne({}, { _id: 0 })").unwrap(), nested(100) + "\n");
    store.shell().run(&b"db.c.find()"[..]).unwrap();
    assert_eq!(store.printed.take().matches("a: ").count(), 100);

    let error = store.json(format!("db.c.insertOne({})", nested(101))).unwrap_err();
    assert_eq!(error.code(), Some(Code::OVERFLOW));
}

#[test]
fn stored_text_never_reaches_the_terminal_as_it_is() {
    let store = TestStore::new();
    let text = r"'\x1b[2J\x9b\u202e'";
    let script = format!(
        "db[{text}].insertOne({{ _id: {text}, {text}: RegExp({text}) }})
         db[{text}].find(); db[{text}].findOne()._id; print(db[{text}].findOne()._id)
         db[{text}]; show collections
         db[{text}].insertOne({{ _id: {text} }})"
    );
    for format in [Format::Json, Format::Human] {
        let error = store.shell().format(format).run(script.as_bytes()).unwrap_err();
        assert_eq!(error.position().unwrap().line, 4);
        let printed = store.printed.take() + &error.to_string();
        assert_holds(&printed, r"\u001b[2J\u009b\u202e");
        assert!(!printed.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{printed:?}");
        store.json("db.dropDatabase()").unwrap();
    }
}

#[test]
fn a_start_up_script_is_told_how_users_are_added() {
    let error = TestStore::new().json(include_str!("samples/init.js")).unwrap_err();
    assert_holds(&error, "line 2");
    assert_holds(&error, "`ebb user add FILE NAME`");
}
