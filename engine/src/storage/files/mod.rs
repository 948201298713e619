//! The store's directory, and the files in it other than segments and logs.

mod codec;
mod directory;
mod manifest;
mod reserve;

pub use codec::{Decoder, Encoder};
pub use directory::{Directory, FileKind};
pub use manifest::{Digest, Manifest, SegmentEntry};
pub use reserve::Reserve;
