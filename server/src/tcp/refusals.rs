//! What the log says of the things that clients were refused. Some libraries swallow a refusal,
//! so the line may be all that their user sees of it.

use crate::logging::RateLimit;
use bson::RawDocument;
use ebbdb::{Code, Error};
use ebbdb_index::{Value, field};
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash, RandomState};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// Each kind of refusal is logged once. When this many kinds are remembered, all are forgotten and
/// will be logged again, since a line too many is better than one too few.
const MAX_KINDS: usize = 10_000;
/// The limit on new lines. Each error code has its own, so that a flood of one hides no other.
const NEW_KINDS: RateLimit = RateLimit::new(1000, Duration::from_secs(3600));
const FAILED_LOGINS: RateLimit = RateLimit::new(100, Duration::from_secs(60));
/// A line names no more of a command's indexes.
const MAX_NAMED_INDEXES: usize = 64;

/// The codes whose messages may be logged, because they name only commands, options and indexes.
/// Any other message may quote a document, which must not outlive its deadline in a log.
const QUOTABLE: &[Code] = &[
    Code::API_VERSION_ERROR,
    Code::CANNOT_CREATE_INDEX,
    Code::COMMAND_NOT_FOUND,
    Code::IDL_FAILED_TO_PARSE,
    Code::IDL_UNKNOWN_FIELD,
    Code::INDEX_KEY_SPECS_CONFLICT,
    Code::INDEX_OPTIONS_CONFLICT,
    Code::INVALID_INDEX_SPECIFICATION_OPTION,
    Code::INVALID_OPTIONS,
    Code::NAMESPACE_EXISTS,
    Code::NOT_IMPLEMENTED,
    Code::UNSATISFIABLE_WRITE_CONCERN,
];

/// The codes that are not logged, because drivers and programs expect them and act on them.
const ROUTINE: &[Code] = &[
    Code::DUPLICATE_KEY,
    Code::NAMESPACE_NOT_FOUND,
    Code::NOT_PRIMARY_NO_SECONDARY_OK,
    Code::NOT_PRIMARY_OR_SECONDARY,
    Code::NOT_WRITABLE_PRIMARY,
];

/// The commands whose refusals may be logged in full. They carry no document, and only a duplicate
/// key makes their errors quote a stored one.
const DEFINITIONS: &[&str] = &["collMod", "create", "createIndexes"];

/// How the messages about a write concern begin. They share their codes with some that quote documents.
const WRITE_CONCERNS: [&str; 2] = ["the write concern ", "`writeConcern."];

/// The commands whose first field names a collection, and so may be logged. In another command that
/// field may hold anything, such as a script.
#[rustfmt::skip]
const ON_COLLECTIONS: &[&str] = &[
    "aggregate", "collMod", "collStats", "collstats", "compact", "convertToCapped", "count",
    "create", "createIndexes", "createSearchIndexes", "delete", "deleteIndexes", "distinct", "drop",
    "dropIndexes", "dropSearchIndex", "find", "findAndModify", "findandmodify", "insert",
    "killCursors", "listIndexes", "listSearchIndexes", "mapReduce", "mapreduce", "planCacheClear",
    "reIndex", "update", "updateSearchIndex", "validate",
];

pub(super) struct Refusals {
    hasher: RandomState,
    logged: Mutex<Logged>,
    failed_logins: Mutex<RateLimit>,
}

#[derive(Default)]
struct Logged {
    kinds: HashSet<u64>,
    throttles: HashMap<Code, RateLimit>,
}

impl Refusals {
    pub fn new() -> Self {
        Self {
            hasher: RandomState::new(),
            logged: Mutex::default(),
            failed_logins: FAILED_LOGINS.into(),
        }
    }

    /// The command `name` has failed as a whole.
    pub fn of_command(&self, database: &str, name: &str, command: &RawDocument, error: &Error) {
        let (code, is_definition) = (error.code(), DEFINITIONS.contains(&name));
        if ROUTINE.contains(&code) && !(is_definition && code == Code::DUPLICATE_KEY) {
            return;
        }
        let is_quotable = QUOTABLE.contains(&code)
            || matches!(error, Error::Refused { message, .. }
                if is_definition || WRITE_CONCERNS.iter().any(|start| message.starts_with(start)));
        let reason = if is_quotable { error.to_string() } else { error.for_log() };
        let collection = collection_of(database, name, command);
        let indexes = (name == "createIndexes").then(|| index_names(command));
        if self.is_new(code, (name, &collection, &indexes, &reason), Instant::now()) {
            tracing::warn!(
                command = name,
                collection,
                indexes,
                code = code.0,
                reason,
                "a command was refused"
            );
        }
    }

    /// The command `name` has succeeded, though its statements may have failed one by one.
    pub fn of_statements(
        &self,
        database: &str,
        name: &str,
        command: &RawDocument,
        reply: &RawDocument,
    ) {
        // A `bulkWrite` has them among its results.
        let results = || field(field(reply, "cursor")?.as_document()?, "firstBatch");
        let failures = field(reply, "writeErrors").or_else(results).and_then(Value::as_array);
        for failure in failures.into_iter().flatten().filter_map(|(_, it)| it.as_document()) {
            let (Ok(code), Ok(message)) =
                (failure.get_i32("code").map(Code), failure.get_str("errmsg"))
            else {
                continue;
            };
            if ROUTINE.contains(&code) || message.is_empty() {
                continue;
            }
            let reason = if QUOTABLE.contains(&code) { message.into() } else { code.name() };
            let collection = collection_of(database, name, command);
            if self.is_new(code, (name, &collection, &reason), Instant::now()) {
                tracing::warn!(
                    command = name,
                    collection,
                    code = code.0,
                    reason = &*reason,
                    "a statement was refused"
                );
            }
        }
    }

    /// A connection was not served. `reason` holds nothing that the client has sent.
    pub fn of_connection(&self, client: SocketAddr, code: Code, reason: &str) {
        if self.is_new(code, (client.ip(), reason), Instant::now()) {
            tracing::warn!(%client, reason, "a client was refused");
        }
    }

    pub fn of_login(&self, client: SocketAddr, user: Option<&str>, reason: &str) {
        if self.failed_logins.lock().admits("failed logins", Instant::now()) {
            tracing::warn!(%client, user, reason, "a login failed");
        }
    }

    fn is_new(&self, code: Code, kind: impl Hash, now: Instant) -> bool {
        let kind = self.hasher.hash_one((code, kind));
        let Logged { kinds, throttles } = &mut *self.logged.lock();
        if kinds.contains(&kind)
            || !throttles.entry(code).or_insert(NEW_KINDS).admits(&code.name(), now)
        {
            return false;
        }
        if kinds.len() == MAX_KINDS {
            kinds.clear();
        }
        kinds.insert(kind)
    }
}

/// As `database.collection`, if the command `name` is on one.
fn collection_of(database: &str, name: &str, command: &RawDocument) -> Option<String> {
    let (name, command) = match name {
        "renameCollection" => return command.get_str(name).ok().map(String::from),
        "explain" => {
            let explained = command.get_document(name).ok()?;
            (explained.iter().next()?.ok()?.0.as_str(), explained)
        }
        _ => (name, command),
    };
    let field = match name {
        "getMore" => "collection",
        _ => ON_COLLECTIONS.contains(&name).then_some(name)?,
    };
    Some(format!("{database}.{}", command.get_str(field).ok()?))
}

fn index_names(command: &RawDocument) -> String {
    let indexes = command.get_array("indexes").into_iter().flatten().take(MAX_NAMED_INDEXES);
    let names = indexes.filter_map(|index| index.ok()?.as_document()?.get_str("name").ok());
    names.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_kinds_takes_bounded_memory_and_hides_nothing_for_good() {
        let (refusals, start) = (Refusals::new(), Instant::now());
        let is_new = |code, kind: u64, hour: u64| {
            refusals.is_new(code, kind, start + Duration::from_secs(3600 * hour))
        };
        for hour in 0..25 {
            let flood = 2000 * hour..2000 * (hour + 1);
            assert_eq!(flood.filter(|&n| is_new(Code::COMMAND_NOT_FOUND, n, hour)).count(), 1000);
            assert!(is_new(Code::NOT_IMPLEMENTED, hour, hour));
            assert!(!is_new(Code::NOT_IMPLEMENTED, hour, hour));
            assert!(refusals.logged.lock().kinds.len() <= MAX_KINDS);
        }
        assert!(is_new(Code::COMMAND_NOT_FOUND, 1999, 25), "it was left out, and never told");
    }
}
