//! Calls on the store as a whole.

use super::message::{Message, Reader, garbled, message, travels_as};
use super::{Call, Caller, Effect, Site};
use crate::commands::{self, CommandKind, opens_change_stream};
use crate::open_store::Operation;
use crate::operations::refuse_inside_transaction;
use crate::reports::Backup;
use crate::stats::Stats;
use crate::storage::{Engine, fill_backup};
use crate::{ClientId, Result};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{field, fields};

/// One of MongoDB's commands, whose BSON has been validated.
#[derive(Clone, Copy)]
pub(crate) struct Command<'a> {
    pub client: Option<ClientId>,
    pub database: &'a str,
    pub command: &'a RawDocument,
}

message!(Command<'a> { client, database, command });

travels_as! {
    ClientId => i64: |client| client.0, |number| Ok(ClientId(number));
}

impl<'a> Call<'a> for Command<'a> {
    const NAME: &'static str = "command";
    type Reply = RawDocumentBuf;

    fn nature(&self) -> (Effect, Option<Operation>) {
        let name = fields(self.command).next().and_then(|(name, _)| str::from_utf8(name).ok());
        let name = name.unwrap_or_default();
        let is_rehearsal =
            || field(self.command, "dryRun").and_then(|it| it.as_bool()) == Some(true);
        let effect = match (name, CommandKind::of_command(name, self.command)) {
            (_, Some(CommandKind::CatalogWrite)) if is_rehearsal() => Effect::Reads,
            ("createIndexes" | "trustClock", _) => Effect::Maintains,
            ("aggregate", _) if opens_change_stream(self.command) => Effect::Maintains,
            ("commitTransaction", _)
            | (_, Some(CommandKind::DocumentWrite | CommandKind::CatalogWrite)) => Effect::Writes,
            _ => Effect::Reads,
        };
        (effect, Some(Operation::of_command(name)))
    }

    fn run(self, Site { store, access, .. }: Site<'_>) -> Result<RawDocumentBuf> {
        let Self { client, database, command } = self;
        if access.transaction.is_none() {
            return commands::run(store, access, client, database, command);
        }
        let reply = commands::run_through(store, access, database, command);
        access.confirm().and(reply)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Maintain {
    Sweep,
    Compact,
    TrustClock,
    Sync,
}

message!(enum Maintain { 0 => Sweep, 1 => Compact, 2 => TrustClock, 3 => Sync });

impl Call<'_> for Maintain {
    const NAME: &'static str = "maintain";
    const EFFECT: Effect = Effect::Maintains;
    type Reply = ();

    fn run(self, Site { store, caller, .. }: Site<'_>) -> Result<()> {
        let engine = store.engine();
        refuse_inside_transaction(engine)?;
        match self {
            Self::Sweep => engine.maintenance.sweep_and_reclaim(),
            Self::Compact => engine.maintenance.compact(|progress| caller.progress(progress)),
            Self::TrustClock => engine.maintenance.clock_keeper.trust(),
            Self::Sync => engine.health.check_open().and_then(|()| engine.files.sync()),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct CheckHealth {}

message!(CheckHealth {});

impl Call<'_> for CheckHealth {
    const NAME: &'static str = "checkHealth";
    /// The owner's process. It is `None` where no process is asked.
    type Reply = Option<u32>;

    fn run(self, site: Site<'_>) -> Result<Self::Reply> {
        site.store.check_health().map(|()| Some(std::process::id()))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ReadStats {}

message!(ReadStats {});

impl Call<'_> for ReadStats {
    const NAME: &'static str = "stats";
    type Reply = Stats;

    fn run(self, site: Site<'_>) -> Result<Stats> {
        site.store.stats()
    }
}

/// Fills the caller's target, which the caller has made ready and will finish.
#[derive(Clone, Copy)]
pub(crate) struct BackUp {}

message!(BackUp {});

impl Call<'_> for BackUp {
    const NAME: &'static str = "backUp";
    type Reply = Backup;

    fn run(self, Site { store, caller, .. }: Site<'_>) -> Result<Backup> {
        refuse_inside_transaction(store.engine())?;
        Self::fill(store.engine(), caller)
    }
}

impl BackUp {
    pub fn fill(engine: &Engine, caller: &mut dyn Caller) -> Result<Backup> {
        let target = caller.target().ok_or_else(|| garbled("a backup has no target"))?;
        fill_backup(engine, target, |progress| caller.progress(progress))
    }
}
