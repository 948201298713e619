//! The commands that are about the server and its connections, not about the store.

use super::Client;
use crate::logging::{self, Excerpt};
use crate::security::scram::MECHANISM;
use bson::{Document, RawArrayBuf, RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::wire::{self, MONGODB_VERSION, is_handshake};
use ebbdb::{Code, Error, Result};
use ebbdb_index::MAX_DOCUMENT_BYTES;

/// What drivers add to any command, besides the fields that begin with `$`.
#[rustfmt::skip]
const GENERIC_FIELDS: &[&str] = &[
    "apiDeprecationErrors", "apiStrict", "apiVersion", "autocommit", "comment", "lsid", "maxTimeMS",
    "readConcern", "startTransaction", "txnNumber", "writeConcern",
];

/// The reply to the command `name`, unless it is the store's to answer.
pub(super) fn run(
    client: &Client,
    user: Option<&str>,
    name: &str,
    command: &RawDocument,
) -> Option<Result<RawDocumentBuf>> {
    let reply = match name {
        _ if is_handshake(name) => {
            return Some(
                check_generic(client, command).and_then(|()| hello(client, name, command)),
            );
        }
        "buildInfo" | "buildinfo" => build_info(),
        "serverStatus" => return Some(server_status(client, command)),
        "getParameter" => {
            return Some(check_generic(client, command).and_then(|()| get_parameter(command)));
        }
        "connectionStatus" => connection_status(user),
        "getCmdLineOpts" => rawdoc! {
            "argv": [],
            "parsed": { "net": { "port": i32::from(client.shared.address.port()) } },
            "ok": 1.0,
        },
        "getLog" => return Some(check_generic(client, command).and_then(|()| get_log(command))),
        _ if name.starts_with("replSet") && client.shared.set.is_none() => {
            let message = "the server was started without --replica-set";
            return Some(Err(Error::refused(Code::NO_REPLICATION_ENABLED, message)));
        }
        _ => return None,
    };
    Some(check_generic(client, command).map(|()| reply))
}

/// Checks the fields that any command may carry. They are copied into a `ping` for the store, so
/// that the server's commands refuse the same values as the store's.
fn check_generic(client: &Client, command: &RawDocument) -> Result<()> {
    let mut ping = rawdoc! { "ping": 1 };
    for field in command {
        let (name, value) = field?;
        if GENERIC_FIELDS.contains(&name.as_str()) {
            ping.append(name, value);
        }
    }
    match client.shared.store.database("admin").run_raw_command(&ping) {
        Err(refusal @ (Error::Refused { .. } | Error::Unsupported { .. })) => Err(refusal),
        // While the store closes, a client can still connect and read the log.
        _ => Ok(()),
    }
}

/// Answers a `ping` from a client that has not logged in. None of the client's fields is passed on,
/// so it cannot make the store do anything else.
pub(super) fn anonymous_ping(client: &Client) -> Result<RawDocumentBuf> {
    client.shared.store.database("admin").run_raw_command(&rawdoc! { "ping": 1 })
}

/// The store's reply to the handshake, and what a driver must know of the set and of logging in.
fn hello(client: &Client, name: &str, command: &RawDocument) -> Result<RawDocumentBuf> {
    let (is_primary, of_set) =
        client.shared.set.as_ref().map_or((true, Document::new()), |set| set.hello());
    let mut reply = wire::hello(&client.shared.store, client.id, name, is_primary);
    for field in &RawDocumentBuf::try_from(&of_set)? {
        let (name, value) = field?;
        reply.append(name, value);
    }
    // Drivers retry writes with a load balancer, and never with a server that stands alone.
    if client.shared.set.is_none() && command.get_bool("loadBalanced").unwrap_or(false) {
        reply.append(bson::cstr!("serviceId"), bson::oid::ObjectId::from_bytes([0; 12]));
    }
    // The answer is the same for any user name, so that it tells nobody which users exist.
    if client.shared.setup.users.is_some() && command.get("saslSupportedMechs")?.is_some() {
        reply.append(bson::cstr!("saslSupportedMechs"), bson::rawbson!([MECHANISM]));
    }
    Ok(reply)
}

fn connection_status(user: Option<&str>) -> RawDocumentBuf {
    let users: RawArrayBuf =
        user.iter().map(|&user| rawdoc! { "user": user, "db": "admin" }).collect();
    let roles: RawArrayBuf =
        user.iter().map(|_| rawdoc! { "role": "root", "db": "admin" }).collect();
    rawdoc! { "authInfo": { "authenticatedUsers": users, "authenticatedUserRoles": roles }, "ok": 1.0 }
}

fn version() -> String {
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

/// mongosh shows the start-up warnings when it connects.
fn get_log(command: &RawDocument) -> Result<RawDocumentBuf> {
    let reply = |Excerpt { lines, total, .. }| {
        let lines: RawArrayBuf = lines.iter().map(String::as_str).collect();
        rawdoc! { "totalLinesWritten": total, "log": lines, "ok": 1.0 }
    };
    match command.get_str("getLog") {
        Ok("*") => Ok(rawdoc! { "names": ["global", "startupWarnings"], "ok": 1.0 }),
        Ok("global") => Ok(reply(logging::all_recent())),
        Ok("startupWarnings") => Ok(reply(logging::startup_warnings())),
        _ => {
            let message = r#"no such log: `getLog` takes "global", "startupWarnings" or "*""#;
            Err(Error::refused(Code::OPERATION_FAILED, message))
        }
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

/// The store's status, after the server's own.
fn server_status(client: &Client, command: &RawDocument) -> Result<RawDocumentBuf> {
    let shared = &client.shared;
    let uptime = shared.started.elapsed();
    let connections = {
        let all = shared.connections.counts();
        let [open, most] = [all.clients, shared.connections.capacity.clients]
            .map(|count| i32::try_from(count).unwrap_or(i32::MAX));
        rawdoc! { "current": open, "available": most - open, "totalCreated": all.accepted, "rejected": all.rejected }
    };
    let mut status = rawdoc! {
        "host": shared.address.to_string(),
        "version": version(),
        "process": "ebb",
        "pid": i64::from(std::process::id()),
        "uptime": uptime.as_secs_f64().floor(),
        "uptimeMillis": uptime.as_millis() as i64,
        "connections": connections,
        "opcounters": shared.traffic.opcounters(),
        "network": shared.traffic.network(),
        // mongostat needs the section, and leaves its columns empty when told this.
        "mem": { "bits": usize::BITS as i32, "supported": false },
    };
    if let Some(set) = &shared.set {
        status.append(bson::cstr!("repl"), RawDocumentBuf::try_from(&set.summary())?);
    }
    for field in &shared.store.database("admin").run_raw_command(command)? {
        let (name, value) = field?;
        status.append(name, value);
    }
    Ok(status)
}
