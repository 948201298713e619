//! Bounds on fields that no range of keys can express, such as those after a field with a range.
//!
//! A scan that stands on a key outside them can tell the next key that might be inside, and seek it.

use super::region::{Region, Regions};
use ebbdb_index::{Direction, KeyRange, Keys, is_in_ranges, ranges_below};

/// Each look at a key asks all regions, so more than this are enclosed in one.
const MAX_REGIONS: usize = 32;

pub(in crate::operations) struct Sieve(Vec<Region>);

impl Sieve {
    pub(super) fn of_one(region: Region) -> Self {
        Self(vec![region])
    }

    pub(super) fn of(regions: Regions) -> Self {
        let few = if regions.list.len() > MAX_REGIONS { regions.enclosed() } else { regions };
        Self(few.list.into_vec())
    }

    /// Whether it bounds the field with this place in the index.
    pub(super) fn bounds(&self, field: usize) -> bool {
        self.0.iter().any(|region| region.keys(field).is_some())
    }

    /// Whether the key with these `fields` is in a region.
    pub fn admits(&self, fields: &Keys) -> bool {
        self.0.iter().any(|region| first_misfit(region, fields).is_none())
    }

    /// What is left to scan after a key with these `fields`. `None` if the key is admitted.
    pub fn rest_after(&self, fields: &Keys, direction: Direction) -> Option<KeyRange> {
        let mut edges = Vec::with_capacity(self.0.len());
        for region in &self.0 {
            let (field, ranges_below) = first_misfit(region, fields)?;
            let ranges = &region.keys(field)?.ranges;
            let prefix: Vec<u8> = fields.iter().take(field).flatten().copied().collect();
            // With no further range, nothing that begins with the same earlier fields is left.
            edges.push(match direction {
                Direction::Ascending => match ranges.get(ranges_below) {
                    Some(range) => range.behind(&prefix).start,
                    None => KeyRange::prefix(prefix).end.unwrap_or(vec![u8::MAX]),
                },
                Direction::Descending => match ranges[..ranges_below].last() {
                    Some(range) => range.behind(&prefix).end?,
                    None => prefix,
                },
            });
        }
        Some(match direction {
            Direction::Ascending => KeyRange { start: edges.into_iter().min()?, end: None },
            Direction::Descending => KeyRange { start: Vec::new(), end: edges.into_iter().max() },
        })
    }
}

/// The first field whose value is not in the region, and how many of its ranges are below that value.
fn first_misfit(region: &Region, fields: &Keys) -> Option<(usize, usize)> {
    region.bounded().find_map(|(at, keys)| {
        let value = fields.get(at).filter(|value| !is_in_ranges(&keys.ranges, value))?;
        Some((at, ranges_below(&keys.ranges, value)))
    })
}
