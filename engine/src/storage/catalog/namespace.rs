//! The name of a collection, with that of its database.

use std::fmt;
use std::sync::Arc;

/// A collection's full name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Namespace {
    full: Arc<str>,
    dot: usize,
}

impl Namespace {
    /// Joins two names that the caller has checked.
    pub fn new(database: &str, collection: &str) -> Self {
        Self { full: [database, ".", collection].concat().into(), dot: database.len() }
    }

    /// Both names, with a dot between them.
    pub fn full(&self) -> &str {
        &self.full
    }

    pub fn database(&self) -> &str {
        &self.full[..self.dot]
    }

    pub fn collection(&self) -> &str {
        &self.full[self.dot + 1..]
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.full)
    }
}
