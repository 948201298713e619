//! Following a change stream or a capped collection. The state is an [`Endless`] cursor.
//!
//! Each reply tells the place that has been reached, so a feed can go on with another owner.

use super::message::message;
use super::settings::{Settings, Wanted};
use super::{Call, Effect, Site, state_as};
use crate::open_store::Operation;
use crate::operations::cursor::Demand;
use crate::operations::follow::{
    self, ChangeOptions, Changes, Endless, FullDocument, Start, Tail, Watched,
};
use crate::{Code, Error, Result};
use bson::RawDocumentBuf;
use ebbdb_index::OwnedValue;
use std::time::Duration;

/// The longest wait of one call, so that no call keeps a store from changing hands.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Follow {
    pub source: Source,
    /// Where to go on. For a change stream this is its resume token.
    pub place: Option<RawDocumentBuf>,
}

#[derive(Clone)]
pub(crate) enum Source {
    /// Of the call's collection if it has one, or else of `database`, or else of the store.
    Changes {
        database: Option<String>,
        stages: OwnedValue,
        full_document: FullDocument,
    },
    Tail(Wanted),
}

message!(Follow { source, place });
message!(enum Source { 0 => Changes { database, stages, full_document }, 1 => Tail(filter) });
message!(enum FullDocument { 0 => Nothing, 1 => Lookup });

impl Call<'_> for Follow {
    const NAME: &'static str = "follow";
    type Reply = RawDocumentBuf;

    fn nature(&self) -> (Effect, Option<Operation>) {
        match self.source {
            Source::Changes { .. } => (Effect::Maintains, Some(Operation::Aggregate)),
            Source::Tail(_) => (Effect::Reads, Some(Operation::Find)),
        }
    }

    fn run(self, site: Site<'_>) -> Result<RawDocumentBuf> {
        let cursor: Box<dyn Endless> = match self.source {
            Source::Changes { database, stages, full_document } => {
                let wider = database.as_deref().map_or(Watched::Store, Watched::Database);
                let watched = site.collection.map_or(wider, Watched::Collection);
                let stages = stages.as_value().as_array().unwrap_or_default().map(|(_, it)| it);
                let start = self.place.as_deref().map_or(Start::Now, Start::After);
                let options = ChangeOptions { start, full_document, ..Default::default() };
                Box::new(Changes::open(site.store.engine(), watched, stages, options)?)
            }
            Source::Tail(filter) => {
                let selection = Settings::default().select(site.target()?, filter)?;
                let mut tail = Tail::open(site.target()?, selection, None)?.ok_or_else(|| {
                    let message = "there is no such collection: create it as a capped one first";
                    Error::refused(Code::NAMESPACE_NOT_FOUND, message)
                })?;
                self.place.iter().try_for_each(|place| tail.go_to(place))?;
                Box::new(tail)
            }
        };
        let place = cursor.place();
        *site.state = Some(Box::new(cursor));
        Ok(place)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Await {
    pub patience: Duration,
}

message!(Await { patience });

impl Call<'_> for Await {
    const NAME: &'static str = "await";
    /// The next result if one came, and the place after it.
    type Reply = (Option<RawDocumentBuf>, RawDocumentBuf);

    fn run(self, site: Site<'_>) -> Result<Self::Reply> {
        let cursor = &mut **state_as::<Box<dyn Endless>>(site.state)?;
        let one = Demand { documents: 1, bytes: usize::MAX, read_ahead: 1 };
        let patience = self.patience.min(LONGEST_WAIT);
        let results = follow::next_results(cursor, site.store.engine(), one, patience);
        let place = cursor.place();
        if results.is_err() || cursor.has_ended() {
            *site.state = None;
        }
        Ok((results?.pop(), place))
    }
}
