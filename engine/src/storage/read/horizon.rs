//! Telling which versions were written after some moment, without keeping that moment's files.

use super::{Found, Reader, SnapshotId};
use crate::storage::ids::{SegmentId, Seq};
use crate::storage::view::{Body, Located};

/// What one collection consisted of in some snapshot. It pins nothing.
pub struct Horizon {
    snapshot_id: SnapshotId,
    committed: Seq,
    versions: u64,
    /// In ascending order.
    segments: Vec<SegmentId>,
}

impl Horizon {
    pub fn of(reader: Reader) -> Self {
        let files = reader.table.segments().iter().filter_map(|part| part.as_segment());
        let mut segments: Vec<_> = files.map(|file| file.id).collect();
        segments.sort_unstable();
        let snapshot = reader.snapshot;
        let versions = reader.versions();
        Self { snapshot_id: snapshot.id(), committed: snapshot.committed, versions, segments }
    }

    /// Whether nothing has been written since.
    pub fn is_current(&self, reader: Reader) -> bool {
        // A transaction's snapshot also shows what the transaction writes later, and keeps its id.
        // So the number of versions is compared as well.
        reader.snapshot.id() == self.snapshot_id && reader.versions() == self.versions
    }

    /// False only if `found` was there already. A segment does not say when its versions were
    /// written, so all that has since been flushed or rewritten passes for new.
    #[inline]
    pub fn may_be_new(&self, found: &Found) -> bool {
        let Located { part, position, .. } = found.located();
        match &part.body {
            Body::Segment { file, .. } => !self.had(file.id),
            // The version is not dead now. So if `is_dead` holds for the earlier commit, it had not
            // been written by then.
            Body::Memory(memtable) => {
                memtable.is_dead(position, self.committed) || memtable.is_private(position)
            }
        }
    }

    pub(super) fn had(&self, segment: SegmentId) -> bool {
        self.segments.binary_search(&segment).is_ok()
    }
}
