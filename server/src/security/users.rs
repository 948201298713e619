//! The file of users. It holds salted verifiers, from which no password can be read.

use super::{ownership, random, scram};
use crate::{Error, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::SystemTime;

/// MongoDB's own number. A driver works through them once for each process.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(15_000).unwrap();
/// Drivers expect this much, as MongoDB has it.
const SALT_BYTES: usize = 28;
const MAX_NAME_BYTES: usize = 256;

/// Held while a file of users is open, so that a thousand logins at once take one descriptor.
static READING: Mutex<()> = Mutex::new(());

/// What SCRAM needs to check a password. The strings are in base64.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Verifier {
    pub salt: String,
    pub iterations: NonZeroU32,
    pub stored_key: String,
    pub server_key: String,
    /// Tells the user from an earlier one of the same name. It outlasts a change of password. 0.1.0 gave none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

impl Verifier {
    /// For a new user.
    pub fn new(password: &str) -> Result<Self> {
        // The cause is left out of the error, since it would quote a part of the password.
        let password = stringprep::saslprep(password).ok().filter(|password| !password.is_empty());
        let password = password.ok_or_else(|| {
            Error::new(
                "the password is empty, or has a character that SCRAM forbids: choose another",
            )
        })?;
        let salt = random::<SALT_BYTES>()?;
        let [stored_key, server_key] =
            scram::keys(&password, &salt, ITERATIONS).map(|key| BASE64_STANDARD.encode(key));
        let (salt, id) = (BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(random::<12>()?));
        Ok(Self { salt, iterations: ITERATIONS, stored_key, server_key, id: Some(id) })
    }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
        return Err(Error::new(format!(
            "a name has 1 to {MAX_NAME_BYTES} bytes, and no control character"
        )));
    }
    Ok(())
}

/// Tells one state of a file of users from another.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Edition(u64, SystemTime);

/// A file of users, each of whom may do everything. It is read at each login.
#[derive(Clone, Debug)]
pub struct Users {
    file: PathBuf,
}

impl Users {
    /// The users in `file`, which need not exist yet.
    pub fn in_file(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into() }
    }

    /// Their names, in order.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self.read()?.into_keys().collect())
    }

    /// Adds a user, or gives one a new password.
    pub fn set(&self, name: &str, password: &str) -> Result<()> {
        check_name(name)?;
        let mut verifier = Verifier::new(password)?;
        let mut all = if self.file.exists() { self.read()? } else { BTreeMap::new() };
        if let Some(user) = all.remove(name) {
            verifier.id = user.id;
        }
        all.insert(name.into(), verifier);
        self.write(&all)
    }

    /// Removes a user. A server ends each of that user's connections at its next command.
    pub fn remove(&self, name: &str) -> Result<()> {
        let mut all = self.read()?;
        all.remove(name).ok_or_else(|| self.error(format!("there is no user {name:?}")))?;
        self.write(&all)
    }

    /// The verifier of the user `name`. An unknown name gets an `Err` with a made-up one, with a stable
    /// salt, that no password fits. So a login does not show which names exist.
    pub(crate) fn verifier(&self, name: &str) -> Result<Result<Verifier, Verifier>> {
        let mut all = self.read()?;
        let secret: String = all.values().take(1).map(|user| user.server_key.as_str()).collect();
        Ok(all.remove(name).ok_or_else(|| Verifier {
            salt: BASE64_STANDARD.encode(&scram::sign(secret.as_bytes(), name)[..SALT_BYTES]),
            iterations: ITERATIONS,
            stored_key: String::new(),
            server_key: String::new(),
            id: None,
        }))
    }

    /// `None` if the file cannot be looked at.
    pub(crate) fn edition(&self) -> Option<Edition> {
        let found = self.file.metadata().ok()?;
        Some(Edition(found.len(), found.modified().ok()?))
    }

    /// Whether the user who had this name and `id` is still there.
    pub(crate) fn has(&self, name: &str, id: Option<&str>) -> Result<bool> {
        Ok(self.read()?.get(name).is_some_and(|user| user.id.as_deref() == id))
    }

    fn read(&self) -> Result<BTreeMap<String, Verifier>> {
        let text = self.text().map_err(|cause| {
            let advice = match cause.kind() {
                ErrorKind::NotFound => ". Make the file with `ebb user add`",
                ErrorKind::PermissionDenied => ". The server's user must be able to read it",
                _ => "",
            };
            self.error(format!("{cause}{advice}"))
        })?;
        // Only the place, since the cause might quote a verifier.
        serde_json::from_str(&text).map_err(|cause| {
            self.error(format!(
                "line {} is not as `ebb user add` writes it: mend that line, or restore the file. A new file has none of its users",
                cause.line()
            ))
        })
    }

    fn text(&self) -> io::Result<String> {
        let (_turn, mut text) = (READING.lock(), String::new());
        encoding_rs_io::DecodeReaderBytesBuilder::new()
            .strip_bom(true)
            .build(File::open(&self.file)?)
            .read_to_string(&mut text)?;
        Ok(text)
    }

    /// Replaces the file atomically. Whoever could read it still can, and a new one is private.
    fn write(&self, all: &BTreeMap<String, Verifier>) -> Result<()> {
        let write = || {
            let exists = self.file.try_exists()?;
            // A link stays a link, and the server may know the file by another name.
            let file =
                if exists { self.file.canonicalize()? } else { std::path::absolute(&self.file)? };
            let dir = file.parent().unwrap_or(&file);
            let mut next = tempfile::NamedTempFile::new_in(dir)?;
            if exists {
                ownership::copy_access(&File::open(&file)?, next.as_file())?;
            } else {
                ownership::give_to_owner_of(dir, next.as_file())?;
            }
            writeln!(next, "{}", serde_json::to_string_pretty(all)?)?;
            next.as_file().sync_all()?;
            next.persist(&file)?;
            // Sync the directory, or a power cut could bring back a user who was removed.
            File::open(dir)?.sync_all()
        };
        write().map_err(|cause| self.error(format!("cannot write it: {cause}")))
    }

    fn error(&self, message: impl Display) -> Error {
        Error::new(message.to_string()).in_file(&self.file)
    }
}
