//! The planner: which indexes to read, between which keys, and in which direction.
//!
//! A plan must never miss a match, but may bring too many: unless it is exact, the filter is
//! applied to every document that it reaches.
//!
//! `mapper.rs` turns the filter into regions of an index's keys, with `field.rs` for each single
//! test. `bounds.rs` makes ranges of those, and `sieve.rs` keeps what ranges cannot say.

mod bounds;
mod candidate;
mod explain;
mod field;
mod field_keys;
mod mapper;
mod region;
mod sieve;
mod union;

pub(crate) use explain::{Verbosity, explain};
pub(super) use sieve::Sieve;

use super::Selection;
use super::indexes::IndexRef;
use super::selection::Hint;
use crate::error::{Code, Error, Result};
use crate::query::{Demand, Filter, Sort};
use crate::storage::{CollectionDef, IndexDef, IndexId, Reader, id_key};
use bounds::Bounds;
use candidate::{Candidate, cheapest};
use ebbdb_index::{Direction, Key, KeyRange};
use region::{Region, Regions};

pub(super) struct Plan {
    pub path: Path,
    /// The path gives the order that the selection asks for, so nothing is left to sort.
    pub gives_order: bool,
}

pub(super) enum Path {
    /// One lookup of this `_id` key.
    Id(Key),
    Index(IndexScan),
    /// Scans of different indexes, one after the other. A document belongs to the first that has it.
    Union(Vec<IndexScan>),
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
    /// The scan may pass over the keys in its ranges that this does not admit.
    pub sieve: Option<Box<Sieve>>,
    /// How many of the index's leading fields narrow the ranges.
    bounded_fields: usize,
}

impl Plan {
    /// Roughly how many documents it would reach.
    pub fn estimate(&self, reader: Reader) -> Result<u64> {
        match &self.path {
            Path::Id(_) => Ok(1),
            Path::Everything => Ok(reader.versions()),
            path => path.scans().iter().map(|scan| scan.estimate(reader)).sum(),
        }
    }
}

impl Path {
    pub fn scans(&self) -> &[IndexScan] {
        match self {
            Self::Index(scan) => std::slice::from_ref(scan),
            Self::Union(scans) => scans,
            Self::Id(_) | Self::Everything => &[],
        }
    }
}

impl IndexScan {
    fn within(index: IndexId, bounds: Bounds, direction: Direction) -> Self {
        let Bounds { ranges, whole_keys, bounded_fields, is_exact, sieve, .. } = bounds;
        Self { index, ranges, direction, whole_keys, is_exact, sieve, bounded_fields }
    }

    fn estimate(&self, reader: Reader) -> Result<u64> {
        reader.estimate(self.index, &self.ranges, self.whole_keys)
    }
}

pub(super) fn natural_scan(collection: &CollectionDef, direction: Direction) -> IndexScan {
    let index = if collection.cap.is_some() { IndexId::NATURAL } else { IndexId::PRIMARY };
    IndexScan::within(index, Bounds::of(Regions::everything(), 1), direction)
}

pub(super) fn choose(reader: Reader, selection: &Selection) -> Result<Plan> {
    if let Some(hint) = &selection.hint {
        return hinted(reader, selection, &selection.filter.demand(), hint);
    }
    if let Some(id) = selection.filter.id_equality() {
        return Ok(Plan { path: Path::Id(id_key(id)), gives_order: true });
    }
    let (demand, mut candidates) = (selection.filter.demand(), Vec::new());
    for index in readable_indexes(reader).filter(|index| may_help(index, selection, &demand)) {
        let candidate = Candidate::new(reader, index, selection, &demand)?;
        if candidate.is_best {
            return Ok(candidate.plan);
        }
        if candidate.is_of_use {
            candidates.push(candidate);
        }
    }
    for scans in union::unions(reader, &selection.filter, &demand)? {
        candidates.push(Candidate::of_union(scans));
    }
    let best = cheapest(reader, selection, candidates)?;
    Ok(best.unwrap_or(Plan { path: Path::Everything, gives_order: false }))
}

fn readable_indexes(reader: Reader<'_>) -> impl Iterator<Item = &IndexDef> {
    let indexes = reader.def().indexes.iter().map(|index| &**index);
    indexes.filter(|it| it.is_ready() && !it.hidden && !it.is_outdated)
}

fn partial_filter(index: &IndexDef) -> Option<&Filter> {
    index.filter().and_then(|partial| partial.downcast_ref())
}

/// False if `index` can neither narrow the search nor give its order.
fn may_help(index: &IndexDef, selection: &Selection, demand: &Demand) -> bool {
    let leading = index.pattern.fields()[0].0.as_str();
    index.sparse
        || index.filter().is_some()
        || demand.concerns(leading)
        || selection.sort.iter().flat_map(Sort::fields).any(|(path, _)| path == leading)
}

/// Whether a scan of `regions` may pass fewer documents than the collection has. `None` if the index
/// is sparse, and may lack some that they stand for.
fn narrows(index: &IndexDef, regions: &Regions) -> Option<bool> {
    let holds_all = !index.sparse || regions.list.iter().all(Region::has_a_present_field);
    holds_all.then(|| index.sparse || index.filter().is_some() || regions.bound_the_first_field())
}

fn hinted(reader: Reader, selection: &Selection, demand: &Demand, hint: &Hint) -> Result<Plan> {
    let wanted = match hint {
        Hint::Natural(direction) => {
            let path = Path::Index(natural_scan(reader.def(), *direction));
            return Ok(Plan { path, gives_order: false });
        }
        Hint::Name(name) => IndexRef::Name(name),
        Hint::Key(key) => IndexRef::Key(key),
    };
    let named: Vec<_> = readable_indexes(reader).filter(|index| wanted.names(index)).collect();
    match named[..] {
        // Of a collection's two indexes of `_id`, users know the one with its collation.
        [index] | [IndexDef { id: IndexId::PRIMARY, .. }, index] => {
            Ok(Candidate::new(reader, index, selection, demand)?.plan)
        }
        [] => wanted.check_built(reader.def()).and(Err(Error::refused(
            Code::BAD_VALUE,
            "the hint names no index, or one that is hidden or has yet to be built",
        ))),
        _ => Err(Error::refused(
            Code::INDEX_NOT_FOUND,
            "several indexes have the hinted key: hint by name",
        )),
    }
}
