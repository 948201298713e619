//! Looking at, checking and copying a store without opening it for writing.
//!
//! None of these changes anything in the store, so they work on a read-only directory. If a process has
//! the store open, that one does the work. Otherwise they read the files, and start again if a writer
//! comes. If writers keep coming and going, they own the store on the writers' behalf until they are done.
//! Only [`repair()`] needs the store to itself. The reports are plain data, and serialize with serde.

mod backup;
mod grep;
mod inspect;
mod owner;
mod repair;
mod size;
mod target;
mod verify;

pub use crate::reports::{
    Backup, Damage, Misfit, Occurrence, Progress, Repair, RepairedCollection, Search, SetAside,
    Unsearched, Verification,
};
#[doc(hidden)]
pub use crate::sharing::Attempts;
pub(crate) use backup::back_up;
pub use backup::backup;
pub use grep::grep;
pub use inspect::*;
pub use owner::check_owner;
pub use repair::repair;
pub use size::directory_bytes;
pub use target::{outside, prepare_target};
pub use verify::verify;

use crate::sharing::Plan;
use crate::{Options, Result};
use std::path::Path;

fn reader_of(dir: &Path, mut options: Options) -> Result<Plan> {
    // What the owner does for these calls does not go by their clock.
    options.has_own_clock = false;
    Plan::new(dir, options.read_only(true))
}
