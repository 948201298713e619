//! Opening a cursor, and taking its results. Its state is its [`Results`].

use super::message::message;
use super::settings::{Settings, Wanted};
use super::{Call, Effect, Site, state_as};
use crate::Result;
use crate::commands::writes_its_results;
use crate::open_store::Operation;
use crate::operations::Access;
use crate::operations::cursor::{ChunkSize, Demand, Results, split_pipeline};
use crate::query::Pipeline;
use bson::RawDocumentBuf;
use ebbdb_index::OwnedValue;

/// Small, for a reader that wants only the first few. It grows with what has been taken.
const FIRST_READ_AHEAD: usize = 32;
/// What one reply may carry from a store that does not change.
const BATCH: Demand = Demand { documents: 1000, bytes: 1 << 20, read_ahead: 1000 };

#[derive(Clone)]
pub(crate) struct Open {
    pub query: Query,
    pub settings: Settings,
}

#[derive(Clone)]
pub(crate) enum Query {
    Find(Wanted),
    Aggregate(OwnedValue),
}

message!(Open { query, settings });
message!(enum Query { 0 => Find(filter), 1 => Aggregate(stages) });

impl Call<'_> for Open {
    const NAME: &'static str = "openCursor";
    type Reply = ();

    fn nature(&self) -> (Effect, Option<Operation>) {
        let Query::Aggregate(stages) = &self.query else {
            return (Effect::Reads, Some(Operation::Find));
        };
        let writes = writes_its_results(stages.as_value());
        (if writes { Effect::Writes } else { Effect::Reads }, Some(Operation::Aggregate))
    }

    fn run(self, site: Site<'_>) -> Result<()> {
        let (target, settings) = (site.target()?, &self.settings);
        let mut results = match self.query {
            Query::Find(filter) => {
                let selection = settings.select(target, filter)?;
                // A reader that sets a limit means to take that many.
                let limit = selection.limit.and_then(|limit| usize::try_from(limit).ok());
                let manner = settings.manner(ChunkSize::ahead(limit.unwrap_or(FIRST_READ_AHEAD)));
                Results::find(target, selection, settings.projection(target)?, manner)?
            }
            Query::Aggregate(stages) => {
                let pipeline = Pipeline::parse(stages.as_value(), &settings.environment(target)?)?;
                let (mut selection, rest) = split_pipeline(pipeline);
                settings.direct(target.access, &mut selection)?;
                let manner = settings.manner(ChunkSize::ahead(FIRST_READ_AHEAD));
                Results::aggregate(target, selection, rest, manner)?
            }
        };
        results.end_call();
        *site.state = (!results.has_ended()).then(|| Box::new(results) as _);
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Next {
    /// How many results the reader has had.
    pub taken: u64,
}

/// The next result, as it is at this moment.
#[derive(Default)]
pub(crate) struct Page {
    pub first: Option<RawDocumentBuf>,
    /// Further ones, only from a store that is frozen. In any other they could expire on the way.
    pub rest: Vec<RawDocumentBuf>,
}

impl Page {
    fn of_batch(results: &mut Results, access: Access) -> Result<Self> {
        let mut page = Self::default();
        let delivered = results.deliver(access, BATCH, |document| match page.first {
            None => page.first = Some(document),
            Some(_) => page.rest.push(document),
        });
        delivered.map(|()| page)
    }
}

message!(Next { taken });
message!(Page { first, rest });

impl Call<'_> for Next {
    const NAME: &'static str = "next";
    type Reply = Page;

    #[inline]
    fn run(self, site: Site<'_>) -> Result<Page> {
        let read_ahead = (self.taken as usize).saturating_mul(2).max(FIRST_READ_AHEAD);
        let results = state_as::<Results>(site.state)?;
        let page = if site.store.is_frozen() {
            Page::of_batch(results, site.access)
        } else {
            results.next(site.access, read_ahead).map(|first| Page { first, rest: Vec::new() })
        };
        if results.has_ended() {
            *site.state = None;
        }
        page
    }
}
