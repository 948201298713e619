//! A cursor of the store, read batch by batch.

use super::handle::{Collection, Database};
use crate::Result;
use bson::{Bson, Document, doc};

/// Large enough to hide the cost of a command, small enough to print at once.
pub(super) const BATCH_SIZE: usize = 1000;

pub(super) struct Cursor {
    collection: Collection,
    /// 0 once the store has no more.
    id: i64,
    batch: std::vec::IntoIter<Bson>,
    /// Set for a change stream or a tailable cursor, which may have nothing now and more later.
    pub is_endless: bool,
}

impl Cursor {
    pub(super) fn open(database: &Database, command: Document) -> Result<Self> {
        let collection = database.collection(String::new());
        let mut cursor =
            Self { collection, id: 0, batch: Vec::new().into_iter(), is_endless: false };
        cursor.accept(database.run(command)?, "firstBatch")?;
        Ok(cursor)
    }

    fn accept(&mut self, mut reply: Document, batch_name: &str) -> Result<()> {
        let cursor = reply.get_document_mut("cursor")?;
        let (_, name) = cursor.get_str("ns")?.split_once('.').unwrap_or_default();
        self.collection.name = name.into();
        self.id = cursor.get_i64("id")?;
        self.batch = std::mem::take(cursor.get_array_mut(batch_name)?).into_iter();
        Ok(())
    }

    pub(super) fn may_have_more(&self) -> bool {
        self.id != 0 || self.batch.len() > 0
    }

    /// Fetches at most `wanted` documents at a time. Any more would wait here for the next page,
    /// and could be shown after their deadlines.
    pub(super) fn next(&mut self, wanted: usize) -> Result<Option<Bson>> {
        self.next_within(wanted, 1)
    }

    /// The same. An endless cursor that has nothing waits for so many milliseconds.
    pub(super) fn next_within(&mut self, wanted: usize, millis: i32) -> Result<Option<Bson>> {
        while self.batch.len() == 0 && self.id != 0 {
            let Collection { database, name } = &self.collection;
            let size = wanted.min(BATCH_SIZE) as i64;
            let mut more = doc! { "getMore": self.id, "collection": name, "batchSize": size };
            more.extend(self.is_endless.then(|| ("maxTimeMS".into(), millis.into())));
            self.accept(database.run(more)?, "nextBatch")?;
            if self.is_endless {
                break;
            }
        }
        Ok(self.batch.next())
    }

    pub(super) fn into_array(mut self) -> Result<Vec<Bson>> {
        std::iter::from_fn(|| self.next(BATCH_SIZE).transpose()).collect()
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        if self.id != 0 {
            // The store drops idle cursors itself, so a failure here loses nothing.
            let _ = self.collection.run("killCursors", doc! { "cursors": [self.id] });
        }
    }
}
