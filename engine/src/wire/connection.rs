//! One connection's requests, answered in turn.

use super::message::{self, Envelope, Fault, MAX_MESSAGE_BYTES, ReplyForm, Request};
use super::restorer::Restorer;
use bson::RawDocumentBuf;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};

/// What a connection's buffers shrink back to after a large message.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

/// What [`serve`] asks about one connection.
pub trait Handler {
    /// Answers a request, or the fault that came in its place. An error ends the connection.
    fn respond(
        &mut self,
        received: Result<Request<'_>, Fault>,
        form: ReplyForm,
    ) -> io::Result<Response>;

    /// Whether the client may wait for ever before its next message, as the connections in a
    /// driver's pool do. If not, the stream's read timeout ends the wait with a [`Fault`].
    fn may_idle(&self) -> bool {
        true
    }

    /// How long the next message may be.
    fn max_message_bytes(&self) -> usize {
        MAX_MESSAGE_BYTES
    }

    /// Is told the sizes of a request and of its reply, once that has been sent.
    fn count_exchange(&mut self, _request_bytes: usize, _reply_bytes: usize) {}
}

/// What a [`Handler`] makes of one message.
pub enum Response {
    /// Send this, and read the next message.
    Reply(RawDocumentBuf),
    /// Send this, and read no more.
    LastReply(RawDocumentBuf),
    /// Send nothing, and read no more.
    HangUp,
}

/// Answers the requests on `stream` until the client closes it or `handler` ends the exchange.
/// The stream stays open, with whatever it has buffered, so another protocol can take it over.
pub fn serve(
    stream: &mut BufReader<impl Read + Write>,
    handler: &mut impl Handler,
) -> io::Result<()> {
    let (mut incoming, mut outgoing) = (Vec::new(), Vec::new());
    let mut restorer = Restorer::default();
    while !handler.may_idle() || await_message(stream)? {
        let mut envelope = Envelope::default();
        let limit = handler.max_message_bytes();
        let mut received = message::read(stream, limit, &mut incoming, &mut envelope);
        received.iter_mut().for_each(|request| restorer.adapt(request));
        let response = handler.respond(received, envelope.reply)?;
        let (Response::Reply(reply) | Response::LastReply(reply)) = &response else { break };
        if envelope.reply != ReplyForm::Silent {
            message::write(envelope, reply, &mut outgoing);
            stream.get_mut().write_all(&outgoing)?;
            stream.get_mut().flush()?;
        }
        handler.count_exchange(incoming.len(), outgoing.len());
        if matches!(response, Response::LastReply(_)) {
            break;
        }
        for buffer in [&mut incoming, &mut outgoing] {
            buffer.clear();
            buffer.shrink_to(KEPT_BUFFER_BYTES);
        }
    }
    Ok(())
}

/// Waits for the first byte of a message, through any number of read timeouts. False if the other
/// end has closed the connection instead.
pub fn await_message(reader: &mut impl BufRead) -> io::Result<bool> {
    use ErrorKind::{Interrupted, TimedOut, WouldBlock};
    loop {
        match reader.fill_buf() {
            Ok(bytes) => return Ok(!bytes.is_empty()),
            Err(cause) if matches!(cause.kind(), WouldBlock | TimedOut | Interrupted) => {}
            Err(cause) => return Err(cause),
        }
    }
}
