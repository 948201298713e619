//! Writing. One writer at a time plans an operation into plain effects, which go to the log as one
//! record. Recovery applies the same effects with the same code.

mod apply;
mod batch;
mod commit;
mod definitions;
mod delivery;
mod documents;
mod effect;
mod proposal;
mod revocation;

pub use batch::Batch;
pub use commit::{Caller, Writer};
pub use delivery::WRAPPER_BYTES;
pub use effect::Effect;
