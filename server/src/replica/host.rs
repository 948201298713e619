//! A member's address.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::IpAddr;

/// `HOST:PORT`, as both drivers and the other members reach a member.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Host {
    /// In lower case, as drivers compare it, and without the brackets of an IPv6 address.
    pub(super) name: String,
    pub(super) port: u16,
}

impl Host {
    pub(super) fn is_loopback(&self) -> bool {
        self.name == "localhost" || self.name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl std::str::FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (name, port) = text.trim().rsplit_once(':')?;
            let name = match name.strip_prefix('[') {
                Some(inner) => {
                    inner.strip_suffix(']')?.parse::<std::net::Ipv6Addr>().ok()?.to_string()
                }
                None if name.contains(':') => return None,
                None => rustls::pki_types::ServerName::try_from(name)
                    .ok()
                    .map(|_| name.to_lowercase())?,
            };
            Some(Self { name, port: port.parse().ok().filter(|&port| port > 0)? })
        };
        parse().ok_or_else(|| format!("{text:?} is not HOST:PORT, such as 127.0.0.1:27017"))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, port } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}
