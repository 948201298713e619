//! TLS for drivers, and in both directions between the members of a replica set.

use crate::{Error, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};
use std::fmt::Display;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

/// A connection, with or without TLS.
pub(crate) trait Duplex: Read + Write + Send + Sync {}

impl<T: Read + Write + Send + Sync> Duplex for T {}

/// What the other end of a connection has shown in the TLS handshake.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PeerCertificate {
    /// Nothing, as is usual for a driver, or there was no handshake.
    None,
    /// A certificate that the members' authority has signed. Any other fails the handshake.
    Member,
}

/// A server's certificate, and the authority by which it knows the other members of its set.
#[derive(Clone, Debug)]
pub struct Tls {
    server: Arc<ServerConfig>,
    member: Option<Arc<ClientConfig>>,
}

fn unusable<E: Display>(file: &Path, what: &'static str) -> impl FnOnce(E) -> Error {
    move |cause| Error::new(format!("it must hold {what}, in PEM format: {cause}")).in_file(file)
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.map_err(unusable(file, "a certificate"))?;
    if found.is_empty() { Err(unusable(file, "a certificate")("there is none")) } else { Ok(found) }
}

impl Tls {
    /// Reads PEM files. Whoever has a certificate that `member_authority` signed is taken for a member.
    pub fn load(certificate: &Path, key: &Path, member_authority: Option<&Path>) -> Result<Self> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let chain = certificates(certificate)?;
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(unusable(key, "a private key without a passphrase"))?;
        let mismatch = |cause| match cause {
            rustls::Error::InvalidCertificate(_) => {
                unusable(certificate, "an X.509 v3 certificate with a subjectAltName")(cause)
            }
            _ => unusable(key, "the certificate's private key")(cause),
        };
        let (mut verifier, mut member) = (WebPkiClientVerifier::no_client_auth(), None);
        if let Some(file) = member_authority {
            let mut roots = RootCertStore::empty();
            certificates(file)?
                .into_iter()
                .try_for_each(|root| roots.add(root))
                .map_err(unusable(file, "a certificate"))?;
            let roots = Arc::new(roots);
            // Drivers show no certificate. They have passwords.
            let builder = WebPkiClientVerifier::builder_with_provider(
                Arc::clone(&roots),
                Arc::clone(&provider),
            );
            verifier =
                builder.allow_unauthenticated().build().map_err(unusable(file, "a certificate"))?;
            let client = ClientConfig::builder_with_provider(Arc::clone(&provider))
                .with_safe_default_protocol_versions()
                .and_then(|config| {
                    config
                        .with_root_certificates(roots)
                        .with_client_auth_cert(chain.clone(), secret.clone_key())
                });
            member = Some(Arc::new(client.map_err(mismatch)?));
            // Check our own certificate as the other members will. If it fails, they could call
            // this member, but it could call none of them.
            let own =
                "a certificate that --member-ca has signed, that is valid now, and for clients too";
            verifier
                .verify_client_cert(&chain[0], &chain[1..], UnixTime::now())
                .map_err(unusable(certificate, own))?;
        }
        let server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config.with_client_cert_verifier(verifier).with_single_cert(chain, secret)
            });
        Ok(Self { server: Arc::new(server.map_err(mismatch)?), member })
    }

    pub(crate) fn knows_members(&self) -> bool {
        self.member.is_some()
    }

    /// Shakes hands with a client.
    pub(crate) fn accept<'a>(
        &self,
        mut socket: &'a TcpStream,
    ) -> io::Result<(Box<dyn Duplex + 'a>, PeerCertificate)> {
        let mut connection =
            ServerConnection::new(Arc::clone(&self.server)).map_err(io::Error::other)?;
        while connection.is_handshaking() {
            connection.complete_io(&mut socket)?;
        }
        let certificate = connection
            .peer_certificates()
            .map_or(PeerCertificate::None, |_| PeerCertificate::Member);
        Ok((Box::new(StreamOwned::new(connection, socket)), certificate))
    }

    /// Speaks to the member `host`, whose certificate must have that name.
    pub(crate) fn connect(
        &self,
        host: &str,
        socket: impl Duplex + 'static,
    ) -> io::Result<Box<dyn Duplex>> {
        let config =
            self.member.clone().ok_or_else(|| io::Error::other("--member-ca is missing"))?;
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let connection = ClientConnection::new(config, name).map_err(io::Error::other)?;
        Ok(Box::new(StreamOwned::new(connection, socket)))
    }
}
