//! A collection's writing methods.

use super::codec::{date_guard, decode, encode, encode_filter, encode_value};
use super::{
    Collection, DeleteOptions, DeleteResult, FindOneAndDeleteOptions, FindOneAndUpdateOptions,
    InsertManyResult, InsertOneResult, Scope, UpdateOptions, UpdateResult,
};
use crate::calls::settings::Settings;
use crate::calls::writes::{Edit, Insert, Modify, Reach};
use crate::error::Result;
use crate::operations::write::{DateGuard, Outcome};
use crate::storage::ValidDocument;
use bson::Document;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::borrow::Borrow;

/// How an update changes a document. A `Document` or a list of them converts into this.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum UpdateModifications {
    /// Operators, such as `doc! { "$inc": { "hits": 1 } }`.
    Document(Document),
    /// Aggregation stages, which can compute from the document's fields and `$$NOW`.
    Pipeline(Vec<Document>),
}

impl From<Document> for UpdateModifications {
    fn from(operators: Document) -> Self {
        Self::Document(operators)
    }
}

impl From<Vec<Document>> for UpdateModifications {
    fn from(stages: Vec<Document>) -> Self {
        Self::Pipeline(stages)
    }
}

impl<const N: usize> From<[Document; N]> for UpdateModifications {
    fn from(stages: [Document; N]) -> Self {
        Self::Pipeline(stages.into())
    }
}

/// An edit, and what the documents that it makes are checked for.
type Checked = (Edit, DateGuard);

fn updating(modifications: UpdateModifications) -> Result<Checked> {
    let encoded = encode_value(match modifications {
        UpdateModifications::Document(operators) => operators.into(),
        UpdateModifications::Pipeline(stages) => stages.into(),
    })?;
    Ok((Edit::Update(encoded), DateGuard::default()))
}

fn replacing<T: Serialize + 'static>(replacement: &T) -> Result<Checked> {
    Ok((Edit::Replace(encode(replacement)?), date_guard::<T>()))
}

fn deleting() -> Checked {
    (Edit::Delete, DateGuard::default())
}

fn update_result(outcome: Outcome) -> UpdateResult {
    UpdateResult {
        matched_count: outcome.matched,
        modified_count: outcome.modified,
        upserted_id: outcome.upserted_id.map(|id| id.as_value().to_bson()),
    }
}

fn delete_result(outcome: Outcome) -> DeleteResult {
    DeleteResult { deleted_count: outcome.matched }
}

impl<T: Serialize + 'static, S: Scope> Collection<T, S> {
    /// Inserts a document of up to 16 MiB and 100 levels, and gives it an `_id` if it has none.
    ///
    /// A serde type is refused if a field that has a TTL index serializes as anything but a BSON
    /// date, an array of them or null, because it would never expire. chrono, time and
    /// `SystemTime` values do so by default: use [`bson::DateTime`]. It is also refused if it has
    /// that field under another spelling, such as `expiresAt` for an index on `expires_at`.
    pub fn insert_one(&self, document: impl Borrow<T>) -> Result<InsertOneResult> {
        let stored = ValidDocument::new(encode(document.borrow())?)?;
        let inserted_id = stored.id().to_bson();
        self.call(Insert { documents: vec![stored], guard: self.guard() })?;
        Ok(InsertOneResult { inserted_id })
    }

    /// Inserts all of `documents` in one commit, or none of them if any is refused.
    pub fn insert_many(
        &self,
        documents: impl IntoIterator<Item = impl Borrow<T>>,
    ) -> Result<InsertManyResult> {
        self.namespace()?;
        let documents = documents.into_iter();
        let mut stored = Vec::with_capacity(documents.size_hint().0);
        for document in documents {
            stored.push(ValidDocument::new(encode(document.borrow())?)?);
        }
        let inserted_ids = stored.iter().map(|document| document.id().to_bson()).collect();
        if !stored.is_empty() {
            self.call(Insert { documents: stored, guard: self.guard() })?;
        }
        Ok(InsertManyResult { inserted_ids })
    }

    /// Replaces one document that matches `filter`, and keeps its `_id`. The replacement is
    /// checked as in [`insert_one`](Self::insert_one).
    pub fn replace_one(&self, filter: Document, with: impl Borrow<T>) -> Result<UpdateResult> {
        self.replace_one_with(filter, with, UpdateOptions::default())
    }

    /// [`replace_one`](Self::replace_one) with options.
    pub fn replace_one_with(
        &self,
        filter: Document,
        with: impl Borrow<T>,
        options: UpdateOptions,
    ) -> Result<UpdateResult> {
        self.modify(filter, replacing(with.borrow())?, Reach::One, options.0).map(update_result)
    }

    fn guard(&self) -> DateGuard {
        date_guard::<T>().bypassing_validator(self.bypasses_validator)
    }
}

impl<T, S: Scope> Collection<T, S> {
    /// Updates one document that matches `filter`, atomically.
    ///
    /// Other writers wait while it is searched for, so let the filter use `_id` or an index.
    pub fn update_one(
        &self,
        filter: Document,
        update: impl Into<UpdateModifications>,
    ) -> Result<UpdateResult> {
        self.update_one_with(filter, update, UpdateOptions::default())
    }

    /// [`update_one`](Self::update_one) with options.
    ///
    /// ```
    /// # use ebbdb::{Store, bson::{Document, doc}};
    /// use ebbdb::UpdateOptions;
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let carts = Store::open(&dir)?.database("app").collection::<Document>("carts");
    /// let ada = || doc! { "_id": "ada" };
    /// let upsert = UpdateOptions::default().upsert(true);
    /// carts.update_one_with(ada(), doc! { "$set": { "prices": [5, 40] } }, upsert)?;
    ///
    /// let dear = UpdateOptions::default().array_filters(vec![doc! { "dear": { "$gt": 20 } }]);
    /// carts.update_one_with(ada(), doc! { "$inc": { "prices.$[dear]": -10 } }, dear)?;
    ///
    /// // A pipeline computes from the document's own fields.
    /// carts.update_one(ada(), [doc! { "$set": { "total": { "$sum": "$prices" } } }])?;
    /// assert_eq!(carts.get("ada")?, Some(doc! { "_id": "ada", "prices": [5, 30], "total": 35 }));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn update_one_with(
        &self,
        filter: Document,
        update: impl Into<UpdateModifications>,
        options: UpdateOptions,
    ) -> Result<UpdateResult> {
        self.modify(filter, updating(update.into())?, Reach::One, options.0).map(update_result)
    }

    /// Updates every document that matches `filter`, in bounded memory.
    ///
    /// Each document is updated atomically, but a large update takes several commits, and an error
    /// leaves the documents before it updated. A [transaction](crate::Store::transaction) makes
    /// it all or nothing.
    pub fn update_many(
        &self,
        filter: Document,
        update: impl Into<UpdateModifications>,
    ) -> Result<UpdateResult> {
        self.update_many_with(filter, update, UpdateOptions::default())
    }

    /// [`update_many`](Self::update_many) with options.
    pub fn update_many_with(
        &self,
        filter: Document,
        update: impl Into<UpdateModifications>,
        options: UpdateOptions,
    ) -> Result<UpdateResult> {
        self.modify(filter, updating(update.into())?, Reach::Many, options.0).map(update_result)
    }

    /// Deletes one document that matches `filter`.
    pub fn delete_one(&self, filter: Document) -> Result<DeleteResult> {
        self.delete_one_with(filter, DeleteOptions::default())
    }

    /// [`delete_one`](Self::delete_one) with options.
    pub fn delete_one_with(
        &self,
        filter: Document,
        options: DeleteOptions,
    ) -> Result<DeleteResult> {
        self.modify(filter, deleting(), Reach::One, options.0).map(delete_result)
    }

    /// Deletes every document that matches `filter`, in bounded memory and so in several commits
    /// if there are many.
    pub fn delete_many(&self, filter: Document) -> Result<DeleteResult> {
        self.delete_many_with(filter, DeleteOptions::default())
    }

    /// [`delete_many`](Self::delete_many) with options.
    pub fn delete_many_with(
        &self,
        filter: Document,
        options: DeleteOptions,
    ) -> Result<DeleteResult> {
        self.modify(filter, deleting(), Reach::Many, options.0).map(delete_result)
    }

    fn modify(
        &self,
        filter: Document,
        (edit, guard): Checked,
        reach: Reach,
        settings: Settings,
    ) -> Result<Outcome> {
        let (filter, durability) = (encode_filter(filter)?, settings.durability);
        let guard = guard.bypassing_validator(self.bypasses_validator);
        self.call_with(Modify { filter, edit, reach, guard, settings }, durability, None)
    }
}

/// The returned document is decoded after the commit, so the change stands even if it is no `T`.
impl<T: DeserializeOwned + Send + 'static, S: Scope> Collection<T, S> {
    /// Updates one document that matches `filter`, and returns it as it was, atomically.
    pub fn find_one_and_update(
        &self,
        filter: Document,
        update: impl Into<UpdateModifications>,
    ) -> Result<Option<T>> {
        self.find_one_and_update_with(filter, update, FindOneAndUpdateOptions::default())
    }

    /// [`find_one_and_update`](Self::find_one_and_update) with options.
    ///
    /// ```
    /// # use ebbdb::{Store, bson::{Document, doc}};
    /// use ebbdb::{FindOneAndUpdateOptions, ReturnDocument};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let limits = Store::open(&dir)?.database("app").collection::<Document>("limits");
    /// // Counts a request and reads the count, in one step.
    /// let options =
    ///     FindOneAndUpdateOptions::default().upsert(true).return_document(ReturnDocument::After);
    /// let hit = doc! { "$inc": { "hits": 1 } };
    /// let counter = limits.find_one_and_update_with(doc! { "_id": "ada" }, hit, options)?;
    /// assert_eq!(counter, Some(doc! { "_id": "ada", "hits": 1 }));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn find_one_and_update_with(
        &self,
        filter: Document,
        update: impl Into<UpdateModifications>,
        options: FindOneAndUpdateOptions,
    ) -> Result<Option<T>> {
        self.find_and_modify(filter, updating(update.into())?, options.0)
    }

    /// Replaces one document that matches `filter`, and returns it as it was, atomically.
    pub fn find_one_and_replace(&self, filter: Document, with: impl Borrow<T>) -> Result<Option<T>>
    where
        T: Serialize,
    {
        self.find_one_and_replace_with(filter, with, FindOneAndUpdateOptions::default())
    }

    /// [`find_one_and_replace`](Self::find_one_and_replace) with options.
    pub fn find_one_and_replace_with(
        &self,
        filter: Document,
        with: impl Borrow<T>,
        options: FindOneAndUpdateOptions,
    ) -> Result<Option<T>>
    where
        T: Serialize,
    {
        self.find_and_modify(filter, replacing(with.borrow())?, options.0)
    }

    /// Deletes one document that matches `filter` and returns it. Of several callers, one gets it.
    pub fn find_one_and_delete(&self, filter: Document) -> Result<Option<T>> {
        self.find_one_and_delete_with(filter, FindOneAndDeleteOptions::default())
    }

    /// [`find_one_and_delete`](Self::find_one_and_delete) with options.
    pub fn find_one_and_delete_with(
        &self,
        filter: Document,
        options: FindOneAndDeleteOptions,
    ) -> Result<Option<T>> {
        self.find_and_modify(filter, deleting(), options.0)
    }

    fn find_and_modify(
        &self,
        filter: Document,
        edit: Checked,
        settings: Settings,
    ) -> Result<Option<T>> {
        self.modify(filter, edit, Reach::OneReturned, settings)?.image.map(decode).transpose()
    }
}
