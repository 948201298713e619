//! What one test says of the keys in one field of an index.
//!
//! This is the only place where the planner turns a filter's values into keys.

use super::field_keys::{FieldKeys, Span};
use crate::query::{Comparison, Test};
use bson::spec::ElementType;
use ebbdb_index::{Direction, KeyRange, OwnedValue, Value, compare, type_rank};
use std::ops::Bound::{self, Excluded, Included, Unbounded};

/// A field of an index.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub path: &'a str,
    pub direction: Direction,
    /// Some field of the index has met an array.
    pub multikey: bool,
}

/// What is known of one field in some key of a document.
#[derive(Clone, Default)]
pub(super) struct Allowed {
    /// `None` allows any.
    pub keys: Option<FieldKeys>,
    /// The field is not missing there, so a sparse index has that key too.
    pub is_present: bool,
}

impl Field<'_> {
    /// For a document in which some value passes `test`.
    pub fn passing(self, test: &Test) -> Allowed {
        let keys = match test {
            Test::Compare(comparison, value) => {
                self.comparing(*comparison, value.as_value()).map(FieldKeys::from)
            }
            Test::In(members) => {
                let equals = |value: &OwnedValue| self.comparing(Comparison::Eq, value.as_value());
                let spans: Option<Vec<_>> = members.values().iter().map(equals).collect();
                spans.zip(self.matching(test)).map(|(a, b)| a.into_iter().chain(b).collect())
            }
            Test::Regex(_) => self.matching(test).map(FieldKeys::from_iter),
            _ => None,
        };
        Allowed { keys, is_present: !test.accepts(None) }
    }

    /// Whether any key that [`Field::passing`] allows proves that `test` passes. That must hold for
    /// arrays too, since an index may meet its first while a cursor is open.
    pub fn is_exact(self, test: &Test) -> bool {
        let is_present = |value: &OwnedValue| value.as_value().kind() != ElementType::Null;
        !has_position(self.path)
            && match test {
                Test::Compare(_, value) => is_present(value),
                Test::In(members) => {
                    !members.has_patterns() && members.values().iter().all(is_present)
                }
                _ => false,
            }
    }

    /// For a document in which no value passes `test`. It has no key that would prove one does.
    pub fn failing(self, test: &Test) -> Allowed {
        let null = Span::point(Value::NULL, self.direction);
        let proofs: FieldKeys = match test {
            Test::Compare(comparison, value) => {
                self.comparing(*comparison, value.as_value()).into_iter().collect()
            }
            Test::In(members) => (members.values().iter())
                .filter_map(|value| self.comparing(Comparison::Eq, value.as_value()))
                .collect(),
            Test::Exists => return Allowed { keys: Some(null.into()), is_present: false },
            _ => FieldKeys::default(),
        };
        let is_present = proofs.search(&null.range.start).is_ok();
        let keys = (!proofs.spans().is_empty()).then(|| proofs.complement(self.direction));
        Allowed { keys, is_present }
    }

    /// For a document whose field compares so to `constant` in an expression.
    pub fn in_expression(self, comparison: Comparison, constant: Value) -> Allowed {
        let takes_missing = comparison.holds(compare(Value::UNDEFINED, constant));
        // An array is compared whole, and its keys tell nothing of that.
        let by_type = type_rank(ElementType::Array).cmp(&type_rank(constant.kind()));
        if self.multikey && (by_type.is_eq() || comparison.holds(by_type)) {
            return Allowed::default();
        }
        let span = match sides(comparison, constant) {
            _ if comparison == Comparison::Eq => Span::point(constant, self.direction),
            (Unbounded, high) => self.between(Included(Value::MIN_KEY), high),
            (low, _) => self.between(low, Included(Value::MAX_KEY)),
        };
        let missing = takes_missing.then(|| Span::point(Value::NULL, self.direction));
        let keys = std::iter::once(span).chain(missing).collect();
        Allowed { keys: Some(keys), is_present: !takes_missing }
    }

    /// The keys that pass a comparison. `None` if a match might have no such key, or the reverse.
    fn comparing(self, comparison: Comparison, value: Value) -> Option<Span> {
        match value.kind() {
            // An array matches as a whole, but has keys for its elements.
            ElementType::Array | ElementType::Undefined => None,
            // Inside an array, filters and keys disagree on what is missing.
            ElementType::Null if self.multikey && self.path.contains('.') => None,
            _ if comparison == Comparison::Eq => Some(Span::point(value, self.direction)),
            // These also match across types, and whole arrays.
            ElementType::MinKey | ElementType::MaxKey => None,
            _ => {
                let (low, high) = sides(comparison, value);
                Some(self.between(low, high))
            }
        }
    }

    /// The texts that the test's patterns may match, and the stored copies of those patterns.
    fn matching(self, test: &Test) -> Option<Vec<Span>> {
        let mut spans = Vec::new();
        for pattern in test.patterns() {
            let texts = |prefix: &Vec<u8>| Span::of(KeyRange::of_texts(prefix, self.direction));
            spans.extend(pattern.prefixes()?.iter().map(texts));
            spans.push(Span::point(pattern.as_value(), self.direction));
        }
        Some(spans)
    }

    fn between(self, low: Bound<Value>, high: Bound<Value>) -> Span {
        Span::of(KeyRange::between(&[], low, high, self.direction))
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

/// Whether a part of `path` may name a position in an array.
pub(super) fn has_position(path: &str) -> bool {
    path.as_bytes()
        .split(|&byte| byte == b'.')
        .skip(1)
        .any(|part| part.iter().all(u8::is_ascii_digit))
}
