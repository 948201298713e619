//! Letting a tool's long job finish, though short-lived programs keep opening and closing the store.
//!
//! Each change of hands makes the job start again. If that keeps happening, the tool opens the store as
//! its *keeper*: it becomes the owner when it next can, and stays so until the job is done. The programs
//! are its guests meanwhile.

use super::plan::Plan;
use super::seat::Seat;
use crate::{Code, Error, Options, Result};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// A program that starts, and one that then takes over from it, are no reason for a keeper.
const RESTARTS_WITHOUT_KEEPER: u32 = 2;
const MAX_RESTARTS: u32 = 100;
/// A keeper has no `erase_within` of its own, since that would cut the programs' change streams short.
const NO_WISH: Duration = Duration::from_secs(365 * 86_400);

/// The attempts at one job on a store.
pub struct Attempts {
    dir: Arc<Path>,
    restarts: u32,
    keeper: Option<Arc<Seat>>,
}

impl Attempts {
    /// Before the first attempt. It opens nothing.
    #[must_use]
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), restarts: 0, keeper: None }
    }

    /// Comes before each further attempt, and fails if there have been too many.
    pub fn again(&mut self) -> Result<()> {
        self.restarts += 1;
        if self.restarts > MAX_RESTARTS {
            let message = format!(
                "the store has changed hands {MAX_RESTARTS} times, and each time this had to start \
                 again: keep it open in one process meanwhile, as `ebb serve` does"
            );
            return Err(Error::refused(Code::OPERATION_FAILED, message));
        }
        if self.restarts > RESTARTS_WITHOUT_KEEPER && self.keeper.is_none() {
            let options = Options::default().for_tool().erase_within(NO_WISH);
            let mut plan = Plan { is_keeper: true, ..Plan::new(&self.dir, options)? };
            plan.options.create = false;
            // A user who may only read the files has to go on trying.
            self.keeper = Seat::open(plan).ok();
        }
        Ok(())
    }
}

impl Drop for Attempts {
    fn drop(&mut self) {
        self.keeper.iter().for_each(|keeper| keeper.close_quietly());
    }
}
