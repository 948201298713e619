//! A guest's hold on one owner, and its calls.
//!
//! The connection by which it has joined stays open, and each side learns by its end that the other has
//! gone. Calls go through further connections, one for each thread that is calling.

use super::channel::{MAX_REQUEST_BYTES, Receiver, Request, Response, Sender, Slot, time_out};
use super::file_changes::Arriving;
use super::greeting::{Answer, Purpose, SessionId, greet};
use super::socket::{Stream, is_timeout};
use crate::calls::Caller;
use crate::calls::message::{Message, Reader};
use crate::{Code, Error, Result};
use parking_lot::Mutex;
use std::io::{self, BufReader, ErrorKind, Read};
use std::net::Shutdown;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Each takes a thread of the owner's.
const MAX_IDLE_CONNECTIONS: usize = 32;
const WAIT_FOR_ROOM: Duration = Duration::from_millis(5);

pub(super) struct Guest {
    /// The owner's process.
    pub owner: u32,
    dir: Arc<Path>,
    session: SessionId,
    patience: Duration,
    presence: Stream,
    idle: Mutex<Vec<Connection>>,
    slots: AtomicU64,
}

pub(super) struct Connection {
    sender: Sender,
    receiver: Receiver,
}

/// Why a call has no reply.
pub(super) enum Loss {
    /// The owner has gone, or is going, and has not begun it.
    NotBegun,
    /// The connection ended after the call was sent.
    Cut,
    /// The owner shows no sign of life.
    Silence { is_sent: bool },
    /// The trouble is this process's own.
    Own(Error),
}

/// A call's outcome, and whether the owner keeps a state for it.
pub(super) type Answered<T> = Result<(Result<T>, bool), Loss>;

pub(super) fn no_room(owner: u32) -> Error {
    let message = format!(
        "the store's owner, process {owner}, has as many connections as it takes: close some, or \
         raise its `ulimit -n`"
    );
    Error::refused(Code::OPERATION_FAILED, message)
}

/// Whether connecting has failed because nobody listens any more.
pub(super) fn is_absence(error: &io::Error) -> bool {
    use ErrorKind::{ConnectionRefused, ConnectionReset, Interrupted, NotFound, UnexpectedEof};
    matches!(
        error.kind(),
        NotFound | ConnectionRefused | ConnectionReset | UnexpectedEof | Interrupted
    )
}

pub(super) fn cannot_connect(dir: &Path, cause: io::Error) -> Error {
    let file = dir.join(crate::storage::Directory::SOCKET);
    Error::Io { action: "connect to", file, cause: cause.into() }
}

impl Guest {
    pub fn new(
        dir: &Arc<Path>,
        patience: Duration,
        presence: Stream,
        owner: u32,
        session: SessionId,
    ) -> io::Result<Self> {
        presence.set_timeouts(None, WAIT_FOR_ROOM)?;
        let (dir, idle, slots) = (Arc::clone(dir), Mutex::default(), AtomicU64::default());
        Ok(Self { owner, dir, session, patience, presence, idle, slots })
    }

    /// Returns when the owner has gone, or [`Guest::leave`] is called.
    pub fn await_end(&self) {
        _ = self.presence.clone().read_exact(&mut [0]);
    }

    pub fn leave(&self) {
        self.presence.shut_down(Shutdown::Both);
        self.idle.lock().clear();
    }

    pub fn new_slot(&self) -> Slot {
        Slot { number: self.slots.fetch_add(1, Relaxed) }
    }

    /// Has the owner drop a state. If that cannot be told now, it goes when the guest does.
    pub fn release(&self, slot: Slot) {
        let mut sender = Sender::new(self.presence.clone());
        sender.prepare(&slot, &());
        _ = sender.send(&mut time_out);
    }

    /// Has `send` use a connection, which is then the caller's own until it is given back.
    pub fn through_any<T>(
        &self,
        mut send: impl FnMut(&mut Connection) -> Result<T, Loss>,
    ) -> Result<(T, Connection), Loss> {
        loop {
            let mut connection = self.borrow()?;
            match send(&mut connection) {
                // The owner may only have needed its place. If it has gone, no new one is to be had.
                Err(Loss::NotBegun) => {}
                answered => return Ok((answered?, connection)),
            }
        }
    }

    fn borrow(&self) -> Result<Connection, Loss> {
        if let Some(connection) = self.idle.lock().pop() {
            return Ok(connection);
        }
        let failure = |error| match error {
            _ if is_timeout(&error) => Loss::Silence { is_sent: false },
            _ if is_absence(&error) => Loss::NotBegun,
            _ => Loss::Own(cannot_connect(&self.dir, error)),
        };
        let began = Instant::now();
        loop {
            let greeted =
                greet(&self.dir, Purpose::Call(self.session), self.patience).map_err(failure)?;
            match greeted.answer {
                Ok(Answer::Welcome(_)) => return self.equip(greeted.stream).map_err(failure),
                Ok(Answer::Full) if began.elapsed() < self.patience => {
                    std::thread::sleep(WAIT_FOR_ROOM);
                }
                Ok(Answer::Full) => return Err(Loss::Own(no_room(greeted.owner))),
                _ => return Err(Loss::NotBegun),
            }
            if let Some(connection) = self.idle.lock().pop() {
                return Ok(connection);
            }
        }
    }

    fn equip(&self, stream: Stream) -> io::Result<Connection> {
        stream.set_timeouts(Some(self.patience / 10), self.patience / 10)?;
        let receiver = Receiver::new(BufReader::new(stream.clone()), usize::MAX);
        Ok(Connection { sender: Sender::new(stream), receiver })
    }

    pub fn give_back(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
    }

    /// Sends a request and waits for its outcome. After a loss, `connection` is of no more use.
    pub fn exchange<'a, T: for<'r> Message<'r>>(
        &self,
        connection: &mut Connection,
        request: &Request,
        arguments: &impl Message<'a>,
        caller: &mut dyn Caller,
    ) -> Answered<T> {
        if connection.sender.prepare(request, arguments) > MAX_REQUEST_BYTES {
            let message = format!(
                "another process owns the store, and one call to it may take {} MiB: split the call",
                MAX_REQUEST_BYTES >> 20
            );
            return Err(Loss::Own(Error::refused(Code::BSON_OBJECT_TOO_LARGE, message)));
        }
        self.send_and_await(connection, caller)?;
        let mut frame = Reader::of_reply(connection.receiver.last());
        let is_kept = matches!(frame.take(), Ok(Response::Done { is_kept: true }));
        let outcome = match frame.take().map_err(Loss::Own)? {
            // To reopen this process's `Store` would only join the same owner again.
            Err(Error::Halted { cause }) => {
                let cause = format!("{cause}. Its owner, process {}, has to close it", self.owner);
                Err(Error::Halted { cause })
            }
            outcome => outcome,
        };
        connection.receiver.forget_last();
        Ok((outcome, is_kept))
    }

    /// Returns when the last frame that `connection` has received is the outcome.
    fn send_and_await(
        &self,
        Connection { sender, receiver }: &mut Connection,
        caller: &mut dyn Caller,
    ) -> Result<(), Loss> {
        // A call may take any time, so it is the owner that is watched.
        let on_stall = &mut || self.probe();
        let loss = |is_sent| {
            move |error| match is_timeout(&error) {
                true => Loss::Silence { is_sent },
                false if is_sent => Loss::Cut,
                false => Loss::NotBegun,
            }
        };
        sender.send(on_stall).map_err(loss(false))?;
        let mut files = Arriving::default();
        loop {
            let frame = receiver.receive(on_stall).map_err(loss(true))?;
            match Reader::of_reply(frame).take().map_err(Loss::Own)? {
                Response::Done { .. } => return Ok(()),
                Response::Progress(progress) => caller.progress(progress),
                Response::File(change) => files.apply(change, caller).map_err(Loss::Own)?,
                Response::Farewell => return Err(Loss::NotBegun),
            }
        }
    }

    /// Fails if the owner does not run. One that has ended is noticed by its connections.
    fn probe(&self) -> io::Result<()> {
        match greet(&self.dir, Purpose::Probe, self.patience) {
            Err(silence) if is_timeout(&silence) => Err(silence),
            _ => Ok(()),
        }
    }
}
