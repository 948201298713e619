//! Opening a connection to another member, and calling it.

use super::{Answer, Call, receive, send};
use crate::replica::types::MemberId;
use crate::replica::{Host, MAX_MEMBERS};
use crate::security::{Duplex, Tls};
use crate::server::introduce_member;
use std::collections::BTreeSet;
use std::io::{self, BufReader};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

const CONNECT_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(in crate::replica) struct Dialer {
    pub set: String,
    pub from: MemberId,
    pub tls: Option<Tls>,
}

/// The way to one member. It connects when it is used, and again after a failure.
pub(in crate::replica) struct Link {
    dialer: Dialer,
    host: Host,
    open: Option<(TcpStream, BufReader<Box<dyn Duplex>>)>,
}

impl Dialer {
    /// Says why a set cannot have these members, if so.
    pub fn check(&self, hosts: &[Host]) -> Result<(), String> {
        if !(1..=MAX_MEMBERS).contains(&hosts.len())
            || BTreeSet::from_iter(hosts).len() < hosts.len()
        {
            return Err(format!("a set has 1 to {MAX_MEMBERS} members, each named once"));
        }
        match hosts.iter().find(|host| !host.is_loopback() && self.tls.is_none()) {
            Some(host) => Err(format!(
                "{host} is not on loopback, so the members need --tls-cert, --tls-key and --member-ca"
            )),
            None => Ok(()),
        }
    }

    pub fn link(&self, host: &Host) -> Link {
        Link { dialer: self.clone(), host: host.clone(), open: None }
    }

    fn connect(&self, host: &Host) -> io::Result<(TcpStream, BufReader<Box<dyn Duplex>>)> {
        let mut socket = Err(io::Error::other("it has no address that may be reached without TLS"));
        let addresses = (host.name.as_str(), host.port).to_socket_addrs()?;
        for address in addresses.filter(|address| self.tls.is_some() || address.ip().is_loopback())
        {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIME));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        set_patience(&socket, CONNECT_TIME)?;
        let mut stream = BufReader::new(match &self.tls {
            Some(tls) => tls.connect(&host.name, socket.try_clone()?)?,
            None => Box::new(socket.try_clone()?),
        });
        introduce_member(&mut stream, &self.set, &self.from.to_string())?;
        Ok((socket, stream))
    }
}

fn set_patience(socket: &TcpStream, patience: Duration) -> io::Result<()> {
    socket.set_read_timeout(Some(patience))?;
    socket.set_write_timeout(Some(patience))
}

impl Link {
    /// Fails if the member is silent for longer than `patience`.
    pub fn call(&mut self, call: &Call, patience: Duration) -> io::Result<Answer> {
        let (socket, mut stream) =
            self.open.take().map_or_else(|| self.dialer.connect(&self.host), Ok)?;
        set_patience(&socket, patience)?;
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
