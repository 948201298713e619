//! A collection's reading methods.

use super::codec::{decode, encode_filter, encode_value};
use super::{
    AggregateOptions, Collection, CountOptions, Cursor, DistinctOptions, FindOptions, Scope,
};
use crate::calls::cursors::{Open, Query};
use crate::calls::reads::{Count, Distinct, Explain, FindOne, Get};
use crate::error::Result;
use bson::{Bson, Document};
use serde::de::DeserializeOwned;

impl<T: DeserializeOwned + Send + 'static, S: Scope> Collection<T, S> {
    /// The document with this `_id`, under the collection's collation. It is the fastest read, and
    /// does not take the writer lock.
    pub fn get(&self, id: impl Into<Bson>) -> Result<Option<T>> {
        self.call(Get { id: encode_value(id.into())? })?.map(decode).transpose()
    }

    /// One document that matches `filter`.
    pub fn find_one(&self, filter: Document) -> Result<Option<T>> {
        self.find_one_with(filter, FindOptions::default())
    }

    /// [`find_one`](Self::find_one) with options.
    pub fn find_one_with(&self, filter: Document, options: FindOptions) -> Result<Option<T>> {
        let found = self.call(FindOne { filter: encode_filter(filter)?, settings: options.0 })?;
        found.map(decode).transpose()
    }

    /// The documents that match `filter`, in the order of the index used: `_id` when there is
    /// none, or insertion order in a capped collection. What is written while the [`Cursor`] is
    /// open may come last instead: give a sort if the order matters.
    pub fn find(&self, filter: Document) -> Result<Cursor<T, S>> {
        self.find_with(filter, FindOptions::default())
    }

    /// [`find`](Self::find) with options.
    ///
    /// ```
    /// # use ebbdb::{Store, bson::{Document, doc}};
    /// use ebbdb::{FindOptions, Index};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let scores = Store::open(&dir)?.database("app").collection::<Document>("scores");
    /// scores.create_index(Index::new(doc! { "points": 1 }))?;
    /// scores.insert_many([3, 9, 5, 7].map(|points| doc! { "points": points }))?;
    ///
    /// let filter = doc! { "points": { "$gt": 4 } };
    /// let best = FindOptions::default().sort(doc! { "points": -1 }).limit(2);
    /// let found = scores.find_with(filter.clone(), best.clone().projection(doc! { "_id": 0 }))?;
    /// assert_eq!(found.collect::<Result<Vec<_>, _>>()?, [doc! { "points": 9 }, doc! { "points": 7 }]);
    ///
    /// // The index gives the order, so the limit stops the work.
    /// let explained = scores.explain(filter, best)?;
    /// assert_eq!(explained.get_document("executionStats")?.get_i32("totalDocsExamined")?, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn find_with(&self, filter: Document, options: FindOptions) -> Result<Cursor<T, S>> {
        Cursor::open(self, Open { query: Query::Find(encode_filter(filter)?), settings: options.0 })
    }
}

impl<T, S: Scope> Collection<T, S> {
    /// How many documents match `filter`. An empty filter reads no documents.
    pub fn count_documents(&self, filter: Document) -> Result<u64> {
        self.count_documents_with(filter, CountOptions::default())
    }

    /// [`count_documents`](Self::count_documents) with options.
    pub fn count_documents_with(&self, filter: Document, options: CountOptions) -> Result<u64> {
        self.call(Count { filter: encode_filter(filter)?, settings: options.0 })
    }

    /// How many documents there are. Despite the driver's name, the number is exact.
    pub fn estimated_document_count(&self) -> Result<u64> {
        self.count_documents(Document::new())
    }

    /// The different values at `path` in the documents that match `filter`, in ascending order.
    /// They may take up to 16 MiB.
    pub fn distinct(&self, path: &str, filter: Document) -> Result<Vec<Bson>> {
        self.distinct_with(path, filter, DistinctOptions::default())
    }

    /// [`distinct`](Self::distinct) with options.
    pub fn distinct_with(
        &self,
        path: &str,
        filter: Document,
        options: DistinctOptions,
    ) -> Result<Vec<Bson>> {
        let values =
            self.call(Distinct { path, filter: encode_filter(filter)?, settings: options.0 })?;
        Ok(values.iter().map(|value| value.as_value().to_bson()).collect())
    }

    /// Runs an aggregation. Leading `$match`, `$sort`, `$skip` and `$limit` stages use indexes.
    /// [`Cursor::with_type`] decodes the output as a type of your own. A pipeline that ends in
    /// `$out` or `$merge` has written everything when this returns, and its cursor is empty.
    ///
    /// ```
    /// # use ebbdb::{Store, bson::{Document, doc}};
    /// # let dir = tempfile::tempdir()?;
    /// # let visits = Store::open(&dir)?.database("app").collection::<Document>("visits");
    /// visits.insert_many(["/", "/help", "/"].map(|page| doc! { "page": page }))?;
    /// let mut busiest = visits.aggregate([
    ///     doc! { "$group": { "_id": "$page", "visits": { "$sum": 1 } } },
    ///     doc! { "$sort": { "visits": -1 } },
    /// ])?;
    /// assert_eq!(busiest.next().transpose()?, Some(doc! { "_id": "/", "visits": 2 }));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn aggregate(
        &self,
        pipeline: impl IntoIterator<Item = Document>,
    ) -> Result<Cursor<Document, S>> {
        self.aggregate_with(pipeline, AggregateOptions::default())
    }

    /// [`aggregate`](Self::aggregate) with options.
    pub fn aggregate_with(
        &self,
        pipeline: impl IntoIterator<Item = Document>,
        options: AggregateOptions,
    ) -> Result<Cursor<Document, S>> {
        let query = Query::Aggregate(encode_value(pipeline.into_iter().collect())?);
        Cursor::open(self, Open { query, settings: options.0 })
    }

    /// Runs a find without returning its documents, and describes it as MongoDB's `explain` does:
    /// the plan in `queryPlanner.winningPlan`, and the work done in `executionStats`.
    /// [`find_with`](Self::find_with) has an example.
    pub fn explain(&self, filter: Document, options: FindOptions) -> Result<Document> {
        self.call(Explain { filter: encode_filter(filter)?, settings: options.0 })
    }
}
