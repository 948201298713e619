//! The values that one field of an index may have, as ranges of that field's part of a key.

use ebbdb_index::{Direction, KeyRange, Value, encode_key, ranges_below};
use std::ops::Bound::Included;

/// About what a range takes in memory besides its keys.
const RANGE_BYTES: usize = 64;

#[derive(Clone)]
pub(super) struct FieldKeys {
    /// Ascending and disjoint.
    pub ranges: Vec<KeyRange>,
    /// Each range holds one value, so the next field can narrow it further.
    pub are_points: bool,
}

/// The range of one value.
#[inline]
pub(super) fn point(value: Value, direction: Direction) -> KeyRange {
    let mut key = Vec::new();
    encode_key(value, direction, &mut key);
    KeyRange::prefix(key)
}

impl FieldKeys {
    #[inline]
    pub fn one(range: KeyRange, is_point: bool) -> Self {
        let ranges = if is_point || !range.is_empty() { vec![range] } else { Vec::new() };
        Self { ranges, are_points: is_point }
    }

    /// The `ranges` may overlap, and be in any order.
    pub fn union(mut ranges: Vec<KeyRange>, are_points: bool) -> Self {
        ranges.retain(|range| are_points || !range.is_empty());
        ranges.sort_unstable_by(|a, b| a.start.cmp(&b.start));
        // Ranges that only touch stay apart, since each may be a point.
        ranges.dedup_by(|next, kept| {
            let overlaps = kept.end.as_ref().is_none_or(|end| next.start < *end);
            if overlaps {
                kept.end = kept.end.take().zip(next.end.take()).map(|(a, b)| a.max(b));
            }
            overlaps
        });
        Self { ranges, are_points }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.ranges.iter().map(|range| RANGE_BYTES + 2 * range.start.len()).sum()
    }

    #[inline]
    pub fn intersect(&mut self, mut other: Self) {
        self.are_points |= other.are_points;
        if self.ranges.len() == 1 && other.ranges.len() == 1 {
            let both = self.ranges.swap_remove(0).intersect(other.ranges.swap_remove(0));
            return self.ranges.extend((!both.is_empty()).then_some(both));
        }
        for own in std::mem::take(&mut self.ranges) {
            let from_first = &other.ranges[ranges_below(&other.ranges, &own.start)..];
            let overlaps = from_first.iter().map(|met| met.clone().intersect(own.clone()));
            self.ranges.extend(overlaps.take_while(|overlap| !overlap.is_empty()));
        }
    }

    /// All other values.
    pub fn complement(self, direction: Direction) -> Self {
        let (least, greatest) = (Included(Value::MIN_KEY), Included(Value::MAX_KEY));
        let KeyRange { start, end } = KeyRange::between(&[], least, greatest, direction);
        let (mut gaps, mut start) = (Vec::new(), Some(start));
        for KeyRange { start: end, end: next } in self.ranges {
            gaps.extend(start.map(|start| KeyRange { start, end: Some(end) }));
            start = next;
        }
        gaps.extend(start.map(|start| KeyRange { start, end }));
        Self::union(gaps, false)
    }
}
