//! How far a member has come in Raft's log. It is kept in *notes*, small documents that the store
//! writes in the same commit as each entry, so the two agree after a crash.

use crate::replica::types::{LogId, Roster, Voters, decode, encode};
use bson::spec::BinarySubtype;
use bson::{Binary, RawDocumentBuf, rawdoc};
use ebbdb::replica::{Export, StateVersion};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io;

const PROGRESS: &str = "progress";
const MEMBERS: &str = "members";

#[derive(Clone, Default)]
pub(in crate::replica) struct Applied {
    pub log_id: Option<LogId>,
    /// The index of the last entry that changed the store.
    pub version: StateVersion,
    /// When the primary planned the last commit.
    pub millis: i64,
    pub voters: Voters,
    pub roster: Option<Roster>,
}

fn note(id: &str, value: &impl Serialize) -> io::Result<RawDocumentBuf> {
    Ok(
        rawdoc! { "_id": id, "value": Binary { subtype: BinarySubtype::Generic, bytes: encode(value)? } },
    )
}

fn read<T: DeserializeOwned + Default>(state: &Export, id: &str) -> io::Result<T> {
    let Some(note) = state.note(id).map_err(io::Error::other)? else { return Ok(T::default()) };
    decode(note.get_binary("value").map_err(io::Error::other)?.bytes)
}

impl Applied {
    pub(super) fn of(state: &Export) -> io::Result<Self> {
        let ((log_id, version, millis), (voters, roster)) =
            (read(state, PROGRESS)?, read(state, MEMBERS)?);
        Ok(Self { log_id, version, millis, voters, roster })
    }

    /// The note that goes with every entry.
    pub(super) fn progress_note(&self) -> io::Result<RawDocumentBuf> {
        note(PROGRESS, &(self.log_id, self.version, self.millis))
    }

    /// The members seldom change, so they have a note of their own, written only when they do.
    pub(super) fn members_note(&self) -> io::Result<RawDocumentBuf> {
        note(MEMBERS, &(&self.voters, &self.roster))
    }
}
