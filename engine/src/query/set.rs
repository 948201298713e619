//! Sets of values, in which equal numbers of different types are one member.

use ebbdb_index::{Direction, OwnedValue, Value, compare, encode_key};

/// A set that grows: it tells whether a value has been seen before.
#[derive(Default)]
pub(crate) struct ValueSet {
    keys: foldhash::HashSet<Box<[u8]>>,
    key: Vec<u8>,
}

impl ValueSet {
    /// Whether the value is new.
    pub(crate) fn insert(&mut self, value: Value) -> bool {
        self.key.clear();
        encode_key(value, Direction::Ascending, &mut self.key);
        !self.keys.contains(self.key.as_slice()) && self.keys.insert(self.key.as_slice().into())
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
