//! The argument that names either a store's directory or a server.

use crate::{Error, Result};
use std::path::Path;

pub(super) enum Place<'a> {
    Directory(&'a Path),
    #[cfg(feature = "server")]
    Server(&'a str),
}

impl<'a> Place<'a> {
    /// Any other URI is refused, or it would become a new, empty directory.
    pub fn of(argument: &'a Path) -> Result<Self> {
        match argument.to_str().filter(|text| text.contains("://")) {
            None => Ok(Self::Directory(argument)),
            #[cfg(feature = "server")]
            Some(uri) if uri.starts_with("mongodb://") => Ok(Self::Server(uri)),
            #[cfg(not(feature = "server"))]
            Some(uri) if uri.starts_with("mongodb://") => Err(super::without_server::refusal()),
            Some(_) => Err(Error::invalid(
                "name a store's directory, or a URI that begins with mongodb://",
            )),
        }
    }
}
