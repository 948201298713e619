//! Calls on indexes, collections and databases.

use super::message::message;
use super::{Call, Effect, Site};
use crate::open_store::Operation;
use crate::operations::collections::{self, CapLimits, CollectionOptions};
use crate::operations::indexes::{self, IndexChange, IndexRef, IndexSpec, UnknownOptions};
use crate::operations::{EvictionOptions, ExpiryOptions, limit_store, names};
use crate::{Result, TtlPreview};
use bson::{Document, RawDocument, RawDocumentBuf};

fn parse(spec: &RawDocument) -> Result<IndexSpec> {
    IndexSpec::parse(spec, UnknownOptions::Refuse)
}

fn change(index: &str, expire_after_secs: Option<i64>, hidden: Option<bool>) -> IndexChange<'_> {
    IndexChange { index: IndexRef::Name(index), expire_after_secs, hidden }
}

#[derive(Clone)]
pub(crate) struct CreateIndexes {
    pub specs: Vec<RawDocumentBuf>,
}

message!(CreateIndexes { specs });

impl Call<'_> for CreateIndexes {
    const NAME: &'static str = "createIndexes";
    const EFFECT: Effect = Effect::Maintains;
    const OPERATION: Option<Operation> = Some(Operation::Other);
    /// Their names.
    type Reply = Vec<String>;

    fn run(self, site: Site<'_>) -> Result<Self::Reply> {
        let specs = self.specs.iter().map(|spec| parse(spec)).collect::<Result<Vec<_>>>()?;
        indexes::create(site.target()?, &specs)?;
        Ok(specs.into_iter().map(|spec| spec.name).collect())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ListIndexes {}

message!(ListIndexes {});

impl Call<'_> for ListIndexes {
    const NAME: &'static str = "listIndexes";
    const OPERATION: Option<Operation> = Some(Operation::Other);
    type Reply = Vec<Document>;

    fn run(self, site: Site<'_>) -> Result<Self::Reply> {
        indexes::list(site.target()?)
    }
}

#[derive(Clone)]
pub(crate) enum Preview<'a> {
    Index(RawDocumentBuf),
    ExpireAfter { index: &'a str, seconds: i64 },
}

message!(enum Preview<'a> { 0 => Index(spec), 1 => ExpireAfter { index, seconds } });

impl<'a> Call<'a> for Preview<'a> {
    const NAME: &'static str = "preview";
    const OPERATION: Option<Operation> = Some(Operation::Other);
    type Reply = TtlPreview;

    fn run(self, site: Site<'_>) -> Result<TtlPreview> {
        match self {
            Self::Index(spec) => indexes::preview_create(site.target()?, &[parse(&spec)?]),
            Self::ExpireAfter { index, seconds } => {
                indexes::preview_alter(site.target()?, change(index, Some(seconds), None))
            }
        }
    }
}

/// A change to the catalog that takes one commit.
#[derive(Clone, Copy)]
pub(crate) enum Redefine<'a> {
    Create,
    CreateCapped {
        bytes: i64,
        documents: Option<i64>,
    },
    AlterIndex {
        index: &'a str,
        seconds: Option<i64>,
        hidden: Option<bool>,
    },
    /// `None` stands for all but `_id_`.
    DropIndex(Option<&'a str>),
    RequireExpiry(bool),
    ExpireInto(Option<&'a str>),
    Rename(&'a str),
    Drop,
    DropDatabase(&'a str),
    MaxBytes(Option<i64>),
    NeverEvict(bool),
    StoreMaxBytes(Option<i64>),
}

message!(enum Redefine<'a> {
    0 => Create,
    1 => CreateCapped { bytes, documents },
    2 => AlterIndex { index, seconds, hidden },
    3 => DropIndex(name),
    4 => RequireExpiry(is_required),
    5 => ExpireInto(collection),
    6 => Rename(name),
    7 => Drop,
    8 => DropDatabase(name),
    9 => MaxBytes(bytes),
    10 => NeverEvict(is_spared),
    11 => StoreMaxBytes(bytes),
});

impl<'a> Call<'a> for Redefine<'a> {
    const NAME: &'static str = "redefine";
    type Reply = ();

    fn nature(&self) -> (Effect, Option<Operation>) {
        let may_repeat =
            matches!(self, Self::MaxBytes(_) | Self::NeverEvict(_) | Self::StoreMaxBytes(_));
        (if may_repeat { Effect::Maintains } else { Effect::Writes }, Some(Operation::Other))
    }

    fn run(self, site: Site<'_>) -> Result<()> {
        let (target, plain) = (site.target(), CollectionOptions::default());
        match self {
            Self::Create => collections::create(target?, plain),
            Self::CreateCapped { bytes, documents } => {
                let limits = CapLimits { bytes: Some(bytes), documents };
                collections::create(target?, CollectionOptions { capped: true, limits, ..plain })
            }
            Self::AlterIndex { index, seconds, hidden } => {
                indexes::alter(target?, Some(change(index, seconds, hidden)), plain).map(drop)
            }
            Self::DropIndex(name) => {
                let named = name.map(|name| [IndexRef::Name(name)]);
                indexes::drop_indexes(target?, named.as_ref().map(|named| &named[..])).map(drop)
            }
            Self::RequireExpiry(is_required) => {
                let expiry = ExpiryOptions { require_expiry: Some(is_required), ..plain.expiry };
                collections::set_options(target?, CollectionOptions { expiry, ..plain })
            }
            Self::ExpireInto(collection) => {
                let expiry = ExpiryOptions { expire_into: Some(collection), ..plain.expiry };
                collections::set_options(target?, CollectionOptions { expiry, ..plain })
            }
            Self::MaxBytes(bytes) => {
                let eviction = EvictionOptions { max_bytes: Some(bytes), ..plain.eviction };
                collections::set_options(target?, CollectionOptions { eviction, ..plain })
            }
            Self::NeverEvict(is_spared) => {
                let eviction = EvictionOptions { never_evict: Some(is_spared), ..plain.eviction };
                collections::set_options(target?, CollectionOptions { eviction, ..plain })
            }
            Self::StoreMaxBytes(bytes) => limit_store(site.access, bytes),
            Self::Rename(name) => {
                let target = target?;
                let to = names::namespace(target.namespace.database(), name)?;
                collections::rename(target, to, false)
            }
            Self::Drop => collections::drop_collection(target?).map(drop),
            Self::DropDatabase(name) => {
                names::check_database(name)?;
                collections::drop_database(site.access, name)
            }
        }
    }
}

/// The names of the collections of `database`, or else of the databases.
#[derive(Clone, Copy)]
pub(crate) struct ListNames<'a> {
    pub database: Option<&'a str>,
}

message!(ListNames<'a> { database });

impl<'a> Call<'a> for ListNames<'a> {
    const NAME: &'static str = "listNames";
    const OPERATION: Option<Operation> = Some(Operation::Other);
    type Reply = Vec<String>;

    fn run(self, site: Site<'_>) -> Result<Self::Reply> {
        let Some(database) = self.database else {
            return Ok(collections::database_sizes(site.access)?.into_keys().collect());
        };
        names::check_database(database)?;
        let collections = collections::list(site.access, database)?;
        Ok(collections.iter().map(|each| each.namespace.collection().to_owned()).collect())
    }
}
