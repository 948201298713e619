//! `ebb import` and `ebb export`.

use crate::folder::{Folder, finish};
use crate::support::assert_holds;
use bson::oid::ObjectId;
use bson::spec::BinarySubtype;
use bson::{Bson, DateTime, Document, RawDocumentBuf, doc};
use ebbdb::{Options, Store};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use std::fs;
use std::io::Write;

const LINES: &str = r#"{"_id":1,"at":{"$date":"2091-04-26T20:00:00Z"},"text":"żółć 🌊"}
{"_id":2,"whole":2.0,"big":9007199254740993,"small":{"$numberLong":"3"}}
"#;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

fn bytes_of(documents: &[Document]) -> Vec<u8> {
    documents.iter().flat_map(|document| document.to_vec().unwrap()).collect()
}

impl Folder {
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// The bytes of a collection's documents.
    pub fn stored(&self, dir: &str, name: &str) -> Vec<u8> {
        let store = Store::open_with(self.0.path().join(dir), Options::default().read_only(true));
        let collection = store.unwrap().database("app").collection::<RawDocumentBuf>(name);
        collection.find(doc! {}).unwrap().flat_map(|found| found.unwrap().into_bytes()).collect()
    }

    /// Imports `bytes` into `app.c`, and gives the message of its failure.
    #[track_caller]
    pub fn refusal(&self, bytes: impl AsRef<[u8]>, options: &[&str]) -> String {
        self.write("in", bytes);
        let (status, _, stderr) = self.run(&[&["import", "data", "app.c", "in"], options].concat());
        assert_eq!(status, 1, "{stderr}");
        stderr
    }
}

#[test]
fn every_form_of_the_same_documents_gives_the_same_bytes() {
    let at = DateTime::parse_rfc3339_str("2091-04-26T20:00:00Z").unwrap();
    let expected = bytes_of(&[
        doc! { "_id": 1, "at": at, "text": "żółć 🌊" },
        doc! { "_id": 2, "whole": 2.0, "big": 9_007_199_254_740_993_i64, "small": 3_i64 },
    ]);
    let array = format!("[\n{}\n]\n", LINES.trim().replace('\n', ",\n"));
    let shell = "// printed\n{\n  _id: 1,\n  at: ISODate('2091-04-26T22:00+02:00'),\n  text: 'żółć 🌊',\n},\n\
                 { _id: 2, whole: Double(2), big: Long('9007199254740993'), small: NumberLong(3) }";
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{FEFF}{text}").encode_utf16().flat_map(unit).collect()
    };
    let (first, second) = LINES.split_once('\n').unwrap();
    let forms = [
        LINES.into(),
        LINES.replace('\n', "").into_bytes(),
        LINES.replace('\n', "\r\n\r\n").into_bytes(),
        format!("\u{FEFF}{array}").into_bytes(),
        shell.into(),
        utf16(&array, u16::to_le_bytes),
        utf16(&format!("\n{LINES}"), u16::to_le_bytes),
        utf16(LINES, u16::to_be_bytes),
        [gzip(first.as_bytes()), gzip(second.as_bytes())].concat(),
        gzip(&expected),
        expected.clone(),
    ];
    let folder = Folder::new();
    for (number, form) in forms.iter().enumerate() {
        let mut import = folder.start(&["import", "data", &format!("app.c{number}")]);
        import.stdin.take().unwrap().write_all(form).unwrap();
        let (status, stdout, stderr) = finish(import);
        assert_eq!((status, &*stderr), (0, ""), "form {number}");
        assert_holds(stdout, "2 documents stored");
        assert!(folder.stored("data", &format!("c{number}")) == expected, "form {number}");
    }
}

#[test]
fn an_export_imports_back_to_the_same_bytes() {
    let binary = |subtype| Bson::from(bson::Binary { subtype, bytes: (0..16).collect() });
    let regex =
        bson::Regex { pattern: "^a/\"".try_into().unwrap(), options: "im".try_into().unwrap() };
    let values = bson::bson!([
        1, 1_i64, i64::MIN, 1.0, -0.0, 1e21, 5e-324, f64::NEG_INFINITY, f64::NAN,
        "19.90".parse::<bson::Decimal128>().unwrap(), "\0\u{1b}[2J\u{FFFD}\u{FEFF}'\"\\", true, null,
        Bson::Undefined, Bson::MinKey, Bson::MaxKey, ObjectId::new(), regex,
        DateTime::MIN, DateTime::MAX, DateTime::from_millis(-1), DateTime::from_millis(1001),
        binary(BinarySubtype::Uuid), binary(BinarySubtype::BinaryOld), binary(BinarySubtype::UserDefined(0x80)),
        Bson::Timestamp(bson::Timestamp { time: u32::MAX, increment: 1 }), Bson::Symbol("s".into()),
        Bson::JavaScriptCode("f()".into()),
        Bson::from(bson::JavaScriptCodeWithScope { code: "g".into(), scope: doc! { "n": 1_i64 } }),
        [], {}, { "": [[]], "a.b": 1, "$ref": "c", "$id": 1 },
        // Documents that only look like values.
        { "$date": "soon" }, { "$numberLong": "5" }, { "a": 1, "$oid": 2 },
        { "$regex": "a", "$options": "i" },
        (2..100).fold(Bson::from(DateTime::MIN), |inner, _| doc! { "a": inner }.into()),
    ]);
    let values = values.as_array().unwrap().iter().zip(0..);
    let documents: Vec<_> = values.map(|(v, id)| doc! { "_id": id, "z": v, "a": 1 }).collect();
    let folder = Folder::new();
    folder.write("in.bson", bytes_of(&documents));
    folder.output(&["import", "data", "app.c", "in.bson"]);

    let (status, lines, stderr) = folder.run(&["export", "data", "app.c"]);
    assert_eq!(
        (status, stderr),
        (0, format!("exported {} documents from app.c\n", documents.len()))
    );
    assert!(!lines.contains('\u{1b}'));
    folder.write("out.jsonl", &lines);
    folder.output(&["import", "copy", "app.c", "out.jsonl"]);
    assert!(folder.stored("copy", "c") == bytes_of(&documents), "{lines}");

    let (_, some, _) = folder.run(&["export", "data", "app.c", "--filter", "{ _id: { $lt: 2 } }"]);
    assert_eq!(
        some,
        "{\"_id\":0,\"z\":1,\"a\":1}\n{\"_id\":1,\"z\":{\"$numberLong\":\"1\"},\"a\":1}\n"
    );
    assert_eq!(folder.run(&["export", "data", "app.typo"]).0, 1);
    assert_eq!(folder.run(&["export", "data", "app.c", "--filter", "[]"]).0, 2);
}

#[test]
fn the_report_counts_what_had_expired_and_what_never_will() {
    let folder = Folder::with("db.c.createIndex({ at: 1 }, { expireAfterSeconds: 60 })");
    let dates = [
        "ISODate('2091-01-01')",
        "ISODate('2001-01-01')",
        "'2091-01-01T00:00:00Z'",
        "1900000000",
        "null",
        "null",
    ];
    folder.write("in", dates.map(|at| format!("{{ at: {at} }}\n")).concat());
    let report = folder.json(&["import", "data", "app.c", "in"]);
    assert_eq!([&report["stored"], &report["alreadyExpired"], &report["neverExpiring"]], [6, 1, 4]);
    let causes = report["causes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|c| json!([c["cause"], c["count"], c["first"]]));
    let expected =
        json!([["isoString", 1, "line 3"], ["epochSeconds", 1, "line 4"], ["null", 2, "line 5"]]);
    assert_eq!(json!(causes.collect::<Vec<_>>()), expected);
}

#[test]
fn dates_are_made_of_strings_and_of_numbers_in_a_named_unit() {
    let folder = Folder::new();
    let line = r#"{"_id":1,"a":["2031-04-26 22:00+02:00",null],"in":[{"s":1935000000.5},{"s":"1935000000"}],"ns":1935000000000999999}"#;
    folder.write("in", line);
    let options = ["--date", "a", "--date", "in.s:s", "--date", "ns:ns", "--date", "typo"];
    let (status, _, stderr) =
        folder.run(&[&["import", "data", "app.c", "in"], &options[..]].concat());
    assert_eq!(
        (status, &*stderr),
        (0, "warning: no document has the field `typo` that --date names\n")
    );
    let at = |millis: i64| DateTime::from_millis(1_935_000_000_000 + millis);
    let expected = doc! { "_id": 1, "a": [at(0), null], "in": [{ "s": at(500) }, { "s": at(0) }], "ns": at(0) };
    assert_eq!(folder.stored("data", "c"), bytes_of(&[expected]));

    folder.write("in", "{_id: 2, a: ['never', ISODate('2031-04-26T20:00Z')], s: '20310426', js: 'Sat Apr 26 2031 22:00:00 GMT+0200 (CEST)', go: '2031-04-26 20:00:00 +0000 UTC'}");
    folder.output(&[
        "import",
        "more",
        "app.c",
        "in",
        "--date=a",
        "--date=s:s",
        "--date=js",
        "--date=go",
    ]);
    let expected = doc! { "_id": 2, "a": ["never", at(0)], "s": at(-20 * 3_600_000), "js": at(0), "go": at(0) };
    assert_eq!(folder.stored("more", "c"), bytes_of(&[expected]));

    for (value, option, cause) in [
        ("1935000000", "at", "needs a unit: write --date at:s"),
        ("'1935000000'", "at", "needs a unit"),
        ("1935000000", "at:ms", "is 1970-01-23T09:30:00Z: check the unit"),
        ("1935000000000", "at:s", "check the unit"),
        ("3600", "at:s", "3600 s after 1970"),
        ("-1", "at:s", "that it is a time"),
        ("NaN", "at:s", "check the unit"),
        ("'01/02/2031'", "at", "ambiguous"),
        ("true", "at", "cannot become a date"),
    ] {
        assert_holds(folder.refusal(format!("{{ at: {value} }}"), &["--date", option]), cause);
    }
    assert_eq!(folder.run(&["import", "data", "app.c", "in", "--date", "at:days"]).0, 2);
}

#[test]
fn a_bad_document_is_named_and_all_before_it_are_stored() {
    let good =
        |ids: std::ops::Range<i32>| ids.map(|id| format!("{{\"_id\":{id}}}\n")).collect::<String>();
    for (bad, cause) in [
        ("{\"_id\":[]}", "line 2501, column 1: _id cannot be an array"),
        ("{\"a\":1,\"a\":2}", "line 2501, column 8: duplicate field name"),
        ("{\"day\":2031-10-26}", "line 2501, column 12: expected `,` or `}`, found `-`. Stored"),
        ("{\"path\":\"C:\\data\"}", "`\\d` is no escape"),
        ("5", "line 2501, column 1: expected a document"),
        ("{\"$oid\":\"650000000000000000000001\"}", "expected a document, found"),
    ] {
        let folder = Folder::new();
        let message = folder.refusal([&good(0..2500), bad, "\n", &good(2500..2600)].concat(), &[]);
        assert_holds(&message, cause);
        assert_holds(&message, "the 2,500 documents before that, and none from there on");
        assert_holds(&message, "--skip 2500");
        assert_eq!(folder.stored("data", "c").len(), 2500 * 14);
    }

    let folder = Folder::new();
    assert_holds(
        folder.refusal("[{\"_id\":0},{\"_id\":1}", &[]),
        "may be cut short. Stored: the 2 documents",
    );
    folder.write("in", good(0..5));
    assert_holds(
        folder.output(&["import", "data", "app.c", "in", "--skip", "2"]),
        "3 documents stored",
    );
    assert_holds(folder.refusal(good(0..5), &["--skip", "9"]), "it ends after 5 documents");
}

#[test]
fn duplicates_are_counted_and_all_else_is_stored() {
    let folder = Folder::with("db.c.createIndex({ key: 1 }, { unique: true, sparse: true })");
    let twice: String =
        (0..2500).map(|id| format!("{{_id: {id}, n: 1}}\n{{_id: {id}}}\n")).collect();
    folder.write("in", format!("{{_id: -1, key: 1}}\n{{_id: -2, key: 1}}\n{twice}"));

    let (status, stdout, stderr) = folder.run(&["import", "data", "app.c", "in", "--json"]);

    assert_eq!(status, 1);
    assert_holds(
        stderr,
        "left out 2,501 documents with a duplicate key: line 2 (index \"key_1\"); line 4 (index \"_id_\")",
    );
    let report: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!([&report["stored"], &report["duplicates"]], [2501, 2501]);
    assert_eq!(report["firstDuplicates"][4], json!({ "at": "line 10", "index": "_id_" }));
    assert_eq!(folder.eval("use app; db.c.countDocuments({ n: 1 })").1, "2500\n");
}

#[test]
fn the_number_to_skip_counts_the_duplicates_too() {
    let folder = Folder::new();
    let message = folder.refusal("{_id: 1}\n{_id: 1}\n{_id: 2}\n{_id: []}\n{_id: 3}", &[]);
    assert_holds(&message, "left out 1 document with a duplicate key: line 2");
    assert_holds(&message, "add --skip 3");
    assert_eq!(folder.stored("data", "c"), bytes_of(&[doc! { "_id": 1 }, doc! { "_id": 2 }]));
}

#[test]
fn damaged_bson_and_gzip_are_named_by_place() {
    let whole = bytes_of(&[doc! { "_id": 1 }, doc! { "_id": 2, "text": "abc" }]);
    let (mut huge, mut invalid) = (whole.clone(), whole.clone());
    huge[17] = 0x7f;
    invalid[18] = 0x42;
    let packed = gzip(&whole);
    for (bytes, cause) in [
        (&whole[..whole.len() - 1], "document 2, at byte 14: the file is cut short here"),
        (&whole[..16], "document 2, at byte 14: the file is cut short here"),
        (&huge[..], "document 2, at byte 14: it claims to have"),
        (&invalid[..], "document 2, at byte 14: malformed BSON"),
        (&packed[..packed.len() - 4], "the gzipped data is cut short"),
    ] {
        assert_holds(Folder::new().refusal(bytes, &[]), cause);
    }
}

#[test]
fn a_file_of_the_other_kind_gets_the_command_that_loads_it() {
    let folder = Folder::new();
    folder.write("my tokens.csv", "_id,at\n1,2031-04-26\n");
    folder.write("all.gz", gzip(b"\x6d\xe2\x99\x81 and so on"));
    let (status, _, csv) = folder.run(&["restore", "data", "my tokens.csv"]);
    assert_eq!(status, 1);
    assert_holds(csv, "`ebb import data DB.COLL 'my tokens.csv'`");
    assert_holds(folder.run(&["import", "data", "app.c", "all.gz"]).2, "`ebb restore data all.gz`");
    assert!(!folder.0.path().join("data").exists());
}

#[test]
fn skipping_passes_a_bad_document() {
    let folder = Folder::new();
    folder.write("in", "{_id: 1, at: 'n/a'}\n{_id: 2, at: ISODate('never')}\n{_id: 3, at: null}");
    folder.output(&["import", "data", "app.c", "in", "--date", "at", "--skip", "2"]);
    assert_eq!(folder.stored("data", "c"), bytes_of(&[doc! { "_id": 3, "at": null }]));
}

#[test]
fn what_fails_its_gzip_checksum_is_not_passed_off_as_good() {
    let mut packer = GzEncoder::new(Vec::new(), Compression::none());
    packer.write_all(b"{_id: 1, balance: 100}\n{_id: 2}\n").unwrap();
    let mut packed = packer.finish().unwrap();
    let digit = packed.windows(3).position(|window| window == b"100").unwrap();
    packed[digit] = b'9';
    let folder = Folder::new();
    assert_holds(folder.refusal(&packed, &[]), "get another copy. Nothing was stored");

    let mut piped = folder.start(&["import", "data", "app.c"]);
    piped.stdin.take().unwrap().write_all(&packed).unwrap();
    assert_holds(finish(piped).2, "any of which may be damaged");
}

#[test]
fn a_capped_collection_says_what_it_has_evicted() {
    let folder = Folder::with(
        "db.createCollection('c', { capped: true, size: 4096, max: 3 }); db.c.insertOne({})",
    );
    folder.write("in", "{}\n".repeat(8) + &"{_id: 1}\n".repeat(2) + "{}");
    let (_, report, _) = folder.run(&["import", "data", "app.c", "in"]);
    assert_holds(&report, "has evicted its 8 oldest documents");
    assert!(!report.contains("createIndex"));
}

#[cfg(unix)]
#[test]
fn an_interrupt_ends_the_wait_for_an_idle_pipe() {
    let folder = Folder::new();
    let mut import = folder.start(&["import", "data", "app.c"]);
    let mut pipe = import.stdin.take().unwrap();
    // More than a pipe holds, so the program is reading by the time that this returns.
    pipe.write_all(format!("{{_id: 1}}{}", "\n".repeat(1 << 20)).as_bytes()).unwrap();
    std::process::Command::new("sh")
        .arg("-c")
        .arg(format!("kill -INT {}", import.id()))
        .status()
        .unwrap();
    assert_holds(finish(import).2, "interrupted. Stored: the document before that");
}
