//! What EbbDB promises, as examples. Times are milliseconds from the start of each test.

mod background_failures;
mod backups;
mod bad_input;
mod bulks;
mod cheap;
mod clock_in_doubt;
mod concerns;
mod corners;
mod delivered;
mod directory;
mod durability;
mod erased;
mod erased_in_place;
mod eviction;
mod exact;
mod finality;
mod index_builds;
mod long_searches;
mod long_writes;
mod lost_directory;
mod many_collections;
mod open_transactions;
mod real_directory;
mod searches;
mod sessions;
mod size_on_disk;
mod stats;
mod stored_formats;
mod traps;
mod watching;

/// No documents, in a form that `assert_eq!` can compare with a list of `_id`s.
const NONE: [i32; 0] = [];
