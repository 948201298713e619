//! Writing. One writer at a time plans an operation into plain effects, which go to the log as one
//! record. Recovery and replicas apply the same effects with the same code.
//!
//! Start with `commit`, which has the ordinary commit from top to bottom.
//!
//! | File | Job |
//! | --- | --- |
//! | `commit`, `writer` | the locks, what they guard, and the steps of a commit |
//! | `transaction` | the commit of a user's closure, which may take long |
//! | `open_transaction`, `private`, `journal` | a transaction without a lock, its writes, and what it is checked against |
//! | `turns` | taking turns, for writes that search without the lock |
//! | `clock_step` | the step before a commit, if the clock has stepped back |
//! | `backlog` | the commits that move documents for `expireInto` |
//! | `proposal` | the steps that take the place of logging in a replica set |
//! | `batch` | a commit while it is planned, and undoing it |
//! | `documents`, `definitions`, `expiry`, `delivery`, `revocation` | planning each kind of change |
//! | `capped`, `limits`, `eviction` | keeping a capped collection to its limits, and others to their size limits |
//! | `events`, `history` | what change streams are told, and storing that |
//! | `system` | the store's own collections |
//! | `effect`, `apply` | what a log record holds, and what each effect does |

mod apply;
pub mod backlog;
mod batch;
mod capped;
pub mod clock_step;
mod commit;
mod definitions;
mod delivery;
mod documents;
mod effect;
mod events;
mod eviction;
pub mod expiry;
mod history;
mod journal;
mod limits;
mod open_transaction;
mod private;
pub mod proposal;
mod revocation;
mod system;
pub mod transaction;
mod turns;
mod writer;

pub use batch::{Batch, COMMIT_BYTES, Workload};
pub use commit::{Caller, Committer};
pub use delivery::WRAPPER_BYTES;
pub use effect::Effect;
pub use eviction::is_over_a_limit;
pub use open_transaction::OpenTransaction;
pub use turns::Turn;
pub use writer::Writer;
