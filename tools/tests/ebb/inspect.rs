//! `ebb inspect`. The stores' deadlines lie in 2131, and `--now` goes there.

use crate::folder::Folder;
use crate::support::assert_holds;
use bson::DateTime;
use serde_json::{Value, json};
use std::fs;

const NOON: &str = "2131-04-26T12:00:00Z";
const TOPICS: [&[&str]; 4] = [&[], &["ttl"], &["segments"], &["wal"]];

fn logins() -> Folder {
    let folder = Folder::with(
        "db.logins.createIndex({ seen: 1 }, { expireAfterSeconds: 5400 });
         db.logins.insertMany([
           { _id: 1, seen: ISODate('2131-04-26T10:00Z') },
           { _id: 2, seen: ISODate('2131-04-26T10:31Z'), note: 'marked' },
           { _id: 3, seen: ISODate('2131-04-26T10:40Z') },
           { _id: 4, seen: ISODate('2131-04-26T10:30:30Z') },
           { _id: 6 },
         ]);
         db.users.insertOne({ _id: 'ada' })",
    );
    // The first version may linger until its own deadline.
    let extend = "use app; db.logins.updateOne({ _id: 4 }, { $set: { seen: ISODate('2131-04-26T10:45Z') } })";
    assert_eq!(folder.eval(extend).0, 0);
    folder
}

fn inspect<'a>(topic: &[&'a str]) -> Vec<&'a str> {
    [&["inspect", "data", "--now", NOON], topic].concat()
}

#[test]
fn the_overview_counts_each_collection() {
    let folder = logins();
    assert_holds(
        folder.output(&inspect(&[])),
        "data at 2131-04-26T12:00:00Z

Collection  Live         Expired        Dead        Segments
app.logins     4  115 B        1  28 B     1  28 B         2
app.users      1   18 B        0           0               1
total          5  133 B        1  28 B     1  28 B         3
",
    );
    let report = folder.json(&inspect(&[]));
    assert_eq!(report["total"]["backlog"], json!({ "count": 1, "bytes": 28 }));
    assert_eq!(report["total"]["erasureLagMillis"], 1_800_000);
    assert_eq!(report["collections"][0]["indexes"][1]["spec"]["expireAfterSeconds"], 5400);
    let files = folder.files("data");
    let lengths: u64 = files.values().map(|bytes| bytes.len() as u64).sum();
    let in_whole_blocks = lengths..lengths + 65_536 * files.len() as u64;
    assert!(in_whole_blocks.contains(&report["directoryBytes"].as_u64().unwrap()));
}

#[test]
fn ttl_shows_lifetimes_and_a_histogram() {
    assert_eq!(
        logins().output(&inspect(&["ttl"])),
        "data at 2131-04-26T12:00:00Z

app.logins: 4 live documents
  Expires:       1 hour 30 minutes after `seen` (index seen_1)
  Next deadline: 2131-04-26T12:01:00Z (in 1 min)
  Backlog:       1 version (28 B) waiting to be erased, the oldest for 30 min

  Deadline in      Documents
  10 s to 1 min            1  ████████████████████
  1 min to 5 min           0
  5 min to 15 min          2  ████████████████████████████████████████
  never                    1  ░░░░░░░░░░░░░░░░░░░░

  1 document will never expire:
    1  `seen` is missing
       Example: { _id: 6 }

app.users: 1 document, and no TTL index, so nothing expires
"
    );
}

#[test]
fn each_cause_is_told_apart_and_each_fix_works() {
    let cases = [
        ("isoString", "{ at: '2131-04-26T20:00:00+02:00' }"),
        ("isoString", "{ at: '2131-04-26T20:00:00.123Z' }"),
        ("dateLikeString", "{ at: '26/04/2131' }"),
        ("dateLikeString", "{ at: '2131-04-26 20:00' }"),
        ("dateLikeString", "{ at: 'Thu, 26 Apr 2131' }"),
        ("epochSeconds", "{ at: 5090000000 }"),
        ("epochMillis", "{ at: NumberLong('5090000000000') }"),
        ("timestamp", "{ at: Timestamp(4290000000, 1) }"),
        ("otherCase", "{ At: ISODate('2131-04-26') }"),
        ("string", "{ at: 'maybe' }"),
        ("number", "{ at: 3600 }"),
        ("array", "{ at: [1, '2131-04-26T20:00:00'] }"),
        ("object", "{ at: { secs_since_epoch: 1 } }"),
        ("otherType", "{ at: true }"),
        ("null", "{ at: null }"),
        ("missing", "{}"),
    ];
    let inserts = cases.map(|(_, inner)| format!("db.c.insertOne({{ in: {inner} }});")).concat();
    let folder = Folder::with(&format!(
        "db.c.createIndex({{ 'in.at': 1 }}, {{ expireAfterSeconds: 0 }}); {inserts}"
    ));
    let causes = || -> Vec<String> {
        let report = folder.json(&["inspect", "data", "ttl"]);
        let groups = report["collections"][0]["causes"].as_array().unwrap().iter();
        let each = |g: &Value| {
            vec![g["cause"].as_str().unwrap().into(); g["count"].as_u64().unwrap() as usize]
        };
        groups.flat_map(each).collect()
    };
    assert_eq!(causes(), cases.map(|(cause, _)| cause));

    let text = folder.output(&["inspect", "data", "ttl"]);
    let lines: Vec<_> = text.lines().collect();
    for fix in lines.windows(3).filter(|lines| lines[0].ends_with("updateMany(")) {
        assert_eq!(folder.eval(&fix.join("\n")).2, "");
    }
    let mended = ["isoString", "epochSeconds", "epochMillis", "timestamp", "otherCase"];
    let left = cases.into_iter().map(|(cause, _)| cause).filter(|cause| !mended.contains(cause));
    assert_eq!(causes(), Vec::from_iter(left));
    let dated =
        folder.eval("use app; db.c.countDocuments({ 'in.at': { $gt: ISODate('2100-01-01') } })");
    assert_eq!(dated.1.trim(), "6");
}

#[test]
fn segments_show_their_deadlines_and_dead_share() {
    let folder = logins();
    assert_holds(folder.output(&inspect(&["segments"])), "20%  30 min ago .. in 10 min; 1 without");
    // With a second index the footers no longer tell the range.
    let second = "use app; db.logins.createIndex({ x: 1 }, { expireAfterSeconds: 0 })";
    for _ in 0..2 {
        let segment = &folder.json(&inspect(&["segments"]))["segments"][0];
        assert_eq!(segment["firstDeadline"]["$date"], "2131-04-26T11:30:00Z");
        assert_eq!(segment["lastDeadline"]["$date"], "2131-04-26T12:10:00Z");
        assert_eq!(segment["withoutDeadline"], 1);
        assert_eq!(folder.eval(second).0, 0);
    }
}

#[test]
fn now_takes_dates_and_times_from_now() {
    let folder = Folder::with("db.c.insertOne({})");
    let shown = |time| {
        let report = folder.json(&["inspect", "data", "--now", time]);
        DateTime::parse_rfc3339_str(report["now"]["$date"].as_str().unwrap()).unwrap()
    };
    for time in ["2131-04-26 14:00+02", "April 26, 2131 12:00", "ISODate('2131-04-26T12:00Z')"] {
        assert_eq!(shown(time), DateTime::parse_rfc3339_str(NOON).unwrap(), "{time}");
    }
    for (time, minutes) in
        [("+2h", 120), ("+1d12h", 2160), ("-15m", -15), ("90 min", 90), ("now", 0)]
    {
        let (before, shown, after) = (DateTime::now(), shown(time), DateTime::now());
        let then = DateTime::from_millis(shown.timestamp_millis() - minutes * 60_000);
        assert!((before..=after).contains(&then), "{time}");
    }
    for (time, cause) in [("+2", "a unit"), ("04/05/2131", "ambiguous"), ("+999999999y", "too far")]
    {
        let (status, _, stderr) = folder.run(&["inspect", "data", "--now", time]);
        assert_eq!(status, 2);
        assert_holds(stderr, cause);
    }
}

#[test]
fn an_unclean_close_and_a_torn_tail_are_shown_and_are_no_failure() {
    let folder = logins();
    folder.crash_after(
        "db.logins.insertOne({ _id: 7 }); db.logins.deleteOne({ _id: 6 }); db.users.drop();",
    );
    let (name, mut bytes) =
        folder.files("data").into_iter().rfind(|f| f.0.ends_with(".log")).unwrap();
    bytes.extend(b"torn");
    fs::write(folder.0.path().join("data").join(name), bytes).unwrap();

    let before = folder.files("data");
    for topic in TOPICS {
        assert_holds(folder.output(&inspect(topic)), "Not closed cleanly: the log holds 3 commits");
    }
    let log = folder.output(&inspect(&["wal"]));
    for line in [
        "32  put     app.logins { _id: 7 }",
        "delete  app.logins { _id: 6 }",
        "drop    app.users",
        "cannot be read",
    ] {
        assert_holds(&log, line);
    }
    let put = &folder.json(&inspect(&["wal"]))["files"][0]["records"][0]["effects"][0];
    assert_eq!(
        *put,
        json!({ "effect": "put", "namespace": "app.logins", "document": { "_id": 7 } })
    );
    assert_eq!(folder.files("data"), before);
}

#[test]
fn damage_is_named_and_the_rest_is_shown() {
    let folder = logins();
    folder.crash_after(
        "db.users.insertOne({ _id: 'first' }); db.users.insertOne({ _id: 'second' });",
    );
    let (segment, log) = (folder.damage("marked"), folder.damage("first"));
    let (status, stdout, stderr) = folder.run(&inspect(&["ttl"]));
    assert_eq!(status, 1);
    assert_holds(stdout, "5 min to 15 min          2");
    assert_holds(&stderr, &format!("damage in {segment} at byte"));
    assert_holds(&stderr, &format!("damage in {log} at byte 32"));

    let (status, stdout, _) = folder.run(&inspect(&["wal"]));
    assert_eq!(status, 1);
    assert_holds(&stdout, "32  (45 bytes that cannot be read)");
    assert_holds(&stdout, "{ _id: 'second' }");

    fs::remove_file(folder.0.path().join("data").join(&segment)).unwrap();
    let (status, stdout, _) = folder.run(&inspect(&["--json"]));
    let report: Value = serde_json::from_str(&stdout).unwrap();
    // The first segments of both collections shared that file.
    assert_eq!((status, &report["collections"][1]["live"]["count"]), (1, &json!(1)));
    assert!(report["damage"].as_array().unwrap().iter().any(|damage| damage["file"] == *segment));
}

#[test]
fn segments_and_the_log_are_shown_without_a_manifest() {
    let folder = logins();
    folder.crash_after("db.logins.insertOne({ _id: 7 });");
    let manifest = folder.0.path().join("data/manifest");
    fs::write(&manifest, "garbage").unwrap();
    for _ in ["damaged", "missing"] {
        for (topic, shown) in
            [("segments", "30 min ago .. in 10 min"), ("wal", "app.logins { _id: 7 }")]
        {
            let (status, stdout, stderr) = folder.run(&inspect(&[topic]));
            assert_eq!((status, stderr.matches("damage in").count()), (1, 1));
            assert_holds(&stdout, shown);
            assert_holds(&stdout, "Without the manifest");
            assert_holds(stderr, "damage in manifest");
        }
        let _ = fs::remove_file(&manifest);
    }
}

#[test]
fn stored_text_never_reaches_the_terminal() {
    let folder = Folder::with(
        r"db['a\u001b[2J\n'].createIndex({ 'f\u001b': 1 }, { expireAfterSeconds: 1, name: 'n\u009b' });
          db['a\u001b[2J\n'].insertOne({ _id: '\u202e', 'F\u001b': '\u0007' })",
    );
    folder.crash_after(r"db['b\u001b'].insertOne({ '\u001b': '\u009b' });");
    let why = vec!["why", "data", "app.a\u{1b}[2J\n", "\u{202e}"];
    for arguments in TOPICS.map(inspect).into_iter().chain([why]) {
        for format in [&[][..], &["--json"]] {
            let text = folder.output(&[&arguments, format].concat());
            assert_holds(&text, r"\u001b");
            assert!(!text.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{text:?}");
            assert!(!text.contains("[2J\n"), "{text:?}");
        }
    }
}

#[cfg(unix)]
#[test]
fn the_tools_share_a_read_only_directory_with_readers_but_not_with_an_exclusive_writer() {
    use std::os::unix::fs::PermissionsExt;
    let folder = logins();
    let dir = folder.0.path().join("data");
    let others = [vec!["why", "data", "app.logins", "1"], vec!["backup", "data", "copy"]];
    let tools = || TOPICS.map(inspect).into_iter().chain(others.clone());

    let writer = ebbdb::Store::open_with(&dir, ebbdb::Options::default().exclusive(true)).unwrap();
    tools().for_each(|arguments| assert_holds(folder.run(&arguments).2, "is in use"));
    drop(writer);

    let before = folder.files("data");
    let set_mode =
        |name: &str, mode| fs::set_permissions(dir.join(name), PermissionsExt::from_mode(mode));
    before.keys().for_each(|name| set_mode(name, 0o400).unwrap());
    set_mode("", 0o500).unwrap();
    let _reader = ebbdb::Store::open_with(&dir, ebbdb::Options::default().read_only(true)).unwrap();
    tools().for_each(|arguments| drop(folder.output(&arguments)));
    assert_eq!(folder.files("data"), before);
    set_mode("", 0o700).unwrap();
}
