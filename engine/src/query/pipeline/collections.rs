//! What a pipeline asks of whoever holds the documents.

use super::FindPrefix;
use crate::Result;
use crate::query::Spill;
use bson::{DateTime, RawDocument};
use ebbdb_index::Value;
use std::any::Any;
use std::borrow::Cow;

/// The documents that a pipeline begins with.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    /// Those that the caller has selected from the aggregation's own collection.
    Own,
    /// Those that a find gives in a collection of the same database.
    Other(&'a str, &'a FindPrefix),
}

/// A stored document.
pub(crate) struct Stored<'a> {
    pub document: Cow<'a, RawDocument>,
    pub stamp: Stamp,
}

/// When something was read, which tells how long it can be trusted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub call: u64,
    pub epoch: u64,
    /// No later than the earliest deadline in it.
    pub until: DateTime,
}

#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// Counts the calls in which the cursor's reader has asked for results.
    pub call: u64,
    /// Another after each write to the store.
    pub epoch: u64,
    /// Counts the reads that were void, and were made again. What is kept from one must go.
    pub retries: u64,
    pub now: DateTime,
}

impl Stamp {
    /// Whether what was read may be handed out at `moment` without another look.
    pub fn holds(self, moment: Moment) -> bool {
        self.call == moment.call || (self.epoch == moment.epoch && moment.now < self.until)
    }
}

impl Moment {
    pub fn stamp(self, until: DateTime) -> Stamp {
        Stamp { call: self.call, epoch: self.epoch, until }
    }
}

/// A read that can go on in a later call, and pins nothing meanwhile.
pub(crate) trait Reading: Any + Send {
    fn held_bytes(&self) -> usize;
}

/// Shown each document, until it returns false.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Stored) -> Result<bool>;

/// The store, during one call. A collection that does not exist is empty.
pub(crate) trait Collections {
    fn moment(&self) -> Result<Moment>;

    /// Shows `look` the store as it is at one moment. It may be called more than once, and then only
    /// the last time counts.
    fn at_one_moment(&self, look: &mut dyn FnMut(&dyn Collections) -> Result<()>) -> Result<()>;

    /// Only within [`Collections::at_one_moment`]. With `in_any_order` the documents may come as they
    /// lie, which changes with time; the result says whether they did.
    fn each(&self, input: Input, in_any_order: bool, visit: Visit) -> Result<bool>;

    /// The document with this `_id`, if it passes the input's filter.
    fn get(&self, input: Input, id: Value) -> Result<Option<Stored<'static>>>;

    /// `None` if there is no such collection.
    fn open(&self, input: Input) -> Result<Option<Box<dyn Reading>>>;

    /// The next document of a reading that [`Collections::open`] has begun, as it is in this call.
    fn next(&self, reading: &mut dyn Reading) -> Result<Option<Stored<'static>>>;

    /// For each turn of a loop. It fails once the operation's time is up.
    fn check_time(&self) -> Result<()>;

    fn spill(&self) -> &Spill;
}
