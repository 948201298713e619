//! Ranges of keys, and how bounds on values become them.

use super::{Direction, put_text, put_value, tag};
use crate::Value;
use std::ops::Bound;

/// The keys with `start <= key < end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRange {
    /// The least key in the range.
    pub start: Vec<u8>,
    /// The least key above the range, if there is one.
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    /// Every key.
    pub fn all() -> Self {
        Self { start: Vec::new(), end: None }
    }

    /// Every key that begins with `prefix`.
    pub fn prefix(prefix: impl Into<Vec<u8>>) -> Self {
        let start = prefix.into();
        Self { end: after_prefix(start.clone()), start }
    }

    /// The keys that begin with `prefix` and go on with a value from `low` to `high`. The bounds are
    /// in the order of values, whatever the direction.
    ///
    /// An unbounded side stops at the edge of the other bound's type, as MongoDB's comparisons do.
    /// For them NaN is a type of its own, and MinKey and MaxKey belong to every type.
    pub fn between(
        prefix: &[u8],
        low: Bound<Value<'_>>,
        high: Bound<Value<'_>>,
        direction: Direction,
    ) -> Self {
        let (low, high) = match (Edge::of(low), Edge::of(high)) {
            (Some(low), Some(high)) => (low, high),
            (Some(low), None) => {
                let (_, last) = tag::comparable_with(low.bytes[0]);
                (low, Edge::at_tag(last))
            }
            (None, Some(high)) => (Edge::at_tag(tag::comparable_with(high.bytes[0]).0), high),
            (None, None) => return Self::prefix(prefix),
        };
        let (first, last) =
            if direction == Direction::Ascending { (low, high) } else { (high, low) };
        let (with_first, with_last) = (first.included, last.included);
        let (start, end) = (first.key(prefix, direction), last.key(prefix, direction));
        Self {
            // No tag is `FF`, so something always comes after an edge.
            start: if with_first { start } else { after_prefix(start).unwrap_or_default() },
            end: if with_last { after_prefix(end) } else { Some(end) },
        }
    }

    /// The keys whose first value is a text that begins with `start`.
    pub fn of_texts(start: &[u8], direction: Direction) -> Self {
        let mut prefix = vec![tag::STRING];
        put_text(start, &mut prefix);
        // The text may go on, so its end is left off.
        prefix.pop();
        direction.apply(&mut prefix);
        Self::prefix(prefix)
    }

    /// The keys that begin with `prefix` and go on with one in this range.
    pub fn behind(&self, prefix: &[u8]) -> Self {
        let end = self.end.as_ref().map(|end| [prefix, end].concat());
        let start = [prefix, &self.start].concat();
        Self { start, end: end.or_else(|| after_prefix(prefix.to_vec())) }
    }

    /// Whether `key` is in the range.
    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        *self.start <= *key && self.end.as_deref().is_none_or(|end| key < end)
    }

    /// Whether every key in the range begins with the first `len` bytes of its start.
    pub fn has_prefix(&self, len: usize) -> bool {
        let (Some(prefix), Some(end)) = (self.start.get(..len), &self.end) else { return false };
        end.starts_with(prefix) || after_prefix(prefix.to_vec()).as_ref() == Some(end)
    }

    /// Whether no bytes are in the range.
    pub fn is_empty(&self) -> bool {
        !self.contains(&self.start)
    }

    /// The keys that are in both ranges.
    pub fn intersect(self, other: Self) -> Self {
        Self {
            start: self.start.max(other.start),
            end: self.end.into_iter().chain(other.end).min(),
        }
    }
}

/// How many of `ranges`, which ascend and are disjoint, lie wholly below `key`.
#[inline]
pub fn ranges_below(ranges: &[KeyRange], key: &[u8]) -> usize {
    ranges.partition_point(|range| range.end.as_deref().is_some_and(|end| end <= key))
}

/// Whether `key` is in one of `ranges`, which ascend and are disjoint.
#[inline]
pub fn is_in_ranges(ranges: &[KeyRange], key: &[u8]) -> bool {
    ranges.get(ranges_below(ranges, key)).is_some_and(|range| range.contains(key))
}

/// One side of a range: the keys that begin with `bytes`, in or out.
struct Edge {
    bytes: Vec<u8>,
    included: bool,
}

impl Edge {
    fn of(bound: Bound<Value<'_>>) -> Option<Self> {
        let (Bound::Included(value) | Bound::Excluded(value)) = bound else { return None };
        let mut bytes = Vec::with_capacity(value.payload().len() + 2);
        put_value(value, &mut bytes);
        Some(Self { bytes, included: matches!(bound, Bound::Included(_)) })
    }

    fn at_tag(tag: u8) -> Self {
        Self { bytes: vec![tag], included: true }
    }

    fn key(self, prefix: &[u8], direction: Direction) -> Vec<u8> {
        let mut key = self.bytes;
        if !prefix.is_empty() {
            key.splice(..0, prefix.iter().copied());
        }
        direction.apply(&mut key[prefix.len()..]);
        key
    }
}

/// The least bytes above everything that begins with `prefix`.
fn after_prefix(mut prefix: Vec<u8>) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX)?;
    prefix.truncate(last + 1);
    prefix[last] += 1;
    Some(prefix)
}
