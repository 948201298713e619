//! Checking a store.

use super::{Progress, Verification, reader_of};
use crate::calls::inspections::Verify;
use crate::calls::{Caller, Listening};
use crate::sharing::here_or_there;
use crate::{Error, Options, Result, storage};
use std::path::Path;

/// Checks every checksum of the store in `dir`, its indexes against its documents, and that no
/// `_id` or unique key is taken twice.
///
/// Damage is in the report. An error means that `dir` is no store, is not shared or has a newer format,
/// or that the system refused a call, as for want of a permission.
pub fn verify(
    dir: impl AsRef<Path>,
    options: Options,
    progress: impl FnMut(Progress),
) -> Result<Verification> {
    let plan = reader_of(dir.as_ref(), options)?;
    let here =
        |config, caller: &mut dyn Caller| storage::verify(config, &mut |it| caller.progress(it));
    here_or_there(&plan, &Verify {}, &mut Listening(progress), here).map_err(Error::with_advice)
}
