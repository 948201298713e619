//! The ways in which the obvious implementation breaks a promise, each with its own test.

mod changed_lifetimes;
mod commits_in_flight;
mod cursors;
mod full_disk;
mod log_damage;
mod merged_parts;
mod rewrites;
mod unique_keys;
