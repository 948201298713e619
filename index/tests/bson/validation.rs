//! What is let in, and what is refused.

use crate::arbitrary::{seeded, value};
use bson::spec::ElementType;
use bson::{Bson, Document, JavaScriptCodeWithScope, RawDocument, bson, doc};
use ebbdb_index::{
    Direction, DocumentBuilder, Invalid, MAX_DEPTH, MAX_DOCUMENT_BYTES, OwnedValue, Value,
    check_depth, compare, encode_key, validate,
};
use proptest::prelude::*;

fn with_names(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut builder = DocumentBuilder::new();
    names.into_iter().for_each(|name| builder.append(name, Value::NULL));
    builder.finish().into_bytes()
}

fn holding(kind: ElementType, payload: &[u8]) -> Vec<u8> {
    let mut builder = DocumentBuilder::new();
    builder.append("v", Value::new(kind, payload));
    builder.finish().into_bytes()
}

#[test]
fn the_size_limit_is_exact() {
    let of_size = |bytes: usize| {
        holding(
            ElementType::String,
            OwnedValue::from(&*"x".repeat(bytes - 13)).as_value().payload(),
        )
    };
    let limit = MAX_DOCUMENT_BYTES;

    assert_eq!(validate(&of_size(limit)).unwrap().as_bytes().len(), limit);
    assert_eq!(
        validate(&of_size(limit + 1)).err(),
        Some(Invalid::TooLarge { bytes: limit + 1, limit })
    );
}

#[test]
fn documents_arrays_and_scopes_each_add_a_level() {
    let wrappers: [fn(Bson) -> Bson; 3] = [
        |inner| bson!({ "a": inner }),
        |inner| bson!([inner]),
        |inner| JavaScriptCodeWithScope { code: "f".into(), scope: doc! { "a": inner } }.into(),
    ];
    for wrap in wrappers {
        for (levels, refusal) in
            [(MAX_DEPTH, None), (MAX_DEPTH + 1, Some(Invalid::TooDeep(MAX_DEPTH)))]
        {
            let document = doc! { "a": (1..levels).fold(bson!(1), |inner, _| wrap(inner)) };
            assert_eq!(check_depth(&document, MAX_DEPTH).err(), refusal);
            assert_eq!(validate(&document.to_vec().unwrap()).err(), refusal);
        }
    }
}

#[test]
fn a_hundred_thousand_levels_do_not_overflow_the_stack() {
    let levels = 100_000u32;
    let opening = |inside: u32| [&(5 + 7 * inside).to_le_bytes()[..], b"\x03\0"].concat();
    let mut bytes: Vec<u8> = (1..levels).rev().flat_map(opening).collect();
    bytes.extend(5u32.to_le_bytes());
    bytes.resize(bytes.len() + levels as usize, 0);

    assert_eq!(validate(&bytes).err(), Some(Invalid::TooDeep(MAX_DEPTH)));
}

#[test]
fn a_repeated_name_is_found_among_few_fields_or_many_at_any_level() {
    for count in [1, 23, 24, 50_000] {
        let names = (0..count).map(|n| format!("f{n}"));
        assert!(validate(&with_names(names.clone())).is_ok());

        let repeating = with_names(names.chain(["f0".into()]));
        let refusal = Some(Invalid::DuplicateField("f0".into()));
        assert_eq!(validate(&repeating).err(), refusal);
        assert_eq!(validate(&holding(ElementType::EmbeddedDocument, &repeating)).err(), refusal);
    }
}

#[test]
fn a_name_may_recur_in_another_document() {
    let document = doc! { "a": { "a": 1, "b": 1 }, "b": [{ "a": 1 }, { "a": 1 }] };
    assert!(validate(&document.to_vec().unwrap()).is_ok());
}

#[test]
fn malformed_values_are_refused_with_their_place() {
    use ElementType::*;
    let values: [(ElementType, &[u8]); _] = [
        (Int64, b"1234"),
        (Boolean, b"\x02"),
        (String, b"\0\0\0\0"),
        (String, b"\xFF\xFF\xFF\xFFa\0"),
        (String, b"\x02\0\0\0ab"),
        (String, b"\x02\0\0\0\xE9\0"),
        (RegularExpression, b"a\0i"),
        (Binary, b"\x05\0\0\0\x02\x02\0\0\0x"),
        (EmbeddedDocument, b"\x04\0\0\0"),
        (Array, b"\x05\0\0\0\x01"),
        (JavaScriptCodeWithScope, b"\x0E\0\0\0\x01\0\0\0\0\x06\0\0\0\0"),
    ];
    let documents = values.map(|(kind, payload)| holding(kind, payload));
    for bytes in documents.into_iter().chain([with_names([b"\xFF"])]) {
        assert!(matches!(validate(&bytes), Err(Invalid::Malformed { offset: 4, .. })), "{bytes:?}");
    }
}

#[test]
fn one_bad_byte_is_found_at_any_place_in_text_of_any_length() {
    for len in 1..30 {
        assert!(validate(&with_names(["é".repeat(len), "\u{1}".repeat(len)])).is_ok());
        for place in 0..len {
            let mut name = vec![b'a'; len];
            name[place] = 0x80;
            assert!(validate(&with_names([name])).is_err(), "byte {place} of {len}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn changed_bytes_never_panic_and_pass_only_if_they_decode(
        value in value(),
        byte in prop_oneof![0u8..20, any::<u8>()],
    ) {
        let intact = doc! { "a": value, "z": 1 }.to_vec().unwrap();
        prop_assert!(validate(&intact).is_ok());
        for position in 0..intact.len().min(100) {
            prop_assert!(validate(&intact[..position]).is_err());
            let mut bytes = intact.clone();
            bytes[position] = byte;
            let unchecked = Value::new(ElementType::EmbeddedDocument, &bytes);
            encode_key(unchecked, Direction::Ascending, &mut Vec::new());
            prop_assert!(compare(unchecked, unchecked).is_eq());
            if validate(&bytes).is_ok() {
                let decoded = RawDocument::from_bytes(&bytes).and_then(Document::try_from);
                prop_assert!(decoded.is_ok(), "{:?}", bytes);
            }
        }
    }
}
