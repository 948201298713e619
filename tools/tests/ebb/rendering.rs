//! Printed values look like mongosh's, read back the same, and cannot drive a terminal.

use crate::support::{assert_same, read, value};
use bson::oid::ObjectId;
use bson::{Binary, Bson, DateTime, Decimal128, JavaScriptCodeWithScope, Regex, Timestamp, doc};
use ebbdb_tools::literal::Numbers;
use ebbdb_tools::render::{to_human, to_json};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn printed_text_is_what_was_typed() {
    for text in [
        "{ a: 1, 'b-c': [ 1.5, -0, 1e21, NaN ], '$d': {}, e: [], f: \"it's\" }",
        "[ Long('5'), Double(2), Decimal128('19.90'), /^a\\/b/i, BSONRegExp('a/b', '') ]",
        "[ ISODate('1969-07-20T20:17:00.000Z'), new Date(253402300800000) ]",
        "[ 'a\\nb\\u001b[2J\\u009b\\u202e', null, true, MinKey() ]",
        "{\n  _id: ObjectId('650000000000000000000001'),\n  at: { first: Timestamp({ t: 1, i: 2 }) },\n  \
         key: UUID('3f2b8c1e-5a47-4d09-9e61-7c0d2a4b6f88')\n}",
    ] {
        assert_eq!(to_human(&value(text)), text);
    }
}

#[test]
fn json_is_relaxed_extended_json() {
    for (text, json) in [
        ("{b: 1, a: [Long(2), Double(3), -0]}", r#"{"b":1,"a":[2,3.0,-0.0]}"#),
        ("new Date()", r#"{"$date":"2031-04-26T20:00:00Z"}"#),
        ("new Date(120)", r#"{"$date":"1970-01-01T00:00:00.120Z"}"#),
        ("new Date(-1)", r#"{"$date":{"$numberLong":"-1"}}"#),
        ("new Date(253402300800000)", r#"{"$date":{"$numberLong":"253402300800000"}}"#),
        ("0 / 0", r#"{"$numberDouble":"NaN"}"#),
        (r"'é\x7f\u2066'", r#""é\u007f\u2066""#),
    ] {
        assert_eq!(to_json(&value(text)), json);
    }
}

const TEXT: &str = "[ab/*\\[\\]\\\\'\"é🌊 \n\r\t\u{1b}\u{7f}\u{9b}\u{202e}\u{2067}\u{fffd}]{0,6}";

fn any_value() -> impl Strategy<Value = Bson> {
    let regex = |(pattern, options): (String, String)| Regex {
        pattern: pattern.try_into().unwrap(),
        options: options.try_into().unwrap(),
    };
    let binary = |(subtype, bytes): (u8, _)| Binary { subtype: subtype.into(), bytes };
    let script = |code| JavaScriptCodeWithScope { code, scope: doc! { "at": DateTime::MAX } };
    let scalar = prop_oneof![
        any::<i32>().prop_map(Bson::from),
        any::<i64>().prop_map(Bson::from),
        any::<f64>().prop_map(Bson::from),
        any::<i64>().prop_map(|whole| Bson::Double((whole >> (whole & 63)) as f64)),
        any::<i64>().prop_map(|millis| DateTime::from_millis(millis >> (millis & 31)).into()),
        "-?[0-9]{1,9}\\.[0-9]{1,9}".prop_map(|text| text.parse::<Decimal128>().unwrap().into()),
        any::<[u8; 12]>().prop_map(|bytes| ObjectId::from_bytes(bytes).into()),
        any::<(u32, u32)>().prop_map(|(time, increment)| Timestamp { time, increment }.into()),
        (0..8_u8, vec(any::<u8>(), 15..18)).prop_map(binary).prop_map(Bson::from),
        (TEXT, "i?m?").prop_map(regex).prop_map(Bson::from),
        TEXT.prop_map(Bson::String),
        TEXT.prop_map(Bson::Symbol),
        TEXT.prop_map(script).prop_map(Bson::from),
        Just(Bson::Undefined),
    ];
    scalar.prop_recursive(4, 30, 5, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..5).prop_map(Bson::Array),
            vec((TEXT, inner), 0..5)
                .prop_map(|fields| Bson::Document(fields.into_iter().collect())),
        ]
    })
}

fn is_harmless(text: &str) -> bool {
    !text.contains(['\r', '\t', '\u{1b}', '\u{7f}', '\u{9b}', '\u{202e}', '\u{2067}'])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn both_forms_read_back_and_are_harmless(original in any_value()) {
        let (human, json) = (to_human(&original), to_json(&original));
        prop_assert!(is_harmless(&human) && is_harmless(&json) && !json.contains('\n'));
        assert_same(&value(&human), &original, &human);
        prop_assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok());
        assert_same(&read(&json, Numbers::Json).unwrap(), &original, &json);
    }
}
