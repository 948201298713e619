//! The documents that a load has left out because their `_id` or a unique key was taken.

use super::{Name, Place};
use crate::render::report::counted;
use bson::{Document, doc};

/// How many are named by their place.
const MAX_NAMED: usize = 5;

#[derive(Default)]
pub(crate) struct Duplicates {
    pub count: u64,
    /// Whether any had a key taken in another index than that of `_id`.
    pub has_other_keys: bool,
    /// The place and the index of each.
    first: Vec<(Place, String)>,
}

impl Duplicates {
    pub(super) fn add(&mut self, place: Place, index: String) {
        self.count += 1;
        self.has_other_keys |= index != "_id_";
        if self.first.len() < MAX_NAMED {
            self.first.push((place, index));
        }
    }

    /// `None` if there were none.
    pub fn in_words(&self, collection: &Name) -> Option<String> {
        let places = self.first.iter().map(|(place, index)| format!("{place} (index {index:?})"));
        let more = (self.count > MAX_NAMED as u64).then(|| "and more".into());
        (self.count > 0).then(|| {
            format!(
                "{collection}: left out {} with a duplicate key: {}",
                counted(self.count, "document"),
                places.chain(more).collect::<Vec<_>>().join("; ")
            )
        })
    }

    pub(super) fn first_to_documents(&self) -> Vec<Document> {
        let entry = |(place, index): &(Place, _)| doc! { "at": place.to_string(), "index": index };
        self.first.iter().map(entry).collect()
    }
}
