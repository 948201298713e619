//! A file or standard input, unpacked if it is gzipped, and what kind of data it holds.

use super::bson_file::BsonFile;
use super::{Stop, archive};
use crate::literal::Documents;
use crate::{Error, Result};
use bson::DateTime;
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;
use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::path::Path;
use std::rc::Rc;

const GZIP: &[u8] = b"\x1f\x8b\x08";
const ZIP: &[u8] = b"PK\x03\x04";
const HEAD_BYTES: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Json,
    Bson,
    /// CSV or TSV by its name, or else any text that is not JSON.
    Table(TableName),
    /// The output of `mongodump --archive`.
    Archive,
    Zip,
}

/// How the name of a table's file ends.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TableName {
    Csv,
    Tsv,
    Other,
}

pub(crate) struct Input {
    /// What messages call it.
    pub title: String,
    pub kind: Kind,
    is_gzipped: bool,
    /// Set when gzipped data proves damaged, which casts doubt on all that was read of it.
    pub is_damaged: Rc<Cell<bool>>,
    bytes: Box<dyn Read>,
    /// Unless it is a pipe, which can be read only once.
    file: Option<File>,
}

/// An input that can be read again and again, by one reader at a time.
pub(super) struct Replay {
    pub title: String,
    file: File,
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

fn unreadable(cause: io::Error) -> Error {
    Error::invalid(format!("cannot read it: {cause}"))
}

impl Input {
    /// `-` is standard input. `progress` counts the bytes as they are in the file.
    pub fn open(path: &Path, progress: &ProgressBar, stop: &Stop) -> Result<Self> {
        let title = Self::title_of(path);
        let opened = if path == Path::new("-") {
            stop.stdin().and_then(|stdin| Self::sniff(Box::new(progress.wrap_read(stdin)), title))
        } else {
            File::open(path).and_then(|file| Self::of_file(file, title, progress))
        };
        opened.map_err(unreadable)
    }

    pub fn title_of(path: &Path) -> String {
        if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
    }

    fn of_file(file: File, title: String, progress: &ProgressBar) -> io::Result<Self> {
        let again = file.metadata()?.is_file().then(|| file.try_clone()).transpose()?;
        Ok(Self { file: again, ..Self::sniff(Box::new(progress.wrap_read(file)), title)? })
    }

    fn sniff(bytes: Box<dyn Read>, title: String) -> io::Result<Self> {
        let name = title.to_lowercase();
        let (mut head, mut bytes) = peek(bytes, head_of)?;
        // A document of 559,903 bytes begins as gzip does, and has its first name where gzip has a time.
        let is_gzipped =
            head.starts_with(GZIP) && !(name.ends_with(".bson") && head.ends_with(b"_id"));
        let is_damaged = Rc::default();
        if is_gzipped {
            let unpacked = Unpacked(MultiGzDecoder::new(bytes), Rc::clone(&is_damaged));
            (head, bytes) = peek(Box::new(unpacked), head_of)?;
        }
        let kind = match (name.trim_end_matches(".gz").rsplit_once('.'), &head[..]) {
            _ if head.starts_with(archive::MAGIC) => Kind::Archive,
            (Some((_, "bson")), _) => Kind::Bson,
            _ if head.starts_with(ZIP) => Kind::Zip,
            (Some((_, "csv")), _) => Kind::Table(TableName::Csv),
            (Some((_, "tsv")), _) => Kind::Table(TableName::Tsv),
            // A length below 16 MiB, then a type and a name. UTF-8 has no such zero, and UTF-16
            // has another where the name would be.
            (_, [5, 0, 0, 0, 0, ..] | [_, _, _, 0, 1..=255, 1..=255, ..]) => Kind::Bson,
            _ => {
                let is_json;
                (is_json, bytes) =
                    peek(bytes, |text| Ok(Documents::new(text, DateTime::MIN).looks_like_json()))?;
                if is_json { Kind::Json } else { Kind::Table(TableName::Other) }
            }
        };
        Ok(Self { title, kind, is_gzipped, is_damaged, bytes, file: None })
    }

    /// Fails if it is gzipped and damaged. Only its end shows that, when the documents would be stored.
    pub fn check_packing(mut self) -> Result<()> {
        match self.is_gzipped.then(|| io::copy(&mut self.bytes, &mut io::sink())) {
            Some(Err(cause)) if self.is_damaged.get() => Err(Error::invalid(cause.to_string())),
            _ => Ok(()),
        }
    }

    pub(super) fn into_bytes(self) -> Box<dyn Read> {
        self.bytes
    }

    /// The documents of a dump's file, which is BSON whatever it looks like.
    pub(super) fn dumped_records(self) -> BsonFile<BufReader<Box<dyn Read>>> {
        BsonFile::new(BufReader::new(self.bytes))
    }

    /// What comes from a pipe is copied to a file without a name, which goes with the process.
    pub(super) fn into_replay(mut self) -> Result<Replay> {
        let spool = |bytes: &mut dyn Read| {
            let mut file = tempfile::tempfile()?;
            io::copy(bytes, &mut file).map(|_| file)
        };
        let file = self.file.map_or_else(|| spool(&mut self.bytes), Ok).map_err(|cause| {
            Error::invalid(format!("cannot copy it to a temporary file, under TMPDIR: {cause}"))
        })?;
        Ok(Replay { title: self.title, file })
    }
}

impl Replay {
    pub(super) fn open(&self, progress: &ProgressBar) -> Result<Input> {
        progress.set_length(self.bytes());
        progress.reset();
        let file = (&self.file).rewind().and_then(|()| self.file.try_clone());
        file.and_then(|file| Input::of_file(file, self.title.clone(), progress)).map_err(unreadable)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }
}

fn head_of(bytes: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    bytes.take(HEAD_BYTES).read_to_end(&mut head).map(|_| head)
}

/// A reader that remembers what it has given.
struct Recorded {
    bytes: Box<dyn Read>,
    given: Vec<u8>,
    failure: Option<io::Error>,
}

impl Read for Recorded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.bytes.read(buffer) {
            Ok(count) => {
                self.given.extend_from_slice(&buffer[..count]);
                Ok(count)
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => Err(cause),
            Err(cause) => {
                self.failure = Some(cause);
                Ok(0)
            }
        }
    }
}

/// What `look` makes of the first bytes, and a reader that still begins with them.
fn peek<T>(
    bytes: Box<dyn Read>,
    look: impl FnOnce(&mut dyn Read) -> io::Result<T>,
) -> io::Result<(T, Box<dyn Read>)> {
    let mut recorded = Recorded { bytes, given: Vec::new(), failure: None };
    let seen = look(&mut recorded)?;
    let Recorded { bytes, given, failure } = recorded;
    failure.map_or_else(|| Ok((seen, Box::new(Cursor::new(given).chain(bytes)) as _)), Err)
}
