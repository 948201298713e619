//! The planner: which index to read, between which keys, and in which direction.
//!
//! A plan must never miss a match, but may bring too many: unless it is exact, the filter is
//! applied to every document that it reaches.

mod bounds;
mod explain;

pub(crate) use explain::{Verbosity, explain};

use super::Selection;
use super::indexes::IndexRef;
use super::selection::Hint;
use crate::error::{Code, Error, Result};
use crate::query::{Filter, Sort};
use crate::storage::{CollectionDef, IndexDef, IndexId, Reader, id_key};
use bounds::Bounds;
use ebbdb_index::{Direction, Key, KeyRange};

pub(super) struct Plan {
    pub path: Path,
    /// The path gives the order that the selection asks for, so nothing is left to sort.
    pub gives_order: bool,
}

pub(super) enum Path {
    /// One lookup of this `_id` key.
    Id(Key),
    Index(IndexScan),
    /// Every document: in natural order, or in storage order when order does not matter.
    Everything,
}

pub(super) struct IndexScan {
    pub index: IndexId,
    pub ranges: Vec<KeyRange>,
    pub direction: Direction,
    /// Each range is that of one whole key.
    pub whole_keys: bool,
    /// Every document in the ranges matches.
    pub is_exact: bool,
    /// How many of the index's leading fields narrow the ranges.
    bounded_fields: usize,
}

pub(super) fn natural_scan(collection: &CollectionDef, direction: Direction) -> IndexScan {
    let index = if collection.cap.is_some() { IndexId::NATURAL } else { IndexId::PRIMARY };
    IndexScan {
        index,
        ranges: vec![KeyRange::all()],
        direction,
        whole_keys: false,
        is_exact: false,
        bounded_fields: 0,
    }
}

pub(super) fn choose(reader: Reader, selection: &Selection) -> Result<Plan> {
    if let Some(hint) = &selection.hint {
        return hinted(reader, selection, hint);
    }
    if let Some(id) = selection.filter.id_equality() {
        return Ok(Plan { path: Path::Id(id_key(id)), gives_order: true });
    }
    let mut candidates = Vec::new();
    let indexes = reader.def().indexes.iter();
    for index in indexes.filter(|index| is_readable(index) && may_help(index, selection)) {
        let candidate = Candidate::new(reader, index, selection)?;
        if !candidate.holds_every_match {
            continue;
        }
        if candidate.finds_at_most_one {
            return Ok(Plan { gives_order: true, ..candidate.into_plan() });
        }
        if candidate.narrows || candidate.gives_order {
            candidates.push(candidate);
        }
    }
    Ok(match cheapest(reader, selection, candidates)? {
        Some(candidate) => candidate.into_plan(),
        None => Plan { path: Path::Everything, gives_order: false },
    })
}

fn is_readable(index: &IndexDef) -> bool {
    index.is_ready() && !index.hidden
}

/// False if `index` can neither narrow the search nor give its order.
fn may_help(index: &IndexDef, Selection { filter, sort, .. }: &Selection) -> bool {
    let leading = index.pattern.fields()[0].0.as_str();
    index.sparse
        || index.filter().is_some()
        || filter.conditions().any(|(path, _)| path == leading)
        || sort.iter().flat_map(Sort::fields).any(|(path, _)| path == leading)
}

fn hinted(reader: Reader, selection: &Selection, hint: &Hint) -> Result<Plan> {
    let wanted = match hint {
        Hint::Natural(direction) => {
            let path = Path::Index(natural_scan(reader.def(), *direction));
            return Ok(Plan { path, gives_order: false });
        }
        Hint::Name(name) => IndexRef::Name(name),
        Hint::Key(key) => IndexRef::Key(key),
    };
    let indexes = reader.def().indexes.iter();
    let named: Vec<_> = indexes.filter(|index| is_readable(index) && wanted.names(index)).collect();
    match named[..] {
        [index] => Ok(Candidate::new(reader, index, selection)?.into_plan()),
        [] => Err(Error::refused(
            Code::BAD_VALUE,
            "the hint names no index, or one that is hidden or still being built",
        )),
        _ => Err(Error::refused(
            Code::INDEX_NOT_FOUND,
            "several indexes have the hinted key: hint by name",
        )),
    }
}

/// One index, and what it can do for a selection.
struct Candidate {
    scan: IndexScan,
    /// False for a sparse or partial index that may lack a matching document.
    holds_every_match: bool,
    finds_at_most_one: bool,
    narrows: bool,
    gives_order: bool,
}

impl Candidate {
    fn new(reader: Reader, index: &IndexDef, selection: &Selection) -> Result<Self> {
        let filter = &selection.filter;
        let multikey = reader.is_multikey(index.id)?;
        let Bounds { ranges, whole_keys, bounded_fields, pinned_fields, is_exact } =
            Bounds::of(&index.pattern, multikey, filter);
        // An array sorts by its least or greatest element, which the ranges may leave out.
        let sort = selection.sort.as_ref().filter(|_| !multikey);
        let order = sort.and_then(|sort| direction_giving(sort, index, pinned_fields));
        let partial = index.filter().and_then(|partial| partial.downcast_ref::<Filter>());
        let direction = order.unwrap_or(Direction::Ascending);
        Ok(Self {
            scan: IndexScan {
                index: index.id,
                ranges,
                direction,
                whole_keys,
                is_exact,
                bounded_fields,
            },
            holds_every_match: partial.is_none_or(|partial| filter.implies(partial))
                && (!index.sparse || bounds::requires_a_field(&index.pattern, multikey, filter)),
            finds_at_most_one: index.unique && pinned_fields == index.pattern.fields().len(),
            narrows: bounded_fields > 0 || index.sparse || partial.is_some(),
            gives_order: order.is_some(),
        })
    }

    fn into_plan(self) -> Plan {
        Plan { path: Path::Index(self.scan), gives_order: self.gives_order }
    }
}

/// The direction in which to read `index` for `sort`'s order, given that its first
/// `pinned_fields` have one value each. Entries with equal keys are in `_id` order.
fn direction_giving(sort: &Sort, index: &IndexDef, pinned_fields: usize) -> Option<Direction> {
    let (pinned, free) = index.pattern.fields().split_at(pinned_fields);
    let mut free = free
        .iter()
        .map(|(path, direction)| (path.as_str(), *direction))
        .chain([("_id", Direction::Ascending)]);
    let mut forward = None;
    for (path, wanted) in sort.fields() {
        if pinned.iter().any(|(pinned, _)| pinned == path) {
            continue;
        }
        let (_, stored) = free.next().filter(|(next, _)| next == path)?;
        if *forward.get_or_insert(stored == *wanted) != (stored == *wanted) {
            return None;
        }
        if path == "_id" {
            break;
        }
    }
    Some(if forward == Some(false) { Direction::Descending } else { Direction::Ascending })
}

/// The candidate that is expected to read the fewest documents. Sorting one costs as much again.
fn cheapest(
    reader: Reader,
    selection: &Selection,
    mut candidates: Vec<Candidate>,
) -> Result<Option<Candidate>> {
    if candidates.len() < 2 {
        return Ok(candidates.pop());
    }
    let entries = candidates
        .iter()
        .map(|candidate| {
            reader.estimate(candidate.scan.index, &candidate.scan.ranges, candidate.scan.whole_keys)
        })
        .collect::<Result<Vec<_>>>()?;
    let most_matches = entries.iter().copied().min().unwrap_or(0).max(1);
    let cost = |candidate: &Candidate, entries: u64| match selection.needed() {
        _ if selection.sort.is_some() && !candidate.gives_order => entries.saturating_mul(2),
        // Supposing that the matches are spread evenly, the scan stops this far in.
        Some(needed) if needed < most_matches => entries.saturating_mul(needed) / most_matches,
        _ => entries,
    };
    let best = candidates.into_iter().zip(entries).min_by_key(|(candidate, entries)| {
        (cost(candidate, *entries), *entries, std::cmp::Reverse(candidate.scan.bounded_fields))
    });
    Ok(best.map(|(candidate, _)| candidate))
}
