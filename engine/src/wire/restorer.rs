//! mongorestore makes a collection's indexes after it has loaded the documents, and `requireExpiry` would
//! refuse them all. It cannot be told to send `indexesFollow`, so its inserts are given that here.

use super::{Request, is_handshake};

/// What the handshake of one connection has said.
#[derive(Default)]
pub(super) struct Restorer {
    is_mongorestore: bool,
}

impl Restorer {
    pub fn adapt(&mut self, request: &mut Request<'_>) {
        if self.is_mongorestore && request.name() == "insert" {
            request.command.to_mut().append(bson::cstr!("indexesFollow"), true);
        } else if is_handshake(request.name())
            && let Ok(client) = request.command.get_document("client")
        {
            let name = client.get_document("application").and_then(|it| it.get_str("name"));
            self.is_mongorestore = matches!(name, Ok("mongorestore"));
        }
    }
}
