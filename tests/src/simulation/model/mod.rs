//! What a store should hold, in plain lists. It shares no code with the engine.
//!
//! Times are milliseconds from the start of the simulation.

mod document;
mod history;
mod index;
mod state;
mod table;

pub use document::{Fields, GROUPS, KEYS, Version, markers_in};
pub use history::History;
pub use index::{Field, Index, Stage};
pub use state::{Name, State};
pub use table::{Cap, Delivery, Duplicate, Table};
