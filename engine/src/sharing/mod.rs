//! One store, many processes.
//!
//! The process that holds the directory's lock is the *owner*, and runs the engine. Whoever opens the
//! store later is a *guest*, and sends its calls through the owner's socket. When the owner leaves, a
//! guest takes its place. [`Seat::call`] is the one place that tells the two apart.
//!
//! | Side | File | Job |
//! | --- | --- | --- |
//! | both | `seat` | the role that this process has, and passing calls on |
//! | | `plan`, `attach` | what the store was opened with; getting a role by it |
//! | | `errand` | one call in one role, and what a lost reply means for it |
//! | | `attempts` | a tool's long job, in a store that keeps changing hands |
//! | | `kept` | a cursor's or a transaction's state, wherever that lies |
//! | | `transaction` | a closure transaction, in either role |
//! | owner | `ownership` | opening and closing the engine together with the socket |
//! | | `host`, `connections` | taking connections, and ending them at a close |
//! | | `reception`, `session` | the first message of a connection; a guest's calls |
//! | | `drivers` | a connection that goes on in MongoDB's protocol |
//! | guest | `guest` | sending calls, and telling a slow owner from a stopped one |
//! | between | `socket`, `greeting`, `channel`, `file_changes` | the socket, and what goes through it |
//!
//! # A write is never made twice
//!
//! A guest sends a write again only if it knows that the owner has not begun it: the socket did not take
//! all of it, or the answer was a *farewell*. An owner that closes finishes the writes that it has begun,
//! and answers all others with a farewell. If a connection just ends, the outcome is unknown, and the
//! error says so. Reads are simply sent again.

mod attach;
mod attempts;
mod channel;
mod connections;
mod drivers;
mod errand;
mod file_changes;
mod greeting;
mod guest;
mod host;
mod kept;
mod ownership;
mod plan;
mod reception;
mod seat;
mod session;
mod socket;
mod transaction;

pub(crate) use attach::here_or_there;
pub use attempts::Attempts;
pub(crate) use errand::Errand;
pub(crate) use file_changes::BackupTarget;
pub(crate) use kept::Kept;
pub(crate) use plan::Plan;
pub(crate) use seat::Seat;
pub(crate) use transaction::Locked;
