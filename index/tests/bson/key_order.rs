//! `compare`, the keys and ranges of keys all agree with the reference order.

use crate::arbitrary::{self, decimal, direction, neighbours, seeded, value};
use crate::{key, owned, reference};
use bson::oid::ObjectId;
use bson::{Bson, DateTime, bson};
use ebbdb_index::Direction::{self, Ascending, Descending};
use ebbdb_index::{Key, KeyRange, OwnedValue, compare, decode_date};
use proptest::collection::vec;
use proptest::prelude::*;
use std::cmp::Ordering;
use std::ops::Bound;

fn assert_every_pair_agrees(values: &[Bson]) {
    let encode = |v: &Bson| (owned(v), key(v, Ascending), key(v, Descending));
    let encoded: Vec<_> = values.iter().map(encode).collect();
    for (i, (a, (a_raw, a_up, a_down))) in values.iter().zip(&encoded).enumerate() {
        for (b, (b_raw, b_up, b_down)) in values.iter().zip(&encoded).skip(i) {
            let order = reference::compare(a, b);
            assert_eq!(compare(a_raw.as_value(), b_raw.as_value()), order, "{a:?} and {b:?}");
            assert_eq!((a_up.cmp(b_up), b_down.cmp(a_down)), (order, order), "{a:?} and {b:?}");
            let is_prefix = a_up.starts_with(b_up) || b_up.starts_with(a_up);
            assert_eq!(is_prefix, order.is_eq(), "{a:?} and {b:?}");
        }
    }
}

fn bound() -> impl Strategy<Value = Bound<Bson>> {
    (0..3, value()).prop_map(|(kind, value)| match kind {
        0 => Bound::Included(value),
        1 => Bound::Excluded(value),
        _ => Bound::Unbounded,
    })
}

/// Whether `value` is on the `side` of `bound`, or within the type of the `opposite` bound.
fn passes(value: &Bson, side: Ordering, bound: &Bound<Bson>, opposite: &Bound<Bson>) -> bool {
    use Bound::*;
    match (bound, opposite) {
        (Included(edge), _) => reference::compare(value, edge) != side.reverse(),
        (Excluded(edge), _) => reference::compare(value, edge) == side,
        (Unbounded, Included(edge) | Excluded(edge)) => {
            let kind = |value| (reference::rank(value), reference::is_nan(value));
            matches!(edge, Bson::MinKey | Bson::MaxKey) || kind(value) == kind(edge)
        }
        (Unbounded, Unbounded) => true,
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn values_of_every_type(values in vec(value(), 40)) {
        assert_every_pair_agrees(&values);
    }

    #[test]
    fn numbers_that_nearly_coincide(double in arbitrary::double()) {
        assert_every_pair_agrees(&neighbours(double));
    }

    #[test]
    fn compound_keys_order_field_by_field(
        values in vec(value(), 5),
        directions in [direction(), direction()],
    ) {
        let rows: Vec<_> = values.iter().flat_map(|a| values.iter().map(move |b| [a, b])).collect();
        let keys: Vec<_> =
            rows.iter().map(|row| [0, 1].map(|i| key(row[i], directions[i])).concat()).collect();
        for (a, a_key) in rows.iter().zip(&keys) {
            for (b, b_key) in rows.iter().zip(&keys) {
                let by_field = (0..2).map(|i| match directions[i] {
                    Ascending => reference::compare(a[i], b[i]),
                    Descending => reference::compare(b[i], a[i]),
                });
                prop_assert_eq!(a_key.cmp(b_key), reference::first_difference(by_field));
            }
        }
    }

    #[test]
    fn a_range_holds_exactly_the_values_between_its_bounds(
        bounds in vec(bound(), 6),
        mut values in vec(value(), 20),
        prefix in vec(prop_oneof![Just(0), Just(7), Just(255)], 0..3),
        direction in direction(),
    ) {
        for bound in &bounds {
            bound.clone().map(|edge| values.push(edge));
        }
        let keys: Vec<_> = values.iter().map(|value| key(value, direction)).collect();
        for (low, high) in bounds.iter().flat_map(|low| bounds.iter().map(move |high| (low, high))) {
            let raw = [low, high].map(|bound| bound.as_ref().map(owned));
            let [raw_low, raw_high] = raw.each_ref().map(|b| b.as_ref().map(OwnedValue::as_value));
            let range = KeyRange::between(&prefix, raw_low, raw_high, direction);
            for (value, key) in values.iter().zip(&keys) {
                let inside = passes(value, Ordering::Greater, low, high)
                    && passes(value, Ordering::Less, high, low);
                for later_fields in [&[][..], &[255, 255]] {
                    let key = [&prefix, key, later_fields].concat();
                    prop_assert_eq!(range.contains(&key), inside, "{:?}", (low, value, high));
                }
            }
        }
    }

    #[test]
    fn only_a_date_decodes_as_one(values in vec(value(), 10), direction in direction()) {
        for value in &values {
            let mut key = key(value, direction);
            let millis = value.as_datetime().map(|date| date.timestamp_millis());
            prop_assert_eq!(decode_date(&key, direction), millis);
            key.push(0);
            prop_assert_eq!(decode_date(&key, direction), None);
        }
    }
}

#[test]
fn numbers_at_the_edges_of_each_type_and_class() {
    let powers = [7, 15, 23, 31, 39, 47, 52, 53, 55, 63, 64].map(|bits| 2f64.powi(bits));
    let others = [0.0, 5e-324, f64::MIN_POSITIVE, 0.1, 0.5, 1.0, 1e22, 1e23, f64::MAX];
    for edge in powers.into_iter().chain(others) {
        assert_every_pair_agrees(&neighbours(edge));
        assert_every_pair_agrees(&neighbours(-edge));
    }
    let decimals =
        ["1E-6176", "1E-400", "2E-324", "3E-324", "0E+99", "2E+308", "1E+6144", "Infinity"];
    let mut beyond_doubles: Vec<_> =
        decimals.iter().flat_map(|text| [decimal(text), decimal(&format!("-{text}"))]).collect();
    beyond_doubles.push(decimal("NaN"));
    beyond_doubles.extend([f64::NAN, -0.0, 5e-324, f64::MAX, f64::INFINITY].map(Bson::Double));
    assert_every_pair_agrees(&beyond_doubles);
}

#[test]
fn the_key_of_text_is_the_same_whether_or_not_it_is_allocated() {
    for len in 0..50 {
        let plain = "k".repeat(len);
        let with = |at, odd| format!("{}{odd}{}", &plain[..at], &plain[at..]);
        let odd = (0..=len).flat_map(|at| ['\0', '\u{1}', '\u{2}', 'é'].map(|odd| with(at, odd)));
        for text in odd.chain([plain.clone()]) {
            assert_eq!(*Key::of(owned(&text).as_value()), *key(&text, Ascending), "{text:?}");
        }
    }
}

/// Stores on disk hold these bytes.
#[test]
fn the_format_is_fixed() {
    let examples: [(Bson, &[u8]); _] = [
        (bson!(1), b"\x2D\x02"),
        (bson!(1i64), b"\x2D\x02"),
        (bson!(1.0), b"\x2D\x02"),
        (decimal("1.0"), b"\x2D\x02"),
        (bson!(-300), b"\x28\xFD\xA7"),
        (bson!(1.5), b"\x2D\x03\x80\0\0\0\0\0\0"),
        (bson!(0.5), b"\x2C\x7F\xC0\0\0\0\0\0\0"),
        (bson!("a\0b"), b"\x40a\x01\x01b\0"),
        (bson!({ "a": [true, null] }), b"\x48\x07a\0\x50\x69\x10\0\0"),
        (ObjectId::from_bytes(*b"twelve bytes").into(), b"\x60twelve bytes"),
        (DateTime::from_millis(0x01A2_B3C4_D5E6).into(), b"\x71\x01\xA2\xB3\xC4\xD5\xE6"),
    ];
    for (value, bytes) in examples {
        assert_eq!(key(&value, Direction::Ascending), bytes, "{value:?}");
    }
}

#[test]
fn ranges_intersect() {
    let (a, ab, b) = (KeyRange::prefix(b"a"), KeyRange::prefix(b"a\xFF"), KeyRange::prefix(b"b"));

    assert_eq!(ab, KeyRange { start: b"a\xFF".into(), end: Some(b"b".into()) });
    assert_eq!(KeyRange::prefix(b"\xFF").end, None);
    assert_eq!(a.clone().intersect(ab.clone()), ab);
    assert_eq!(KeyRange::all().intersect(a.clone()), a);
    assert!(a.clone().intersect(b).is_empty() && !a.is_empty() && !KeyRange::all().is_empty());
}
