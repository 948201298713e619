//! How a server is set up, and which set-ups are too open to allow.

use crate::security::{Tls, Users};
use crate::{Error, Result};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

/// What one client can take from the others.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many clients may be connected, if the limit on open files has room for them beside the
    /// store's files. Further ones are told so and closed. A set's members are not counted.
    pub connections: usize,
    /// How long a client may pause in the middle of sending a message or of taking a reply.
    pub stall: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { connections: 1000, stall: Duration::from_secs(30) }
    }
}

/// Where a server listens, and whom it lets in.
#[derive(Clone, Debug)]
pub struct Setup {
    /// Port 0 takes any free one. Any address but loopback needs `tls` and `users`.
    pub address: SocketAddr,
    /// See [`Limits`].
    pub limits: Limits,
    /// With it, every connection must use TLS.
    pub tls: Option<Tls>,
    /// With them, a connection can only shake hands and `ping` until it has logged in.
    pub users: Option<Users>,
    /// Lets any address do without `tls` and `users`, for a network that is private by other means.
    pub insecure: bool,
}

/// Whether a server has its store to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deployment {
    /// It serves a single store.
    Standalone,
    /// It serves a [`Member`](crate::replica::Member), and the other members connect to it too.
    ReplicaSet,
}

impl Setup {
    /// On loopback, and open to anyone there.
    pub fn loopback(port: u16) -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, port).into(),
            limits: Limits::default(),
            tls: None,
            users: None,
            insecure: false,
        }
    }

    pub(super) fn warn_if_insecure(&self) {
        let risk = match (&self.tls, &self.users) {
            (_, None) => "whoever can reach this address can read and change every document",
            (None, Some(_)) => "documents cross the network in the clear",
            (Some(_), Some(_)) => "it waives nothing here, since TLS and users are given",
        };
        if self.insecure {
            tracing::warn!(address = %self.address.ip(), "--insecure is set: {risk}");
        }
    }

    /// Refuses what would let in more than was meant.
    pub fn check(&self, deployment: Deployment) -> Result<()> {
        let (ip, is_secure) = (self.address.ip(), self.tls.is_some() && self.users.is_some());
        if !ip.is_loopback() && !is_secure && !self.insecure {
            return Err(Error::new(format!(
                "others can reach {ip}, so it needs TLS and a user: give --tls-cert, --tls-key and --users \
                 (see `ebb user --help`)"
            )));
        }
        if self.limits.connections == 0 {
            return Err(Error::new("a limit of 0 connections lets nobody in: give at least 1"));
        }
        if self.users.as_ref().map(Users::names).transpose()?.is_some_and(|names| names.is_empty())
        {
            return Err(Error::new("the file of users is empty: add one with `ebb user add`"));
        }
        let is_guarded = self.users.is_some() || self.tls.is_some();
        let in_set = deployment == Deployment::ReplicaSet;
        // Members take each other's word. If anyone could pass for one, or one member had no users,
        // the data that the others guard could be read through it.
        if in_set && is_guarded && !(is_secure && self.tls.as_ref().is_some_and(Tls::knows_members))
        {
            return Err(Error::new(
                "a set is secured wholly or not at all: give --tls-cert, --tls-key, --member-ca and --users",
            ));
        }
        Ok(())
    }
}
