//! The reports on a store's files: its segments and its log.

use super::{Inspection, Look, Sight, look};
use crate::Result;
use crate::calls::Silent;
use crate::calls::inspections::{InspectLog, InspectSegments};
use crate::reports::{LogFile, SegmentSummary};
use crate::storage::inspect;
use bson::DateTime;
use serde::Serialize;
use std::path::Path;

/// Lists the segments as they will be at `now`. Without a manifest, nothing that it alone knew to be
/// dead shows as dead.
pub fn inspect_segments(dir: impl AsRef<Path>, now: DateTime) -> Result<Inspection<Segments>> {
    look(dir.as_ref(), &InspectSegments { now }, &mut Silent)
}

impl Look for InspectSegments {
    type Found = Segments;

    fn find(&self, Sight { inspector, fault, .. }: Sight) -> Result<Segments> {
        Ok(Segments { segments: inspector.segments(fault)? })
    }
}

/// Decodes every intact record of every log file, with or without a manifest.
pub fn inspect_log(dir: impl AsRef<Path>, now: DateTime) -> Result<Inspection<Log>> {
    look(dir.as_ref(), &InspectLog { now }, &mut Silent)
}

impl Look for InspectLog {
    type Found = Log;

    fn find(&self, Sight { engine, inspector, fault, .. }: Sight) -> Result<Log> {
        Ok(Log { files: inspect::log_files(engine, inspector, fault)? })
    }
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
