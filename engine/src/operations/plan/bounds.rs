//! The ranges of whole keys that hold some regions of an index.

use super::field_keys::{FieldKeys, Span};
use super::region::{Region, Regions};
use super::sieve::Sieve;
use ebbdb_index::KeyRange;

/// `$in` on several fields multiplies. Past this many ranges the later fields make no more.
const MAX_COMBINED_RANGES: usize = 4096;
/// Nor may they repeat the values of earlier fields for more than this many bytes.
const MAX_REPEATED_BYTES: usize = 16 << 20;

pub(super) struct Bounds {
    /// Ascending and disjoint.
    pub ranges: Vec<KeyRange>,
    /// Every field is bounded by equalities, so each range is that of one key.
    pub whole_keys: bool,
    /// How many leading fields narrow every range.
    pub bounded_fields: usize,
    /// How many leading fields have one possible value.
    pub pinned_fields: usize,
    /// Every document with a key in the ranges matches the whole filter.
    pub is_exact: bool,
    /// What else the regions say, if the ranges hold more than they do.
    pub sieve: Option<Box<Sieve>>,
}

/// How far the ranges of a region follow it.
struct Reach {
    fields: usize,
    /// Each of those fields has single values.
    is_points: bool,
    /// The region bounds no other field.
    is_whole: bool,
}

impl Bounds {
    /// For an index of `width` fields.
    pub fn of(mut regions: Regions, width: usize) -> Self {
        let count = regions.list.len();
        let pinned_fields = (0..width).take_while(|field| is_pinned(&regions.list, *field)).count();
        let (mut bounded_fields, mut whole_keys, mut is_whole) = (width, true, true);
        for reach in regions.list.iter().map(|region| Reach::of(region, count)) {
            bounded_fields = bounded_fields.min(reach.fields);
            whole_keys &= reach.is_points && reach.fields == width;
            is_whole &= reach.is_whole;
        }
        let sieve = (!is_whole).then(|| Box::new(Sieve::new(regions.clone())));
        let ranges = match &mut regions.list[..] {
            [only] => ranges_of(only, count),
            several => {
                let all = several.iter_mut().flat_map(|region| ranges_of(region, count));
                all.map(Span::of).collect::<FieldKeys>().into_spans().map(|it| it.range).collect()
            }
        };
        let is_exact = regions.is_exact && is_whole;
        Self { ranges, whole_keys, bounded_fields, pinned_fields, is_exact, sieve }
    }
}

impl Reach {
    /// Equalities on the leading fields give key prefixes, and a range on the next ends them. The
    /// region shares the limits with so many `regions` in all.
    fn of(region: &Region, regions: usize) -> Self {
        let mut reach = Self { fields: 0, is_points: true, is_whole: true };
        let (mut prefixes, mut longest) = (1_usize, 0);
        for (field, keys) in region.bounded() {
            let ranges = prefixes.saturating_mul(keys.spans().len());
            let multiplies = prefixes.min(keys.spans().len()) > 1;
            if field > reach.fields
                || !reach.is_points
                || (multiplies && ranges.saturating_mul(regions) > MAX_COMBINED_RANGES)
                || (ranges - 1).saturating_mul(longest).saturating_mul(regions) > MAX_REPEATED_BYTES
            {
                return Self { is_whole: false, ..reach };
            }
            longest += keys.spans().iter().map(|span| span.range.start.len()).max().unwrap_or(0);
            (prefixes, reach.fields, reach.is_points) = (ranges, field + 1, keys.are_points());
        }
        reach
    }
}

fn ranges_of(region: &mut Region, regions: usize) -> Vec<KeyRange> {
    let fields = Reach::of(region, regions).fields;
    let mut each = (0..fields).filter_map(|field| region.take_keys(field));
    let Some(first) = each.next() else { return vec![KeyRange::all()] };
    each.fold(first.into_spans().map(|span| span.range).collect(), |points, keys| {
        let after =
            |point: KeyRange| keys.spans().iter().map(move |span| span.range.behind(&point.start));
        Vec::from_iter(points.into_iter().flat_map(after))
    })
}

/// Whether a field has the same single value in all regions.
fn is_pinned(regions: &[Region], field: usize) -> bool {
    fn point(region: &Region, field: usize) -> Option<&[u8]> {
        match region.keys(field)?.spans() {
            [Span { range, is_point: true }] => Some(&range.start),
            _ => None,
        }
    }
    regions.split_first().is_none_or(|(first, others)| {
        let own = point(first, field);
        own.is_some() && others.iter().all(|other| point(other, field) == own)
    })
}
