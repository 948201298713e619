//! What one test says of the keys in one field of an index.
//!
//! This is the only place where the planner turns a filter's values into keys.

use super::field_keys::{FieldKeys, point};
use crate::query::{Comparison, Test};
use bson::spec::ElementType;
use ebbdb_index::{
    Collation, Direction, KeyRange, OwnedValue, Value, compare, holds_text, is_in_ranges, type_rank,
};
use std::ops::Bound::{self, Excluded, Included, Unbounded};

/// A field of an index.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub path: &'a str,
    pub direction: Direction,
    /// Some field of the index has met an array.
    pub multikey: bool,
    pub sparse: bool,
    /// Its keys for strings are of no use to a test under another.
    pub collation: &'a Collation,
}

/// What is known of one field in some key of a document.
#[derive(Clone, Default)]
pub(super) struct Allowed {
    /// `None` allows any.
    pub keys: Option<FieldKeys>,
    /// The index is sparse, and has that key because the field is not missing there.
    pub is_present: bool,
}

impl Field<'_> {
    /// For a document in which some value passes `test`.
    #[inline]
    pub fn passing(self, test: &Test) -> Allowed {
        let keys = match test.keyed_under(self.collation) {
            Some(Test::Compare(comparison, value)) => self.comparing(*comparison, value.as_value()),
            // Texts that begin alike need not be neighbours under a collation.
            _ if !self.collation.is_simple() && !test.patterns().is_empty() => None,
            Some(Test::In(members)) => self.among(members.values(), test),
            Some(Test::Regex(_)) => self.among(&[], test),
            _ => None,
        };
        Allowed { keys, is_present: self.sparse && !test.accepts(None) }
    }

    /// Whether any key that [`Field::passing`] allows proves that `test` passes. That must hold for
    /// arrays too, since an index may meet its first while a cursor is open.
    #[inline]
    pub fn is_exact(self, test: &Test) -> bool {
        let is_present = |value: &OwnedValue| value.as_value().kind() != ElementType::Null;
        !has_position(self.path)
            && match test.as_written() {
                Test::Compare(_, value) => is_present(value),
                Test::In(members) => {
                    !members.has_patterns() && members.values().iter().all(is_present)
                }
                _ => false,
            }
    }

    /// For a document in which no value passes `test`. It has no key that would prove one does.
    pub fn failing(self, test: &Test) -> Allowed {
        let null = point(Value::NULL, self.direction);
        let Some(test) = test.keyed_under(self.collation) else { return Allowed::default() };
        let proofs = match test {
            Test::Compare(comparison, value) => self.comparing(*comparison, value.as_value()),
            Test::In(members) => {
                let values = members.values().iter().map(OwnedValue::as_value);
                let points =
                    values.filter(|it| self.is_key(*it)).map(|it| point(it, self.direction));
                Some(FieldKeys::union(points.collect(), true))
            }
            Test::Exists => {
                return Allowed { keys: Some(FieldKeys::one(null, true)), is_present: false };
            }
            _ => None,
        };
        let Some(proofs) = proofs else { return Allowed::default() };
        let is_present = self.sparse && is_in_ranges(&proofs.ranges, &null.start);
        Allowed { keys: Some(proofs.complement(self.direction)), is_present }
    }

    /// For a document whose field compares so to `constant` in an expression.
    pub fn in_expression(
        self,
        comparison: Comparison,
        constant: Value,
        collation: &Collation,
    ) -> Allowed {
        if collation != self.collation && holds_text(constant) {
            return Allowed::default();
        }
        let constant = self.collation.apply(constant);
        let constant = constant.as_value();
        let takes_missing = comparison.holds(compare(Value::UNDEFINED, constant));
        // An array is compared whole, and its keys tell nothing of that.
        let by_type = type_rank(ElementType::Array).cmp(&type_rank(constant.kind()));
        if self.multikey && (by_type.is_eq() || comparison.holds(by_type)) {
            return Allowed::default();
        }
        let is_point = comparison == Comparison::Eq;
        let mut ranges = vec![match sides(comparison, constant) {
            _ if is_point => point(constant, self.direction),
            (Unbounded, high) => self.between(Included(Value::MIN_KEY), high),
            (low, _) => self.between(low, Included(Value::MAX_KEY)),
        }];
        ranges.extend(takes_missing.then(|| point(Value::NULL, self.direction)));
        let keys = Some(FieldKeys::union(ranges, is_point));
        Allowed { keys, is_present: self.sparse && !takes_missing }
    }

    /// Whether a document equals `value` at the path just if it has that key.
    #[inline]
    fn is_key(self, value: Value) -> bool {
        match value.kind() {
            // An array matches as a whole, but has keys for its elements.
            ElementType::Array | ElementType::Undefined => false,
            // Inside an array, filters and keys disagree on what is missing.
            ElementType::Null => !(self.multikey && self.path.contains('.')),
            _ => true,
        }
    }

    /// The keys that pass a comparison. `None` if a match might have no such key, or the reverse.
    #[inline]
    fn comparing(self, comparison: Comparison, value: Value) -> Option<FieldKeys> {
        let range = match (comparison, value.kind()) {
            _ if !self.is_key(value) => return None,
            (Comparison::Eq, _) => point(value, self.direction),
            // These also match across types, and whole arrays.
            (_, ElementType::MinKey | ElementType::MaxKey) => return None,
            _ => {
                let (low, high) = sides(comparison, value);
                self.between(low, high)
            }
        };
        Some(FieldKeys::one(range, comparison == Comparison::Eq))
    }

    /// The `values`, the texts that the test's patterns may match, and stored copies of those patterns.
    fn among(self, values: &[OwnedValue], test: &Test) -> Option<FieldKeys> {
        let mut ranges = Vec::with_capacity(values.len());
        for value in values.iter().map(OwnedValue::as_value) {
            ranges.push(self.is_key(value).then(|| point(value, self.direction))?);
        }
        if test.patterns().is_empty() {
            // The values ascend and are distinct.
            if self.direction == Direction::Descending {
                ranges.reverse();
            }
            return Some(FieldKeys { ranges, are_points: true });
        }
        for pattern in test.patterns() {
            let texts = |prefix: &Vec<u8>| KeyRange::of_texts(prefix, self.direction);
            ranges.extend(pattern.prefixes()?.iter().map(texts));
            ranges.push(point(pattern.as_value(), self.direction));
        }
        Some(FieldKeys::union(ranges, false))
    }

    fn between(self, low: Bound<Value>, high: Bound<Value>) -> KeyRange {
        KeyRange::between(&[], low, high, self.direction)
    }
}

fn sides(comparison: Comparison, value: Value) -> (Bound<Value>, Bound<Value>) {
    match comparison {
        Comparison::Lt => (Unbounded, Excluded(value)),
        Comparison::Lte => (Unbounded, Included(value)),
        Comparison::Eq => (Included(value), Included(value)),
        Comparison::Gte => (Included(value), Unbounded),
        Comparison::Gt => (Excluded(value), Unbounded),
    }
}

/// The keys of the values that may hold strings: strings themselves, documents and arrays.
pub(super) fn keys_with_text(direction: Direction) -> KeyRange {
    let (least, beyond) = (OwnedValue::from(""), Value::new(ElementType::Binary, &[0; 5]));
    KeyRange::between(&[], Included(least.as_value()), Excluded(beyond), direction)
}

/// Whether a part of `path` may name a position in an array.
pub(super) fn has_position(path: &str) -> bool {
    path.as_bytes()
        .split(|&byte| byte == b'.')
        .skip(1)
        .any(|part| part.iter().all(u8::is_ascii_digit))
}
