//! Setting the size limit of a collection or of the store, and the option `neverEvict`.

use super::Access;
use super::values::narrowest;
use crate::error::{Code, Error, Result};
use crate::storage::{MAX_BYTES, NEVER_EVICT};
use bson::Document;

const LARGEST_LIMIT: i64 = 1 << 50;

/// Changes to a collection's two options. `None` leaves one as it is.
#[derive(Clone, Copy, Default)]
pub(crate) struct EvictionOptions {
    /// `Some(None)` lifts the limit.
    pub max_bytes: Option<Option<i64>>,
    pub never_evict: Option<bool>,
}

impl EvictionOptions {
    pub fn is_empty(self) -> bool {
        self.max_bytes.is_none() && self.never_evict.is_none()
    }

    /// Writes them into a collection's options, where one that is off does not show.
    pub(super) fn write_into(self, options: &mut Document) -> Result<()> {
        match self.max_bytes {
            Some(Some(bytes)) => drop(options.insert(MAX_BYTES, narrowest(checked(bytes)?))),
            Some(None) => drop(options.remove(MAX_BYTES)),
            None => {}
        }
        match self.never_evict {
            Some(true) => drop(options.insert(NEVER_EVICT, true)),
            Some(false) => drop(options.remove(NEVER_EVICT)),
            None => {}
        }
        let has = |name| options.contains_key(name);
        let message = if has("capped") && (has(MAX_BYTES) || has(NEVER_EVICT)) {
            format!(
                "a capped collection evicts by its own `size`, so it takes neither `{MAX_BYTES}` nor `{NEVER_EVICT}`"
            )
        } else if has(MAX_BYTES) && has(NEVER_EVICT) {
            format!(
                "a collection cannot have both `{MAX_BYTES}` and `{NEVER_EVICT}`: turn one of them off"
            )
        } else {
            return Ok(());
        };
        Err(Error::refused(Code::INVALID_OPTIONS, message))
    }

    /// For after the commit that has set them: returns when the limit holds.
    pub(super) fn enforce(self, access: Access) -> Result<()> {
        if self.is_empty() { Ok(()) } else { evict_all_excess(access) }
    }
}

/// Zero is refused, since to some it means "no limit" and here it would evict everything.
fn checked(bytes: i64) -> Result<u64> {
    if (1..=LARGEST_LIMIT).contains(&bytes) {
        return Ok(bytes.cast_unsigned());
    }
    let message = format!(
        "`{MAX_BYTES}` is {bytes}, and must be 1 byte to 1 PiB. To have no limit, give none"
    );
    Err(Error::refused(Code::BAD_VALUE, message))
}

/// Returns when the store is within the limit.
pub(crate) fn limit_store(access: Access, max_bytes: Option<i64>) -> Result<()> {
    let max_bytes = max_bytes.map(checked).transpose()?;
    access.write(|batch| batch.set_store_limit(max_bytes))?;
    evict_all_excess(access)
}

fn evict_all_excess(access: Access) -> Result<()> {
    access.engine.maintenance.shrink_to_limits()
}
