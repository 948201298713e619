//! Reading a segment file of which any part may be damaged.
//!
//! Each record has a checksum of its own, so it can be read without the header, the footer or the
//! table of offsets. What may be lost with those is its position, by which the manifest says
//! whether it is dead.

use super::footer::Footer;
use super::{MAGIC, ORDERED, check_header, check_len, collection_of, footer_of};
use crate::storage::catalog::{CollectionDef, Compile};
use crate::storage::files::{Decoder, Directory};
use crate::storage::ids::{IndexId, SegmentId};
use crate::storage::record::Record;
use crate::storage::valid_document::ID_NAME_AT;
use crate::{Error, Result};
use ebbdb_index::{Blocks, MAX_DOCUMENT_BYTES, Position};
use ebbdb_wal::{Header, Mapping};

pub struct DamagedSegment {
    /// The collection as it was when the segment was written.
    pub def: Option<CollectionDef>,
    /// What is wrong with the header, the collection, the length and the footer.
    pub faults: Vec<Error>,
    map: Mapping,
    footer: Option<(Footer, Blocks)>,
    ordered: bool,
    documents: Option<u32>,
    /// The length that the file should have.
    file_len: usize,
    dir: Directory,
    name: String,
}

/// What lies at one place among the records.
pub struct Piece<'a> {
    /// `None` after damage that hides how many records it took.
    pub position: Option<Position>,
    /// `None` for damage.
    pub record: Option<Record<'a>>,
}

/// What the manifest says of a segment's size.
#[derive(Clone, Copy)]
pub struct ListedSize {
    pub file_len: u64,
    pub documents: u32,
}

impl DamagedSegment {
    /// `listed` is what the manifest says of the file. Fails only if none of it is of use.
    pub fn open(
        dir: &Directory,
        id: SegmentId,
        listed: Option<ListedSize>,
        compile: Compile,
    ) -> Result<Self> {
        let name = id.file_name();
        let map = dir.vfs.map(&name).map_err(dir.reading(&name))?;
        let bytes = map.bytes();
        let file_len = listed.map_or(bytes.len(), |entry| entry.file_len as usize);
        let flags = match check_header(dir, id, bytes) {
            Err(error) if has_sound_header(bytes) => return Err(error),
            flags => flags,
        };
        let footer = bytes.get(..file_len).map(|whole| footer_of(dir, id, whole));

        let mut faults = Vec::from_iter(check_len(dir, id, bytes, file_len as u64).err());
        let flags = flags.map_err(|error| faults.push(error));
        let footer = footer.and_then(|footer| footer.map_err(|error| faults.push(error)).ok());
        let def = collection_of(dir, id, bytes, compile).map_err(|error| faults.push(error)).ok();
        let counted = footer.as_ref().map(|(footer, _)| footer.documents);
        let documents = listed.map(|entry| entry.documents).or(counted);
        if counted.is_some() && counted != documents {
            return Err(dir.damaged(&name, 0, "it is not the manifest's segment"));
        }
        let first = |ordered| search(bytes, Header::LEN, ordered).unwrap_or(usize::MAX);
        let ordered = flags.map_or_else(|()| first(true) < first(false), |f| f & ORDERED != 0);
        Ok(Self { def, faults, map, footer, ordered, documents, file_len, dir: dir.clone(), name })
    }

    /// The indexes that it has trees for, if the footer is left to tell.
    pub fn indexes(&self) -> impl Iterator<Item = IndexId> {
        self.footer.iter().flat_map(|(footer, _)| &footer.trees).map(|tree| tree.index)
    }

    /// How many documents it had, if the manifest or the footer tells.
    pub fn documents(&self) -> Option<u32> {
        self.documents
    }

    /// Gives `each` the records and the damage between them, from front to back, and tells `fault`
    /// of each run of damage and of each damaged block of the index area.
    pub fn walk<'a>(
        &'a self,
        mut fault: impl FnMut(Error),
        mut each: impl FnMut(Piece<'a>) -> Result<()>,
    ) -> Result<()> {
        let (mut place, mut end) = (self.first_place(), None);
        let mut after_damage = false;
        while let Some((offset, position)) = place {
            let offset = position.and_then(|at| self.offset_of(at)).unwrap_or(offset);
            let parsed = self.parse(offset);
            let next = position.map(|at| Position(at.0 + 1));
            let is_last = next.is_some_and(|next| Some(next.0) == self.documents);
            end = parsed.filter(|_| is_last).map(|(_, len)| offset + len);
            place = match parsed {
                _ if is_last => None,
                Some((_, len)) => Some((offset + len, next)),
                None => self.place_after_damage(offset, next),
            };
            // Without a count, what follows the last intact record may well be the index area.
            if parsed.is_none() && place.is_none() && position.and(self.documents).is_none() {
                break;
            }
            if parsed.is_none() && !after_damage && offset < self.records().len() {
                fault(self.damaged(offset, "a document fails its checksum"));
            }
            after_damage = parsed.is_none();
            each(Piece { position, record: parsed.map(|(record, _)| record) })?;
        }
        self.check_after_records(end, fault);
        Ok(())
    }

    /// As [`DamagedSegment::walk`], only counting the intact records.
    pub fn count_intact(&self, fault: impl FnMut(Error)) -> Result<u64> {
        let mut intact = 0;
        self.walk(fault, |piece| {
            intact += u64::from(piece.record.is_some());
            Ok(())
        })?;
        Ok(intact)
    }

    fn check_after_records(&self, end: Option<usize>, mut fault: impl FnMut(Error)) {
        let Some((_, blocks)) = &self.footer else { return };
        if let Some(end) = end
            && self.records()[end..].iter().any(|&byte| byte != 0)
        {
            fault(self.damaged(end, "the padding after the documents is not zero"));
        }
        for damage in blocks.over(self.map.bytes()).damaged_blocks() {
            fault(self.damaged(damage.offset, "an index block fails its checksum"));
        }
    }

    fn first_place(&self) -> Option<(usize, Option<Position>)> {
        let first = Some(Position(0));
        match claimed_end(self.records(), Header::LEN, false) {
            Some(end) if self.def.is_some() || self.parse(end).is_some() => Some((end, first)),
            _ => match self.offset_of(Position(0)) {
                Some(offset) => Some((offset, first)),
                None => Some((search(self.records(), Header::LEN, self.ordered)?, None)),
            },
        }
    }

    /// Where to go on after the damaged record at `offset`. `next` is the position after its own.
    fn place_after_damage(
        &self,
        offset: usize,
        next: Option<Position>,
    ) -> Option<(usize, Option<Position>)> {
        if let Some(offset) = next.and_then(|next| self.offset_of(next)) {
            return Some((offset, next));
        }
        // A search is the last resort, since a document may hold bytes that look like a record.
        match claimed_end(self.records(), offset, self.ordered) {
            Some(end) if self.parse(end).is_some() => Some((end, next)),
            Some(end) if (self.map.bytes().len()..=self.file_len).contains(&end) => None,
            _ => Some((search(self.records(), offset + 1, self.ordered)?, None)),
        }
    }

    fn offset_of(&self, position: Position) -> Option<usize> {
        let (_, blocks) = self.footer.as_ref().filter(|(f, _)| position.0 < f.documents)?;
        Some(blocks.over(self.map.bytes()).u32(4 * position.index()).ok()? as usize)
    }

    /// The file, as far as it can hold records.
    fn records(&self) -> &[u8] {
        let bytes = self.map.bytes();
        self.footer.as_ref().map_or(bytes, |(footer, _)| &bytes[..footer.index.start])
    }

    fn parse(&self, offset: usize) -> Option<(Record<'_>, usize)> {
        record_at(self.records(), offset, self.ordered)
    }

    fn damaged(&self, offset: usize, cause: &str) -> Error {
        self.dir.damaged(&self.name, offset, cause)
    }
}

/// Whether the header is as it was written, though perhaps for another file or codec.
fn has_sound_header(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC) && Header::passes_checksum(bytes)
}

/// The bytes of a record before its document.
fn prefix_len(ordered: bool) -> usize {
    if ordered { 12 } else { 4 }
}

/// Where the record at `offset` ends, if its length field can be believed.
fn claimed_end(bytes: &[u8], offset: usize, ordered: bool) -> Option<usize> {
    let start = offset + prefix_len(ordered);
    let len = Decoder(bytes.get(start..)?).u32()? as usize;
    (len <= MAX_DOCUMENT_BYTES).then_some(start + len)
}

fn record_at(bytes: &[u8], offset: usize, ordered: bool) -> Option<(Record<'_>, usize)> {
    // The cheap test comes first, since a search tries every offset.
    let name = bytes.get(offset + prefix_len(ordered) + ID_NAME_AT..)?;
    name.starts_with(b"_id\0").then(|| Record::parse(&bytes[offset..], ordered))?
}

/// The offset of the first intact record at or after `from`.
fn search(bytes: &[u8], from: usize, ordered: bool) -> Option<usize> {
    (from..bytes.len()).find(|&offset| record_at(bytes, offset, ordered).is_some())
}
