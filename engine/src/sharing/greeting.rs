//! The first message of a guest's connection, and its answer.
//!
//! Both are documents in MongoDB's protocol, so that any release can tell another who it is. After a
//! [`Answer::Welcome`] the connection carries the frames of `channel`.

use super::socket::{self, Identity, Stream};
use crate::calls::message::{Message, Reader, message};
use crate::wire::{self, Envelope};
use crate::{Code, Error, Result};
use bson::spec::BinarySubtype;
use bson::{Binary, DateTime, RawDocument, RawDocumentBuf, rawdoc};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

pub(super) const COMMAND: &str = "ebbGuest";
/// Releases with the same number agree on the bytes of every call that both know.
const PROTOCOL: i32 = 1;
const RELEASE: &str = env!("CARGO_PKG_VERSION");

pub(super) struct Greeting {
    pub process: u32,
    /// A copy that is made of hard links has the original's socket.
    pub directory: Identity,
    pub purpose: Purpose,
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// To be a guest, for as long as this connection lasts.
    Join(Wishes),
    /// To make the calls of a guest that has joined.
    Call(SessionId),
    /// To be the owner, if a tool is.
    Claim,
    /// To see whether the owner still runs.
    Probe,
}

#[derive(Clone, Copy)]
pub(super) struct Wishes {
    pub is_program: bool,
    pub read_only: bool,
    /// To see the store frozen, with its clock at this time.
    pub as_of: Option<DateTime>,
    pub erase_within: Option<Duration>,
}

/// It is random, so that no later owner takes it for one of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SessionId {
    pub number: u64,
}

pub(super) enum Answer {
    Welcome(SessionId),
    /// The owner is leaving, or is no longer the one that the guest has joined.
    Later,
    /// It has as many connections as it takes.
    Full,
    /// It keeps the store to itself.
    Never,
}

message!(Greeting { process, directory, purpose });
message!(enum Purpose { 0 => Join(wishes), 1 => Call(session), 2 => Claim, 3 => Probe });
message!(Wishes { is_program, read_only, as_of, erase_within });
message!(SessionId { number });
message!(enum Answer { 0 => Welcome(session), 1 => Later, 2 => Full, 3 => Never });

/// What has come of a greeting.
pub(super) struct Greeted {
    pub stream: Stream,
    pub owner: u32,
    pub answer: Result<Answer>,
}

fn document<'a>(body: &impl Message<'a>) -> RawDocumentBuf {
    let mut bytes = Vec::new();
    body.put(&mut bytes);
    rawdoc! {
        "ebbGuest": PROTOCOL,
        "release": RELEASE,
        "process": i64::from(std::process::id()),
        "body": Binary { subtype: BinarySubtype::Generic, bytes },
        "$db": "admin",
    }
}

fn process_of(document: &RawDocument) -> u32 {
    document.get_i64("process").map_or(0, |process| process as u32)
}

/// The body of the other side's document.
fn body<T: for<'a> Message<'a>>(document: &RawDocument) -> Result<T> {
    let (release, process) = (document.get_str("release")?, process_of(document));
    if document.get_i32(COMMAND)? != PROTOCOL {
        let message = format!(
            "process {process} has the store open with EbbDB {release:?}, which cannot share it \
             with this process's {RELEASE:?}: stop that process first, or give both the same release"
        );
        return Err(Error::refused(Code::INCOMPATIBLE_SERVER_VERSION, message));
    }
    Reader::of_request(document.get_binary("body")?.bytes).take()
}

/// Logs that the other side is another release, if it is.
fn note_release(document: &RawDocument) {
    if let Ok(release) = document.get_str("release")
        && release != RELEASE
    {
        let process = process_of(document);
        tracing::warn!(process, release, own = RELEASE, "another release of EbbDB uses the store");
    }
}

impl Greeting {
    pub fn read(command: &RawDocument) -> Result<Self> {
        let greeting = body::<Self>(command);
        if !matches!(greeting, Ok(Self { purpose: Purpose::Call(_) | Purpose::Probe, .. })) {
            note_release(command);
        }
        greeting
    }
}

pub(super) fn reply(answer: &Result<Answer>) -> RawDocumentBuf {
    document(answer)
}

/// Sends `document` as a message that answers nothing.
pub(super) fn send(stream: &mut Stream, document: &RawDocument) -> io::Result<()> {
    let mut message = Vec::new();
    wire::write(Envelope::default(), document, &mut message);
    stream.write_all(&message)
}

/// Connects to the owner of `dir`, and waits at most `timeout` for its answer.
pub(super) fn greet(dir: &Path, purpose: Purpose, timeout: Duration) -> io::Result<Greeted> {
    let (process, directory) = (std::process::id(), socket::identity(dir)?);
    let mut stream = Stream::connect(dir, timeout)?;
    // An owner that is full answers and hangs up without reading.
    _ = send(&mut stream, &document(&Greeting { process, directory, purpose }));
    let reply = wire::read_reply(&mut stream)?;
    if matches!(purpose, Purpose::Join(_)) {
        note_release(&reply);
    }
    Ok(Greeted { stream, owner: process_of(&reply), answer: body(&reply).flatten() })
}
