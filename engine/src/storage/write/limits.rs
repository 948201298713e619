//! Setting the store's size limit, and what a limit asks of each write. `eviction` makes the room.

use super::batch::Batch;
use crate::storage::catalog::{CollectionDef, MAX_BYTES};
use crate::storage::ids::Order;
use crate::storage::system_collections::SystemCollection;
use crate::storage::tuning::Tuning;
use crate::storage::valid_document::ValidDocument;
use crate::storage::view::{Budget, Part};
use crate::{Code, Error, Result};
use bson::Document;

impl Batch {
    /// Sets the store's limit. `Evictor::evict` then brings the store down to it.
    pub fn set_store_limit(&mut self, max_bytes: Option<u64>) -> Result<()> {
        if self.view.limits.store == max_bytes {
            return Ok(());
        }
        let option = max_bytes.map(|bytes| (MAX_BYTES.to_owned(), bytes.cast_signed().into()));
        // A limit is a way out of a full disk.
        self.using_reserve(|batch| {
            let settings = SystemCollection::Settings.existing_or_new(batch)?;
            batch.set_options(settings, Document::from_iter(option))
        })
    }

    /// Whether this commit has written to a limited collection.
    #[inline]
    pub(super) fn is_limited(&self) -> bool {
        self.view.limits.store.is_some() || !self.state.eviction.written.is_empty()
    }

    /// The budget that this commit comes under.
    #[inline]
    pub(super) fn budget(&self, tuning: &Tuning) -> Option<Budget> {
        self.is_limited().then(|| self.view.limits.budget(tuning))?
    }

    /// The insertion number for a new version in a collection that is not capped. Refuses one that would
    /// leave room for nothing else, and still not fit.
    pub(super) fn number(&mut self, def: &CollectionDef, valid: &ValidDocument) -> Result<Order> {
        if !self.view.limits.cover(def) {
            return Ok(Order::default());
        }
        let limits =
            def.max_bytes.into_iter().chain(self.view.limits.store.filter(|_| def.is_evictable));
        let bytes = valid.document().as_bytes().len() as u64;
        if let Some(limit) = limits.min().filter(|&limit| limit < bytes) {
            let message = format!(
                "the document takes {bytes} bytes, and the size limit over {:?} is {limit}: raise \
                 `{MAX_BYTES}`, or store it elsewhere",
                def.namespace.to_string()
            );
            return Err(Error::refused(Code::BSON_OBJECT_TOO_LARGE, message));
        }
        let parts = self.view.tables.values().flat_map(|table| &table.parts);
        let highest = || parts.map(Part::last_order).max().unwrap_or_default();
        let last = self.state.eviction.last_order.get_or_insert_with(highest);
        Ok(*self.state.eviction.spared.insert(Order(last.0.saturating_add(1))))
    }
}
