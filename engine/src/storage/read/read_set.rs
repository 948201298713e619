//! What an open transaction has read, so that it can tell whether another commit has changed that.

use super::searches::Searches;
use crate::storage::catalog::{CollectionDef, IndexDef, Namespace, Predicate};
use crate::storage::ids::{CollectionId, IndexId, Seq};
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::{id_key, id_of};
use crate::storage::view::View;
use bson::RawDocument;
use ebbdb_index::{Keys, Value};
use foldhash::{HashMap, HashSet};
use std::sync::Arc;

/// Each change by another writer may be tried on all of these, so beyond this many the transaction is
/// taken to have read their whole collection.
const MAX_PREDICATES: usize = 10_000;

/// The same for the memory of what it has read in one collection.
const MAX_BYTES: usize = 32 << 20;

/// What a key or a name takes in a hash table, besides its bytes.
const ENTRY_BYTES: usize = 48;

type KeySet = HashSet<Box<[u8]>>;

pub struct ReadSet {
    /// What each name stood for when it was first looked up.
    names: HashMap<Namespace, Option<Arc<CollectionDef>>>,
    collections: HashMap<CollectionId, Reads>,
    /// No commit up to this one has changed what was read.
    pub checked: Seq,
    /// When that was last found to be so.
    pub checked_at: UnixMillis,
    /// The earliest deadline among the documents that were found.
    pub earliest: UnixMillis,
    /// Whether a document was taken for expired although a pending commit may extend it.
    pub is_unsure: bool,
}

/// The reads of one collection.
#[derive(Default)]
pub struct Reads {
    is_whole: bool,
    bytes: usize,
    ids: KeySet,
    searches: Searches,
    /// The keys of unique indexes that were found to be free.
    free_keys: HashMap<IndexId, (Arc<IndexDef>, KeySet)>,
}

impl ReadSet {
    pub fn new(checked: Seq) -> Self {
        let (names, collections) = Default::default();
        let (checked_at, earliest) = (UnixMillis::MIN, UnixMillis::NEVER);
        Self { names, collections, checked, checked_at, earliest, is_unsure: false }
    }

    pub(super) fn note_name(&mut self, namespace: &Namespace, view: &View) {
        if !self.names.contains_key(namespace) {
            self.names.insert(namespace.clone(), definition(view, namespace).cloned());
        }
    }

    /// Where to note a read of `collection` as of the commit `seq`.
    pub(super) fn of(&mut self, collection: CollectionId, seq: Seq) -> &mut Reads {
        // A cursor may still be reading an earlier snapshot.
        self.checked = self.checked.min(seq);
        self.collections.entry(collection).or_default()
    }

    /// A rough measure of its memory.
    pub fn bytes(&self) -> usize {
        let names = self.names.keys().map(|name| name.collection().len() + 2 * ENTRY_BYTES);
        names.chain(self.collections.values().map(|reads| reads.bytes)).sum()
    }

    pub fn collections(&self) -> impl Iterator<Item = CollectionId> {
        self.collections.keys().copied()
    }

    /// A name that no longer stands for the same definition in `view`, if there is one.
    pub fn redefined(&self, view: &View) -> Option<&Namespace> {
        let has_changed = |namespace, then: &Option<Arc<CollectionDef>>| {
            definition(view, namespace).map(Arc::as_ptr) != then.as_ref().map(Arc::as_ptr)
        };
        self.names.iter().find(|(name, then)| has_changed(*name, then)).map(|(name, _)| name)
    }

    /// Whether a read would have gone otherwise with `version` there than without it. It adds to
    /// `tries` how many searches it has tried on it.
    pub fn depends_on(
        &self,
        collection: CollectionId,
        version: &RawDocument,
        tries: &mut u64,
    ) -> bool {
        self.collections.get(&collection).is_some_and(|reads| {
            reads.is_whole
                || reads.ids.contains(&*id_key(id_of(version)))
                || reads.free_keys.values().any(|(index, free)| {
                    let keys = &mut Keys::default();
                    index.keys(version, keys).is_ok() && keys.iter().any(|key| free.contains(key))
                })
                || reads.searches.accept(version, tries)
        })
    }
}

fn definition<'a>(view: &'a View, namespace: &Namespace) -> Option<&'a Arc<CollectionDef>> {
    Some(&view.tables.get(view.names.get(namespace)?)?.def)
}

impl Reads {
    pub fn note_id(&mut self, id_key: &[u8]) {
        if !self.ids.contains(id_key) && self.has_room(id_key.len() + ENTRY_BYTES) {
            self.ids.insert(id_key.into());
        }
    }

    pub fn note_predicate<'a>(
        &mut self,
        predicate: Arc<dyn Predicate>,
        required: impl Iterator<Item = (&'a str, Value<'a>)>,
        bytes: usize,
    ) {
        if self.searches.len() == MAX_PREDICATES {
            self.note_whole();
        }
        if self.has_room(bytes) {
            self.searches.add(predicate, required);
        }
    }

    pub fn note_free_key(&mut self, index: &Arc<IndexDef>, key: &[u8]) {
        if self.has_room(key.len() + ENTRY_BYTES) {
            let entry = self.free_keys.entry(index.id);
            entry.or_insert_with(|| (Arc::clone(index), HashSet::default())).1.insert(key.into());
        }
    }

    pub fn note_whole(&mut self) {
        *self = Self { is_whole: true, ..Self::default() };
    }

    /// Counts `bytes` more. False if the whole collection stands for the read instead.
    fn has_room(&mut self, bytes: usize) -> bool {
        if self.is_whole || self.bytes + bytes > MAX_BYTES {
            self.note_whole();
            return false;
        }
        self.bytes += bytes;
        true
    }
}
