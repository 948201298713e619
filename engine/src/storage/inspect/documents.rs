//! Reading documents together with their deadlines.

use super::{Inspector, OnFault};
use crate::Result;
use crate::storage::catalog::CollectionDef;
use crate::storage::engine::Engine;
use crate::storage::files::FileKind;
use crate::storage::record::HashedKey;
use crate::storage::time::UnixMillis;
use crate::storage::view::{Body, Located, Part};
use bson::RawDocument;
use ebbdb_index::Position;
use ebbdb_wal::Access;
use std::borrow::Cow;

/// A version that is not dead.
pub struct VersionInfo<'a> {
    pub document: Cow<'a, RawDocument>,
    pub expired: bool,
    /// Whether a mark covers it, so that the clock has no say.
    pub swept: bool,
    /// The segment that holds it, unless only the log does.
    pub file: Option<String>,
}

/// A version that was deleted or overwritten, and has not been erased.
pub struct DeadVersion {
    /// The segment that holds it, unless only the log does.
    pub file: Option<String>,
    /// Its own deadline, if it may stay until then.
    pub lingers_until: Option<UnixMillis>,
}

impl Inspector {
    /// Calls `each` with every live document of a collection, and its deadline.
    pub fn each_live(
        &self,
        def: &CollectionDef,
        fault: OnFault<'_>,
        mut each: impl FnMut(&RawDocument, UnixMillis) -> Result<()>,
    ) -> Result<()> {
        let parts = self.view.table(def.id)?.parts.iter();
        for part in
            parts.filter(|part| part.last_deadline(def).is_some_and(|last| !self.has_passed(last)))
        {
            let positions = (0..part.len()).map(Position);
            for position in positions.filter(|&position| !part.is_dead(position, self.seq)) {
                match part.record(position, Access::Scan) {
                    Ok(record) => (part.deadline(def, position, &record.document).into_iter())
                        .filter(|&deadline| !self.has_passed(deadline))
                        .try_for_each(|deadline| each(&record.document, deadline))?,
                    Err(error) => fault(error)?,
                }
            }
        }
        Ok(())
    }

    /// The document whose `_id` has this key, expired or not, unless it is erased or dead.
    pub fn version(&self, def: &CollectionDef, id_key: &[u8]) -> Result<Option<VersionInfo<'_>>> {
        let found = self.view.table(def.id)?.locate(&HashedKey::new(id_key), self.seq)?;
        Ok(found.map(|Located { part, position, record }| {
            let deadline = part.deadline(def, position, &record.document);
            VersionInfo {
                document: record.document,
                expired: deadline.is_none_or(|at| self.has_passed(at)),
                swept: deadline.is_none(),
                file: part.as_segment().map(|file| file.file().name()),
            }
        }))
    }

    /// The dead versions with this `_id` that some file still holds.
    pub fn dead_versions(&self, def: &CollectionDef, id_key: &[u8]) -> Result<Vec<DeadVersion>> {
        let (table, sought, mut all) =
            (self.view.table(def.id)?, HashedKey::new(id_key), Vec::new());
        let version = |part: &Part, position, document: &RawDocument, is_owed: bool| {
            let deadline = part.deadline(def, position, document);
            let lingers_until = deadline.filter(|&at| !is_owed && !self.has_passed(at));
            DeadVersion { file: part.as_segment().map(|file| file.file().name()), lingers_until }
        };
        for part in &table.parts {
            match &part.body {
                Body::Segment { file, dead } => {
                    if let Some((at, record)) =
                        file.find(&sought, |at| dead.is_dead(at, self.seq))?
                    {
                        all.push(version(part, at, &record.document, file.owed.contains(at)));
                    } else if file.find_unerased_blank(&sought)?.is_some() {
                        all.push(DeadVersion {
                            file: Some(file.file().name()),
                            lingers_until: None,
                        });
                    }
                }
                Body::Memory(memtable) => {
                    let logged = memtable
                        .versions_of(&sought)
                        .filter(|&at| memtable.written(at, self.seq).is_some());
                    for at in logged.filter(|&at| memtable.is_dead(at, self.seq)) {
                        all.push(version(
                            part,
                            at,
                            &memtable.record(at).document,
                            memtable.owed_since(at).is_some(),
                        ));
                    }
                }
            }
        }
        Ok(all)
    }

    /// Whether the files have bytes that wait for erasure, and in which no `_id` can be looked up: what was
    /// dropped, what a crash has left behind, or the deletes of this collection that the log still has.
    pub fn has_unsearchable_remains(&self, engine: &Engine, def: &CollectionDef) -> Result<bool> {
        let live = engine.files.live();
        let is_left_behind = |(_, kind): &(String, FileKind)| match kind {
            FileKind::Segment(id) => !live.has_file(*id),
            FileKind::Log(number) => *number < self.view.log_start.file,
            _ => false,
        };
        let has_ends =
            |part: &Part| matches!(&part.body, Body::Memory(it) if it.first_end().is_some());
        Ok(live.unerased().is_some()
            || self.view.table(def.id)?.memtables().iter().any(has_ends)
            || engine.files.dir().list()?.iter().any(is_left_behind))
    }
}
