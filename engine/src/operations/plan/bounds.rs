//! The ranges of whole keys that hold some regions of an index.

use super::field_keys::FieldKeys;
use super::region::{Region, Regions};
use super::sieve::Sieve;
use ebbdb_index::KeyRange;

/// `$in` on several fields multiplies. Past this many ranges the later fields make no more.
const MAX_COMBINED_RANGES: usize = 4096;
/// Nor do they if the ranges would take more than this many bytes.
const MAX_COMBINED_BYTES: usize = 64 << 20;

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
    pinned_fields: usize,
    /// Each of those fields has single values.
    is_points: bool,
    /// The region bounds no other field.
    is_whole: bool,
}

impl Bounds {
    /// For an index of `width` fields.
    #[inline]
    pub fn of(mut regions: Regions, width: usize) -> Self {
        if let [only] = &mut regions.list[..] {
            let reach = Reach::of(only, 1);
            let sieve = (!reach.is_whole).then(|| Box::new(Sieve::of_one(only.clone())));
            return Self {
                ranges: reach.ranges_of(only),
                whole_keys: reach.is_points && reach.fields == width,
                bounded_fields: reach.fields,
                pinned_fields: reach.pinned_fields,
                is_exact: regions.is_exact && reach.is_whole,
                sieve,
            };
        }
        Self::of_several(regions, width)
    }

    fn of_several(mut regions: Regions, width: usize) -> Self {
        let count = regions.list.len();
        let pinned_fields = (0..width).take_while(|field| is_pinned(&regions.list, *field)).count();
        let reaches: Vec<_> = regions.list.iter().map(|region| Reach::of(region, count)).collect();
        let whole_keys = reaches.iter().all(|reach| reach.is_points && reach.fields == width);
        let bounded_fields = reaches.iter().map(|reach| reach.fields).min().unwrap_or(width);
        let is_whole = reaches.iter().all(|reach| reach.is_whole);
        let sieve = (!is_whole).then(|| Box::new(Sieve::of(regions.clone())));
        let ranges =
            reaches.iter().zip(&mut regions.list).flat_map(|(reach, it)| reach.ranges_of(it));
        let ranges = FieldKeys::union(ranges.collect(), whole_keys).ranges;
        let is_exact = regions.is_exact && is_whole;
        Self { ranges, whole_keys, bounded_fields, pinned_fields, is_exact, sieve }
    }
}

impl Reach {
    /// Equalities on the leading fields give key prefixes, and a range on the next ends them. The
    /// region shares the limits with so many `regions` in all.
    #[inline]
    fn of(region: &Region, regions: usize) -> Self {
        let mut reach = Self { fields: 0, pinned_fields: 0, is_points: true, is_whole: true };
        let (mut prefixes, mut prefix_bytes) = (1_usize, 0);
        for (field, keys) in region.bounded() {
            let values = keys.ranges.len();
            // The bytes of all ranges, with each prefix and each value copied for each of the other.
            let bytes = || prefix_bytes * values + keys.bytes() * prefixes;
            let is_too_many = || {
                (prefixes.min(values) > 1 && prefixes * values > MAX_COMBINED_RANGES / regions)
                    || (prefixes * values > 1 && bytes() > MAX_COMBINED_BYTES / regions)
            };
            if field > reach.fields || !reach.is_points || (field > 0 && is_too_many()) {
                return Self { is_whole: false, ..reach };
            }
            (prefix_bytes, prefixes) = (bytes(), prefixes * values);
            (reach.fields, reach.is_points) = (field + 1, keys.are_points);
            reach.pinned_fields += usize::from(prefixes == 1 && keys.are_points);
        }
        reach
    }

    /// Takes the keys out of `region`.
    #[inline]
    fn ranges_of(&self, region: &mut Region) -> Vec<KeyRange> {
        let mut each = (0..self.fields).filter_map(|field| region.take_keys(field));
        let Some(FieldKeys { mut ranges, .. }) = each.next() else { return vec![KeyRange::all()] };
        for keys in each {
            let mut longer = Vec::with_capacity(ranges.len() * keys.ranges.len());
            for point in &ranges {
                longer.extend(keys.ranges.iter().map(|range| range.behind(&point.start)));
            }
            ranges = longer;
        }
        ranges
    }
}

/// Whether a field has the same single value in all regions.
fn is_pinned(regions: &[Region], field: usize) -> bool {
    fn point(region: &Region, field: usize) -> Option<&[u8]> {
        let keys = region.keys(field).filter(|keys| keys.are_points && keys.ranges.len() == 1)?;
        Some(&keys.ranges[0].start)
    }
    regions.split_first().is_none_or(|(first, others)| {
        let own = point(first, field);
        own.is_some() && others.iter().all(|other| point(other, field) == own)
    })
}
