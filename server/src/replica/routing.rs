//! Which member may answer a driver's command, and what it must make sure of first.

use super::status::Role;
use super::write_concern::Patience;
use super::{ReplicaSet, write_batching};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb::replica::{Consensus, LOCAL_DATABASE};
use ebbdb::wire::{CommandKind, may_touch_many, opens_change_stream};
use ebbdb::{ClientId, Code, Error, Result};
use ebbdb_index::field;

impl ReplicaSet {
    pub(crate) fn run(
        &self,
        client: ClientId,
        database: &str,
        name: &str,
        command: &RawDocument,
    ) -> Result<RawDocumentBuf> {
        let run = |command: &RawDocument| {
            self.replica.store().database(database).run_raw_command_for(client, command)
        };
        let command = &*self.await_cause(command)?;
        let kind = CommandKind::of_command(name, command);
        match name {
            "replSetGetStatus" => return Ok((&self.status()?).try_into()?),
            "replSetGetConfig" => return Ok((&self.config()?).try_into()?),
            "replSetReconfig" => return Ok((&self.reconfigure(command)?).try_into()?),
            "replSetInitiate" => return Ok((&self.initiate(command)?).try_into()?),
            "replSetStepDown" => return Ok((&self.step_down(command)?).try_into()?),
            _ if field(command, "autocommit").is_some() => {
                return self.run_in_transaction(client, database, name, command);
            }
            _ if kind == Some(CommandKind::Local) => return run(command),
            _ => {}
        }
        if matches!(kind, Some(CommandKind::DocumentWrite | CommandKind::CatalogWrite)) {
            self.require_primary()?;
            refuse_local(database, command)?;
            let patience = Patience::of(&self.consensus, name, command);
            let plain = || self.without_met_options(command);
            let submit = || write_batching::submit(&self.writes, database, plain()?, patience);
            if kind == Some(CommandKind::DocumentWrite)
                && !may_touch_many(command)
                && let Some(reply) = self.replica.counted(name, submit)?
            {
                return Ok(reply);
            }
            let (database, command) = (self.replica.store().database(database), plain()?);
            return self.run_patiently(patience, move |set| {
                // This write may find nothing to change, and then no commit proves that it saw the
                // set's latest state. So ask a majority first whether this member still leads.
                if !set.consensus.confirm() {
                    return Err(set.not_primary(Code::NOT_WRITABLE_PRIMARY));
                }
                database.run_raw_command_for(client, &command)
            });
        }
        let read = || self.machine.unless_installing(|| run(command));
        // A cursor stays with the member that opened it.
        let preference =
            if name == "getMore" { ReadPreference::Any } else { ReadPreference::of(command) };
        let as_primary = preference != ReadPreference::Any && self.role() == Role::Primary;
        // A stream needs no proof that this member still leads: at worst it begins too early. To wait
        // for one would let writes that were sent after it get in before it.
        let latest = || {
            if opens_change_stream(command) {
                Some(read())
            } else {
                self.consensus.read_latest(read)
            }
        };
        let answer = match as_primary.then(latest).flatten() {
            None if preference == ReadPreference::Primary => {
                return Err(self.not_primary(Code::NOT_PRIMARY_NO_SECONDARY_OK));
            }
            None => matches!(self.role(), Role::Primary | Role::Secondary).then(read),
            latest => latest,
        };
        answer.flatten().unwrap_or_else(|| {
            Err(Error::refused(
                Code::NOT_PRIMARY_OR_SECONDARY,
                "this member does not have the set's data now: ask another",
            ))
        })
    }

    /// A transaction lives on the primary. Until its commit it only reads, even when it writes.
    fn run_in_transaction(
        &self,
        client: ClientId,
        database: &str,
        name: &str,
        command: &RawDocument,
    ) -> Result<RawDocumentBuf> {
        self.require_primary()?;
        refuse_local(database, command)?;
        let database = self.replica.store().database(database);
        let run = move |command: &RawDocument| database.run_raw_command_for(client, command);
        if matches!(name, "commitTransaction" | "abortTransaction") {
            let patience = Patience::of(&self.consensus, name, command);
            let plain = self.without_met_options(command)?;
            return self.run_patiently(patience, move |_| run(&plain));
        }
        let answer = self.consensus.read_latest(|| self.machine.unless_installing(|| run(command)));
        answer.flatten().unwrap_or_else(|| Err(self.not_primary(Code::NOT_WRITABLE_PRIMARY)))
    }

    /// Runs `read`, unless the store is being replaced by a snapshot meanwhile.
    pub(crate) fn unless_installing<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        self.machine.unless_installing(read)
    }

    pub(super) fn require_primary(&self) -> Result<()> {
        if self.role() == Role::Primary {
            Ok(())
        } else {
            Err(self.not_primary(Code::NOT_WRITABLE_PRIMARY))
        }
    }

    fn not_primary(&self, code: Code) -> Error {
        let name = &self.setup.name;
        Error::refused(
            code,
            format!(
                "not primary: connect with `replicaSet={name}`, and the driver finds the member that is"
            ),
        )
    }
}

/// Whom a read wants its answer from.
#[derive(Clone, Copy, PartialEq)]
enum ReadPreference {
    Primary,
    /// Drivers also say this on a direct connection.
    PrimaryPreferred,
    Any,
}

impl ReadPreference {
    fn of(command: &RawDocument) -> Self {
        let text = |outer, inner| {
            command.get_document(outer).and_then(|document| document.get_str(inner)).ok()
        };
        match (text("$readPreference", "mode"), text("readConcern", "level")) {
            (None | Some("primary"), _) | (_, Some("linearizable")) => Self::Primary,
            (Some("primaryPreferred"), _) => Self::PrimaryPreferred,
            _ => Self::Any,
        }
    }
}

fn documents_in<'a>(
    command: &'a RawDocument,
    name: &str,
) -> impl Iterator<Item = &'a RawDocument> + use<'a> {
    command.get_array(name).ok().into_iter().flatten().filter_map(|item| item.ok()?.as_document())
}

fn refuse_local(database: &str, command: &RawDocument) -> Result<()> {
    let renamed = ["renameCollection", "to"].map(|name| command.get_str(name).ok());
    let applied = documents_in(command, "applyOps").map(|entry| entry.get_str("ns").ok());
    let written = documents_in(command, "nsInfo").map(|entry| entry.get_str("ns").ok());
    let mut named = renamed.into_iter().chain(applied).chain(written).flatten().chain([database]);
    if named.any(|name| name.split('.').next() == Some(LOCAL_DATABASE)) {
        return Err(Error::refused(
            Code::ILLEGAL_OPERATION,
            "the database `local` holds the set's own records: use another",
        ));
    }
    Ok(())
}
