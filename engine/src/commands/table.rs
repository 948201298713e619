//! Every command: its kind, the fields that it takes, and the fields of MongoDB's that it refuses.

use super::arguments::{ANY_FIELD, Shape};
use super::kind::CommandKind::{self, CatalogWrite, DocumentWrite, Local, OtherRead, Query};
use super::reply::Reply;
use super::session::transactions;
use super::{
    Request, catalog, clock, cursors, explain, follow, indexes, reads, statistics, unsupported,
    writes,
};
use crate::error::Result;
use crate::operations::Selection;

pub(super) struct Command {
    /// The name, then other spellings.
    names: &'static [&'static str],
    pub kind: CommandKind,
    pub shape: Shape,
    pub run: fn(&Request) -> Result<Reply>,
    /// What the command searches for, if `explain` can show that.
    pub selection: Option<fn(&Request) -> Result<Selection>>,
}

impl Command {
    const fn new(
        names: &'static [&'static str],
        kind: CommandKind,
        run: fn(&Request) -> Result<Reply>,
    ) -> Self {
        Self { names, kind, shape: Shape { takes: &[], refuses: &[] }, run, selection: None }
    }

    const fn takes(mut self, fields: &'static [&'static str]) -> Self {
        self.shape.takes = fields;
        self
    }

    const fn refuses(mut self, fields: &'static [&'static str]) -> Self {
        self.shape.refuses = fields;
        self
    }

    const fn explained_by(mut self, selection: fn(&Request) -> Result<Selection>) -> Self {
        self.selection = Some(selection);
        self
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }
}

/// What drivers add to any command. One store has one copy of the data, so most
/// of them change nothing.
pub(super) const GENERIC: Shape = Shape {
    takes: &[
        "$clusterTime",
        "$db",
        "$readPreference",
        "apiDeprecationErrors",
        "apiStrict",
        "apiVersion",
        "autocommit",
        "comment",
        "lsid",
        "maxTimeMS",
        "readConcern",
        "startTransaction",
        "txnNumber",
        "writeConcern",
    ],
    refuses: &["rawData"],
};

// `bypassEmptyTsReplacement` is taken because EbbDB never does what it turns off.
// `allowDiskUse` permits and does not demand.
#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    Command::new(&["find"], Query, follow::find)
        .takes(&["filter", "sort", "projection", "hint", "skip", "limit", "batchSize",
            "singleBatch", "allowDiskUse", "allowPartialResults", "noCursorTimeout", "let",
            "tailable", "awaitData", "collation"])
        .refuses(&["min", "max", "returnKey", "showRecordId", "oplogReplay"])
        .explained_by(reads::find_selection),
    Command::new(&["insert"], DocumentWrite, writes::insert)
        .takes(&["documents", "ordered", "bypassDocumentValidation", "bypassEmptyTsReplacement",
            "indexesFollow"]),
    Command::new(&["update"], DocumentWrite, writes::update)
        .takes(&["updates", "ordered", "bypassDocumentValidation", "bypassEmptyTsReplacement",
            "let"])
        .explained_by(writes::update_selection),
    Command::new(&["delete"], DocumentWrite, writes::delete)
        .takes(&["deletes", "ordered", "bypassDocumentValidation", "bypassEmptyTsReplacement",
            "let"])
        .explained_by(writes::delete_selection),
    Command::new(&["findAndModify", "findandmodify"], DocumentWrite, writes::find_and_modify)
        .takes(&["query", "sort", "hint", "update", "arrayFilters", "upsert", "remove", "new",
            "fields", "bypassDocumentValidation", "bypassEmptyTsReplacement", "let", "collation"])
        .explained_by(writes::find_and_modify_selection),
    Command::new(&["bulkWrite"], DocumentWrite, writes::bulk_write)
        .takes(&["ops", "nsInfo", "cursor", "ordered", "errorsOnly", "bypassDocumentValidation",
            "bypassEmptyTsReplacement", "let"]),
    Command::new(&["getMore"], OtherRead, cursors::get_more)
        .takes(&["collection", "batchSize"]),
    Command::new(&["commitTransaction"], Local, transactions::commit).takes(&["recoveryToken"]),
    Command::new(&["abortTransaction"], Local, transactions::abort).takes(&["recoveryToken"]),
    Command::new(&["killCursors"], Local, cursors::kill).takes(&["cursors"]),
    Command::new(&["endSessions"], Local, cursors::end_sessions),
    Command::new(&["refreshSessions"], Local, cursors::refresh_sessions),
    Command::new(&["count"], Query, reads::count)
        .takes(&["query", "hint", "skip", "limit", "collation"])
        .refuses(&["fields"])
        .explained_by(reads::count_selection),
    Command::new(&["distinct"], Query, reads::distinct)
        .takes(&["key", "query", "hint", "collation"])
        .explained_by(reads::query_selection),
    Command::new(&["aggregate"], Query, follow::aggregate)
        .takes(&["pipeline", "cursor", "hint", "explain", "allowDiskUse",
            "bypassDocumentValidation", "let", "collation"])
        .explained_by(reads::aggregate_selection),
    Command::new(&["explain"], OtherRead, explain::explain).takes(&["verbosity"]),
    Command::new(&["create"], CatalogWrite, catalog::create)
        .takes(&["capped", "size", "max", "idIndex", "requireExpiry", "expireInto", "validator",
            "validationLevel", "validationAction", "timeseries", "expireAfterSeconds", "collation",
            "maxBytes", "neverEvict"])
        .refuses(&["changeStreamPreAndPostImages", "clusteredIndex", "encryptedFields",
            "indexOptionDefaults", "pipeline", "storageEngine", "viewOn"]),
    Command::new(&["applyOps"], CatalogWrite, catalog::apply_ops)
        .takes(&["bypassDocumentValidation", "bypassEmptyTsReplacement"])
        .refuses(&["allowAtomic", "alwaysUpsert", "oplogApplicationMode", "preCondition"]),
    Command::new(&["drop"], CatalogWrite, catalog::drop),
    Command::new(&["dropDatabase"], CatalogWrite, catalog::drop_database),
    Command::new(&["renameCollection"], CatalogWrite, catalog::rename)
        .takes(&["to", "dropTarget"])
        .refuses(&["stayTemp"]),
    Command::new(&["listCollections"], OtherRead, catalog::list_collections)
        .takes(&["filter", "nameOnly", "authorizedCollections", "cursor"]),
    Command::new(&["listDatabases"], OtherRead, catalog::list_databases)
        .takes(&["filter", "nameOnly", "authorizedDatabases"]),
    Command::new(&["createIndexes"], CatalogWrite, indexes::create)
        .takes(&["indexes", "ignoreUnknownIndexOptions", "dryRun"])
        .refuses(&["commitQuorum"]),
    Command::new(&["dropIndexes", "deleteIndexes"], CatalogWrite, indexes::drop)
        .takes(&["index"]),
    Command::new(&["listIndexes"], OtherRead, indexes::list)
        .takes(&["cursor"])
        .refuses(&["includeBuildUUIDs", "includeIndexBuildInfo"]),
    Command::new(&["collMod"], CatalogWrite, indexes::coll_mod)
        .takes(&["index", "cappedSize", "cappedMax", "requireExpiry", "expireInto",
            "discardUndelivered", "dryRun", "validator", "validationLevel", "validationAction",
            "timeseries", "expireAfterSeconds", "maxBytes", "neverEvict"])
        .refuses(&["changeStreamPreAndPostImages", "pipeline", "viewOn"]),
    Command::new(&["limitStore"], CatalogWrite, catalog::set_store_limit).takes(&["maxBytes"]),
    Command::new(&["dbStats", "dbstats"], OtherRead, statistics::database)
        .takes(&["scale"])
        .refuses(&["freeStorage"]),
    Command::new(&["collStats", "collstats"], OtherRead, statistics::collection)
        .takes(&["scale"]),
    // Its fields choose among sections, and the reply is small enough to give whole.
    Command::new(&["serverStatus"], OtherRead, statistics::server_status).takes(&[ANY_FIELD]),
    Command::new(&["trustClock"], Local, clock::trust),
    Command::new(&["testClock"], Local, clock::test).takes(&["set", "advanceMillis"]),
    Command::new(&["ping"], Local, ping),
];

/// It succeeds on a store that has halted, since mongodump pings before it saves the documents.
fn ping(request: &Request) -> Result<Reply> {
    request.store.engine().health.check_open().map(|()| Reply::new())
}

pub(super) fn get(name: &[u8]) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.names.iter().any(|own| own.as_bytes() == name))
}

/// As [`get`], with the error for a client.
pub(super) fn find(name: &[u8]) -> Result<&'static Command> {
    get(name).ok_or_else(|| unsupported::refusal(&String::from_utf8_lossy(name)))
}
