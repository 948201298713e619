//! A collection's reading methods.

use super::codec::{decode, encode_value};
use super::cursor::FIRST_READ_AHEAD;
use super::{
    AggregateOptions, Collection, CountOptions, Cursor, DistinctOptions, FindOptions, Scope,
};
use crate::error::Result;
use crate::operations::cursor::{ChunkSize, Results, split_pipeline};
use crate::operations::{Verbosity, explain, read};
use crate::query::Pipeline;
use bson::{Bson, Document};
use serde::de::DeserializeOwned;

impl<T: DeserializeOwned + Send + 'static, S: Scope> Collection<T, S> {
    /// The document with this `_id`, under the collection's collation. It is the fastest read, and
    /// does not take the writer lock.
    pub fn get(&self, id: impl Into<Bson>) -> Result<Option<T>> {
        let id = encode_value(id.into())?;
        read::get(self.target()?, id.as_value(), |stored| decode(stored.into()))
    }

    /// One document that matches `filter`.
    pub fn find_one(&self, filter: Document) -> Result<Option<T>> {
        self.find_one_with(filter, FindOptions::default())
    }

    /// [`find_one`](Self::find_one) with options.
    pub fn find_one_with(&self, filter: Document, options: FindOptions) -> Result<Option<T>> {
        let target = self.target()?;
        let mut selection = options.0.select(target, filter)?;
        selection.limit = Some(1);
        let projection = options.0.projection(target)?;
        read::find_one(target, &selection, projection.as_ref(), |stored| decode(stored.into()))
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
        let target = self.target()?;
        let selection = options.0.select(target, filter)?;
        // A reader that sets a limit means to take that many.
        let limit = selection.limit.and_then(|limit| usize::try_from(limit).ok());
        let first = ChunkSize::ahead(limit.unwrap_or(FIRST_READ_AHEAD));
        let results = Results::find(
            target,
            selection,
            options.0.projection(target)?,
            options.0.manner(first),
        )?;
        Ok(Cursor::new(self.scope.clone(), results))
    }
}

impl<T, S: Scope> Collection<T, S> {
    /// How many documents match `filter`. An empty filter reads no documents.
    pub fn count_documents(&self, filter: Document) -> Result<u64> {
        self.count_documents_with(filter, CountOptions::default())
    }

    /// [`count_documents`](Self::count_documents) with options.
    pub fn count_documents_with(&self, filter: Document, options: CountOptions) -> Result<u64> {
        let target = self.target()?;
        read::count(target, &options.0.select(target, filter)?)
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
        let target = self.target()?;
        let values = read::distinct(target, path, &options.0.select(target, filter)?)?;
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
        let stages = encode_value(pipeline.into_iter().collect())?;
        let target = self.target()?;
        let (mut selection, rest) =
            split_pipeline(Pipeline::parse(stages.as_value(), &options.0.environment(target)?)?);
        options.0.direct(target.access, &mut selection)?;
        let results = Results::aggregate(
            target,
            selection,
            rest,
            options.0.manner(ChunkSize::ahead(FIRST_READ_AHEAD)),
        )?;
        Ok(Cursor::new(self.scope.clone(), results))
    }

    /// Runs a find without returning its documents, and describes it as MongoDB's `explain` does:
    /// the plan in `queryPlanner.winningPlan`, and the work done in `executionStats`.
    /// [`find_with`](Self::find_with) has an example.
    pub fn explain(&self, filter: Document, options: FindOptions) -> Result<Document> {
        let target = self.target()?;
        options.0.projection(target)?;
        explain(target, &options.0.select(target, filter)?, Verbosity::Execution)
    }
}
