//! Random values from small alphabets, so that they are often equal or nearly so.

use bson::oid::ObjectId;
use bson::{Binary, Bson, DateTime, Document, JavaScriptCodeWithScope, Regex, Timestamp};
use ebbdb_index::Direction;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

pub fn direction() -> impl Strategy<Value = Direction> {
    select(&[Direction::Ascending, Direction::Descending])
}

pub fn decimal(text: &str) -> Bson {
    Bson::Decimal128(text.parse().unwrap_or_else(|error| panic!("{text}: {error}")))
}

/// A double and its nearest neighbours in all four numeric types.
pub fn neighbours(double: f64) -> Vec<Bson> {
    let long = double as i64;
    let mut numbers = vec![Bson::Int32(double as i32)];
    numbers.extend([double.next_down(), double, double.next_up()].map(Bson::Double));
    for long in [long.saturating_sub(1), long, long.saturating_add(1)] {
        numbers.extend([
            long.into(),
            decimal(&format!("{long}.00")),
            decimal(&format!("{long}.5")),
        ]);
    }
    if double.is_finite() {
        let nearest = format!("{double:.33e}");
        let (digits, exponent) = nearest.split_once('e').expect("an exponent");
        let near =
            ["0", "1", "9"].map(|last| format!("{}{last}e{exponent}", &digits[..digits.len() - 1]));
        numbers.extend(
            [format!("{double:e}"), nearest.clone()].iter().chain(&near).map(|t| decimal(t)),
        );
    }
    numbers
}

pub fn double() -> impl Strategy<Value = f64> {
    prop_oneof![
        any::<u64>().prop_map(f64::from_bits),
        (any::<i64>(), 0..64, 0..70)
            .prop_map(|(n, cut, scale)| (n >> cut) as f64 / 2f64.powi(scale)),
        (-100_000..100_000).prop_map(|cents| f64::from(cents) / 100.0),
    ]
}

fn text() -> impl Strategy<Value = String> {
    vec(select(&['\0', '\u{1}', '\u{2}', 'a', '\u{10FFFF}']), 0..4).prop_map(String::from_iter)
}

fn name() -> impl Strategy<Value = &'static str> {
    select(&["", "a", "a\u{1}", "ab", "b"])
}

fn object_id() -> impl Strategy<Value = ObjectId> {
    select(&[0, 1, 255]).prop_map(|byte| ObjectId::from_bytes([byte; 12]))
}

fn scalar() -> impl Strategy<Value = Bson> {
    let numbers = [f64::NAN, f64::NEG_INFINITY, -1.5, -0.0, 1.0, 300.0, f64::INFINITY];
    let millis = &[i64::MIN, -256, -1, 0, 1, 256, (1 << 48) - 1, 1 << 48, i64::MAX];
    let (halves, lengths) = (&[0, 1, 256, u32::MAX], &[0, 1, 2, 253, 254, 255, 256, 512]);
    let c_string = |text: &str| text.try_into().expect("no zero byte");
    prop_oneof![
        2 => select(&[Bson::MinKey, Bson::Undefined, Bson::Null, Bson::MaxKey]),
        4 => select(numbers.map(neighbours).concat()),
        2 => text().prop_map(Bson::String),
        1 => text().prop_map(Bson::Symbol),
        1 => text().prop_map(Bson::JavaScriptCode),
        1 => any::<bool>().prop_map(Bson::Boolean),
        1 => object_id().prop_map(Bson::ObjectId),
        2 => select(millis).prop_map(|millis| DateTime::from_millis(millis).into()),
        1 => (select(halves), select(halves))
            .prop_map(|(time, increment)| Timestamp { time, increment }.into()),
        1 => (select(&[0, 5, 128]), select(&[0, 255]), select(lengths)).prop_map(|(kind, byte, len)| {
            Bson::Binary(Binary { subtype: kind.into(), bytes: vec![byte; len] })
        }),
        1 => (name(), select(&["", "i", "im"])).prop_map(move |(pattern, options)| {
            Regex { pattern: c_string(pattern), options: c_string(options) }.into()
        }),
        1 => (name(), object_id()).prop_map(|(namespace, id)| {
            let id = serde_json::json!({ "$oid": id.to_hex() });
            let json = serde_json::json!({ "$dbPointer": { "$ref": namespace, "$id": id } });
            json.try_into().expect("a DBPointer")
        }),
    ]
}

pub fn document_of(
    names: impl Strategy<Value = &'static str>,
    values: impl Strategy<Value = Bson>,
) -> impl Strategy<Value = Document> {
    vec((names.prop_map(String::from), values), 0..3).prop_map(Document::from_iter)
}

/// A value of any type.
pub fn value() -> impl Strategy<Value = Bson> {
    let nested = scalar().prop_recursive(2, 6, 2, |inner| {
        prop_oneof![
            3 => vec(inner.clone(), 0..3).prop_map(Bson::Array),
            3 => document_of(name(), inner.clone()).prop_map(Bson::Document),
            1 => (name(), document_of(name(), inner))
                .prop_map(|(code, scope)| JavaScriptCodeWithScope { code: code.into(), scope }.into()),
        ]
    });
    prop_oneof![scalar(), nested]
}
