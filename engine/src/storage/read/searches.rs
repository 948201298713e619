//! The searches that an open transaction has made in one collection, and which of them to try on a
//! version that another writer has added or killed.
//!
//! Most searches ask for one value of some field. Those are filed under it, so a transaction with
//! thousands of them is not tried thousands of times on each version.

use crate::storage::catalog::Predicate;
use bson::RawDocument;
use ebbdb_index::{Key, Value, fields};
use foldhash::HashMap;
use std::sync::Arc;

type Predicates = Vec<Arc<dyn Predicate>>;
type ByKey = HashMap<Box<[u8]>, Predicates>;

#[derive(Default)]
pub(super) struct Searches {
    /// By the name of a field at the top level, and then by the key of its value.
    filed: HashMap<Box<[u8]>, ByKey>,
    unfiled: Predicates,
    len: usize,
}

impl Searches {
    pub fn len(&self) -> usize {
        self.len
    }

    /// `predicate` accepts only documents that have each of the `required` values in the field of that
    /// name, or in an array there.
    pub fn add<'a>(
        &mut self,
        predicate: Arc<dyn Predicate>,
        required: impl Iterator<Item = (&'a str, Value<'a>)>,
    ) {
        let places = required.map(|(name, value)| (name.as_bytes(), Key::of(value)));
        // A tenant's id is shared by all searches, and so tells none apart.
        let list = match places.min_by_key(|(name, key)| self.under(name, key).len()) {
            Some((name, key)) => {
                self.filed.entry(name.into()).or_default().entry(key[..].into()).or_default()
            }
            None => &mut self.unfiled,
        };
        list.push(predicate);
        self.len += 1;
    }

    /// Whether any accepts `version`. It adds to `tries` how many it has tried.
    pub fn accept(&self, version: &RawDocument, tries: &mut u64) -> bool {
        let mut any_of = |list: &[Arc<dyn Predicate>]| {
            *tries += list.len() as u64;
            list.iter().any(|predicate| predicate.accepts(version))
        };
        let mut asked_for = fields(version).filter(|(name, _)| self.filed.contains_key(*name));
        any_of(&self.unfiled)
            || asked_for.any(|(name, value)| {
                let elements = value.as_array().unwrap_or_default().map(|(_, element)| element);
                elements.chain([value]).any(|value| any_of(self.under(name, &Key::of(value))))
            })
    }

    fn under(&self, name: &[u8], key: &[u8]) -> &[Arc<dyn Predicate>] {
        self.filed.get(name).and_then(|by_key| by_key.get(key)).map_or(&[], Vec::as_slice)
    }
}
