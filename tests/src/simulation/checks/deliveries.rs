//! Whether the queue of `expireInto` holds each expired version exactly once.

use crate::at;
use crate::simulation::model::{Delivery, markers_in};
use crate::simulation::world::{QUEUE, collection};
use bson::oid::ObjectId;
use bson::{DateTime, RawDocumentBuf, doc};
use ebbdb::Store;

/// Each copy's `_id`, deadline and document.
#[derive(Default)]
pub struct Queue(Vec<(ObjectId, DateTime, RawDocumentBuf)>);

impl Queue {
    pub fn of(store: &Store) -> Self {
        let copies = collection(store, QUEUE).find(doc! {}).expect("the queue is read");
        let parts = |copy: RawDocumentBuf| {
            let (id, deadline) = (copy.get_object_id("_id")?, copy.get_datetime("deadline")?);
            Ok::<_, bson::error::Error>((id, deadline, copy.get_document("document")?.to_owned()))
        };
        Self(copies.map(|copy| parts(copy.expect("a copy is read")).expect("a copy")).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Why it is not all that it `must` hold and some of what it `may`, each once.
    pub fn difference_from(
        &self,
        must: impl IntoIterator<Item = Delivery>,
        may: impl IntoIterator<Item = Delivery>,
    ) -> Option<String> {
        let mut left: Vec<_> = self.0.iter().collect();
        let mut take = |Delivery { version, deadline }: &Delivery| {
            let is_it = |copy: &&(_, _, _)| copy.1 == at(*deadline) && copy.2 == *version.raw();
            left.iter().position(is_it).map(|place| left.swap_remove(place)).is_some()
        };
        if let Some(lost) = must.into_iter().find(|delivery| !take(delivery)) {
            return Some(format!("a queue that lacks {lost:?}"));
        }
        may.into_iter().for_each(|delivery| _ = take(&delivery));
        let (_, deadline, document) = left.first()?;
        let marker = markers_in(document.as_bytes()).next();
        Some(format!("a queue with one copy too many: version {marker:?}, due at {deadline}"))
    }
}
