//! A change stream's resume token: its place in a history, as `{_data: "hexadecimal"}`.

use crate::error::{Code, Error, Result};
use crate::storage::{Place, RunId};
use bson::oid::ObjectId;
use bson::{RawDocument, RawDocumentBuf, rawdoc};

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
        let data = format!("{history}{number:016x}{:016x}{end:02x}", after.0);
        rawdoc! { "_data": data.to_uppercase() }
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
