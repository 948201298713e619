//! Sorting the keys of one index, and writing the tree that has their order and none of their bytes.

use super::footer::{DateTree, Dates, Entries, Tree};
use super::search::slot_of;
use crate::Result;
use crate::storage::catalog::IndexDef;
use crate::storage::files::Encoder;
use crate::storage::ids::IndexId;
use crate::storage::record::{Record, key_head};
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::id_of;
use ebbdb_index::{
    Column, Direction, KeyFilter, Keys, Locator, Position, Probe, Slot, decode_date, encode_key,
};
use std::ops::RangeInclusive;

pub struct TreeBuilder<'a> {
    pub id: IndexId,
    /// Not needed for `_id_` and the insertion order.
    index: Option<&'a IndexDef>,
    keys: Vec<u8>,
    entries: Vec<Entry>,
    pub multikey: bool,
    /// The date that counts in each document, if the index has one field.
    pub dates: Vec<(UnixMillis, Position)>,
}

struct Entry {
    /// The start of the key, which settles most comparisons without a look at `keys`.
    head: u128,
    start: u32,
    end: u32,
    position: Position,
    element: u32,
}

impl Entry {
    #[inline]
    fn key<'k>(&self, keys: &'k [u8]) -> &'k [u8] {
        &keys[self.start as usize..self.end as usize]
    }
}

impl<'a> TreeBuilder<'a> {
    /// The memory that an entry takes besides its key, while it is sorted and written.
    pub const ENTRY_BYTES: u64 = 2 * size_of::<Entry>() as u64;

    pub fn new(id: IndexId, index: Option<&'a IndexDef>) -> Self {
        let (keys, entries, dates) = Default::default();
        Self { id, index, keys, entries, multikey: false, dates }
    }

    pub fn memory(&self) -> u64 {
        self.keys.len() as u64 + self.entries.len() as u64 * Self::ENTRY_BYTES
    }

    /// Adds the keys of one version. `keys` is a buffer.
    #[inline]
    pub fn add(&mut self, position: Position, record: &Record<'_>, keys: &mut Keys) -> Result<()> {
        match (self.id, self.index) {
            (IndexId::PRIMARY, _) => self.push(position, 0, |out| {
                encode_key(id_of(&record.document), Direction::Ascending, out);
            }),
            (IndexId::NATURAL, _) | (_, None) => {
                self.push(position, 0, |out| out.bytes(&record.order.key()));
            }
            (_, Some(index)) => {
                index.keys(&record.document, keys)?;
                for (element, key) in (0..).zip(keys.iter()) {
                    self.push(position, element, |out| out.bytes(key));
                }
                self.multikey |= keys.is_multikey();
                let dates =
                    keys.iter().filter_map(|key| decode_date(key, index.single_direction()?));
                self.dates.extend(dates.min().map(|date| (UnixMillis(date), position)));
            }
        }
        Ok(())
    }

    #[inline]
    fn push(&mut self, position: Position, element: u32, write_key: impl FnOnce(&mut Vec<u8>)) {
        let start = self.keys.len();
        write_key(&mut self.keys);
        let (head, end) = (key_head(&self.keys[start..]), self.keys.len() as u32);
        self.entries.push(Entry { head, start: start as u32, end, position, element });
    }

    /// Equal keys go in `_id` order, which a scan can resume in after the documents have moved.
    /// `id_ranks` is what [`TreeBuilder::ranks_by_position`] gave for `_id_`.
    pub fn sort(&mut self, id_ranks: &[u32]) {
        let rest = |entry: &Entry| (entry.key(&self.keys), id_ranks.get(entry.position.index()));
        self.entries
            .sort_unstable_by(|a, b| a.head.cmp(&b.head).then_with(|| rest(a).cmp(&rest(b))));
        self.dates.sort_unstable();
    }

    /// Each entry's key, position and element.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], Position, usize)> {
        self.entries.iter().map(|it| (it.key(&self.keys), it.position, it.element as usize))
    }

    pub fn ranks_by_position(&self, documents: usize) -> Vec<u32> {
        let mut ranks = vec![0; documents];
        (0..).zip(&self.entries).for_each(|(rank, entry)| ranks[entry.position.index()] = rank);
        ranks
    }

    pub fn date_summary(&self) -> Dates {
        let mut summary = Dates::NONE;
        self.dates.iter().for_each(|(date, _)| summary.add(*date));
        summary
    }

    pub(super) fn hashes(&self) -> Vec<u64> {
        self.entries().map(|(key, ..)| Probe::new(key).hash()).collect()
    }

    pub(super) fn heads(&self) -> RangeInclusive<u128> {
        let head = |entry: Option<&Entry>| entry.map_or(0, |entry| entry.head);
        head(self.entries.first())..=head(self.entries.last())
    }

    /// Its locator has each `_id`'s position and offset, which spares a lookup two waits for memory.
    pub(super) fn write_primary(&self, hashes: &[u64], offsets: &[u32], out: &mut Vec<u8>) -> Tree {
        let slot = |at: usize| (hashes[at], Slot { small: at as u32, large: offsets[at] });
        self.write_with_locator((0..hashes.len()).map(slot), out)
    }

    /// For any other index. Its locator has the ranks of each key, and of each first field.
    pub(super) fn write(&self, out: &mut Vec<u8>) -> Tree {
        let (start, index) = (out.len(), self.index.filter(|index| index.ttl.is_some()));
        let only_dates = index.is_some_and(|index| {
            index.single_direction() == Some(Direction::Ascending)
                && !self.multikey
                && self.dates.len() == self.entries.len()
        });
        if only_dates {
            let tree = self.write_dates(self.entries.iter().map(|entry| entry.position), out);
            let (dates, date_tree) = (Some(self.date_summary()), Some(tree));
            return Tree { dates, date_tree, ..self.tree(Entries::Dated(tree), start..out.len()) };
        }
        let mut runs = Vec::new();
        if self.id != IndexId::NATURAL {
            self.note_runs(|key| Some(key), &mut runs);
        }
        if let Some(index) = self.index {
            self.note_runs(|key| index.first_field(key), &mut runs);
        }
        let mut tree = self.write_with_locator(runs.iter().copied(), out);
        if index.is_some() {
            tree.date_tree = Some(self.write_dates(self.dates.iter().map(|(_, at)| *at), out));
            (tree.dates, tree.span.end) = (Some(self.date_summary()), out.len());
        }
        tree
    }

    /// Adds the hash and the slot of each run of entries for which `part` gives the same bytes.
    fn note_runs(&self, part: impl Fn(&[u8]) -> Option<&[u8]>, runs: &mut Vec<(u64, Slot)>) {
        let mut rank = 0;
        while let Some(entry) = self.entries.get(rank) {
            let start = rank;
            rank += 1;
            if let Some(bytes) = part(entry.key(&self.keys)) {
                let later = self.entries[rank..].iter();
                rank += later.take_while(|other| other.key(&self.keys).starts_with(bytes)).count();
                runs.push((Probe::new(bytes).hash(), slot_of(start..rank)));
            }
        }
    }

    fn write_with_locator(
        &self,
        slots: impl ExactSizeIterator<Item = (u64, Slot)> + Clone,
        out: &mut Vec<u8>,
    ) -> Tree {
        let start = out.len();
        let filter = Some(KeyFilter::write(slots.clone().map(|(hash, _)| hash), out));
        let locator = Some((out.len(), slots.len()));
        Locator::write(slots, out);
        let positions = Column::write(self.entries.iter().map(|it| it.position.0.into()), out);
        let elements = Column::write(self.entries.iter().map(|it| it.element.into()), out);
        let entries = Entries::Positions { positions, elements };
        Tree { filter, locator, ..self.tree(entries, start..out.len()) }
    }

    fn write_dates(
        &self,
        positions: impl Iterator<Item = Position> + Clone,
        out: &mut Vec<u8>,
    ) -> DateTree {
        let dates =
            Column::write(self.dates.iter().map(|(date, _)| DateTree::number_of(*date)), out);
        DateTree { dates, positions: Column::write(positions.map(|at| at.0.into()), out) }
    }

    fn tree(&self, entries: Entries, span: std::ops::Range<usize>) -> Tree {
        Tree {
            index: self.id,
            span,
            multikey: self.multikey,
            key_bytes: self.keys.len() as u64,
            dates: None,
            entries,
            date_tree: None,
            filter: None,
            locator: None,
        }
    }
}
