//! An index's definition, and the keys and the date that it gives a document.

use super::{Namespace, malformed, whole_number};
use crate::collation::{self, COLLATION};
use crate::storage::ids::IndexId;
use crate::storage::time::{Lifetime, UnixMillis};
use crate::{Code, Error, Result};
use arc_swap::ArcSwapOption;
use bson::{Document, RawDocument, RawDocumentBuf, doc};
use ebbdb_index::{
    Collation, Direction, KeyError, KeyPattern, KeyRange, Keys, Number, OwnedValue, first_value_len,
};
use std::any::Any;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Bound;
use std::sync::Arc;

/// The name of the index of `_id`. A collection with a collation has a second one of that name.
pub const PRIMARY_NAME: &str = "_id_";

/// A compiled `partialFilterExpression`. Its answer depends on the document alone.
pub trait Predicate: Any + Send + Sync {
    fn accepts(&self, document: &RawDocument) -> bool;
}

/// Turns a `partialFilterExpression` into its [`Predicate`].
pub type Compile = fn(&RawDocument, &Collation) -> Result<Arc<dyn Predicate>>;

/// How far an index's build has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BuildState {
    /// Some segments may lack its tree.
    Building = 0,
    /// All have it. New writes are checked for duplicates while the old ones are searched.
    Checking = 1,
    Ready = 2,
}

#[derive(Clone)]
pub struct IndexDef {
    pub id: IndexId,
    pub spec: Document,
    pub name: String,
    pub pattern: KeyPattern,
    pub unique: bool,
    pub sparse: bool,
    pub hidden: bool,
    pub ttl: Option<Lifetime>,
    /// Its trees may be ordered by other sort keys than its collation now gives. Only their dates
    /// can then be searched.
    pub is_outdated: bool,
    pub(in crate::storage) background: bool,
    pub(in crate::storage) state: BuildState,
    /// A hash of the key pattern and the options that decide which entries the index has.
    pub(in crate::storage) shape: u64,
    key: Document,
    filter: Option<Arc<dyn Predicate>>,
}

impl IndexDef {
    /// An index with this specification, which belongs to no collection.
    pub fn draft(spec: Document, compile: Compile) -> Result<Self> {
        Self::new(IndexId(u32::MAX), spec, BuildState::Ready, compile)
    }

    pub(in crate::storage) fn new(
        id: IndexId,
        spec: Document,
        state: BuildState,
        compile: Compile,
    ) -> Result<Self> {
        let mut index = Self::unfiltered(id, spec, state)?;
        if let Some(filter) = index.partial() {
            index.filter =
                Some(compile(&RawDocumentBuf::try_from(filter)?, index.pattern.collation())?);
        }
        Ok(index)
    }

    /// The index of `_id`, which all collections share.
    pub(super) fn primary() -> Arc<Self> {
        // Not a `OnceLock`, which a child would wait on for ever if it was forked while that was being set.
        static SHARED: ArcSwapOption<IndexDef> = ArcSwapOption::const_empty();
        SHARED.load_full().unwrap_or_else(|| {
            let spec = doc! { "v": 2, "key": { "_id": 1 }, "name": PRIMARY_NAME };
            let Ok(primary) = Self::unfiltered(IndexId::PRIMARY, spec, BuildState::Ready) else {
                unreachable!("the primary index is well formed")
            };
            let primary = Arc::new(primary);
            SHARED.store(Some(Arc::clone(&primary)));
            primary
        })
    }

    fn unfiltered(id: IndexId, spec: Document, state: BuildState) -> Result<Self> {
        let key = spec.get_document("key")?.clone();
        let fields = key.iter().map(|(path, direction)| {
            let number = OwnedValue::from_bson(direction)?.as_value().as_number();
            let negative = number.ok_or_else(|| malformed("key"))?.compare(Number::Int(0)).is_lt();
            Ok((path.clone(), if negative { Direction::Descending } else { Direction::Ascending }))
        });
        let pattern = KeyPattern::new(fields.collect::<Result<Vec<_>>>()?)
            .under(collation::stored_in(&spec)?);
        let seconds = whole_number(spec.get("expireAfterSeconds")).and_then(|n| n.try_into().ok());
        if key.is_empty() || (seconds.is_some() && key.len() > 1) {
            return Err(malformed("key"));
        }
        let flag = |name| spec.get_bool(name).unwrap_or(false);
        let mut shape = DefaultHasher::new();
        format!(
            "{:?}",
            ["key", "partialFilterExpression", "sparse", COLLATION].map(|name| spec.get(name))
        )
        .hash(&mut shape);
        let name = spec.get_str("name")?.to_owned();
        Ok(Self {
            id,
            unique: flag("unique") || name == PRIMARY_NAME,
            name,
            pattern,
            sparse: flag("sparse"),
            hidden: flag("hidden"),
            ttl: seconds.map(Lifetime),
            is_outdated: false,
            background: flag("background"),
            state,
            shape: shape.finish(),
            key,
            filter: None,
            spec,
        })
    }

    pub(super) fn keys_version(&self) -> Option<String> {
        Some(self.pattern.collation()).filter(|it| !it.is_simple()).map(collation::version_of)
    }

    /// For a write that has to look up its keys in this unique index.
    #[inline]
    pub(in crate::storage) fn check_current(&self) -> Result<()> {
        if !self.is_outdated {
            return Ok(());
        }
        let message = format!(
            "the unique index {:?} was built with another version of its collation, and cannot check \
             this write. Any `createIndexes` on the collection builds it again",
            self.name
        );
        Err(Error::refused(Code::INCOMPATIBLE_COLLATION_VERSION, message))
    }

    /// Whether the index is complete, so that it may be scanned.
    pub fn is_ready(&self) -> bool {
        self.state == BuildState::Ready
    }

    /// The fields and directions, as the user gave them.
    pub fn key(&self) -> &Document {
        &self.key
    }

    pub fn partial(&self) -> Option<&Document> {
        self.spec.get_document("partialFilterExpression").ok()
    }

    /// What [`Compile`] made of the partial filter.
    pub fn filter(&self) -> Option<&dyn Any> {
        self.filter.as_deref().map(|filter| filter as &dyn Any)
    }

    /// Whether `document` passes the partial filter, if there is one.
    pub fn covers(&self, document: &RawDocument) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.accepts(document))
    }

    /// Its lifetime, if that applies already. For an index built in the background it does during
    /// its build, unless it is unique: that build may still fail on a duplicate, and must not have
    /// expired anything by then.
    pub(in crate::storage) fn lifetime_in_force(&self) -> Option<Lifetime> {
        self.ttl.filter(|_| self.is_ready() || (self.background && !self.unique))
    }

    /// Whether it is a TTL index that expires documents.
    pub fn is_in_force(&self) -> bool {
        self.lifetime_in_force().is_some()
    }

    /// The date that the index counts `document`'s lifetime from.
    pub fn date(&self, document: &RawDocument) -> Option<UnixMillis> {
        self.pattern.earliest_date(document).filter(|_| self.covers(document)).map(UnixMillis)
    }

    /// The direction of the only field; `None` for a compound index, which can have no TTL.
    pub(in crate::storage) fn single_direction(&self) -> Option<Direction> {
        match self.pattern.fields() {
            [(_, direction)] => Some(*direction),
            _ => None,
        }
    }

    /// The bytes that a compound key has for its first field, if a segment's locator lists such.
    #[inline]
    pub(in crate::storage) fn first_field<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        let [(_, direction), _, ..] = self.pattern.fields() else { return None };
        Some(&key[..first_value_len(key, *direction)?])
    }

    /// The same, if all keys in `range` have one first field.
    #[inline]
    pub(in crate::storage) fn first_field_of<'k>(&self, range: &'k KeyRange) -> Option<&'k [u8]> {
        self.first_field(&range.start).filter(|field| range.has_prefix(field.len()))
    }

    /// The keys that are dates later than `after`, up to and including `through`.
    pub(in crate::storage) fn date_range(
        &self,
        after: Option<UnixMillis>,
        through: UnixMillis,
    ) -> KeyRange {
        let value = |date: UnixMillis| OwnedValue::from(bson::DateTime::from(date));
        let (after, through) = (after.map(value), value(through));
        let low = after.as_ref().map_or(Bound::Unbounded, |date| Bound::Excluded(date.as_value()));
        let direction = self.single_direction().unwrap_or(Direction::Ascending);
        KeyRange::between(&[], low, Bound::Included(through.as_value()), direction)
    }

    /// Puts `document`'s keys into `out`.
    pub(in crate::storage) fn keys(&self, document: &RawDocument, out: &mut Keys) -> Result<()> {
        out.clear();
        if !self.covers(document) {
            return Ok(());
        }
        self.pattern.keys(document, self.sparse, out).map_err(|error| {
            let code = match error {
                KeyError::ParallelArrays { .. } => Code::CANNOT_INDEX_PARALLEL_ARRAYS,
                KeyError::AmbiguousPath { .. } => Code(16746),
                KeyError::TooLarge { .. } => Code::EXCEEDED_MEMORY_LIMIT,
            };
            Error::refused(code, format!("index {}: {error}", self.name))
        })
    }

    /// Whether [`IndexDef::keys`] might refuse `document`.
    pub(in crate::storage) fn might_refuse(&self, document: &RawDocument) -> bool {
        // One top-level field's keys are at most a few times as long as the document, or some tens
        // of times under a collation.
        document.as_bytes().len()
            > if self.pattern.collation().is_simple() { 1 << 20 } else { 1 << 18 }
            || !(self.pattern.fields().len() == 1 && self.pattern.is_top_level())
    }

    /// The error for `document`, whose `key` another one has.
    pub(in crate::storage) fn duplicate(
        &self,
        namespace: &Namespace,
        document: &RawDocument,
        key: &[u8],
    ) -> Error {
        Error::DuplicateKey(Box::new(crate::DuplicateKey {
            namespace: namespace.to_string(),
            index: self.name.clone(),
            key_pattern: self.key.clone(),
            key_value: self.pattern.values_of(document, key),
        }))
    }
}
