//! What a server needs to leave loopback: TLS, and users who prove their passwords and have roles.

mod ownership;
pub(crate) mod roles;
pub(crate) mod scram;
pub(crate) mod stored_users;
mod tls;
mod users;

pub(crate) use ownership::give_to_owner_of;
pub use tls::Tls;
pub(crate) use tls::{Duplex, PeerCertificate};
pub use users::Users;
pub(crate) use users::{Edition, Verifier, check_name};

use crate::{Error, Result};
use aws_lc_rs::rand::{SecureRandom, SystemRandom};

/// Bytes that nobody can guess.
pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(|_| Error::new("the system gives no random numbers"))?;
    Ok(bytes)
}
