//! The keys of a document in an index. The examples are what MongoDB 8.3 gives.

use crate::arbitrary::{direction, document_of, seeded};
use crate::key;
use bson::{Bson, DateTime, Document, RawDocumentBuf, bson, doc};
use ebbdb_index::Direction::Ascending;
use ebbdb_index::{KeyError, KeyPattern, Keys, decode_date};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

fn pattern(paths: &str) -> KeyPattern {
    KeyPattern::new(paths.split(' ').map(|path| (path.to_owned(), Ascending)))
}

fn raw(document: Document) -> RawDocumentBuf {
    document.try_into().expect("an encodable document")
}

fn keys(paths: &str, document: Document, sparse: bool) -> Result<Keys, KeyError> {
    let mut keys = Keys::default();
    pattern(paths).keys(&raw(document), sparse, &mut keys).map(|()| keys)
}

/// `expected` has one array of values for each key.
#[track_caller]
fn assert_keys(paths: &str, document: Document, expected: Bson) {
    let rows = expected.as_array().into_iter().flatten().filter_map(Bson::as_array);
    let expected: Vec<Vec<u8>> =
        rows.map(|row| row.iter().flat_map(|value| key(value, Ascending)).collect()).collect();
    let keys = keys(paths, document, false).expect("an indexable document");
    assert_eq!(keys.iter().collect::<Vec<_>>(), expected);
}

#[test]
fn a_missing_field_is_null_and_an_empty_array_is_undefined() {
    assert_keys("a b.c", doc! { "b": 5 }, bson!([[null, null]]));
    assert_keys("a", doc! { "a": [] }, bson!([[Bson::Undefined]]));
    assert_keys("a.b", doc! { "a": [] }, bson!([[null]]));
    assert_keys("a.b", doc! { "a": [{ "b": [] }, 7] }, bson!([[Bson::Undefined], [null]]));
}

#[test]
fn an_array_gives_each_element_once_and_only_one_level_is_opened() {
    assert_keys("a", doc! { "a": [2, [3], 1, 2.0] }, bson!([[1], [2], [[3]]]));
    assert_keys("a.b", doc! { "a": [{ "b": [1, 2] }, [{ "b": 3 }]] }, bson!([[null], [1], [2]]));
}

#[test]
fn fields_of_one_element_stay_together() {
    let document = doc! { "k": 0, "a": [{ "x": 1, "y": [2, 3] }, { "x": 4 }] };
    assert_keys("k a.x a.y", document, bson!([[0, 1, 2], [0, 1, 3], [0, 4, null]]));
}

#[test]
fn a_number_in_a_path_is_a_position_or_else_a_name() {
    assert_keys("a.1", doc! { "a": [5, 6] }, bson!([[6]]));
    assert_keys("a.01", doc! { "a": [5, 6] }, bson!([[null]]));
    assert_keys("a.1", doc! { "a": [{ "1": 7 }] }, bson!([[7]]));
    assert_keys("a.0", doc! { "a": [[1, 2], 3] }, bson!([[[1, 2]]]));
    assert_keys("a.0.b", doc! { "a": [{ "b": [1, 2] }, { "b": 3 }] }, bson!([[1], [2]]));
}

#[test]
fn a_sparse_index_skips_only_keys_whose_fields_are_all_missing() {
    let count = |paths, document| keys(paths, document, true).unwrap().len();

    assert_eq!(count("a b", doc! { "c": 1 }), 0);
    assert_eq!(count("a b", doc! { "b": null }), 1);
    assert_eq!(count("a", doc! { "a": [] }), 1);
    assert_eq!(count("a.b", doc! { "a": [{ "b": 1 }, { "c": 1 }] }), 1);
}

#[test]
fn any_array_on_a_path_makes_the_index_multikey() {
    assert!(keys("a", doc! { "a": [1] }, false).unwrap().is_multikey());
    assert!(keys("a.b", doc! { "a": [] }, true).unwrap().is_multikey());
    assert!(!keys("a", doc! { "a": { "b": [1] }, "c": [1] }, false).unwrap().is_multikey());
}

#[test]
fn parallel_arrays_and_ambiguous_positions_are_refused() {
    assert_eq!(
        keys("a b.c", doc! { "a": [], "b": { "c": [1] } }, false).unwrap_err(),
        KeyError::ParallelArrays { first: "a".into(), second: "b.c".into() }
    );
    assert_eq!(
        keys("a.0", doc! { "a": [1, { "0": 2 }] }, false).unwrap_err(),
        KeyError::AmbiguousPath { path: "a.0".into() }
    );
}

#[test]
fn keys_that_multiply_far_beyond_their_document_are_refused() {
    let numbers = Vec::from_iter(0..20_000);
    let repeated_field =
        doc! { "a": &numbers, "b": bson::Binary { subtype: 0.into(), bytes: vec![0; 1 << 20] } };
    let mut elements = vec![bson!({ "b": &numbers })];
    elements.extend(numbers.iter().map(Bson::from));

    for (paths, document) in [("a b", repeated_field), ("a.0.b a.c", doc! { "a": elements })] {
        assert!(matches!(keys(paths, document, false), Err(KeyError::TooLarge { .. })));
    }
}

#[test]
fn the_values_behind_a_key_keep_their_types() {
    let document = raw(doc! { "a": [{ "b": 1.0 }, { "b": 2i64 }] });
    let second = [key(2, Ascending), key(Bson::Null, Ascending)].concat();

    assert_eq!(pattern("a.b c").values_of(&document, &second), doc! { "a.b": 2i64, "c": null });
}

fn dated_document() -> impl Strategy<Value = Document> {
    let date = (-50i64..50).prop_map(|millis| DateTime::from_millis(millis).into());
    let leaf = prop_oneof![4 => date, 1 => Just(bson!(1))];
    let value = leaf.prop_recursive(3, 20, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Bson::Array),
            document_of(select(&["a", "a", "a", "1"]), inner).prop_map(Bson::Document),
        ]
    });
    value.prop_map(|value| doc! { "a": value })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn the_earliest_date_is_the_least_among_the_keys(
        document in dated_document(),
        direction in direction(),
    ) {
        let (document, mut keys) = (raw(document), Keys::default());
        for path in ["a", "a.a", "a.0", "a.1", "a.a.a", "a.0.a", "a.a.1", "a.1.0"] {
            let pattern = KeyPattern::new([(path.to_owned(), direction)]);
            let made = pattern.keys(&document, false, &mut keys).ok();
            let least = made.and(keys.iter().filter_map(|key| decode_date(key, direction)).min());
            prop_assert_eq!(pattern.earliest_date(&document), least, "{}", path);
        }
    }

    #[test]
    fn the_only_key_is_that_of_a_document_without_arrays(
        document in dated_document(),
        sparse: bool,
    ) {
        let (document, mut keys, mut only) = (raw(document), Keys::default(), vec![7]);
        for path in ["a", "b", "a.a", "a.1", "a.a.a"] {
            let pattern = pattern(path);
            let is_plain = pattern.keys(&document, sparse, &mut keys).is_ok() && !keys.is_multikey();
            let found = pattern.only_key(&document, sparse, &mut only).then_some(only.as_slice());
            prop_assert_eq!(found, keys.get(0).filter(|_| is_plain), "{}", path);
        }
    }
}
