//! The reports on a store's files: its segments and its log.

use super::{Inspection, look};
use crate::Result;
use crate::reports::{LogFile, SegmentSummary};
use crate::storage::inspect;
use bson::DateTime;
use serde::Serialize;
use std::path::Path;

/// Lists the segments as they will be at `now`. Without a manifest, nothing that it alone knew to be
/// dead shows as dead.
pub fn inspect_segments(dir: impl AsRef<Path>, now: DateTime) -> Result<Inspection<Segments>> {
    look(dir.as_ref(), now, |_, inspector, fault| {
        Ok(Segments { segments: inspector.segments(fault)? })
    })
}

/// Decodes every intact record of every log file, with or without a manifest.
pub fn inspect_log(dir: impl AsRef<Path>, now: DateTime) -> Result<Inspection<Log>> {
    look(dir.as_ref(), now, |engine, inspector, fault| {
        Ok(Log { files: inspect::log_files(engine, inspector, fault)? })
    })
}

/// What [`inspect_segments`] finds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Segments {
    /// By collection, and then by first deadline.
    pub segments: Vec<SegmentSummary>,
}

/// What [`inspect_log`] finds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Log {
    /// Oldest first.
    pub files: Vec<LogFile>,
}
