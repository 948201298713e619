//! Asking whether a store is open, and well.

use super::reader_of;
use crate::calls::Silent;
use crate::calls::store::CheckHealth;
use crate::sharing::here_or_there;
use crate::storage::Directory;
use crate::{Options, Result};
use ebbdb_wal::LockMode;
use std::path::Path;

/// The process that owns the store in `dir`, or `None` if none has it open for writing. It fails as
/// [`Store::check_health`](crate::Store::check_health) does.
pub fn check_owner(dir: impl AsRef<Path>) -> Result<Option<u32>> {
    let plan = reader_of(dir.as_ref(), Options::default())?;
    here_or_there(&plan, &CheckHealth {}, &mut Silent, |config, _| {
        let dir = Directory { vfs: config.vfs };
        dir.check_has_store_files()?;
        dir.lock(LockMode::Shared).map(|_| None)
    })
}
