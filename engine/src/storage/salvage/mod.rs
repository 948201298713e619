//! Finding all the damage in a store, and copying what is left of it into a new one.
//!
//! | File | Job |
//! | --- | --- |
//! | `inventory` | the files that a store has and should have, and what was found wrong with them |
//! | `verify`, `trees` | checking every file, and each segment's trees against its documents |
//! | `search` | searching every file for a text |
//! | `repair` | choosing the versions that a repair keeps |
//! | `plan`, `definitions`, `logged` | what it learns first: of the catalog, and from the log |
//! | `new_store` | writing the new store |
//!
//! Memory holds the manifest, the log and the keys of one segment at a time.

mod definitions;
mod inventory;
mod logged;
mod new_store;
mod plan;
mod repair;
mod search;
mod trees;
mod verify;

pub use repair::repair;
pub use search::search;
#[cfg(feature = "simulation")]
pub use search::unpacked;
pub use verify::{verify, verify_open};
