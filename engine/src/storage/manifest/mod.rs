//! The manifest: which segments there are, what is dead in them, and where the log begins.
//!
//! Its catalog is the one at the start of that log, since replay repeats every later change. Its
//! dead sets and marks may be newer, because killing or expiring a version twice does no harm.

mod entry;

pub use entry::SegmentEntry;

use super::catalog::{CollectionDef, Compile};
use super::files::{Decoder, Directory, Encoder};
use super::ids::{CollectionId, FileId, SegmentId};
use super::invariant;
use crate::{Error, Result};
use ebbdb_wal::{Header, LogNumber};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::sync::Arc;

/// The contents of format 2 begin with these bytes. Those of format 1 begin with a log file's number,
/// which is never this large. So a repair can tell them apart without the header.
const CONTENTS_MAGIC: [u8; 8] = *b"FORMAT-2";

pub struct Manifest {
    pub first_log: LogNumber,
    pub next_segment: SegmentId,
    pub next_catalog_id: u32,
    pub files: BTreeMap<FileId, FileEntry>,
    pub collections: Vec<(Arc<CollectionDef>, Vec<SegmentEntry>)>,
}

/// A file of segments.
#[derive(Clone, Copy)]
pub struct FileEntry {
    pub len: usize,
    /// How much of it has been wiped. What is neither that nor a listed segment has yet to be.
    pub wiped: usize,
}

/// The stretches of a shared file in which segments once lay.
pub struct Gaps {
    pub ranges: Vec<Range<usize>>,
    /// False if any may still hold some of its bytes.
    pub are_wiped: bool,
}

/// Enough of a manifest's file to tell it from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Digest {
    pub len: u64,
    hash: u64,
}

impl Digest {
    pub fn of(file: &[u8]) -> Self {
        // Not a CRC, which is the same for all files that end with their own.
        let mut hasher = DefaultHasher::new();
        hasher.write(file);
        Self { len: file.len() as u64, hash: hasher.finish() }
    }
}

impl Manifest {
    /// Replaces the manifest, atomically and durably.
    pub fn write(&self, dir: &Directory) -> Result<Digest> {
        // Opening checks this too, and would take the store for damaged.
        invariant::check(self.is_consistent(), "a manifest names each number and each byte once");
        let bytes = self.encode()?;
        let next = Directory::NEXT_MANIFEST;
        let file = dir.vfs.create(next).map_err(dir.io("create", next))?;
        file.write_at(0, &bytes).map_err(dir.io("write", next))?;
        file.sync().map_err(dir.syncing(next))?;
        drop(file);
        // Names reach the disk in any order, and the new segments' must be there before this one.
        dir.sync()?;
        dir.vfs.rename(next, Directory::MANIFEST).map_err(dir.io("rename", next))?;
        // Until this returns, a power cut can bring back the old manifest and its need for its files.
        dir.sync()?;
        Ok(Digest::of(&bytes))
    }

    pub fn read(dir: &Directory, compile: Compile) -> Result<Self> {
        let bytes = dir.vfs.read(Directory::MANIFEST).map_err(dir.reading(Directory::MANIFEST))?;
        Header::check(Directory::MANIFEST, &bytes, Directory::MANIFEST_MAGIC, 0)
            .map_err(|error| dir.explain(error))?;
        Self::after_header(dir, &bytes, compile)
    }

    /// For a manifest that cannot be read: its contents if only the header is damaged, or else its
    /// successor, whose files are durable before it is written.
    pub fn salvage(dir: &Directory, compile: Compile) -> Result<Option<Self>> {
        for name in [Directory::MANIFEST, Directory::NEXT_MANIFEST] {
            match dir.vfs.read(name).map_err(dir.reading(name)) {
                Ok(bytes) if let Ok(manifest) = Self::after_header(dir, &bytes, compile) => {
                    return Ok(Some(manifest));
                }
                Err(error) if error.is_hindrance() => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Whether what the header says can be believed.
    pub fn has_sound_header(dir: &Directory) -> bool {
        dir.vfs.read(Directory::MANIFEST).is_ok_and(|bytes| Header::passes_checksum(&bytes))
    }

    fn after_header(dir: &Directory, bytes: &[u8], compile: Compile) -> Result<Self> {
        let damaged = |cause| dir.damaged(Directory::MANIFEST, Header::LEN, cause);
        let (body, _) = (bytes.get(Header::LEN..).and_then(<[u8]>::split_last_chunk))
            .filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum)
            .ok_or_else(|| damaged("it fails its checksum"))?;
        // An entry that needs a feature which this build lacks is sound.
        let mut lack = None;
        let define = |entry: &[u8]| match CollectionDef::decode(entry, compile) {
            Ok(def) => Some(def),
            Err(error) => {
                lack = matches!(error, Error::Unsupported { .. }).then_some(error);
                None
            }
        };
        let decoded = Self::decode(&mut Decoder(body), define);
        decoded.ok_or_else(|| lack.unwrap_or_else(|| damaged("its contents are malformed")))
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let mut out =
            Header { magic: Directory::MANIFEST_MAGIC, flags: 0, number: 0 }.encode().to_vec();
        out.bytes(&CONTENTS_MAGIC);
        out.u64(self.first_log.0);
        out.u64(self.next_segment.0);
        out.u32(self.next_catalog_id);
        out.u32(self.files.len() as u32);
        for (id, file) in &self.files {
            [id.0, file.len as u64, file.wiped as u64]
                .into_iter()
                .for_each(|number| out.varint(number));
        }
        out.u32(self.collections.len() as u32);
        for (def, segments) in &self.collections {
            out.bytes(def.encode()?.as_bytes());
            out.list(segments, |out, segment| segment.encode(out));
        }
        let sum = crc32fast::hash(&out[Header::LEN..]);
        out.u32(sum);
        Ok(out)
    }

    fn decode(
        from: &mut Decoder<'_>,
        mut define: impl FnMut(&[u8]) -> Option<CollectionDef>,
    ) -> Option<Self> {
        // Far from overflowing, whatever is added to them in the life of a store.
        let counter = |number: u64| (number < 1 << 62).then_some(number);
        let is_format_1 = from.0.strip_prefix(&CONTENTS_MAGIC).map(|rest| from.0 = rest).is_none();
        let file = |from: &mut Decoder<'_>| {
            Some((FileId(from.varint()?), FileEntry { len: from.length()?, wiped: from.length()? }))
        };
        let entry = if is_format_1 { SegmentEntry::decode_format_1 } else { SegmentEntry::decode };
        let mut manifest = Self {
            first_log: LogNumber(counter(from.u64()?)?),
            next_segment: SegmentId(counter(from.u64()?)?),
            next_catalog_id: from.u32()?,
            files: if is_format_1 {
                BTreeMap::new()
            } else {
                from.list(file)?.into_iter().collect()
            },
            collections: from.list(|from| {
                let def = define(from.document()?)?;
                Some((Arc::new(def), from.list(entry)?))
            })?,
        };
        if is_format_1 {
            let whole =
                |it: &SegmentEntry| (it.file, FileEntry { len: it.place.range.end, wiped: 0 });
            manifest.files = manifest.segments().map(whole).collect();
        }
        (from.0.is_empty() && manifest.is_consistent()).then_some(manifest)
    }

    pub fn collection(&self, id: CollectionId) -> Option<&CollectionDef> {
        let at = self.collections.binary_search_by_key(&id, |(def, _)| def.id).ok()?;
        Some(&self.collections[at].0)
    }

    pub fn segments(&self) -> impl Iterator<Item = &SegmentEntry> {
        self.collections.iter().flat_map(|(_, entries)| entries)
    }

    /// The files that have stretches which no listed segment takes.
    pub fn gaps(&self) -> BTreeMap<FileId, Gaps> {
        let gaps_in = |((&id, file), ranges): ((_, &FileEntry), Vec<Range<usize>>)| {
            let starts = [0].into_iter().chain(ranges.iter().map(|range| range.end));
            let ends = ranges.iter().map(|range| range.start).chain([file.len]);
            let ranges: Vec<_> = starts
                .zip(ends)
                .map(|(start, end)| start..end)
                .filter(|it| !it.is_empty())
                .collect();
            let are_wiped = ranges.iter().map(Range::len).sum::<usize>() == file.wiped;
            (!ranges.is_empty()).then_some((id, Gaps { ranges, are_wiped }))
        };
        self.files.iter().zip(self.ranges().into_values()).filter_map(gaps_in).collect()
    }

    /// For each file, the stretches that its listed segments take, from front to back.
    fn ranges(&self) -> BTreeMap<FileId, Vec<Range<usize>>> {
        let mut ranges = BTreeMap::<_, Vec<_>>::new();
        self.segments()
            .for_each(|it| ranges.entry(it.file).or_default().push(it.place.range.clone()));
        ranges.values_mut().for_each(|ranges| ranges.sort_unstable_by_key(|range| range.start));
        ranges
    }

    /// A number that is used again would have its file overwritten or removed while in use. Segments
    /// that overlap would be wiped with one another.
    fn is_consistent(&self) -> bool {
        let (mut collections, mut segments, ranges) =
            (BTreeSet::new(), BTreeSet::new(), self.ranges());
        let lies_within = |ranges: &Vec<Range<usize>>, file: &FileEntry| {
            ranges.iter().flat_map(|range| [range.start, range.end]).chain([file.len]).is_sorted()
        };
        self.collections.iter().all(|(def, _)| collections.insert(def.id))
            && self
                .segments()
                .all(|it| it.place.id < self.next_segment && segments.insert(it.place.id))
            && ranges.keys().eq(self.files.keys())
            && ranges
                .values()
                .zip(self.files.values())
                .all(|(ranges, file)| lies_within(ranges, file))
            && self.files.keys().all(|file| file.0 < self.next_segment.0)
    }
}
