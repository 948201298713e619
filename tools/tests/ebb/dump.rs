//! `ebb dump` and `ebb restore`.

use crate::folder::Folder;
use crate::import::gzip;
use crate::support::assert_holds;
use bson::doc;

const STORE: &str = "
    db.createCollection('recent', { capped: true, size: 4096, max: 3 })
    db.recent.insertMany([{ _id: 7 }, { _id: 3 }, { _id: 8 }])
    db.logins.createIndex({ at: -1 }, { name: 'ttl', expireAfterSeconds: 60, partialFilterExpression: { n: { $gt: Long(1) } } })
    db.logins.createIndex({ at: 1 })
    db.logins.createIndex({ user: 1, n: -1 }, { unique: true, hidden: true })
    db.logins.insertMany([{ _id: 1, at: ISODate('2091-01-01'), n: Long(2) }, { _id: 2, n: 2.5 }, { _id: 3, at: ISODate('2001-01-01'), n: 3 }])
    db.runCommand({ collMod: 'logins', requireExpiry: true, expireInto: 'ended' })
    db.getCollection('a/../b +').insertOne({ _id: 1 })
    db.createCollection('empty')";
const CATALOG: &str = "use app; db.getCollectionInfos(); db.logins.getIndexes()";

fn catalog(folder: &Folder, dir: &str) -> Vec<serde_json::Value> {
    let printed = folder.output(&["shell", dir, "--json", "--eval", CATALOG]);
    printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[test]
fn a_dump_restores_to_the_same_documents_options_and_indexes() {
    let long = "ż".repeat(120);
    let folder =
        Folder::with(&format!("{STORE}\ndb.getCollection('{long}').insertOne({{ _id: 2 }})"));
    for (dump, options) in [("plain", &[][..]), ("packed", &["--gzip"])] {
        let written = folder.json(&[&["dump", "data", dump], options].concat());
        assert_eq!([&written["collections"], &written["documents"]], [5, 7]);
        let copy = format!("{dump}-copy");
        let report = folder.json(&["restore", &copy, dump]);
        assert_eq!(
            [&report["stored"], &report["alreadyExpired"], &report["neverExpiring"]],
            [7, 0, 6]
        );
        for name in ["recent", "logins", "a/../b +", "empty", &long] {
            assert_eq!(folder.stored(&copy, name), folder.stored("data", name), "{name}");
        }
        assert_eq!(catalog(&folder, &copy), catalog(&folder, "data"));
    }
    // A MongoDB server would refuse these as options.
    let metadata = &folder.files("plain/app")["logins.metadata.json"];
    let metadata: serde_json::Value = serde_json::from_slice(metadata).unwrap();
    let own = serde_json::json!({ "requireExpiry": true, "expireInto": "ended" });
    assert_eq!(metadata["options"], serde_json::json!({ "comment": { "ebbdb": own } }));

    assert_holds(folder.run(&["dump", "data", "plain"]).2, "not empty");
    assert_holds(folder.run(&["dump", "data", "data/inside"]).2, "within the store");
}

#[test]
fn collations_are_restored_and_an_index_without_one_inherits_none() {
    let folder = Folder::with(
        "db.createCollection('logins', { collation: { locale: 'de', strength: 1 } })
         db.logins.createIndex({ user: 1 })
         db.logins.createIndex({ token: 1 }, { unique: true, collation: { locale: 'simple' } })
         db.logins.createIndex({ room: 1 }, { collation: { locale: 'sv', numericOrdering: true } })
         db.logins.insertMany([{ _id: 'a', token: 'x' }, { _id: 'b', token: 'X' }])",
    );
    folder.json(&["dump", "data", "dump"]);
    assert_eq!(folder.json(&["restore", "copy", "dump"])["stored"], 2);
    assert_eq!(catalog(&folder, "copy"), catalog(&folder, "data"));
}

/// A dump as mongodump writes it, in which `b` has expired documents and `a` comes first.
fn foreign() -> Folder {
    let folder = Folder::new();
    let dated = |id, year: i64| doc! { "_id": id, "at": bson::DateTime::from_millis(year * 31_557_600_000) };
    let documents = [dated(1, 120), dated(2, 30), doc! { "_id": 3 }];
    folder.write("dump/prelude.json", r#"{"ServerVersion":"8.3.7"}"#);
    folder.write("dump/admin/system.version.bson", "");
    folder.write("dump/app/a.bson", doc! { "_id": 1 }.to_vec().unwrap());
    folder.write("dump/app/a.metadata.json", r#"{"indexes":[],"uuid":"4eab"}"#);
    folder.write("dump/app/b.bson.gz", gzip(&documents.map(|d| d.to_vec().unwrap()).concat()));
    let index = r#"{"v":{"$numberInt":"2"},"key":{"at":{"$numberInt":"1"}},"name":"at_1","expireAfterSeconds":{"$numberInt":"0"}}"#;
    folder.write(
        "dump/app/b.metadata.json.gz",
        gzip(format!(r#"{{"indexes":[{index}]}}"#).as_bytes()),
    );
    folder
}

#[test]
fn a_restore_says_what_had_expired_and_what_it_left_out() {
    let folder = foreign();
    let (status, stdout, stderr) = folder.run(&["restore", "data", "dump"]);
    assert_eq!(
        (status, &*stderr),
        (0, "warning: admin.system.version is MongoDB's own, and is left out\n")
    );
    assert_holds(
        &stdout,
        "app.b: 3 documents stored; 1 had already expired, and 1 will never expire",
    );
    assert_holds(&stdout, "In all, 4 documents stored in 2 collections");

    folder.eval("use app; db.b.deleteOne({ _id: 3 })");
    let (status, _, again) = folder.run(&["restore", "data", "dump/app"]);
    assert_eq!(status, 1);
    assert_holds(&again, "app.a: left out 1 document with a duplicate key: document 1, at byte 0");
    assert_holds(&again, "error: left out 2 documents with a duplicate key");
    assert_eq!(folder.eval("use app; db.b.distinct('_id')").1, "[1,3]\n");
    assert_eq!(folder.json(&["restore", "data", "dump/app", "--drop"])["stored"], 4);
}

#[test]
fn what_cannot_be_restored_is_refused_before_anything_is_dropped() {
    for (file, contents, cause) in [
        (
            "c.metadata.json",
            r#"{"indexes":[{"key":{"t":0},"name":"words"}]}"#,
            "the index \"words\"",
        ),
        ("c.metadata.json", r#"{"options":{"capped":true}}"#, "`size`"),
        ("c.metadata.json", r#"{"options":"#, "line 1"),
        ("c.bson", "\x09\0\0\0\x10", "cut short"),
        ("c.bson.gz", "", "both plain and gzipped"),
        ("d.metadata.json", r#"{"options":{"timeseries":{"timeField":"t"}}}"#, "file is missing"),
        ("d.metadata.json", "{}", "its .bson file is missing"),
        (".unfinished/x", "", "interrupted"),
    ] {
        let folder = foreign();
        folder.eval("use app; db.a.insertOne({ _id: 'kept' })");
        folder.write("dump/app/c.bson", "");
        folder.write(&format!("dump/app/{file}"), contents);
        let (status, _, stderr) = folder.run(&["restore", "data", "dump", "--drop"]);
        assert_eq!(status, 1);
        assert_holds(&stderr, cause);
        assert_holds(&stderr, "Nothing was changed");
        assert_eq!(folder.stored("data", "a"), doc! { "_id": "kept" }.to_vec().unwrap());
        if let Some((_, advice)) = stderr.split_once("--exclude ") {
            assert_eq!(folder.run(&["restore", "new", "dump", "--exclude", &advice[..5]]).0, 0);
        }
    }
}

#[test]
fn a_dump_warns_of_documents_that_wait_to_be_delivered() {
    let folder = Folder::with(
        "db.createCollection('c', { expireInto: 'q' }); db.c.createIndex({ at: 1 }, { expireAfterSeconds: 0 })",
    );
    // A store that is open only for reading moves nothing.
    let clock = ebbdb::ManualClock::new(bson::DateTime::from_millis(0));
    let store = ebbdb::Store::open_with(
        folder.0.path().join("data"),
        ebbdb::Options::default().clock(clock),
    )
    .unwrap();
    store
        .database("app")
        .collection::<bson::Document>("c")
        .insert_one(doc! { "at": bson::DateTime::from_millis(5) })
        .unwrap();
    store.close().unwrap();

    assert_holds(
        folder.run(&["dump", "data", "first"]).2,
        "leaves out 1 document that expired in app.c",
    );
    folder.output(&["compact", "data"]);
    assert_eq!(folder.json(&["dump", "data", "second"])["documents"], 1);
}

#[test]
fn a_restore_does_not_expire_the_documents_that_are_there() {
    let folder = foreign();
    folder.eval("use app; db.b.insertOne({ _id: 'mine', at: ISODate('2020-01-01') })");
    let before = folder.stored("data", "b");
    let (_, _, stderr) = folder.run(&["restore", "data", "dump"]);
    assert_holds(stderr, "would at once expire 1 document that app.b has now");
    assert_eq!((folder.stored("data", "a"), folder.stored("data", "b")), (vec![], before));

    folder.write("dump/app/b.metadata.json.gz", "damaged");
    assert_eq!(folder.json(&["restore", "data", "dump/app", "--exclude", "app.b"])["stored"], 1);
}

#[test]
fn a_dump_that_breaks_its_own_unique_index_restores_the_rest_and_fails() {
    let folder = Folder::new();
    let documents = [(1, "a"), (2, "a"), (3, "b")].map(|(id, key)| doc! { "_id": id, "key": key });
    folder.write("dump/app/c.bson", documents.map(|it| it.to_vec().unwrap()).concat());
    folder.write("dump/app/c.metadata.json", r#"{"indexes":[{"key":{"key":1},"unique":true}]}"#);
    let (status, _, stderr) = folder.run(&["restore", "data", "dump"]);
    assert_eq!(status, 1);
    assert_holds(stderr, "(index \"key_1\")");
    assert_eq!(folder.eval("use app; db.c.distinct('_id')").1, "[1,3]\n");
}

/// A store whose partial filter has `pattern`, which no new index may have.
fn with_old_pattern(pattern: &str) -> Folder {
    let stand_in = "q".repeat(pattern.len());
    let folder = Folder::with(&format!(
        "db.c.createIndex({{ at: 1 }}, {{ name: 'old', partialFilterExpression: {{ s: {{ $in: [/{stand_in}/] }} }} }})"
    ));
    folder.output(&["compact", "data"]);
    let mut manifest = folder.files("data").remove("manifest").unwrap();
    let at = manifest.windows(pattern.len()).position(|part| part == stand_in.as_bytes()).unwrap();
    manifest[at..][..pattern.len()].copy_from_slice(pattern.as_bytes());
    let (sealed, sum) = manifest[32..].split_last_chunk_mut().unwrap();
    *sum = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(sealed).to_le_bytes();
    folder.write("data/manifest", manifest);
    folder
}

#[test]
fn a_dump_warns_of_an_index_that_would_not_restore() {
    let folder = with_old_pattern(r"caf\u00e9");
    let (status, _, stderr) = folder.run(&["dump", "data", "dump"]);
    assert_eq!((status, stderr.lines().count()), (0, 1), "{stderr}");
    assert_holds(stderr, "app.c: `ebb restore` will refuse the index \"old\"");
    assert_eq!(folder.run(&["restore", "copy", "dump"]).0, 1);
}

#[test]
fn a_stored_pattern_that_cannot_be_run_is_logged_with_its_index() {
    let (status, _, stderr) = with_old_pattern("guest++").eval("1");
    assert_eq!((status, stderr.lines().count()), (0, 1), "{stderr}");
    assert_holds(&stderr, r#""collection":"app.c","index":"old""#);
    assert_holds(&stderr, "possessive");
}
