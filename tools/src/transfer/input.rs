//! A file or standard input, unpacked if it is gzipped, and what kind of data it holds.

use super::bson_file::BsonFile;
use super::{DateField, Place, Record, Stop};
use crate::literal::Documents;
use crate::render::report::counted;
use crate::{Error, Result};
use bson::{DateTime, Document, RawDocumentBuf};
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;
use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;
use std::rc::Rc;

const GZIP: &[u8] = b"\x1f\x8b\x08";
const ARCHIVE: &[u8] = b"\x6d\xe2\x99\x81";
const ZIP: &[u8] = b"PK\x03\x04";
const HEAD_BYTES: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Text,
    Bson,
    /// mongoimport's name for the format: `csv` or `tsv`.
    Table(&'static str),
    /// The output of `mongodump --archive`.
    Archive,
    Zip,
}

pub(crate) struct Input {
    pub kind: Kind,
    pub is_gzipped: bool,
    /// Set when gzipped data proves damaged, which casts doubt on all that was read of it.
    pub is_damaged: Rc<Cell<bool>>,
    bytes: Box<dyn Read>,
}

struct Unpacked(MultiGzDecoder<Box<dyn Read>>, Rc<Cell<bool>>);

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("the gzipped data is cut short"),
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                self.1.set(true);
                io::Error::other(format!("the gzipped data is damaged ({cause}): get another copy"))
            }
            _ => cause,
        })
    }
}

pub(crate) type Records<'a> = Box<dyn Iterator<Item = Result<Record>> + 'a>;

impl Input {
    /// `-` is standard input. `progress` counts the bytes as they are in the file.
    pub fn open(path: &Path, progress: &ProgressBar, stop: &Stop) -> Result<Self> {
        let opened = if path == Path::new("-") {
            stop.stdin().and_then(|stdin| Self::sniff(Box::new(progress.wrap_read(stdin)), ""))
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
        let is_damaged = Rc::default();
        if is_gzipped {
            (head, bytes) =
                peek(Box::new(Unpacked(MultiGzDecoder::new(bytes), Rc::clone(&is_damaged))))?;
        }
        let kind = match (name.trim_end_matches(".gz").rsplit_once('.'), &head[..]) {
            _ if head.starts_with(ARCHIVE) => Kind::Archive,
            (Some((_, "bson")), _) => Kind::Bson,
            _ if head.starts_with(ZIP) => Kind::Zip,
            (Some((_, "csv")), _) => Kind::Table("csv"),
            (Some((_, "tsv")), _) => Kind::Table("tsv"),
            // A length below 16 MiB, then a type and a name. UTF-8 has no such zero, and UTF-16
            // has another where the name would be.
            (_, [5, 0, 0, 0, 0, ..] | [_, _, _, 0, 1..=255, 1..=255, ..]) => Kind::Bson,
            _ => Kind::Text,
        };
        Ok(Self { kind, is_gzipped, is_damaged, bytes })
    }

    /// Fails if it is gzipped and damaged. Only its end shows that, when the documents would be stored.
    pub fn check_packing(mut self) -> Result<()> {
        match self.is_gzipped.then(|| io::copy(&mut self.bytes, &mut io::sink())) {
            Some(Err(cause)) if self.is_damaged.get() => Err(Error::invalid(cause.to_string())),
            _ => Ok(()),
        }
    }

    /// Its documents after the first `skip`, with `dates` converted. `None` if it is not JSON or BSON.
    pub fn records(
        self,
        skip: u64,
        dates: &[DateField],
        now: DateTime,
    ) -> Result<Option<Records<'_>>> {
        let pass_over = |pass: &mut dyn FnMut() -> Result<bool>| {
            (0..skip).try_for_each(|passed| match pass()? {
                true => Ok(()),
                false => {
                    Err(Error::invalid(format!("it ends after {}", counted(passed, "document"))))
                }
            })
        };
        let encode = move |place: Place, mut document: Document| {
            let converted = dates.iter().try_for_each(|field| field.convert(&mut document));
            let encoded = converted.and_then(|()| Ok(RawDocumentBuf::try_from(&document)?));
            Ok(Record { place, document: encoded.map_err(|error| place.locate(error))? })
        };
        match self.kind {
            Kind::Text => {
                let mut documents = Documents::new(self.bytes, now);
                if !documents.looks_like_json() {
                    return Ok(None);
                }
                pass_over(&mut || documents.pass())?;
                Ok(Some(Box::new(documents.map(move |next| {
                    next.and_then(|(at, document)| encode(Place::Text(at), document))
                }))))
            }
            Kind::Bson => {
                let mut documents = BsonFile::new(BufReader::new(self.bytes));
                pass_over(&mut || Ok(documents.next().transpose()?.is_some()))?;
                Ok(Some(Box::new(documents.map(move |next| match next? {
                    record if dates.is_empty() => Ok(record),
                    // Decoding recurses, and keeps only one of two fields with the same name.
                    record => encode(record.place, record.validated()?.try_into()?),
                }))))
            }
            Kind::Table(_) | Kind::Archive | Kind::Zip => Ok(None),
        }
    }
}

/// The first bytes, and a reader that still begins with them.
fn peek(mut bytes: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(bytes))))
}
