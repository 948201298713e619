//! The manifest: which segments there are, what is dead in them, and where the log begins.
//!
//! Its catalog is the one at the start of that log, since replay repeats every later change. Its
//! dead sets and marks may be newer, because killing or expiring a version twice does no harm.

use super::bitmap::Bitmap;
use super::catalog::{CollectionDef, Compile};
use super::files::{Decoder, Directory, Encoder};
use super::ids::{IndexId, SegmentId};
use super::invariant;
use super::segment::{Dead, MAX_DOCUMENTS, Segment};
use super::time::UnixMillis;
use super::view::{ExpiryMarks, Mark};
use crate::Result;
use ebbdb_wal::{Header, LogNumber};
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

pub struct Manifest {
    pub first_log: LogNumber,
    pub next_segment: SegmentId,
    pub next_catalog_id: u32,
    pub collections: Vec<(Arc<CollectionDef>, Vec<SegmentEntry>)>,
}

pub struct SegmentEntry {
    pub id: SegmentId,
    pub file_len: u64,
    pub documents: u32,
    pub dead: Dead,
    pub expiry: ExpiryMarks,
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
        invariant::check(self.numbers_are_distinct(), "a manifest names each number once");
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
        Self::after_header(&bytes, compile)
            .map_err(|cause| dir.damaged(Directory::MANIFEST, Header::LEN, cause))
    }

    /// For a manifest that cannot be read: its contents if only the header is damaged, or else its
    /// successor, whose files are durable before it is written.
    pub fn salvage(dir: &Directory, compile: Compile) -> Result<Option<Self>> {
        for name in [Directory::MANIFEST, Directory::NEXT_MANIFEST] {
            match dir.vfs.read(name).map_err(dir.reading(name)) {
                Ok(bytes) if let Ok(manifest) = Self::after_header(&bytes, compile) => {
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

    fn after_header(bytes: &[u8], compile: Compile) -> Result<Self, &'static str> {
        let (body, _) = (bytes.get(Header::LEN..).and_then(<[u8]>::split_last_chunk))
            .filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum)
            .ok_or("it fails its checksum")?;
        Self::decode(&mut Decoder(body), compile).ok_or("its contents are malformed")
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let mut out =
            Header { magic: Directory::MANIFEST_MAGIC, flags: 0, number: 0 }.encode().to_vec();
        out.u64(self.first_log.0);
        out.u64(self.next_segment.0);
        out.u32(self.next_catalog_id);
        out.u32(self.collections.len() as u32);
        for (def, segments) in &self.collections {
            out.bytes(def.encode()?.as_bytes());
            out.list(segments, |out, segment| segment.encode(out));
        }
        let sum = crc32fast::hash(&out[Header::LEN..]);
        out.u32(sum);
        Ok(out)
    }

    fn decode(from: &mut Decoder<'_>, compile: Compile) -> Option<Self> {
        // Far from overflowing, whatever is added to them in the life of a store.
        let counter = |number: u64| (number < 1 << 62).then_some(number);
        let manifest = Self {
            first_log: LogNumber(counter(from.u64()?)?),
            next_segment: SegmentId(counter(from.u64()?)?),
            next_catalog_id: from.u32()?,
            collections: from.list(|from| {
                let def = CollectionDef::decode(from.document()?, compile).ok()?;
                Some((Arc::new(def), from.list(SegmentEntry::decode)?))
            })?,
        };
        (from.0.is_empty() && manifest.numbers_are_distinct()).then_some(manifest)
    }

    /// A segment number that is used again would have its file overwritten or removed while in use.
    fn numbers_are_distinct(&self) -> bool {
        let (mut collections, mut segments) = (BTreeSet::new(), BTreeSet::new());
        self.collections.iter().all(|(def, entries)| {
            collections.insert(def.id)
                && entries.iter().all(|it| it.id < self.next_segment && segments.insert(it.id))
        })
    }
}

impl SegmentEntry {
    /// For a segment in which nothing is gone.
    pub fn fresh(file: &Segment) -> Self {
        let (id, file_len, documents) = (file.id, file.file_len(), file.len());
        Self {
            id,
            file_len,
            documents,
            dead: Dead::none(documents),
            expiry: ExpiryMarks::default(),
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.u64(self.id.0);
        out.u64(self.file_len);
        out.u32(self.documents);
        out.time(self.expiry.since.unwrap_or(UnixMillis::NEVER));
        out.list(&self.expiry.marks, |out, mark| {
            out.u32(mark.index.0);
            out.time(mark.through);
        });
        // It only guides the compactor. Sizes from a forged file can add up to more than the file
        // has, and opening would refuse a manifest that said so.
        out.u64(self.dead.bytes.min(self.file_len));
        // For each 64 words of the dead set, a mask of those that are not zero, and then those.
        for words in self.dead.positions.words().chunks(64) {
            out.u64(words.iter().rev().fold(0, |mask, &word| mask << 1 | u64::from(word != 0)));
            words.iter().filter(|&&word| word != 0).for_each(|&word| out.u64(word));
        }
    }

    fn decode(from: &mut Decoder<'_>) -> Option<Self> {
        let (id, file_len) = (SegmentId(from.u64()?), from.u64()?);
        let documents = from.u32().filter(|&documents| documents <= MAX_DOCUMENTS)?;
        let since = Some(from.time()?).filter(|&since| since != UnixMillis::NEVER);
        let marks = from.list(|from| Some(Mark::over_all(IndexId(from.u32()?), from.time()?)))?;
        let bytes = from.u64().filter(|&bytes| bytes <= file_len)?;
        let mut words = Bitmap::full(documents).words().to_vec();
        for words in words.chunks_mut(64) {
            let mask = from.u64()?;
            for (index, word) in words.iter_mut().enumerate() {
                *word &= if mask >> index & 1 == 1 { from.u64()? } else { 0 };
            }
        }
        let dead = Dead { positions: Bitmap::from_words(words), bytes };
        Some(Self { id, file_len, documents, dead, expiry: ExpiryMarks { marks, since } })
    }
}
