//! Harnesses that feed any bytes to the decoders. A panic, a hang or runaway memory is a failure.
//!
//! `fuzz/run` drives them with libFuzzer, and `tests/fuzz.rs` with a few seeded mutations.

mod exercise;
mod files;
mod offline;
mod sample;
pub mod seal;
mod shell;

/// One decoder.
#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Tries one input, and tells whether the decoder accepted it.
    pub run: fn(&[u8]) -> bool,
}

pub const SHELL: Target = Target { name: "shell", seeds: shell::seeds, run: shell::run };
pub const LOG: Target = Target { name: "log", seeds: files::log_seeds, run: files::log };
pub const SEGMENT: Target =
    Target { name: "segment", seeds: files::segment_seeds, run: files::segment };
pub const MANIFEST: Target =
    Target { name: "manifest", seeds: files::manifest_seeds, run: files::manifest };

pub const TARGETS: [Target; 4] = [SHELL, LOG, SEGMENT, MANIFEST];
