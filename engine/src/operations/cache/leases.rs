//! Granting a lock's lease, with its fencing token.
//!
//! A lease that has lapsed is erased with its key. So the last token is kept apart from them, in one document
//! for all locks of a cache. A token is also at least the time in microseconds. It then goes on rising even
//! if that document is lost, because the collection was dropped or an old backup was restored.

use super::{Holds, Until, store};
use crate::error::Result;
use crate::operations::Target;
use crate::operations::values::integer;
use crate::storage::{Batch, Found, Reader, id_key};
use ebbdb_index::{DocumentBuilder, OwnedValue, Value, field};

pub(crate) const TOKEN: &str = "token";
const REQUEST: &str = "request";
/// The `_id` of the document that has the last token. No key is this.
const LAST: Value<'static> = Value::MIN_KEY;

/// Gives the new lease's token, or `None` if another holds the lock. `request` is a random number, by which a
/// request that is repeated finds the lease that it has been granted.
pub(crate) fn acquire(
    target: Target,
    key: Value,
    until: Until,
    request: i64,
) -> Result<Option<i64>> {
    Holds::Leases.write(target, |batch, reader| {
        if let Some(lease) = reader.get(&id_key(key))? {
            let number = |name| integer(field(&lease.document, name)?);
            return Ok(number(TOKEN).filter(|_| number(REQUEST) == Some(request)));
        }
        let last = reader.get(&id_key(LAST))?;
        let before = last.as_ref().and_then(|last| integer(field(&last.document, TOKEN)?));
        let token =
            before.unwrap_or(0).saturating_add(1).max(batch.witnessed().0.saturating_mul(1000));
        let write = |batch: &mut Batch, reader: Reader, old: Option<Found>, id, until: Until| {
            let mut document = DocumentBuilder::new();
            document.append("_id", id);
            document.append(TOKEN, OwnedValue::from(token).as_value());
            document.append(REQUEST, OwnedValue::from(request).as_value());
            let new = until.finish(document, batch.now())?;
            store(batch, reader, old, new)
        };
        write(batch, reader, last, LAST, Until::Removed)?;
        write(batch, reader, None, key, until).map(|()| Some(token))
    })
}
