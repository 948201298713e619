//! The ranges of an index's keys in which every match of a filter has an entry.

use crate::query::{Comparison, Filter, Test};
use bson::spec::ElementType;
use ebbdb_index::{Direction, KeyPattern, KeyRange, OwnedValue, Value, encode_key};
use std::ops::Bound;

/// `$in` on several fields multiplies. Past this many ranges the later fields are only filtered.
const MAX_COMBINED_RANGES: usize = 4096;

pub(super) struct Bounds {
    /// Ascending and disjoint.
    pub ranges: Vec<KeyRange>,
    /// Every field is bounded by equalities, so each range is that of one key.
    pub whole_keys: bool,
    /// How many leading fields narrow the ranges.
    pub bounded_fields: usize,
    /// How many leading fields have one possible value.
    pub pinned_fields: usize,
    /// Every document with a key in the ranges matches the whole filter.
    pub is_exact: bool,
}

/// What one test allows a field's key to be.
enum Allowed<'a> {
    OneOf(&'a [OwnedValue]),
    Between(Bound<Value<'a>>, Bound<Value<'a>>),
}

impl Bounds {
    /// Equalities on the leading fields give key prefixes, and a range on the next ends them.
    pub fn of(pattern: &KeyPattern, multikey: bool, filter: &Filter) -> Self {
        let (mut prefixes, mut bounded_fields, mut pinned_fields) = (vec![Vec::new()], 0, 0);
        // How many of the filter's conditions the ranges leave nothing to check of.
        let mut proven = 0;
        for (path, direction) in pattern.fields() {
            if multikey && may_share_an_array(path, &pattern.fields()[..bounded_fields]) {
                break;
            }
            let tests = || tests_of(filter, path).filter_map(|test| allowed(test, path, multikey));
            let Some(values) = tests().filter_map(Allowed::values).min_by_key(|all| all.len())
            else {
                // Different elements of an array may pass different tests, so only one applies.
                let spans: Vec<_> = tests().take(if multikey { 1 } else { usize::MAX }).collect();
                if spans.is_empty() {
                    break;
                }
                proven += spans.iter().filter(|span| span.is_exact(path)).count();
                let ranges = prefixes.iter().map(|prefix| within_all(prefix, &spans, *direction));
                let ranges = ranges.filter(|range| !range.is_empty()).collect();
                return Self {
                    ranges,
                    whole_keys: false,
                    bounded_fields: bounded_fields + 1,
                    pinned_fields,
                    is_exact: proven == filter.conjunct_count(),
                };
            };
            if prefixes.len().min(values.len()) > 1
                && prefixes.len().saturating_mul(values.len()) > MAX_COMBINED_RANGES
            {
                break;
            }
            prefixes = extended(&prefixes, values, *direction);
            proven += usize::from(Allowed::OneOf(values).is_exact(path));
            bounded_fields += 1;
            pinned_fields += usize::from(prefixes.len() == 1);
        }
        let ranges = prefixes.into_iter().map(KeyRange::prefix).collect();
        Self {
            ranges,
            whole_keys: bounded_fields == pattern.fields().len(),
            bounded_fields,
            pinned_fields,
            is_exact: proven == filter.conjunct_count(),
        }
    }
}

/// Whether every match has one of the pattern's fields, and so an entry in a sparse index.
pub(super) fn requires_a_field(pattern: &KeyPattern, multikey: bool, filter: &Filter) -> bool {
    pattern.fields().iter().any(|(path, _)| {
        tests_of(filter, path).any(|test| match test {
            Test::Exists => !(multikey && has_position(path)),
            _ => allowed(test, path, multikey).is_some() && !test.accepts(None),
        })
    })
}

fn tests_of<'a>(filter: &'a Filter, path: &'a str) -> impl Iterator<Item = &'a Test> {
    filter.conditions().filter(move |(tested, _)| *tested == path).map(|(_, test)| test)
}

/// `None` when a match of `test` might have no key that passes it.
fn allowed<'a>(test: &'a Test, path: &str, multikey: bool) -> Option<Allowed<'a>> {
    // Filters and keys follow a number through nested arrays in different ways.
    if multikey && has_position(path) {
        return None;
    }
    let is_key = |value: &OwnedValue| match value.as_value().kind() {
        // An array matches as a whole, but has keys for its elements.
        ElementType::Array | ElementType::Undefined => false,
        // Inside an array, filters and keys disagree on what is missing.
        ElementType::Null => !(multikey && path.contains('.')),
        _ => true,
    };
    match test {
        Test::In(members) if !members.has_patterns() && members.values().iter().all(is_key) => {
            Some(Allowed::OneOf(members.values()))
        }
        Test::Compare(Comparison::Eq, value) if is_key(value) => {
            Some(Allowed::OneOf(std::slice::from_ref(value)))
        }
        Test::Compare(comparison, value) if is_key(value) => span(*comparison, value.as_value()),
        _ => None,
    }
}

fn span(comparison: Comparison, value: Value) -> Option<Allowed> {
    use Bound::{Excluded, Included, Unbounded};
    // These also match across types, and whole arrays.
    if matches!(value.kind(), ElementType::MinKey | ElementType::MaxKey) {
        return None;
    }
    Some(match comparison {
        Comparison::Lt => Allowed::Between(Unbounded, Excluded(value)),
        Comparison::Lte => Allowed::Between(Unbounded, Included(value)),
        Comparison::Eq => Allowed::Between(Included(value), Included(value)),
        Comparison::Gte => Allowed::Between(Included(value), Unbounded),
        Comparison::Gt => Allowed::Between(Excluded(value), Unbounded),
    })
}

impl<'a> Allowed<'a> {
    /// Whether a key that it allows proves that the test passes. That must hold for arrays too,
    /// since an index may meet its first while a cursor is open.
    fn is_exact(&self, path: &str) -> bool {
        let is_present = |value: Value| value.kind() != ElementType::Null;
        let is_plain = |bound: &Bound<Value>| match bound {
            Bound::Included(value) | Bound::Excluded(value) => is_present(*value),
            Bound::Unbounded => true,
        };
        !has_position(path)
            && match self {
                Self::OneOf(values) => values.iter().map(OwnedValue::as_value).all(is_present),
                Self::Between(low, high) => is_plain(low) && is_plain(high),
            }
    }

    fn values(self) -> Option<&'a [OwnedValue]> {
        match self {
            Self::OneOf(values) => Some(values),
            Self::Between(..) => None,
        }
    }
}

fn within_all(prefix: &[u8], spans: &[Allowed], direction: Direction) -> KeyRange {
    let ranges = spans.iter().filter_map(|span| match span {
        Allowed::Between(low, high) => Some(KeyRange::between(prefix, *low, *high, direction)),
        Allowed::OneOf(_) => None,
    });
    ranges.reduce(KeyRange::intersect).unwrap_or_else(KeyRange::all)
}

/// Each prefix followed by each value, in key order.
fn extended(prefixes: &[Vec<u8>], values: &[OwnedValue], direction: Direction) -> Vec<Vec<u8>> {
    let mut keys = Vec::with_capacity(prefixes.len() * values.len());
    for prefix in prefixes {
        keys.extend(values.iter().map(|value| {
            let mut key = prefix.clone();
            encode_key(value.as_value(), direction, &mut key);
            key
        }));
    }
    keys.sort_unstable();
    keys
}

fn has_position(path: &str) -> bool {
    path.as_bytes()
        .split(|&byte| byte == b'.')
        .skip(1)
        .any(|part| part.iter().all(u8::is_ascii_digit))
}

/// A key takes `a.x` and `a.y` from one element of `a`, but a filter may find them in two.
fn may_share_an_array(path: &str, earlier: &[(String, Direction)]) -> bool {
    earlier.iter().any(|(other, _)| other.split('.').next() == path.split('.').next())
}
