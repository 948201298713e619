//! What each role allows. A command that is not named here needs `root`.

use bson::{RawBsonRef, RawDocument};
use ebbdb::replica::LOCAL_DATABASE;
use ebbdb::{Code, Error, Result};
use serde::{Deserialize, Serialize};

/// Each allows all that the earlier ones do.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Level {
    Read,
    ReadWrite,
    /// It holds for every database.
    Root,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Role {
    role: Level,
    db: String,
}

impl Role {
    pub fn root() -> Self {
        Self { role: Level::Root, db: "admin".into() }
    }

    pub fn new(name: &str, db: &str) -> Result<Self> {
        let is_reserved = ["admin", LOCAL_DATABASE].contains(&db);
        let role = match name {
            "root" if db == "admin" => Level::Root,
            "read" if !is_reserved => Level::Read,
            "readWrite" if !is_reserved => Level::ReadWrite,
            _ => {
                let message = format!(
                    "there is no role {name:?} on {db:?}. The roles are `root` on `admin`, and `read` \
                     and `readWrite` on any database but `admin` and `local`"
                );
                return Err(Error::refused(Code::ROLE_NOT_FOUND, message));
            }
        };
        Ok(Self { role, db: db.into() })
    }
}

fn allow(roles: &[Role], level: Level, database: &str) -> bool {
    roles.iter().any(|it| it.role == Level::Root || it.db == database && it.role >= level)
}

pub(crate) fn may_read(roles: &[Role], database: &str) -> bool {
    allow(roles, Level::Read, database)
}

pub(crate) fn is_root(roles: &[Role]) -> bool {
    allow(roles, Level::Root, "admin")
}

/// Refuses the command `name`, unless `roles` allow all that it does.
pub(crate) fn authorize(
    roles: &[Role],
    database: &str,
    name: &str,
    command: &RawDocument,
) -> Result<()> {
    if is_root(roles) {
        return Ok(());
    }
    let mut needs = needs(database, name, command)?.into_iter();
    let Some((level, on)) = needs.find(|&(level, on)| !allow(roles, level, on)) else {
        return Ok(());
    };
    let role = match level {
        Level::Read => format!("`read` on {on:?}"),
        Level::ReadWrite => format!("`readWrite` on {on:?}"),
        Level::Root => "`root`".into(),
    };
    Err(Error::refused(
        Code::UNAUTHORIZED,
        format!("not authorized: {name:?} needs the role {role}"),
    ))
}

fn needs<'a>(
    database: &'a str,
    name: &str,
    command: &'a RawDocument,
) -> Result<Vec<(Level, &'a str)>> {
    let to_write =
        |namespace: &'a str| (Level::ReadWrite, namespace.split('.').next().unwrap_or(""));
    let is_of_bulk = |field| texts_at(command, &[field]).map(|all| all == ["$cmd.bulkWrite"]);
    Ok(match name {
        _ if ebbdb::wire::is_handshake(name) => Vec::new(),
        // Its filter is tried on every database, and the failure of an expression could tell of the others.
        "listDatabases" if command.as_bytes().windows(6).any(|it| it == b"$expr\0") => {
            vec![(Level::Root, "admin")]
        }
        // A session or a transaction is known by an id that only its own client has.
        "ping" | "buildInfo" | "buildinfo" | "connectionStatus" | "getParameter"
        | "listDatabases" | "endSessions" | "refreshSessions" | "commitTransaction"
        | "abortTransaction" => Vec::new(),
        "getMore" if database == "admin" && is_of_bulk("collection")? => Vec::new(),
        "killCursors" if database == "admin" && is_of_bulk("killCursors")? => Vec::new(),
        "find" | "count" | "distinct" | "getMore" | "killCursors" | "listCollections"
        | "listIndexes" | "dbStats" | "dbstats" | "collStats" | "collstats" => {
            vec![(Level::Read, database)]
        }
        "insert" | "update" | "delete" | "findAndModify" | "findandmodify" | "create" | "drop"
        | "dropDatabase" | "createIndexes" | "dropIndexes" | "deleteIndexes" | "collMod" => {
            vec![(Level::ReadWrite, database)]
        }
        "bulkWrite" => texts_at(command, &["nsInfo", "ns"])?.into_iter().map(to_write).collect(),
        "renameCollection" => {
            let names = [texts_at(command, &["renameCollection"])?, texts_at(command, &["to"])?];
            names.concat().into_iter().map(to_write).collect()
        }
        "aggregate" => {
            let written = written_databases(database, command)?.into_iter();
            written.map(|on| (Level::ReadWrite, on)).chain([(Level::Read, database)]).collect()
        }
        "explain" => {
            let mut all = vec![(Level::Read, database)];
            for inner in values_at(command, &["explain"])?.iter().filter_map(|it| it.as_document())
            {
                let name = inner.iter().next().transpose()?.map_or("", |(name, _)| name.as_str());
                all.extend(needs(database, if name == "explain" { "" } else { name }, inner)?);
            }
            all
        }
        _ => vec![(Level::Root, "admin")],
    })
}

/// Where the `$out` or `$merge` of an `aggregate` writes.
fn written_databases<'a>(own: &'a str, command: &'a RawDocument) -> Result<Vec<&'a str>> {
    let mut targets = values_at(command, &["pipeline", "$out"])?;
    for merge in values_at(command, &["pipeline", "$merge"])? {
        targets.extend(merge.as_document().map_or(Ok(vec![merge]), |it| values_at(it, &["into"]))?);
    }
    let mut databases = Vec::new();
    for target in targets {
        let named = target.as_document().map_or(Ok(Vec::new()), |it| texts_at(it, &["db"]))?;
        // An empty name may stand for the command's own database.
        databases.extend(if named.iter().all(|it| it.is_empty()) { vec![own] } else { named });
    }
    Ok(databases)
}

/// Every value at `path`, through arrays. A field that is there twice counts twice, so it does not
/// matter which the store would take.
fn values_at<'a>(document: &'a RawDocument, path: &[&str]) -> Result<Vec<RawBsonRef<'a>>> {
    let mut found = Vec::new();
    for field in document {
        let (name, value) = field?;
        match (path, value) {
            ([first, ..], _) if name != *first => {}
            ([_, rest @ ..], RawBsonRef::Array(items)) if !rest.is_empty() => {
                for item in items {
                    found.extend(
                        item?.as_document().map_or(Ok(Vec::new()), |it| values_at(it, rest))?,
                    );
                }
            }
            ([_], _) => found.push(value),
            _ => {}
        }
    }
    Ok(found)
}

/// A value that is no string counts as an empty one, which names no database.
fn texts_at<'a>(document: &'a RawDocument, path: &[&str]) -> Result<Vec<&'a str>> {
    Ok(values_at(document, path)?.into_iter().map(|it| it.as_str().unwrap_or("")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use bson::{RawDocumentBuf, rawdoc};

    fn may(database: &str, command: RawDocumentBuf) -> bool {
        let roles = [Role::new("readWrite", "own").unwrap(), Role::new("read", "seen").unwrap()];
        let name = command.iter().next().unwrap().unwrap().0.as_str();
        assert!(authorize(&[Role::root()], database, name, &command).is_ok());
        authorize(&roles, database, name, &command).is_ok()
    }

    #[test]
    fn a_write_needs_its_role_wherever_the_command_names_the_database() {
        type Write = fn(&str) -> (&str, RawDocumentBuf);
        let writes: [Write; 9] = [
            |db| (db, rawdoc! { "insert": "c" }),
            |db| (db, rawdoc! { "explain": { "delete": "c" } }),
            |db| (db, rawdoc! { "aggregate": "c", "pipeline": [{ "$merge": "d" }] }),
            |db| {
                (
                    db,
                    rawdoc! { "aggregate": "c", "pipeline": [{ "$merge": { "into": { "coll": "d" } } }] },
                )
            },
            |db| {
                (
                    "seen",
                    rawdoc! { "aggregate": "c", "pipeline": [{ "$out": { "db": db, "coll": "d" } }] },
                )
            },
            |db| {
                (
                    "own",
                    rawdoc! { "aggregate": "c", "pipeline": [], "pipeline": [{ "$merge": { "into": { "db": db } } }] },
                )
            },
            |db| {
                (
                    "admin",
                    rawdoc! { "bulkWrite": 1, "nsInfo": [{ "ns": "own.c" }, { "ns": format!("{db}.c") }] },
                )
            },
            |db| ("admin", rawdoc! { "renameCollection": "own.c", "to": format!("{db}.c") }),
            |db| ("admin", rawdoc! { "renameCollection": format!("{db}.c"), "to": "own.c" }),
        ];
        for (write, db) in writes.iter().flat_map(|it| ["own", "seen", "admin"].map(|db| (it, db)))
        {
            let (database, command) = write(db);
            assert_eq!(may(database, command.clone()), db == "own", "{command:?}");
        }
    }

    #[test]
    fn reads_go_by_database_and_the_rest_needs_root() {
        for name in ["find", "aggregate", "getMore", "listCollections"] {
            let command = || RawDocumentBuf::try_from(&bson::doc! { name: "c" }).unwrap();
            let allowed = ["own", "seen", "other", "admin"].map(|db| may(db, command()));
            assert_eq!(allowed, [true, true, false, false]);
        }
        for name in ["createUser", "applyOps", "serverStatus", "getLog", "replSetStepDown", "new"] {
            assert!(!may("own", RawDocumentBuf::try_from(&bson::doc! { name: 1 }).unwrap()));
        }
        assert!(!may("admin", rawdoc! { "listDatabases": 1, "filter": { "$expr": true } }));
        assert!(Role::new("read", "admin").is_err() && Role::new("root", "own").is_err());
    }
}
