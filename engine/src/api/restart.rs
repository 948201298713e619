//! Opening a cursor again when the store has changed hands, and leaving out what it has given.

use super::scope::Route;
use crate::Result;
use crate::calls::cursors::{Open, Query};
use crate::calls::{Call, Effect};
use crate::operations::cursor::{Fingerprints, fingerprint};
use crate::sharing::Kept;
use crate::storage::{Namespace, id_key, id_of};
use bson::RawDocument;
use std::hash::RandomState;

pub(super) struct Restart {
    collection: Namespace,
    open: Open,
    given: u64,
    /// The `_id`s that it has given. `None` if they would not tell where to go on.
    ids: Option<(Fingerprints, RandomState)>,
    has_restarted: bool,
}

impl Restart {
    #[inline]
    pub fn of(route: Route, collection: &Namespace, open: &Open) -> Option<Box<Self>> {
        let may_change_hands =
            matches!(route, Route::Alone(store) if store.seat().owned().is_none());
        if !may_change_hands || open.nature().0 != Effect::Reads {
            return None;
        }
        let Open { query, settings } = open;
        let is_plain = matches!(query, Query::Find(_))
            && (settings.sort.is_none() && settings.projection.is_none() && settings.skip == 0);
        let (collection, open, ids) =
            (collection.clone(), open.clone(), is_plain.then(Default::default));
        Some(Box::new(Self { collection, open, given: 0, ids, has_restarted: false }))
    }

    pub fn is_possible(&self) -> bool {
        self.ids.is_some() || self.given == 0
    }

    pub fn open_again(&mut self, route: Route, kept: &mut Kept) -> Result<()> {
        self.has_restarted = true;
        route.call(self.open.clone(), Some(&self.collection), None, Some(kept))
    }

    /// Whether `document` is to be given. From then on it counts as given.
    pub fn is_new(&mut self, document: &RawDocument) -> Result<bool> {
        if let Some((ids, key)) = &mut self.ids {
            let id = fingerprint(key, &id_key(id_of(document)));
            let is_full = (1..=self.given).contains(&self.open.settings.limit);
            if self.has_restarted && (is_full || ids.contains(id)?) {
                return Ok(false);
            }
            match ids.insert(id, std::env::temp_dir) {
                // Without room for them, the cursor fails only if the store does change hands.
                Err(_) if !self.has_restarted => self.ids = None,
                noted => noted?,
            }
        }
        self.given += 1;
        Ok(true)
    }
}
