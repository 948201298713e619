//! The handshake, with which a driver opens each connection and then watches the server.

use super::MAX_MESSAGE_BYTES;
use crate::ClientId;
use bson::{DateTime, RawDocument, RawDocumentBuf, cstr, rawdoc};
use ebbdb_index::{MAX_DOCUMENT_BYTES, field};

/// The MongoDB release whose commands EbbDB answers. Drivers and tools choose what to send by it.
pub const MONGODB_VERSION: [i32; 3] = [8, 0, 0];
/// The version of the protocol that goes with [`MONGODB_VERSION`].
const MAX_WIRE_VERSION: i32 = 25;

/// Whether the command `name` is `hello`, under this name or an older one.
pub fn is_handshake(name: &str) -> bool {
    matches!(name, "hello" | "isMaster" | "ismaster")
}

/// The reply to the handshake `command`. A server may append fields about its set and its logins.
///
/// Only a member of a set adds a `topologyVersion`. Without one, drivers poll instead of expecting the
/// server to wait.
pub fn hello(
    command: &RawDocument,
    now: DateTime,
    client: ClientId,
    is_writable: bool,
) -> RawDocumentBuf {
    let mut reply = rawdoc! {
        "helloOk": true,
        "maxBsonObjectSize": MAX_DOCUMENT_BYTES as i32,
        "maxMessageSizeBytes": MAX_MESSAGE_BYTES as i32,
        "maxWriteBatchSize": 100_000,
        "localTime": now,
        "logicalSessionTimeoutMinutes": 30,
        "connectionId": client.0,
        "minWireVersion": 0,
        "maxWireVersion": MAX_WIRE_VERSION,
        "readOnly": false,
        "ok": 1.0,
    };
    let is_current = field(command, "hello").is_some();
    reply.append(
        if is_current { cstr!("isWritablePrimary") } else { cstr!("ismaster") },
        is_writable,
    );
    reply
}
