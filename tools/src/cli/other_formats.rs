//! The error for a file that another command loads.

use crate::Error;
use crate::transfer::Kind;
use std::path::Path;

/// Names the command that loads `file` into the store `dir`.
pub(super) fn advice(kind: Kind, dir: &Path, file: &Path) -> Error {
    let (dir, file) = (quoted(&dir.to_string_lossy()), quoted(&file.to_string_lossy()));
    Error::invalid(match kind {
        Kind::Archive => {
            format!("this is an archive of mongodump, which `ebb restore {dir} {file}` loads")
        }
        Kind::Zip => "this is a zip file: unpack it first, or save a spreadsheet as CSV".into(),
        Kind::Json | Kind::Bson | Kind::Table { .. } => format!(
            "this is neither a dump's directory nor an archive. `ebb import {dir} DB.COLL {file}` \
             loads JSON, CSV and BSON"
        ),
    })
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.into(), String::from)
}
