//! One client's requests, answered in turn. Whatever goes wrong here ends this connection alone.

use super::wire::{self, Envelope, Fault, Request};
use super::{Limits, Seat, admin, reply};
use bson::RawDocumentBuf;
use ebbdb::Code;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::TcpStream;

/// What a connection's buffers shrink back to after a large message.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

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

fn converse(seat: &Seat, mut stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(seat.shared.limits.stall))?;
    stream.set_write_timeout(Some(seat.shared.limits.stall))?;
    let mut reader = BufReader::new(stream);
    let (mut message, mut out) = (Vec::new(), Vec::new());
    while await_message(&mut reader)? {
        let mut envelope = Envelope::default();
        let (answer, goes_on) = match wire::read(&mut reader, &mut message, &mut envelope) {
            Ok(request) => (answer(seat, &request, envelope), true),
            Err(Fault::Malformed(cause)) => (reply::refusal(Code::PROTOCOL_ERROR, &cause), false),
            Err(Fault::Disconnected) => break,
        };
        if !envelope.silent {
            wire::write(envelope, &answer, &mut out);
            stream.write_all(&out)?;
        }
        seat.shared.traffic.count_exchange(&message, &out);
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

/// False once the client has closed the connection. Between messages it may idle for ever, as
/// the connections in a driver's pool do.
fn await_message(reader: &mut impl BufRead) -> io::Result<bool> {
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

fn answer(seat: &Seat, request: &Request<'_>, envelope: Envelope) -> RawDocumentBuf {
    let name =
        request.command.iter_elements().flatten().next().map_or("", |first| first.key().as_str());
    if envelope.legacy && !admin::is_handshake(name) {
        let message =
            format!("OP_QUERY is only for the handshake, not for {name:?}: upgrade the driver");
        return reply::refusal(Code::UNSUPPORTED_OP_QUERY_COMMAND, &message);
    }
    seat.shared.traffic.count_command(name, &request.command);
    let outcome = admin::run(seat, name, &request.command).unwrap_or_else(|| {
        seat.shared.store.database(request.database).run_raw_command_for(seat.id, &request.command)
    });
    outcome.unwrap_or_else(|error| reply::failure(&error))
}
