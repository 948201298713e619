//! MongoDB's wire protocol over any stream. It is public for `ebbdb-server`, and may change in any
//! release.
//!
//! [`serve`] reads requests from a stream and writes back what a [`Handler`] replies. The handler
//! decides who may do what, so nothing here knows of sockets, TLS, logins or replica sets.
//!
//! | Job | Where |
//! | --- | --- |
//! | the bytes of requests and replies | `message` |
//! | one connection's requests, answered in turn | `connection` |
//! | the reply to a driver's handshake | `hello` |
//! | what every server says of itself | `about` |
//! | the reply to a command that failed | `reply` |
//! | what mongorestore needs done differently | `restorer` |

mod about;
mod connection;
mod hello;
mod message;
mod reply;
mod restorer;

pub use crate::commands::{CommandKind, max_time, may_touch_many, opens_change_stream};
pub use crate::operations::values::integer;
pub use about::{about, check_generic, connection_status, version};
pub use connection::{Handler, Response, await_message, serve};
pub use hello::{MONGODB_VERSION, hello, is_handshake};
pub use message::{
    Envelope, Fault, MAX_MESSAGE_BYTES, ONLY_FOR_HANDSHAKE, ReplyForm, Request, read, read_reply,
    write,
};
pub use reply::{failure, refusal, says_not_primary};
pub use restorer::USERS;
