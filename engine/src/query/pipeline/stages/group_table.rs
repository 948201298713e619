//! Finds a group by its `_id`, which a `$group` does for every row.

use super::group::Bucket;
use crate::Result;
use crate::query::value::identical;
use ebbdb_index::{Collation, Direction, Value};

/// What a hash table spends on an entry.
const ENTRY_BYTES: usize = 32;

/// A key of up to 15 bytes, zeros, and its length. It lies in the hash table itself, so finding it
/// waits for memory once.
type ShortKey = [u64; 2];

#[derive(Default)]
pub(super) struct GroupTable {
    /// In the order in which they were added.
    buckets: Vec<Bucket>,
    short: foldhash::HashMap<ShortKey, u32>,
    long: foldhash::HashMap<Box<[u8]>, u32>,
    key: Vec<u8>,
    /// The place of the last row's group, and whether the row before it had the same.
    last: (usize, bool),
}

impl GroupTable {
    pub fn len(&self) -> usize {
        self.buckets.len()
    }

    /// The place of the group with this `_id`. One that `new` has to make is added to `bytes`.
    #[inline]
    pub fn place_of(
        &mut self,
        id: Value,
        collation: &Collation,
        bytes: &mut usize,
        new: impl FnOnce() -> Result<Bucket>,
    ) -> Result<usize> {
        // Neighbours often share a group, as in a log by the hour.
        if let (last, true) = self.last
            && identical(self.buckets[last].id.as_value(), id)
        {
            return Ok(last);
        }
        self.key.clear();
        collation.encode_key(id, Direction::Ascending, &mut self.key);
        let short = shorten(&self.key);
        let found = match &short {
            Some(short) => self.short.get(short),
            None => self.long.get(self.key.as_slice()),
        };
        let place = match found {
            Some(&place) => place as usize,
            None => self.insert(short, new()?, bytes),
        };
        self.last = (place, place == self.last.0);
        Ok(place)
    }

    fn insert(&mut self, short: Option<ShortKey>, bucket: Bucket, bytes: &mut usize) -> usize {
        let place = self.buckets.len();
        match short {
            Some(short) => self.short.insert(short, place as u32),
            None => self.long.insert(self.key.as_slice().into(), place as u32),
        };
        *bytes += ENTRY_BYTES + self.key.len() + bucket.bytes();
        self.buckets.push(bucket);
        place
    }

    #[inline]
    pub fn at(&mut self, place: usize) -> &mut Bucket {
        &mut self.buckets[place]
    }

    pub fn into_buckets(self) -> Vec<Bucket> {
        self.buckets
    }
}

#[inline]
fn shorten(key: &[u8]) -> Option<ShortKey> {
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let len = (key.len() as u64) << 56;
    match key.split_first_chunk() {
        None => Some([word(key), len]),
        Some((first, rest)) => {
            (rest.len() < 8).then(|| [u64::from_le_bytes(*first), word(rest) | len])
        }
    }
}
