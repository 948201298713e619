//! MongoDB's messages: OP_MSG, and the OP_QUERY and OP_REPLY that some drivers greet with.

use bson::spec::ElementType;
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{DocumentBuilder, Value, field, fields};
use std::borrow::Cow;
use std::io::{self, Read};

/// The largest message, as `hello` announces it.
pub const MAX_MESSAGE_BYTES: usize = 48_000_000;

/// Why any other OP_QUERY is refused.
pub const ONLY_FOR_HANDSHAKE: &str = "OP_QUERY is only for the handshake: upgrade the driver";

const HEADER_BYTES: usize = 16;
const OP_REPLY: u32 = 1;
const OP_QUERY: u32 = 2004;
const OP_MSG: u32 = 2013;

const CHECKSUM_PRESENT: u32 = 1;
const MORE_TO_COME: u32 = 1 << 1;
/// The flags that a receiver must understand.
const REQUIRED_FLAGS: u32 = 0xffff;

/// How a request is to be answered.
#[derive(Clone, Copy, Debug, Default)]
pub struct Envelope {
    request_id: u32,
    /// The kind of reply that the client waits for.
    pub reply: ReplyForm,
}

/// The kind of reply that a client waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplyForm {
    /// An OP_MSG.
    #[default]
    Message,
    /// An OP_REPLY, because the request came as OP_QUERY.
    Legacy,
    /// None. The client would take one for the reply to its next request.
    Silent,
}

/// A command, as it came in one message.
pub struct Request<'a> {
    /// The database to run it on.
    pub database: &'a str,
    /// The command, with any document sequences joined in as arrays. It is not yet validated.
    pub command: Cow<'a, RawDocument>,
}

impl Request<'_> {
    /// The command's name, which is that of its first field. Empty if it has none.
    pub fn name(&self) -> &str {
        let first = fields(&self.command).next();
        first.and_then(|(name, _)| str::from_utf8(name).ok()).unwrap_or_default()
    }
}

/// Why no request was read. The connection must end, since the next message cannot be found.
#[derive(Debug)]
pub enum Fault {
    /// The client has gone, or has stalled.
    Disconnected,
    /// The header gives a length that is above the limit, or too short for any message.
    BadLength {
        /// The length that it gives.
        bytes: usize,
        /// The most that was allowed.
        limit: usize,
    },
    /// What the client sent is no message, for this reason.
    Malformed(String),
}

impl From<io::Error> for Fault {
    fn from(_: io::Error) -> Self {
        Self::Disconnected
    }
}

fn malformed(cause: impl ToString) -> Fault {
    Fault::Malformed(cause.to_string())
}

/// Reads one message of at most `limit` bytes into `buffer`. `envelope` is filled in as far as the
/// message makes sense, so that a fault can be answered too.
pub fn read<'a>(
    from: &mut impl Read,
    limit: usize,
    buffer: &'a mut Vec<u8>,
    envelope: &mut Envelope,
) -> Result<Request<'a>, Fault> {
    buffer.resize(HEADER_BYTES, 0);
    from.read_exact(buffer)?;
    let mut header = Bytes(buffer);
    let (len, request_id, _, op_code) =
        (header.u32()? as usize, header.u32()?, header.u32()?, header.u32()?);
    let reply = if op_code == OP_QUERY { ReplyForm::Legacy } else { ReplyForm::Message };
    *envelope = Envelope { request_id, reply };
    if !(HEADER_BYTES..=limit).contains(&len) {
        return Err(Fault::BadLength { bytes: len, limit });
    }
    // Memory grows with what arrives, not with what the header promises.
    from.take((len - HEADER_BYTES) as u64).read_to_end(buffer)?;
    match op_code {
        _ if buffer.len() < len => Err(Fault::Disconnected),
        OP_MSG => parse_message(buffer, envelope),
        OP_QUERY => parse_query(Bytes(&buffer[HEADER_BYTES..])),
        other => Err(malformed(format!("EbbDB does not support the opcode {other}: use OP_MSG"))),
    }
}

/// Reads a reply of less than 64 KiB from another EbbDB server.
pub fn read_reply(from: &mut impl Read) -> io::Result<RawDocumentBuf> {
    let (mut head, mut body) = ([0; HEADER_BYTES + 5], Vec::new());
    from.read_exact(&mut head)?;
    let len = u16::from_le_bytes([head[0], head[1]]);
    from.take(u64::from(len).saturating_sub(head.len() as u64)).read_to_end(&mut body)?;
    RawDocumentBuf::from_bytes(body).map_err(|_| io::Error::other("it is no EbbDB server"))
}

/// Puts the message that answers `envelope` with `reply` into `out`.
pub fn write(envelope: Envelope, reply: &RawDocument, out: &mut Vec<u8>) {
    let (op_code, preamble): (_, &[u8]) = if envelope.reply == ReplyForm::Legacy {
        // Flags, cursor id, starting position, and one document.
        (OP_REPLY, &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0])
    } else {
        // Flags, and a section that is the body.
        (OP_MSG, &[0; 5])
    };
    let len = HEADER_BYTES + preamble.len() + reply.as_bytes().len();
    out.clear();
    out.extend([len as u32, 0, envelope.request_id, op_code].map(u32::to_le_bytes).as_flattened());
    out.extend(preamble);
    out.extend(reply.as_bytes());
}

fn parse_message<'a>(message: &'a [u8], envelope: &mut Envelope) -> Result<Request<'a>, Fault> {
    let mut rest = Bytes(&message[HEADER_BYTES..]);
    let flags = rest.u32()?;
    if flags & MORE_TO_COME != 0 {
        envelope.reply = ReplyForm::Silent;
    }
    if flags & REQUIRED_FLAGS & !(CHECKSUM_PRESENT | MORE_TO_COME) != 0 {
        return Err(malformed(format!("the message has unknown flags, {flags:#x}")));
    }
    if flags & CHECKSUM_PRESENT != 0 {
        let (sections, sum) = rest.0.split_last_chunk().ok_or_else(cut_short)?;
        if crc32c::crc32c(&message[..message.len() - 4]) != u32::from_le_bytes(*sum) {
            return Err(malformed("the message fails its checksum"));
        }
        rest = Bytes(sections);
    }
    let (mut body, mut sequences) = (None, [None; MAX_SEQUENCES]);
    while let Some(kind) = rest.0.split_off_first() {
        match kind {
            0 if body.is_none() => body = Some(rest.document()?),
            1 if let Some(free) = sequences.iter_mut().find(|it| it.is_none()) => {
                *free = Some(rest.sized()?);
            }
            _ => {
                return Err(malformed(format!(
                    "the message has an unexpected section of kind {kind}"
                )));
            }
        }
    }
    let body = body.ok_or_else(|| malformed("the message has no body"))?;
    let database =
        database_of(body).ok_or_else(|| malformed("the command has no `$db` that is a string"))?;
    if sequences[0].is_none() {
        return Ok(Request { database, command: Cow::Borrowed(body) });
    }
    // In an array each document gains a name of a few bytes. Only tiny ones outgrow this room.
    let mut command = DocumentBuilder::extending(body, message.len() + message.len() / 4);
    sequences.into_iter().flatten().try_for_each(|section| join(section, &mut command))?;
    Ok(Request { database, command: Cow::Owned(command.finish()) })
}

/// `body` is not yet validated, so the string may lack its terminator.
fn database_of(body: &RawDocument) -> Option<&str> {
    field(body, "$db").filter(|name| matches!(name.payload(), [_, _, _, _, .., 0]))?.as_str()
}

/// No command has more than two arrays that can travel beside its body.
const MAX_SEQUENCES: usize = 2;

/// Adds the sequence of documents in `section` to `command`, as an array.
fn join(section: &[u8], command: &mut DocumentBuilder) -> Result<(), Fault> {
    let mut rest = Bytes(section.get(4..).ok_or_else(cut_short)?);
    command.append_nested(rest.text()?, ElementType::Array, |array| {
        while !rest.0.is_empty() {
            array.push(Value::of_document(rest.document()?));
        }
        Ok(())
    })
}

fn parse_query(mut rest: Bytes<'_>) -> Result<Request<'_>, Fault> {
    let (_flags, namespace, _skip, _limit) = (rest.u32()?, rest.text()?, rest.u32()?, rest.u32()?);
    let only_commands = || malformed(ONLY_FOR_HANDSHAKE);
    let database = namespace.strip_suffix(".$cmd").ok_or_else(only_commands)?;
    let query = rest.document()?;
    Ok(Request { database, command: Cow::Borrowed(query.get_document("$query").unwrap_or(query)) })
}

fn cut_short() -> Fault {
    malformed("a part of the message overruns it")
}

/// The part of a message that is still to be parsed.
struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn u32(&mut self) -> Result<u32, Fault> {
        let (field, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(u32::from_le_bytes(*field))
    }

    /// Bytes that begin with their own length.
    fn sized(&mut self) -> Result<&'a [u8], Fault> {
        let len = Self(self.0).u32()? as usize;
        self.0.split_off(..len).ok_or_else(cut_short)
    }

    fn document(&mut self) -> Result<&'a RawDocument, Fault> {
        RawDocument::from_bytes(self.sized()?).map_err(malformed)
    }

    fn text(&mut self) -> Result<&'a str, Fault> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.0).map_err(malformed)?;
        self.0 = &self.0[text.count_bytes() + 1..];
        text.to_str().map_err(malformed)
    }
}
