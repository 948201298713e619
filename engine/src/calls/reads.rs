//! Reads that give their whole answer at once.

use super::message::message;
use super::settings::{Settings, Wanted};
use super::{Call, Site};
use crate::offline::NoDeadline;
use crate::open_store::Operation;
use crate::operations::{Verbosity, explain, read};
use crate::storage::UnixMillis;
use crate::{Expiry, Result};
use bson::{Document, RawDocumentBuf};
use ebbdb_index::OwnedValue;

#[derive(Clone)]
pub(crate) struct Get {
    pub id: OwnedValue,
}

message!(Get { id });

impl Call<'_> for Get {
    const NAME: &'static str = "get";
    const OPERATION: Option<Operation> = Some(Operation::Find);
    type Reply = Option<RawDocumentBuf>;

    #[inline]
    fn run(self, site: Site<'_>) -> Result<Self::Reply> {
        read::get(site.target()?, self.id.as_value())
    }
}

#[derive(Clone)]
pub(crate) struct FindOne {
    pub filter: Wanted,
    pub settings: Settings,
}

message!(FindOne { filter, settings });

impl Call<'_> for FindOne {
    const NAME: &'static str = "findOne";
    const OPERATION: Option<Operation> = Some(Operation::Find);
    type Reply = Option<RawDocumentBuf>;

    fn run(self, site: Site<'_>) -> Result<Self::Reply> {
        let target = site.target()?;
        let mut selection = self.settings.select(target, self.filter)?;
        selection.limit = Some(1);
        read::find_one(target, &selection, self.settings.projection(target)?.as_ref())
    }
}

#[derive(Clone)]
pub(crate) struct Count {
    pub filter: Wanted,
    pub settings: Settings,
}

message!(Count { filter, settings });

impl Call<'_> for Count {
    const NAME: &'static str = "count";
    const OPERATION: Option<Operation> = Some(Operation::Aggregate);
    type Reply = u64;

    fn run(self, site: Site<'_>) -> Result<u64> {
        let target = site.target()?;
        read::count(target, &self.settings.select(target, self.filter)?)
    }
}

#[derive(Clone)]
pub(crate) struct Distinct<'a> {
    pub path: &'a str,
    pub filter: Wanted,
    pub settings: Settings,
}

message!(Distinct<'a> { path, filter, settings });

impl<'a> Call<'a> for Distinct<'a> {
    const NAME: &'static str = "distinct";
    const OPERATION: Option<Operation> = Some(Operation::Aggregate);
    type Reply = Vec<OwnedValue>;

    fn run(self, site: Site<'_>) -> Result<Self::Reply> {
        let target = site.target()?;
        read::distinct(target, self.path, &self.settings.select(target, self.filter)?)
    }
}

#[derive(Clone)]
pub(crate) struct Explain {
    pub filter: Wanted,
    pub settings: Settings,
}

message!(Explain { filter, settings });

impl Call<'_> for Explain {
    const NAME: &'static str = "explain";
    type Reply = Document;

    fn run(self, site: Site<'_>) -> Result<Document> {
        let target = site.target()?;
        self.settings.projection(target)?;
        explain(target, &self.settings.select(target, self.filter)?, Verbosity::Execution)
    }
}

#[derive(Clone)]
pub(crate) struct ExpiryOf {
    pub document: RawDocumentBuf,
}

message!(ExpiryOf { document });

impl Call<'_> for ExpiryOf {
    const NAME: &'static str = "expiryOf";
    type Reply = Expiry;

    fn run(self, site: Site<'_>) -> Result<Expiry> {
        let (target, document) = (site.target()?, ebbdb_index::validate(self.document.as_bytes())?);
        target.access.read(|snapshot| {
            let Some(def) = snapshot.table(target.namespace).map(|reader| reader.def()) else {
                return Ok(Expiry::NoTtlIndex);
            };
            Ok(match def.deadline(document) {
                UnixMillis::NEVER => NoDeadline::most_telling(def, document)
                    .map_or(Expiry::NoTtlIndex, |reason| Expiry::Never(reason.into())),
                deadline => Expiry::At(deadline.into()),
            })
        })
    }
}
