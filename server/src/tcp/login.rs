//! Who is at the other end of a connection.

use super::account::Account;
use super::{Client, Shared};
use crate::security::scram::{self, Challenge, Greeting};
use crate::security::{Users, random};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bson::spec::BinarySubtype;
use bson::{Binary, RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::{Code, Error, Result};

/// The largest message before a login.
pub(super) const MAX_ANONYMOUS_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Login {
    pub account: Option<Account>,
    step: Step,
    /// The name that the login under way has given.
    claimed: Option<String>,
}

#[derive(Default)]
enum Step {
    #[default]
    None,
    /// The client's proof is due. With `skip_empty_exchange` the reply to that ends the login.
    /// Without it, the client sends one more message, which is empty.
    Challenged {
        challenge: Box<(Challenge, Account)>,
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
            Some(users) => self.start(&client.shared, users, command),
        };
        if self.account.is_some() {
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

    fn start(
        &mut self,
        shared: &Shared,
        users: &Users,
        command: &RawDocument,
    ) -> Result<RawDocumentBuf> {
        self.claimed = None;
        if command.get_str("mechanism").ok() != Some(scram::MECHANISM) {
            return Err(failed("the only mechanism is SCRAM-SHA-256: set `authMechanism` to that"));
        }
        let greeting = Greeting::parse(payload(command)?)
            .ok_or_else(|| failed("the SCRAM message is malformed"))?;
        self.claimed = Some(greeting.user.clone());
        let (account, verifier) = Account::claim(shared, users, &greeting.user)?;
        let nonce =
            random::<24>().map_err(|it| Error::refused(Code::INTERNAL_ERROR, it.to_string()))?;
        let challenge = greeting.challenge(verifier, &BASE64_STANDARD.encode(nonce));
        let skip = command
            .get_document("options")
            .and_then(|options| options.get_bool("skipEmptyExchange"));
        let answer = reply(&challenge.message, false);
        self.step = Step::Challenged {
            challenge: Box::new((challenge, account)),
            skip_empty_exchange: skip.unwrap_or(false),
        };
        Ok(answer)
    }

    fn continue_login(&mut self, step: Step, command: &RawDocument) -> Result<RawDocumentBuf> {
        match step {
            Step::None => Err(failed("no login is under way: begin with `saslStart`")),
            Step::Proven => Ok(reply("", true)),
            Step::Challenged { challenge, skip_empty_exchange } => {
                let (challenge, account) = *challenge;
                let proof = challenge.check(payload(command)?).ok_or_else(refused)?;
                (self.account, self.step) = (Some(account), Step::Proven);
                Ok(reply(&proof, skip_empty_exchange))
            }
        }
    }
}
