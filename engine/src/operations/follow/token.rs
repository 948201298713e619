//! A change stream's resume token: its place in a history, as `{_data: "hexadecimal"}`.

use crate::error::{Code, Error, Result};
use crate::storage::{Place, RunId};
use bson::oid::ObjectId;
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::DocumentBuilder;

/// A history, two numbers and a flag.
const BYTES: usize = 12 + 8 + 8 + 1;
const HEX: &[u8; 16] = b"0123456789ABCDEF";

#[derive(Clone, Copy)]
pub(super) struct Token {
    pub place: Place,
    /// Whether the event before it is an `invalidate`.
    pub is_invalidated: bool,
}

impl Token {
    /// The tokens of one history sort in the order of their events, as MongoDB's do.
    pub fn encode(self) -> RawDocumentBuf {
        let (Place { history, number, after }, end) = (self.place, u8::from(self.is_invalidated));
        let bytes = [&history.bytes()[..], &number.to_be_bytes(), &after.0.to_be_bytes(), &[end]];
        // A token is made twice for each event, and `format!` would take as long as all the rest.
        let mut digits = [[0; 2]; BYTES];
        for (pair, byte) in digits.iter_mut().zip(bytes.into_iter().flatten()) {
            *pair = [byte >> 4, byte & 15].map(|half| HEX[usize::from(half)]);
        }
        let mut token = DocumentBuilder::with_capacity(3 * BYTES);
        token.append_text("_data", str::from_utf8(digits.as_flattened()).unwrap_or_default());
        token.finish()
    }

    pub fn parse(token: &RawDocument) -> Result<Self> {
        let refuse = |code| {
            let message =
                "this is no resume token of EbbDB's: pass the `_id` of an event as it was";
            Error::refused(code, message)
        };
        let data = token.get_str("_data").map_err(|_| refuse(Code(40647)))?;
        Self::decode(data).ok_or_else(|| refuse(Code::FAILED_TO_PARSE))
    }

    fn decode(data: &str) -> Option<Self> {
        let number = |at| u64::from_str_radix(data.get(at)?, 16).ok().map(u64::cast_signed);
        let history = ObjectId::parse_str(data.get(..24)?).ok()?;
        let place = Place { history, number: number(24..40)?, after: RunId(number(40..56)?) };
        let is_invalidated = ["00", "01"].iter().position(|end| data.get(56..) == Some(end))? == 1;
        Some(Self { place, is_invalidated })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_its_place_in_hexadecimal() {
        let history = ObjectId::parse_str("0123456789abcdef00ff10a0").unwrap();
        let place = Place { history, number: 0x1F2, after: RunId(-2) };
        let token = Token { place, is_invalidated: true }.encode();
        let data = "0123456789ABCDEF00FF10A0 00000000000001F2 FFFFFFFFFFFFFFFE 01".replace(' ', "");
        assert_eq!(token, bson::rawdoc! { "_data": data });
        assert_eq!(Token::parse(&token).unwrap().place, place);
    }
}
