//! Reading documents together with their deadlines.

use super::{Inspector, OnFault};
use crate::Result;
use crate::storage::catalog::CollectionDef;
use crate::storage::record::HashedKey;
use crate::storage::time::UnixMillis;
use crate::storage::view::Part;
use bson::RawDocument;
use ebbdb_index::Position;

/// A version that is not dead.
pub struct VersionInfo<'a> {
    pub document: &'a RawDocument,
    pub expired: bool,
    /// Whether a mark covers it, so that the clock has no say.
    pub swept: bool,
    /// The segment that holds it, unless only the log does.
    pub file: Option<String>,
}

impl Inspector {
    /// Calls `each` with every live document of a collection, and its deadline.
    pub fn each_live(
        &self,
        def: &CollectionDef,
        fault: OnFault<'_>,
        mut each: impl FnMut(&RawDocument, UnixMillis),
    ) -> Result<()> {
        let parts = self.view.table(def.id)?.parts.iter();
        for part in
            parts.filter(|part| part.last_deadline(def).is_some_and(|last| !self.has_passed(last)))
        {
            let positions = (0..part.len()).map(Position);
            for position in positions.filter(|&position| !part.is_dead(position, self.seq)) {
                match part.record(position) {
                    Ok(record) => (part.deadline(def, position, record).into_iter())
                        .filter(|&deadline| !self.has_passed(deadline))
                        .for_each(|deadline| each(record.document, deadline)),
                    Err(error) => fault(error)?,
                }
            }
        }
        Ok(())
    }

    /// The document whose `_id` has this key, expired or not, unless it is erased or dead.
    pub fn version(&self, def: &CollectionDef, id_key: &[u8]) -> Result<Option<VersionInfo<'_>>> {
        let found = self.view.table(def.id)?.locate(&HashedKey::new(id_key), self.seq)?;
        found.map(|at| self.version_at(def, at.part, at.position)).transpose()
    }

    fn version_at<'a>(
        &self,
        def: &CollectionDef,
        part: &'a Part,
        position: Position,
    ) -> Result<VersionInfo<'a>> {
        let record = part.record(position)?;
        let deadline = part.deadline(def, position, record);
        Ok(VersionInfo {
            document: record.document,
            expired: deadline.is_none_or(|at| self.has_passed(at)),
            swept: deadline.is_none(),
            file: part.as_segment().map(|file| file.id.file_name()),
        })
    }
}
