//! What stands in for `ebb serve` and `ebb user` in a build without the feature `server`.

use crate::Error;
use std::ffi::OsString;

/// Not in this build, which lacks the feature `server`
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Anything is taken, so that the error is about the feature and not about an option.
    #[arg(hide = true, allow_hyphen_values = true)]
    ignored: Vec<OsString>,
}

pub(super) fn refusal() -> Error {
    Error::invalid(
        "this build of ebb lacks the feature `server`, which `ebb serve`, `ebb user` and URIs need: \
         install it again without --no-default-features",
    )
}
