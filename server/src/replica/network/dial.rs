//! Opening a connection to another member, and calling it.

use super::{Answer, Call, Followers, receive, send};
use crate::replica::types::MemberId;
use crate::replica::{Host, MAX_LINKS, MAX_MEMBERS};
use crate::security::{Duplex, Tls};
use crate::tcp::introduce_member;
use crate::tcp::socket::{prepare, set_timeout};
use parking_lot::Mutex;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

const CONNECT_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(in crate::replica) struct Dialer {
    pub set: String,
    pub from: MemberId,
    pub tls: Option<Tls>,
    pub followers: Followers,
    /// Whether hosts other than loopback may be spoken to.
    reaches_out: bool,
    /// Each connection to a host holds a clone of its token.
    tokens: Arc<Mutex<HashMap<Host, Token>>>,
}

type Token = Arc<()>;

/// One descriptor, for the stream that reads it and for the link that sets its timeouts.
#[derive(Clone)]
struct Socket(Arc<Counted>);

struct Counted {
    tcp: TcpStream,
    _token: Token,
}

/// The way to one member. It connects when it is used, and again after a failure.
pub(in crate::replica) struct Link {
    dialer: Dialer,
    host: Host,
    open: Option<(Socket, BufReader<Box<dyn Duplex>>)>,
}

impl Dialer {
    pub fn new(set: String, tls: Option<Tls>, insecure: bool) -> Self {
        let reaches_out = tls.is_some() || insecure;
        let (from, followers, tokens) = Default::default();
        Self { set, from, tls, followers, reaches_out, tokens }
    }

    /// Says why a set cannot have these members, if so.
    pub fn check(&self, hosts: &[Host]) -> Result<(), String> {
        if !(1..=MAX_MEMBERS).contains(&hosts.len())
            || BTreeSet::from_iter(hosts).len() < hosts.len()
        {
            return Err(format!("a set has 1 to {MAX_MEMBERS} members, each named once"));
        }
        match hosts.iter().find(|host| !host.is_loopback() && !self.reaches_out) {
            Some(host) => Err(format!(
                "{host} is not on loopback, so the members need --tls-cert, --tls-key and --member-ca"
            )),
            None => Ok(()),
        }
    }

    pub fn link(&self, host: &Host) -> Link {
        Link { dialer: self.clone(), host: host.clone(), open: None }
    }

    /// Counts a further connection to `host`, or fails if there are too many. Raft calls a silent
    /// member faster than the calls time out, and each call takes a file descriptor.
    fn token(&self, host: &Host) -> io::Result<Token> {
        let mut tokens = self.tokens.lock();
        tokens.retain(|_, token| Arc::strong_count(token) > 1);
        let token = tokens.entry(host.clone()).or_default();
        if Arc::strong_count(token) > MAX_LINKS {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(Arc::clone(token))
    }

    fn connect(&self, host: &Host) -> io::Result<(Socket, BufReader<Box<dyn Duplex>>)> {
        let token = self.token(host)?;
        let mut socket = Err(io::Error::other("it has no address that may be reached without TLS"));
        let addresses = (host.name.as_str(), host.port).to_socket_addrs()?;
        for address in addresses.filter(|address| self.reaches_out || address.ip().is_loopback()) {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIME));
        }
        let socket = Socket(Arc::new(Counted { tcp: socket?, _token: token }));
        prepare(&socket.0.tcp)?;
        set_timeout(&socket.0.tcp, CONNECT_TIME)?;
        let mut stream = BufReader::new(match &self.tls {
            Some(tls) => tls.connect(&host.name, socket.clone())?,
            None => Box::new(socket.clone()),
        });
        introduce_member(&mut stream, &self.set, &self.from.to_string())?;
        Ok((socket, stream))
    }
}

impl Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        (&self.0.tcp).read(bytes)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&self.0.tcp).write(bytes)
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
        (&self.0.tcp).write_vectored(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Dropping it ends a link's connection, and so any call that is waiting on it.
pub(super) struct HangUp(Socket);

impl Drop for HangUp {
    fn drop(&mut self) {
        // The connection may have ended already.
        let _ = self.0.0.tcp.shutdown(Shutdown::Both);
    }
}

impl Link {
    /// `None` while it has no connection.
    pub(super) fn hang_up_on_drop(&self) -> Option<HangUp> {
        self.open.as_ref().map(|(socket, _)| HangUp(socket.clone()))
    }

    /// Fails if the member is silent for longer than `timeout`.
    pub fn call(&mut self, call: &Call, timeout: Duration) -> io::Result<Answer> {
        let (socket, mut stream) =
            self.open.take().map_or_else(|| self.dialer.connect(&self.host), Ok)?;
        set_timeout(&socket.0.tcp, timeout)?;
        send(stream.get_mut(), call)?;
        match receive(&mut stream)? {
            Answer::Refused(cause) => Err(io::Error::other(cause)),
            answer => {
                self.open = Some((socket, stream));
                Ok(answer)
            }
        }
    }
}

/// Why a call failed, and what to look at.
pub(in crate::replica) fn explain(cause: &io::Error) -> String {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, TimedOut, UnexpectedEof, WouldBlock};
    match (cause.kind(), cause.get_ref().and_then(|inner| inner.downcast_ref())) {
        (UnexpectedEof | BrokenPipe | ConnectionReset, _) => "it closed the connection".into(),
        (TimedOut | WouldBlock, _) => "it does not answer".into(),
        (_, Some(rustls::Error::InvalidMessage(_))) => {
            "it does not speak TLS: give it --tls-cert".into()
        }
        (_, Some(rustls::Error::InvalidCertificate(_))) => {
            format!("{cause}. Its certificate must have its name, and be signed by --member-ca")
        }
        (_, Some(rustls::Error::AlertReceived(_))) => {
            format!("{cause}. Its --member-ca must have signed this member's certificate")
        }
        _ => cause.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_connections_to_one_member_are_bounded() {
        let dialer = Dialer::new("rs".into(), None, false);
        let [silent, other]: [Host; 2] = ["one:1", "two:1"].map(|host| host.parse().unwrap());
        let mut held: Vec<_> = (0..MAX_LINKS).map(|_| dialer.token(&silent).unwrap()).collect();

        assert_eq!(explain(&dialer.token(&silent).unwrap_err()), "it does not answer");
        assert!(dialer.token(&other).is_ok());
        held.pop();
        assert!(dialer.token(&silent).is_ok());
    }
}
