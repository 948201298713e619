//! One client's commands: whether it may send each, and who answers it. Whatever goes wrong here
//! ends this connection alone.

use super::login::{Login, MAX_ANONYMOUS_BYTES};
use super::{Client, Connection, admin, members, socket, user_commands};
use crate::security::{Duplex, PeerCertificate, roles, stored_users};
use bson::{RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::wire::{
    self, CommandKind, Envelope, Fault, Handler, MAX_MESSAGE_BYTES, ReplyForm, Request, Response,
};
use ebbdb::{Code, Result};
use std::io::{self, BufReader, ErrorKind, Write};
use std::net::TcpStream;
use std::time::Duration;

/// How long a connection past the limit may be silent before it is refused unasked.
const OVER_LIMIT_TIMEOUT: Duration = Duration::from_secs(2);

struct ClientHandler<'a> {
    client: &'a Client,
    socket: &'a TcpStream,
    login: Login,
    certificate: PeerCertificate,
    admission: Admission,
}

/// How far a connection has been let in. A client may still have to log in.
#[derive(Clone, Copy, PartialEq)]
enum Admission {
    /// It came when the server was full. Its first message is read all the same, since it may be
    /// from a member, and a driver shows a refusal only as the reply to its handshake.
    OverLimit,
    /// It counts as one of the clients.
    Client,
    /// It is from another member of the set, and carries the members' own protocol from now on.
    Member,
}

impl Connection {
    pub(super) fn serve(self) {
        // An error here is a client that has gone, so there is nobody to tell.
        let _ = serve_client(&self.client, &self.socket);
    }
}

fn serve_client(client: &Client, socket: &TcpStream) -> io::Result<()> {
    let (shared, stall) = (&client.shared, client.shared.setup.limits.stall);
    let (admission, timeout) = if shared.connections.claim_client_slot(client.id) {
        (Admission::Client, stall)
    } else {
        (Admission::OverLimit, stall.min(OVER_LIMIT_TIMEOUT))
    };
    socket::prepare(socket)?;
    socket::set_timeout(socket, timeout)?;
    let (stream, certificate): (Box<dyn Duplex>, _) = match &shared.setup.tls {
        Some(_) if !begins_as_tls(socket)? => return demand_tls(client, socket),
        Some(tls) => tls.accept(socket).inspect_err(|cause| log_tls_failure(client, cause))?,
        None => (Box::new(socket), PeerCertificate::None),
    };
    let login = Login::default();
    let mut handler = ClientHandler { client, socket, login, certificate, admission };
    let mut stream = BufReader::new(stream);
    wire::serve(&mut stream, &mut handler)?;
    match &shared.set {
        Some(set) if handler.admission == Admission::Member => set.answer_member(&mut stream),
        _ => Ok(()),
    }
}

/// A refusal of the client itself, which is logged.
fn refuse(client: &Client, code: Code, message: &str) -> RawDocumentBuf {
    client.shared.refusals.of_connection(client.address, code, message);
    wire::refusal(code, message)
}

/// The refusal of a client that came when the server was full. A driver shows it only if it is the
/// reply to its handshake, and takes a connection that is just closed for a broken network.
fn refuse_over_limit(client: &Client) -> RawDocumentBuf {
    let capacity = client.shared.connections.capacity;
    let way_out = if capacity.clients < client.shared.setup.limits.connections {
        "`ulimit -n`"
    } else {
        "--max-connections"
    };
    let message = format!(
        "{} connections are open, which is the limit: close some, or raise the server's {way_out}",
        capacity.clients
    );
    client.shared.connections.note_refusal();
    refuse(client, Code::OPERATION_FAILED, &message)
}

fn log_tls_failure(client: &Client, cause: &io::Error) {
    // Any other kind is a client that has gone.
    if cause.kind() == ErrorKind::InvalidData {
        let reason = format!("the TLS handshake failed: {cause}");
        client.shared.refusals.of_connection(client.address, Code::PROTOCOL_ERROR, &reason);
    }
}

fn begins_as_tls(socket: &TcpStream) -> io::Result<bool> {
    let mut head = [0; 2];
    socket.peek(&mut head).map(|len| [0x16, 0x03].starts_with(&head[..len]))
}

/// Tells a client without TLS that it needs it, in a plain reply that its driver will show. A
/// failed handshake would only close the connection.
fn demand_tls(client: &Client, mut socket: &TcpStream) -> io::Result<()> {
    let (mut message, mut envelope) = (Vec::new(), Envelope::default());
    let _ = wire::read(&mut socket, MAX_ANONYMOUS_BYTES, &mut message, &mut envelope);
    let refusal = "this server takes only TLS: add tls=true to the connection string, or give a member --tls-cert";
    wire::write(envelope, &refuse(client, Code::PROTOCOL_ERROR, refusal), &mut message);
    socket.write_all(&message)
}

/// The last reply to a client whose message could not be read, if it is still there to take one.
fn answer_fault(client: &Client, fault: Fault) -> Response {
    let message = match fault {
        Fault::Disconnected => return Response::HangUp,
        Fault::Malformed(cause) => cause,
        Fault::BadLength { bytes, limit } => {
            let advice = if limit < MAX_MESSAGE_BYTES {
                "Log in first"
            } else {
                "A client that uses TLS needs a server with --tls-cert"
            };
            format!("a message of {bytes} bytes is outside the limit of {limit}. {advice}")
        }
    };
    let reason = "its message is malformed or too long";
    client.shared.refusals.of_connection(client.address, Code::PROTOCOL_ERROR, reason);
    Response::LastReply(wire::refusal(Code::PROTOCOL_ERROR, &message))
}

impl Handler for ClientHandler<'_> {
    fn respond(
        &mut self,
        received: Result<Request<'_>, Fault>,
        form: ReplyForm,
    ) -> io::Result<Response> {
        let (client, shared) = (self.client, &self.client.shared);
        if self.admission == Admission::OverLimit {
            // A client may have left since this one was accepted.
            if received.is_ok() && shared.connections.claim_client_slot(client.id) {
                self.admission = Admission::Client;
            }
            socket::set_timeout(self.socket, shared.setup.limits.stall)?;
        }
        if received.is_ok()
            && let (Some(account), Some(file)) = (&mut self.login.account, &shared.setup.users)
            && !account.refresh(shared, file)
        {
            let message = "the user that this connection has logged in as has been removed";
            return Ok(Response::LastReply(refuse(client, Code::UNAUTHORIZED, message)));
        }
        let is_client = self.admission == Admission::Client;
        Ok(match received {
            Ok(request) if is_client || request.name() == members::COMMAND => {
                let reply = self.answer(&request, form);
                match self.admission {
                    // The client reads no reply, and would go on sending its writes here.
                    _ if form == ReplyForm::Silent && wire::says_not_primary(&reply) => {
                        Response::HangUp
                    }
                    Admission::Client => Response::Reply(reply),
                    Admission::OverLimit | Admission::Member => Response::LastReply(reply),
                }
            }
            Err(fault) if is_client => answer_fault(client, fault),
            _ => Response::LastReply(refuse_over_limit(client)),
        })
    }

    fn may_idle(&self) -> bool {
        self.admission == Admission::Client
    }

    fn max_message_bytes(&self) -> usize {
        let is_trusted = self.admission == Admission::Client && self.is_authorized();
        if is_trusted { MAX_MESSAGE_BYTES } else { MAX_ANONYMOUS_BYTES }
    }

    fn count_exchange(&mut self, request_bytes: usize, reply_bytes: usize) {
        self.client.shared.traffic.count_exchange(request_bytes, reply_bytes);
    }
}

impl ClientHandler<'_> {
    fn is_authorized(&self) -> bool {
        self.client.shared.setup.users.is_none() || self.login.account.is_some()
    }

    fn answer(&mut self, request: &Request<'_>, form: ReplyForm) -> RawDocumentBuf {
        let (name, Request { database, command }) = (request.name(), request);
        let (client, shared) = (self.client, &self.client.shared);
        if form == ReplyForm::Legacy && !wire::is_handshake(name) {
            return refuse(client, Code::UNSUPPORTED_OP_QUERY_COMMAND, wire::ONLY_FOR_HANDSHAKE);
        }
        shared.traffic.count_command(name, command);
        if name == members::COMMAND {
            return self.admit_member(command);
        }
        let outcome = match self.login.run(client, name, command) {
            Some(outcome) => outcome,
            None if self.is_authorized() => self
                .run(database, name, command)
                .inspect_err(|error| shared.refusals.of_command(database, name, command, error)),
            None if wire::is_handshake(name) => self.run(database, name, command),
            None if name == "ping" => admin::anonymous_ping(client),
            None => {
                let message =
                    "this command requires authentication: connect with a name and a password";
                return refuse(client, Code::UNAUTHORIZED, message);
            }
        };
        let mut reply = outcome.unwrap_or_else(|error| wire::failure(&error, command));
        let set = shared.set.as_ref().filter(|_| self.is_authorized());
        if let Some(time) = set.and_then(|set| set.operation_time()) {
            reply.append(bson::cstr!("operationTime"), time);
        }
        reply
    }

    fn admit_member(&mut self, command: &RawDocument) -> RawDocumentBuf {
        let client = self.client;
        if let Err(reason) = members::admit(&client.shared, command, self.certificate) {
            return refuse(client, Code::UNAUTHORIZED, reason);
        }
        self.admission = Admission::Member;
        client.shared.connections.note_member(client.id);
        rawdoc! { "ok": 1.0 }
    }

    fn run(&self, database: &str, name: &str, command: &RawDocument) -> Result<RawDocumentBuf> {
        let (client, shared) = (self.client, &self.client.shared);
        let account = self.login.account.as_ref();
        if let Some(account) = account {
            roles::authorize(&account.roles, database, name, command)?;
        }
        if let Some(set) = shared.set.as_ref().filter(|_| wire::is_handshake(name)) {
            set.await_change(command, || socket::is_quiet(self.socket))?;
        }
        if let Some(outcome) = admin::run(client, account, name, command) {
            return outcome;
        }
        let in_store = |database, name: &str, command: &RawDocument| match &shared.set {
            Some(set) => set.run(client.id, database, name, command),
            None => shared.store.database(database).run_raw_command_for(client.id, command),
        };
        if user_commands::has(name) {
            return user_commands::answer(
                shared.setup.users.as_ref(),
                (database, name, command),
                |it| {
                    let name = it.iter().next().transpose()?.map_or("", |(name, _)| name.as_str());
                    in_store(stored_users::DATABASE, name, it)
                },
            );
        }
        let reply = in_store(database, name, command)?;
        if let Some(account) = account.filter(|_| name == "listDatabases") {
            return account.own_databases(reply);
        }
        if CommandKind::of(name) == Some(CommandKind::DocumentWrite) {
            shared.refusals.of_statements(database, name, command, &reply);
        }
        Ok(reply)
    }
}
