//! A call's filter and options, and what they become once the collection is at hand.

use super::message::{Message, Reader, message};
use crate::error::Result;
use crate::operations::cursor::{ChunkSize, Manner};
use crate::operations::values::{parse_collation, parse_projection};
use crate::operations::write::DateGuard;
use crate::operations::{Access, Selection, Target, TimeLimit};
use crate::query::{Context, Environment, Filter, Projection};
use crate::{Durability, ReturnDocument};
use bson::RawDocumentBuf;
use ebbdb_index::OwnedValue;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

/// A filter that has not been parsed yet.
#[derive(Clone)]
pub(crate) enum Wanted {
    /// The commonest filter is not worth encoding and parsing.
    Id(OwnedValue),
    Matching(RawDocumentBuf),
}

message!(enum Wanted { 0 => Id(id), 1 => Matching(filter) });
message!(enum ReturnDocument { 0 => Before, 1 => After });
message!(enum Durability { 0 => Sync, 1 => Buffered });

/// A call's options. Most calls set none, and then nothing large is moved on their way to the store.
#[derive(Clone, Default)]
pub(crate) struct Settings(Option<Box<SettingValues>>);

impl Deref for Settings {
    type Target = SettingValues;

    #[inline]
    fn deref(&self) -> &SettingValues {
        static DEFAULTS: LazyLock<SettingValues> = LazyLock::new(SettingValues::default);
        self.0.as_deref().unwrap_or_else(|| &DEFAULTS)
    }
}

impl DerefMut for Settings {
    fn deref_mut(&mut self) -> &mut SettingValues {
        self.0.get_or_insert_default()
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        SettingValues::fmt(self, f)
    }
}

impl<'a> Message<'a> for Settings {
    fn put(&self, out: &mut Vec<u8>) {
        SettingValues::put(self, out);
    }

    fn take(from: &mut Reader<'a>) -> Result<Self> {
        Ok(Self(Some(Box::new(from.take()?))))
    }
}

/// All that any of the API's options can hold. Values are encoded as they are set, and an error waits
/// for the call, so that options can be built without `?`.
#[derive(Clone, Debug, Default)]
pub(crate) struct SettingValues {
    pub sort: Option<Result<RawDocumentBuf>>,
    pub projection: Option<Result<RawDocumentBuf>>,
    pub hint: Option<Result<OwnedValue>>,
    pub array_filters: Option<Result<OwnedValue>>,
    pub variables: Option<Result<RawDocumentBuf>>,
    pub collation: Option<Result<RawDocumentBuf>>,
    environment: Once,
    pub skip: u64,
    pub limit: u64,
    pub max_time: Duration,
    pub comment: Option<String>,
    pub allow_disk_use: Option<bool>,
    pub upsert: bool,
    pub return_document: ReturnDocument,
    pub durability: Option<Durability>,
}

message!(SettingValues {
    sort,
    projection,
    hint,
    array_filters,
    variables,
    collation,
    environment,
    skip,
    limit,
    max_time,
    comment,
    allow_disk_use,
    upsert,
    return_document,
    durability
});

/// The variables are evaluated once for a call, so that all of its parts see the same values.
#[derive(Clone, Debug, Default)]
struct Once(OnceLock<Result<Environment>>);

impl<'a> Message<'a> for Once {
    fn put(&self, _: &mut Vec<u8>) {}

    fn take(_: &mut Reader<'a>) -> Result<Self> {
        Ok(Self::default())
    }
}

fn checked<T>(setting: &Option<Result<T>>) -> Result<Option<&T>> {
    setting.as_ref().map(|setting| setting.as_ref().map_err(Clone::clone)).transpose()
}

impl SettingValues {
    /// The collation, and the variables.
    #[inline]
    pub(super) fn environment(&self, target: Target) -> Result<Environment> {
        if self.variables.is_none() && self.collation.is_none() {
            return Ok(Environment::default().with_collation(target.collation()?));
        }
        self.environment.0.get_or_init(|| self.given_environment(target)).clone()
    }

    fn given_environment(&self, target: Target) -> Result<Environment> {
        let given = parse_collation(checked(&self.collation)?.map(AsRef::as_ref))?;
        let environment =
            Environment::default().with_collation(given.map_or_else(|| target.collation(), Ok)?);
        let Some(definitions) = checked(&self.variables)? else { return Ok(environment) };
        environment.with_let(definitions, &Context { now: target.access.engine.clock().now() })
    }

    pub(super) fn select(&self, target: Target, filter: Wanted) -> Result<Selection> {
        let environment = self.environment(target)?;
        let mut selection = Selection::new(match filter {
            Wanted::Id(id) => Filter::of_id(id, environment.collation()),
            Wanted::Matching(filter) => Filter::parse_in(&filter, &environment)?,
        });
        selection.skip = self.skip;
        selection.limit = (self.limit > 0).then_some(self.limit);
        self.direct(target.access, &mut selection)?;
        Ok(selection)
    }

    /// Gives `selection` its order and its time limit.
    pub(super) fn direct(&self, access: Access, selection: &mut Selection) -> Result<()> {
        if let Some(comment) = &self.comment {
            tracing::debug!(comment);
        }
        selection.time_limit = TimeLimit::start(access.engine.clock(), self.max_time);
        let sort = checked(&self.sort)?.map(AsRef::as_ref);
        selection.set_order(sort, checked(&self.hint)?.map(OwnedValue::as_value))
    }

    pub(super) fn projection(&self, target: Target) -> Result<Option<Projection>> {
        let Some(given) = checked(&self.projection)? else { return Ok(None) };
        parse_projection(Some(given), &self.environment(target)?)
    }

    pub(super) fn manner(&self, first: ChunkSize) -> Manner {
        Manner {
            first,
            allows_disk: self.allow_disk_use.unwrap_or(true),
            guard: DateGuard::default(),
        }
    }

    pub(super) fn array_filters(&self) -> Result<Option<&OwnedValue>> {
        checked(&self.array_filters)
    }
}
