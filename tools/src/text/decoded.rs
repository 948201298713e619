//! Bytes as text: UTF-8, or UTF-16 with a byte-order mark.

use super::{Need, Source};
use crate::{Error, Result};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use std::io::{ErrorKind, Read};

const PIECE_BYTES: usize = 16 * 1024;

pub(crate) struct Decoded<R> {
    reader: DecodeReaderBytes<R, Vec<u8>>,
    /// Read but not handed out: a character that a read cut in two, or text that is invalid.
    pending: Vec<u8>,
    takes_replacements: bool,
}

impl<R: Read> Decoded<R> {
    pub(crate) fn new(reader: R) -> Self {
        // UTF-8 passes through unchanged, so that its faults can be reported instead of replaced.
        let reader =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
        Self { reader, pending: Vec::new(), takes_replacements: false }
    }

    /// For data, whose strings may hold any character.
    pub(crate) fn with_replacement_characters(self) -> Self {
        Self { takes_replacements: true, ..self }
    }

    fn read_bytes(&mut self) -> Result<usize> {
        let mut piece = [0; PIECE_BYTES];
        loop {
            match self.reader.read(&mut piece) {
                Ok(count) => {
                    self.pending.extend_from_slice(&piece[..count]);
                    return Ok(count);
                }
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(Error::invalid(format!("cannot read on: {cause}"))),
            }
        }
    }
}

impl<R: Read> Source for Decoded<R> {
    /// Hands out all that comes before a fault first, so that the fault gets its exact position.
    fn read(&mut self, _: Need) -> Result<Option<String>> {
        loop {
            let valid = self.pending.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            // The decoder leaves this character where UTF-16 is invalid.
            let damage =
                valid.find(char::REPLACEMENT_CHARACTER).filter(|_| !self.takes_replacements);
            let sound = damage.unwrap_or(valid.len());
            if sound > 0 {
                let text = valid[..sound].to_owned();
                self.pending.drain(..sound);
                return Ok(Some(text));
            }
            if !valid.is_empty() {
                return Err(Error::invalid(
                    "the text is damaged here: it is invalid UTF-16, or holds the replacement \
                     character. Type the character again, or write \\uFFFD if that one is meant",
                ));
            }
            if self.pending.len() >= char::MAX.len_utf8() || self.read_bytes()? == 0 {
                return match self.pending.first() {
                    None => Ok(None),
                    Some(byte) => Err(Error::invalid(format!(
                        "byte 0x{byte:02X} is not valid UTF-8: save the file as UTF-8"
                    ))),
                };
            }
        }
    }
}
