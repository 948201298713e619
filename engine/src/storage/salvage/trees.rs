//! Checking a segment's trees, filters and footer against its documents.
//!
//! Checksums show that the bytes are the ones that were written. This shows that those were right. Each
//! tree is built again in memory, and compared.

use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::IndexDef;
use crate::storage::ids::{IndexId, Order};
use crate::storage::record::{HashedKey, IdHash};
use crate::storage::segment::{Dates, Scratch, Segment, TreeBuilder, TreeReader};
use crate::storage::valid_document::{id_key, id_of};
use crate::{Error, Result};
use ebbdb_index::{Keys, Position, Probe};
use ebbdb_wal::Access;

pub struct Audit<'a> {
    file: &'a Segment,
    /// The trees may say what they like of the others, which are blank or damaged.
    intact: Bitmap,
    /// Whether any record is damaged, so that a search may fail.
    has_damage: bool,
}

impl<'a> Audit<'a> {
    /// Tells `fault` of the documents that pass their checksum and are malformed all the same, and of a
    /// footer or a column that says something else of them.
    pub fn new(file: &'a Segment, mut fault: impl FnMut(Error)) -> Self {
        let (mut intact, mut has_damage, buffer) =
            (Bitmap::empty(file.len()), false, &mut Vec::new());
        let (mut bytes, mut last_order, mut hashes) = (0, Order::default(), Vec::new());
        for position in (0..file.len()).map(Position).filter(|&position| !file.is_blank(position)) {
            let Ok(record) = file.record_in(position, Access::Scan, buffer) else {
                has_damage = true;
                continue;
            };
            if let Err(invalid) = ebbdb_index::validate(record.document.as_bytes()) {
                fault(
                    file.damaged_record(position, &format!("a document is malformed: {invalid}")),
                );
                has_damage = true;
                continue;
            }
            if file.document_len(position).is_ok_and(|len| len != record.bytes() as u64) {
                fault(
                    file.damaged_record(position, "a document has another length than is listed"),
                );
            }
            intact.set(position, true);
            (bytes, last_order) = (bytes + record.bytes() as u64, last_order.max(record.order));
            hashes.push(IdHash::of(&Probe::new(&id_key(id_of(&record.document)))));
        }
        if !has_damage {
            let is_whole = intact.count() == file.len();
            let blank_bytes = file.bytes_of(file.blanks().positions.members());
            if blank_bytes.is_ok_and(|blank| bytes.saturating_add(blank) != file.document_bytes())
                || last_order > file.last_order()
                || (is_whole && last_order != file.last_order())
            {
                fault(file.damaged_footer("its footer's totals are not its documents'"));
            }
            if !file.is_format_1() && file.id_hashes().is_ok_and(|listed| listed != hashes) {
                fault(file.damaged_index("the hashes of its _ids are not its documents'"));
            }
        }
        Self { file, intact, has_damage }
    }

    /// `index` is the definition of a tree other than those of `_id` and of the insertion order.
    pub fn check_tree(&self, id: IndexId, index: Option<&IndexDef>) -> Result<()> {
        let Some(tree) = self.file.reader(id, index) else { return Ok(()) };
        let name = match index {
            Some(index) => &index.name,
            None if id == IndexId::PRIMARY => "_id_",
            None => "$natural",
        };
        let wrong =
            |what: &str| self.file.damaged_tree(tree.tree, &format!("the index {name} {what}"));
        let expected = self.build(id, index).map_err(|_| wrong("cannot hold a document"))?;
        let (mut entries, mut stored, mut last) = (expected.entries(), Vec::new(), None);
        for rank in 0..tree.tree.len() {
            let position = tree.position(rank)?;
            if !self.intact.contains(position) {
                continue;
            }
            stored.clear();
            let (has_key, own_element) = (tree.stored_key(rank, &mut stored)?, tree.element(rank)?);
            let Some((key, ..)) = entries.next().filter(|&(key, at, element)| {
                at == position && if has_key { key == stored } else { element == own_element }
            }) else {
                return Err(wrong(&format!(
                    "is out of order, or has other keys than the document at position {position}",
                    position = position.0
                )));
            };
            let mut is_found = self.leads_to(tree, index, key, rank);
            if let Some((before, other)) = last.replace((rank, key))
                && other != key
                && index.is_some_and(|index| index.single_direction().is_some())
            {
                is_found = is_found.and_then(|is_found| {
                    Ok(is_found && tells_apart(tree, [(before, other), (rank, key)])?)
                });
            }
            match is_found {
                // A damaged record or block is reported where it lies.
                Err(_) if self.has_damage => {}
                Ok(false) => return Err(wrong("has a key that a search does not find")),
                Ok(true) => {}
                Err(error) => return Err(error),
            }
        }
        if let Some((_, position, _)) = entries.next() {
            return Err(wrong(&format!("lacks a key of the document at position {}", position.0)));
        }
        let is_whole = self.intact.count() == self.file.len();
        let has_same_dates = index.map_or(Ok(true), |index| self.has_dates_of(index, &expected))?
            && (!is_whole || tree.tree.dates.is_none_or(|dates| dates == expected.date_summary()));
        if !has_same_dates
            || (expected.multikey != tree.tree.multikey && (is_whole || expected.multikey))
        {
            return Err(wrong("has other dates or arrays than its documents"));
        }
        Ok(())
    }

    fn build<'i>(&self, id: IndexId, index: Option<&'i IndexDef>) -> Result<TreeBuilder<'i>> {
        let (mut ids, mut tree) =
            (TreeBuilder::new(IndexId::PRIMARY, None), TreeBuilder::new(id, index));
        let (buffer, keys) = (&mut Vec::new(), &mut Keys::default());
        for position in self.intact.members() {
            let record = self.file.record_in(position, Access::Scan, buffer)?;
            ids.add(position, &record, keys).and_then(|()| tree.add(position, &record, keys))?;
        }
        ids.sort(&[]);
        tree.sort(&ids.ranks_by_position(self.file.len() as usize));
        Ok(tree)
    }

    /// Whether the filter and the locator lead to the entry at `rank`, which has `key`.
    fn leads_to(
        &self,
        tree: TreeReader<'_>,
        index: Option<&IndexDef>,
        key: &[u8],
        rank: usize,
    ) -> Result<bool> {
        let (id, sought) = (tree.tree.index, HashedKey::new(key));
        if id == IndexId::NATURAL {
            return Ok(true);
        }
        self.file.check_filter(id, &sought)?;
        if !self.file.may_hold(id, &sought) {
            return Ok(false);
        }
        if id == IndexId::PRIMARY {
            return Ok(
                self.file.find(&sought, |_| true)?.map(|(at, _)| at) == Some(tree.position(rank)?)
            );
        }
        let first_field = index.and_then(|index| index.first_field(key));
        let probes = [sought.probe].into_iter().chain(first_field.map(Probe::new));
        for probe in probes {
            let found = tree.candidates(&probe)?;
            let runs = match found.are_all {
                true => found.runs,
                false if found.runs.is_empty() || !tree.has_plain_keys() => continue,
                false => tree.ranks_of_key(&sought, &mut Scratch::default())?,
            };
            if !runs.iter().any(|run| run.contains(&rank)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the date tree, if there is one, has the date of each intact document, in order, and agrees
    /// with the footer.
    fn has_dates_of(&self, index: &IndexDef, expected: &TreeBuilder<'_>) -> Result<bool> {
        let mut listed = Vec::new();
        if !self.file.each_date(index, |position, date| listed.push((date, position)))? {
            return Ok(true);
        }
        let mut summary = Dates::NONE;
        listed.iter().for_each(|(date, _)| summary.add(*date));
        let is_sound = listed.is_sorted_by_key(|(date, _)| *date)
            && self.file.dates(index.id) == Some(summary);
        listed.retain(|(_, position)| self.intact.contains(*position));
        listed.sort_unstable();
        Ok(is_sound && listed == expected.dates)
    }
}

/// Whether no stretch that the locator gives for either of two keys has the ranks of both.
fn tells_apart(tree: TreeReader<'_>, neighbours: [(usize, &[u8]); 2]) -> Result<bool> {
    for (_, key) in neighbours {
        let runs = tree.candidates(&Probe::new(key))?.runs;
        if runs.iter().any(|run| neighbours.iter().all(|(rank, _)| run.contains(rank))) {
            return Ok(false);
        }
    }
    Ok(true)
}
