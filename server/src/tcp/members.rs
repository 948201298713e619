//! The command with which one member of a replica set opens a connection to another.

use super::Shared;
use crate::security::{Duplex, PeerCertificate};
use bson::{RawDocument, rawdoc};
use ebbdb::wire::{self, Envelope};
use std::io::{self, BufReader};

pub(super) const COMMAND: &str = "ebbMember";

/// The error says why the caller is not taken for a member.
pub(super) fn admit(
    shared: &Shared,
    command: &RawDocument,
    certificate: PeerCertificate,
) -> Result<(), &'static str> {
    match &shared.set {
        // Without TLS there is nothing to check: `Setup::check` then allows a member no users
        // either, and only a loopback address.
        _ if shared.setup.tls.is_some() && certificate != PeerCertificate::Member => {
            Err("a member must show a certificate that --member-ca has signed")
        }
        None => Err("the server was started without --replica-set"),
        Some(set) if command.get_str(COMMAND).ok() != Some(set.name()) => {
            Err("the server has another --replica-set")
        }
        Some(_) => Ok(()),
    }
}

/// Sends the command, as the member that connects. `caller` is that member's id. It is there for
/// whoever watches the network, and proves nothing.
pub(crate) fn introduce_member(
    stream: &mut BufReader<Box<dyn Duplex>>,
    set: &str,
    caller: &str,
) -> io::Result<()> {
    let mut message = Vec::new();
    wire::write(
        Envelope::default(),
        &rawdoc! { "ebbMember": set, "from": caller, "$db": "admin" },
        &mut message,
    );
    stream.get_mut().write_all(&message)?;
    stream.get_mut().flush()?;
    let reply = wire::read_reply(stream)?;
    reply.get_str("errmsg").map_or(Ok(()), |refusal| Err(io::Error::other(refusal)))
}
