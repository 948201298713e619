//! Sets of values, in which equal numbers of different types are one member.

use ebbdb_index::{Direction, OwnedValue, Value, compare, encode_key};
use foldhash::fast::RandomState;
use hashbrown::hash_table::{Entry, HashTable};
use std::hash::BuildHasher;
use std::ops::Range;

/// A set that grows: it tells whether a value has been seen before.
#[derive(Default)]
pub(crate) struct ValueSet {
    /// The members' keys, end to end, so that a member takes no allocation of its own.
    keys: Vec<u8>,
    places: HashTable<Range<usize>>,
    hasher: RandomState,
}

impl ValueSet {
    /// Whether the value is new.
    pub(crate) fn insert(&mut self, value: Value) -> bool {
        let Self { keys, places, hasher } = self;
        let start = keys.len();
        encode_key(value, Direction::Ascending, keys);
        let key_at = |place: &Range<usize>| &keys[place.clone()];
        let hash_at = |place: &Range<usize>| hasher.hash_one(key_at(place));
        let place = start..keys.len();
        match places.entry(hash_at(&place), |other| key_at(other) == key_at(&place), hash_at) {
            Entry::Vacant(entry) => _ = entry.insert(place),
            Entry::Occupied(_) => keys.truncate(start),
        }
        keys.len() > start
    }

    /// About how much memory it holds.
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.keys.len() + self.places.capacity() * size_of::<Range<usize>>()
    }
}

/// A fixed set, which is searched without allocating.
#[derive(Clone, Debug)]
pub(super) struct SortedValues(Vec<OwnedValue>);

impl SortedValues {
    /// Of equal values, the first stays.
    pub fn new<'a>(values: impl IntoIterator<Item = Value<'a>>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(|a, b| compare(*a, *b));
        values.dedup_by(|a, b| compare(*a, *b).is_eq());
        Self(values.into_iter().map(|value| value.to_owned()).collect())
    }

    pub fn contains(&self, value: Value) -> bool {
        self.0.binary_search_by(|member| compare(member.as_value(), value)).is_ok()
    }

    pub fn as_slice(&self) -> &[OwnedValue] {
        &self.0
    }
}
