//! The reports on a store's files: its segments and its log.

use super::{Inspection, look};
use crate::Result;
use crate::stats::Amount;
use bson::{DateTime, Document, RawDocumentBuf};
use serde::Serialize;
use std::path::Path;

/// Lists the segments as they will be at `now`. Without a manifest, nothing that it alone knew to be
/// dead shows as dead.
pub fn inspect_segments(dir: impl AsRef<Path>, now: DateTime) -> Result<Inspection<Segments>> {
    look(dir.as_ref(), now, |_, survey, fault| Ok(Segments { segments: survey.segments(fault)? }))
}

/// Decodes every intact record of every log file, with or without a manifest.
pub fn inspect_log(dir: impl AsRef<Path>, now: DateTime) -> Result<Inspection<Log>> {
    look(dir.as_ref(), now, |engine, survey, fault| {
        Ok(Log { files: engine.log_files(survey, fault)? })
    })
}

/// What [`inspect_segments`] finds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Segments {
    /// By collection, and then by first deadline.
    pub segments: Vec<SegmentSummary>,
}

/// One segment file.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SegmentSummary {
    /// The file's name.
    pub file: String,
    /// Its collection, as `database.collection`.
    pub namespace: String,
    /// The file's size.
    pub bytes: u64,
    /// The documents that reads see.
    pub live: Amount,
    /// Those that have reached their deadline.
    pub expired: Amount,
    /// Those that were deleted or overwritten.
    pub dead: Amount,
    /// The dead ones' share of all its documents' bytes, from 0 to 1.
    pub dead_share: f64,
    /// The earliest deadline among all of them, under the present lifetimes.
    pub first_deadline: Option<DateTime>,
    /// The latest one.
    pub last_deadline: Option<DateTime>,
    /// How many have none, and so keep the file from expiring as a whole.
    pub without_deadline: u64,
}

/// A segment that the manifest lists, and that is missing or too damaged to open.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UnreadableSegment {
    /// The file's name.
    pub file: String,
    /// Its collection, as `database.collection`.
    pub namespace: String,
    /// The size that it should have.
    pub bytes: u64,
    /// Its documents, expired or not, that the manifest does not have as deleted or overwritten.
    pub documents: u64,
}

/// What [`inspect_log`] finds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Log {
    /// Oldest first.
    pub files: Vec<LogFile>,
}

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
    pub records: Vec<LogRecord>,
    /// How many bytes after them are no record. Unless damage is reported, a crash tore them.
    pub unreadable_tail: u64,
}

/// One commit, or, without effects, a note of how much was durable.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LogRecord {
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
