//! The formats that MongoDB's own tools read, and the commands that load them through `ebb serve`.

use crate::Error;
use crate::transfer::{Kind, Name};
use std::path::Path;

const URI: &str = "mongodb://127.0.0.1:27017";

/// The error for a file that is not JSON or BSON.
pub(super) fn advice(
    kind: Kind,
    is_gzipped: bool,
    dir: &Path,
    file: &Path,
    name: Option<&Name>,
) -> Error {
    let is_piped = file == Path::new("-");
    let (dir, file) = (quoted(&dir.to_string_lossy()), quoted(&file.to_string_lossy()));
    let serve = format!("Start `ebb serve {dir}`, and run");
    let table = |format: &str| {
        let (database, collection) = name.map_or(("DB".into(), "COLL".into()), |name| {
            (quoted(&name.database), quoted(&name.collection))
        });
        let import = format!(
            "mongoimport --uri {URI} --db {database} --collection {collection} --type {format} \
             --headerline"
        );
        let command = match (is_piped, is_gzipped) {
            (true, _) => import,
            (false, true) => format!("gzip -dc {file} | {import}"),
            (false, false) => format!("{import} --file {file}"),
        };
        format!(
            "{serve} `{command}`. A date stays a string, which never expires, unless you add \
             --columnsHaveTypes and give each header a type, as in \
             `createdAt.date(2006-01-02T15:04:05Z07:00)` and `name.string()`"
        )
    };
    Error::invalid(match kind {
        Kind::Archive => format!(
            "this is an archive of mongodump, which mongorestore loads. {serve} `mongorestore --uri \
             {URI} --archive{}{}`",
            if is_piped { String::new() } else { format!("={file}") },
            if is_gzipped { " --gzip" } else { "" }
        ),
        Kind::Zip => "this is a zip file: unpack it first".into(),
        Kind::Table(format) => {
            format!("this is {}, which mongoimport loads. {}", format.to_uppercase(), table(format))
        }
        Kind::Text | Kind::Bson => format!(
            "this is not JSON, which begins with `{{` or `[`. If it is CSV, mongoimport loads it. {}",
            table("csv")
        ),
    })
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.into(), String::from)
}
