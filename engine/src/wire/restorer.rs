//! Two changes to the commands of mongorestore, which cannot be told to send others.
//!
//! It makes a collection's indexes after it has loaded the documents, and `requireExpiry` would refuse them
//! all. So its inserts are given `indexesFollow`. With `--drop` it would drop the users, and so end its own
//! login in the middle of its work. So they are left, and it adds those that are missing.

use super::{Request, is_handshake};

/// The database and the collection of a server's users.
pub const USERS: (&str, &str) = ("admin", "ebb.users");

/// What the handshake of one connection has said.
#[derive(Default)]
pub(super) struct Restorer {
    is_mongorestore: bool,
}

impl Restorer {
    pub fn adapt(&mut self, request: &mut Request<'_>) {
        if self.is_mongorestore && request.name() == "insert" {
            request.command.to_mut().append(bson::cstr!("indexesFollow"), true);
        } else if self.is_mongorestore
            && request.command.get_str("drop").is_ok_and(|name| (request.database, name) == USERS)
        {
            request.command = bson::rawdoc! { "ping": 1 }.into();
        } else if is_handshake(request.name())
            && let Ok(client) = request.command.get_document("client")
        {
            let name = client.get_document("application").and_then(|it| it.get_str("name"));
            self.is_mongorestore = matches!(name, Ok("mongorestore"));
        }
    }
}
