//! Serves an `$or` by a scan of several indexes, each for some of its clauses.

use super::bounds::Bounds;
use super::mapper::{FREE_BYTES, Mapper};
use super::region::Regions;
use super::{IndexScan, narrows, partial_filter, readable_indexes};
use crate::error::Result;
use crate::query::{Clause, Demand, Filter, Unproven};
use crate::storage::{IndexDef, Reader};
use ebbdb_index::Direction;
use std::cmp::Reverse;

/// Of the `$or`s that must all hold, only the first few are tried.
const MAX_TRIED: usize = 4;
/// With more clauses, each takes the index that it bounds most, and no entries are counted.
const MAX_COUNTED_CLAUSES: usize = 32;

/// For some `$or`s of `filter`, two or more scans that together hold every match.
pub(super) fn unions(
    reader: Reader,
    filter: &Filter,
    demand: &Demand,
) -> Result<Vec<Vec<IndexScan>>> {
    let mut unions = Vec::new();
    for (place, clauses) in disjunctions(demand).take(MAX_TRIED) {
        let (before, after) = (&demand.parts()[..place], &demand.parts()[place + 1..]);
        let share = |index| Share::new(reader, index, filter, [before, after], clauses.len());
        let shares = readable_indexes(reader).map(share).collect::<Result<_>>()?;
        let mut union = Union { reader, shares, counted_clauses: 0 };
        if union.assign(clauses)? {
            let scans: Vec<_> = union.shares.into_iter().filter_map(Share::into_scan).collect();
            unions.extend((scans.len() > 1).then_some(scans));
        }
    }
    Ok(unions)
}

/// The `$or`s among the parts of `demand`, with their places.
fn disjunctions<'a>(demand: &'a Demand<'a>) -> impl Iterator<Item = (usize, &'a [Clause<'a>])> {
    demand.parts().iter().enumerate().filter_map(|(place, part)| match part {
        Demand::Any(clauses) => Some((place, &clauses[..])),
        _ => None,
    })
}

struct Union<'a> {
    reader: Reader<'a>,
    shares: Vec<Share<'a>>,
    counted_clauses: usize,
}

/// One index, and the clauses that it has taken.
struct Share<'a> {
    index: &'a IndexDef,
    mapper: Mapper<'a>,
    /// The regions of the rest of the filter.
    context: Regions,
    unproven: Option<Unproven<'a>>,
    taken: Vec<Regions>,
}

impl Union<'_> {
    /// False if some clause has no index.
    fn assign(&mut self, clauses: &[Clause]) -> Result<bool> {
        for clause in clauses {
            if let Some((share, regions)) = self.best_for(clause)? {
                self.shares[share].taken.push(regions);
                continue;
            }
            match disjunctions(&clause.demand).next() {
                Some((_, nested)) if self.assign(nested)? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn best_for(&mut self, clause: &Clause) -> Result<Option<(usize, Regions)>> {
        let shares = self.shares.iter().enumerate();
        let mut offers: Vec<_> =
            shares.filter_map(|(at, share)| Some((at, share.regions_for(clause)?))).collect();
        if offers.len() < 2 {
            return Ok(offers.pop());
        }
        self.counted_clauses += 1;
        let cost = |(at, regions): &(usize, Regions)| {
            let scan = self.shares[*at].scan_of(regions.clone());
            let counts = self.counted_clauses <= MAX_COUNTED_CLAUSES;
            let entries = if counts { scan.estimate(self.reader)? } else { 0 };
            Ok((entries, regions.is_wide, Reverse(scan.bounded_fields)))
        };
        let costs = offers.iter().map(cost).collect::<Result<Vec<_>>>()?;
        Ok(offers.into_iter().zip(costs).min_by_key(|(_, cost)| *cost).map(|(offer, _)| offer))
    }
}

impl<'a> Share<'a> {
    fn new(
        reader: Reader,
        index: &'a IndexDef,
        filter: &Filter,
        rest: [&[Demand]; 2],
        clauses: usize,
    ) -> Result<Self> {
        let mapper = Mapper::new(index, reader.is_multikey(index.id)?);
        let parts = rest.into_iter().flatten().map(|part| mapper.regions(part));
        let context = parts.reduce(|a, b| mapper.both(a, b));
        // Each clause gets a copy.
        let context = context.filter(|it| it.bytes.saturating_mul(clauses) <= 4 * FREE_BYTES);
        let context = context.unwrap_or_else(Regions::everything);
        let unproven = partial_filter(index).map(|partial| partial.unproven_by(filter));
        Ok(Self { index, mapper, context, unproven, taken: Vec::new() })
    }

    /// `None` unless the index holds every match of `clause`, and the clause itself helps to find them.
    fn regions_for(&self, clause: &Clause) -> Option<Regions> {
        let own = self.mapper.regions(&clause.demand);
        let proves_filter = match &self.unproven {
            Some(unproven) if !unproven.follows_from(clause) => return None,
            unproven => unproven.as_ref().is_some_and(|unproven| !unproven.is_empty()),
        };
        if own.is_everything() && !proves_filter {
            return None;
        }
        let regions = self.mapper.both(self.context.clone(), own);
        narrows(self.index, &regions)?.then_some(regions)
    }

    fn into_scan(mut self) -> Option<IndexScan> {
        let taken = std::mem::take(&mut self.taken);
        (!taken.is_empty()).then(|| self.scan_of(Regions::union(taken)))
    }

    fn scan_of(&self, regions: Regions) -> IndexScan {
        let bounds = Bounds::of(regions, self.index.pattern.fields().len());
        // A scan serves only a part of the filter, whatever it proves of that.
        let bounds = Bounds { is_exact: false, ..bounds };
        IndexScan::within(self.index.id, bounds, Direction::Ascending)
    }
}
