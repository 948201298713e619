//! The catalog of a repaired store, pieced together from the manifest, segments and the log.

use crate::Result;
use crate::storage::catalog::{BuildState, CollectionDef, IndexDef, Namespace};
use crate::storage::ids::{CollectionId, FIRST_CATALOG_ID, IndexId};
use crate::storage::view::Mark;
use bson::{Document, RawDocument};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The database for documents whose collection has lost its name.
const NAMELESS: &str = "salvaged";
/// Leaves room for a number within the 255 bytes that a name may have.
const MAX_STEM_BYTES: usize = 240;

#[derive(Default)]
pub struct Definitions {
    pub collections: BTreeMap<CollectionId, CollectionDef>,
    /// The collections that are known only from a segment, which later changes did not reach.
    guessed: BTreeSet<CollectionId>,
    /// Whether the log may have lost a change to any collection.
    all_in_doubt: bool,
    /// The specifications of the indexes whose builds are not known to have succeeded.
    pub left_out: BTreeMap<CollectionId, Vec<Document>>,
    dropped: BTreeSet<CollectionId>,
    /// Every index that was heard of. What one has expired stays so after it is dropped.
    indexes: BTreeMap<IndexId, (CollectionId, Arc<IndexDef>)>,
}

impl Definitions {
    /// Takes `def` in the place of any earlier definition of its collection.
    pub fn define(&mut self, def: CollectionDef) {
        self.hear_of(&def);
        self.guessed.remove(&def.id);
        self.collections.insert(def.id, def);
    }

    /// As [`Definitions::define`], for what a segment says of its collection.
    pub fn guess(&mut self, def: CollectionDef) {
        let id = def.id;
        self.define(def);
        self.guessed.insert(id);
    }

    pub fn doubt_all(&mut self) {
        self.all_in_doubt = true;
    }

    /// Whether the collection may have been changed since the definition that is known.
    pub fn is_in_doubt(&self, id: CollectionId) -> bool {
        self.all_in_doubt || self.guessed.contains(&id)
    }

    pub fn hear_of(&mut self, def: &CollectionDef) {
        self.indexes.extend(def.secondary().iter().map(|i| (i.id, (def.id, Arc::clone(i)))));
    }

    pub fn drop_collection(&mut self, id: CollectionId) {
        self.collections.remove(&id);
        self.dropped.insert(id);
    }

    pub fn owner_of(&self, index: IndexId) -> Option<CollectionId> {
        self.indexes.get(&index).map(|(collection, _)| *collection)
    }

    /// A number that no collection or index has, and that is above `taken`.
    pub fn unused_id(&self, taken: Option<CollectionId>) -> CollectionId {
        let collections = self.collections.keys().chain(&self.dropped).chain(&taken).map(|id| id.0);
        let highest = collections.chain(self.indexes.keys().map(|id| id.0)).max();
        CollectionId(highest.map_or(FIRST_CATALOG_ID, |id| id.saturating_add(1)))
    }

    /// Gives the documents of the collection `id` a home, unless they have one or it was dropped.
    pub fn provide(&mut self, id: CollectionId, name: &str, notes: &mut Vec<String>) -> Result<()> {
        if !self.collections.contains_key(&id) && !self.dropped.contains(&id) {
            let namespace = Namespace::new(NAMELESS, name);
            notes.push(format!(
                "{namespace} holds documents whose collection has lost its name, options and \
                 indexes, so they do not expire"
            ));
            self.define(CollectionDef::new(id, namespace, Document::new())?);
        }
        Ok(())
    }

    /// Whether any of `marks` has expired `document`.
    pub fn is_swept(&self, document: &RawDocument, marks: &[Mark]) -> bool {
        marks.iter().any(|mark| {
            let date = self.indexes.get(&mark.index).and_then(|(_, index)| index.date(document));
            date.is_some_and(|date| date <= mark.through)
        })
    }

    /// Makes the catalog fit for a store: every name is taken once, and no build is under way.
    pub fn settle(&mut self, notes: &mut Vec<String>) {
        let mut names: BTreeSet<_> =
            self.collections.values().map(|d| d.namespace.clone()).collect();
        let mut given = BTreeSet::new();
        // The younger of two collections keeps the name: the other was dropped or renamed.
        for def in self.collections.values_mut().rev() {
            if !given.insert(def.namespace.clone()) {
                let name = beside(&def.namespace, "older", |name| names.contains(name));
                notes.push(format!(
                    "{name} is an earlier collection that was called {}",
                    def.namespace
                ));
                names.insert(name.clone());
                def.namespace = name;
                def.interpret_options();
            }
            let guessed = self.guessed.contains(&def.id);
            self.left_out.insert(def.id, end_builds(def, guessed || self.all_in_doubt, notes));
            if guessed {
                notes.push(describe_guess(def));
            }
        }
    }
}

/// A name like `namespace`, with `suffix`, that is not `taken`.
pub fn beside(
    namespace: &Namespace,
    suffix: &str,
    taken: impl Fn(&Namespace) -> bool,
) -> Namespace {
    let (database, collection) = (namespace.database(), namespace.collection());
    let room = MAX_STEM_BYTES.saturating_sub(database.len() + suffix.len());
    let stem = format!("{}.{suffix}", &collection[..collection.floor_char_boundary(room)]);
    let (mut name, mut number) = (Namespace::new(database, &stem), 1);
    while taken(&name) {
        number += 1;
        name = Namespace::new(database, &format!("{stem}{number}"));
    }
    name
}

/// Leaves out the unfinished indexes, and gives their specifications. A segment calls an index
/// unfinished for good whether its build then succeeded or failed, and one that failed must not
/// expire or evict anything. Only one that is sure to be in force already counts as finished.
fn end_builds(def: &mut CollectionDef, in_doubt: bool, notes: &mut Vec<String>) -> Vec<Document> {
    let mut left_out = Vec::new();
    def.indexes.retain_mut(|index| {
        let kept = index.is_ready() || (!in_doubt && index.background && !index.unique);
        if kept {
            Arc::make_mut(index).state = BuildState::Ready;
        } else {
            let (name, namespace) = (&index.name, &def.namespace);
            notes.push(format!(
                "the index {name} of {namespace} is left out, since nothing tells that its build \
                 succeeded: if it is wanted, create it again, though a TTL expires what is older at once"
            ));
            left_out.push(index.spec.clone());
        }
        kept
    });
    left_out
}

fn describe_guess(def: &CollectionDef) -> String {
    let lifetimes = def.expiring().map(|(index, ttl)| {
        format!(
            "; {} expires documents after {} s, so check at once that it was not changed or dropped since",
            index.name, ttl.0
        )
    });
    format!(
        "{} has the name, options and indexes that it had when its newest segment was written{}",
        def.namespace,
        lifetimes.collect::<String>()
    )
}
