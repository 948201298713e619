//! One client's requests, answered in turn. Whatever goes wrong here ends this connection alone.

use super::login::{Login, MAX_ANONYMOUS_BYTES};
use super::wire::{self, Envelope, Fault, MAX_MESSAGE_BYTES, Request};
use super::{Connection, Seat, admin, members, reply, socket};
use crate::security::Duplex;
use bson::{RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::{Code, Result};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::TcpStream;
use std::time::Duration;

/// What a connection's buffers shrink back to after a large message.
const KEPT_BUFFER_BYTES: usize = 64 << 10;
/// How long a connection past the limit may be silent before it is refused unasked.
const WAITING_PATIENCE: Duration = Duration::from_secs(2);

struct Conversation<'a> {
    seat: &'a Seat,
    login: Login,
    /// False if it came when the server was full.
    has_place: bool,
    has_member_certificate: bool,
    /// From then on the connection carries the members' own protocol.
    is_member: bool,
}

impl Connection {
    pub(super) fn serve(self) {
        // An error here is a client that has gone, so there is nobody to tell.
        let _ = converse(&self.seat, &self.socket);
    }
}

fn converse(seat: &Seat, socket: &TcpStream) -> io::Result<()> {
    let (shared, stall) = (&seat.shared, seat.shared.setup.limits.stall);
    let has_place = shared.seats.has_place(seat.id);
    socket::prepare(socket)?;
    socket::set_patience(socket, if has_place { stall } else { stall.min(WAITING_PATIENCE) })?;
    let (stream, has_member_certificate): (Box<dyn Duplex>, _) = match &shared.setup.tls {
        Some(_) if !begins_as_tls(socket)? => return demand_tls(seat, socket),
        Some(tls) => tls.accept(socket).inspect_err(|cause| log_tls_failure(seat, cause))?,
        None => (Box::new(socket), false),
    };
    let login = Login::default();
    let mut conversation =
        Conversation { seat, login, has_place, has_member_certificate, is_member: false };
    let mut stream = BufReader::new(stream);
    let (mut message, mut out) = (Vec::new(), Vec::new());
    while !conversation.has_place || await_message(&mut stream)? {
        let mut envelope = Envelope::default();
        let is_trusted = conversation.has_place && conversation.is_admitted();
        let limit = if is_trusted { MAX_MESSAGE_BYTES } else { MAX_ANONYMOUS_BYTES };
        let received = wire::read(&mut stream, limit, &mut message, &mut envelope);
        if !conversation.has_place {
            conversation.has_place = received.is_ok() && shared.seats.has_place(seat.id);
            socket::set_patience(socket, stall)?;
        }
        let (answer, goes_on) = match received {
            Ok(request) if conversation.has_place || name_of(&request) == members::COMMAND => {
                (conversation.answer(&request, envelope), conversation.has_place)
            }
            _ if !conversation.has_place => (turn_away(seat), false),
            Err(Fault::Malformed(cause)) => {
                let reason = "its message is malformed or too long";
                shared.refusals.of_connection(seat.client, Code::PROTOCOL_ERROR, reason);
                (reply::refusal(Code::PROTOCOL_ERROR, &cause), false)
            }
            _ => break,
        };
        if !envelope.silent {
            wire::write(envelope, &answer, &mut out);
            stream.get_mut().write_all(&out)?;
            stream.get_mut().flush()?;
        }
        shared.traffic.count_exchange(&message, &out);
        if let Some(set) = shared.set.as_ref().filter(|_| conversation.is_member) {
            return set.answer_member(&mut stream);
        }
        if !goes_on {
            break;
        }
        for buffer in [&mut message, &mut out] {
            buffer.clear();
            buffer.shrink_to(KEPT_BUFFER_BYTES);
        }
    }
    Ok(())
}

fn name_of<'a>(request: &'a Request<'_>) -> &'a str {
    request.command.iter_elements().flatten().next().map_or("", |first| first.key().as_str())
}

/// A refusal of the client itself, which is logged.
fn refuse(seat: &Seat, code: Code, message: &str) -> RawDocumentBuf {
    seat.shared.refusals.of_connection(seat.client, code, message);
    reply::refusal(code, message)
}

/// A driver shows this only as the reply to its handshake, and takes any other for a broken network.
fn turn_away(seat: &Seat) -> RawDocumentBuf {
    let capacity = seat.shared.seats.capacity;
    let way_out = if capacity.clients < seat.shared.setup.limits.connections {
        "`ulimit -n`"
    } else {
        "--max-connections"
    };
    let message = format!(
        "{} connections are open, which is the limit: close some, or raise the server's {way_out}",
        capacity.clients
    );
    seat.shared.seats.note_refusal();
    refuse(seat, Code::OPERATION_FAILED, &message)
}

fn log_tls_failure(seat: &Seat, cause: &io::Error) {
    // Any other kind is a client that has gone.
    if cause.kind() == ErrorKind::InvalidData {
        let reason = format!("the TLS handshake failed: {cause}");
        seat.shared.refusals.of_connection(seat.client, Code::PROTOCOL_ERROR, &reason);
    }
}

fn begins_as_tls(socket: &TcpStream) -> io::Result<bool> {
    let mut head = [0; 2];
    socket.peek(&mut head).map(|len| [0x16, 0x03].starts_with(&head[..len]))
}

/// In words that a driver shows, where TLS itself would only hang up.
fn demand_tls(seat: &Seat, mut socket: &TcpStream) -> io::Result<()> {
    let (mut message, mut envelope) = (Vec::new(), Envelope::default());
    let _ = wire::read(&mut socket, MAX_ANONYMOUS_BYTES, &mut message, &mut envelope);
    let refusal = "this server takes only TLS: add tls=true to the connection string, or give a member --tls-cert";
    wire::write(envelope, &refuse(seat, Code::PROTOCOL_ERROR, refusal), &mut message);
    socket.write_all(&message)
}

/// False once the client has closed the connection. Between messages it may idle for ever, as
/// the connections in a driver's pool do.
pub(crate) fn await_message(reader: &mut impl BufRead) -> io::Result<bool> {
    loop {
        match reader.fill_buf() {
            Ok(bytes) => return Ok(!bytes.is_empty()),
            Err(e)
                if matches!(
                    e.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) => {}
            Err(e) => return Err(e),
        }
    }
}

impl Conversation<'_> {
    fn is_admitted(&self) -> bool {
        self.seat.shared.setup.users.is_none() || self.login.user.is_some()
    }

    fn answer(&mut self, request: &Request<'_>, envelope: Envelope) -> RawDocumentBuf {
        let (name, Request { database, command }) = (name_of(request), request);
        let (seat, shared) = (self.seat, &self.seat.shared);
        if envelope.legacy && !admin::is_handshake(name) {
            let message = "OP_QUERY is only for the handshake: upgrade the driver";
            return refuse(seat, Code::UNSUPPORTED_OP_QUERY_COMMAND, message);
        }
        shared.traffic.count_command(name, command);
        if name == members::COMMAND {
            return self.admit_member(command);
        }
        let outcome = match self.login.run(seat, name, command) {
            Some(outcome) => outcome,
            None if self.is_admitted() => self
                .run(database, name, command)
                .inspect_err(|error| shared.refusals.of_command(database, name, command, error)),
            None if admin::is_handshake(name) => self.run(database, name, command),
            None if name == "ping" => admin::anonymous_ping(seat),
            None => {
                let message =
                    "this command requires authentication: connect with a name and a password";
                return refuse(seat, Code::UNAUTHORIZED, message);
            }
        };
        outcome.unwrap_or_else(|error| reply::failure(&error, command))
    }

    fn admit_member(&mut self, command: &RawDocument) -> RawDocumentBuf {
        let seat = self.seat;
        if let Err(obstacle) = members::admit(&seat.shared, command, self.has_member_certificate) {
            return refuse(seat, Code::UNAUTHORIZED, obstacle);
        }
        self.is_member = true;
        seat.shared.seats.note_member(seat.id);
        rawdoc! { "ok": 1.0 }
    }

    fn run(&self, database: &str, name: &str, command: &RawDocument) -> Result<RawDocumentBuf> {
        let (seat, shared) = (self.seat, &self.seat.shared);
        if let Some(outcome) = admin::run(seat, self.login.user.as_deref(), name, command) {
            return outcome;
        }
        let reply = match &shared.set {
            Some(set) => set.run(seat.id, database, name, command),
            None => shared.store.database(database).run_raw_command_for(seat.id, command),
        }?;
        if matches!(name, "insert" | "update" | "delete") {
            shared.refusals.of_statements(database, name, command, &reply);
        }
        Ok(reply)
    }
}
