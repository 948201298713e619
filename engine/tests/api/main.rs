//! The typed API and the commands, as a program uses them.

#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

mod cache;
mod cache_values;
mod collations;
mod commands;
mod concurrency;
mod cursor_limits;
mod cursors;
mod date_guard;
mod documents;
pub(crate) mod fixture;
mod guards;
mod indexes;
mod locks;
mod misnamed_dates;
mod moving_keys;
mod one_moment;
mod pipelines;
mod planner;
mod same_answer;
mod schemas;
mod size_limits;
mod transactions;
mod writes;
