//! A collection's methods for its indexes and itself. Transactions do not have them.

use super::index::whole_seconds;
use super::{Collection, Index};
use crate::calls::catalog::{CreateIndexes, ListIndexes, Redefine};
use crate::error::Result;
use bson::Document;
use std::time::Duration;

impl<T> Collection<T> {
    /// Builds an index without blocking reads or writes, and gives its name when it is complete.
    ///
    /// Creating it again with the same options does nothing, so a program can call this at each
    /// start. Another TTL is refused: use [`set_expire_after`](Self::set_expire_after).
    pub fn create_index(&self, index: Index) -> Result<String> {
        Ok(self.create_indexes([index])?.concat())
    }

    /// Builds all of `indexes` or none, and gives their names.
    pub fn create_indexes(&self, indexes: impl IntoIterator<Item = Index>) -> Result<Vec<String>> {
        let specs = indexes.into_iter().map(Index::into_spec).collect::<Result<_>>()?;
        self.call(CreateIndexes { specs })
    }

    /// The indexes as MongoDB's `listIndexes` shows them. The collection must exist.
    pub fn list_indexes(&self) -> Result<Vec<Document>> {
        self.call(ListIndexes {})
    }

    /// The names of the indexes, `_id_` first. The collection must exist.
    pub fn list_index_names(&self) -> Result<Vec<String>> {
        self.list_indexes()?.iter().map(|spec| Ok(spec.get_str("name")?.to_owned())).collect()
    }

    /// Changes the TTL of the index of this name, or gives it one, as `collMod` does.
    ///
    /// It applies at once to the documents that are live. What has expired stays expired.
    pub fn set_expire_after(&self, index: &str, lifetime: Duration) -> Result<()> {
        let seconds = Some(whole_seconds(lifetime)?.into());
        self.call(Redefine::AlterIndex { index, seconds, hidden: None })
    }

    /// Keeps the index of this name from queries, or lets them use it again.
    pub fn set_index_hidden(&self, index: &str, hidden: bool) -> Result<()> {
        self.call(Redefine::AlterIndex { index, seconds: None, hidden: Some(hidden) })
    }

    /// Drops the index of this name, if there is one. What it has expired stays expired.
    pub fn drop_index(&self, name: &str) -> Result<()> {
        self.call(Redefine::DropIndex(Some(name)))
    }

    /// Drops every index but `_id_`.
    pub fn drop_indexes(&self) -> Result<()> {
        self.call(Redefine::DropIndex(None))
    }

    /// Gives the collection a name that is free in its database. Handles keep the old name.
    pub fn rename(&self, name: &str) -> Result<()> {
        self.call(Redefine::Rename(name))
    }

    /// Drops the collection with its documents and indexes, if it exists.
    pub fn drop(&self) -> Result<()> {
        self.call(Redefine::Drop)
    }
}
