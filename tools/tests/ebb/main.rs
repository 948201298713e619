//! Tests of the `ebb` program, in one binary so that it links once.

#![cfg(test)]

mod binary;
mod dates;
mod literals;
mod rendering;
mod scripts;
mod support;
mod transcripts;
