//! All that a repair reads before it copies: the catalog, the log, and whose each segment is.

use super::definitions::Definitions;
use super::inventory::{Findings, Inventory, SourceSegment};
use super::logged::Logged;
use crate::Result;
use crate::storage::catalog::CollectionDef;
use crate::storage::ids::{CollectionId, IndexId};
use crate::storage::segment::DamagedSegment;
use std::collections::BTreeSet;

pub struct Plan<'a> {
    pub definitions: Definitions,
    pub logged: Logged,
    /// The segments, oldest first, each with the collection that its documents go to.
    pub segments: Vec<(SourceSegment<'a>, CollectionId)>,
}

/// What tells whose a segment is.
enum Owner {
    Known(CollectionId),
    /// Nothing names its collection. The numbers of its indexes, if the footer is left, may still
    /// tell.
    Unknown(Vec<IndexId>),
}

impl<'a> Plan<'a> {
    pub fn draw_up(inventory: &'a Inventory, findings: &mut Findings) -> Result<Self> {
        let mut definitions = Definitions::default();
        for (def, _) in inventory.manifest.iter().flat_map(|manifest| &manifest.collections) {
            definitions.define(CollectionDef::clone(def));
        }
        let mut owners = Vec::new();
        for source in sources(inventory, findings) {
            let segment = inventory.open(&source, findings);
            owners.extend(owner(&source, segment.as_ref())?.map(|owner| (source.clone(), owner)));
            match segment.and_then(|segment| segment.def) {
                Some(def) if source.listed.is_none() => definitions.guess(def),
                def => def.iter().for_each(|def| definitions.hear_of(def)),
            }
        }

        let logged = Logged::read(inventory, &mut definitions, findings);
        findings.unhindered()?;
        if logged.has_gaps {
            definitions.doubt_all();
        }
        let notes = &mut findings.notes;
        for (id, _) in logged.collections.iter().filter(|(_, changes)| changes.has_documents()) {
            definitions.provide(*id, &format!("collection_{}", id.0), notes)?;
        }
        // A number that only the log's deletes still mention is not free either.
        let last_logged = logged.collections.keys().last().copied();
        let mut segments = Vec::new();
        for (source, owner) in owners {
            let home = match owner {
                Owner::Known(id) => id,
                Owner::Unknown(indexes) => (indexes.iter().find_map(|&i| definitions.owner_of(i)))
                    .unwrap_or_else(|| definitions.unused_id(last_logged)),
            };
            definitions.provide(home, &format!("segment_{}", source.place.id.0), notes)?;
            segments.push((source, home));
        }
        definitions.settle(notes);
        Ok(Self { definitions, logged, segments })
    }
}

/// If a file that the manifest names is missing, the manifest may be out of date, as in a copy
/// that was taken of a running store. Then newer segments may hold what that file did.
fn sources<'a>(inventory: &'a Inventory, findings: &mut Findings) -> Vec<SourceSegment<'a>> {
    let mut sources = inventory.sources(findings);
    if let Some(manifest) = &inventory.manifest {
        let present: BTreeSet<_> = inventory.segment_files().collect();
        if inventory.logs().first() != Some(&manifest.first_log)
            || manifest.files.keys().any(|file| !present.contains(file))
        {
            sources.extend(inventory.segments_from(manifest.next_segment, findings));
        }
    }
    sources
}

/// `None` for a file that is nobody's and holds nothing.
fn owner(source: &SourceSegment<'_>, segment: Option<&DamagedSegment>) -> Result<Option<Owner>> {
    let described = || Some(segment?.def.as_ref()?.id);
    if let Some(id) = source.listed.map(|(id, _)| id).or_else(described) {
        return Ok(Some(Owner::Known(id)));
    }
    let Some(segment) = segment else { return Ok(None) };
    let has_records = segment.count_intact(drop)? > 0;
    Ok(has_records.then(|| Owner::Unknown(segment.indexes().collect())))
}
