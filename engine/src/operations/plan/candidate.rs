//! The plans that could serve a selection, and the choice among them.

use super::bounds::Bounds;
use super::field::keys_with_text;
use super::mapper::Mapper;
use super::region::{Region, Regions};
use super::{IndexScan, Path, Plan, narrows, partial_filter};
use crate::error::Result;
use crate::operations::Selection;
use crate::query::{Demand, Sort};
use crate::storage::{IndexDef, Reader};
use ebbdb_index::{Direction, KeyRange};
use std::cmp::Reverse;

/// Reading a document through an index costs at least this many times as much as where it lies.
const INDEX_COST: u64 = 2;

pub(super) struct Candidate {
    pub plan: Plan,
    /// It reaches every match, and narrows the search or gives its order.
    pub is_of_use: bool,
    /// It reaches at most one document, or only matches and in their order, so no other need be tried.
    pub is_best: bool,
    /// It may well reach most of the collection.
    is_wide: bool,
}

impl Candidate {
    #[inline]
    pub fn new(
        reader: Reader,
        index: &IndexDef,
        selection: &Selection,
        demand: &Demand,
    ) -> Result<Self> {
        let (multikey, width) = (reader.is_multikey(index.id)?, index.pattern.fields().len());
        let regions = Mapper::new(index, multikey).regions(demand);
        let is_covered = partial_filter(index).is_none_or(|all| selection.filter.implies(all));
        let (narrows, is_wide) = (narrows(index, &regions).filter(|_| is_covered), regions.is_wide);
        // An array sorts by its least or greatest element, which the ranges may leave out.
        let sort =
            selection.sort.as_ref().filter(|sort| !multikey && agrees(sort, index, &regions));
        let bounds = Bounds::of(regions, width);
        let order = sort.and_then(|sort| direction_giving(sort, index, bounds.pinned_fields));
        let finds_at_most_one = narrows.is_some() && index.unique && bounds.pinned_fields == width;
        let is_of_use = narrows.is_some_and(|narrows| narrows || order.is_some());
        let is_in_order = order.is_some() || selection.sort.is_none();
        let is_best = finds_at_most_one || (is_of_use && bounds.is_exact && is_in_order);
        let scan = IndexScan::within(index.id, bounds, order.unwrap_or(Direction::Ascending));
        let plan =
            Plan { path: Path::Index(scan), gives_order: order.is_some() || finds_at_most_one };
        Ok(Self { plan, is_of_use, is_best, is_wide: is_wide && order.is_none() })
    }

    pub fn of_union(scans: Vec<IndexScan>) -> Self {
        let plan = Plan { path: Path::Union(scans), gives_order: false };
        Self { plan, is_of_use: true, is_best: false, is_wide: true }
    }
}

/// Whether `index` and `sort` put the values in `regions` in the same order. Under two collations,
/// that takes bounds that rule out strings.
fn agrees(sort: &Sort, index: &IndexDef, regions: &Regions) -> bool {
    let may_differ = |(at, (path, direction)): (usize, &(String, Direction))| {
        let texts = keys_with_text(*direction);
        let has_text = |range: &KeyRange| !range.clone().intersect(texts.clone()).is_empty();
        let may_have_text =
            |region: &Region| region.keys(at).is_none_or(|keys| keys.ranges.iter().any(has_text));
        sort.fields().iter().any(|(sorted, _)| sorted == path)
            && regions.list.iter().any(may_have_text)
    };
    sort.collation() == index.pattern.collation()
        || !index.pattern.fields().iter().enumerate().any(may_differ)
}

/// The direction in which to read `index` for `sort`'s order, given that its first
/// `pinned_fields` have one value each. Entries with equal keys are in the order of their `_id`s'
/// bytes. Under a collation that is not the sort's order, and `_id`s may be equal.
fn direction_giving(sort: &Sort, index: &IndexDef, pinned_fields: usize) -> Option<Direction> {
    let (pinned, free) = index.pattern.fields().split_at(pinned_fields);
    let mut free = free
        .iter()
        .map(|(path, direction)| (path.as_str(), *direction))
        .chain(sort.collation().is_simple().then_some(("_id", Direction::Ascending)));
    let mut forward = None;
    for (path, wanted) in sort.fields() {
        if pinned.iter().any(|(pinned, _)| pinned == path) {
            continue;
        }
        let (_, stored) = free.next().filter(|(next, _)| next == path)?;
        if *forward.get_or_insert(stored == *wanted) != (stored == *wanted) {
            return None;
        }
        if path == "_id" && sort.collation().is_simple() {
            break;
        }
    }
    Some(if forward == Some(false) { Direction::Descending } else { Direction::Ascending })
}

/// The plan that is expected to read the fewest documents. Sorting one costs as much again. `None` if
/// it is best to read them all.
pub(super) fn cheapest(
    reader: Reader,
    selection: &Selection,
    mut candidates: Vec<Candidate>,
) -> Result<Option<Plan>> {
    if matches!(candidates[..], [] | [Candidate { is_wide: false, .. }]) {
        return Ok(candidates.pop().map(|only| only.plan));
    }
    let mut plans = Vec::with_capacity(candidates.len());
    for Candidate { plan, is_wide, .. } in candidates {
        let entries = plan.estimate(reader)?;
        if !is_wide || entries.saturating_mul(INDEX_COST) <= reader.versions() {
            plans.push((plan, entries));
        }
    }
    let most_matches = plans.iter().map(|(_, entries)| *entries).min().unwrap_or(0).max(1);
    let cost = |plan: &Plan, entries: u64| match selection.needed() {
        _ if selection.sort.is_some() && !plan.gives_order => entries.saturating_mul(2),
        // Supposing that the matches are spread evenly, the scan stops this far in.
        Some(needed) if needed < most_matches => entries.saturating_mul(needed) / most_matches,
        _ => entries,
    };
    let best = plans.into_iter().min_by_key(|(plan, entries)| {
        let bounded_fields = plan.path.scans().iter().map(|scan| scan.bounded_fields).min();
        (cost(plan, *entries), *entries, Reverse(bounded_fields))
    });
    Ok(best.map(|(plan, _)| plan))
}
