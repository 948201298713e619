//! Which collections have their changes kept for change streams.
//!
//! The list is an option of the system collection `Watches`, so it is logged and replicated like any
//! definition. Each view has it at hand, and a write to a store with no watch pays one comparison.

use crate::storage::catalog::Namespace;
use bson::{Document, doc};
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::sync::Arc;

/// What change streams follow: a collection, a database or the store. Each has a history of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Watch(Arc<str>);

/// The watches whose histories are kept.
#[derive(Clone, Default)]
pub struct Watched(pub BTreeSet<Watch>);

impl Watch {
    pub fn of_store() -> Self {
        Self("".into())
    }

    pub fn of_database(name: &str) -> Self {
        Self(name.into())
    }

    pub fn of_collection(namespace: &Namespace) -> Self {
        Self(namespace.full().into())
    }

    /// A database's name has no dot, so the three kinds never share a name.
    pub fn name(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for Watch {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Watched {
    /// `None` if `options` list no watch.
    pub fn of(options: &Document) -> Option<Arc<Self>> {
        let names = options.get_array("watches").ok()?.iter().filter_map(|name| name.as_str());
        let watches: BTreeSet<_> = names.map(|name| Watch(name.into())).collect();
        (!watches.is_empty()).then(|| Arc::new(Self(watches)))
    }

    pub fn to_options(&self) -> Document {
        doc! { "watches": self.0.iter().map(Watch::name).collect::<Vec<_>>() }
    }

    /// The watches that hear of a change to a collection.
    pub fn covering(&self, namespace: &Namespace) -> SmallVec<[Watch; 3]> {
        if namespace.collection().starts_with("system.") {
            return SmallVec::new();
        }
        let mut watches = self.covering_database(namespace.database());
        watches.extend(self.0.get(namespace.full()).cloned());
        watches
    }

    /// The watches that hear of a change to a database as a whole.
    pub fn covering_database(&self, name: &str) -> SmallVec<[Watch; 3]> {
        ["", name].into_iter().filter_map(|name| self.0.get(name).cloned()).collect()
    }
}
