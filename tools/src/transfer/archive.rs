//! The one file of `mongodump --archive`.
//!
//! After a magic number come blocks: a heading document, any number of documents, and four bytes
//! 0xFF. The first block lists the collections. Each later one holds a run of one collection's
//! documents, or is empty and ends that collection with a checksum. Collections may alternate.

use super::bson_file::BsonFile;
use super::{Input, Name, Place, Record};
use crate::error::excerpt;
use crate::{Error, Result};
use bson::{RawDocument, RawDocumentBuf};
use crc::{CRC_64_XZ, Crc, Digest, Table};
use std::collections::BTreeMap;
use std::io::{BufReader, Read};

pub(super) const MAGIC: &[u8] = b"\x6d\xe2\x99\x81";
const VERSION: &str = "0.1";

static CHECKSUM: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_XZ);

pub(super) struct Archive {
    file: BsonFile<BufReader<Box<dyn Read>>>,
}

/// What has been read of one collection.
struct Stream {
    part: usize,
    documents: u64,
    checksum: Digest<'static, u64, Table<16>>,
}

impl Archive {
    /// Also gives the collections that it lists, each with the text of its metadata.
    pub fn open(input: Input) -> Result<(Self, Vec<(Name, String)>)> {
        let mut archive = Self { file: BsonFile::new(BufReader::new(input.into_bytes())) };
        archive.file.pass(MAGIC.len())?;
        let heading = archive.heading()?;
        let version = heading.get_str("version").map_err(|_| damaged("it has no version"))?;
        if version != VERSION {
            return Err(Error::invalid(format!(
                "this archive has the format {}, and only {VERSION} is read: load it with \
                 mongorestore through `ebb serve`",
                excerpt(version)
            )));
        }
        let mut listed = Vec::new();
        while let Some(entry) = archive.file.next_in_block()? {
            listed.push((name_in(&entry)?, entry.get_str("metadata").unwrap_or_default().into()));
        }
        Ok((archive, listed))
    }

    fn heading(&mut self) -> Result<RawDocumentBuf> {
        self.file.next_in_block()?.ok_or_else(|| damaged("a block has no heading"))
    }

    /// Gives `take` each run of the `wanted` collections, with the collection's position among
    /// them, and `None` when one has proved whole. All others are passed over.
    pub fn read(
        mut self,
        wanted: impl Iterator<Item = Name>,
        mut take: impl FnMut(usize, Option<super::Run>) -> Result<()>,
    ) -> Result<()> {
        // A collection that has ended keeps its entry, and loses its stream.
        let mut streams: BTreeMap<_, _> = wanted
            .enumerate()
            .map(|(part, name)| (name, Stream { part, documents: 0, checksum: CHECKSUM.digest() }))
            .map(|(name, stream)| (name, Some(stream)))
            .collect();
        while !self.file.is_at_end()? {
            let heading = self.heading()?;
            let name = name_in(&heading)?;
            let Some(slot) = streams.get_mut(&name) else {
                while self.file.next_in_block()?.is_some() {}
                continue;
            };
            let mut stream =
                slot.take().ok_or_else(|| damaged(&format!("{name} goes on after its end")))?;
            if heading.get_bool("EOF").unwrap_or(false) {
                let sum = stream.checksum.finalize().cast_signed();
                if heading.get_i64("CRC").ok() != Some(sum) || self.file.next_in_block()?.is_some()
                {
                    return Err(damaged(&format!("{name} does not match its checksum")));
                }
                take(stream.part, None)?;
            } else {
                let part = stream.part;
                let mut run = std::iter::from_fn(|| self.record(&mut stream).transpose()).fuse();
                take(part, Some(&mut run))?;
                assert!(run.next().is_none(), "a run is taken to its end");
                *slot = Some(stream);
            }
        }
        match streams.iter().find(|(_, stream)| stream.is_some()) {
            None => Ok(()),
            Some((name, _)) => Err(Error::invalid(format!(
                "the archive ends before {name} does, so it is cut short: make it again, or add \
                 --exclude {name}"
            ))),
        }
    }

    fn record(&mut self, stream: &mut Stream) -> Result<Option<Record>> {
        let place = Place::Bson { number: stream.documents + 1, offset: self.file.offset() };
        let document = self.file.next_in_block().map_err(|error| place.locate(error))?;
        Ok(document.map(|document| {
            stream.documents += 1;
            stream.checksum.update(document.as_bytes());
            Record { place, document }
        }))
    }
}

fn name_in(heading: &RawDocument) -> Result<Name> {
    let text = |field| heading.get_str(field).map_err(|_| damaged("a block names no collection"));
    Ok(Name { database: text("db")?.into(), collection: text("collection")?.into() })
}

fn damaged(cause: &str) -> Error {
    Error::invalid(format!("the archive is damaged: {cause}. Get another copy"))
}
