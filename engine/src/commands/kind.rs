//! What a command does to the store, which decides where it may run.

use super::{follow, table};
use crate::operations::values::integer;
use bson::RawDocument;
use ebbdb_index::{Value, field};
use std::time::Duration;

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

/// Whether `command` is an `aggregate` that begins with `$changeStream`.
pub fn opens_change_stream(command: &RawDocument) -> bool {
    field(command, "aggregate").is_some() && follow::stream_options(command).is_some()
}

/// The `maxTimeMS` of `command`, if it sets a limit.
pub fn max_time(command: &RawDocument) -> Option<Duration> {
    let millis = field(command, "maxTimeMS").and_then(integer).filter(|millis| *millis > 0)?;
    Some(Duration::from_millis(millis.cast_unsigned()))
}

/// Whether `pipeline` ends in `$out` or `$merge`.
pub(crate) fn writes_its_results(pipeline: Value) -> bool {
    let last = || pipeline.as_array()?.last()?.1.as_document();
    last().is_some_and(|last| field(last, "$out").or(field(last, "$merge")).is_some())
}

impl CommandKind {
    /// The kind of `command`, whose name is `name`. An `aggregate` that writes its results counts as
    /// changing the catalog, since it takes commits of its own.
    pub fn of_command(name: &str, command: &RawDocument) -> Option<Self> {
        if name == "aggregate" && field(command, "pipeline").is_some_and(writes_its_results) {
            Some(Self::CatalogWrite)
        } else {
            Self::of(name)
        }
    }

    /// The kind of the command `name`, in any of its spellings. `None` if the store has no such one.
    pub fn of(name: &str) -> Option<Self> {
        table::get(name.as_bytes()).map(|command| command.kind)
    }
}
