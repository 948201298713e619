//! A plan described in MongoDB's stage names.

use super::{IndexScan, Path, Plan};
use crate::collation::store_in;
use crate::error::Result;
use crate::operations::search::{Search, context_at};
use crate::operations::selection::Hint;
use crate::operations::values::narrowest;
use crate::operations::{Selection, Target};
use crate::storage::Reader;
use bson::{Document, doc};
use ebbdb_index::Direction;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verbosity {
    Plan,
    /// Also runs the search, without changing or returning documents, and counts its work.
    Execution,
}

pub(crate) fn explain(
    target: Target,
    selection: &Selection,
    verbosity: Verbosity,
) -> Result<Document> {
    let clock = target.access.engine.clock();
    target.access.read(|snapshot| {
        let started = clock.now();
        let (mut stages, mut returned, mut examined) = (doc! { "stage": "EOF" }, 0, 0);
        if let Some(reader) = snapshot.table(target.namespace) {
            let search = Search::new(reader, selection, context_at(snapshot.now()));
            stages = describe(reader, selection, &search.plan()?)?;
            if verbosity == Verbosity::Execution {
                (returned, examined) = execute(&search, selection)?;
            }
        }
        let mut report = doc! {
            "explainVersion": "1",
            "queryPlanner": { "namespace": target.namespace.to_string(), "winningPlan": stages },
        };
        if verbosity == Verbosity::Execution {
            let millis = clock.now().timestamp_millis().saturating_sub(started.timestamp_millis());
            let statistics = doc! {
                "nReturned": narrowest(returned),
                "executionTimeMillis": narrowest(millis.try_into().unwrap_or(0)),
                "totalDocsExamined": narrowest(examined),
            };
            report.insert("executionStats", statistics);
        }
        Ok(report)
    })
}

/// The numbers of documents returned and examined.
fn execute(search: &Search, selection: &Selection) -> Result<(u64, u64)> {
    let route = search.route(selection.needed())?;
    let mut matches = 0;
    search.walk(&route, None, |_| {
        matches += 1;
        Ok(Some(matches) != selection.needed())
    })?;
    Ok((matches.saturating_sub(selection.skip), search.examined()))
}

fn describe(reader: Reader, selection: &Selection, plan: &Plan) -> Result<Document> {
    let mut stage = match (&plan.path, &selection.hint) {
        (_, Some(Hint::Natural(direction))) => collection_scan(*direction),
        (Path::Everything, _) => collection_scan(Direction::Ascending),
        (Path::Id(_), _) => doc! { "stage": "IDHACK" },
        (Path::Index(scan), _) => {
            doc! { "stage": "FETCH", "inputStage": index_scan(reader, scan)? }
        }
        (Path::Union(scans), _) => {
            let scans = scans.iter().map(|scan| index_scan(reader, scan));
            let union = doc! { "stage": "OR", "inputStages": scans.collect::<Result<Vec<_>>>()? };
            doc! { "stage": "FETCH", "inputStage": union }
        }
    };
    if let Some(sort) = selection.sort.as_ref().filter(|_| !plan.gives_order) {
        let sign = |direction| if direction == Direction::Ascending { 1 } else { -1 };
        let pattern: Document =
            sort.fields().iter().map(|(path, way)| (path.clone(), sign(*way).into())).collect();
        stage = doc! { "stage": "SORT", "sortPattern": pattern, "inputStage": stage };
    }
    if selection.skip > 0 {
        let amount = narrowest(selection.skip);
        stage = doc! { "stage": "SKIP", "skipAmount": amount, "inputStage": stage };
    }
    if let Some(limit) = selection.limit {
        stage = doc! { "stage": "LIMIT", "limitAmount": narrowest(limit), "inputStage": stage };
    }
    Ok(stage)
}

fn collection_scan(direction: Direction) -> Document {
    doc! { "stage": "COLLSCAN", "direction": direction_name(direction) }
}

fn index_scan(reader: Reader, scan: &IndexScan) -> Result<Document> {
    let mut stage = doc! { "stage": "IXSCAN" };
    if let Some(index) = reader.def().indexes.iter().find(|index| index.id == scan.index) {
        let bounded = index.pattern.fields().iter().take(scan.bounded_fields);
        stage.extend(doc! {
            "keyPattern": index.key(),
            "indexName": &index.name,
            "isMultiKey": reader.is_multikey(index.id)?,
            "isUnique": index.unique,
            "isSparse": index.sparse,
            "isPartial": index.partial().is_some(),
            "direction": direction_name(scan.direction),
            "boundedFields": bounded.map(|(path, _)| path).collect::<Vec<_>>(),
            "keyRanges": narrowest(scan.ranges.len() as u64),
        });
        store_in(&mut stage, index.pattern.collation())?;
        if let Some(sieve) = &scan.sieve {
            let later = index.pattern.fields().iter().enumerate().skip(scan.bounded_fields);
            let sought = later.filter(|(at, _)| sieve.bounds(*at)).map(|(_, (path, _))| path);
            stage.insert("seekFields", sought.collect::<Vec<_>>());
        }
    }
    Ok(stage)
}

fn direction_name(direction: Direction) -> &'static str {
    if direction == Direction::Ascending { "forward" } else { "backward" }
}
