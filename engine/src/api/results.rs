//! What writes report.

use bson::Bson;

/// The result of [`Collection::insert_one`](super::Collection::insert_one).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InsertOneResult {
    /// The document's `_id`: a new `ObjectId` if it had none.
    pub inserted_id: Bson,
}

/// The result of [`Collection::insert_many`](super::Collection::insert_many).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InsertManyResult {
    /// Each document's `_id`, in the order given.
    pub inserted_ids: Vec<Bson>,
}

/// The result of an update or a replacement.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UpdateResult {
    /// How many documents the filter matched.
    pub matched_count: u64,
    /// How many of those are now different. As in MongoDB, a replacement that has no `_id` always
    /// counts.
    pub modified_count: u64,
    /// The `_id` of the document that an upsert inserted.
    pub upserted_id: Option<Bson>,
}

/// The result of a delete.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeleteResult {
    /// How many documents were deleted.
    pub deleted_count: u64,
}
