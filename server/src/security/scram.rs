//! The server's side of SCRAM-SHA-256 (RFC 5802 and 7677), without channel binding.

use super::Verifier;
use aws_lc_rs::{constant_time, digest, hmac, pbkdf2};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use std::num::NonZeroU32;

pub(crate) const MECHANISM: &str = "SCRAM-SHA-256";

pub(super) fn sign(key: &[u8], message: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message.as_bytes()).as_ref().into()
}

fn hash(bytes: &[u8]) -> Vec<u8> {
    digest::digest(&digest::SHA256, bytes).as_ref().into()
}

/// The stored key and the server key.
pub(super) fn keys(password: &str, salt: &[u8], iterations: NonZeroU32) -> [Vec<u8>; 2] {
    let mut salted = [0; digest::SHA256_OUTPUT_LEN];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, salt, password.as_bytes(), &mut salted);
    [hash(&sign(&salted, "Client Key")), sign(&salted, "Server Key")]
}

/// A client's first message.
pub(crate) struct Greeting<'a> {
    pub user: String,
    header: &'a str,
    bare: &'a str,
    nonce: &'a str,
}

/// A login that waits for the client's proof.
pub(crate) struct Challenge {
    /// What the client is sent.
    pub message: String,
    verifier: Verifier,
    client_first: String,
    /// What the client's second message must say before its proof.
    echo: String,
}

impl<'a> Greeting<'a> {
    pub fn parse(message: &'a str) -> Option<Self> {
        let (header, bare) =
            message.split_at_checked(3).filter(|(header, _)| ["n,,", "y,,"].contains(header))?;
        let mut attributes = bare.split(',');
        let user = attributes.next()?.strip_prefix("n=")?.replace("=2C", ",").replace("=3D", "=");
        let nonce = attributes.next()?.strip_prefix("r=").filter(|nonce| !nonce.is_empty())?;
        Some(Self { user, header, bare, nonce })
    }

    pub fn challenge(self, verifier: Verifier, server_nonce: &str) -> Challenge {
        let nonce = format!("{}{server_nonce}", self.nonce);
        Challenge {
            message: format!("r={nonce},s={},i={}", verifier.salt, verifier.iterations),
            echo: format!("c={},r={nonce}", BASE64_STANDARD.encode(self.header)),
            client_first: self.bare.into(),
            verifier,
        }
    }
}

impl Challenge {
    /// The server's own proof, if `answer` shows that the client knows the password.
    pub fn check(&self, answer: &str) -> Option<String> {
        let proof =
            BASE64_STANDARD.decode(answer.strip_prefix(&self.echo)?.strip_prefix(",p=")?).ok()?;
        let transcript = format!("{},{},{}", self.client_first, self.message, self.echo);
        let stored_key = BASE64_STANDARD.decode(&self.verifier.stored_key).ok()?;
        let signature = sign(&stored_key, &transcript);
        let client_key: Vec<_> = proof.iter().zip(&signature).map(|(a, b)| a ^ b).collect();
        let is_right = proof.len() == signature.len()
            && constant_time::verify_slices_are_equal(&hash(&client_key), &stored_key).is_ok();
        let server_key = BASE64_STANDARD.decode(&self.verifier.server_key).ok()?;
        is_right.then(|| format!("v={}", BASE64_STANDARD.encode(sign(&server_key, &transcript))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const PROOF: &str = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";

    /// The exchange in section 3 of RFC 7677.
    fn challenge(password: &str) -> Challenge {
        let (salt, iterations) = ("W22ZaJ0SNY7soEsUEjb6gQ==", NonZeroU32::new(4096).unwrap());
        let keys = keys(password, &BASE64_STANDARD.decode(salt).unwrap(), iterations);
        let [stored_key, server_key] = keys.map(|key| BASE64_STANDARD.encode(key));
        let greeting = Greeting::parse("n,,n=user,r=rOprNGfwEbeRWgbNEkqO").unwrap();
        greeting.challenge(
            Verifier { salt: salt.into(), iterations, stored_key, server_key, id: None },
            &NONCE[20..],
        )
    }

    #[test]
    fn the_standards_example_is_answered_as_there() {
        let answer = challenge("pencil").check(&format!("c=biws,r={NONCE},p={PROOF}"));
        assert_eq!(answer.unwrap(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    }

    #[test]
    fn another_password_nonce_or_proof_fails() {
        assert_eq!(challenge("pen").check(&format!("c=biws,r={NONCE},p={PROOF}")), None);
        for answer in [format!("c=biws,r={NONCE}x,p={PROOF}"), format!("c=biws,r={NONCE},p=")] {
            assert_eq!(challenge("pencil").check(&answer), None);
        }
    }
}
