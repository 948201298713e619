//! The values that one field of an index may have, as ranges of that field's part of a key.

use ebbdb_index::{Direction, KeyRange, Value, encode_key};
use smallvec::SmallVec;
use std::ops::Bound::Included;

/// About what a span takes in memory besides its keys.
const SPAN_BYTES: usize = 64;

#[derive(Clone)]
pub(super) struct Span {
    pub range: KeyRange,
    /// It holds one value, so the next field can narrow it further.
    pub is_point: bool,
}

/// Ascending and disjoint spans.
#[derive(Clone, Default)]
pub(super) struct FieldKeys(SmallVec<[Span; 1]>);

impl Span {
    pub fn point(value: Value, direction: Direction) -> Self {
        let mut key = Vec::new();
        encode_key(value, direction, &mut key);
        Self { range: KeyRange::prefix(key), is_point: true }
    }

    pub fn of(range: KeyRange) -> Self {
        Self { range, is_point: false }
    }

    /// Whether all of it is below `key`.
    fn is_below(&self, key: &[u8]) -> bool {
        self.range.end.as_deref().is_some_and(|end| end <= key)
    }
}

impl From<Span> for FieldKeys {
    fn from(span: Span) -> Self {
        if span.range.is_empty() { Self::default() } else { Self(SmallVec::from_buf([span])) }
    }
}

/// The union of spans in any order.
impl FromIterator<Span> for FieldKeys {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut spans: SmallVec<[Span; 1]> =
            spans.into_iter().filter(|span| !span.range.is_empty()).collect();
        spans.sort_unstable_by(|a, b| a.range.start.cmp(&b.range.start));
        // Spans that only touch stay apart, since each may be a point.
        spans.dedup_by(|next, kept| {
            let overlaps = !kept.is_below(&next.range.start);
            if overlaps {
                kept.is_point &= next.is_point;
                let ends = kept.range.end.take().zip(next.range.end.take());
                kept.range.end = ends.map(|(a, b)| a.max(b));
            }
            overlaps
        });
        Self(spans)
    }
}

impl FieldKeys {
    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    pub fn into_spans(self) -> impl Iterator<Item = Span> {
        self.0.into_iter()
    }

    pub fn are_points(&self) -> bool {
        self.0.iter().all(|span| span.is_point)
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|span| SPAN_BYTES + 2 * span.range.start.len()).sum()
    }

    /// The place of the span that holds `key`, or else how many spans are below it.
    pub fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let at = self.0.partition_point(|span| span.is_below(key));
        if self.0.get(at).is_some_and(|span| span.range.contains(key)) { Ok(at) } else { Err(at) }
    }

    pub fn intersection(mut self, mut other: Self) -> Self {
        if self.0.len() == 1 && other.0.len() == 1 {
            return overlap(self.0.swap_remove(0), other.0.swap_remove(0)).into();
        }
        let mut shared = SmallVec::new();
        for span in self.spans() {
            let (Ok(first) | Err(first)) = other.search(&span.range.start);
            let met = other.0[first..].iter().take_while(|met| !span.is_below(&met.range.start));
            shared.extend(met.map(|met| overlap(span.clone(), met.clone())));
        }
        Self(shared)
    }

    /// All other values.
    pub fn complement(self, direction: Direction) -> Self {
        let (least, greatest) = (Included(Value::MIN_KEY), Included(Value::MAX_KEY));
        let KeyRange { start, end } = KeyRange::between(&[], least, greatest, direction);
        let (mut gaps, mut start) = (Vec::new(), Some(start));
        for KeyRange { start: end, end: next } in self.into_spans().map(|span| span.range) {
            gaps.extend(start.map(|start| KeyRange { start, end: Some(end) }));
            start = next;
        }
        gaps.extend(start.map(|start| KeyRange { start, end }));
        gaps.into_iter().map(Span::of).collect()
    }
}

fn overlap(a: Span, b: Span) -> Span {
    Span { range: a.range.intersect(b.range), is_point: a.is_point || b.is_point }
}
