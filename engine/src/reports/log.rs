//! What an inspection reports of the log.

use bson::{DateTime, Document, RawDocumentBuf};
use serde::Serialize;

/// One log file.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LogFile {
    /// The file's name.
    pub file: String,
    /// Its size.
    pub bytes: u64,
    /// Its intact records.
    pub records: Vec<LogRecordSummary>,
    /// How many bytes after them are no record. Unless damage is reported, a crash tore them.
    pub unreadable_tail: u64,
}

/// One commit, or, without effects, a note of how much was durable.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LogRecordSummary {
    /// Where it begins in its file.
    pub offset: u64,
    /// Its length.
    pub bytes: u64,
    /// How many bytes between it and the record before are no record.
    pub unreadable_before: u64,
    /// How much of the file was durable when it was written.
    pub synced: u64,
    /// Whether it ends the file, so that the log goes on in the next.
    pub seal: bool,
    /// Whether it still counts.
    pub standing: Standing,
    /// What it does, in order.
    pub effects: Vec<LogEffect>,
}

/// What opening the store makes of a log record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    /// It is applied.
    Current,
    /// The segments hold its effects already, and its file is removed.
    Flushed,
    /// It comes after a break in the log, and is not applied.
    Stranded,
}

/// One step of a commit. A collection or index whose name is lost is called by its number, as `#7`.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "effect", rename_all = "camelCase")]
pub enum LogEffect {
    /// Stores a document in place of any other with its `_id`.
    Put {
        /// The collection.
        namespace: String,
        /// The document.
        document: RawDocumentBuf,
    },
    /// Deletes a document.
    Delete {
        /// The collection.
        namespace: String,
        /// `{_id: ...}`.
        key: RawDocumentBuf,
    },
    /// Expires the documents of earlier commits.
    Expire {
        /// The collection.
        namespace: String,
        /// The name of the TTL index.
        index: String,
        /// The latest date in its field that has expired.
        through: DateTime,
    },
    /// Creates a collection, or changes its name, options or indexes.
    Define {
        /// The collection.
        namespace: String,
        /// As `listCollections` shows them.
        options: Document,
        /// As `listIndexes` shows them.
        indexes: Vec<Document>,
    },
    /// Drops a collection.
    Drop {
        /// The collection.
        namespace: String,
    },
    /// The record passes its checksum, but this part of it makes no sense.
    Malformed {
        /// What is wrong.
        cause: String,
    },
}
