//! The writes of a cache and of its locks.

use super::message::message;
use super::{Call, Effect, Site};
use crate::Result;
use crate::open_store::Operation;
use crate::operations::cache::{self, Step, Until};
use bson::RawDocument;
use ebbdb_index::OwnedValue;

message!(enum Until { 0 => Removed, 1 => After(lifetime), 2 => At(date) });

#[derive(Clone, Copy)]
pub(crate) struct Put<'a> {
    /// It has been validated, and has no deadline yet.
    pub entry: &'a RawDocument,
    pub until: Until,
    pub replaces: bool,
}

message!(Put<'a> { entry, until, replaces });

impl<'a> Call<'a> for Put<'a> {
    const NAME: &'static str = "put";
    const EFFECT: Effect = Effect::Writes;
    const OPERATION: Option<Operation> = Some(Operation::Update);
    type Reply = bool;

    fn run(self, site: Site<'_>) -> Result<bool> {
        cache::put(site.target()?, self.entry, self.until, self.replaces)
    }
}

#[derive(Clone)]
pub(crate) struct Increment {
    pub key: OwnedValue,
    pub by: OwnedValue,
    pub start: Option<(OwnedValue, Until)>,
    pub takes_floats: bool,
}

message!(Increment { key, by, start, takes_floats });

impl Call<'_> for Increment {
    const NAME: &'static str = "increment";
    const EFFECT: Effect = Effect::Writes;
    const OPERATION: Option<Operation> = Some(Operation::FindAndModify);
    type Reply = Option<OwnedValue>;

    fn run(self, site: Site<'_>) -> Result<Self::Reply> {
        let start = self.start.as_ref().map(|(value, until)| (value.as_value(), *until));
        cache::increment(
            site.target()?,
            self.key.as_value(),
            Step { by: self.by.as_value(), takes_floats: self.takes_floats },
            start,
        )
    }
}

#[derive(Clone)]
pub(crate) struct Acquire {
    pub key: OwnedValue,
    pub until: Until,
    pub request: i64,
}

message!(Acquire { key, until, request });

impl Call<'_> for Acquire {
    const NAME: &'static str = "acquire";
    const EFFECT: Effect = Effect::Writes;
    const OPERATION: Option<Operation> = Some(Operation::Insert);
    /// The fencing token.
    type Reply = Option<i64>;

    fn run(self, site: Site<'_>) -> Result<Self::Reply> {
        cache::acquire(site.target()?, self.key.as_value(), self.until, self.request)
    }
}
