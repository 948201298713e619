//! How records lie in a log file.
//!
//! ```text
//! length u32 | synced u64 | payload CRC u32 | frame CRC u32 | payload
//! ```
//!
//! The top bit of `length` marks the seal that ends a file. `synced` is how much of the file was
//! durable when the record was written. The frame CRC also covers the file's number and the
//! record's offset, so neither zeros nor a record from elsewhere can pass for one.

use crate::Header;
use std::fmt;

const FRAME_LEN: usize = 20;
const SEAL_BIT: u32 = 1 << 31;
pub(crate) const MAGIC: [u8; 8] = *b"EBBDBLOG";

/// The place of a file in the sequence of log files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogNumber(pub u64);

impl LogNumber {
    /// The name of the file.
    pub fn file_name(self) -> String {
        format!("{self}.log")
    }

    /// The number of the log file called `name`, if it is one.
    pub fn of_file(name: &str) -> Option<Self> {
        let number = Self(name.strip_suffix(".log")?.parse().ok()?);
        (number.file_name() == name).then_some(number)
    }

    /// Whether `bytes` are no more than this file's header, or what a crash left of it.
    pub fn is_blank(self, bytes: &[u8]) -> bool {
        let ours = |(byte, written): (&u8, u8)| *byte == 0 || *byte == written;
        let header = |version| Header { magic: MAGIC, flags: 0, number: self.0 }.encode_as(version);
        bytes.len() <= Header::LEN
            && (1..=crate::FORMAT_VERSION)
                .any(|version| bytes.iter().zip(header(version)).all(ours))
    }

    pub(crate) fn header(self) -> [u8; Header::LEN] {
        Header { magic: MAGIC, flags: 0, number: self.0 }.encode()
    }

    pub(crate) fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}

impl fmt::Display for LogNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08}", self.0)
    }
}

/// A record being put together. It keeps room for its frame, so that it is written in one call.
#[derive(Debug)]
pub struct LogRecord(Vec<u8>);

impl Default for LogRecord {
    fn default() -> Self {
        Self(vec![0; FRAME_LEN])
    }
}

impl LogRecord {
    /// The longest payload, in bytes.
    pub const MAX_LEN: usize = 1 << 30;

    /// Appends to the payload.
    #[inline]
    pub fn extend(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// The payload so far.
    pub fn payload(&self) -> &[u8] {
        &self.0[FRAME_LEN..]
    }

    /// Cuts the payload down to `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(FRAME_LEN + len);
    }

    /// Empties the payload, and gives back the memory that an unusually long one took.
    pub fn clear(&mut self) {
        self.truncate(0);
        self.0.shrink_to(4 << 20);
    }

    /// The record as it is to lie at `offset` of file `number`.
    pub(crate) fn framed(
        &mut self,
        number: LogNumber,
        offset: u64,
        synced: u64,
        seal: bool,
    ) -> &[u8] {
        let (frame, payload) = self.0.split_at_mut(FRAME_LEN);
        assert!(payload.len() <= Self::MAX_LEN, "the caller limits the length of a record");
        let length = payload.len() as u32 | if seal { SEAL_BIT } else { 0 };
        frame[..4].copy_from_slice(&length.to_le_bytes());
        frame[4..12].copy_from_slice(&synced.to_le_bytes());
        frame[12..16].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
        let checksum = frame_checksum(&frame[..16], number, offset);
        frame[16..].copy_from_slice(&checksum.to_le_bytes());
        &self.0
    }
}

fn frame_checksum(fields: &[u8], number: LogNumber, offset: u64) -> u32 {
    let mut bound = [0; 32];
    bound[..16].copy_from_slice(fields);
    bound[16..24].copy_from_slice(&number.0.to_le_bytes());
    bound[24..].copy_from_slice(&offset.to_le_bytes());
    crc32fast::hash(&bound)
}

/// An intact record of a log file.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Where the record begins in its file.
    pub offset: usize,
    /// How much of the file was durable when it was written.
    pub synced: u64,
    /// Whether it ends the file, so that the log goes on in the next one.
    pub seal: bool,
    /// What was logged. Empty in a seal, and in a record that only tells `synced`.
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Where the next record begins.
    pub fn end(&self) -> usize {
        self.offset + FRAME_LEN + self.payload.len()
    }

    /// Every intact record of a log file's `bytes`, whatever lies between them.
    pub fn all(number: LogNumber, bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        let mut from = Header::LEN;
        std::iter::from_fn(move || {
            let frame = (from..bytes.len()).find_map(|offset| Self::at(number, bytes, offset))?;
            from = frame.end();
            Some(frame)
        })
    }

    fn at(number: LogNumber, bytes: &'a [u8], offset: usize) -> Option<Self> {
        let (frame, rest) = bytes[offset..].split_first_chunk::<FRAME_LEN>()?;
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| frame[at + i]));
        let synced = u64::from(word(4)) | u64::from(word(8)) << 32;
        // The cheap tests come first, since every offset of a torn tail is tried.
        let plausible = synced <= offset as u64 && *frame != [0; FRAME_LEN];
        if !plausible || word(16) != frame_checksum(&frame[..16], number, offset as u64) {
            return None;
        }
        let payload = rest.get(..(word(0) & !SEAL_BIT) as usize)?;
        let seal = word(0) & SEAL_BIT != 0;
        (crc32fast::hash(payload) == word(12)).then_some(Self { offset, synced, seal, payload })
    }
}
