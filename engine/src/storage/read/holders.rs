//! The versions that have one key of a unique index, whether or not they have expired.

use super::Reader;
use crate::Result;
use crate::storage::catalog::IndexDef;
use crate::storage::ids::IndexId;
use crate::storage::record::HashedKey;
use crate::storage::segment::Scratch;
use crate::storage::view::{Located, Part};
use ebbdb_index::{Direction, Keys, Position};
use ebbdb_wal::Access;

impl<'a> Reader<'a> {
    /// Calls `each` with every version that is not dead and has `key` in `index`, until it returns
    /// false. The version `own` is left out. The calls for one document's keys share their `scratch`.
    pub(in crate::storage) fn each_holder(
        self,
        index: &IndexDef,
        key: &[u8],
        own: Option<(&Part, Position)>,
        scratch: &mut Scratch,
        mut each: impl FnMut(Located<'a>) -> Result<bool>,
    ) -> Result<()> {
        let (sought, seq) = (HashedKey::new(key), self.snapshot.seq);
        let counts = |part: &Part, position| {
            !part.is_dead(position, seq)
                && !own.is_some_and(|own| own.0.is(part) && own.1 == position)
        };
        for part in self.table.segments_for(index.id, &sought) {
            let Some(tree) = self.tree_of(part, index.id, Some(index))? else { continue };
            if index.id == IndexId::PRIMARY {
                let found = tree.segment.find(&sought, |position| counts(part, position))?;
                match found.map(|(position, record)| each(Located { part, position, record })) {
                    None | Some(Ok(true)) => continue,
                    Some(outcome) => return outcome.map(drop),
                }
            }
            tree.segment.check_filter(index.id, &sought)?;
            for ranks in tree.ranks_of_key(&sought, scratch)? {
                for rank in ranks {
                    let position = tree.position(rank)?;
                    if !counts(part, position) {
                        continue;
                    }
                    if tree.key(rank, scratch)? != key {
                        break;
                    }
                    let record = tree.segment.record(position, Access::Lookup)?;
                    if !each(Located { part, position, record })? {
                        return Ok(());
                    }
                }
            }
        }
        for (part, memtable) in self.memtables() {
            let tree = memtable.tree(index.id, Some(index), seq, None).tree;
            let mut cursor = tree.seek(|entry| entry.key() < key, Direction::Ascending);
            while let Some(position) =
                cursor.entry().filter(|it| it.key() == key).map(|it| it.position())
            {
                let record = memtable.record(position);
                if counts(part, position) && !each(Located { part, position, record })? {
                    return Ok(());
                }
                cursor.advance();
            }
        }
        Ok(())
    }

    /// Calls `each` with every live document that shares a key in `index` with another, and that key.
    pub(in crate::storage) fn each_duplicate(
        self,
        index: &IndexDef,
        mut each: impl FnMut(Located<'_>, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut keys, scratch) = (Keys::default(), &mut Scratch::default());
        self.for_each(|found| {
            let own = found.located();
            index.keys(&own.record.document, &mut keys)?;
            for key in keys.iter() {
                let mut is_shared = false;
                self.each_holder(index, key, Some((own.part, own.position)), scratch, |other| {
                    // A lookup by `_id` stops at the first version that is not dead. So there even a
                    // swept version counts, because it would hide a live one.
                    is_shared = index.id == IndexId::PRIMARY || self.live(other).is_some();
                    Ok(!is_shared)
                })?;
                if is_shared {
                    each(own.borrowed(), key)?;
                }
            }
            Ok(true)
        })
    }
}
