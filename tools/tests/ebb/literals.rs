//! Values: what each spelling means, and what is refused.

use crate::support::{START, assert_holds, assert_same, read, value};
use bson::oid::ObjectId;
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, DateTime, Regex, Timestamp, bson};
use ebbdb_tools::literal::{Numbers, Values};
use ebbdb_tools::shell::check_syntax;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::io::{self, Read};

#[track_caller]
fn assert_all(spellings: &[&str], expected: impl Into<Bson>) {
    let expected = expected.into();
    spellings.iter().for_each(|text| assert_same(&value(text), &expected, text));
}

#[test]
fn documents_are_written_as_in_javascript() {
    assert_all(
        &[
            r#"{"a": [1, "x"], "$b": {"0": null}, "ç": true}"#,
            "{ a: [1, 'x',], $b: { 0: undefined, }, 'ç': true, }",
            "{ // first\r\n a /* second */ : [\n1 ,\n\n'x'], $b: {0:null},\u{a0}ç:true}",
        ],
        bson!({ "a": [1, "x"], "$b": { "0": null }, "ç": true }),
    );
}

#[test]
fn strings_take_javascripts_escapes() {
    assert_all(&[r#""\uD83C\uDF0A""#, r"'\u{1F30A}'", "'🌊'"], "🌊");
    assert_all(&[r#"'\x41\n\t\0\'\"\\\/'"#], "A\n\t\0'\"\\/");
    assert_all(&["'a\\\r\nb'", "'a' + \"b\""], "ab");
    assert_all(&["'http://x /* y */'"], "http://x /* y */");
}

#[test]
fn numbers_are_typed_as_mongosh_types_them() {
    assert_all(
        &["1000", "1000.0", "1e3", "1E+3", "+1_000", "0x3e8", "NumberInt('1000')", "Int32(1000)"],
        1000,
    );
    assert_all(&["-2147483648"], i32::MIN);
    assert_all(&["2147483648", "2147483647 + 1"], 2_147_483_648.0);
    assert_all(&[".5", "5e-1", "1 / 2"], 0.5);
    assert_all(&["-0", "-0.0"], -0.0);
    assert_all(&["-Infinity"], f64::NEG_INFINITY);
    assert_all(&["Double(2)", "new Double('2')"], 2.0);
    assert_all(&["NumberLong(5)", "NumberLong('5')", "Long(\"5\")", "5n"], 5_i64);
    assert_all(
        &["NumberDecimal('19.90')", "Decimal128('19.90')"],
        Bson::Decimal128("19.90".parse().unwrap()),
    );
    assert_all(&["2 + 3 * 4 - 10 % 4", "(1 + 2) * 4", "20 - 5 - 3", "-(-12)"], 12);
}

#[test]
fn large_integers_stay_exact() {
    assert_all(
        &["9007199254740993", "NumberLong(9007199254740993)", "9007199254740992 + 1"],
        9_007_199_254_740_993_i64,
    );
    assert_all(&["-9223372036854775808"], i64::MIN);
    assert_all(&["100000000000000000000"], 1e20);
}

#[test]
fn json_numbers_are_typed_by_their_spelling() {
    let text = "[2, 2.0, 3000000000, 1e3]";
    assert_same(
        &read(text, Numbers::Json).unwrap(),
        &bson!([2, 2.0, 3_000_000_000_i64, 1000.0]),
        text,
    );
}

#[test]
fn dates_come_from_the_clock_from_text_and_from_numbers() {
    assert_all(
        &[
            "new Date()",
            "new Date",
            "ISODate()",
            "new Date(Date.now())",
            "new Date(1935000000000)",
            "ISODate(\"2031-04-26T20:00:00.00+0000\")",
            "new Date('2031-04-26 20:00')",
            "new Date(2031, 3, 26, 20)",
            "new Date(Date.UTC(2031, 3, 26, 20, 0, 0, 0))",
            "new Date(Date.parse('2031-04-26T20:00Z'))",
        ],
        START,
    );
    assert_all(
        &[
            "new Date(Date.now() + 600 * 1000)",
            "new Date(new Date().getTime() + 6e5)",
            "new Date((new Date()).valueOf() + 600000)",
            "new Date(+new Date() + 600000)",
            "new Date(ISODate('2031-04-26T20:20') - 600000)",
        ],
        START.saturating_add_millis(600_000),
    );
}

#[test]
fn constructors_and_extended_json_agree() {
    let hex = "650000000000000000000001";
    assert_all(
        &[
            &format!("ObjectId('{hex}')"),
            &format!("new ObjectId('{hex}')"),
            &format!("{{$oid: '{hex}'}}"),
        ],
        ObjectId::parse_str(hex).unwrap(),
    );
    assert_ne!(value("ObjectId()"), value("ObjectId()"));
    assert_all(
        &[
            "{$date: '2031-04-26T21:00:00+0100'}",
            "{$date: {$numberLong: '1935000000000'}}",
            "{$date: 1935000000000}",
        ],
        START,
    );
    assert_all(
        &[
            "BinData(0, 'AAH+')",
            "HexData(0, '0001fe')",
            "Binary.createFromBase64('AAH+')",
            "{$binary: {base64: 'AAH+', subType: '00'}}",
            "{$binary: 'AAH+', $type: '00'}",
        ],
        Binary { subtype: BinarySubtype::Generic, bytes: vec![0, 1, 254] },
    );
    assert_all(
        &[
            "UUID('11111111-1111-1111-1111-111111111111')",
            "UUID('11111111111111111111111111111111')",
        ],
        Binary { subtype: BinarySubtype::Uuid, bytes: vec![0x11; 16] },
    );
    assert_all(
        &["Timestamp(3e9, 7)", "Timestamp({t: 3e9, i: 7})", "{$timestamp: {t: 3000000000, i: 7}}"],
        Timestamp { time: 3_000_000_000, increment: 7 },
    );
    assert_all(
        &[r"/^[/]\d+/mi", r"/^[/]\d+/gim", r"new RegExp('^[/]\\d+', 'im')"],
        Regex { pattern: r"^[/]\d+".try_into().unwrap(), options: "im".try_into().unwrap() },
    );
    assert_all(
        &["[MinKey, MaxKey()]", "[{$minKey: 1}, {$maxKey: 1}]"],
        vec![Bson::MinKey, Bson::MaxKey],
    );
    assert_all(&["DBRef('c', 1)"], bson!({ "$ref": "c", "$id": 1 }));
    assert_all(&["{$regex: 'a', $type: 2}"], bson!({ "$regex": "a", "$type": 2 }));
}

#[test]
fn mistakes_are_named_with_their_place() {
    for (text, column, cause) in [
        ("{a: 1, 'a': 2}", 8, "duplicate field name `a`"),
        ("{a: 1 b: 2}", 7, "expected `,` or `}`, found `b`"),
        ("{a.b: 1}", 2, "needs quotes"),
        ("{'a\\0': 1}", 2, "NUL"),
        ("{a: “x”}", 5, "straight quotes"),
        ("{a: x}", 5, "`x` is not defined"),
        ("['é', [1", 7, "never closed with `]`"),
        ("[1,,2]", 4, "expected a value"),
        ("['a]", 2, "string is not closed"),
        ("[1 /* 2]", 4, "comment is never closed"),
        (r"'\uD83C'", 2, "not a whole Unicode character"),
        (r"'C:\users'", 4, "4 hexadecimal digits"),
        ("[007]", 2, "octal or decimal"),
        ("12345678901234567890123", 1, "too large to keep exactly"),
        ("1e999", 1, "too large"),
        ("1.2.3", 1, "not a number"),
        ("9223372036854775807 + 1", 21, "does not fit 64 bits"),
        ("NumberInt(3000000000)", 11, "fits 32 bits"),
        ("NumberLong(1.5)", 12, "whole number"),
        ("ObjectId('abc')", 10, "24 hexadecimal digits"),
        ("ObjectId(1, 2)", 1, "cannot take 2 arguments"),
        ("/a/q", 1, "`q` is not a flag"),
        ("Date()", 1, "a string never expires"),
        ("new Date() + 1000", 12, "a string never expires"),
        ("new Date(null)", 10, "ISO 8601"),
        ("new Date(2031, 12, 1)", 1, "January is 0"),
        ("{$date: '2031-04-26', x: 1}", 1, "only field"),
        ("{$oid: 5}", 1, "not valid Extended JSON"),
        ("'5' * 2", 5, "cannot join a string and a number"),
    ] {
        let error = read(text, Numbers::Shell).expect_err(text);
        assert_holds(&error, cause);
        assert_holds(&error, &format!("line 1, column {column}: "));
    }
}

#[test]
fn deep_nesting_is_refused_and_long_runs_need_no_stack() {
    for opener in ["[", "{a:", "(", "f(", "a[", "-("] {
        assert_holds(
            check_syntax(opener.repeat(100_000).as_bytes()).unwrap_err(),
            "nested more than",
        );
    }
    let deepest = format!("{}1{}", "new Date(1 + 1 * -(".repeat(60), "))".repeat(60));
    assert!(matches!(value(&deepest), Bson::DateTime(_)));
    assert_all(&[&format!("0{}", " + 1".repeat(50_000))], 50_000);
    assert_all(&[&format!("(1){}", ".toString()".repeat(50_000))], "1");
    assert_eq!(
        check_syntax(format!("db.c.find(){}", "\n.pretty()".repeat(50_000)).as_bytes()).unwrap(),
        1
    );
}

#[test]
fn values_stream_from_a_text_without_end() {
    let endless = b"{a: 1}\n[2] 'three'\n".chain(io::repeat(b' '));
    let first: Vec<_> =
        Values::new(endless, Numbers::Json, DateTime::MIN).take(3).map(Result::unwrap).collect();
    assert_eq!(first, [bson!({ "a": 1 }), bson!([2]), bson!("three")]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_is_read_or_refused_with_a_place(
        text in r#"(db|use |new |Date|ISODate\('2031|\$date|[-+*/%.,:;(){}\[\]'"\\ \n0-9enuxWTé]){0,14}"#
    ) {
        let errors = Values::new(text.as_bytes(), Numbers::Shell, START).filter_map(Result::err);
        for error in errors.chain(check_syntax(text.as_bytes()).err()) {
            prop_assert!(error.position().is_some(), "{error}");
        }
    }
}
