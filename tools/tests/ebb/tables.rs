//! `ebb import` of CSV and TSV.

use crate::folder::{Folder, finish};
use crate::import::gzip;
use crate::support::assert_holds;
use serde_json::json;
use std::io::Write;

const TOKENS: &str = include_str!("samples/tokens.csv");
/// The same documents as mongodump wrote them.
const TOKENS_DUMPED: &[u8] = include_bytes!("samples/tokens.bson");

/// What a table becomes, as JSON Lines.
#[track_caller]
fn imported(table: &str, options: &[&str]) -> String {
    let folder = Folder::new();
    folder.write("in.csv", table);
    folder.output(&[&["import", "data", "app.c", "in.csv"], options].concat());
    folder.run(&["export", "data", "app.c"]).1
}

#[test]
fn a_table_gives_the_same_documents_however_it_was_saved() {
    let separated = |mark: &str| TOKENS.replace(',', mark).replace(&format!("Bo{mark}"), "Bo,");
    let utf16 = format!("\u{FEFF}{}", separated("\t"));
    let texts = [
        TOKENS.into(),
        format!("\u{FEFF}\r\n{}", TOKENS.replace('\n', "\r\n\r\n")),
        TOKENS.trim_end().replace('\n', "\r"),
        format!("{},,,,,\n  \n", TOKENS.replace('\n', ",\n")),
        TOKENS.replace("otter", " otter\t").replace(",value,", ", \"value\" ,"),
        TOKENS.replace("\n2,", "\n2.0,").replace("00:00.000Z", "30+00:30"),
        TOKENS.replace("_id,value", "_id.int32(),value.string()"),
        separated(";"),
        separated("|"),
        format!("sep=^\r\n{}", separated("^")),
    ];
    let others =
        [utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(), gzip(TOKENS.as_bytes())];
    let folder = Folder::new();
    for (number, form) in texts.map(String::into_bytes).into_iter().chain(others).enumerate() {
        let name = format!("app.c{number}");
        let mut import = folder.start(&["import", "data", &name, "--date", "createdAt"]);
        import.stdin.take().unwrap().write_all(&form).unwrap();
        let (status, _, stderr) = finish(import);
        assert_eq!((status, &*stderr), (0, ""), "form {number}");
        assert!(folder.stored("data", &name[4..]) == TOKENS_DUMPED, "form {number}");
    }
}

#[test]
fn only_a_column_that_date_names_expires() {
    let folder = Folder::with("db.c.createIndex({ createdAt: 1 }, { expireAfterSeconds: 600 })");
    folder.write("tokens.csv", TOKENS);
    let report = folder.output(&["import", "data", "app.c", "tokens.csv"]);
    assert_holds(&report, "0 had already expired, and 6 will never expire");
    assert_holds(&report, "Not read as strings: `_id` (integer)");
    assert_holds(&report, "An import with --date createdAt makes dates");

    folder.eval("use app; db.c.deleteMany({})");
    let report = folder.json(&["import", "data", "app.c", "tokens.csv", "--date", "createdAt"]);
    assert_eq!([&report["stored"], &report["alreadyExpired"], &report["neverExpiring"]], [6, 1, 0]);
    assert_eq!(report["columns"]["createdAt"], json!("date"));
}

#[test]
fn a_column_has_a_type_only_if_that_keeps_every_cell() {
    let id = "650000000000000000000001";
    for (cells, expected) in [
        (["12", "-3000000000"], json!([12, { "$numberLong": "-3000000000" }])),
        (["12", "19.90"], json!([12.0, 19.9])),
        (["5.00", "19.95"], json!([5.0, 19.95])),
        (["1.0", "1e-05"], json!([1.0, 0.00001])),
        (["0.30000000000000004", "0.0"], json!([0.30000000000000004, 0.0])),
        (["1.1", "1.10"], json!(["1.1", "1.10"])),
        (["0.5", "9007199254740993.5"], json!(["0.5", "9007199254740993.5"])),
        (["0.5", "0.30000000000000005"], json!(["0.5", "0.30000000000000005"])),
        (["TRUE", "false"], json!([true, false])),
        ([&*format!("ObjectId({id})"), ""], json!([{ "$oid": id }, null])),
        (["123456", "otter"], json!(["123456", "otter"])),
        (["123456", "007"], json!(["123456", "007"])),
        (["123456", "\"7\""], json!(["123456", "7"])),
        (["1", "+15550100"], json!(["1", "+15550100"])),
        (["1", "12e34"], json!(["1", "12e34"])),
        (["1", "NaN"], json!(["1", "NaN"])),
        (["1", "1e-999"], json!(["1", "1e-999"])),
        (["1", "12345678901234567890"], json!(["1", "12345678901234567890"])),
        (["0.5", "9007199254740993"], json!(["0.5", "9007199254740993"])),
        (["\" a\r\n\"\"b\"\" \"", "5\" wide"], json!([" a\r\n\"b\" ", "5\" wide"])),
    ] {
        let lines = imported(&format!("_id,v\n1,{}\n2,{}\n", cells[0], cells[1]), &[]);
        let value = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["v"].take();
        assert_eq!(json!(lines.lines().map(value).collect::<Vec<_>>()), expected, "{cells:?}");
    }
    assert_eq!(imported("_id,v\n1,2\n", &["--string", "v"]), "{\"_id\":1,\"v\":\"2\"}\n");
    assert_eq!(imported("\"_id\",\"No.\"\n\"1\",\"2\"\n", &[]), "{\"_id\":1,\"No.\":2}\n");
    assert_eq!(imported("_id,v\n\"1\",\"2\"\n", &[]), "{\"_id\":\"1\",\"v\":\"2\"}\n");
    assert_eq!(
        imported("_id;a;b\n1;1.234;1,5\n", &[]),
        "{\"_id\":1,\"a\":\"1.234\",\"b\":\"1,5\"}\n"
    );
    assert_eq!(
        imported("_id,at\n1,1935000000\n", &["--date", "at:s"]),
        "{\"_id\":1,\"at\":{\"$date\":\"2031-04-26T20:00:00Z\"}}\n"
    );
}

#[test]
fn the_report_tells_what_was_kept_as_text_or_trimmed_and_number_overrules_it() {
    let table = "_id,price,code\n\"1\",19.90,otter\n\"2\",5.5, 007 \n";
    let folder = Folder::new();
    folder.write("in.csv", table);
    let report = folder.output(&["import", "data", "app.c", "in.csv"]);
    assert_holds(&report, "may be versions as 1.10 is: `_id`, `price`. --number FIELD");
    assert_holds(&report, "Dropped the spaces around 1 value (first at line 3)");
    let report = folder.json(&["import", "data", "app.d", "in.csv", "--string", "_id"]);
    assert_eq!(report["numbersKeptAsText"], json!(["price"]));
    assert_eq!(report["trimmedCells"], 1);

    assert_eq!(
        imported(table, &["--number", "_id", "--number", "price"]),
        "{\"_id\":1,\"price\":19.9,\"code\":\"otter\"}\n{\"_id\":2,\"price\":5.5,\"code\":\"007\"}\n"
    );
    let refusal = Folder::new().refusal("a,b\n1,2\n2,9007199254740993.5\n", &["--number", "b"]);
    assert_holds(refusal, "line 3, column 1: --number names `b`");
}

#[test]
fn what_is_no_sound_table_is_named_and_stores_nothing() {
    let endless = format!("a,b\n1,2\n3,\"{}", "x\n".repeat(9 << 20));
    for (table, cause) in [
        (&b"a,b\n1,\"x\n2,y\n"[..], "line 2, column 1: the quotes of cell 2 are not closed"),
        (b"a,b\n1,\"x\n2,\"y\"\n", "the quotes of cell 2"),
        (b"a,b\n1, \"x, y\"\n", "the quotes of cell 2"),
        (
            b"a,b\r\n\r\n1,\"x\r\ny\"\r\n2\r\n",
            "line 5, column 1: this row has 1 cell, and the header 2",
        ),
        (b"a,b\r1,2\r3,4,5\r", "line 3, column 1: this row has 3 cells"),
        (b"Report,\n,\na,b\n1,2\n", "column 2 has a value here, but no name. Line 1 is taken"),
        (b"Report\na;b\n1;2\n", "remove any title above the real header"),
        (b"1,otter\n2,seal\n", "`1` is no name for a column"),
        (b"a,b\n1,2\na,b\n", "repeats the header"),
        (b"a,a\n1,2\n", "`a` is there twice"),
        (b"a.b,a\n1,2\n", "`a` is also the subdocument"),
        (b"a,b;c\n", "could be ',' or ';'"),
        (b"a.date(01/02/2006),b\n", "is not supported"),
        (b"a,b\n1,2\n3,C\xe9lia\n", "line 3, column 1: byte 0xE9 is not valid UTF-8"),
        (b"", "it is empty"),
        (endless.as_bytes(), "line 3, column 1: this row is larger than a document may be"),
    ] {
        let folder = Folder::new();
        folder.write("in.csv", table);
        let (status, _, stderr) = folder.run(&["import", "data", "app.c", "in.csv"]);
        assert_eq!(status, 1, "{cause}");
        assert_holds(stderr, cause);
        assert!(!folder.0.path().join("data").exists());
    }
    let folder = Folder::new();
    assert_holds(folder.refusal("some\nwords\n", &[]), "neither JSON");
    assert_holds(folder.refusal("db.c.insert({ a: 1, b: 2 })\n", &[]), "no name for a column");
    assert_holds(folder.refusal(TOKENS, &["--date", "createdat"]), "has no column `createdat`");
    assert_holds(folder.refusal("{}", &["--string", "a"]), "--string is for CSV");
}

#[test]
fn a_bad_row_is_named_and_skipping_goes_on_after_it() {
    let row = |id| format!("{id},{}\n", if id == 2500 { "soon" } else { "2091-04-26" });
    let (folder, table) =
        (Folder::new(), format!("_id,at\n{}", (0..3000).map(row).collect::<String>()));
    let message = folder.refusal(table, &["--date", "at"]);
    assert_holds(&message, "line 2502, column 1: `at`: `soon` is not a date");
    assert_holds(&message, "--skip 2500");
    let rest = folder.json(&["import", "data", "app.c", "in", "--date", "at", "--skip", "2501"]);
    assert_eq!(rest["stored"], 499);
}

#[test]
fn a_second_separator_or_a_stray_quote_is_never_a_silent_guess() {
    let folder = Folder::new();
    folder.write("in.tsv", "_id\tlast, first, middle\n1\tA, B, C\n");
    folder.output(&["import", "data", "app.c", "in.tsv"]);
    let (_, exported, _) = folder.run(&["export", "data", "app.c"]);
    assert_eq!(exported, "{\"_id\":1,\"last, first, middle\":\"A, B, C\"}\n");

    assert_eq!(
        imported("_id;a;b, in EUR\n1;x;5\n", &[]),
        "{\"_id\":1,\"a\":\"x\",\"b, in EUR\":5}\n"
    );
    let refusal = Folder::new().refusal("a;b;c,id\nx;y;z,1\n", &[]);
    assert_holds(refusal, "the separator could be ';' or ','");
    let refusal = Folder::new().refusal("id\tq\n1\t\"foo\n2\tbar\n3\t27\"\n", &[]);
    assert_holds(refusal, "line 2, column 1: the quotes of cell 2 enclose tabs and line ends");
}
