//! Storing a commit's events in the histories of their watches. `read/history.rs` has the format.

use super::batch::Batch;
use super::documents::reader;
use super::events::Event;
use crate::storage::config::{Config, MAX_AGREED_BYTES};
use crate::storage::read::{Entry, Head, Place, RunId, last_deadline_of_entries};
use crate::storage::system_collections::SystemCollection;
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::ValidDocument;
use crate::storage::view::{Watch, Watched};
use crate::{Code, Error, Result};
use ebbdb_index::{Direction, KeyRange, MAX_DOCUMENT_BYTES, OwnedValue};
use std::collections::BTreeMap;

/// Beginning or ending a watch logs the list of them all.
const MAX_WATCHES: usize = 1000;

impl Batch {
    /// Has the history of `watch` kept from now on, unless it is already.
    pub(in crate::storage) fn begin_watch(&mut self, watch: &Watch) -> Result<()> {
        if let Some(head) = Head::of(&self.snapshot(), watch)? {
            return self.set_left(watch, head, None);
        }
        let mut watched = self.view.watched.as_deref().cloned().unwrap_or_default();
        if watched.0.insert(watch.clone()) && watched.0.len() > MAX_WATCHES {
            let message = format!(
                "at most {MAX_WATCHES} collections and databases can be watched: watch their \
                 database or the store instead, with a `$match`"
            );
            return Err(Error::refused(Code::OPERATION_FAILED, message));
        }
        let history = self.state.delivery_ids.next(self.witnessed());
        let end = Place { history, number: 0, after: self.run() };
        SystemCollection::Changes.existing_or_new(self)?;
        SystemCollection::Watches
            .put(self, Head { end, written: 0, first: (0, 0), left: None }.encode(watch)?)?;
        self.set_watched(&watched)
    }

    /// Records since when no stream has followed a watch, or that one does.
    pub(in crate::storage) fn set_left(
        &mut self,
        watch: &Watch,
        head: Head,
        left: Option<UnixMillis>,
    ) -> Result<()> {
        if head.left == left {
            return Ok(());
        }
        SystemCollection::Watches.put(self, Head { left, ..head }.encode(watch)?)
    }

    /// Stops adding to these histories. Their entries are left to expire.
    pub(in crate::storage) fn end_watches(&mut self, ended: &[Watch]) -> Result<()> {
        let watched = self.view.watched.as_deref().filter(|_| !ended.is_empty());
        let Some(mut watched) = watched.cloned() else { return Ok(()) };
        let heads = SystemCollection::Watches.existing_or_new(self)?;
        for watch in ended {
            watched.0.remove(watch);
            self.delete(heads, OwnedValue::from(watch.name()).as_value())?;
        }
        self.set_watched(&watched)
    }

    /// Ends all entries at once. After a step back of the clock their deadlines are later than they
    /// should be, so what they quote would be erased late.
    pub(in crate::storage) fn expire_histories(&mut self) -> Result<()> {
        let Some(last) = last_deadline_of_entries(&self.view) else { return Ok(()) };
        let entries = SystemCollection::Changes.existing_or_new(self)?;
        self.expire_through(entries, last)
    }

    fn set_watched(&mut self, watched: &Watched) -> Result<()> {
        let heads = SystemCollection::Watches.existing_or_new(self)?;
        self.set_options(heads, watched.to_options())
    }

    fn run(&self) -> RunId {
        RunId(self.state.delivery_ids.first().cast_signed())
    }

    /// The last step in planning a commit.
    #[inline]
    pub(super) fn store_events(&mut self, config: &Config) -> Result<()> {
        if self.state.events.all.is_empty() {
            return Ok(());
        }
        let events = std::mem::take(&mut self.state.events).all;
        let until = self.witnessed().plus(config.history_lifetime());
        // The writer is slowed by what maintenance has to do for its own collection.
        let written = self.state.summary.written;
        // A watcher must not make a write fail, as it would in a commit that is nearly too large.
        let stored = self.attempt(|batch| {
            batch.append_all(&events, Some(until)).map_err(drop)?;
            if batch.state.is_replicated && batch.bytes() > MAX_AGREED_BYTES {
                Err(())
            } else {
                Ok(())
            }
        });
        let stored = stored.or_else(|()| self.append_all(&events, None));
        self.state.summary.written = written;
        stored
    }

    /// Keeps the events `until` then. Without that they only use up their numbers.
    fn append_all(&mut self, events: &[Event], until: Option<UnixMillis>) -> Result<()> {
        let (mut heads, run, time) = (BTreeMap::new(), self.run(), self.witnessed());
        for (watch, body) in events.iter().flat_map(|it| it.watches.iter().map(|to| (to, &it.body)))
        {
            if !heads.contains_key(watch) {
                heads.insert(watch, Head::of(&self.snapshot(), watch)?);
            }
            let Some(Some(head)) = heads.get_mut(watch) else { continue };
            let mut entry = Entry { place: head.end, run, offset: head.written, time, body: None };
            head.end = entry.place_after();
            if let Some((body, until)) = body.as_ref().zip(until) {
                let fits = body.as_bytes().len() + Entry::OVERHEAD_BYTES <= MAX_DOCUMENT_BYTES;
                entry.body = fits.then(|| body.clone());
                let stored = entry.encode(until);
                head.written = head.written.saturating_add(stored.as_bytes().len() as i64);
                SystemCollection::Changes.put(self, ValidDocument::new(stored)?)?;
            }
        }
        for (watch, head) in heads {
            let Some(mut head) = head else { continue };
            if until.is_some() {
                self.trim(&mut head, self.max_history_bytes(watch))?;
            }
            SystemCollection::Watches.put(self, head.encode(watch)?)?;
        }
        Ok(())
    }

    fn max_history_bytes(&self, watch: &Watch) -> u64 {
        let mut limited =
            self.state.eviction.written.iter().filter_map(|id| self.view.tables.get(id));
        if limited.any(|table| Watch::of_collection(&table.def.namespace) == *watch) {
            self.state.limited_history_bytes
        } else {
            self.state.history_bytes
        }
    }

    /// Deletes a history's oldest entries while it is too large.
    fn trim(&mut self, head: &mut Head, max_bytes: u64) -> Result<()> {
        let first_kept = head.written.saturating_sub_unsigned(max_bytes);
        if head.first.1 >= first_kept {
            return Ok(());
        }
        let entries = SystemCollection::Changes.existing_or_new(self)?;
        let snapshot = self.snapshot_at(UnixMillis::MIN, None);
        let reader = reader(&snapshot, entries)?;
        let start = Place { number: head.first.0, ..head.end }.key().to_vec();
        let left = [KeyRange { start, end: Some(head.end.key().to_vec()) }];
        let index = reader.def().indexes[0].id;
        let mut oldest = reader.scan(index, &left, Direction::Ascending, None)?;
        head.first = (head.end.number, head.written);
        while let Some(found) = oldest.next()? {
            let entry = Entry::decode(head.end.history, &found.document)?;
            if entry.offset >= first_kept {
                head.first = (entry.place.number, entry.offset);
                break;
            }
            self.state.delete(reader.table, &found.located())?;
        }
        Ok(())
    }
}
