//! A guest's requests and the owner's responses, each as a length and that many bytes.

use super::file_changes::FileChange;
use super::socket::{Stream, is_timeout};
use crate::Durability;
use crate::calls::message::{Message, message};
use crate::reports::Progress;
use crate::storage::Namespace;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;

/// The owner holds a request in memory several times over.
pub(super) const MAX_REQUEST_BYTES: usize = 256 << 20;
/// What a buffer shrinks back to after a large frame.
const KEPT_BYTES: usize = 64 << 10;

/// Names a cursor, a feed or an open transaction among those of one guest.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    pub number: u64,
}

pub(super) enum Request<'a> {
    /// The call's arguments follow.
    Call(Heading<'a>),
    /// Begins a closure transaction. The calls that follow on this connection are in it.
    Lock,
    /// Ends it, and commits it if a durability is given.
    Unlock(Option<Durability>),
}

pub(super) struct Heading<'a> {
    pub name: &'a str,
    pub collection: Option<Namespace>,
    pub durability: Durability,
    pub transaction: Option<Slot>,
    pub state: Option<Slot>,
}

pub(super) enum Response<'a> {
    /// The call's outcome follows. `is_kept` says whether its slot is still in use.
    Done {
        is_kept: bool,
    },
    Progress(Progress),
    File(FileChange<'a>),
    /// No request that is still unanswered has been begun, or ever will be.
    Farewell,
}

message!(Slot { number });
message!(enum Request<'a> { 0 => Call(heading), 1 => Lock, 2 => Unlock(durability) });
message!(Heading<'a> { name, collection, durability, transaction, state });
message!(enum Response<'a> {
    0 => Done { is_kept }, 1 => Progress(progress), 2 => File(change), 3 => Farewell
});

/// Is called when a read or a write has timed out. If it fails, so does that.
pub(super) type OnStall<'a> = &'a mut dyn FnMut() -> io::Result<()>;

pub(super) fn time_out() -> io::Result<()> {
    Err(ErrorKind::TimedOut.into())
}

/// `None` if the system call is to be made again.
fn unless_held_up<T>(outcome: io::Result<T>, on_stall: OnStall) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Interrupted => Ok(None),
        Err(error) if is_timeout(&error) => on_stall().map(|()| None),
        outcome => outcome.map(Some),
    }
}

pub(super) struct Sender {
    pub stream: Stream,
    frame: Vec<u8>,
}

impl Sender {
    pub fn new(stream: Stream) -> Self {
        Self { stream, frame: Vec::new() }
    }

    /// Makes the next frame, and gives its length.
    pub fn prepare<'h, 'b>(&mut self, head: &impl Message<'h>, body: &impl Message<'b>) -> usize {
        self.frame.clear();
        self.frame.extend([0; 4]);
        head.put(&mut self.frame);
        body.put(&mut self.frame);
        let len = self.frame.len() - 4;
        self.frame[..4].copy_from_slice(&(len as u32).to_le_bytes());
        len
    }

    /// After a failure the other side has not got the whole frame.
    pub fn send(&mut self, on_stall: OnStall) -> io::Result<()> {
        let mut rest = &self.frame[..];
        while !rest.is_empty() {
            rest = &rest[unless_held_up(self.stream.write(rest), on_stall)?.unwrap_or(0)..];
        }
        self.frame.clear();
        self.frame.shrink_to(KEPT_BYTES);
        Ok(())
    }

    /// Waits no longer than the stream's timeout. After a frame that went only in part, any other would
    /// be taken for the rest of it.
    pub fn send_or_hang_up(&mut self) -> io::Result<()> {
        self.send(&mut time_out).inspect_err(|_| self.stream.shut_down(Shutdown::Both))
    }

    /// Sends a response that has no body.
    pub fn tell(&mut self, response: &Response) -> io::Result<()> {
        self.prepare(response, &());
        self.send_or_hang_up()
    }
}

pub(super) struct Receiver {
    stream: BufReader<Stream>,
    frame: Vec<u8>,
    max_bytes: usize,
}

impl Receiver {
    pub fn new(stream: BufReader<Stream>, max_bytes: usize) -> Self {
        Self { stream, frame: Vec::new(), max_bytes }
    }

    pub fn receive(&mut self, on_stall: OnStall) -> io::Result<&[u8]> {
        self.fill(4, on_stall)?;
        let len = self.frame.first_chunk().map_or(0, |len| u32::from_le_bytes(*len) as usize);
        if len > self.max_bytes {
            return Err(ErrorKind::InvalidData.into());
        }
        self.fill(len, on_stall).map(|()| self.last())
    }

    /// The frame that was received last.
    pub fn last(&self) -> &[u8] {
        &self.frame
    }

    pub fn forget_last(&mut self) {
        self.frame.clear();
        self.frame.shrink_to(KEPT_BYTES);
    }

    /// Memory grows with what arrives, not with what is promised.
    fn fill(&mut self, len: usize, on_stall: OnStall) -> io::Result<()> {
        self.forget_last();
        while self.frame.len() < len {
            match unless_held_up(self.stream.fill_buf(), on_stall)? {
                None => {}
                Some([]) => return Err(ErrorKind::UnexpectedEof.into()),
                Some(arrived) => {
                    let taken = arrived.len().min(len - self.frame.len());
                    self.frame.extend_from_slice(&arrived[..taken]);
                    self.stream.consume(taken);
                }
            }
        }
        Ok(())
    }
}
