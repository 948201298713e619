//! A `find` or an `aggregate` that has not run yet, and the methods that chain onto it.

use super::read::verbosity;
use super::{Method, count_result};
use crate::literal::call::{Arguments, Table};
use crate::literal::number::from_integer;
use crate::shell::cursor::{BATCH_SIZE, Cursor};
use crate::shell::handle::{Collection, split_off};
use crate::shell::subject::Subject;
use crate::{Error, Result};
use bson::{Bson, Document, doc};

pub(in crate::shell) const METHODS: Table<Method<Query>> = &[
    ("sort(keys)", |query, arguments| query.shaped("sort", "$sort", arguments.document()?.into())),
    ("skip(count)", |query, arguments| {
        query.shaped("skip", "$skip", arguments.integer::<i64>()?.into())
    }),
    ("limit(count)", limit),
    ("projection(fields)", project),
    ("project(fields)", project),
    ("hint(index)", set_option),
    ("collation(collation)", set_option),
    ("comment(text)", set_option),
    ("maxTimeMS(ms)", set_option),
    // The store's batches have no effect on what is printed.
    ("batchSize(count)", |query, arguments| {
        arguments.integer::<u32>().map(|_| Subject::Query(query))
    }),
    ("tailable(options?)", tailable),
    ("pretty()", |query, _| Ok(Subject::Query(query))),
    ("toArray()", |query, _| Subject::value(query.into_value()?)),
    ("forEach(printjson)", |_, _| Err(Error::not_javascript("`forEach` takes only `printjson`"))),
    ("next()", |query, _| Subject::value(query.first()?.unwrap_or(Bson::Null))),
    ("hasNext()", |query, _| Subject::value(query.first()?.is_some())),
    ("count(applySkipAndLimit?)", count),
    ("size()", |query, _| query.count(true)),
    ("itcount()", |query, _| query.count_one_by_one()),
    ("explain(verbosity?)", |query, arguments| {
        Subject::value(query.explained(verbosity(arguments)?).into_value()?)
    }),
];

pub(in crate::shell) struct Query {
    collection: Collection,
    /// An aggregation has them, a find does not.
    stages: Option<Vec<Document>>,
    fields: Document,
    /// Set if the plan is wanted instead of the documents.
    verbosity: Option<String>,
}

impl Query {
    pub(super) fn find(collection: Collection, fields: Document) -> Self {
        Self { collection, stages: None, fields, verbosity: None }
    }

    pub(super) fn aggregate(
        collection: Collection,
        stages: Vec<Document>,
        fields: Document,
    ) -> Self {
        Self { stages: Some(stages), ..Self::find(collection, fields) }
    }

    pub(in crate::shell) fn explained(self, verbosity: String) -> Self {
        Self { verbosity: Some(verbosity), ..self }
    }

    pub(in crate::shell) fn is_explained(&self) -> bool {
        self.verbosity.is_some()
    }

    fn command(&self, batch_size: usize) -> Result<Document> {
        let mut fields = self.fields.clone();
        let batch = doc! { "batchSize": batch_size as i64 };
        let Some(stages) = &self.stages else {
            fields.extend(batch);
            return self.collection.command("find", fields);
        };
        fields.extend(doc! { "pipeline": stages, "cursor": batch });
        self.collection.command("aggregate", fields)
    }

    fn refuse_explained(&self) -> Result<()> {
        if self.is_explained() {
            return Err(Error::invalid(
                "after `explain()` there is only a plan: leave this call out",
            ));
        }
        Ok(())
    }

    pub(in crate::shell) fn open(&self, batch_size: usize) -> Result<Cursor> {
        self.refuse_explained()?;
        let mut cursor = Cursor::open(&self.collection.database, self.command(batch_size)?)?;
        cursor.is_endless = self.is_endless();
        Ok(cursor)
    }

    fn is_endless(&self) -> bool {
        let first = self.stages.iter().flatten().next();
        self.fields.contains_key("tailable")
            || first.is_some_and(|it| it.contains_key("$changeStream"))
    }

    /// All the documents, or the plan.
    pub(in crate::shell) fn into_value(self) -> Result<Bson> {
        let Some(verbosity) = &self.verbosity else {
            return Ok(self.open(BATCH_SIZE)?.into_array()?.into());
        };
        let explain = doc! { "explain": self.command(BATCH_SIZE)?, "verbosity": verbosity };
        Ok(self.collection.database.run(explain)?.into())
    }

    pub(super) fn first(mut self) -> Result<Option<Bson>> {
        if !self.is_endless() {
            self.shape("limit", "$limit", 1.into());
        }
        self.open(1)?.next(1)
    }

    /// Sets a field of a find, or adds a stage to an aggregation.
    fn shape(&mut self, field: &str, stage: &str, value: Bson) {
        match &mut self.stages {
            Some(stages) => stages.push(doc! { stage: value }),
            None => drop(self.fields.insert(field, value)),
        }
    }

    fn shaped(mut self, field: &str, stage: &str, value: Bson) -> Result<Subject> {
        self.shape(field, stage, value);
        Ok(Subject::Query(self))
    }

    fn count(mut self, applies_skip_and_limit: bool) -> Result<Subject> {
        if self.stages.is_some() {
            return self.count_one_by_one();
        }
        self.refuse_explained()?;
        let mut fields =
            split_off(&mut self.fields, &["hint", "collation", "comment", "maxTimeMS"]);
        fields.insert("query", super::take(&mut self.fields, "filter"));
        if applies_skip_and_limit {
            fields.extend(split_off(&mut self.fields, &["skip", "limit"]));
        }
        count_result(&self.collection.run("count", fields)?)
    }

    fn count_one_by_one(&self) -> Result<Subject> {
        let mut cursor = self.open(BATCH_SIZE)?;
        let mut count = 0;
        while cursor.next(BATCH_SIZE)?.is_some() {
            count += 1;
        }
        Subject::value(from_integer(count))
    }
}

/// A negative limit is the old way to ask for one batch of that size.
fn limit(query: Query, arguments: &mut Arguments) -> Result<Subject> {
    query.shaped("limit", "$limit", arguments.integer::<i64>()?.saturating_abs().into())
}

fn project(query: Query, arguments: &mut Arguments) -> Result<Subject> {
    query.shaped("projection", "$project", arguments.document()?.into())
}

/// Whether it waits is up to what reads it, so `awaitData` changes nothing.
fn tailable(mut query: Query, arguments: &mut Arguments) -> Result<Subject> {
    arguments.options(&[&["awaitData"]])?;
    query.fields.extend(doc! { "tailable": true, "awaitData": true });
    Ok(Subject::Query(query))
}

/// For the methods that are named like the field that they set.
fn set_option(mut query: Query, arguments: &mut Arguments) -> Result<Subject> {
    query.fields.insert(arguments.name(), arguments.value());
    Ok(Subject::Query(query))
}

fn count(query: Query, arguments: &mut Arguments) -> Result<Subject> {
    query.count(arguments.optional(Arguments::boolean)?.unwrap_or(false))
}
