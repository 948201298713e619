//! The byte strings of a group, each once, and which of them are worth sharing.

use super::table::{MAX_VALUE_BYTES, Table};
use std::hash::BuildHasher;
use std::ops::Range;

/// A reference to a shorter string would take about as much room as the string.
const MIN_SHARED_BYTES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StringId(u32);

#[derive(Default)]
pub struct Strings {
    bytes: Vec<u8>,
    all: Vec<Counted>,
    by_hash: foldhash::HashMap<u64, StringId>,
}

struct Counted {
    place: Range<usize>,
    uses: u32,
    is_text: bool,
    /// Its number in the table, if it is shared.
    number: Option<u16>,
}

impl Strings {
    /// Counts one more use of `bytes`.
    #[inline]
    pub fn count(&mut self, bytes: &[u8], is_text: bool) -> StringId {
        if bytes.len() < MIN_SHARED_BYTES {
            return self.push(bytes, is_text);
        }
        // A fixed seed makes the same documents give the same file. Strings that were chosen to
        // collide are only not shared.
        let hash = foldhash::fast::FixedState::default().hash_one(bytes);
        let next = StringId(self.all.len() as u32);
        let id = *self.by_hash.entry(hash).or_insert(next);
        if id.0 == next.0 || self.bytes_of(id) != bytes {
            return self.push(bytes, is_text);
        }
        self.all[id.0 as usize].uses += 1;
        id
    }

    /// Adds a string that will not be shared.
    #[inline]
    pub fn push(&mut self, bytes: &[u8], is_text: bool) -> StringId {
        let place = self.bytes.len()..self.bytes.len() + bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.all.push(Counted { place, uses: 1, is_text, number: None });
        StringId(self.all.len() as u32 - 1)
    }

    #[inline]
    fn get(&self, id: StringId) -> &Counted {
        &self.all[id.0 as usize]
    }

    #[inline]
    pub fn bytes_of(&self, id: StringId) -> &[u8] {
        &self.bytes[self.get(id).place.clone()]
    }

    /// Numbers the strings that are worth sharing, and appends their table if there are any.
    pub fn write_table(&mut self, out: &mut Vec<u8>) -> bool {
        let (mut count, mut room) = (0, MAX_VALUE_BYTES);
        for string in &mut self.all {
            let (len, uses) = (string.place.len(), string.uses as usize);
            if (uses - 1) * len > uses + 2 && len <= room {
                string.number = Some(count);
                (count, room) = (count + 1, room - len);
            }
        }
        let shared = self.all.iter().filter(|string| string.number.is_some());
        if count > 0 {
            Table::write(shared.map(|string| &self.bytes[string.place.clone()]), out);
        }
        count > 0
    }

    /// Its number in the table, once that is written.
    #[inline]
    pub fn number(&self, id: StringId) -> Option<usize> {
        self.get(id).number.map(usize::from)
    }

    pub fn uses(&self, id: StringId) -> u32 {
        self.get(id).uses
    }

    #[inline]
    pub fn is_single_text(&self, id: StringId) -> bool {
        self.get(id).is_text && self.get(id).uses == 1
    }

    /// Gives the strings so far. Those that are counted from now on are kept apart from them.
    pub fn count_anew(&mut self) -> impl Iterator<Item = StringId> + use<> {
        self.by_hash.clear();
        (0..self.all.len() as u32).map(StringId)
    }

    /// Gives a string other bytes. Nothing is counted after that.
    pub fn replace(&mut self, id: StringId, bytes: &[u8]) {
        self.all[id.0 as usize].place = self.bytes.len()..self.bytes.len() + bytes.len();
        self.bytes.extend_from_slice(bytes);
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.all.clear();
        self.by_hash.clear();
    }
}
