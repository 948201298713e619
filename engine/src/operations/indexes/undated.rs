//! Logging that a new TTL will never expire some stored documents, whose field holds no date.

use crate::error::Result;
use crate::operations::Target;
use crate::operations::no_deadline::path_of;
use crate::operations::write::in_place_of_date;
use crate::storage::{IndexDef, IndexId, Reader};
use bson::DateTime;
use ebbdb_index::{Direction, KeyRange, OwnedValue, Value};
use std::ops::Bound::Included;
use tracing::Level;

/// For an index that has just been built, or has gained a TTL.
pub(super) fn warn_of_undated(target: Target, id: IndexId) {
    if !tracing::enabled!(Level::WARN) {
        return;
    }
    let found = target.access.read(|snapshot| {
        let Some(reader) = snapshot.table(target.namespace) else { return Ok(None) };
        let index = reader.def().index(id).filter(|index| index.ttl.is_some() && index.is_ready());
        let Some(index) = index else { return Ok(None) };
        Ok(first_undated(reader, index)?.map(|holds| (index.clone(), holds)))
    });
    // The index is there, so a read that fails is no failure of the call that made it.
    if let Ok(Some((index, holds))) = found {
        tracing::warn!(
            collection = target.namespace.to_string(),
            index = index.name,
            field = path_of(&index),
            holds,
            "stored documents will never expire, because their TTL field holds no date. \
             `ebb inspect DIR ttl` finds them"
        );
    }
}

fn first_undated(reader: Reader, index: &IndexDef) -> Result<Option<&'static str>> {
    let Some(&(_, direction)) = index.pattern.fields().first() else { return Ok(None) };
    let ranges = neither_date_nor_null(direction);
    let mut scan = reader.scan(index.id, &ranges, Direction::Ascending, None)?;
    while let Some(found) = scan.next()? {
        if let Some(holds) = in_place_of_date(reader.def(), index, &found.document) {
            return Ok(Some(holds));
        }
    }
    Ok(None)
}

/// A sound collection has no such keys, so looking for them reads none of its documents.
fn neither_date_nor_null(direction: Direction) -> Vec<KeyRange> {
    let between = |low, high| KeyRange::between(&[], Included(low), Included(high), direction);
    let [first, last] = [DateTime::MIN, DateTime::MAX].map(OwnedValue::from);
    let mut sound = [between(Value::NULL, Value::NULL), between(first.as_value(), last.as_value())];
    sound.sort_by(|a, b| a.start.cmp(&b.start));
    let (mut others, mut next) = (Vec::new(), Some(Vec::new()));
    for KeyRange { start: end, end: after } in sound {
        others.extend(next.map(|start| KeyRange { start, end: Some(end) }));
        next = after;
    }
    others.extend(next.map(|start| KeyRange { start, end: None }));
    others
}
