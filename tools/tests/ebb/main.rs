//! Tests of the `ebb` program, in one binary so that it links once.

#![cfg(test)]

mod archives;
mod backup;
mod binary;
mod bulk_failures;
mod confirmation;
mod dates;
mod dump;
mod folder;
mod future_dates;
mod grep;
mod history;
mod import;
#[cfg(unix)]
mod in_use;
mod inspect;
mod literals;
mod manual;
mod old_dumps;
mod read_only;
mod rendering;
mod salvage;
mod schemas;
mod scripts;
mod support;
mod tables;
mod targets;
mod transcripts;
mod why;
mod wrappers;
mod wrong_clock;
