//! A file or standard input, unpacked if it is gzipped, and what kind of data it holds.

use super::bson_file::BsonFile;
use super::{DateField, Place, Record};
use crate::literal::Documents;
use crate::{Error, Result};
use bson::{DateTime, Document, RawDocumentBuf};
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

const GZIP: &[u8] = b"\x1f\x8b\x08";
const ARCHIVE: &[u8] = b"\x6d\xe2\x99\x81";
const HEAD_BYTES: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Text,
    Bson,
    /// mongoimport's name for the format: `csv` or `tsv`.
    Table(&'static str),
    /// The output of `mongodump --archive`.
    Archive,
}

pub(crate) struct Input {
    pub kind: Kind,
    pub is_gzipped: bool,
    bytes: Box<dyn Read>,
}

pub(crate) type Records<'a> = Box<dyn Iterator<Item = Result<Record>> + 'a>;

impl Input {
    /// `-` is standard input. `progress` counts the bytes as they are in the file.
    pub fn open(path: &Path, progress: &ProgressBar) -> Result<Self> {
        let opened = if path == Path::new("-") {
            Self::sniff(Box::new(progress.wrap_read(io::stdin())), "")
        } else {
            let name = path.to_string_lossy().to_lowercase();
            File::open(path).and_then(|file| Self::sniff(Box::new(progress.wrap_read(file)), &name))
        };
        opened.map_err(|cause| Error::invalid(format!("cannot read it: {cause}")))
    }

    fn sniff(bytes: Box<dyn Read>, name: &str) -> io::Result<Self> {
        let (mut head, mut bytes) = peek(bytes)?;
        // A document of 559,903 bytes begins as gzip does, and has its first name where gzip has a time.
        let is_gzipped =
            head.starts_with(GZIP) && !(name.ends_with(".bson") && head.ends_with(b"_id"));
        if is_gzipped {
            (head, bytes) = peek(Box::new(MultiGzDecoder::new(bytes)))?;
        }
        let kind = match (name.trim_end_matches(".gz").rsplit_once('.'), &head[..]) {
            _ if head.starts_with(ARCHIVE) => Kind::Archive,
            (Some((_, "bson")), _) => Kind::Bson,
            (Some((_, "csv")), _) => Kind::Table("csv"),
            (Some((_, "tsv")), _) => Kind::Table("tsv"),
            // A length below 16 MiB, then a type and a name. UTF-8 has no such zero, and UTF-16
            // has another where the name would be.
            (_, [5, 0, 0, 0, 0, ..] | [_, _, _, 0, 1..=255, 1..=255, ..]) => Kind::Bson,
            _ => Kind::Text,
        };
        Ok(Self { kind, is_gzipped, bytes })
    }

    /// Its documents, with `dates` converted. `None` if it is not JSON or BSON.
    pub fn records(self, dates: &[DateField], now: DateTime) -> Option<Records<'_>> {
        let encode = move |place: Place, mut document: Document| {
            let converted = dates.iter().try_for_each(|field| field.convert(&mut document));
            let encoded = converted.and_then(|()| Ok(RawDocumentBuf::try_from(&document)?));
            Ok(Record { place, document: encoded.map_err(|error| place.locate(error))? })
        };
        match self.kind {
            Kind::Text => {
                let mut documents = Documents::new(self.bytes, now);
                documents.looks_like_json().then(|| -> Records {
                    Box::new(documents.map(move |next| {
                        next.and_then(|(at, document)| encode(Place::Text(at), document))
                    }))
                })
            }
            Kind::Bson if dates.is_empty() => {
                Some(Box::new(BsonFile::new(BufReader::new(self.bytes))))
            }
            Kind::Bson => {
                Some(Box::new(BsonFile::new(BufReader::new(self.bytes)).map(move |next| {
                    let Record { place, document } = next?;
                    // Decoding recurses, and keeps only one of two fields with the same name.
                    let valid =
                        ebbdb_index::validate(document.as_bytes()).map_err(ebbdb::Error::from);
                    encode(place, valid.map_err(|error| place.locate(error.into()))?.try_into()?)
                })))
            }
            Kind::Table(_) | Kind::Archive => None,
        }
    }
}

/// The first bytes, and a reader that still begins with them.
fn peek(mut bytes: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(bytes))))
}
