//! Sorts in memory, within a limit.

use crate::Result;
use crate::query::limits::MAX_SORT_BYTES;
use crate::query::spill::out_of_memory;
use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// Orders items by key, and equal keys by arrival. It holds only as many as are wanted.
pub(crate) struct Sorter<T> {
    /// The entry that sorts last is on top, ready to make room.
    entries: BinaryHeap<Entry<T>>,
    keep: usize,
    arrivals: u64,
    bytes: usize,
}

struct Entry<T> {
    place: (Vec<u8>, u64),
    item: T,
    bytes: usize,
}

impl<T> Sorter<T> {
    pub(crate) fn new(keep: Option<usize>) -> Self {
        Self { entries: BinaryHeap::new(), keep: keep.unwrap_or(usize::MAX), arrivals: 0, bytes: 0 }
    }

    /// Whether an item with this key would be kept, so that the caller can skip making it.
    pub(crate) fn wants(&self, key: &[u8]) -> bool {
        self.entries.len() < self.keep
            || self.entries.peek().is_some_and(|last| key < last.place.0.as_slice())
    }

    /// `item_bytes` is the memory that the item holds outside itself. Past the limit it fails, but
    /// has kept the item.
    pub(crate) fn push(&mut self, key: Vec<u8>, item: T, item_bytes: usize) -> Result<()> {
        if !self.wants(&key) {
            return Ok(());
        }
        if self.entries.len() == self.keep {
            self.bytes -= self.entries.pop().map_or(0, |last| last.bytes);
        }
        let bytes = size_of::<Entry<T>>() + key.len() + item_bytes;
        self.bytes += bytes;
        self.arrivals += 1;
        self.entries.push(Entry { place: (key, self.arrivals), item, bytes });
        if self.bytes > MAX_SORT_BYTES {
            let advice =
                "add a limit or an index in this order, or leave out `allowDiskUse: false`";
            return Err(out_of_memory("the sort", MAX_SORT_BYTES, advice));
        }
        Ok(())
    }

    /// The memory of the items that are kept.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The items in order, with their keys.
    pub(super) fn into_sorted(self) -> impl Iterator<Item = (Vec<u8>, T)> {
        let mut entries = self.entries.into_vec();
        entries.sort_unstable();
        entries.into_iter().map(|entry| (entry.place.0, entry.item))
    }
}

impl<T> Ord for Entry<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.place.cmp(&other.place)
    }
}

impl<T> PartialOrd for Entry<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Entry<T> {
    fn eq(&self, other: &Self) -> bool {
        self.place == other.place
    }
}

impl<T> Eq for Entry<T> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_first_few_and_breaks_ties_by_arrival() {
        for (keep, expected) in [(None, "bdeac"), (Some(2), "bd"), (Some(0), "")] {
            let mut sorter = Sorter::new(keep);
            for (key, item) in [(2, 'a'), (1, 'b'), (2, 'c'), (1, 'd'), (1, 'e')] {
                sorter.push(vec![key], item, 0).unwrap();
            }
            assert_eq!(String::from_iter(sorter.into_sorted().map(|(_, item)| item)), expected);
        }
    }

    #[test]
    fn only_what_is_kept_counts_against_the_memory_limit() {
        let fill = |keep| {
            let mut sorter = Sorter::new(keep);
            (0..200).rev().try_for_each(|key| sorter.push(vec![key], (), 1 << 20))
        };
        assert!(fill(Some(99)).is_ok());
        assert_eq!(fill(None).unwrap_err().code(), crate::Code(292));
    }
}
