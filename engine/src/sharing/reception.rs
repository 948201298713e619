//! The first message of a connection tells a guest from a driver, and says what the guest wants.

use super::channel::{MAX_REQUEST_BYTES, Receiver};
use super::connections::{Connections, Entry};
use super::drivers;
use super::greeting::{self, Answer, Greeting, Purpose, SessionId, Wishes};
use super::host::Wanted;
use super::plan::Plan;
use super::session::Session;
use super::socket::{self, Identity, Stream};
use crate::open_store::OpenStore;
use crate::wire::{self, Fault, Handler, ReplyForm, Request, Response};
use crate::{ClientId, Code, Error, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::io::{self, BufReader};
use std::sync::{Arc, Weak};
use std::time::Duration;

const WAIT_FOR_TOOL: Duration = Duration::from_millis(200);

pub(super) struct Reception {
    pub store: Arc<OpenStore>,
    pub connections: Arc<Connections>,
    directory: Identity,
    takes_guests: bool,
    is_tool: bool,
    is_keeper: bool,
    patience: Duration,
    wanted: Mutex<Option<Wanted>>,
    sessions: Mutex<HashMap<SessionId, Weak<Session>>>,
}

/// What a guest's connection is used for after its greeting.
enum Use {
    Presence(Arc<Session>),
    Calls(Arc<Session>),
}

struct Visit<'a> {
    reception: &'a Reception,
    entry: &'a Entry,
    /// The connection until its first message, which it has only a while to send.
    silent: Option<&'a Stream>,
    goes_on_for: Option<Use>,
}

impl Reception {
    pub fn new(plan: &Plan, store: &Arc<OpenStore>, wanted: Option<Wanted>) -> io::Result<Self> {
        Ok(Self {
            store: Arc::clone(store),
            connections: Arc::new(Connections::new(socket::max_connections(
                plan.tuning.connections,
            ))),
            directory: socket::identity(&plan.dir)?,
            takes_guests: !plan.options.has_own_clock,
            is_tool: wanted.is_some(),
            is_keeper: plan.is_keeper,
            patience: plan.tuning.patience,
            wanted: wanted.into(),
            sessions: Mutex::default(),
        })
    }

    pub fn serve(&self, stream: Stream, entry: &Entry) -> io::Result<()> {
        stream.set_timeouts(Some(self.patience), self.patience)?;
        let mut visit = Visit { reception: self, entry, silent: Some(&stream), goes_on_for: None };
        let mut buffered = BufReader::new(stream.clone());
        wire::serve(&mut buffered, &mut visit)?;
        let receiver = Receiver::new(buffered, MAX_REQUEST_BYTES);
        match visit.goes_on_for {
            Some(Use::Presence(session)) => session.attend(receiver),
            Some(Use::Calls(session)) => session.serve(stream, receiver, entry),
            None => Ok(()),
        }
    }

    fn answer(&self, greeting: &Greeting, goes_on_for: &mut Option<Use>) -> Result<Answer> {
        match greeting.purpose {
            Purpose::Probe => Ok(Answer::Later),
            _ if greeting.directory != self.directory => Ok(Answer::Never),
            _ if !self.connections.is_serving() => {
                // This wakes the guest just when the lock is free.
                self.connections.await_stop(self.patience / 10);
                Ok(Answer::Later)
            }
            Purpose::Claim if self.is_tool => {
                self.make_way();
                Ok(Answer::Later)
            }
            Purpose::Join(wishes) if wishes.is_program && self.hands_over_soon() => {
                Ok(Answer::Later)
            }
            Purpose::Join(wishes) if self.takes_guests => {
                let (id, session) = self.admit(greeting.process, wishes)?;
                *goes_on_for = Some(Use::Presence(session));
                Ok(Answer::Welcome(id))
            }
            Purpose::Claim | Purpose::Join(_) => Ok(Answer::Never),
            Purpose::Call(id) => {
                *goes_on_for =
                    self.sessions.lock().get(&id).and_then(Weak::upgrade).map(Use::Calls);
                Ok(if goes_on_for.is_some() { Answer::Welcome(id) } else { Answer::Later })
            }
        }
    }

    fn admit(&self, process: u32, wishes: Wishes) -> Result<(SessionId, Arc<Session>)> {
        let config = &self.store.engine().config;
        let in_force = config.erase_within.get();
        if wishes.erase_within.is_some_and(|wish| wish < Duration::from_secs(1)) {
            return Err(crate::calls::message::garbled("its `erase_within` is below a second"));
        }
        if config.consensus.is_some() && wishes.erase_within.is_some_and(|wish| wish < in_force) {
            let message = format!(
                "the store is a member of a replica set that erases within {in_force:?}: ask for no \
                 less, or change the members' --erase-within"
            );
            return Err(Error::refused(Code::INVALID_OPTIONS, message));
        }
        let session = Arc::new(Session::new(&self.store, process, wishes)?);
        let id = SessionId { number: rand::random() };
        let mut sessions = self.sessions.lock();
        sessions.retain(|_, session| session.strong_count() > 0);
        sessions.insert(id, Arc::downgrade(&session));
        Ok((id, session))
    }

    /// Has a tool make way. If it is not busy, the program is spared a change of owner after its start.
    fn hands_over_soon(&self) -> bool {
        if self.is_keeper || self.wanted.lock().is_none() {
            return false;
        }
        self.make_way();
        self.connections.await_stop(WAIT_FOR_TOOL);
        !self.connections.is_serving()
    }

    fn make_way(&self) {
        if let Some(wanted) = self.wanted.lock().take() {
            wanted();
        }
    }
}

impl Handler for Visit<'_> {
    fn may_idle(&self) -> bool {
        self.silent.is_none()
    }

    fn respond(
        &mut self,
        received: Result<Request<'_>, Fault>,
        form: ReplyForm,
    ) -> io::Result<Response> {
        let Self { reception, entry, silent, goes_on_for } = self;
        silent.take().map_or(Ok(()), |stream| stream.set_timeouts(None, reception.patience))?;
        Ok(match received {
            Ok(request) if request.name() == greeting::COMMAND => {
                let greeting = Greeting::read(&request.command);
                let answer = greeting.and_then(|greeting| reception.answer(&greeting, goes_on_for));
                // From the welcome on a call may come, and a close must say farewell to it.
                if matches!(goes_on_for, Some(Use::Calls(_))) && !entry.rest_for_guest() {
                    *goes_on_for = None;
                    return Ok(Response::HangUp);
                }
                Response::LastReply(greeting::reply(&answer))
            }
            received => {
                // A server on top of this store numbers its own clients from 1 upwards.
                let client = ClientId(-entry.number.cast_signed());
                drivers::respond(&reception.store, entry, client, received, form)
            }
        })
    }
}
