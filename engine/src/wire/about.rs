//! What drivers and mongosh ask of a server itself, as far as every server answers the same.

use super::MONGODB_VERSION;
use crate::{Code, Error, Result};
use bson::{RawDocument, RawDocumentBuf, rawdoc};
use ebbdb_index::MAX_DOCUMENT_BYTES;

/// What drivers add to any command, besides the fields that begin with `$`.
#[rustfmt::skip]
const GENERIC_FIELDS: &[&str] = &[
    "apiDeprecationErrors", "apiStrict", "apiVersion", "autocommit", "comment", "lsid", "maxTimeMS",
    "readConcern", "startTransaction", "txnNumber", "writeConcern",
];

/// The reply to the command `name`, if it is one of these.
pub fn about(name: &str, command: &RawDocument) -> Option<Result<RawDocumentBuf>> {
    match name {
        "buildInfo" | "buildinfo" => Some(Ok(build_info())),
        "getParameter" => Some(get_parameter(command)),
        _ => None,
    }
}

/// Checks the fields that any command may carry. They are copied into a `ping` for the store to
/// `run`, so that a server's own commands refuse the same values as the store's.
pub fn check_generic(
    command: &RawDocument,
    run: impl FnOnce(&RawDocument) -> Result<RawDocumentBuf>,
) -> Result<()> {
    let mut ping = rawdoc! { "ping": 1 };
    for field in command {
        let (name, value) = field?;
        if GENERIC_FIELDS.contains(&name.as_str()) {
            ping.append(name, value);
        }
    }
    match run(&ping) {
        Err(refusal @ (Error::Refused { .. } | Error::Unsupported { .. })) => Err(refusal),
        // While the store closes, a client can still connect and read the log.
        _ => Ok(()),
    }
}

/// The reply to `connectionStatus`, for a client that has not logged in.
pub fn connection_status() -> RawDocumentBuf {
    rawdoc! { "authInfo": { "authenticatedUsers": [], "authenticatedUserRoles": [] }, "ok": 1.0 }
}

/// [`MONGODB_VERSION`] as text.
pub fn version() -> String {
    MONGODB_VERSION.map(|number| number.to_string()).join(".")
}

fn build_info() -> RawDocumentBuf {
    let [major, minor, patch] = MONGODB_VERSION;
    rawdoc! {
        "version": version(),
        "versionArray": [major, minor, patch, 0],
        "ebbdbVersion": env!("CARGO_PKG_VERSION"),
        "modules": [],
        "bits": usize::BITS as i32,
        "maxBsonObjectSize": MAX_DOCUMENT_BYTES as i32,
        "ok": 1.0,
    }
}

fn get_parameter(command: &RawDocument) -> Result<RawDocumentBuf> {
    const ONLY: &str = "featureCompatibilityVersion";
    let refusal = |problem: &str| {
        let message = format!("{problem}: the only parameter is `{ONLY}`");
        Err(Error::refused(Code::INVALID_OPTIONS, message))
    };
    for field in command.iter().skip(1) {
        let name = field?.0.as_str();
        if name != ONLY && !name.starts_with('$') && !GENERIC_FIELDS.contains(&name) {
            return refusal(&format!("there is no parameter {name:?}"));
        }
    }
    if command.get_document("getParameter").is_ok() {
        return refusal("`getParameter` takes no options");
    }
    if command.get(ONLY)?.is_none() && !matches!(command.get_str("getParameter"), Ok("*")) {
        return refusal("name a parameter");
    }
    let version = format!("{}.{}", MONGODB_VERSION[0], MONGODB_VERSION[1]);
    Ok(rawdoc! { "featureCompatibilityVersion": { "version": version }, "ok": 1.0 })
}
