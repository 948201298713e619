//! Tests of the `ebb` program, in one binary so that it links once.

#![cfg(test)]

mod backup;
mod binary;
mod bulk_failures;
mod confirmation;
mod dates;
mod dump;
mod folder;
mod future_dates;
mod import;
mod inspect;
mod literals;
mod manual;
mod rendering;
mod salvage;
mod scripts;
mod support;
mod transcripts;
mod why;
