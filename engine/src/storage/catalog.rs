//! What collections and indexes there are.
//!
//! Options and index specifications are kept as the documents that `listCollections` and
//! `listIndexes` show. The layer above has checked them; here they are only interpreted.

use super::ids::{CollectionId, IndexId};
use super::time::{Lifetime, UnixMillis};
use crate::collation::{self, COLLATION};
use crate::{Code, Error, Result};
use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use ebbdb_index::{
    Collation, Direction, KeyError, KeyPattern, KeyRange, Keys, Number, OwnedValue, first_value_len,
};
use std::any::Any;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Bound;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The names of the collection options that MongoDB lacks.
pub const REQUIRE_EXPIRY: &str = "requireExpiry";
pub const EXPIRE_INTO: &str = "expireInto";

/// The name of the index of `_id`. A collection with a collation has a second one of that name.
pub const PRIMARY_NAME: &str = "_id_";

/// In the entry of an index with a collation: the version of the sort keys that order its trees.
const KEYS_VERSION: &str = "keysVersion";
/// Stands for the version once the trees may have been written with several.
const MIXED_VERSIONS: &str = "mixed";

/// See [`CollectionDef::any_has_had_a_collation`].
static HAS_SEEN_A_COLLATION: AtomicBool = AtomicBool::new(false);

/// The most levels in an encoded [`CollectionDef`]. Format 1 has index specifications as deep as a
/// request may be, 110 levels, and they lie three levels down.
const MAX_ENTRY_DEPTH: usize = ebbdb_index::MAX_DEPTH + 13;

/// The memory of an entry in a memtable's tree, besides its key.
const ENTRY_BYTES: usize = 96;

/// A collection's full name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Namespace {
    full: Arc<str>,
    dot: usize,
}

impl Namespace {
    /// Joins two names that the caller has checked.
    pub fn new(database: &str, collection: &str) -> Self {
        Self { full: [database, ".", collection].concat().into(), dot: database.len() }
    }

    pub fn database(&self) -> &str {
        &self.full[..self.dot]
    }

    pub fn collection(&self) -> &str {
        &self.full[self.dot + 1..]
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.full)
    }
}

/// A compiled `partialFilterExpression`. Its answer depends on the document alone.
pub trait Predicate: Any + Send + Sync {
    fn accepts(&self, document: &RawDocument) -> bool;
}

/// Turns a `partialFilterExpression` into its [`Predicate`].
pub type Compile = fn(&RawDocument, &Collation) -> Result<Arc<dyn Predicate>>;

/// The limits of a capped collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cap {
    pub bytes: u64,
    pub documents: u64,
}

#[derive(Clone)]
pub struct CollectionDef {
    pub id: CollectionId,
    pub namespace: Namespace,
    pub options: Document,
    pub cap: Option<Cap>,
    /// The default of its queries and new indexes. It never changes.
    pub collation: Collation,
    pub require_expiry: bool,
    /// Where its documents go when they expire.
    pub expire_into: Option<Namespace>,
    /// `_id_` comes first.
    pub indexes: Vec<Arc<IndexDef>>,
    /// The specifications of the indexes that are recorded and not built. Storage only keeps them.
    pub unbuilt: Vec<Document>,
    /// Whether it has a validator or is a time series, so that the layer above checks its writes.
    pub has_schema: bool,
    derived: OnceLock<Arc<dyn Any + Send + Sync>>,
}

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
    pub(super) background: bool,
    pub(super) state: BuildState,
    /// A hash of the key pattern and the options that decide which entries the index has.
    pub(super) shape: u64,
    key: Document,
    filter: Option<Arc<dyn Predicate>>,
}

fn malformed(what: &str) -> Error {
    Error::refused(Code::BAD_VALUE, format!("a catalog entry has a malformed {what}"))
}

/// The one check of an entry's bytes, made both before they are written and when they are read.
fn readable(entry: &[u8]) -> Result<&RawDocument> {
    Ok(ebbdb_index::validate_within(entry, usize::MAX, MAX_ENTRY_DEPTH)?)
}

fn whole_number(value: Option<&Bson>) -> Option<u64> {
    let value = value?;
    u64::try_from(value.as_i64().or(value.as_i32().map(i64::from))?).ok()
}

impl CollectionDef {
    pub(super) fn new(id: CollectionId, namespace: Namespace, options: Document) -> Result<Self> {
        let spec = doc! { "v": 2, "key": { "_id": 1 }, "name": PRIMARY_NAME };
        let collation = collation::stored_in(&options)?;
        if !collation.is_simple() {
            HAS_SEEN_A_COLLATION.store(true, Relaxed);
        }
        let primary = IndexDef::unfiltered(IndexId::PRIMARY, spec, BuildState::Ready)?;
        let mut def = Self {
            id,
            namespace,
            cap: Cap::of(&options),
            options,
            collation,
            require_expiry: false,
            expire_into: None,
            indexes: vec![Arc::new(primary)],
            unbuilt: Vec::new(),
            has_schema: false,
            derived: OnceLock::new(),
        };
        def.interpret_options();
        Ok(def)
    }

    /// Whether this process has met a collection with a collation, in any store. Until it has, an
    /// operation need not look up its collection before it is parsed.
    #[inline]
    pub fn any_has_had_a_collation() -> bool {
        HAS_SEEN_A_COLLATION.load(Relaxed)
    }

    /// Works out `expire_into` and the other fields that follow from the options. It must be called
    /// after a change to the options or the name.
    pub(super) fn interpret_options(&mut self) {
        self.has_schema =
            ["validator", "timeseries"].iter().any(|it| self.options.contains_key(it));
        self.derived = OnceLock::new();
        self.require_expiry = self.options.get_bool(REQUIRE_EXPIRY).unwrap_or(false);
        let target = self.options.get_str(EXPIRE_INTO).ok();
        let target = target.map(|name| Namespace::new(self.namespace.database(), name));
        // A collection that names itself is refused when the option is set, so only a forged file
        // has one.
        self.expire_into = target.filter(|target| *target != self.namespace);
    }

    /// What the layer above makes of the options. `derive` runs once for each definition, and every
    /// caller must give the same one.
    pub fn derived<T: Any + Send + Sync>(&self, derive: impl FnOnce() -> T) -> &T {
        let derived = self.derived.get_or_init(|| Arc::new(derive())).downcast_ref();
        derived.unwrap_or_else(|| unreachable!("one type is derived from a definition"))
    }

    pub fn index(&self, id: IndexId) -> Option<&Arc<IndexDef>> {
        self.indexes.iter().find(|index| index.id == id)
    }

    /// The indexes, less the primary one if a collated one has taken its name.
    pub fn named_indexes(&self) -> impl Iterator<Item = &Arc<IndexDef>> {
        let is_replaced = self.secondary().iter().any(|index| index.name == PRIMARY_NAME);
        self.indexes.iter().skip(is_replaced.into())
    }

    /// For a definition that replaces `old`: whatever wrote it, the trees here are as they were.
    pub(super) fn keep_outdated(&mut self, old: &Self) {
        for index in &mut self.indexes {
            if old.index(index.id).is_some_and(|old| old.is_outdated) {
                Arc::make_mut(index).is_outdated = true;
            }
        }
    }

    /// The indexes besides the primary one.
    pub(super) fn secondary(&self) -> &[Arc<IndexDef>] {
        &self.indexes[1..]
    }

    /// The TTL indexes that are in force.
    pub fn expiring(&self) -> impl Iterator<Item = (&IndexDef, Lifetime)> {
        self.secondary().iter().filter_map(|index| Some((&**index, index.lifetime_in_force()?)))
    }

    /// When `document` expires: the earliest of its deadlines.
    pub fn deadline(&self, document: &RawDocument) -> UnixMillis {
        let deadlines =
            self.expiring().filter_map(|(index, ttl)| Some(ttl.deadline(index.date(document)?)));
        deadlines.min().unwrap_or(UnixMillis::NEVER)
    }

    /// About the memory that `document`'s entries would take in a memtable's trees. `keys` is a buffer.
    #[inline]
    pub(super) fn key_memory(&self, document: &RawDocument, keys: &mut Keys) -> u64 {
        let memory = |index: &Arc<IndexDef>| match index.pattern.plain_len(document) {
            Some(len) => len + ENTRY_BYTES,
            None if index.keys(document, keys).is_ok() => {
                keys.iter().map(|key| key.len() + ENTRY_BYTES).sum()
            }
            None => 0,
        };
        self.secondary().iter().map(memory).sum::<usize>() as u64
    }

    /// The form that the log, the manifest and segments hold.
    ///
    /// It refuses what [`CollectionDef::decode`] would, since one such entry keeps the whole store
    /// from opening. Beyond [`readable`], decoding only repeats the constructors that made `self`.
    pub(super) fn encode(&self) -> Result<RawDocumentBuf> {
        let indexes = self.secondary().iter().map(|index| {
            let mut entry = doc! { "id": i64::from(index.id.0), "state": index.state as i32, "spec": &index.spec };
            if let Some(version) = index.keys_version() {
                entry.insert(KEYS_VERSION, if index.is_outdated { MIXED_VERSIONS } else { &version });
            }
            entry
        });
        let mut entry = doc! {
            "id": i64::from(self.id.0),
            "database": self.namespace.database(),
            "collection": self.namespace.collection(),
            "options": &self.options,
            "indexes": indexes.collect::<Vec<_>>(),
        };
        if !self.unbuilt.is_empty() {
            entry.insert("unbuilt", &self.unbuilt);
        }
        let entry = RawDocumentBuf::try_from(&entry)?;
        readable(entry.as_bytes())?;
        Ok(entry)
    }

    pub(super) fn decode(bytes: &[u8], compile: Compile) -> Result<Self> {
        let entry = Document::try_from(readable(bytes)?)?;
        let id = |entry: &Document| {
            let id = whole_number(entry.get("id")).and_then(|id| u32::try_from(id).ok());
            id.filter(|&id| id >= super::ids::FIRST_CATALOG_ID).ok_or_else(|| malformed("id"))
        };
        let namespace = Namespace::new(entry.get_str("database")?, entry.get_str("collection")?);
        let options = entry.get_document("options")?.clone();
        let mut def = Self::new(CollectionId(id(&entry)?), namespace, options)?;
        for index in entry.get_array("indexes")? {
            let index = index.as_document().ok_or_else(|| malformed("index"))?;
            let states = [BuildState::Building, BuildState::Checking, BuildState::Ready];
            let state = whole_number(index.get("state")).and_then(|n| states.get(n as usize));
            let state = *state.ok_or_else(|| malformed("build state"))?;
            let spec = index.get_document("spec")?.clone();
            let mut decoded = IndexDef::new(IndexId(id(index)?), spec, state, compile)?;
            decoded.is_outdated =
                decoded.keys_version().as_deref() != index.get_str(KEYS_VERSION).ok();
            def.indexes.push(Arc::new(decoded));
        }
        for spec in entry.get_array("unbuilt").into_iter().flatten() {
            def.unbuilt.push(spec.as_document().ok_or_else(|| malformed("index"))?.clone());
        }
        Ok(def)
    }
}

impl Cap {
    pub(super) fn of(options: &Document) -> Option<Self> {
        let limit = |name| whole_number(options.get(name)).filter(|&n| n > 0).unwrap_or(u64::MAX);
        let capped = options.get_bool("capped").unwrap_or(false);
        capped.then(|| Self { bytes: limit("size"), documents: limit("max") })
    }
}

impl IndexDef {
    /// An index with this specification, which belongs to no collection.
    pub fn draft(spec: Document, compile: Compile) -> Result<Self> {
        Self::new(IndexId(u32::MAX), spec, BuildState::Ready, compile)
    }

    pub(super) fn new(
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

    fn keys_version(&self) -> Option<String> {
        Some(self.pattern.collation()).filter(|it| !it.is_simple()).map(collation::version_of)
    }

    /// For a write that has to look up its keys in this unique index.
    #[inline]
    pub(super) fn check_current(&self) -> Result<()> {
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
    pub(super) fn lifetime_in_force(&self) -> Option<Lifetime> {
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
    pub(super) fn single_direction(&self) -> Option<Direction> {
        match self.pattern.fields() {
            [(_, direction)] => Some(*direction),
            _ => None,
        }
    }

    /// The bytes that a compound key has for its first field, if a segment's locator lists such.
    #[inline]
    pub(super) fn first_field<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        let [(_, direction), _, ..] = self.pattern.fields() else { return None };
        Some(&key[..first_value_len(key, *direction)?])
    }

    /// The same, if all keys in `range` have one first field.
    #[inline]
    pub(super) fn first_field_of<'k>(&self, range: &'k KeyRange) -> Option<&'k [u8]> {
        self.first_field(&range.start).filter(|field| range.has_prefix(field.len()))
    }

    /// The keys that are dates later than `after`, up to and including `through`.
    pub(super) fn date_range(&self, after: Option<UnixMillis>, through: UnixMillis) -> KeyRange {
        let value = |date: UnixMillis| OwnedValue::from(bson::DateTime::from(date));
        let (after, through) = (after.map(value), value(through));
        let low = after.as_ref().map_or(Bound::Unbounded, |date| Bound::Excluded(date.as_value()));
        let direction = self.single_direction().unwrap_or(Direction::Ascending);
        KeyRange::between(&[], low, Bound::Included(through.as_value()), direction)
    }

    /// Puts `document`'s keys into `out`.
    pub(super) fn keys(&self, document: &RawDocument, out: &mut Keys) -> Result<()> {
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
    pub(super) fn might_refuse(&self, document: &RawDocument) -> bool {
        // One top-level field's keys are at most a few times as long as the document, or some tens
        // of times under a collation.
        document.as_bytes().len()
            > if self.pattern.collation().is_simple() { 1 << 20 } else { 1 << 18 }
            || !matches!(self.pattern.fields(), [(path, _)] if !path.contains('.'))
    }

    /// The error for `document`, whose `key` another one has.
    pub(super) fn duplicate(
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_is_encoded_only_if_it_can_be_decoded() {
        let round_trip = |levels| {
            let options = (1..levels).fold(doc! {}, |inner, _| doc! { "a": inner });
            let id = CollectionId(crate::storage::ids::FIRST_CATALOG_ID);
            let entry =
                CollectionDef::new(id, Namespace::new("d", "c"), options.clone())?.encode()?;
            let decoded = CollectionDef::decode(entry.as_bytes(), |_, _| Err(malformed("filter")));
            assert_eq!(decoded.unwrap().options, options);
            Ok::<_, Error>(())
        };
        round_trip(MAX_ENTRY_DEPTH - 1).unwrap();
        assert_eq!(round_trip(MAX_ENTRY_DEPTH).unwrap_err().code(), Code::OVERFLOW);
    }
}
