//! The options of the `_with` methods. Each type offers the settings that its operation has.

use super::codec::{encode_usual_id, encode_value};
use crate::error::Result;
use crate::operations::cursor::{ChunkSize, Manner};
use crate::operations::values::{encode_request, parse_collation, parse_projection};
use crate::operations::write::DateGuard;
use crate::operations::{Access, Selection, Target, TimeLimit};
use crate::query::{Context, Environment, Filter, Projection};
use bson::{Bson, Document, RawDocumentBuf};
use ebbdb_index::OwnedValue;
use std::sync::OnceLock;
use std::time::Duration;

/// Which version of a document a find-and-modify returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReturnDocument {
    /// As it was before the change. An upsert that inserts then returns nothing.
    #[default]
    Before,
    /// As it is after the change.
    After,
}

/// Documents are encoded as they are set. One that is invalid is reported by the call.
#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    sort: Option<Result<RawDocumentBuf>>,
    projection: Option<Result<RawDocumentBuf>>,
    hint: Option<Result<OwnedValue>>,
    array_filters: Option<Result<OwnedValue>>,
    variables: Option<Result<RawDocumentBuf>>,
    collation: Option<Result<RawDocumentBuf>>,
    /// Worked out once, so that `$rand` in a variable is the same in the filter and in the update.
    environment: OnceLock<Result<Environment>>,
    skip: u64,
    limit: u64,
    max_time: Duration,
    comment: Option<String>,
    /// `None` allows it.
    allow_disk_use: Option<bool>,
    pub upsert: bool,
    pub return_document: ReturnDocument,
}

fn checked<T>(setting: &Option<Result<T>>) -> Result<Option<&T>> {
    setting.as_ref().map(|setting| setting.as_ref().map_err(Clone::clone)).transpose()
}

fn parse_filter(filter: Document, environment: &Environment) -> Result<Filter> {
    // The commonest filter is not worth encoding and parsing.
    let id = match filter.iter().next().filter(|(name, _)| filter.len() == 1 && *name == "_id") {
        Some((_, id)) => encode_usual_id(id),
        None => None,
    };
    id.map_or_else(
        || Filter::parse_in(&encode_request(filter)?, environment),
        |id| Ok(Filter::of_id(id, environment.collation())),
    )
}

impl Settings {
    /// What the operation's filter, update, projection and pipeline are parsed in.
    #[inline]
    pub fn environment(&self, target: Target) -> Result<Environment> {
        if self.variables.is_none() && self.collation.is_none() {
            return Ok(Environment::default().with_collation(target.collation()?));
        }
        self.environment.get_or_init(|| self.given_environment(target)).clone()
    }

    fn given_environment(&self, target: Target) -> Result<Environment> {
        let given = parse_collation(checked(&self.collation)?.map(AsRef::as_ref))?;
        let environment =
            Environment::default().with_collation(given.map_or_else(|| target.collation(), Ok)?);
        let Some(definitions) = checked(&self.variables)? else { return Ok(environment) };
        environment.with_let(definitions, &Context { now: target.access.engine.clock().now() })
    }

    pub fn select(&self, target: Target, filter: Document) -> Result<Selection> {
        let mut selection = Selection::new(parse_filter(filter, &self.environment(target)?)?);
        selection.skip = self.skip;
        selection.limit = (self.limit > 0).then_some(self.limit);
        self.direct(target.access, &mut selection)?;
        Ok(selection)
    }

    /// Applies the settings that say how to search.
    pub fn direct(&self, access: Access, selection: &mut Selection) -> Result<()> {
        if let Some(comment) = &self.comment {
            tracing::debug!(comment);
        }
        selection.time_limit = TimeLimit::start(access.engine.clock(), self.max_time);
        let sort = checked(&self.sort)?.map(AsRef::as_ref);
        selection.set_order(sort, checked(&self.hint)?.map(OwnedValue::as_value))
    }

    pub fn projection(&self, target: Target) -> Result<Option<Projection>> {
        let Some(given) = checked(&self.projection)? else { return Ok(None) };
        parse_projection(Some(given), &self.environment(target)?)
    }

    pub fn manner(&self, first: ChunkSize) -> Manner {
        Manner {
            first,
            allows_disk: self.allow_disk_use.unwrap_or(true),
            guard: DateGuard::default(),
        }
    }

    pub fn array_filters(&self) -> Result<Option<&OwnedValue>> {
        checked(&self.array_filters)
    }
}

macro_rules! setter {
    (sort) => {
        setter! {
            /// The order, such as `doc! { "seen": -1 }`. An operation on one document takes the
            /// first in this order.
            sort(order: Document) = Some(encode_request(order))
        }
    };
    (projection) => {
        setter! {
            /// The fields to return, or to leave out.
            projection(fields: Document) = Some(encode_request(fields))
        }
    };
    (variables) => {
        setter! {
            /// MongoDB's `let`: values that expressions can use as `$$name`.
            variables(definitions: Document) = Some(encode_request(definitions))
        }
    };
    (allow_disk_use) => {
        setter! {
            /// Whether a sort or a group that outgrows its memory goes on in a scratch file, as it does
            /// by default, or fails.
            allow_disk_use(allowed: bool) = Some(allowed)
        }
    };
    (skip) => {
        setter! {
            /// Passes over this many matches first.
            skip(documents: u64) = documents
        }
    };
    (limit) => {
        setter! {
            /// Stops after this many matches. 0 means no limit, as in MongoDB.
            limit(documents: u64) = documents
        }
    };
    (upsert) => {
        setter! {
            /// Inserts a document if none matches.
            upsert(upsert: bool) = upsert
        }
    };
    (array_filters) => {
        setter! {
            /// The elements that each `$[name]` in the update stands for.
            array_filters(filters: Vec<Document>) = Some(encode_value(filters.into()))
        }
    };
    (return_document) => {
        setter! {
            /// Which version to return. The default is the one before the change.
            return_document(version: ReturnDocument) = version
        }
    };
    ($(#[$doc:meta])+ $name:ident($argument:ident: $kind:ty) = $value:expr) => {
        $(#[$doc])+
        #[must_use]
        pub fn $name(mut self, $argument: $kind) -> Self {
            self.0.$name = $value;
            self
        }
    };
}

macro_rules! options {
    ($($(#[$doc:meta])+ $name:ident { $($setting:ident),* })*) => {$(
        $(#[$doc])+
        #[derive(Clone, Debug, Default)]
        pub struct $name(pub(super) Settings);

        impl $name {
            $(setter!($setting);)*

            setter! {
                /// How strings compare, such as `doc! { "locale": "en", "strength": 2 }` to ignore
                /// case. The default is the collection's collation. Any but `"simple"` needs the cargo
                /// feature `collation`.
                collation(collation: Document) = Some(encode_request(collation))
            }
            setter! {
                /// The index to use, by name or by key. A sparse or partial index then gives only
                /// the documents that it holds.
                hint(index: impl Into<Bson>) = Some(encode_value(index.into()))
            }
            setter! {
                /// Fails with [`MAX_TIME_MS_EXPIRED`](crate::Code::MAX_TIME_MS_EXPIRED) after this
                /// much work. The time that a cursor waits for its reader does not count.
                max_time(limit: Duration) = limit
            }
            setter! {
                /// A label for the operation, which is logged through `tracing` at debug level.
                comment(label: impl Into<String>) = Some(label.into())
            }
        }
    )*};
}

options! {
    /// Options of `find_with`, `find_one_with` and `explain`.
    FindOptions { sort, projection, skip, limit, variables, allow_disk_use }
    /// Options of `count_documents_with`.
    CountOptions { skip, limit }
    /// Options of `distinct_with`.
    DistinctOptions {}
    /// Options of `aggregate_with`.
    AggregateOptions { variables, allow_disk_use }
    /// Options of `update_one_with`, `update_many_with` and `replace_one_with`.
    UpdateOptions { upsert, array_filters, sort, variables }
    /// Options of `delete_one_with` and `delete_many_with`.
    DeleteOptions { variables }
    /// Options of `find_one_and_update_with` and `find_one_and_replace_with`.
    FindOneAndUpdateOptions { upsert, return_document, array_filters, sort, projection, variables }
    /// Options of `find_one_and_delete_with`.
    FindOneAndDeleteOptions { sort, projection, variables }
}
