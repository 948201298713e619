//! The owner's side of one guest: its calls, and what is kept for it between them.

use super::channel::{Heading, Receiver, Request, Response, Sender, Slot, time_out};
use super::connections::Entry;
use super::file_changes::Departing;
use super::greeting::Wishes;
use super::socket::Stream;
use crate::calls::message::{Message, Reader, garbled};
use crate::calls::{self, Call, Caller, Effect, State, Terms, transactions};
use crate::open_store::{OpenStore, Presence};
use crate::operations::{LockedBatch, Within};
use crate::reports::Progress;
use crate::{Code, Durability, Error, Result};
use ebbdb_wal::Vfs;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};

pub(super) struct Session {
    store: Arc<OpenStore>,
    process: u32,
    read_only: bool,
    states: Mutex<HashMap<Slot, Arc<Mutex<State>>>>,
    _presence: Presence,
}

/// One of a guest's connections for calls.
struct Line<'a> {
    session: &'a Session,
    entry: &'a Entry,
    sender: Sender,
}

/// A call that has been read, and the rest of its request.
struct Incoming<'a, 's> {
    line: &'a mut Line<'s>,
    heading: &'a Heading<'a>,
    locked: Option<&'a dyn LockedBatch>,
}

/// Why a guest's closure transaction stores nothing.
enum Undone {
    Asked,
    Failed(Error),
    Cut,
}

impl From<Error> for Undone {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The error that ends a connection whose owner is leaving.
fn leaving() -> io::Error {
    ErrorKind::ConnectionAborted.into()
}

/// Runs `work`, unless the store is a member of a replica set that lacks the set's data, or the role.
pub(super) fn if_fit<T>(
    store: &OpenStore,
    effect: Effect,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Some(consensus) = &store.engine().config.consensus else { return work() };
    let lacks_data = || {
        let message = "this member does not have the set's data now: ask another";
        Error::refused(Code::NOT_PRIMARY_OR_SECONDARY, message)
    };
    // A write that finds nothing to change makes no commit, which would prove that it saw the latest state.
    if effect == Effect::Writes && !consensus.confirm() {
        return Err(Error::not_primary());
    }
    let before = consensus.filling().ok_or_else(lacks_data)?;
    let outcome = work();
    let is_void = effect == Effect::Reads && consensus.filling() != Some(before);
    if is_void { Err(lacks_data()) } else { outcome }
}

impl Session {
    pub fn new(store: &Arc<OpenStore>, process: u32, wishes: Wishes) -> Result<Self> {
        let frozen = wishes.as_of.map(|now| if_fit(store, Effect::Reads, || store.frozen(now)));
        Ok(Self {
            store: frozen.transpose()?.map_or_else(|| Arc::clone(store), Arc::new),
            process,
            read_only: wishes.read_only,
            states: Mutex::default(),
            _presence: store.admit(wishes.erase_within),
        })
    }

    /// Drops the states that the guest releases, until it has gone.
    pub fn attend(&self, mut receiver: Receiver) -> io::Result<()> {
        while let Ok(slot) = Reader::of_request(receiver.receive(&mut time_out)?).take::<Slot>() {
            let released = self.states.lock().remove(&slot);
            drop(released);
        }
        Ok(())
    }

    /// Answers the calls on one connection. Whatever ends that, no call is left half made.
    pub fn serve(&self, stream: Stream, mut receiver: Receiver, entry: &Entry) -> io::Result<()> {
        let mut line = Line { session: self, entry, sender: Sender::new(stream) };
        while line.serve_one(&mut receiver).is_ok() {}
        line.sender.tell(&Response::Farewell)
    }

    fn state(&self, slot: Slot) -> Arc<Mutex<State>> {
        Arc::clone(self.states.lock().entry(slot).or_default())
    }

    /// Says whether the slot holds anything, and frees it if not.
    fn settle(&self, slot: Option<Slot>, state: &State) -> bool {
        if let (Some(slot), None) = (slot, state) {
            self.states.lock().remove(&slot);
        }
        state.is_some()
    }
}

impl Line<'_> {
    fn serve_one(&mut self, receiver: &mut Receiver) -> io::Result<()> {
        let mut frame = Reader::of_request(receiver.receive(&mut time_out)?);
        match frame.take() {
            Ok(Request::Call(heading)) => self.run_call(&heading, frame, None)?,
            Ok(Request::Lock) => self.run_transaction(receiver)?,
            Ok(Request::Unlock(_)) => self.prepare::<()>(false, &Err(garbled("nothing is locked"))),
            Err(error) => self.prepare::<()>(false, &Err(error)),
        }
        let is_serving = self.entry.rest();
        self.sender.send_or_hang_up()?;
        if is_serving { Ok(()) } else { Err(leaving()) }
    }

    fn prepare<'a, T: Message<'a>>(&mut self, is_kept: bool, outcome: &Result<T>) {
        self.sender.prepare(&Response::Done { is_kept }, outcome);
    }

    /// Makes a call, and prepares its reply.
    fn run_call(
        &mut self,
        heading: &Heading,
        arguments: Reader,
        locked: Option<&dyn LockedBatch>,
    ) -> io::Result<()> {
        calls::dispatch(heading.name, arguments, Incoming { line: self, heading, locked })
            .unwrap_or_else(|error| {
                self.prepare::<()>(false, &Err(error));
                Ok(())
            })
    }

    /// Holds the writer lock for the guest, and prepares the reply to its `Unlock`.
    fn run_transaction(&mut self, receiver: &mut Receiver) -> io::Result<()> {
        let Session { store, read_only, .. } = self.session;
        let fit = if *read_only {
            Err(Error::ReadOnly)
        } else {
            if_fit(store, Effect::Writes, || Ok(()))
        };
        if fit.is_err() {
            self.prepare(false, &fit);
            return Ok(());
        }
        self.entry.begin(Effect::Writes).then_some(()).ok_or_else(leaving)?;
        let body = |locked: &dyn LockedBatch| {
            self.in_time(|line| line.serve_locked(receiver, locked))
                .map(|durability| ((), durability))
        };
        match transactions::under_lock(store, body) {
            Ok(()) | Err(Undone::Asked) => self.prepare(false, &Ok(())),
            Err(Undone::Failed(error)) => self.prepare::<()>(false, &Err(error)),
            Err(Undone::Cut) => return Err(leaving()),
        }
        Ok(())
    }

    /// Runs `work`, and once a transaction's time is over, has it read nothing more.
    fn in_time<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Undone>,
    ) -> Result<T, Undone> {
        let (stream, process) = (self.sender.stream.clone(), self.session.process);
        let (limit, (done, is_done)) =
            (self.session.store.engine().config.tuning.patience, mpsc::channel::<()>());
        let timer = move || {
            if is_done.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                tracing::warn!(
                    process,
                    ?limit,
                    "a guest's transaction took too long, and was undone"
                );
                stream.shut_down(std::net::Shutdown::Read);
            }
        };
        std::thread::Builder::new().spawn(timer).map_err(|_| Undone::Cut)?;
        let outcome = work(self);
        drop(done);
        outcome
    }

    fn serve_locked(
        &mut self,
        receiver: &mut Receiver,
        locked: &dyn LockedBatch,
    ) -> Result<Durability, Undone> {
        self.prepare(false, &Ok(()));
        loop {
            let received =
                self.sender.send_or_hang_up().and_then(|()| receiver.receive(&mut time_out));
            let mut frame = Reader::of_request(received.map_err(|_| Undone::Cut)?);
            match frame.take() {
                Ok(Request::Call(heading)) => {
                    self.run_call(&heading, frame, Some(locked)).map_err(|_| Undone::Cut)?;
                }
                Ok(Request::Unlock(durability)) => return durability.ok_or(Undone::Asked),
                Ok(Request::Lock) => return Err(Undone::Cut),
                Err(error) => self.prepare::<()>(false, &Err(error)),
            }
        }
    }
}

impl calls::Visitor for Incoming<'_, '_> {
    type Outcome = io::Result<()>;

    fn visit<'a, C: Call<'a>>(self, call: C) -> io::Result<()> {
        let Self { line, heading, locked } = self;
        let (session, (effect, _)) = (line.session, call.nature());
        if locked.is_none() && !line.entry.begin(effect) {
            return Err(leaving());
        }
        // The transaction comes first, so that two calls lock in one order.
        let slots = [heading.transaction.filter(|it| Some(*it) != heading.state), heading.state];
        let shared = slots.map(|slot| slot.map(|slot| session.state(slot)));
        let [mut open, mut own] = shared.each_ref().map(|it| it.as_ref().map(|state| state.lock()));
        let mut no_state = None;
        let state = own.as_deref_mut().unwrap_or(&mut no_state);
        let run = || {
            if session.read_only && effect != Effect::Reads {
                return Err(Error::ReadOnly);
            }
            let within = match (locked, open.as_deref_mut()) {
                (Some(locked), _) => Some(Within::Locked(locked)),
                (None, open) => open.map(transactions::within).transpose()?,
            };
            let terms =
                Terms { collection: heading.collection.as_ref(), durability: heading.durability };
            let (store, caller) = (&session.store, &mut line.sender);
            if_fit(store, effect, || calls::run(call, store, terms, within, state, caller))
        };
        // What a bug has left of a write is unknown, so the guest must not be told that it was not begun.
        let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| {
            Err(Error::refused(
                Code::INTERNAL_ERROR,
                "the call met a bug in EbbDB, in the store's owner",
            ))
        });
        open.iter().for_each(|open| _ = session.settle(slots[0], open));
        line.prepare(session.settle(slots[1], state), &outcome);
        Ok(())
    }
}

impl Caller for Sender {
    fn progress(&mut self, progress: Progress) {
        // If the guest has gone, the reply meets that too.
        _ = self.tell(&Response::Progress(progress));
    }

    fn target(&mut self) -> Option<Arc<dyn Vfs>> {
        Some(Arc::new(Departing(self.stream.clone())))
    }
}
