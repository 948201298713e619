//! Opening a cursor again when the store has changed hands, and leaving out what it has given.

use super::scope::Route;
use crate::calls::cursors::{Open, Query};
use crate::calls::{Call, Effect};
use crate::operations::cursor::{Fingerprints, fingerprint};
use crate::sharing::{Attempts, Kept};
use crate::storage::{Namespace, id_key, id_of};
use crate::{Error, Result};
use bson::RawDocument;
use std::hash::{DefaultHasher, Hasher, RandomState};

pub(super) struct Restart {
    collection: Namespace,
    open: Open,
    given: Sequence,
    /// The `_id`s that it has given. `None` if they would not tell where to go on. The cursor then goes
    /// on only if the query begins with the same results again.
    ids: Option<(Fingerprints, RandomState)>,
    /// What the query has brought since it was made again.
    repeated: Option<Sequence>,
    attempts: Option<Attempts>,
}

/// Tells one series of documents from another.
#[derive(Default)]
struct Sequence {
    count: u64,
    digest: DefaultHasher,
}

impl Sequence {
    fn push(&mut self, document: &RawDocument) {
        self.count += 1;
        self.digest.write(document.as_bytes());
    }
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
        Some(Box::new(Self {
            collection,
            open,
            given: Sequence::default(),
            ids,
            repeated: None,
            attempts: None,
        }))
    }

    pub fn open_again(&mut self, route: Route, kept: &mut Kept) -> Result<()> {
        route.store().seat().count_restart(&mut self.attempts)?;
        self.repeated = Some(Sequence::default());
        route.call(self.open.clone(), Some(&self.collection), None, Some(kept))
    }

    /// Whether the query has yet to repeat some of what was given.
    pub fn is_behind(&self) -> bool {
        self.ids.is_none() && self.repeated.as_ref().is_some_and(|it| it.count < self.given.count)
    }

    /// Whether `document` is to be given. From then on it counts as given.
    pub fn is_new(&mut self, document: &RawDocument) -> Result<bool> {
        let (is_behind, has_restarted) = (self.is_behind(), self.repeated.is_some());
        if let Some(repeated) = self.repeated.as_mut().filter(|_| is_behind) {
            repeated.push(document);
            let differs = repeated.count == self.given.count
                && repeated.digest.finish() != self.given.digest.finish();
            return if differs { Err(Error::state_lost()) } else { Ok(false) };
        }
        if let Some((ids, key)) = &mut self.ids {
            let id = fingerprint(key, &id_key(id_of(document)));
            let is_full = (1..=self.given.count).contains(&self.open.settings.limit);
            if has_restarted && (is_full || ids.contains(id)?) {
                return Ok(false);
            }
            match ids.insert(id, std::env::temp_dir) {
                // Without room for them, it goes by the sequence like any other cursor.
                Err(_) if !has_restarted => self.ids = None,
                noted => noted?,
            }
        }
        self.given.push(document);
        self.repeated.iter_mut().for_each(|repeated| repeated.count = self.given.count);
        Ok(true)
    }
}
