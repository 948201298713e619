//! Logging the stored partial filters with a pattern that this release cannot run.

use crate::query::Filter;
use crate::storage::Engine;

/// For when the store has been opened.
pub(crate) fn warn_of_unreadable(engine: &Engine) {
    for collection in engine.timeline.view().tables.values().map(|table| &table.def) {
        for index in &collection.indexes {
            let filter = index.filter().and_then(|filter| filter.downcast_ref::<Filter>());
            if let Some(cause) = filter.and_then(Filter::unreadable_pattern) {
                tracing::warn!(
                    collection = %collection.namespace,
                    index = index.name,
                    %cause,
                    "a partial index has a pattern that cannot be run, and so matches no text. \
                     Create the index under another name with the pattern rewritten, and then drop \
                     this one"
                );
            }
        }
    }
}
