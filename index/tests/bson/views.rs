//! Reading and building BSON gives the same bytes and values as the `bson` crate.

use crate::arbitrary::{decimal, seeded, value};
use crate::owned;
use bson::oid::ObjectId;
use bson::spec::{BinarySubtype, ElementType};
use bson::{Binary, Bson, DateTime, RawDocumentBuf, bson, doc, rawdoc};
use ebbdb_index::{DocumentBuilder, Number, OwnedValue, Value, encode_usual, field, fields};
use proptest::collection::vec;
use proptest::prelude::*;

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_document_is_rebuilt_byte_for_byte(values in vec(value(), 0..13)) {
        let original = RawDocumentBuf::try_from(doc! { "list": &values, "end": 1 }).unwrap();

        let (mut list, mut copy) = (DocumentBuilder::new(), DocumentBuilder::new());
        for (_, element) in field(&original, "list").unwrap().as_array().unwrap() {
            list.push(owned(element.to_bson()).as_value());
        }
        copy.append("list", list.finish_array().as_value());
        fields(&original).skip(1).for_each(|(name, value)| copy.append(name, value));

        prop_assert_eq!(copy.len(), original.as_bytes().len());
        prop_assert_eq!(copy.finish(), original);
    }

    #[test]
    fn what_is_nested_in_place_is_encoded_byte_for_byte(values in vec(value(), 0..13)) {
        let elements = || values.iter().cloned().map(owned);
        let mut builder = DocumentBuilder::extending(&rawdoc! { "first": 1 }, 0);
        builder.append_nested("outer", ElementType::EmbeddedDocument, |outer| {
            for name in ["one", "two"] {
                outer.append_nested(name, ElementType::Array, |list| {
                    elements().for_each(|element| list.push(element.as_value()));
                });
            }
        });
        builder.append_text("last", "z");

        let expected = doc! { "first": 1, "outer": { "one": &values, "two": &values }, "last": "z" };
        prop_assert_eq!(builder.finish(), RawDocumentBuf::try_from(expected).unwrap());
    }

    #[test]
    fn a_usual_document_is_encoded_byte_for_byte(first in value(), second in value()) {
        let document = doc! { "first": first, "second": second };
        if let Some(encoded) = encode_usual(&document) {
            prop_assert_eq!(encoded, RawDocumentBuf::try_from(document).unwrap());
        }
    }
}

#[test]
fn an_array_that_is_nested_in_place_counts_its_own_elements() {
    let mut builder = DocumentBuilder::new();
    builder.push(Value::NULL);
    builder.append_nested("a", ElementType::Array, |it| (0..3).for_each(|_| it.push(Value::NULL)));
    builder.push(Value::NULL);
    assert_eq!(builder.finish(), rawdoc! { "0": null, "a": [null, null, null], "1": null });
}

#[test]
fn each_usual_type_is_encoded_into_exactly_its_room() {
    let binary = |subtype| Binary { subtype, bytes: vec![7; 16] };
    let document = doc! {
        "": null, "flag": true, "int": -1, "long": -1i64, "double": -0.0, "text": "a\0ü",
        "date": DateTime::from_millis(-1), "id": ObjectId::from_bytes([9; 12]),
        "bytes": binary(BinarySubtype::Generic), "uuid": binary(BinarySubtype::Uuid),
        "inner": { "empty": {}, "none": [], "list": (0..1001).collect::<Vec<_>>() },
    };
    let encoded = encode_usual(&document).unwrap().into_bytes();
    assert_eq!(encoded, document.to_vec().unwrap());
    assert_eq!(encoded.capacity(), encoded.len());
}

#[test]
fn what_needs_a_check_is_not_encoded_as_usual() {
    let deep = |wrap: fn(Bson) -> Bson| (0..8).fold(Bson::Null, |inner, _| wrap(inner));
    let old_binary = Binary { subtype: BinarySubtype::BinaryOld, bytes: vec![1] };
    for document in [
        doc! { "a\0b": 1 },
        doc! { "list": [{ "\0": 1 }] },
        doc! { "deep": deep(|inner| bson!({ "a": inner })) },
        doc! { "deep": deep(|inner| bson!([inner])) },
        doc! { "old": old_binary },
        doc! { "large": "x".repeat(ebbdb_index::MAX_DOCUMENT_BYTES) },
    ] {
        assert!(encode_usual(&document).is_none(), "{:?}", document.keys().next());
    }
}

#[test]
fn a_field_is_not_found_by_a_name_that_differs_in_one_byte() {
    for len in 0..40 {
        let name = "n".repeat(len);
        let document = RawDocumentBuf::try_from(doc! { &name: 1 }).unwrap();
        assert!(field(&document, &name).is_some(), "{len} bytes");
        assert!(field(&document, format!("{name}n")).is_none(), "{len} bytes");
        for at in 0..len {
            let mut other = name.clone().into_bytes();
            other[at] = b'm';
            assert!(field(&document, other).is_none(), "byte {at} of {len}");
        }
    }
}

#[test]
fn rust_values_become_their_bson() {
    let (id, date) = (ObjectId::from_bytes([7; 12]), DateTime::from_millis(-5));
    let examples: [(OwnedValue, Bson); _] = [
        (1.into(), bson!(1)),
        (1i64.into(), bson!(1i64)),
        (1.5.into(), bson!(1.5)),
        (Number::Decimal("1.50".parse().unwrap()).into(), decimal("1.50")),
        (true.into(), bson!(true)),
        ("a\0é".into(), bson!("a\0é")),
        (id.into(), bson!(id)),
        (date.into(), bson!(date)),
        (rawdoc! { "a": 1 }.into(), bson!({ "a": 1 })),
    ];
    for (value, expected) in examples {
        assert_eq!(value.as_value().to_bson(), expected);
    }
}

#[test]
fn an_accessor_answers_only_for_its_own_type() {
    let (string, symbol, array) = (owned("é"), owned(Bson::Symbol("s".into())), owned(bson!([])));

    assert_eq!(string.as_value().as_str(), Some("é"));
    assert_eq!(symbol.as_value().as_str(), None);
    assert_eq!(symbol.as_value().as_text(), Some(&b"s"[..]));
    assert_eq!(array.as_value().as_document(), None);
    assert_eq!(owned(5i64).as_value().as_date(), None);
    assert_eq!(owned(DateTime::MAX).as_value().as_number(), None);
}

#[test]
fn text_bytes_and_timestamps_are_built_as_the_crate_builds_them() {
    let (mut built, stamp) = (DocumentBuilder::new(), bson::Timestamp { time: 1, increment: 2 });
    built.append_text("text", "a\0ü");
    built.append("bytes", OwnedValue::binary(&[&[1, 2], &[], &[3]]).as_value());
    built.append("stamp", OwnedValue::from(stamp).as_value());
    let bytes = Binary { subtype: BinarySubtype::Generic, bytes: vec![1, 2, 3] };
    let expected = doc! { "text": "a\0ü", "bytes": bytes, "stamp": stamp };
    let built = built.finish();
    assert_eq!(built.as_bytes(), expected.to_vec().unwrap());
    assert_eq!(field(&built, "bytes").unwrap().as_binary(), Some(&[1, 2, 3][..]));
    assert_eq!(field(&built, "text").unwrap().as_binary(), None);
}
