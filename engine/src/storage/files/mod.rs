//! The store's directory, and the files in it other than segments and logs.

mod codec;
mod directory;
mod reserve;

pub use codec::{Decoder, Encoder};
pub use directory::{Directory, DirectoryLock, FOLDER, FileKind, SNAPSHOT};
pub use reserve::Reserve;
