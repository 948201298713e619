//! The options of the `_with` methods. Each type offers the settings that its operation has.

use super::codec::encode_value;
use crate::Durability;
use crate::calls::settings::Settings;
use crate::operations::values::encode_request;
use bson::{Bson, Document};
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
    (durability) => {
        setter! {
            /// How durable the write is when it returns, whatever the store's and the collection's are.
            durability(durability: Durability) = Some(durability)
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
    UpdateOptions { upsert, array_filters, sort, variables, durability }
    /// Options of `delete_one_with` and `delete_many_with`.
    DeleteOptions { variables, durability }
    /// Options of `find_one_and_update_with` and `find_one_and_replace_with`.
    FindOneAndUpdateOptions { upsert, return_document, array_filters, sort, projection, variables, durability }
    /// Options of `find_one_and_delete_with`.
    FindOneAndDeleteOptions { sort, projection, variables, durability }
}
