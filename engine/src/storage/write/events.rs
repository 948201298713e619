//! The events of a commit, as change streams will show them. `history` stores them.
//!
//! Nothing is done here for a collection that no watch covers.

use super::batch::Batch;
use crate::storage::catalog::Namespace;
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::id_of;
use crate::storage::view::Watch;
use bson::{DateTime, RawDocument, RawDocumentBuf};
use ebbdb_index::{DocumentBuilder, OwnedValue, Value};
use smallvec::SmallVec;

/// Room for an event that quotes only an `_id`.
const USUAL_BODY_BYTES: usize = 192;

/// What has happened to a document.
pub enum Happened<'a> {
    Inserted,
    Replaced,
    /// With MongoDB's `updateDescription`.
    Updated(&'a RawDocument),
    Deleted,
    /// With its deadline.
    Expired(UnixMillis),
}

pub struct Event {
    pub watches: SmallVec<[Watch; 3]>,
    /// MongoDB's change event, less its token and its times. `None` stands for events that are lost.
    pub body: Option<RawDocumentBuf>,
}

/// A commit's events, in order.
#[derive(Default)]
pub struct Events {
    pub all: Vec<Event>,
    bytes: usize,
}

impl Events {
    pub fn truncate(&mut self, len: usize) {
        let undone = self.all.drain(len..).filter_map(|event| event.body);
        self.bytes -= undone.map(|body| body.as_bytes().len()).sum::<usize>();
    }

    /// Once they take more than a history may hold, the rest are lost.
    fn add(&mut self, mut event: Event, max_bytes: u64) {
        event.body = event.body.filter(|_| (self.bytes as u64) < max_bytes);
        self.bytes += event.body.as_ref().map_or(0, |body| body.as_bytes().len());
        let is_same_loss = |last: &Event| last.body.is_none() && last.watches == event.watches;
        if event.body.is_some() || !self.all.last().is_some_and(is_same_loss) {
            self.all.push(event);
        }
    }
}

fn body(operation: &str, namespace: Option<RawDocumentBuf>) -> DocumentBuilder {
    let mut body = DocumentBuilder::with_capacity(USUAL_BODY_BYTES);
    body.append_text("operationType", operation);
    namespace.iter().for_each(|namespace| body.append("ns", Value::of_document(namespace)));
    body
}

fn names(namespace: &Namespace) -> RawDocumentBuf {
    let mut names = DocumentBuilder::new();
    names.append_text("db", namespace.database());
    names.append_text("coll", namespace.collection());
    names.finish()
}

impl Batch {
    fn watches_of(&self, namespace: &Namespace) -> SmallVec<[Watch; 3]> {
        let watched = self.view.watched.as_ref().filter(|_| !self.is_private());
        watched.map(|watched| watched.covering(namespace)).unwrap_or_default()
    }

    /// The event for `document`, if anybody would hear of it. It counts once it is given to
    /// [`Batch::announce`], which is after the write has succeeded.
    #[inline]
    pub(super) fn event(
        &self,
        namespace: &Namespace,
        happened: Happened<'_>,
        document: &RawDocument,
    ) -> Option<Event> {
        self.view.watched.as_ref()?;
        let watches = Some(self.watches_of(namespace)).filter(|all| !all.is_empty())?;
        let operation = match happened {
            Happened::Inserted => "insert",
            Happened::Replaced => "replace",
            Happened::Updated(_) => "update",
            Happened::Deleted | Happened::Expired(_) => "delete",
        };
        let (mut body, mut key) = (body(operation, None), DocumentBuilder::new());
        if matches!(happened, Happened::Inserted | Happened::Replaced) {
            body.append("fullDocument", Value::of_document(document));
        }
        body.append("ns", Value::of_document(&names(namespace)));
        key.append("_id", id_of(document));
        body.append("documentKey", Value::of_document(&key.finish()));
        match happened {
            Happened::Updated(fields) => {
                body.append("updateDescription", Value::of_document(fields))
            }
            Happened::Expired(deadline) => {
                body.append("expiredAt", OwnedValue::from(DateTime::from(deadline)).as_value())
            }
            Happened::Inserted | Happened::Replaced | Happened::Deleted => {}
        }
        Some(Event { watches, body: Some(body.finish()) })
    }

    #[inline]
    pub(super) fn announce(&mut self, event: Option<Event>) {
        if let Some(event) = event.filter(|event| !event.watches.is_empty()) {
            self.state.events.add(event, self.state.history_bytes);
        }
    }

    /// Has the streams of a collection fail, since it changes in a way that they are not told of.
    pub(super) fn announce_loss(&mut self, namespace: &Namespace) {
        self.announce(Some(Event { watches: self.watches_of(namespace), body: None }));
    }

    pub(super) fn announce_drop(&mut self, namespace: &Namespace) {
        let body = Some(body("drop", Some(names(namespace))).finish());
        self.announce(Some(Event { watches: self.watches_of(namespace), body }));
        self.invalidate(Watch::of_collection(namespace));
    }

    pub(super) fn announce_rename(&mut self, from: &Namespace, to: &Namespace) {
        let mut watches = self.watches_of(from);
        watches.extend(self.watches_of(to));
        watches.sort();
        watches.dedup();
        let mut body = body("rename", Some(names(from)));
        body.append("to", Value::of_document(&names(to)));
        self.announce(Some(Event { watches, body: Some(body.finish()) }));
        [from, to].into_iter().for_each(|name| self.invalidate(Watch::of_collection(name)));
    }

    /// For after its collections have been dropped.
    pub fn announce_dropped_database(&mut self, name: &str) {
        let Some(watched) = &self.view.watched else { return };
        let body = Some(body("dropDatabase", Some(bson::rawdoc! { "db": name })).finish());
        self.announce(Some(Event { watches: watched.covering_database(name), body }));
        self.invalidate(Watch::of_database(name));
    }

    /// Ends the streams of something that is no longer there.
    fn invalidate(&mut self, watch: Watch) {
        if self.view.is_watching(&watch) {
            let body = Some(body("invalidate", None).finish());
            self.announce(Some(Event { watches: [watch].into_iter().collect(), body }));
        }
    }
}
