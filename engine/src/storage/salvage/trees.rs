//! Checking a segment's trees, filters and footer against its documents.
//!
//! Checksums show that the bytes are the ones that were written. This shows that those were right.

use crate::storage::catalog::IndexDef;
use crate::storage::ids::IndexId;
use crate::storage::record::{HashedKey, Record};
use crate::storage::segment::{Dates, Segment, Tree};
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::{id_key, id_of};
use crate::{Error, Result};
use ebbdb_index::{Keys, Position, Probe};

const MISLEADS: &str = "leads a search to the wrong place";

pub struct Audit<'a> {
    file: &'a Segment,
    /// By position. A damaged record is `None`, and the trees may say of it what they like.
    records: Vec<Option<Record<'a>>>,
}

/// What the documents say that a tree should hold.
struct Expected {
    /// For each position, the sum of its keys' hashes. It stands for keys in any number and size.
    sums: Vec<u64>,
    multikey: bool,
    dates: Dates,
}

impl<'a> Audit<'a> {
    /// Tells `fault` of the documents that pass their checksum and are malformed all the same.
    pub fn new(file: &'a Segment, mut fault: impl FnMut(Error)) -> Self {
        let read = |position| {
            let record = file.record(position).ok()?;
            let invalid = ebbdb_index::validate(record.document.as_bytes()).err();
            let Some(invalid) = invalid else { return Some(record) };
            fault(file.damaged_record(position, &format!("a document is malformed: {invalid}")));
            None
        };
        Self { file, records: (0..file.len()).map(Position).map(read).collect() }
    }

    pub fn check_footer(&self) -> Result<()> {
        let records = || self.records.iter().flatten();
        let bytes: usize = records().map(|record| record.document.as_bytes().len()).sum();
        let last_order = records().map(|record| record.order).max().unwrap_or_default();
        let agrees =
            (bytes as u64, last_order) == (self.file.document_bytes(), self.file.last_order());
        if self.is_whole() && !agrees {
            return Err(self.file.damaged_footer("its footer's totals are not its documents'"));
        }
        Ok(())
    }

    /// `index` is the definition of a tree other than those of `_id` and of the insertion order.
    pub fn check_tree(&self, tree: &Tree, index: Option<&IndexDef>) -> Result<()> {
        let name = match index {
            Some(index) => &index.name,
            None if tree.index == IndexId::PRIMARY => "_id_",
            None => "$natural",
        };
        let wrong = |what: &str| self.file.damaged_tree(tree, &format!("the index {name} {what}"));
        let mut expected = self.expect(tree, index).map_err(|_| wrong("cannot hold a document"))?;
        let mut previous: Option<(&[u8], Position)> = None;
        for rank in 0..tree.entries.len() {
            let (key, position) = self.file.entry(tree, rank)?;
            let probe = Probe::new(key);
            let sum = expected.sums.get_mut(position.index());
            let sum = sum.ok_or_else(|| wrong("names a document that the segment lacks"))?;
            *sum = sum.wrapping_sub(probe.hash());
            if previous.is_some_and(|previous| !self.ascends(previous, (key, position))) {
                return Err(wrong("is out of order"));
            }
            if previous.is_none_or(|(other, _)| other != key) {
                if self.file.rank(tree, key)? != rank {
                    return Err(wrong(MISLEADS));
                }
                let sought = HashedKey::probed(key, probe);
                if !self.file.may_hold(tree.index, &sought) {
                    return Err(wrong("has a key that its filter or its range leaves out"));
                }
                self.file.check_filter(tree.index, &sought)?;
            }
            if tree.index == IndexId::PRIMARY && !self.is_located(key, position) {
                return Err(wrong("has a key that its locator does not lead to"));
            }
            previous = Some((key, position));
        }
        // One more key is looked up. If all keys are equal, the checks so far would pass even a
        // search that always ends at the first entry.
        if let Some((last, _)) = previous
            && self.file.rank(tree, &[last, &[0]].concat())? != tree.entries.len()
        {
            return Err(wrong(MISLEADS));
        }
        let mut sums = expected.sums.iter().zip(&self.records);
        if let Some(position) = sums.position(|(&sum, record)| sum != 0 && record.is_some()) {
            return Err(wrong(&format!("has other keys than the document at position {position}")));
        }
        if self.is_whole() && (expected.multikey, expected.dates) != (tree.multikey, tree.dates) {
            return Err(wrong("has other dates or arrays than the footer says"));
        }
        Ok(())
    }

    /// A damaged record or block is reported where it lies.
    fn is_located(&self, key: &[u8], position: Position) -> bool {
        let Some(Some(record)) = self.records.get(position.index()) else { return true };
        match self.file.find(&HashedKey::new(key), |_| true) {
            Ok(Some((at, found))) => {
                at == position && std::ptr::eq(found.document, record.document)
            }
            Ok(None) => false,
            Err(_) => !self.is_whole(),
        }
    }

    fn expect(&self, tree: &Tree, index: Option<&IndexDef>) -> Result<Expected> {
        let (mut multikey, mut dates, mut keys) = (false, Dates::NONE, Keys::default());
        let hash = |key: &[u8]| Probe::new(key).hash();
        let sums = self.records.iter().map(|record| {
            let Some(Record { document, order }) = *record else { return Ok(0) };
            let Some(index) = index else {
                let primary = tree.index == IndexId::PRIMARY;
                return Ok(if primary {
                    hash(&id_key(id_of(document)))
                } else {
                    hash(&order.key())
                });
            };
            index.keys(document, &mut keys)?;
            multikey |= keys.is_multikey();
            let date: Option<UnixMillis> = index.single_direction().and(index.date(document));
            date.into_iter().for_each(|date| dates.add(date));
            Ok(keys.iter().map(hash).fold(0, u64::wrapping_add))
        });
        Ok(Expected { sums: sums.collect::<Result<_>>()?, multikey, dates })
    }

    /// Entries go by key, and equal keys by `_id`.
    fn ascends(&self, first: (&[u8], Position), second: (&[u8], Position)) -> bool {
        if first.0 != second.0 {
            return first.0 < second.0;
        }
        let id = |at: Position| Some(id_key(id_of(self.records[at.index()]?.document)));
        id(first.1).zip(id(second.1)).is_none_or(|(first, second)| first < second)
    }

    fn is_whole(&self) -> bool {
        self.records.iter().all(Option::is_some)
    }
}
