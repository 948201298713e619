//! The warning that an export or a dump lacks documents which `expireInto` has yet to move.

use super::warn;
use crate::Result;
use crate::literal::number::as_integer;
use crate::render::report::counted;
use crate::transfer::metadata::EXPIRE_INTO;
use crate::transfer::{Name, collections};
use bson::doc;
use ebbdb::Store;

/// A closed store delivers nothing, so what has expired in it since is in neither collection.
/// `matters` is asked about each source and its target.
pub(super) fn warn_of_undelivered(
    store: &Store,
    matters: impl Fn(&Name, &Name) -> bool,
) -> Result<()> {
    for (source, options) in collections(store)? {
        let Ok(target) = options.get_str(EXPIRE_INTO) else { continue };
        let target = Name { collection: target.into(), ..source.clone() };
        let stats = store
            .database(&source.database)
            .run_command(doc! { "collStats": &source.collection })?;
        let waiting = stats.get_document("expiry")?.get("expiredDocuments").and_then(as_integer);
        if let Some(waiting @ 1..) = waiting.filter(|_| matters(&source, &target)) {
            warn(&format!(
                "this leaves out {} that expired in {source} and wait to be moved to {target}. \
                 Run `ebb compact DIR` first to move them, which also erases all that has expired",
                counted(waiting.unsigned_abs(), "document")
            ));
        }
    }
    Ok(())
}
