//! The handshake, with which a driver opens each connection and then watches the server.

use super::MAX_MESSAGE_BYTES;
use crate::{ClientId, Store};
use bson::{RawDocumentBuf, cstr, rawdoc};
use ebbdb_index::MAX_DOCUMENT_BYTES;

/// The MongoDB release whose commands EbbDB answers. Drivers and tools choose what to send by it.
pub const MONGODB_VERSION: [i32; 3] = [8, 0, 0];
/// The version of the protocol that goes with [`MONGODB_VERSION`].
const MAX_WIRE_VERSION: i32 = 25;

/// Whether the command `name` is `hello`, under this name or an older one.
pub fn is_handshake(name: &str) -> bool {
    matches!(name, "hello" | "isMaster" | "ismaster")
}

/// The reply to the handshake `name`. A server may append fields about its set and its logins.
///
/// The client is told that it can write here if `is_primary` holds and the store has not halted.
/// There is no `topologyVersion`, so that drivers poll instead of expecting the server to wait.
pub fn hello(store: &Store, client: ClientId, name: &str, is_primary: bool) -> RawDocumentBuf {
    let mut reply = rawdoc! {
        "helloOk": true,
        "maxBsonObjectSize": MAX_DOCUMENT_BYTES as i32,
        "maxMessageSizeBytes": MAX_MESSAGE_BYTES as i32,
        "maxWriteBatchSize": 100_000,
        "localTime": store.now(),
        "logicalSessionTimeoutMinutes": 30,
        "connectionId": client.0,
        "minWireVersion": 0,
        "maxWireVersion": MAX_WIRE_VERSION,
        "readOnly": false,
        "ok": 1.0,
    };
    let writable = if name == "hello" { cstr!("isWritablePrimary") } else { cstr!("ismaster") };
    reply.append(writable, is_primary && store.check_health().is_ok());
    reply
}
