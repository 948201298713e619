//! A collection's definition: its options, and what follows from them and from its indexes.

use super::{IndexDef, Namespace, PRIMARY_NAME, whole_number};
use crate::storage::ids::{CollectionId, IndexId};
use crate::storage::time::{Lifetime, UnixMillis};
use crate::{Result, collation};
use bson::{Document, RawDocument};
use ebbdb_index::{Collation, Keys};
use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The names of the collection options that MongoDB lacks.
pub const REQUIRE_EXPIRY: &str = "requireExpiry";
pub const EXPIRE_INTO: &str = "expireInto";
pub const MAX_BYTES: &str = "maxBytes";
pub const NEVER_EVICT: &str = "neverEvict";

/// See [`CollectionDef::any_has_had_a_collation`].
static HAS_SEEN_A_COLLATION: AtomicBool = AtomicBool::new(false);

/// The memory of an entry in a memtable's tree, besides its key.
const ENTRY_BYTES: usize = 96;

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
    /// Its own size limit.
    pub max_bytes: Option<u64>,
    /// Whether the store's size limit may take its documents.
    pub is_evictable: bool,
    /// `_id_` comes first.
    pub indexes: Vec<Arc<IndexDef>>,
    /// The specifications of the indexes that are recorded and not built. Storage only keeps them.
    pub unbuilt: Vec<Document>,
    /// Whether it has a validator or is a time series, so that the layer above checks its writes.
    pub has_schema: bool,
    derived: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl CollectionDef {
    pub(in crate::storage) fn new(
        id: CollectionId,
        namespace: Namespace,
        options: Document,
    ) -> Result<Self> {
        let collation = collation::stored_in(&options)?;
        if !collation.is_simple() {
            HAS_SEEN_A_COLLATION.store(true, Relaxed);
        }
        let mut def = Self {
            id,
            namespace,
            cap: Cap::of(&options),
            options,
            collation,
            require_expiry: false,
            expire_into: None,
            max_bytes: None,
            is_evictable: false,
            indexes: vec![IndexDef::primary()],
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
    pub(in crate::storage) fn interpret_options(&mut self) {
        self.has_schema =
            ["validator", "timeseries"].iter().any(|it| self.options.contains_key(it));
        self.derived = OnceLock::new();
        self.require_expiry = self.options.get_bool(REQUIRE_EXPIRY).unwrap_or(false);
        self.max_bytes = whole_number(self.options.get(MAX_BYTES));
        // `admin` has the server's users, and `local` the store's own collections.
        self.is_evictable = self.cap.is_none()
            && !self.options.contains_key(NEVER_EVICT)
            && !matches!(self.namespace.database(), "admin" | "local");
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
    pub(in crate::storage) fn keep_outdated(&mut self, old: &Self) {
        for index in &mut self.indexes {
            if old.index(index.id).is_some_and(|old| old.is_outdated) {
                Arc::make_mut(index).is_outdated = true;
            }
        }
    }

    /// The indexes besides the primary one.
    pub(in crate::storage) fn secondary(&self) -> &[Arc<IndexDef>] {
        &self.indexes[1..]
    }

    /// The TTL indexes that are in force.
    pub fn expiring(&self) -> impl Iterator<Item = (&IndexDef, Lifetime)> {
        self.secondary().iter().filter_map(|index| Some((&**index, index.lifetime_in_force()?)))
    }

    /// All that deadlines depend on, besides the documents.
    pub(in crate::storage) fn lifetimes(&self) -> impl Iterator<Item = (IndexId, Lifetime)> {
        self.expiring().map(|(index, ttl)| (index.id, ttl))
    }

    /// When `document` expires: the earliest of its deadlines.
    pub fn deadline(&self, document: &RawDocument) -> UnixMillis {
        let deadlines =
            self.expiring().filter_map(|(index, ttl)| Some(ttl.deadline(index.date(document)?)));
        deadlines.min().unwrap_or(UnixMillis::NEVER)
    }

    /// About the memory that `document`'s entries would take in a memtable's trees. `keys` is a buffer.
    #[inline]
    pub(in crate::storage) fn key_memory(&self, document: &RawDocument, keys: &mut Keys) -> u64 {
        let memory = |index: &Arc<IndexDef>| match index.pattern.plain_len(document) {
            Some(len) => len + ENTRY_BYTES,
            None if index.keys(document, keys).is_ok() => {
                keys.iter().map(|key| key.len() + ENTRY_BYTES).sum()
            }
            None => 0,
        };
        self.secondary().iter().map(memory).sum::<usize>() as u64
    }
}

impl Cap {
    pub(in crate::storage) fn of(options: &Document) -> Option<Self> {
        let limit = |name| whole_number(options.get(name)).filter(|&n| n > 0).unwrap_or(u64::MAX);
        let capped = options.get_bool("capped").unwrap_or(false);
        capped.then(|| Self { bytes: limit("size"), documents: limit("max") })
    }
}
