//! One client's requests, answered in turn. Whatever goes wrong here ends this connection alone.

use super::login::{Login, MAX_ANONYMOUS_BYTES};
use super::wire::{self, Envelope, Fault, MAX_MESSAGE_BYTES, Request};
use super::{Limits, Seat, admin, members, reply};
use crate::security::Duplex;
use bson::{RawDocumentBuf, rawdoc};
use ebbdb::{Code, Error, Result};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::TcpStream;

/// What a connection's buffers shrink back to after a large message.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

struct Conversation<'a> {
    seat: &'a Seat,
    login: Login,
    has_member_certificate: bool,
    /// From then on the connection carries the members' own protocol.
    is_member: bool,
}

pub(super) fn serve(seat: &Seat, stream: &TcpStream) {
    // An error here is a client that has gone, so there is nobody to tell.
    let _ = converse(seat, stream);
}

/// Tells a client that there is no room, if that can be done without waiting.
pub(super) fn turn_away(mut stream: &TcpStream, limits: Limits) {
    let message =
        format!("{} connections are open, which is the limit: close some", limits.connections);
    let mut out = Vec::new();
    wire::write(Envelope::default(), &reply::refusal(Code::OPERATION_FAILED, &message), &mut out);
    let _ = stream.set_nonblocking(true).and_then(|()| stream.write_all(&out));
}

fn converse(seat: &Seat, socket: &TcpStream) -> io::Result<()> {
    let shared = &seat.shared;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(shared.setup.limits.stall))?;
    socket.set_write_timeout(Some(shared.setup.limits.stall))?;
    let (stream, has_member_certificate): (Box<dyn Duplex>, _) = match &shared.setup.tls {
        Some(_) if !begins_as_tls(socket)? => return demand_tls(socket),
        Some(tls) => tls.accept(socket)?,
        None => (Box::new(socket), false),
    };
    let mut conversation =
        Conversation { seat, login: Login::default(), has_member_certificate, is_member: false };
    let mut stream = BufReader::new(stream);
    let (mut message, mut out) = (Vec::new(), Vec::new());
    while await_message(&mut stream)? {
        let mut envelope = Envelope::default();
        let limit =
            if conversation.is_admitted() { MAX_MESSAGE_BYTES } else { MAX_ANONYMOUS_BYTES };
        let (answer, goes_on) = match wire::read(&mut stream, limit, &mut message, &mut envelope) {
            Ok(request) => (conversation.answer(&request, envelope), true),
            Err(Fault::Malformed(cause)) => (reply::refusal(Code::PROTOCOL_ERROR, &cause), false),
            Err(Fault::Disconnected) => break,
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

fn begins_as_tls(socket: &TcpStream) -> io::Result<bool> {
    let mut head = [0; 2];
    socket.peek(&mut head).map(|len| [0x16, 0x03].starts_with(&head[..len]))
}

/// In words that a driver shows, where TLS itself would only hang up.
fn demand_tls(mut socket: &TcpStream) -> io::Result<()> {
    let (mut message, mut envelope) = (Vec::new(), Envelope::default());
    let _ = wire::read(&mut socket, MAX_ANONYMOUS_BYTES, &mut message, &mut envelope);
    let refusal = "this server takes only TLS: add tls=true to the connection string, or give a member --tls-cert";
    wire::write(envelope, &reply::refusal(Code::PROTOCOL_ERROR, refusal), &mut message);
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
        let name = request
            .command
            .iter_elements()
            .flatten()
            .next()
            .map_or("", |first| first.key().as_str());
        if envelope.legacy && !admin::is_handshake(name) {
            let message =
                format!("OP_QUERY is only for the handshake, not for {name:?}: upgrade the driver");
            return reply::refusal(Code::UNSUPPORTED_OP_QUERY_COMMAND, &message);
        }
        self.seat.shared.traffic.count_command(name, &request.command);
        self.run(name, request).unwrap_or_else(|error| reply::failure(&error, &request.command))
    }

    fn run(
        &mut self,
        name: &str,
        Request { database, command }: &Request<'_>,
    ) -> Result<RawDocumentBuf> {
        let (seat, shared) = (self.seat, &self.seat.shared);
        if name == members::COMMAND {
            members::admit(shared, command, self.has_member_certificate)?;
            self.is_member = true;
            seat.note_known();
            return Ok(rawdoc! { "ok": 1.0 });
        }
        if let Some(outcome) = self.login.run(shared.setup.users.as_ref(), name, command) {
            self.login.user.iter().for_each(|_| seat.note_known());
            return outcome;
        }
        if !self.is_admitted() && !admin::is_handshake(name) {
            let message =
                "this command requires authentication: connect with a name and a password";
            return Err(Error::refused(Code::UNAUTHORIZED, message));
        }
        admin::run(seat, self.login.user.as_deref(), name, command).unwrap_or_else(|| match &shared
            .set
        {
            Some(set) => set.run(seat.id, database, name, command),
            None => shared.store.database(database).run_raw_command_for(seat.id, command),
        })
    }
}
