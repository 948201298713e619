//! The error for a command that is not in the table.

use crate::error::{Code, Error};

/// MongoDB's commands that EbbDB lacks, between spaces, each group with what to do instead.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("compact autoCompact", "space is given back by itself, and at once by `ebb compact`"),
    ("validate dbCheck dbHash validateDBMetadata", "use `ebb verify`"),
    ("fsync fsyncUnlock", "write with `j: true` to sync, and use `ebb backup` for a copy"),
    ("currentOp killOp", "bound a command with `maxTimeMS`"),
    ("hostInfo top lockInfo connPoolStats getDiagnosticData", "see `serverStatus`"),
    ("dataSize", "use `collStats`"),
    ("startSession", "drivers make their own session ids"),
    ("killSessions killAllSessions killAllSessionsByPattern", "use `endSessions` or `killCursors`"),
    ("mapReduce mapreduce", "use `aggregate`"),
    ("reIndex", "indexes need no rebuilding, and `ebb verify` checks them"),
    (
        "convertToCapped cloneCollectionAsCapped",
        "create a capped collection and copy into it, which keeps only the newest that fit",
    ),
    ("profile", "use `explain`"),
    ("shutdown", "send `ebb serve` SIGINT or SIGTERM"),
    ("getLastError", "use a write concern"),
    (
        "planCacheClear planCacheClearFilters planCacheListFilters planCacheSetFilter \
         setQuerySettings removeQuerySettings",
        "no plan is cached, and `hint` chooses an index",
    ),
    (
        "dropAllUsersFromDatabase createRole updateRole dropRole dropAllRolesFromDatabase rolesInfo \
         grantRolesToRole revokeRolesFromRole grantPrivilegesToRole revokePrivilegesFromRole \
         invalidateUserCache logout saslContinue",
        "the users of `ebb serve` have the roles `read`, `readWrite` and `root`, and no others",
    ),
    (
        "replSetGetStatus replSetGetConfig replSetInitiate replSetReconfig replSetStepDown \
         replSetFreeze replSetMaintenance replSetResizeOplog replSetSyncFrom appendOplogNote \
         addShard removeShard listShards enableSharding shardCollection shardingState isdbgrid \
         getShardMap splitVector getDefaultRWConcern setDefaultRWConcern setIndexCommitQuorum",
        "there are no shards, and a set of `ebb serve --replica-set` has only its status and members",
    ),
    (
        "createSearchIndexes updateSearchIndex dropSearchIndex listSearchIndexes setParameter \
         getClusterParameter setClusterParameter setFeatureCompatibilityVersion \
         setUserWriteBlockMode listCommands logRotate rotateCertificates dropConnections features \
         filemd5 whatsmyuri compactStructuredEncryptionData cleanupStructuredEncryptionData",
        "docs/compatibility.md lists the commands that it has",
    ),
];

const SERVER_ONLY: &str = "hello isMaster ismaster buildInfo buildinfo connectionStatus \
                           getCmdLineOpts getLog getParameter createUser updateUser dropUser \
                           usersInfo grantRolesToUser revokeRolesFromUser";

/// The code is the same for all, because drivers and mongosh fall back by it.
pub(super) fn refusal(name: &str) -> Error {
    let is_among = |names: &str| names.split_whitespace().any(|known| known == name);
    let message = match UNSUPPORTED.iter().find(|(names, _)| is_among(names)) {
        Some((_, advice)) => format!("EbbDB does not support the command `{name}`: {advice}"),
        None if is_among(SERVER_ONLY) => format!("only `ebb serve` answers the command `{name}`"),
        None => format!("no such command: {name:?}"),
    };
    Error::refused(Code::COMMAND_NOT_FOUND, message)
}
