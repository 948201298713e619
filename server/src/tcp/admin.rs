//! The commands that are about the server and its connections, not about the store.

use super::Client;
use super::account::Account;
use crate::logging::{self, Excerpt};
use crate::security::scram::MECHANISM;
use bson::{Document, RawArrayBuf, RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::wire::{self, is_handshake};
use ebbdb::{Code, Error, Result};

/// The reply to the command `name`, unless it is the store's to answer.
pub(super) fn run(
    client: &Client,
    account: Option<&Account>,
    name: &str,
    command: &RawDocument,
) -> Option<Result<RawDocumentBuf>> {
    let reply = match name {
        _ if is_handshake(name) => hello(client, command),
        "serverStatus" => return Some(server_status(client, command)),
        "connectionStatus" => {
            account.map_or_else(|| Ok(wire::connection_status()), Account::status)
        }
        "getCmdLineOpts" => Ok(rawdoc! {
            "argv": [],
            "parsed": { "net": { "port": i32::from(client.shared.address.port()) } },
            "ok": 1.0,
        }),
        "getLog" => get_log(command),
        _ if name.starts_with("replSet") && client.shared.set.is_none() => {
            let message = "the server was started without --replica-set";
            return Some(Err(Error::refused(Code::NO_REPLICATION_ENABLED, message)));
        }
        _ => wire::about(name, command)?,
    };
    let admin = client.shared.store.database("admin");
    Some(wire::check_generic(command, |ping| admin.run_raw_command(ping)).and(reply))
}

/// Answers a `ping` from a client that has not logged in. None of the client's fields is passed on,
/// so it cannot make the store do anything else.
pub(super) fn anonymous_ping(client: &Client) -> Result<RawDocumentBuf> {
    client.shared.store.database("admin").run_raw_command(&rawdoc! { "ping": 1 })
}

/// The store's reply to the handshake, and what a driver must know of the set and of logging in.
fn hello(client: &Client, command: &RawDocument) -> Result<RawDocumentBuf> {
    let (is_primary, of_set) =
        client.shared.set.as_ref().map_or((true, Document::new()), |set| set.hello());
    let store = &client.shared.store;
    let is_writable = is_primary && store.check_health().is_ok();
    let mut reply = wire::hello(command, store.now(), client.id, is_writable);
    // Drivers retry writes with a load balancer, and never with a server that stands alone.
    if client.shared.set.is_none() && command.get_bool("loadBalanced").unwrap_or(false) {
        reply.append(bson::cstr!("serviceId"), bson::oid::ObjectId::from_bytes([0; 12]));
    }
    for field in &RawDocumentBuf::try_from(&of_set)? {
        let (name, value) = field?;
        reply.append(name, value);
    }
    // The answer is the same for any user name, so that it tells nobody which users exist.
    if client.shared.setup.users.is_some() && command.get("saslSupportedMechs")?.is_some() {
        reply.append(bson::cstr!("saslSupportedMechs"), bson::rawbson!([MECHANISM]));
    }
    Ok(reply)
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
        "version": wire::version(),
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
