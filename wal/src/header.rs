//! The 32 bytes that begin every file: magic, format version, flags, file number and a checksum.

use crate::{Error, Result};

/// The version that files are written in. It changes for all kinds of file at once, and every earlier
/// one can be read.
pub const FORMAT_VERSION: u32 = 2;

/// What a file says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The kind of file.
    pub magic: [u8; 8],
    /// Belongs to the kind of file.
    pub flags: u32,
    /// The number in the file's name, so that one file cannot pass for another.
    pub number: u64,
}

impl Header {
    /// The length of a header in bytes.
    pub const LEN: usize = 32;

    /// The header's bytes.
    pub fn encode(&self) -> [u8; Self::LEN] {
        self.encode_as(FORMAT_VERSION)
    }

    pub(crate) fn encode_as(&self, version: u32) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..8].copy_from_slice(&self.magic);
        bytes[8..12].copy_from_slice(&version.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.flags.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.number.to_le_bytes());
        let checksum = crc32fast::hash(&bytes[..28]);
        bytes[28..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// Whether `bytes` begin with a header that is as it was written, for whatever file or version.
    pub fn passes_checksum(bytes: &[u8]) -> bool {
        let header = bytes.first_chunk::<{ Self::LEN }>();
        header.is_some_and(|header| header[28..] == crc32fast::hash(&header[..28]).to_le_bytes())
    }

    /// The format version that the header at the start of `bytes` states, unchecked.
    pub fn version(bytes: &[u8]) -> Option<u32> {
        Some(u32::from_le_bytes(*bytes.get(8..)?.first_chunk()?))
    }

    /// Checks that `file` begins with a header of this `magic` and `number`, and gives its flags.
    pub fn check(file: &str, bytes: &[u8], magic: [u8; 8], number: u64) -> Result<u32> {
        let Some(bytes) = bytes.first_chunk::<{ Self::LEN }>() else {
            return Err(Error::damaged(file, bytes.len(), "the file ends inside its header"));
        };
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        // Before the checksum, because a newer format may lay out the rest differently.
        if bytes[..8] == magic && word(8) > FORMAT_VERSION {
            return Err(Error::NewerFormat { file: file.to_owned(), found: word(8) });
        }
        let flags = word(12);
        if *bytes != (Self { magic, flags, number }).encode_as(word(8).clamp(1, FORMAT_VERSION)) {
            return Err(Error::damaged(file, 0, "the header is not this file's"));
        }
        Ok(flags)
    }
}
