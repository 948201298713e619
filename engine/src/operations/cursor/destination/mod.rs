//! Writes the output of a pipeline that ends in `$out` or `$merge`.

mod merge;
mod replace;

pub(crate) use replace::drop_abandoned;

use super::Results;
use crate::error::{Code, Error, Result};
use crate::operations::write::DateGuard;
use crate::operations::{Access, Target, names, refuse_inside_transaction};
use crate::query::{Destination, Merge};
use crate::storage::Namespace;
use bson::RawDocumentBuf;

/// What one commit takes.
const PORTION_DOCUMENTS: usize = 10_000;
const PORTION_BYTES: usize = 2 << 20;

/// The collection that `destination` names, unless it cannot be written from `source`.
pub(super) fn admit(source: Target, destination: &Destination) -> Result<Namespace> {
    let (stage, special_collection, special_database) =
        if destination.merge.is_some() { ("$merge", 31319, 31320) } else { ("$out", 17385, 31321) };
    let refuse = |code, problem| Err(Error::refused(code, format!("{stage} {problem}")));
    if source.access.transaction.is_some() {
        let code = Code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION;
        return refuse(code, "cannot run in a transaction: run it before or after");
    }
    refuse_inside_transaction(source.access.engine)?;
    if source.access.engine.is_read_only() {
        return Err(Error::ReadOnly);
    }
    let own = source.namespace.database();
    let (database, collection) =
        (destination.database.as_deref().unwrap_or(own), &destination.collection);
    if collection.starts_with("system.") {
        return refuse(
            Code(special_collection),
            "cannot write a collection whose name begins with `system.`",
        );
    }
    if database == "local" || (database != own && matches!(database, "admin" | "config")) {
        return refuse(
            Code(special_database),
            "cannot write to the databases admin, config and local",
        );
    }
    if collection.contains('$') && destination.merge.is_none() {
        return refuse(Code::ILLEGAL_OPERATION, "cannot write a collection whose name holds a `$`");
    }
    names::namespace(database, collection)
}

/// `start` begins the pipeline, once the target has been found fit.
pub(super) fn write(
    target: Target,
    merge: Option<&Merge>,
    guard: DateGuard,
    start: impl FnOnce() -> Result<Results>,
) -> Result<()> {
    match merge {
        Some(merge) => merge::run(target, merge, guard, start),
        None => replace::run(target, guard, start),
    }
}

/// Gives `store` all of `results`, as many at a time as suit one commit. It is all one call, so the
/// writes do not make rows stale that are held back.
fn in_portions(
    access: Access,
    results: Results,
    mut store: impl FnMut(Vec<RawDocumentBuf>) -> Result<()>,
) -> Result<()> {
    let Results { stream: Some(mut stream), time_limit } = results else { return Ok(()) };
    time_limit.resume();
    loop {
        let (mut portion, mut bytes) = (Vec::new(), 0);
        while portion.len() < PORTION_DOCUMENTS
            && bytes < PORTION_BYTES
            && let Some(next) = stream.peek(access, PORTION_DOCUMENTS)?
        {
            bytes += next.as_bytes().len();
            portion.extend(stream.take());
        }
        if portion.is_empty() {
            return Ok(());
        }
        time_limit.check()?;
        store(portion)?;
    }
}
