//! Tests of the `ebb` program, in one binary so that it links once.

#![cfg(test)]

mod backup;
mod binary;
mod dates;
mod folder;
mod inspect;
mod literals;
mod rendering;
mod salvage;
mod scripts;
mod support;
mod transcripts;
mod why;
