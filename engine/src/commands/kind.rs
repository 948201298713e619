//! What a command does to the store, which decides where it may run.

use super::table;

/// What a command does to the store. Transactions and replica sets go by this, not by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandKind {
    /// It queries a collection's documents. It can be part of a transaction.
    Query,
    /// It reads anything else, such as the catalog, statistics or the next batch of a cursor.
    OtherRead,
    /// It inserts, changes or deletes documents. It can be part of a transaction, or share a commit
    /// with other clients' writes.
    DocumentWrite,
    /// It creates, changes or drops collections or indexes, in commits of its own.
    CatalogWrite,
    /// It concerns only this process, so any member of a replica set runs it, in any state.
    Local,
}

impl CommandKind {
    /// The kind of the command `name`, in any of its spellings. `None` if the store has no such one.
    pub fn of(name: &str) -> Option<Self> {
        table::get(name.as_bytes()).map(|command| command.kind)
    }
}
