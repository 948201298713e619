//! Who is at the other end of a connection.

use super::Client;
use crate::security::scram::{self, Challenge, Greeting};
use crate::security::{Edition, Users, random};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bson::spec::BinarySubtype;
use bson::{Binary, RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::{Code, Error, Result};

/// The largest message before a login.
pub(super) const MAX_ANONYMOUS_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Login {
    pub user: Option<String>,
    step: Step,
    /// The name that the login under way has given.
    claimed: Option<String>,
    /// The ids of the user that it has claimed, and of the one that it is.
    claimed_id: Option<String>,
    user_id: Option<String>,
    /// The state of the file in which the user was last looked for.
    checked: Option<Edition>,
}

#[derive(Default)]
enum Step {
    #[default]
    None,
    /// The client's proof is due. With `skip_empty_exchange` the reply to that ends the login.
    /// Without it, the client sends one more message, which is empty.
    Challenged {
        challenge: Box<Challenge>,
        skip_empty_exchange: bool,
    },
    Proven,
}

fn failed(message: &str) -> Error {
    Error::refused(Code::AUTHENTICATION_FAILED, message)
}

/// The same for a wrong name and a wrong password.
fn refused() -> Error {
    failed("the name or the password is wrong")
}

fn payload(command: &RawDocument) -> Result<&str> {
    let payload =
        command.get_binary("payload").ok().and_then(|payload| str::from_utf8(payload.bytes).ok());
    payload.ok_or_else(|| failed("`payload` must be a SCRAM message, as binary data"))
}

fn reply(message: &str, done: bool) -> RawDocumentBuf {
    let payload = Binary { subtype: BinarySubtype::Generic, bytes: message.into() };
    rawdoc! { "conversationId": 1, "done": done, "payload": payload, "ok": 1.0 }
}

impl Login {
    /// The reply to the command `name`, if it is a step of logging in.
    pub fn run(
        &mut self,
        client: &Client,
        name: &str,
        command: &RawDocument,
    ) -> Option<Result<RawDocumentBuf>> {
        if !["saslStart", "saslContinue", "authenticate"].contains(&name) {
            return None;
        }
        let step = std::mem::take(&mut self.step);
        let outcome = match &client.shared.setup.users {
            None => Err(failed("the server has no users: connect without a name and password")),
            Some(_) if name == "saslContinue" => self.continue_login(step, command),
            Some(users) => self.start(users, command),
        };
        if self.user.is_some() {
            client.shared.connections.note_login(client.id);
        }
        Some(outcome.map_err(|error| {
            let user = self.claimed.take();
            client.shared.refusals.of_login(client.address, user.as_deref(), &error.to_string());
            match error.code() {
                Code::AUTHENTICATION_FAILED => error,
                _ => failed("the server cannot check passwords now: see its log"),
            }
        }))
    }

    /// Whether the user has been removed since logging in. A file that cannot be read removes nobody, since
    /// it may be in the middle of being edited.
    pub fn is_revoked(&mut self, users: &Users) -> bool {
        let Some(name) = &self.user else { return false };
        let edition = users.edition();
        if edition == self.checked {
            return false;
        }
        let is_there = users.has(name, self.user_id.as_deref()).ok();
        if is_there == Some(true) {
            self.checked = edition;
        }
        is_there == Some(false)
    }

    fn start(&mut self, users: &Users, command: &RawDocument) -> Result<RawDocumentBuf> {
        self.claimed = None;
        if command.get_str("mechanism").ok() != Some(scram::MECHANISM) {
            return Err(failed("the only mechanism is SCRAM-SHA-256: set `authMechanism` to that"));
        }
        let greeting = Greeting::parse(payload(command)?)
            .ok_or_else(|| failed("the SCRAM message is malformed"))?;
        self.claimed = Some(greeting.user.clone());
        let prepared =
            users.verifier(&greeting.user).and_then(|verifier| Ok((verifier, random::<24>()?)));
        let (verifier, nonce) =
            prepared.map_err(|error| Error::refused(Code::INTERNAL_ERROR, error.to_string()))?;
        self.claimed_id.clone_from(&verifier.id);
        let challenge = greeting.challenge(verifier, &BASE64_STANDARD.encode(nonce));
        let skip = command
            .get_document("options")
            .and_then(|options| options.get_bool("skipEmptyExchange"));
        let answer = reply(&challenge.message, false);
        self.step = Step::Challenged {
            challenge: Box::new(challenge),
            skip_empty_exchange: skip.unwrap_or(false),
        };
        Ok(answer)
    }

    fn continue_login(&mut self, step: Step, command: &RawDocument) -> Result<RawDocumentBuf> {
        match step {
            Step::None => Err(failed("no login is under way: begin with `saslStart`")),
            Step::Proven => Ok(reply("", true)),
            Step::Challenged { challenge, skip_empty_exchange } => {
                let proof = challenge.check(payload(command)?).ok_or_else(refused)?;
                (self.user, self.step) = (Some(challenge.user), Step::Proven);
                (self.user_id, self.checked) = (self.claimed_id.take(), None);
                Ok(reply(&proof, skip_empty_exchange))
            }
        }
    }
}
