//! The warning that an export or a dump lacks documents which `expireInto` has yet to move.

use super::now::Now;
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
    now: &Now,
    matters: impl Fn(&Name, &Name) -> bool,
) -> Result<()> {
    // Whoever names a time may be reading a backup, which opening for writing would sweep.
    let advice = match now.is_given() {
        true => "An earlier --now shows them where they were",
        false => "`ebb compact DIR` moves them, and erases all else that has expired",
    };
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
                 {advice}",
                counted(waiting.unsigned_abs(), "document")
            ));
        }
    }
    Ok(())
}
