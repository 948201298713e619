//! What `ebb inspect`, `ebb why` and `ebb top` find, as text for people. Each function gives lines, which
//! whoever prints them escapes.

mod clock;
mod contents;
mod expiries;
mod explanation;
mod log;
mod segments;
mod top;
mod words;

pub(crate) use clock::{clock_doubt, end_of_doubt};
pub(crate) use contents::contents;
pub(crate) use expiries::expiries;
pub(crate) use explanation::{explanations, not_found};
pub(crate) use log::log;
pub(crate) use segments::segments;
pub(crate) use top::top;
pub(crate) use words::{evidence, in_shell};

use crate::render::report::{counted, instant};
use ebbdb::offline::{Inspection, UnreadableSegment};
use std::path::Path;

/// Which store this is, as of when, and how it was left.
pub(crate) fn heading<T>(dir: &Path, inspection: &Inspection<T>) -> Vec<String> {
    let mut lines = vec![format!("{} at {}", dir.display(), instant(inspection.now))];
    if let Some(doubt) = &inspection.clock_doubt {
        lines.extend([format!("The {}.", clock_doubt(doubt)), end_of_doubt(doubt)]);
    }
    if let Some(process) = inspection.owner {
        lines.push(format!("Open in process {process}."));
    }
    if inspection.commits_in_log > 0 {
        let commits = counted(inspection.commits_in_log, "commit");
        lines.push(format!("Not closed cleanly: the log holds {commits}, included here."));
    }
    if inspection.damage.iter().any(|damage| damage.file == "manifest") {
        lines.push(
            "Without the manifest, what was deleted, overwritten, dropped or expired may pass for live.".into(),
        );
    }
    lines.push(String::new());
    lines
}

fn unreadable(segment: &UnreadableSegment) -> String {
    format!("unreadable, {}", counted(segment.documents, "document"))
}

fn indented(lines: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| if line.is_empty() { line } else { format!("  {line}") })
}
